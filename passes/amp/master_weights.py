"""Rewrites the optimizer for weights that are stored low."""

from collections.abc import Collection, Sequence
from typing import Any, TypeVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter as IrRewriter

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.fields import Form
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import tensor_of, type_of
from xpir.passes.core.base import Pattern, Rewriter, apply_patterns
from xpir.passes.simplify.canonicalize import UnpackCombined
from xpir.passes.training.state import State

OpT = TypeVar("OpT", bound=PdOp)


class UnmergeAdam(Pattern[pd_op.MergedAdamOp]):
    """The merged op can neither skip a step nor give master weights to only some parameters."""

    def rewrite(self, op: pd_op.MergedAdamOp, emit: Rewriter) -> Sequence[SSAValue | None]:
        fields = _fields(op)
        vectors = {
            field.name: emit.elements(fields[field.name])
            for field in op.signature.operands
            if field.form is Form.VECTOR and fields[field.name]
        }
        steps = [
            emit.op(pd_op.AdamOp, **fields | dict(zip(vectors, row, strict=True)))
            for row in zip(*vectors.values(), strict=True)
        ]
        return [
            emit(builtin.CombineOp, [step.results[index] for step in steps])
            if type_of(result)
            else None
            for index, result in enumerate(op.results)
        ]


def unmerge_optimizers(module: ModuleOp) -> None:
    if not any(isinstance(op, pd_op.MergedAdamOp) for op in module.ops):
        return
    apply_patterns(module, UnmergeAdam(), UnpackCombined())
    for op in list(module.ops):
        if isinstance(op, builtin.CombineOp) and not op.out.uses:
            IrRewriter.erase_op(op)


def trained_weights(module: ModuleOp) -> dict[builtin.SetParameterOp, pd_op.OptimizerOp]:
    """The stores of weights that one optimizer op updates directly, without a master weight."""
    return {
        op: step
        for op in module.ops
        if isinstance(op, builtin.SetParameterOp)
        and isinstance(step := op.value.owner, pd_op.OptimizerOp)
        and op.value is step.results[0]
        and isinstance(weight := step.param.owner, builtin.ParameterOp)
        and weight.parameter_name == op.parameter_name
        and step.master_param is None
    }


def add_master_weight(step: pd_op.OptimizerOp, state: State, update: Collection[Operation]) -> None:
    """The other ops in `update` that read the weight, such as its decay, now read the master."""
    weight = step.param.owner
    assert isinstance(weight, builtin.ParameterOp)
    master = state.add_master(weight, tensor_of(weight.out))
    weight.out.replace_uses_with_if(
        master.out, lambda use: use.operation in update and use.operation is not step
    )
    step = with_fields(step, master_param=master.out, multi_precision=True)
    state.store(master, step.results[-1])


def with_fields(op: OpT, **changed: Any) -> OpT:
    """Replaces an op by one with other operands or attributes."""
    new = type(op)(**_fields(op) | changed)
    new.attributes, new.location = dict(op.attributes), op.location
    IrRewriter.replace_op(op, new)
    return new


def _fields(op: PdOp) -> dict[str, Any]:
    names = (field.name for field in op.signature.operands)
    return dict(zip(names, op.arguments(), strict=True)) | op.attribute_values()
