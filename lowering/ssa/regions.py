"""Tidies the branches and loops that an importer has built from variables."""

from collections.abc import Sequence

from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import Rewriter

from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.modules import ops_of
from xpir.dialects.core.traits import is_removable

_SCAFFOLDING = (
    *(pd_op.AssignOp, pd_op.AssignValueOp, pd_op.CastOp, pd_op.CreateArrayOp, pd_op.FullOp),
    *(pd_op.FullIntArrayOp, pd_op.LogicalNotOp, pd_op.ReshapeOp),
)
"""What masks, placeholders and copies into variables are made of."""


def merge_branches(block: Block) -> None:
    """Makes one `if` of neighbours on one condition: a legacy file has a block for each side."""
    last: pd_op.IfOp | None = None
    for op in ops_of(block):
        if isinstance(op, pd_op.IfOp):
            if last and op.attributes not in ({}, last.attributes):
                last = None
            if last and op.cond is last.cond:
                op = _merged(last, op, op.regions)
            elif last and isinstance(op.cond.owner, pd_op.LogicalNotOp):
                op = _merged(last, op, op.regions[::-1]) if op.cond.owner.x is last.cond else op
            last = op
        elif last and (
            op.regions or not is_removable(op) or any(v.owner is last for v in op.operands)
        ):
            last = None
    for op in ops_of(block):
        for region in op.regions:
            merge_branches(region.block)


def _merged(first: pd_op.IfOp, second: pd_op.IfOp, sides: Sequence[Region]) -> pd_op.IfOp:
    for ours, theirs in zip(first.regions, sides, strict=True):
        yielded = _take_yield(ours.block)
        on_this_side = dict[SSAValue, SSAValue](zip(first.results, yielded, strict=True))
        for op in theirs.walk():
            op.operands = [on_this_side.get(value, value) for value in op.operands]
        yielded += _take_yield(theirs.block)
        ours.block.add_ops([theirs.block.detach_op(op) for op in list(theirs.block.ops)])
        Emitter.at_end(ours.block, first.location).op(pd_op.YieldOp, yielded)
    merged = _rebuilt(first, first.operands, [*first.results, *second.results], before=second)
    _erase(first, second)
    assert isinstance(merged, pd_op.IfOp)
    return merged


def drop_unused_results(block: Block) -> None:
    """Leaves branches and loops with only the results and carried values that matter."""
    if not any(op.regions for op in ops_of(block)):
        return
    for op in reversed(list(block.walk(region_first=True))):  # each op before those that it holds
        if isinstance(op, pd_op.IfOp):
            _trim_branch(op)
        elif isinstance(op, pd_op.WhileOp):
            _trim_loop(op)
        elif isinstance(op, _SCAFFOLDING) and not op.results[0].uses:
            _erase(op)


def _trim_branch(op: pd_op.IfOp) -> None:
    kept = [index for index, result in enumerate(op.results) if result.uses]
    if len(kept) < len(op.results):
        for region in op.regions:
            end = _yield_of(region.block)
            end.operands = [end.operands[index] for index in kept]
        _rebuilt(op, op.operands, [op.results[index] for index in kept], before=op)
        _erase(op)


def _trim_loop(op: pd_op.WhileOp) -> None:
    block = op.body.block
    end = _yield_of(block)
    for argument, initial, following, result in zip(
        block.args, op.inputs, end.operands[1:], op.results, strict=True
    ):
        while isinstance(following.owner, pd_op.AssignOp):
            following = following.owner.x
        if following is argument and initial.type == argument.type:
            argument.replace_all_uses_with(initial)
            result.replace_all_uses_with(initial)
    kept = [i for i, result in enumerate(op.results) if result.uses or block.args[i].uses]
    if len(kept) < len(op.results):
        end.operands = [end.operands[0], *(end.operands[1 + index] for index in kept)]
        for argument in [a for a in block.args if a.index not in kept]:
            block.erase_arg(argument)
        operands = [op.cond, *(op.inputs[index] for index in kept)]
        _rebuilt(op, operands, [op.results[index] for index in kept], before=op)
        _erase(op)


def _rebuilt(
    op: Operation, operands: Sequence[SSAValue], results: Sequence[SSAValue], before: Operation
) -> Operation:
    """An op that takes over the regions of `op` and the uses of `results`."""
    new = op.create(
        operands=operands,
        result_types=[result.type for result in results],
        attributes=op.attributes,
        regions=[Rewriter.move_region_contents_to_new_regions(region) for region in op.regions],
        location=op.location,
    )
    Emitter.before(before).insert(new)
    for old, replacement in zip(results, new.results, strict=True):
        old.replace_all_uses_with(replacement)
    return new


def _yield_of(block: Block) -> Operation:
    assert block.last_op is not None
    return block.last_op


def _take_yield(block: Block) -> list[SSAValue]:
    values = list(_yield_of(block).operands)
    _erase(_yield_of(block))
    return values


def _erase(*ops: Operation) -> None:
    for op in ops:
        Rewriter.erase_op(op)
