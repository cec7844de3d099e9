"""Which ops of a loop's body give the same results in every iteration."""

from xdsl.ir import Block, Operation, SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.op import values_read
from xpir.dialects.core.traits import is_pure


def loop_invariants(block: Block) -> set[Operation]:
    """There are none unless the block is the body of a `while`."""
    invariants: set[Operation] = set()
    if not isinstance(block.parent_op(), pd_op.WhileOp):
        return invariants
    changing: set[SSAValue] = set(block.args)
    for op in block.ops:
        if op.results and changing.isdisjoint(values_read(op)) and _only_computes(op):
            invariants.add(op)
        else:
            changing.update(op.results)
    return invariants


def _only_computes(op: Operation) -> bool:
    """Branches and loops stay, since their kernels and iterations are counted as they run."""
    return not isinstance(op, pd_op.IfOp | pd_op.WhileOp) and is_pure(op)
