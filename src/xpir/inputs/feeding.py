"""Makes a program's feeds from a picture. Layout, channels and type follow the program's input."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from xpir.dialects.analysis.queries import inputs
from xpir.dialects.core.types import (
    FLOATS,
    Array,
    Tensor,
    check_size,
    is_static,
    numpy_dtype,
    tensor_of,
)
from xpir.errors import XpirError, blaming, listing
from xpir.inputs.pictures import read_pixels
from xpir.inputs.steps import Normalize, PadToMultiple, Picture, Preprocessing, Resize, Size, Step
from xpir.program import Program

_DETECTOR_INPUTS: tuple[str, ...] = ("im_shape", "scale_factor")


class PictureFeeder:
    def __init__(
        self,
        program: Program,
        config: Preprocessing | None = None,
        *,
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
        bgr: bool | None = None,
        resize: Size | None = None,
    ) -> None:
        """Each keyword that is given replaces its part of `config`."""
        ops = inputs(program.module)
        self._types = {name: tensor_of(op.out) for name, op in ops.items()}
        self._name, self._layout = _picture_input(self._types)
        type = self._types[self._name]
        self._sizes = dict(zip(self._layout, type.shape, strict=True))
        self._is_grey = self._sizes.get("C", 1) == 1
        self._bgr = bool(config and config.bgr) if bgr is None else bgr

        steps: list[Step] = list(config.steps) if config else []
        if not config and type.dtype in FLOATS:
            steps = [Normalize()]
        if mean or std:
            if type.dtype not in FLOATS:
                raise XpirError(f"the input '{self._name}' takes bytes; leave out --mean and --std")
            steps = _renormalized(steps, mean, std)
        if resize:
            kept = (step for step in steps if isinstance(step, Normalize | PadToMultiple))
            steps = [Resize.to(resize), *kept]
        elif not any(isinstance(step, Resize) for step in steps):
            steps = [*_resize_to_fit(self._sizes["H"], self._sizes["W"]), *steps]
        self._steps = steps

        usual = dict(zip(self._layout, ops[self._name].usual_shape, strict=True))
        self._own_size = ""
        if not any(isinstance(step, Resize) for step in steps):
            self._own_size = "their own size"
            if is_static(usual["H"], usual["W"]):
                self._own_size += f" (--resize {usual['H']}x{usual['W']} gives the declared one)"

    def __call__(self, path: Path) -> dict[str, Array]:
        pixels = read_pixels(path, self._is_grey)
        picture = Picture(pixels[..., ::-1] if self._bgr else pixels, pixels.shape[:2])
        with blaming(path):
            for step in self._steps:
                picture = step(picture)
            array = self._laid_out(picture)
        facts = dict(zip(_DETECTOR_INPUTS, (picture.content, picture.scale), strict=True))
        feeds: dict[str, Array] = {}
        for name, type in self._types.items():
            value = array if name == self._name else np.array([facts[name]] * self._batch)
            feeds[name] = np.ascontiguousarray(value, numpy_dtype(type.dtype))
        return feeds

    @property
    def _batch(self) -> int:
        """A model with a fixed batch gets the picture that many times."""
        count = self._sizes.get("N", 1)
        return count if is_static(count) else 1

    def _laid_out(self, picture: Picture) -> Array:
        for side, size in zip("HW", picture.size, strict=True):
            if is_static(self._sizes[side]) and self._sizes[side] != size:
                raise XpirError(
                    f"it comes out as {picture.size[0]}x{picture.size[1]}, but the input "
                    f"'{self._name}' is {self._types[self._name]}; give that size to --resize"
                )
        check_size(shape := (self._batch, *picture.pixels.shape))
        return np.einsum(f"NHWC->{self._layout}", np.broadcast_to(picture.pixels, shape))

    def __str__(self) -> str:
        colours = "grey" if self._is_grey else "BGR" if self._bgr else "RGB"
        parts = [
            colours,
            self._own_size,
            *map(str, self._steps),
            f"{self._layout} as '{self._name}'",
        ]
        others = [name for name in self._types if name != self._name]
        return "; ".join(filter(None, parts)) + (f", with {' and '.join(others)}" if others else "")


def _picture_input(types: dict[str, Tensor]) -> tuple[str, str]:
    """Its name, and its axes as letters."""
    names = [n for n, type in types.items() if n not in _DETECTOR_INPUTS or len(type.shape) != 2]
    if len(names) == 1 and (layout := _layout(types[names[0]])):
        return names[0], layout
    takes = listing(f"'{name}' {type}" for name, type in types.items()) or "no input"
    raise XpirError(
        f"pictures need a model with one input of 1 or 3 channels, but this one takes {takes}; "
        "give each sample as an .npz of arrays by input name"
    )


def _layout(type: Tensor) -> str | None:
    if type.dtype not in FLOATS and type.dtype != "uint8":
        return None
    match type.shape:
        case (_, 1 | 3, _, _):
            return "NCHW"
        case (_, _, _, 1 | 3):
            return "NHWC"
        case (_, channels, _, _) if not is_static(channels):
            return "NCHW"
        case (1 | 3, _, _):
            return "CHW"
        case (_, _, 1 | 3):
            return "HWC"
        case (batch, height, width) if is_static(height, width) and not is_static(batch):
            return "NHW"
        case _:
            return None


def _renormalized(
    steps: list[Step], mean: Sequence[float] | None, std: Sequence[float] | None
) -> list[Step]:
    def changed(old: Normalize) -> Normalize:
        unit = old.divisor / 255  # the flags go by pixel / 255, whatever a file's values go by
        return Normalize(mean or [m * unit for m in old.mean], std or [s * unit for s in old.std])

    if not any(isinstance(step, Normalize) for step in steps):
        return [*steps, changed(Normalize())]
    return [changed(step) if isinstance(step, Normalize) else step for step in steps]


def _resize_to_fit(height: int, width: int) -> list[Step]:
    """Where only one side is fixed, the picture keeps its proportions."""
    if is_static(height, width):
        return [Resize.to((height, width))]
    if is_static(height):
        return [Resize(f"the height to {height}", lambda h, w: (height, w * height / h))]
    if is_static(width):
        return [Resize(f"the width to {width}", lambda h, w: (h * width / w, width))]
    return []
