"""Float32 ops that scale and shift by constants, of which a run is one multiply-add."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import Array, tensor_of

_LIMITS = np.finfo(np.float32)
_ONE, _NO_SHIFT = np.array(1.0), np.array(-0.0)
"""Adding -0.0 changes no value, not even a zero's sign."""


class Affine(NamedTuple):
    """`x * factor + shift`, with the constants in float64."""

    x: SSAValue
    factor: Array
    shift: Array

    def then(self, outer: "Affine") -> "Affine | None":
        """None if float32 cannot hold the combined constants."""
        factor, shift = self.factor * outer.factor, outer.shift
        if self.shift is not _NO_SHIFT:
            shift = self.shift * outer.factor + shift
        is_lost = (factor != 0) & (abs(factor) < _LIMITS.smallest_normal)
        fits = not is_lost.any() and all((abs(a) <= _LIMITS.max).all() for a in (factor, shift))
        return Affine(self.x, factor, shift) if fits else None


def affine_of(op: PdOp, constants: Sequence[Array | None]) -> Affine | None:
    """`constants` has those of its formula's operands that are."""
    varying = [position for position, array in enumerate(constants) if array is None]
    if len(varying) != 1 or varying[0] >= (2 if isinstance(op, pd_op.BinaryOp) else 1):
        return None
    x = op.operands[varying[0]]
    if not tensor_of(x).dtype == tensor_of(op.results[0]).dtype == "float32":
        return None
    given = [np.asarray(array, np.float64) for array in constants if array is not None]
    match op:
        case pd_op.AddOp():
            return Affine(x, _ONE, given[0])
        case pd_op.SubtractOp():
            return Affine(x, _ONE, -given[0]) if x is op.x else Affine(x, -_ONE, given[0])
        case pd_op.MultiplyOp():
            return Affine(x, given[0], _NO_SHIFT)
        case pd_op.ScaleOp() if op.bias:
            return Affine(x, given[0], op.bias * (_ONE if op.bias_after_scale else given[0]))
        case pd_op.ScaleOp():
            return Affine(x, given[0], _NO_SHIFT)
        case pd_op.BatchNormOp():
            return Affine(x, *given)
        case _:
            return None
