"""Ops that rescale a weight by a norm of it."""

import math

from xpir.dialects.core.attributes import F32, I32
from xpir.dialects.core.fields import attribute, operand, result
from xpir.dialects.core.op import PdOp, require
from xpir.dialects.core.shapes import axis_of, same_dtype, same_shape
from xpir.dialects.core.types import FLOATS, Tensor


class RenormOp(PdOp):
    """`x`, with each slice along `axis` scaled down until its `p`-norm is at most `max_norm`."""

    name = "pd_op.renorm"
    low_kernels = frozenset()
    x = operand(FLOATS)
    p = attribute(F32)
    axis = attribute(I32)
    max_norm = attribute(F32)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        require(self.p > 0, "'p' must be positive")
        axis_of(self.axis, x.rank)
        return x


class SpectralNormOp(PdOp):
    """`weight` over its largest singular value, as power iteration from `u` and `v` finds it.

    The matrix has a row for each position along `dim`.
    """

    name = "pd_op.spectral_norm"
    low_kernels = frozenset()
    weight = operand(FLOATS)
    u = operand(FLOATS)
    v = operand(FLOATS)
    dim = attribute(I32, 0)
    power_iters = attribute(I32, 1)
    eps = attribute(F32, 1e-12)
    out = result()

    def infer(self, weight: Tensor, u: Tensor, v: Tensor) -> Tensor:
        require(weight.rank >= 2, "'weight' must have rank 2 or more")
        others = list(weight.shape)
        matrix = others.pop(axis_of(self.dim, weight.rank)), math.prod(others)
        lengths = math.prod(u.shape), math.prod(v.shape)
        same_shape(matrix, lengths, rule="'u' and 'v' must fit the rows and columns of 'weight'")
        return weight.with_dtype(same_dtype(weight, u, v))
