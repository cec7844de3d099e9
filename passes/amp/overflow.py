"""Finds the weights and constants that a low type would turn into inf."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from xdsl.ir import BlockArgument, Operation, SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.core import attributes as kinds
from xpir.dialects.core.dtypes import DTYPES
from xpir.dialects.core.fields import Form
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import Array, DType, holds_floats
from xpir.interp import kernels  # noqa: F401  (importing them registers them)
from xpir.interp.rounding import rounded
from xpir.passes.decompose.registry import kernel_of

_VECTOR_OPS = builtin.CombineOp | builtin.SplitOp | builtin.SliceOp
_FILLS = (
    pd_op.FullOp | pd_op.FullLikeOp | pd_op.FullWithTensorOp | pd_op.FullBatchSizeLikeOp
    | pd_op.FillOp | pd_op.MaskedFillOp | pd_op.PadOp | pd_op.Pad3dOp | pd_op.SetValueOp
)  # fmt: skip
_LITERALS = pd_op.AssignValueOp | builtin.ConstantOp
_NUMBER_KINDS = (kinds.F32, kinds.F64, kinds.SCALAR, kinds.SCALARS)


class ConstantRanges:
    """The largest finite magnitude among the weights and constants that each value holds.

    A value holds a constant's numbers for as long as ops only move, select or cast them.
    """

    def __init__(self, parameters: Mapping[str, Array]) -> None:
        self._parameters = parameters
        self._peaks: dict[SSAValue, float] = {}

    def overflows(self, value: SSAValue, dtype: DType) -> bool:
        return _overflows(self._peak(value), dtype)

    def has_overflowing(self, op: Operation, dtype: DType) -> bool:
        """Whether the op is a weight, or has an attribute, that is too large for the type."""
        if isinstance(op, builtin.ParameterOp):
            peak = self._peaks[op.out] = self._own_peak(op)
            return _overflows(peak, dtype)
        return isinstance(op, PdOp) and _overflows(_attribute_peak(op), dtype)

    def reads_overflowing(self, op: PdOp, dtype: DType) -> bool:
        """Whether an operand or an attribute of the op holds a number too large for the type."""
        if not any(map(holds_floats, op.results)) and not any(map(holds_floats, op.operands[:1])):
            return False
        if isinstance(op, pd_op.ClipOp):  # a bound that is left out is float32's largest number
            return self.overflows(op.x, dtype)
        return _overflows(_attribute_peak(op), dtype) or any(
            self.overflows(value, dtype) for value in _numeric_operands(op)
        )

    def _peak(self, root: SSAValue) -> float:
        peak, pending, seen = 0.0, [root], {root}
        while pending:
            value = pending.pop()
            if value in self._peaks:
                peak = max(peak, self._peaks[value])
                continue
            peak = max(peak, self._own_peak(value.owner))
            sources = set(_sources(value)) - seen
            seen |= sources
            pending += sources
        self._peaks[root] = peak
        return peak

    def _own_peak(self, op: object) -> float:
        if isinstance(op, builtin.ParameterOp):
            return _finite_peak(self._parameters.get(op.parameter_name, ()))
        return _attribute_peak(op) if isinstance(op, PdOp) and _only_moves(op) else 0.0


def _sources(value: SSAValue) -> Iterator[SSAValue]:
    """The values whose numbers this one may hold unchanged."""
    op = value.block.parent_op() if isinstance(value, BlockArgument) else value.owner
    assert isinstance(op, Operation)
    if isinstance(op, pd_op.CastOp | pd_op.ClipOp):
        yield op.x
    elif op.regions:
        # What a region takes and yields lines up with the op's last operands and its results.
        values = value.block.args if isinstance(value, BlockArgument) else op.results
        place = values.index(value) - len(values)  # pyright: ignore[reportArgumentType]
        ends = [region.block.last_op for region in op.regions]
        for end in filter(None, [None if isinstance(op, pd_op.IfOp) else op, *ends]):
            yield from end.operands[place:][:1]
    elif isinstance(op, PdOp) and _only_moves(op):
        yield from _numeric_operands(op)


def _only_moves(op: PdOp) -> bool:
    kernel = kernel_of(op)
    return isinstance(op, _VECTOR_OPS | _FILLS | _LITERALS) or (kernel is not None and kernel.exact)


def _numeric_operands(op: PdOp) -> list[SSAValue]:
    """Its operands, less sizes, indices and those of which it reads only the shape."""
    if isinstance(op, pd_op.FullLikeOp):
        return [op.value]
    pairs = zip(op.operand_fields(), op.operands, strict=True)
    return [value for field, value in pairs if field.form is not Form.INTS and holds_floats(value)]


def _attribute_peak(op: PdOp) -> float:
    fields = [field for field in op.signature.attributes if field.kind in _NUMBER_KINDS]
    return max(_finite_peak(field.read(op)) for field in fields) if fields else 0.0


def _finite_peak(numbers: Any) -> float:
    magnitudes = np.abs(np.asarray(numbers))
    peak = float(magnitudes.max(initial=0))
    if math.isfinite(peak):
        return peak
    return float(magnitudes.max(initial=0, where=np.isfinite(magnitudes)))


def _overflows(peak: float, dtype: DType) -> bool:
    """A number just past the largest may still round to it."""
    is_past = peak > float(DTYPES[dtype].finfo.max)
    return is_past and bool(np.isinf(rounded(np.array(peak), dtype)))
