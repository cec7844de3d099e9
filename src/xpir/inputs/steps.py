"""The steps of preprocessing. Each one's text says what it does."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from xpir.dialects.core.types import Array
from xpir.errors import XpirError
from xpir.inputs.resizing import resize

Size: TypeAlias = tuple[int, int]
"""Height and width."""

MOST_PIXELS = 1 << 26


@dataclass(frozen=True)
class Picture:
    pixels: Array
    """Rows, columns and channels."""
    content: Size
    """The size without padding, which a detector takes as `im_shape`."""
    scale: tuple[float, float] = (1.0, 1.0)
    """How much its height and width have grown: a detector's `scale_factor`."""

    @property
    def size(self) -> Size:
        return self.pixels.shape[0], self.pixels.shape[1]


@dataclass(frozen=True)
class Resize:
    text: str
    size_for: Callable[[int, int], tuple[float, float]]
    """From a height and width to the new ones, which are then rounded."""
    method: str = "bilinear"

    @classmethod
    def to(cls, size: Size, method: str = "bilinear") -> "Resize":
        return cls(f"to {size[0]}x{size[1]}", lambda *_: size, method)

    def __call__(self, picture: Picture) -> Picture:
        height, width = picture.size
        exact = self.size_for(height, width)
        size = _checked(max(round(exact[0]), 1), max(round(exact[1]), 1))
        scale = picture.scale[0] * exact[0] / height, picture.scale[1] * exact[1] / width
        return Picture(resize(picture.pixels, *size, self.method), size, scale)

    def __str__(self) -> str:
        return f"resize {self.text} ({self.method})"


@dataclass(frozen=True)
class Crop:
    size: Size

    def __call__(self, picture: Picture) -> Picture:
        top, left = ((old - new) // 2 for old, new in zip(picture.size, self.size, strict=True))
        if min(top, left) < 0:
            raise XpirError(f"it is {_spell(picture.size)}, too small to {self}; resize it first")
        pixels = picture.pixels[top : top + self.size[0], left : left + self.size[1]]
        return Picture(pixels, self.size, picture.scale)

    def __str__(self) -> str:
        return f"crop the central {_spell(self.size)}"


@dataclass(frozen=True)
class Pad:
    size: Size
    """The least size. A larger picture keeps its own."""
    fill: Sequence[float] = (0.0,)
    place: Literal["corner", "centre"] = "corner"

    def __call__(self, picture: Picture) -> Picture:
        (height, width), channels = picture.size, picture.pixels.shape[2]
        size = _checked(max(height, self.size[0]), max(width, self.size[1]))
        top, left = (0, 0)
        if self.place == "centre":
            top, left = (size[0] - height) // 2, (size[1] - width) // 2
        pixels = np.full((*size, channels), _per_channel(self.fill, channels, "fill"))
        pixels[top : top + height, left : left + width] = picture.pixels
        return replace(picture, pixels=pixels)

    def __str__(self) -> str:
        return f"pad to {_spell(self.size)} with {_numbers(self.fill)}"


@dataclass(frozen=True)
class PadToMultiple:
    stride: int

    def __call__(self, picture: Picture) -> Picture:
        height, width = (math.ceil(side / self.stride) * self.stride for side in picture.size)
        return Pad((height, width))(picture)

    def __str__(self) -> str:
        return f"pad to a multiple of {self.stride}"


@dataclass(frozen=True)
class Normalize:
    mean: Sequence[float] = (0.0,)
    std: Sequence[float] = (1.0,)
    divisor: float = 255.0

    def __post_init__(self) -> None:
        if not all(map(math.isfinite, [*self.mean, *self.std])) or 0 in self.std:
            raise XpirError(f"cannot compute {self}; give finite numbers, and a std other than 0")

    def __call__(self, picture: Picture) -> Picture:
        channels = picture.pixels.shape[2]
        mean = _per_channel(self.mean, channels, "mean")
        std = _per_channel(self.std, channels, "std")
        return replace(picture, pixels=(picture.pixels / self.divisor - mean) / std)

    def __str__(self) -> str:
        text = "pixel" if self.divisor == 1 else f"pixel / {self.divisor:g}"
        if any(self.mean) or set(self.std) != {1}:
            return f"({text} - {_numbers(self.mean)}) / {_numbers(self.std)}"
        return text


Step: TypeAlias = Resize | Crop | Pad | PadToMultiple | Normalize


@dataclass(frozen=True)
class Preprocessing:
    steps: Sequence[Step] = ()
    bgr: bool = False
    """The order of the channels, from the first step on."""


def _per_channel(values: Sequence[float], channels: int, name: str) -> Array:
    if len(set(values)) == 1:
        return np.array(values[:1], np.float64)
    if len(values) != channels:
        raise XpirError(
            f"the {name} has {len(values)} values, but the model takes {channels} "
            f"channel{'s' * (channels > 1)}; give one for all, or one for each"
        )
    return np.array(values, np.float64)


def _checked(height: int, width: int) -> Size:
    if height * width > MOST_PIXELS:
        raise XpirError(
            f"it would be {height}x{width}, past the limit of {MOST_PIXELS:,} pixels; "
            "choose a smaller size with --resize"
        )
    return height, width


def _spell(size: Size) -> str:
    return f"{size[0]}x{size[1]}"


def _numbers(values: Sequence[float]) -> str:
    if len(set(values)) == 1:
        return f"{values[0]:g}"
    return f"[{', '.join(f'{value:g}' for value in values)}]"
