"""Fourier transforms, and the framing of signals that a short-time transform needs."""

from xpir.dialects.core.attributes import BOOL, I32, I64, I64S, STR
from xpir.dialects.core.fields import attribute, operand, result
from xpir.dialects.core.op import PdOp, require
from xpir.dialects.core.shapes import axes_of, with_size
from xpir.dialects.core.types import ANY, COMPLEX, PARTS, Tensor, complex_of, is_static, part_of


class FftOp(PdOp):
    """Transforms along `axes`. `normalization` names the direction that divides by the length."""

    low_kernels = frozenset()
    x = operand(COMPLEX)
    axes = attribute(I64S)
    normalization = attribute(STR, "backward", choices=("backward", "forward", "ortho"))
    is_forward = attribute(BOOL, name="forward")
    out = result()

    def last_axis(self, x: Tensor) -> int:
        axes = axes_of(self.axes, x.rank)
        require(x.rank and axes and len(set(axes)) == len(axes), "'axes' must name distinct axes")
        require(all(x.shape[axis] for axis in axes), "a transformed axis must not be empty")
        return axes[-1]


class FftC2cOp(FftOp):
    """The discrete Fourier transform of a complex tensor, or without `forward` its inverse."""

    name = "pd_op.fft_c2c"

    def infer(self, x: Tensor) -> Tensor:
        self.last_axis(x)
        return x


class FftR2cOp(FftOp):
    """The transform of a real tensor. `onesided` drops the mirrored half of the last of `axes`."""

    name = "pd_op.fft_r2c"
    x = operand(PARTS)
    onesided = attribute(BOOL)

    def infer(self, x: Tensor) -> Tensor:
        axis = self.last_axis(x)
        size = x.shape[axis] // 2 + 1 if self.onesided else x.shape[axis]
        return Tensor(with_size(x.shape, axis, size), complex_of(x.dtype))


class FftC2rOp(FftOp):
    """The real transform of a one-sided tensor. A `last_dim_size` of 0 means an even length."""

    name = "pd_op.fft_c2r"
    last_dim_size = attribute(I64, 0)

    def infer(self, x: Tensor) -> Tensor:
        axis = self.last_axis(x)
        size = self.last_dim_size or 2 * (x.shape[axis] - 1)
        require(size > 0 or not is_static(size), "the result's length must be positive")
        fits = not is_static(x.shape[axis]) or x.shape[axis] == size // 2 + 1
        require(fits, "the last of 'axes' must have the size last_dim_size // 2 + 1")
        return Tensor(with_size(x.shape, axis, size), part_of(x.dtype))


class FrameOp(PdOp):
    """Windows `hop_length` apart: `[..., length, count]`, or on axis 0 `[count, length, ...]`."""

    name = "pd_op.frame"
    x = operand(ANY)
    frame_length = attribute(I32)
    hop_length = attribute(I32)
    axis = attribute(I32, -1, choices=(-1, 0))
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        require(x.rank, "'x' must not be 0-d")
        require(min(self.frame_length, self.hop_length) > 0, "the lengths must be positive")
        spare = x.shape[self.axis] - self.frame_length
        require(spare >= 0 or not is_static(spare), "'frame_length' must not exceed the signal's")
        count = spare // self.hop_length + 1
        if self.axis == 0:
            return x.with_shape((count, self.frame_length, *x.shape[1:]))
        return x.with_shape((*x.shape[:-1], self.frame_length, count))


class OverlapAddOp(PdOp):
    """The sum of frames that are laid `hop_length` apart; they are arranged as `frame` has them."""

    name = "pd_op.overlap_add"
    x = operand(ANY)
    hop_length = attribute(I32)
    axis = attribute(I32, -1, choices=(-1, 0))
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        require(x.rank >= 2, "'x' must have rank 2 or more")
        require(self.hop_length > 0, "'hop_length' must be positive")
        count, length = x.shape[:2] if self.axis == 0 else x.shape[:-3:-1]
        require(count, "it needs a frame")
        size = (count - 1) * self.hop_length + length
        return x.with_shape((size, *x.shape[2:]) if self.axis == 0 else (*x.shape[:-2], size))
