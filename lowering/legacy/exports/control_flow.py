"""A legacy block has no arguments and no results: it reads and writes its parent's variables."""

from collections.abc import Sequence

from xdsl.ir import Region, SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.types import type_of
from xpir.lowering.legacy.export import Export, exports


def _names(out: Export, values: Sequence[SSAValue]) -> list[str]:
    return [name for value in values for name in out.variables.names(value)]


def _declare(out: Export, values: Sequence[SSAValue]) -> list[str]:
    return [name for value in values for name in out.variables.define(value)]


def _yielded(out: Export, body: Region) -> list[str]:
    assert body.block.last_op is not None
    return _names(out, body.block.last_op.operands)


def _branch(out: Export, cond: SSAValue, body: Region, like: Sequence[SSAValue]) -> list[SSAValue]:
    results = [out.temporary(type_of(value)) for value in like]
    targets = _declare(out, results)
    draft = out.legacy("conditional_block", Cond=cond).set(is_scalar_condition=True)
    with out.variables.sub_block(draft, body, "Scope") as captured:
        out.variables.copy(_yielded(out, body), targets)
    draft.op.inputs["Input"], draft.op.outputs["Out"] = captured, targets
    draft.writes()
    return results


@exports(pd_op.IfOp)
def branches(op: pd_op.IfOp, out: Export) -> None:
    """The form that Paddle's own `cond` gives, which is the one that converters know."""
    results = [value for value in op.outputs if type_of(value) is not None]
    then = _branch(out, op.cond, op.then, results)
    otherwise = _branch(out, out(pd_op.LogicalNotOp, op.cond), op.otherwise, results)
    mask = out.cast(op.cond, "int32")
    for result, *choices in zip(results, otherwise, then, strict=True):
        out.legacy("select_input", X=choices, Mask=mask).writes(Out=result)


@exports(pd_op.WhileOp)
def loop(op: pd_op.WhileOp, out: Export) -> None:
    cond = out.temporary(type_of(op.cond))
    carried = _declare(out, [cond, *op.outputs])
    out.variables.copy(_names(out, op.operands), carried)
    for argument, result in zip(op.body.block.args, op.outputs, strict=True):
        out.variables.alias(argument, out.variables.names(result))
    draft = out.legacy("while", Condition=cond).set(is_test=True)  # so it keeps no old steps
    with out.variables.sub_block(draft, op.body, "StepScopes") as captured:
        out.variables.copy(_yielded(out, op.body), carried)
    draft.op.inputs["X"] = list(dict.fromkeys([*captured, *carried]))
    draft.op.outputs["Out"] = carried
    draft.writes()
