"""The decomposition of `einsum` into matrix products, from left to right."""

from typing import TypeAlias

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Size
from xpir.dialects.pd_op.linalg import einsum_labels
from xpir.passes.decompose.registry import decomposition

Term: TypeAlias = tuple[Expr, str]
"""A tensor, and a label for each of its axes."""


@decomposition(pd_op.EinsumOp)
def einsum(x: list[Expr], *, equation: str) -> tuple[Expr, list[Expr], list[Expr]]:
    labels, output = einsum_labels(equation, [each.rank for each in x])
    terms = [_without_repeats(*term) for term in zip(x, labels, strict=True)]
    total = terms[0]
    for index, term in enumerate(terms[1:], 1):
        total = _contracted(total, term, needed=output + "".join(labels[index + 1 :]))
    return _arranged(_summed(total, output), output), x, x


def _without_repeats(x: Expr, labels: str) -> Term:
    for first, label in enumerate(labels):
        if (second := labels.find(label, first + 1)) >= 0:
            rest = labels[:first] + labels[first + 1 : second] + labels[second + 1 :]
            return _without_repeats(x.diagonal(axis1=first, axis2=second), rest + label)
    return x, labels


def _summed(term: Term, kept: str) -> Term:
    x, labels = term
    axes = [axis for axis, label in enumerate(labels) if label not in kept]
    remaining = "".join(label for label in labels if label in kept)
    return x.sum(axes).astype(x.dtype) if axes else x, remaining


def _arranged(term: Term, order: str) -> Expr:
    x, labels = term
    return x.permute(*map(labels.index, order))


def _sizes(term: Term, labels: str) -> list[Size]:
    return [term[0].size(term[1].index(label)) for label in labels]


def _stretched(term: Term, other: Term, inner: str) -> Term:
    """A dynamic size may turn out to be 1, and `matmul` does not broadcast what it contracts."""
    x, labels = term
    sizes: list[Size] = [
        size.equal(1).where(_sizes(other, label)[0], size)
        if label in inner and isinstance(size, Expr)
        else -1
        for label, size in zip(labels, x.sizes(), strict=True)
    ]
    return x.expand(sizes) if any(isinstance(size, Expr) for size in sizes) else x, labels


def _contracted(left: Term, right: Term, needed: str) -> Term:
    # A label of size 1 on one side broadcasts, so each side sums over it alone.
    inner = "".join(
        label
        for label in left[1]
        if label in right[1]
        and label not in needed
        and 1 not in _sizes(left, label) + _sizes(right, label)
    )
    left, right = _summed(left, needed + inner), _summed(right, needed + inner)
    left, right = _stretched(left, right, inner), _stretched(right, left, inner)
    batch = "".join(label for label in left[1] if label in right[1] and label not in inner)
    rows, columns = (
        "".join(label for label in labels if label not in batch + inner)
        for _, labels in (left, right)
    )

    def matrices(term: Term, first: str, second: str) -> Expr:
        x, at = _arranged(term, batch + first + second), len(batch)
        return x.merge_axes(at + len(first), x.rank).merge_axes(at, at + len(first))

    a, b = matrices(left, rows, inner), matrices(right, inner, columns)
    product = a @ b if inner else a * b
    if len(rows) != 1 or len(columns) != 1:
        sizes = product.sizes()[:-2] + _sizes(left, rows) + _sizes(right, columns)
        product = product.reshape_to(sizes)
    return product, batch + rows + columns
