"""Convolutions."""

from typing import Any

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Size
from xpir.dialects.core.types import DYNAMIC, is_static
from xpir.dialects.pd_op.window import Window
from xpir.lowering.legalize import IllegalOp
from xpir.lowering.onnx.graph import Graph, IntList, items_of, rule
from xpir.lowering.onnx.rules.movement import padded
from xpir.lowering.onnx.rules.windows import (
    Widths,
    are_static,
    as_pads,
    channels_first_type,
    covering,
    on_channels_first,
    widths_of,
)


def _settings(op: Any, window: Window) -> dict[str, Any]:
    settings = {"strides": window.strides, "dilations": window.dilations, "group": op.groups}
    if is_static(*window.size):
        return settings | {"kernel_shape": window.size}
    if op.padding_algorithm == "SAME":
        raise IllegalOp("with SAME padding, the size of its filter must be known before it runs")
    return settings


@rule(pd_op.Conv2dOp, pd_op.DepthwiseConv2dOp, pd_op.Conv3dOp)
def conv(g: Graph, x: Expr, filter: Expr, *, op: pd_op.ConvOp) -> Expr:
    window = op.window(x.type, filter.type)
    settings = _settings(op, window) | {"result": channels_first_type(op)}

    def convolve(image: Expr) -> Expr:
        widths = covering(widths_of(image, window, op.padding_algorithm), window)
        if are_static(widths):
            return g.Conv(image, filter, pads=as_pads(widths), **settings)
        # With a stride beyond the window, ONNX Runtime's own padding would turn negative.
        if all(size >= stride for size, stride in zip(window.size, window.strides, strict=True)):
            return g.Conv(image, filter, auto_pad="SAME_UPPER", **settings)
        return g.Conv(padded(g, image, [(0, 0), (0, 0), *widths]), filter, **settings)

    return on_channels_first(x, op.data_format, convolve)


@rule(pd_op.Conv2dTransposeOp, pd_op.DepthwiseConv2dTransposeOp)
def conv_transpose(g: Graph, x: Expr, filter: Expr, output_size: IntList, *, op: Any) -> Expr:
    window, result = op.window(x.type, filter.type), channels_first_type(op)
    settings, sizes = _settings(op, window), items_of(output_size)

    def convolve(image: Expr) -> Expr:
        widths = widths_of(image, window, op.padding_algorithm)
        extras: list[Size] = list(op.output_padding) or [0] * len(widths)
        for axis, size in enumerate(sizes):
            extent = (filter.size(axis + 2) - 1) * window.dilations[axis] + 1
            spread = (image.size(axis + 2) - 1) * window.strides[axis] + extent
            extras[axis] = size - spread + widths[axis][0] + widths[axis][1]
        cuts: Widths = [(a, b - extra) for (a, b), extra in zip(widths, extras, strict=True)]
        ends = list(zip((after for _, after in cuts), window.strides, strict=True))
        if are_static(cuts) and all(-after < stride for after, stride in ends):
            pads = as_pads([(before, max(after, 0)) for before, after in cuts])
            added = [max(-after, 0) for after, _ in ends]
            return g.ConvTranspose(
                image, filter, pads=pads, output_padding=added, **settings, result=result
            )
        whole = result.with_shape(result.shape[:2] + (DYNAMIC,) * len(cuts))
        uncut = g.ConvTranspose(image, filter, **settings, result=whole)
        return padded(g, uncut, [(0, 0), (0, 0), *((-before, -after) for before, after in cuts)])

    return on_channels_first(x, op.data_format, convolve)


@rule(pd_op.Conv3dTransposeOp)
def conv3d_transpose(g: Graph, x: Expr, filter: Expr, *, op: pd_op.Conv3dTransposeOp) -> Expr:
    return conv_transpose(g, x, filter, op.output_size, op=op)
