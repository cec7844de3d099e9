"""What the rules of convolutions, pooling and resizing share."""

from collections.abc import Callable
from typing import Any, TypeAlias

from xpir.dialects.core.expression import Expr, Size, larger
from xpir.dialects.core.shapes import channels_last
from xpir.dialects.core.types import Tensor, tensor_of
from xpir.dialects.pd_op.window import Window

Widths: TypeAlias = list[tuple[Size, Size]]
"""The padding before and after each spatial axis."""


def on_channels_first(x: Expr, data_format: str, function: Callable[[Expr], Expr]) -> Expr:
    """ONNX has only that layout. The transposes between two such ops cancel."""
    if not channels_last(data_format) or x.rank < 3:
        return function(x)
    result = function(x.transpose(perm=[0, x.rank - 1, *range(1, x.rank - 1)]))
    return result.transpose(perm=[0, *range(2, x.rank), 1])


def channels_first_type(op: Any) -> Tensor:
    """The type of the op's result, with its channels first."""
    type = tensor_of(op.results[0])
    if not channels_last(getattr(op, "data_format", "NCHW")):
        return type
    return type.with_shape((type.shape[0], type.shape[-1], *type.shape[1:-1]))


def widths_of(image: Expr, window: Window, padding_algorithm: str) -> Widths:
    """The window's padding, computed at run time where it depends on a dynamic size."""
    if padding_algorithm != "SAME":
        return list(window.padding)
    widths: Widths = []
    for axis, (size, stride) in enumerate(zip(window.size, window.strides, strict=True), 2):
        overhang = (image.size(axis) - 1) % stride + 1 if stride > 1 else 1
        total = larger(size - overhang, 0)
        widths.append((total // 2, total - total // 2))
    return widths


def are_static(widths: Widths) -> bool:
    return not any(isinstance(width, Expr) for pair in widths for width in pair)


def as_pads(widths: Widths) -> list[Size]:
    return [before for before, _ in widths] + [after for _, after in widths]


def covering(widths: Widths, window: Window) -> Widths:
    """Paddle fits a window once that overhangs by less than a stride; ONNX needs it padded."""
    return [
        (before, max(after, extent - size - before))
        if isinstance(before, int) and isinstance(after, int) and size >= 0
        else (before, after)
        for (before, after), size, extent in zip(widths, window.image, window.extent, strict=True)
    ]
