"""What the decompositions of gradient ops share."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from xpir.dialects.core.expression import Expr, Ops, Size, larger
from xpir.dialects.core.types import COMPLEX, DYNAMIC
from xpir.dialects.pd_op.gradients.base import GradOp, Source
from xpir.dialects.pd_op.repetition import with_rank
from xpir.passes.autodiff.engine import vjp
from xpir.passes.decompose.registry import DECOMPOSITIONS, decomposition

Gradients: TypeAlias = tuple[Expr | None, ...]


def derivative(op_class: type[GradOp], formula: Callable[..., Any]) -> None:
    decomposition(op_class)(formula)


def by_differentiation(*op_classes: type[GradOp]) -> None:
    """Decomposes ops by differentiating the decomposition of their forward op."""

    @decomposition(*op_classes)
    def differentiated(*operands: Any, op: GradOp, ops: Ops) -> Gradients:
        given, signature = (
            dict(zip(op.sources.values(), operands, strict=True)),
            op.forward.signature,
        )
        known = {field.name: given.get(Source(field.name, False)) for field in signature.operands}
        cotangents = [given.get(Source(field.name, True)) for field in signature.results]
        varied, wanted = list(op.targets.values()), [bool(each) for each in cotangents]

        def function(*primals: Expr | None) -> list[Expr | None]:
            arguments = known | dict(zip(varied, primals, strict=True))
            compute = DECOMPOSITIONS[op.forward].compute
            return compute(op.as_forward(), ops, list(arguments.values()), wanted)

        return vjp(function, [known[name] for name in varied], cotangents)


def forward(op: GradOp, x: Expr, *operands: Any, **changed: Any) -> Expr:
    """The forward op, on other operands."""
    return x.ops.op(op.forward, x, *operands, **op.as_forward().attribute_values() | changed)[0]


def zeros_like(x: Expr) -> Expr:
    return x.full_like(0, dtype=x.dtype)


def gated(g: Expr, condition: Expr) -> Expr:
    """A product, as in Paddle: an overflow in `g` shows even where the condition is false."""
    return g * condition.astype(g.dtype)


def nonzero(x: Expr) -> Expr:
    return x.equal(0).where(1, x)


def divided_or_zero(x: Expr, divisor: Expr) -> Expr:
    return divisor.equal(0).where(0, x / nonzero(divisor))


def numel(x: Expr) -> Size:
    return x.size(*range(x.rank))


def summed(x: Expr, axes: Iterable[int]) -> Expr:
    """The axes are kept. With none it is `x`, whereas `sum` would take all."""
    axes = list(axes)
    return x.sum(axes, keepdim=True) if axes else x


def reshaped_like(g: Expr, x: Expr) -> Expr:
    return g.reshape_to(x.sizes())


def unbroadcast(g: Expr, x: Expr) -> Expr:
    """The sum of `g` over the axes along which `x` was broadcast."""
    if DYNAMIC in x.type.shape and x.rank <= g.rank:
        return x.astype(g.dtype).add_grad(g, g)
    sizes = with_rank(x.shape, g.rank)[-g.rank :]
    return reshaped_like(summed(g, (a for a in range(g.rank) if sizes[a] == 1 != g.shape[a])), x)


def untiled(g: Expr, x: Expr, axes: Iterable[int]) -> Expr:
    """The sum of the tiles of `g` along `axes`, each of the size of `x`."""
    sizes = [1] * (g.rank - x.rank) + x.sizes()
    for axis in axes:
        count = g.size(axis) // larger(sizes[axis], 1)
        g = g.unflatten(axis, [count, sizes[axis]]).sum([axis])
    return reshaped_like(g, x)


def placed(g: Expr, x: Expr, corner: Sequence[Size] = ()) -> Expr:
    """Zeros in the shape of `x`, with `g` at the `corner`, by default the first one."""
    if g.shape == x.shape and -1 not in g.shape:
        return g
    starts = corner or [0] * g.rank
    ends = [start + size for start, size in zip(starts, g.sizes(), strict=True)]
    zeros = x.full_like(0, dtype=g.dtype)
    return zeros.set_value_with_tensor(g, starts, ends, [1] * g.rank, axes=range(g.rank))


def added_at(g: Expr, index: Expr, shape: Sequence[Size], axis: int) -> Expr:
    """Zeros of `shape`, with each slice of `g` along `axis` added where `index` says."""
    if g.dtype in COMPLEX:
        return g.ops.complex(*(added_at(part, index, shape, axis) for part in (g.real(), g.imag())))
    return g.ops.filled(shape, 0, g.dtype).index_add(index, g, axis=axis)


def numbered(x: Expr) -> Expr:
    """Each element's position, from 1. An op that moves elements shows with it where from."""
    return (x.ops.iota(numel(x)) + 1).reshape_to(x.sizes())


def moved_back(g: Expr, positions: Expr, x: Expr) -> Expr:
    """Adds each element of `g` to the position that `numbered(x)` gave it; at 0 it is dropped."""
    sums = added_at(g.ravel(), positions.ravel(), [numel(x) + 1], 0)
    return sums[1:].reshape_to(x.sizes())
