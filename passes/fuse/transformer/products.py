"""Reads `matmul`, `bmm` and `einsum` alike, by a label for each axis."""

from __future__ import annotations

from string import ascii_uppercase
from typing import Any, NamedTuple

from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.builtin import combined_values
from xpir.dialects.core.types import tensor_of
from xpir.dialects.pd_op.linalg import einsum_labels
from xpir.passes.core.terms import OneOf, Op, Term

Order = tuple[int, ...]


def product(a: Term[Any], b: Term[Any]) -> OneOf:
    """The factors may come in either order."""
    return OneOf(
        Op(pd_op.MatmulOp | pd_op.BmmOp, a, b, either_order=True),
        Op(pd_op.EinsumOp, [a, b]),
        Op(pd_op.EinsumOp, [b, a]),
    )


class Labels(NamedTuple):
    """A product in Einstein's notation."""

    a: str
    b: str
    out: str

    @staticmethod
    def of(out: SSAValue, a: SSAValue) -> Labels:
        """Those of a matched `product`, whose factors have the rank of its result."""
        op: Any = out.owner
        rank = tensor_of(out).rank
        if isinstance(op, pd_op.EinsumOp):
            first = (combined_values(op.x) or [None])[0]
            (x, y), result = einsum_labels(op.equation, [rank, rank])
        else:
            first, batch = op.x, ascii_uppercase[: rank - 2]
            x = batch + ("ji" if getattr(op, "transpose_x", False) else "ij")
            y = batch + ("kj" if getattr(op, "transpose_y", False) else "jk")
            result = batch + "ik"
        return Labels(x, y, result) if first is a else Labels(y, x, result)


class Layout(NamedTuple):
    """How to permute the tensors of an attention, so that it is `softmax(q @ k.T) @ v`."""

    q: Order
    k: Order
    scores: Order
    v: Order
    out: Order

    @staticmethod
    def of(first: Labels, keys_axis: int, second: Labels) -> Layout | None:
        """`first` multiplies queries by keys, and `second` the softmax of that by values."""
        query, key = _only_in(first.out, first.b), first.out[keys_axis]
        batch, size = _only_in(first.out, query + key), _only_in(first.a, first.out)
        q, k = _order(first.a, batch + query + size), _order(first.b, batch + key + size)
        if not (q and k and (scores := _order(first.out, batch + query + key))):
            return None
        *outer, query, key = (second.a[axis] for axis in scores)
        batch, size = "".join(outer), _only_in(second.b, second.a)
        v, out = _order(second.b, batch + key + size), _order(second.out, batch + query + size)
        return Layout(q, k, scores, v, out) if v and out else None


def _only_in(labels: str, others: str) -> str:
    return "".join(label for label in labels if label not in others)


def _order(labels: str, wanted: str) -> Order | None:
    is_permutation = sorted(labels) == sorted(wanted) == sorted(set(wanted))
    return tuple(map(labels.index, wanted)) if is_permutation else None
