"""The geometry of a window that slides over an image, for type inference and kernels alike."""

from dataclasses import dataclass

from xpir.dialects.core.op import require
from xpir.dialects.core.types import Ints, Shape, is_static

PADDING_ALGORITHMS = ("EXPLICIT", "SAME", "VALID")
VOLUME_FORMATS = ("NCDHW", "NDHWC", "NCHW", "NHWC", "AnyLayout")


@dataclass(frozen=True)
class Window:
    """Each field has an entry for each spatial axis."""

    image: Shape
    size: Shape
    strides: Ints
    dilations: Ints
    padding: tuple[tuple[int, int], ...]

    @staticmethod
    def over(
        image: Shape,
        size: Shape,
        strides: Ints,
        paddings: Ints,
        padding_algorithm: str = "EXPLICIT",
        dilations: Ints | None = None,
    ) -> "Window":
        rank = len(image)
        if dilations is None or padding_algorithm == "SAME":  # Paddle drops dilation under SAME
            dilations = (1,) * rank
        require(
            len(size) == len(strides) == len(dilations) == rank
            and len(paddings) in (rank, 2 * rank),
            "the window needs a size, a stride and a padding for each spatial axis",
        )
        require(
            all(n > 0 for n in (*size, *strides, *dilations) if is_static(n)),
            "window sizes, strides and dilations must be positive",
        )
        if padding_algorithm == "SAME":
            padding = tuple(map(same_padding, image, size, strides))
        elif padding_algorithm == "VALID":
            padding = ((0, 0),) * rank
        elif len(paddings) == rank:
            padding = tuple((pad, pad) for pad in paddings)
        else:
            padding = tuple(zip(paddings[::2], paddings[1::2], strict=True))
        require(
            all(n >= 0 for pair in padding for n in pair if is_static(n)),
            "paddings must not be negative",
        )
        return Window(image, size, strides, dilations, padding)

    @property
    def extent(self) -> Shape:
        """The sizes that the dilated window covers."""
        return tuple((k - 1) * d + 1 for k, d in zip(self.size, self.dilations, strict=True))

    def positions(self, ceil_mode: bool = False) -> Shape:
        """How many times the window fits along each axis."""
        counts = tuple(
            count_positions(size + sum(pads) - extent, stride, ceil_mode)
            for size, pads, extent, stride in self._axes()
        )
        require(
            all(n > 0 for n in counts if is_static(n)), "the window must fit in the padded image"
        )
        return counts

    def covering_padding(self, positions: Shape) -> tuple[tuple[int, int], ...]:
        """The least border that holds every position. The last one may overhang `padding`."""
        return tuple(
            (before, max(0, (count - 1) * stride + extent - before - size))
            for count, (size, (before, _), extent, stride) in zip(
                positions, self._axes(), strict=True
            )
        )

    def spread(self) -> Shape:
        """The sizes of a transposed convolution's result, before any output padding."""
        return tuple(
            (size - 1) * stride - sum(pads) + extent for size, pads, extent, stride in self._axes()
        )

    def _axes(self) -> "zip[tuple[int, tuple[int, int], int, int]]":
        return zip(self.image, self.padding, self.extent, self.strides, strict=True)


def count_positions(room: int, stride: int, ceil_mode: bool) -> int:
    """Of a window that leaves `room` in the padded image.

    Paddle divides as C does, so a window that overhangs by less than a stride fits once.
    """
    room += (stride - 1) * ceil_mode
    return 1 + (room // stride if room >= 0 else -(-room // stride))


def same_padding(image: int, size: int, stride: int) -> tuple[int, int]:
    total = ((image + stride - 1) // stride - 1) * stride + size - image
    total = max(total, 0) if is_static(total) else total
    return total // 2, total - total // 2
