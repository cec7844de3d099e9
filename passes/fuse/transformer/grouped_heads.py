"""Grouped-query attention."""

from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.passes.core.base import Rewriter
from xpir.passes.core.rule import constraint
from xpir.passes.core.terms import OneOf, Op, Repeated, Term, Value
from xpir.passes.fuse.transformer.formulas import SWAP_HEADS, Fusion, axes_in, floats


def _repeated_heads(x: Term[Any]) -> Repeated:
    """The moves that may have repeated each head of `x`. Only the sizes tell whether they did."""
    copies = Op(pd_op.TileOp | pd_op.ExpandOp, Op(pd_op.ReshapingOp, x))
    repeated = OneOf(Op(pd_op.ReshapingOp, copies), Op(pd_op.RepeatInterleaveOp, x))
    return Repeated(lambda x: Op(pd_op.TransposeOp, x, perm=SWAP_HEADS), repeated)


class GroupedHeads(Fusion):
    """Keys and values that are repeated for the query heads that share them need not be."""

    k, v = floats(), floats()
    keys, values = _repeated_heads(k), _repeated_heads(v)
    out = Op(pd_op.FlashAttnOp | pd_op.MemoryEfficientAttentionOp, Value(), keys, values)

    def operands(self) -> Sequence[SSAValue]:
        return [self.k, self.v]

    @constraint
    def repeats_each_head_in_place(self) -> bool:
        heads = self._heads(self.k, self.keys)
        return heads is not None and heads == self._heads(self.v, self.values)

    def result(self, emit: Rewriter) -> SSAValue:
        k, v = (
            self.read(emit, x).permute(*(SWAP_HEADS if len(chain) % 2 == 0 else range(4))).ir
            for x, chain in ((self.k, self.keys), (self.v, self.values))
        )
        q, _, _, *rest = self.out.arguments()
        return emit(type(self.out), q, k, v, *rest, **self.out.attribute_values())

    def _heads(self, x: SSAValue, chain: Sequence[SSAValue]) -> int | None:
        """How many heads `x` has, if the chain begins with each of them repeated."""
        axis = 2 if len(chain) % 2 else 1
        last: Any = chain[0].owner
        shape, repeated = self.shapes[x], self.shapes[chain[0]]
        if len(shape) != 4:
            return None
        heads, total = shape[axis], repeated[axis]
        if not (isinstance(heads, int) and isinstance(total, int) and heads > 0):
            return None
        if isinstance(last, pd_op.RepeatInterleaveOp):
            return heads if axes_in([last.axis], x) == (axis,) else None
        before, after = shape[:axis], shape[axis + 1 :]
        copies = last.x.owner
        fits = (
            self.shapes[copies.x] == (*before, heads, 1, *after)
            and self.shapes[copies.out] == (*before, heads, total // heads, *after)
            and repeated == (*before, total, *after)
        )
        return heads if fits else None
