"""Scaled dot-product attention."""

import math
from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.analysis.sizes import Sizes
from xpir.dialects.core.discardable import AMP
from xpir.dialects.core.expression import Expr
from xpir.dialects.core.shapes import axis_of
from xpir.dialects.core.types import tensor_of
from xpir.passes.core.base import Rewriter
from xpir.passes.core.rule import constraint
from xpir.passes.core.terms import Maybe, OneOf, Op, Repeated, Term
from xpir.passes.fuse.transformer.formulas import (
    SWAP_HEADS,
    Fusion,
    axes_in,
    cast,
    floats,
    scaling,
    steps,
)
from xpir.passes.fuse.transformer.leftovers import READS_ONLY_SIZES, broadcast_size
from xpir.passes.fuse.transformer.masks import Fill, Masking, filling, is_spread, other_operand
from xpir.passes.fuse.transformer.products import Labels, Layout, Order, product

_SOFTMAX = pd_op.SoftmaxOp | pd_op.FusedSoftmaxMaskOp | pd_op.FusedSoftmaxMaskUpperTriangleOp
_BELOW_ALL_SCORES = -1e4
_ABSORBS_SMALL_SCORES = -1e9
_ABSORBS_ALL_SCORES = -1e30
"""Adding it to a score gives what putting it in the score's place gives."""


def _scaling_or_transpose(x: Term[Any]) -> Term[Any]:
    return OneOf(scaling(x), Op(pd_op.TransposeOp, x))


def _times_a_tensor(x: Term[Any]) -> Term[Any]:
    return OneOf(cast(x), Op(pd_op.ScaleOp, x, bias=0), Op(pd_op.MultiplyOp | pd_op.DivideOp, x))


def _step_on_scores(x: Term[Any]) -> Term[Any]:
    return OneOf(scaling(x), filling(x), Op(pd_op.AddOp | pd_op.SubtractOp | pd_op.ReshapeOp, x))


def _step_on_shares(x: Term[Any]) -> Term[Any]:
    return OneOf(scaling(x), filling(x), Op(pd_op.ReshapeOp, x))


class StableSoftmax(Fusion):
    """A softmax subtracts the largest score itself."""

    x = floats()
    largest = Op(pd_op.MaxOp, x, keepdim=True)
    scaled = Repeated(scaling, Op(pd_op.SubtractOp, x, largest))
    out = Op(pd_op.SoftmaxOp, scaled)

    def operands(self) -> Sequence[SSAValue]:
        return [self.x]

    @constraint
    def is_over_one_axis(self) -> bool:
        same = axes_in(self.largest.axis, self.x) == axes_in([self.out.axis], self.x)
        return same and self.factor(self.scaled) > 0

    @constraint
    def scores_are_float32(self) -> bool:
        """In 16 bits, the subtraction may be what keeps the scaled scores finite."""
        return self.type.dtype == "float32"

    def result(self, emit: Rewriter) -> SSAValue:
        return (self.read(emit, self.x) * self.factor(self.scaled)).softmax(axis=self.out.axis).ir


class Attention(Fusion):
    """`softmax(q @ k.T * scale + mask) @ v`, whatever the order of the axes."""

    q, k, v = floats(), floats(), floats()
    queries = Repeated(_scaling_or_transpose, q)
    keys = Repeated(_scaling_or_transpose, k)
    values = Repeated(_scaling_or_transpose, v)
    tempered = Repeated(_times_a_tensor, product(queries, keys))
    scores = Repeated(_step_on_scores, tempered)
    softmax = Op(_SOFTMAX, scores)
    shares = Repeated(_step_on_shares, softmax)
    moved = Maybe(pd_op.TransposeOp, shares)
    out = product(moved, values)

    def operands(self) -> Sequence[SSAValue]:
        return [self.q, self.k, self.v]

    @constraint
    def has_no_marks_to_lose(self) -> bool:
        """The new op keeps the scores in float32, whatever `auto-cast` is told about them."""
        marks, on_scores = self.matched_ops[0].attributes, [*self.scores[1:], self.shares[0]]
        return all(
            marks.get(name) == mark or (name == AMP and op.results[0] in on_scores)
            for op in self.matched_ops
            for name, mark in op.attributes.items()
        )

    @constraint
    def tensors_have_one_rank(self) -> bool:
        chains = (self.queries, self.keys, self.values, self.tempered, self.shares[-1:])
        ranks = {tensor_of(value).rank for chain in chains for value in chain}
        return ranks == {self.type.rank} and self.type.rank > 1

    @constraint
    def softmax_is_over_the_keys(self) -> bool:
        return self._layout is not None

    @constraint
    def nothing_else_reads_the_scores(self) -> bool:
        moved = [self.moved.out] if self.moved else []
        return all(
            sum(not isinstance(use.operation, READS_ONLY_SIZES) for use in value.uses) == 1
            for value in (*self.tempered, *self.scores, *self.shares, *moved)
        )

    @constraint
    def scale_is_positive(self) -> bool:
        return 0 < self.scale < math.inf and math.isfinite(self.gain)

    @constraint
    def factors_are_the_same_for_all_keys(self) -> bool:
        """They can then multiply the queries, as a temperature for each head does."""
        keys_axis = self.layout.scores[-1] - self.type.rank
        return self.shapes[self.tempered[0]] == self.shapes[self.tempered[-1]] and all(
            ((1,) * self.type.rank + tensor_of(factor).shape)[keys_axis] == 1
            for _, factor in self._factors
        )

    @constraint
    def fillers_can_be_added(self) -> bool:
        highest = _BELOW_ALL_SCORES if self.masking.is_one_fill else _ABSORBS_SMALL_SCORES
        return all(fill.filler <= highest for fill in self.masking.fills.values())

    @constraint
    def only_hidden_shares_are_filled(self) -> bool:
        """With zeros, for the queries that see no key. A mask of -inf does that too."""
        hidden = [
            fill._replace(filler=0)
            for fill in self.masking.fills.values()
            if fill.filler == -math.inf or self.masking.is_one_fill
        ]
        is_direct = not self._zeroings or not self._reshapes
        return is_direct and all(fill in hidden[-1:] for fill in self._zeroings)

    @constraint
    def reshapes_keep_the_rows(self) -> bool:
        """As when a mask is added with the heads, or the windows, on an axis of their own."""
        if not self._reshapes:
            return True
        shapes, first = self.shapes, self.shapes[self.scores[0]]
        if self._softmax_axis != -1:
            return False
        if first == shapes[self.shares[-1]]:  # so no mask has made the scores larger on the way
            reshaped = [op.out for op, _ in steps(self.scores) if op in self._reshapes]
            if not reshaped or shapes[reshaped[-1]][-1:] == first[-1:]:
                return True
        masks = (step for step in steps(self.scores) if step[0] not in self._reshapes)
        return (
            self.layout.scores[-2] == self.type.rank - 2
            and all(shapes[op.out][-2:] == shapes[op.x][-2:] for op in self._reshapes)
            and not any(is_spread(tensor_of(x).shape, tensor_of(op.out).shape) for op, x in masks)
        )

    @constraint
    def sizes_suit_one_op(self) -> bool:
        """Only the batch and the queries can be repeated to fit a mask."""
        axis, sizes = self.layout.scores[-1], self._sizes
        if tensor_of(self.scores[0]).shape[axis] == 1 != tensor_of(self.shares[-1]).shape[axis]:
            return False
        if self.type.rank > 4:
            return len({each[:-2] for each in sizes}) == 1
        q, k, v, out = (each[1] if isinstance(each[1], int) else None for each in sizes)
        return self.type.rank < 4 or (q == out and k == v and k in (1, q))

    @property
    def layout(self) -> Layout:
        assert self._layout is not None
        return self._layout

    @cached_property
    def masking(self) -> Masking:
        reshapes = [step for step in steps(self.shares) if step[0] in self._reshapes]
        return Masking(self, [*steps(self.scores), (self.softmax, self.scores[-1]), *reshapes])

    @property
    def scale(self) -> float:
        return math.prod(map(self._factor_of, (self.queries, self.keys, self.scores)))

    @property
    def gain(self) -> float:
        """What multiplies the result, such as a dropout that scales down in inference."""
        return self._factor_of(self.shares) * self._factor_of(self.values)

    def result(self, emit: Rewriter) -> SSAValue:
        layout = self.layout
        q = self._arranged(emit, self.queries, layout.q)
        k = self._arranged(emit, self.keys, layout.k)
        v = self._arranged(emit, self.values, layout.v)
        for op, value in self._factors:
            factor = self._like_scores(self.read(emit, value))
            q = q / factor if isinstance(op, pd_op.DivideOp) else q * factor
        out = self._attended(q, *self.with_mask(k, v)).permute(*map(int, np.argsort(layout.out)))
        return (out if self.gain == 1 else out * self.gain).ir

    def with_mask(self, k: Expr, v: Expr) -> tuple[Expr, Expr, Expr | None]:
        def filler(fill: Fill) -> float:
            if fill._replace(filler=0) in self._zeroings:
                return -math.inf
            return (
                min(fill.filler, _ABSORBS_ALL_SCORES) if self.masking.is_one_fill else fill.filler
            )

        mask = self.masking.applied(k.ops, 0, filler)
        return k, v, mask and self._like_scores(mask)

    def _attended(self, q: Expr, k: Expr, v: Expr, mask: Expr | None) -> Expr:
        """The fused ops take one axis for the batch and one for the heads."""
        if q.rank == 4:
            q, k, v = self._with_one_batch_size([q, k, v], mask)
            return self._fused(q, k, v, mask)
        if q.rank < 4:
            axis = [q.rank - 2]
            q, k, v = (x.unsqueeze(axis) for x in (q, k, v))
            return self._attended(q, k, v, mask and mask.unsqueeze(axis)).squeeze(axis)
        outer = q.sizes()[:-3]
        mask = mask and mask.expand([*outer, -1, -1, -1]).merge_axes(0, len(outer))
        q, k, v = (x.merge_axes(0, len(outer)) for x in (q, k, v))
        return self._fused(q, k, v, mask).unflatten(0, outer)

    def _fused(self, q: Expr, k: Expr, v: Expr, mask: Expr | None) -> Expr:
        if mask and q.shape[2] == 1 != mask.shape[2]:
            q = q.expand([-1, -1, mask.size(2), -1])
        q, k, v = (x.permute(*SWAP_HEADS) for x in (q, k, v))
        size, _, value_size, _ = (each[-1] for each in self._sizes)
        is_usual = isinstance(size, int) and math.isclose(self.scale**2 * size, 1, rel_tol=1e-6)
        if is_usual and size == value_size:
            out = q.flash_attn(k, v, attn_mask=mask, is_test=True)
        else:
            out = q.memory_efficient_attention(
                k, v, mask, max_seqlen_q=-1, max_seqlen_k=-1, scale=self.scale, is_test=True
            )
        return out.permute(*SWAP_HEADS)

    def _with_one_batch_size(self, qkv: list[Expr], mask: Expr | None) -> list[Expr]:
        """A product broadcasts a batch of one, as from an encoder to many beams."""
        *given, wanted = (each[0] for each in self._sizes)
        if self._reshapes:  # no mask has added to the batch, though its size looks new
            (wanted,) = self.shapes.sizes.broadcast(*((size,) for size in given))
        fits = [size == wanted for size in given]
        if all(fits) or self.type.rank == 2:
            return qkv
        sources = [qkv[fits.index(True)]] if any(fits) else [*qkv, mask]
        batch = reduce(broadcast_size, (x.size(0) for x in sources if x))
        return [
            x if fit else x.expand([batch, -1, -1, -1]) for x, fit in zip(qkv, fits, strict=True)
        ]

    def _arranged(self, emit: Rewriter, chain: Sequence[SSAValue], order: Order) -> Expr:
        """The start of a chain, without its scalings, with the axes of its end in that order."""
        for op, _ in reversed(steps(chain)):
            if isinstance(op, pd_op.TransposeOp):
                order = tuple(axis_of(op.perm[axis], len(order)) for axis in order)
        return self.read(emit, chain[0]).permute(*order)

    def _like_scores(self, x: Expr) -> Expr:
        missing = list(range(self.type.rank - x.rank))
        return (x.unsqueeze(missing) if missing else x).permute(*self.layout.scores)

    def _factor_of(self, chain: Sequence[SSAValue]) -> float:
        return math.prod(
            self.factor([before, op.results[0]])
            for op, before in steps(chain)
            if isinstance(op, pd_op.ScaleOp | pd_op.MultiplyOp | pd_op.DivideOp)
        )

    @cached_property
    def _layout(self) -> Layout | None:
        first = Labels.of(self.tempered[0], self.queries[-1])
        second = Labels.of(self.out, self.moved.out if self.moved else self.shares[-1])
        if self.moved:
            back = np.argsort(np.mod(self.moved.perm, self.type.rank))
            second = second._replace(a="".join(second.a[axis] for axis in back))
        return Layout.of(first, -1 if self._reshapes else self._softmax_axis, second)

    @property
    def _softmax_axis(self) -> int:
        """Counted from the end."""
        rank = tensor_of(self.scores[-1]).rank
        return axis_of(getattr(self.softmax, "axis", -1), rank) - rank

    @property
    def _sizes(self) -> list[Sizes]:
        """Those of the queries, keys, values and result, in the order of the layout."""
        layout = self.layout
        values = self.queries[-1], self.keys[-1], self.values[-1], self.out
        pairs = zip(values, (layout.q, layout.k, layout.v, layout.out), strict=True)
        return [tuple(self.shapes[value][axis] for axis in order) for value, order in pairs]

    @property
    def _factors(self) -> list[tuple[Any, SSAValue]]:
        scalings = (step for step in steps(self.tempered) if len(step[0].operands) == 2)
        return [(op, other_operand(op, before)) for op, before in scalings]

    @property
    def _reshapes(self) -> list[pd_op.ReshapeOp]:
        ops = (op for op, _ in steps(self.scores) + steps(self.shares))
        return [op for op in ops if isinstance(op, pd_op.ReshapeOp)]

    @cached_property
    def _zeroings(self) -> list[Fill]:
        return list(Masking(self, steps(self.shares)).fills.values())


class AttentionWithFilledScores(Attention):
    """Beside another mask, a filler such as -1e4 need not hide a key, so it cannot be added.

    Each key therefore comes twice: as itself where it is not filled, and as zeros where it is.
    """

    @constraint
    def fillers_can_be_added(self) -> bool:
        fillers = [fill.filler for fill in self.masking.fills.values()]
        return bool(fillers) and not self._zeroings and all(each < math.inf for each in fillers)

    def with_mask(self, k: Expr, v: Expr) -> tuple[Expr, Expr, Expr | None]:
        ops = k.ops
        kept = self.masking.applied(ops, 0, lambda _: -math.inf)
        filled = self.masking.applied(ops, -math.inf, lambda fill: fill.filler)
        sizes = [*[-1] * (k.rank - 1), k.size(-2)]
        masks = [self._like_scores(each).expand(sizes) for each in (kept, filled) if each]
        return ops.concat([k, k.full_like(0)], -2), ops.concat([v, v], -2), ops.concat(masks, -1)
