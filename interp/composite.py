"""Runs an op that has no kernel of its own as the ops that it decomposes into."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import Block, SSAValue
from xdsl.rewriter import Rewriter

from xpir.dialects import builtin
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.expression import Expr, Ops
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import Tensor, to_ir
from xpir.dialects.pd_kernel import KernelOp, KeyAttr
from xpir.interp.plan import Plan
from xpir.interp.registry import Kernel, Remember, no_memo
from xpir.interp.routine import Routine

Compute: TypeAlias = Callable[[PdOp, Ops, Sequence[Any], Sequence[bool]], list[Any]]

_MOST_PLANS = 16
"""For one op. Past that the newest makes way, so a longer cycle of shapes still finds some."""


def composite_kernel(compute: Compute, exact: bool) -> Kernel:
    """The parts are built for the operands at hand, so every size and scalar is static there."""

    def prepare(op: PdOp, types: list[Any], wanted: Sequence[bool], rng: Any) -> Plan:
        block = Block()
        ops = Ops(Emitter.at_end(block, op.location))
        results = compute(op, ops, [_argument(ops, block, type) for type in types], wanted)
        values = [_value(ops, each) for each, used in zip(results, wanted, strict=True) if used]
        # A list of the results keeps them alive, and follows them while their ops are replaced.
        end = builtin.CombineOp.create(operands=values)
        block.add_op(end)
        _lower(block)
        values = list(end.operands)
        end.detach()  # its uses stay, and tell the kernels which results are wanted
        return Plan(block, block.args, values, {}, rng)

    def run(
        *operands: Any,
        op: PdOp,
        wanted: Sequence[bool],
        rng: np.random.Generator,
        memo: Remember = no_memo,
        compiled: Callable[..., list[Any]] | None = None,
    ) -> Any:
        if len(wanted) == 1:
            wanted = (True,)
        plans, key = memo(_no_plans, op, wanted, rng), _key(operands)
        if (plan := plans.get(key)) is None:
            if len(plans) >= _MOST_PLANS:
                plans.popitem()
            plan = plans[key] = prepare(op, [_type(each) for each in operands], wanted, rng)
        parts = (each if isinstance(each, list) else [each] for each in operands)
        arrays = [array for part in parts for array in part if isinstance(array, np.ndarray)]
        results = iter(plan.evaluate(arrays, compiled or Routine.run))
        returned = [next(results) if used else None for used in wanted]
        return returned if len(returned) > 1 else returned[0]

    return Kernel(run, exact, fresh=False, is_composite=True)


def _no_plans(*_: Any) -> dict[Hashable, Plan]:
    return {}


def _key(operand: Any) -> Hashable:
    """What a plan depends on. A scalar goes by its text, which tells 0.0 from -0.0 and from 0."""
    if isinstance(operand, np.ndarray):
        return operand.shape, operand.dtype
    return tuple(map(_key, operand)) if isinstance(operand, list | tuple) else repr(operand)


def _type(operand: Any) -> Any:
    if isinstance(operand, np.ndarray):
        return Tensor(operand.shape, operand.dtype.name)
    return [_type(part) for part in operand] if isinstance(operand, list | tuple) else operand


def _argument(ops: Ops, block: Block, type: Any) -> Any:
    if isinstance(type, Tensor):
        return Expr(ops, block.insert_arg(to_ir(type), len(block.args)))
    return [_argument(ops, block, part) for part in type] if isinstance(type, list) else type


def _value(ops: Ops, result: Expr | list[Expr]) -> SSAValue:
    if isinstance(result, list):
        return ops.emit(builtin.CombineOp, [part.ir for part in result])
    return result.ir


def _lower(block: Block) -> None:
    """Gives each op its kernel, and drops those that no wanted result needs."""
    for op in list(block.walk(reverse=True)):
        if not isinstance(op, PdOp) or not op.results:
            continue
        if not any(result.uses for result in op.results):
            Rewriter.erase_op(op)
        elif op.has_kernel:
            Rewriter.replace_op(op, KernelOp.of(op, KeyAttr.of(op)))
