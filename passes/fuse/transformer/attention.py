"""Scaled dot-product attention."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Ops, Size
from xpir.dialects.core.shapes import axis_of
from xpir.dialects.core.types import numpy_dtype, tensor_of, widened
from xpir.passes.core.base import Rewriter
from xpir.passes.core.rule import Rule, constraint
from xpir.passes.core.terms import OneOf, Op, Repeated, Term, Value
from xpir.passes.fuse.transformer.formulas import (
    Fusion,
    Shapes,
    axes_in,
    floats,
    holds_one_number,
    is_float,
    scaling,
)

_HIDES = -1e20
"""Adding this or less to a score gives what putting it in the score's place gives."""
_PRODUCT = pd_op.MatmulOp | pd_op.BmmOp
_READS_ONLY_SIZES = (pd_op.FullLikeOp, pd_op.ShapeOp)
_SWAP_HEADS = (0, 2, 1, 3)


def _scaling_or_transpose(x: Term[Any]) -> Term[Any]:
    return OneOf(scaling(x), Op(pd_op.TransposeOp, x))


def _step_on_scores(x: Term[Any]) -> Term[Any]:
    return OneOf(
        scaling(x),
        Op(pd_op.AddOp | pd_op.SubtractOp | pd_op.ReshapeOp | pd_op.MaskedFillOp, x),
        Op(pd_op.WhereOp, x=x),
        Op(pd_op.WhereOp, y=x),
    )


def _step_on_shares(x: Term[Any]) -> Term[Any]:
    return OneOf(scaling(x), Op(pd_op.ReshapeOp, x))


def _steps(chain: Sequence[SSAValue]) -> list[tuple[Any, SSAValue]]:
    """Each op of a chain, with the value that it was given."""
    return [(after.owner, before) for before, after in pairwise(chain)]


def _reshapes(chain: Sequence[SSAValue]) -> list[pd_op.ReshapeOp]:
    return [op for op, _ in _steps(chain) if isinstance(op, pd_op.ReshapeOp)]


def _other(op: Any, given: SSAValue) -> SSAValue:
    return op.y if op.x is given else op.x


def _transposes(product: object, operand: str) -> bool:
    return getattr(product, f"transpose_{operand}", False)


def _filled(op: Any, scores: SSAValue, mask: Expr, filler: float) -> Expr:
    """Does to the mask what the op does to the scores."""
    is_where = isinstance(op, pd_op.WhereOp)
    condition = Expr(mask.ops, op.condition if is_where else op.mask)
    keeps = is_where and op.x is scores
    return condition.where(mask, filler) if keeps else condition.where(filler, mask)


class Attention(Fusion):
    """`softmax(q @ k.T * scale + mask) @ v`, with the heads on an axis or merged with the batch."""

    q, k, v = floats(), floats(), floats()
    queries = Repeated(_scaling_or_transpose, q)
    keys = Repeated(_scaling_or_transpose, k)
    values = Repeated(_scaling_or_transpose, v)
    product = Op(_PRODUCT, queries, keys)
    scores = Repeated(_step_on_scores, product)
    softmax = Op(pd_op.SoftmaxOp, scores)
    shares = Repeated(_step_on_shares, softmax)
    out = Op(_PRODUCT, shares, values, where=lambda op: not _transposes(op, "x"))

    def operands(self) -> Sequence[SSAValue]:
        return [self.q, self.k, self.v]

    @constraint
    def softmax_is_over_the_keys(self) -> bool:
        rank = tensor_of(self.softmax.x).rank
        return axis_of(self.softmax.axis, rank) == rank - 1

    @constraint
    def has_batches_of_matrices(self) -> bool:
        chains = (self.queries, self.keys, self.values)
        ranks = {tensor_of(value).rank for chain in chains for value in chain}
        return ranks in ({3}, {4}) and ranks == {self.type.rank, tensor_of(self.shares[-1]).rank}

    @constraint
    def nothing_else_reads_the_scores(self) -> bool:
        return all(
            sum(not isinstance(use.operation, _READS_ONLY_SIZES) for use in value.uses) == 1
            for value in (*self.scores, *self.shares)
        )

    @constraint
    def scale_is_positive(self) -> bool:
        return 0 < self.scale < math.inf and math.isfinite(self.gain)

    @constraint
    def hides_scores_with_a_huge_number(self) -> bool:
        fillers = (self._filler(*step) for step in _steps(self.scores))
        return all(filler is None or filler <= _HIDES for filler in fillers)

    @constraint
    def reshapes_keep_the_rows(self) -> bool:
        """As when a mask is added with the heads, or the windows, on an axis of their own."""
        if not _reshapes(self.scores) + _reshapes(self.shares):
            return True
        first, last = self.shapes[self.product.out], self.shapes[self.shares[-1]]
        if any(self.shapes[op.out][-1:] != first[-1:] for op in _reshapes(self.scores)):
            return False
        # Either shows that no mask has made the scores larger on the way.
        steps = (step for step in _steps(self.scores) if not isinstance(step[0], pd_op.ReshapeOp))
        keeps_sizes = all(self.shapes[op.out] == self.shapes[before] for op, before in steps)
        return first == last or (first[1:] == last[1:] and keeps_sizes)

    @constraint
    def sizes_suit_one_op(self) -> bool:
        """Only the batch and the queries can be repeated to fit a mask."""
        q, k, v = (tensor_of(chain[-1]).shape for chain in (self.queries, self.keys, self.values))
        scores, shares = tensor_of(self.product.out).shape, tensor_of(self.shares[-1]).shape
        if scores[-1] == 1 != shares[-1]:
            return False
        return len(q) == 3 or (q[1] == self.type.shape[1] and k[1] == v[1] and k[1] in (1, q[1]))

    @property
    def scale(self) -> float:
        return math.prod(map(self._factor_of, (self.queries, self.keys, self.scores)))

    @property
    def gain(self) -> float:
        """What multiplies the result, such as a dropout that scales down in inference."""
        return self._factor_of(self.shares) * self._factor_of(self.values)

    def result(self, emit: Rewriter) -> SSAValue:
        q = self._heads(emit, self.queries, _transposes(self.product, "x"))
        k = self._heads(emit, self.keys, not _transposes(self.product, "y"))
        v = self._heads(emit, self.values, _transposes(self.out, "y"))
        mask = self._mask(emit)
        q, k, v = self._with_one_batch_size([q, k, v], mask)
        if mask and q.shape[2] == 1 != mask.shape[2]:
            q = q.expand([-1, -1, mask.size(2), -1])
        q, k, v = (x.permute(*_SWAP_HEADS) for x in (q, k, v))
        size = self.shapes[self.queries[-1]][-2 if _transposes(self.product, "x") else -1]
        is_usual = isinstance(size, int) and math.isclose(self.scale**2 * size, 1, rel_tol=1e-6)
        if is_usual and k.shape[3] == v.shape[3]:
            out = q.flash_attn(k, v, attn_mask=mask, is_test=True)
        else:
            out = q.memory_efficient_attention(
                k, v, mask, max_seqlen_q=-1, max_seqlen_k=-1, scale=self.scale, is_test=True
            )
        out = out.permute(*_SWAP_HEADS) if self.type.rank == 4 else out.squeeze([2])
        return (out if self.gain == 1 else out * self.gain).ir

    def _factor_of(self, chain: Sequence[SSAValue]) -> float:
        return math.prod(
            self.factor([before, op.results[0]])
            for op, before in _steps(chain)
            if isinstance(op, pd_op.ScaleOp | pd_op.MultiplyOp | pd_op.DivideOp)
        )

    def _heads(self, emit: Rewriter, chain: Sequence[SSAValue], is_transposed: bool) -> Expr:
        """The start of a chain as [batch, heads, length, size], without its scalings."""
        order = list(range(self.type.rank))
        for op, _ in _steps(chain):
            if isinstance(op, pd_op.TransposeOp):
                order = [order[axis] for axis in op.perm]
        if is_transposed:
            order[-2:] = order[-1], order[-2]
        x = self.read(emit, chain[0]).permute(*order)
        return x if x.rank == 4 else x.unsqueeze([1])

    def _with_one_batch_size(self, qkv: list[Expr], mask: Expr | None) -> list[Expr]:
        """A product broadcasts a batch of one, as from an encoder to many beams."""
        wanted = self.shapes[self.out.out][0]
        if _reshapes(self.scores):  # no mask has added to the batch, though its size looks new
            factors = self.product.out, self.values[-1]
            (wanted,) = self.shapes.sizes.broadcast(*(self.shapes[x][:1] for x in factors))
        fits = [self.shapes[c[-1]][0] == wanted for c in (self.queries, self.keys, self.values)]
        if all(fits):
            return qkv
        sources = [qkv[fits.index(True)]] if any(fits) else [*qkv, mask]
        batch = reduce(_broadcast, (x.size(0) for x in sources if x))
        return [
            x if fit else x.expand([batch, -1, -1, -1]) for x, fit in zip(qkv, fits, strict=True)
        ]

    def _filler(self, op: Any, scores: SSAValue) -> float | None:
        """What a `where` puts in the place of a score; NaN unless that is one known number."""
        if not isinstance(op, pd_op.WhereOp | pd_op.MaskedFillOp):
            return None
        value = _other(op, scores) if isinstance(op, pd_op.WhereOp) else op.value
        condition = op.condition if isinstance(op, pd_op.WhereOp) else op.mask
        shapes = self.shapes
        fits = (
            shapes[value] in (shapes[scores], shapes[condition]) or shapes[op.out] == shapes[scores]
        )
        return self._one_number(value) if fits or holds_one_number(value) else math.nan

    def _one_number(self, value: SSAValue, depth: int = 6) -> float:
        """The number that fills the tensor, or NaN. Paddle's `where` broadcasts by adding zeros."""
        op = value.owner
        if (array := self.constant(value)) is not None:
            numbers = np.unique(array.astype(np.float64))
            return float(numbers[0]) if len(numbers) == 1 else math.nan
        if isinstance(op, pd_op.FullLikeOp | pd_op.FullWithTensorOp):
            number = self._one_number(op.value, 0)
        elif depth and isinstance(op, pd_op.AddOp | pd_op.CastOp):
            number = sum(self._one_number(each, depth - 1) for each in op.operands)
        else:
            return math.nan
        if number == 0:
            return 0
        if not is_float(value):
            return math.nan
        with np.errstate(over="ignore"):
            return float(np.array(number).astype(numpy_dtype(tensor_of(value).dtype)))

    def _mask(self, emit: Rewriter) -> Expr | None:
        """All that is added to the scores, as one tensor of rank 4."""
        ops, wide = Ops(emit), widened(self.type.dtype)
        mask: Expr | None = None
        for op, before in _steps(self.scores):
            if (filler := self._filler(op, before)) is not None:
                kept = mask.astype(wide) if mask else ops.number(0, wide)
                mask = _filled(op, before, kept, filler)
            elif isinstance(op, pd_op.AddOp | pd_op.SubtractOp):
                term = Expr(ops, _other(op, before))
                term = -term if isinstance(op, pd_op.SubtractOp) else term
                mask = mask.astype(wide) + term.astype(wide) if mask else term
            elif mask and isinstance(op, pd_op.ReshapeOp):
                mask = self._reshaped(mask, op)
            elif mask and not isinstance(op, pd_op.CastOp):
                mask = mask.astype(wide) * self.factor([before, op.results[0]])
        for op in _reshapes(self.shares) if _reshapes(self.scores) else ():
            mask = mask and self._reshaped(mask, op)
        if mask and mask.rank == self.type.rank == 3:
            return mask.unsqueeze([1])
        return mask.unsqueeze(list(range(4 - mask.rank))) if mask and mask.rank < 4 else mask

    def _reshaped(self, mask: Expr, op: pd_op.ReshapeOp) -> Expr:
        """The mask for every score, moved as the scores are."""
        zeros = Expr(mask.ops, op.x).full_like(0, dtype=mask.dtype)
        return (zeros + mask).reshape(Expr(mask.ops, op.shape))


def _broadcast(a: Size, b: Size) -> Size:
    if not isinstance(a, Expr):
        return b if a == 1 else a
    return a.equal(1).where(b, a) if isinstance(b, Expr) else _broadcast(b, a)


def _only_sizes_are_read(value: SSAValue) -> bool:
    """Directly, or after steps that take their sizes from it."""
    steps = (pd_op.ReshapeOp, pd_op.ScaleOp, pd_op.CastOp, pd_op.ArithmeticOp, pd_op.WhereOp)
    pending, seen = [value], set[SSAValue]()
    while pending:
        for op in (use.operation for use in pending.pop().uses):
            if isinstance(op, steps) and op.out not in seen:
                pending.append(op.out)
                seen.add(op.out)
            elif not isinstance(op, steps + _READS_ONLY_SIZES):
                return False
    return True


class UnreadShares(Rule):
    """What reads only the sizes of a softmax can read its operand's."""

    x = Value()
    reader = Op(pd_op.FullLikeOp | pd_op.ShapeOp, Op(pd_op.SoftmaxOp, x))

    def result(self, emit: Rewriter) -> SSAValue:
        _, *rest = self.reader.arguments()
        return emit(type(self.reader), self.x, *rest, **self.reader.attribute_values())


class UnreadScores(Rule):
    """A mask may take its sizes from the scores. Zeros serve for that as well."""

    x, y = floats(), floats()
    product = Op(_PRODUCT, x, y, where=lambda op: _only_sizes_are_read(op.results[0]))

    def __init__(self, shapes: Shapes) -> None:
        self._shapes = shapes

    @constraint
    def multiplies_batches_of_matrices(self) -> bool:
        return tensor_of(self.x).rank == tensor_of(self.y).rank > 2

    def result(self, emit: Rewriter) -> SSAValue:
        x, y = (Expr(Ops(emit), each) for each in (self.x, self.y))
        sizes = [
            x.size(axis) if a == b else _broadcast(x.size(axis), y.size(axis))
            for axis, (a, b) in enumerate(
                zip(self._shapes[self.x][:-2], self._shapes[self.y], strict=False)
            )
        ]
        sizes.append(x.size(-1 if _transposes(self.product, "x") else -2))
        sizes.append(y.size(-2 if _transposes(self.product, "y") else -1))
        return x.ops.filled(sizes, 0, x.dtype).ir


def _repeated_heads(x: Term[Any]) -> Repeated:
    """The moves that may have repeated each head of `x`. Only the sizes tell whether they did."""
    copies = Op(pd_op.TileOp | pd_op.ExpandOp, Op(pd_op.ReshapingOp, x))
    repeated = OneOf(Op(pd_op.ReshapingOp, copies), Op(pd_op.RepeatInterleaveOp, x))
    return Repeated(lambda x: Op(pd_op.TransposeOp, x, perm=_SWAP_HEADS), repeated)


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
            self.read(emit, x).permute(*(_SWAP_HEADS if len(chain) % 2 == 0 else range(4))).ir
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
