"""An op with a seed draws the numbers that it does in Paddle on a CPU."""

import math
from statistics import NormalDist

import numpy as np
from numpy.random import Generator

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array, DType, Ints
from xpir.interp.registry import kernel
from xpir.interp.twister import Twister


def source(seed: int, rng: Generator) -> Twister | Generator:
    return Twister(seed) if seed else rng


def _held(dtype: DType) -> type[np.float32] | type[np.float64]:
    return np.float64 if dtype == "float64" else np.float32


@kernel(pd_op.DropoutOp)
def dropout(
    x: Array,
    seed_tensor: Array | None,
    p: float,
    *,
    is_test: bool,
    mode: str,
    seed: int,
    fix_seed: bool,
    rng: Generator,
    wanted: tuple[bool, ...],
) -> tuple[Array, Array | None]:
    upscales = mode == "upscale_in_train"
    if is_test:
        return x if upscales else x * (1 - p), np.ones(x.shape, np.uint8) if wanted[1] else None
    seed = seed_tensor.item() if seed_tensor is not None else seed if fix_seed else 0
    mask = source(seed, rng).random(x.shape, np.float32) >= p
    return np.where(mask, x / (1 - p) if upscales and p < 1 else x, 0), mask


@kernel(pd_op.UniformOp, fresh=True)
def uniform(
    shape: Ints, low: float, high: float, *, dtype: DType, seed: int, rng: Generator
) -> Array:
    return low + (high - low) * source(seed, rng).random(shape, _held(dtype))


@kernel(pd_op.GaussianOp, fresh=True)
def gaussian(
    shape: Ints, *, mean: float, std: float, seed: int, dtype: DType, rng: Generator
) -> Array:
    return mean + std * source(seed, rng).standard_normal(shape, _held(dtype))


@kernel(pd_op.TruncatedGaussianRandomOp, fresh=True)
def truncated_gaussian_random(
    *, shape: Ints, mean: float, std: float, seed: int, a: float, b: float, rng: Generator
) -> Array:
    if std == 0:
        return np.full(shape, mean).clip(a, b)
    normal = NormalDist(mean, abs(std))
    low, high = normal.cdf(a), normal.cdf(b)
    levels = low + (high - low) * source(seed, rng).random((math.prod(shape),), np.float64)
    inside = levels.clip(math.nextafter(0, 1), math.nextafter(1, 0)).tolist()
    return np.fromiter(map(normal.inv_cdf, inside), float).clip(a, b).reshape(shape)


@kernel(pd_op.RandintOp, fresh=True)
def randint(shape: Ints, *, low: int, high: int, rng: Generator) -> Array:
    return rng.integers(low, high, shape)


@kernel(pd_op.RandpermOp, fresh=True)
def randperm(*, n: int, rng: Generator) -> Array:
    return rng.permutation(n)


@kernel(pd_op.SeedOp, fresh=True)
def draw_seed(*, seed: int, rng: Generator) -> Array:
    return np.array([seed or rng.integers(1, 2**31)])


@kernel(pd_op.BernoulliOp, exact=True, fresh=True)
def bernoulli(x: Array, *, rng: Generator) -> Array:
    if not np.all((x >= 0) & (x <= 1)):
        raise ValueError("probabilities must lie between 0 and 1")
    return rng.random(x.shape) < x


@kernel(pd_op.PoissonOp, fresh=True)
def poisson(x: Array, *, rng: Generator) -> Array:
    return rng.poisson(x, x.shape)


@kernel(pd_op.MultinomialOp, fresh=True)
def multinomial(x: Array, num_samples: int, *, replacement: bool, rng: Generator) -> Array:
    count = int(num_samples)
    needed = 1 if replacement else count
    if not np.all(x >= 0) or np.any(np.count_nonzero(x, -1) < needed):
        raise ValueError(f"each row needs {needed} or more positive weights, and no negative one")
    if not replacement:  # the winners of a race between exponential clocks
        return np.argsort(-x / rng.exponential(size=x.shape), -1)[..., :count]
    totals = np.atleast_2d(x).cumsum(-1, np.float64)
    rows = [row.searchsorted(rng.random(count) * row[-1], "right") for row in totals]
    return np.array(rows).reshape(*x.shape[:-1], count)
