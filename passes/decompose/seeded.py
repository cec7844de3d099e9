"""Random numbers that follow from a seed, so that a gradient can draw its op's mask again."""

from xpir.dialects.core.expression import Expr, OpBuilder

_PRIME = 2**31 - 1
"""The product of two numbers below it fits in an int64."""


def new_seed(ops: OpBuilder, is_random: bool, given: Expr | None = None) -> Expr:
    """Paddle's pair of a seed and an offset."""
    if given is not None:
        return given.astype("int64").ravel().expand([2])
    if not is_random:
        return ops.filled([2], 0, "int64")
    return (ops.uniform([2], 0.0, 1.0, dtype="float32") * 2**24).astype("int64")


def hashed(counters: Expr, seed: Expr) -> Expr:
    """A float32 from 0 to 1 for each counter. Rounds of squaring modulo a prime mix the two."""
    state, seed = counters % _PRIME, seed % _PRIME
    for factor in (48271, 69621, 16807):
        state = (state + seed + factor) % _PRIME * factor % _PRIME
        state = state * (state + factor) % _PRIME
    return (state // 2**7).astype("float32") * 2**-24


def dropped(x: Expr, p: float, seed: Expr) -> Expr:
    """`x` with each element zeroed with probability `p`."""
    counters = x.ops.iota(x.size(*range(x.rank))).reshape_to(x.sizes())
    return x * (hashed(counters, seed[0] % _PRIME * 65537 + seed[1]) >= p).astype(x.dtype)
