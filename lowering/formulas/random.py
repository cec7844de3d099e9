"""Random ops, from uniform and normal draws."""

from collections.abc import Sequence

from xpir.dialects.core.expression import Expr, Size
from xpir.dialects.core.shapes import axes_of
from xpir.dialects.core.types import DType
from xpir.lowering.formulas.batches import order
from xpir.lowering.formulas.registry import formula
from xpir.passes.decompose.common import shape_of
from xpir.passes.decompose.loops import State, while_loop

_MINSTD = 16807, 2**31 - 1
"""The multiplier and the modulus of the generator from which Paddle takes the next seed."""


def _fractions(like: Expr) -> Expr:
    """Draws above 0 and up to 1, which have a logarithm."""
    return 1 - like.ops.uniform(shape_of(like), 0.0, 1.0, dtype=like.dtype)


def _with_diagonal(x: Expr, count: int, step: int, value: float) -> Expr:
    if not count:
        return x
    places = x.ops.iota(x.size(*range(x.rank))).reshape_to(x.sizes())
    return ((places % (step + 1)).equal(0) & (places < count * (step + 1))).where(value, x)


@formula("uniform_inplace", "uniform_random_inplace: X -> Out")
def uniform_like(
    x: Expr,
    *,
    min: float = -1.0,
    max: float = 1.0,
    seed: int = 0,
    diag_num: int = 0,
    diag_step: int = 0,
    diag_val: float = 1.0,
) -> Expr:
    drawn = x.ops.uniform(shape_of(x), min, max, dtype=x.dtype, seed=seed)
    return _with_diagonal(drawn, diag_num, diag_step, diag_val)


@formula("uniform_random_batch_size_like")
def uniform_batch(
    like: Expr,
    *,
    shape: Sequence[int],
    input_dim_idx: int,
    output_dim_idx: int,
    min: float,
    max: float,
    seed: int,
    diag_num: int,
    diag_step: int,
    diag_val: float,
    dtype: DType,
) -> Expr:
    sizes: list[Size] = list(shape)
    sizes[output_dim_idx] = like.size(input_dim_idx)
    drawn = like.ops.uniform(sizes, min, max, dtype=dtype, seed=seed)
    return _with_diagonal(drawn, diag_num, diag_step, diag_val)


@formula("gaussian_inplace", "gaussian_inplace: x -> out")
def gaussian_like(x: Expr, *, mean: float = 0.0, std: float = 1.0, seed: int = 0) -> Expr:
    return x.ops.gaussian(shape_of(x), mean=mean, std=std, seed=seed, dtype=x.dtype)


@formula(
    "uniform_inplace_grad gaussian_inplace_grad",
    "uniform_random_inplace_grad: Out@GRAD -> X@GRAD",
    "gaussian_inplace_grad: out@GRAD -> x@GRAD",
)
def overwritten_grad(g: Expr) -> Expr:
    return g.full_like(0)


@formula("random")
def integers_like(x: Expr, *, from_: int, to: int) -> Expr:
    return x.ops.uniform(shape_of(x), from_, to, dtype="float64").floor().astype(x.dtype)


@formula("exponential", "exponential: X -> Out", lam="lambda")
def exponential(x: Expr, *, lam: float = 1.0) -> Expr:
    return _fractions(x).log() / -lam


@formula("gumbel_softmax", "gumbel_softmax: X -> Out")
def gumbel_softmax(
    x: Expr, *, temperature: float = 1.0, hard: bool = False, axis: int = -1
) -> Expr:
    noise = (-_fractions(x).log()).maximum(1e-30).log()
    soft = ((x - noise) / temperature).softmax(axis=axis)
    if not (hard and x.rank):
        return soft
    chosen = x.positions(axis).equal(soft.argmax(axis, keepdims=True))
    return chosen.astype(x.dtype) + (soft - soft.share_data())


@formula("gumbel_softmax_grad", "gumbel_softmax_grad: Out Out@GRAD -> X@GRAD")
def gumbel_softmax_grad(out: Expr, g: Expr, *, axis: int = -1) -> Expr:
    """Paddle takes the gradient of a plain softmax, whatever the temperature."""
    return out.softmax_grad(g, axis=axis)


def _log_gamma_draws(alpha: Expr) -> Expr:
    """Marsaglia and Tsang's method for `alpha + 1`, brought back to `alpha` by a further draw."""
    d = alpha + 2 / 3
    c = (d * 9).rsqrt()

    def attempt(_: Expr, done: Expr, draws: Expr) -> State:
        normal = alpha.ops.gaussian(shape_of(alpha), dtype=alpha.dtype)
        cube = (c * normal + 1) ** 3
        bound = normal * normal * 0.5 + d * (1 - cube + cube.maximum(1e-30).log())
        accepted = (cube > 0) & (_fractions(alpha).log() < bound)
        draws, done = done.where(draws, d * cube), done | accepted
        return [~done.all(), done, draws]

    # A shape that is not a positive number would never be accepted.
    hopeless = ~((alpha > 0) & alpha.isfinite())
    start = ~hopeless.all(), hopeless, alpha.assign()
    draws = while_loop(lambda goes_on, *_: goes_on, attempt, *start)[2]
    return draws.log() + _fractions(alpha).log() / alpha


@formula("standard_gamma")
def standard_gamma(alpha: Expr) -> Expr:
    return _log_gamma_draws(alpha.share_data()).exp()


@formula("dirichlet", "dirichlet: Alpha -> Out")
def dirichlet(alpha: Expr) -> Expr:
    return _log_gamma_draws(alpha.share_data()).softmax(axis=-1)


@formula("binomial")
def binomial(count: Expr, prob: Expr) -> Expr:
    """Each round halves the remaining trials, by drawing the median of their uniform numbers."""

    def halve(left: Expr, p: Expr, hits: Expr) -> State:
        lower = (left / 2).floor() + 1
        upper = (left + 1 - lower).maximum(1)
        median = (_log_gamma_draws(lower) - _log_gamma_draws(upper)).sigmoid()
        is_hit = (median < p) & (left > 0)
        return [
            is_hit.where(upper, lower) - 1,
            is_hit.where((p - median) / (1 - median), p / median),
            is_hit.where(hits + lower, hits),
        ]

    zeros = (count.astype("float64") + prob.astype("float64")).full_like(0)
    start = zeros + count.astype("float64"), zeros + prob.astype("float64"), zeros
    hits = while_loop(lambda left, *_: ((left > 0) & left.isfinite()).any(), halve, *start)[2]
    return hits.astype("int64")


@formula("shuffle_batch", "shuffle_batch: X Seed? -> Out ShuffleIdx SeedOut")
def shuffle_batch(x: Expr, seed: Expr | None, *, startup_seed: int = 0) -> tuple[Expr, ...]:
    """As in Paddle on a CPU, no row stays in its place, and the order ignores the seed."""
    rows = x.merge_axes(0, x.rank - 1)
    cycle = order(x.ops.uniform([rows.size(0)], 0.0, 1.0, dtype="float64"))
    places = cycle.roll([-1], axis=[0]).gather(order(cycle), 0)
    multiplier, modulus = (x.ops.literal([number], "int64") for number in _MINSTD)
    state = (seed or x.ops.literal([startup_seed], "int64")) % modulus
    shuffled = rows.gather(order(places), 0).reshape_to(x.sizes())
    return shuffled, places, state.maximum(1) * multiplier % modulus


@formula("", "dropout_nd: X Seed -> Out Mask")
def dropout_nd(
    x: Expr,
    seed: Expr | None,
    *,
    dropout_prob: float = 0.5,
    is_test: bool = False,
    dropout_implementation: str = "downgrade_in_infer",
    axis: Sequence[int] = (),
) -> tuple[Expr, Expr]:
    """The mask varies along `axis` alone."""
    varied = axes_of(axis, x.rank) if axis else range(x.rank)
    ones = x.ops.filled([x.size(a) if a in varied else 1 for a in range(x.rank)], 1, x.dtype)
    fields = {"is_test": is_test, "mode": dropout_implementation}
    factors, mask = x.ops.op("dropout", ones, seed, dropout_prob, **fields)
    return x * factors, mask
