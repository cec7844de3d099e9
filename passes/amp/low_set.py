"""Runs a chosen set of ops in a low type, and every other op in float32."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import TypeGuard

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter as IrRewriter

from xpir.dialects import pd_op
from xpir.dialects.analysis.queries import is_lowered, parameter_ops, updates
from xpir.dialects.core import discardable
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import DType, tensor_of
from xpir.errors import XpirError
from xpir.passes.amp.auto_cast import FollowOperands, KeepOperandTypes, is_auto_cast, store_low
from xpir.passes.amp.casting import Caster, dtypes_of
from xpir.passes.amp.policy import CASTABLE
from xpir.passes.core.base import Parameters, Pattern, Rewriter, apply_patterns


def narrowed_operands(op: Operation) -> list[int]:
    """The positions of the operands that are cast when the op runs in a low type."""
    if not is_auto_cast(op):
        return []
    return [
        position
        for position, field in enumerate(op.operand_fields())
        if field.narrows
        and not field.stands_for_attribute
        and CASTABLE.intersection(dtypes_of(op.operands[position]))
    ]


def can_run_low(op: Operation, dtype: DType) -> TypeGuard[PdOp]:
    has_kernel = isinstance(op, PdOp) and dtype in op.low_kernels
    return has_kernel and bool(narrowed_operands(op)) and discardable.amp_enabled(op)


@dataclass
class _RunAsChosen(Pattern[PdOp]):
    caster: Caster
    dtype: DType
    low: Collection[Operation]

    def rewrite(self, op: PdOp, emit: Rewriter) -> None:
        if is_auto_cast(op):
            self.caster.run_in(op, self.dtype if op in self.low else "float32")


def run_low(
    module: ModuleOp, parameters: Parameters, dtype: DType, low: Collection[Operation]
) -> None:
    """Inserts the casts. Weights and constants that only those ops use are stored in `dtype`."""
    if is_lowered(module):
        raise XpirError("the program is lowered; choose its precision before lower-to-kernel")
    caster = Caster()
    keep = KeepOperandTypes(caster, module)
    apply_patterns(
        module, FollowOperands(caster), _RunAsChosen(caster, dtype, low), keep, once=True
    )
    _store_low(module, parameters, dtype)


def _store_low(module: ModuleOp, parameters: Parameters, dtype: DType) -> None:
    stored = parameter_ops(module)
    wide = set(updates(module))
    wide |= {op.parameter_name for op in stored if not _is_only_narrowed(op.out, dtype)}
    store_low(module, parameters, {op.parameter_name for op in stored} - wide, dtype)
    narrowed = [op.out for op in stored if op.parameter_name not in wide]
    for op in module.walk():
        if isinstance(op, pd_op.FullOp) and _is_only_narrowed(op.out, dtype):
            op.dtype = dtype
            op.refresh_types()
            narrowed.append(op.out)
    for value in narrowed:
        for cast in [use.operation for use in value.uses]:
            IrRewriter.replace_op(cast, [], [value])


def _is_only_narrowed(value: SSAValue, dtype: DType) -> bool:
    users = [use.operation for use in value.uses]
    narrowed = all(isinstance(user, pd_op.CastOp) and user.dtype == dtype for user in users)
    return bool(users) and narrowed and tensor_of(value).dtype == "float32"
