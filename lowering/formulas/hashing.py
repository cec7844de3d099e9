"""Paddle's `hash`: XXH64 of each row's bytes, on int64 tensors whose arithmetic wraps around."""

from xpir.dialects.core.dtypes import DTYPES
from xpir.dialects.core.expression import Expr
from xpir.lowering.formulas.registry import formula, refuse_unless

_P1, _P2, _P3, _P4, _P5 = (
    0x9E3779B185EBCA87,
    0xC2B2AE3D27D4EB4F,
    0x165667B19E3779F9,
    0x85EBCA77C2B2AE63,
    0x27D4EB2F165667C5,
)


def _word(like: Expr, number: int) -> Expr:
    """The int64 with the lowest 64 bits of the number."""
    return like.ops.literal([(number + 2**63) % 2**64 - 2**63], "int64")


def _times(x: Expr, number: int) -> Expr:
    return x * _word(x, number)


def _shifted(x: Expr, bits: int) -> Expr:
    """To the right, with zeros from the left. The division is exact, so its rounding is moot."""
    high = x.bitwise_and(_word(x, -(2**bits))) // _word(x, 2**bits)
    return high.bitwise_and(_word(x, 2 ** (64 - bits) - 1))


def _rotated(x: Expr, bits: int) -> Expr:
    if bits == 1:  # 2**63 is no divisor that an int64 holds
        return _times(x, 2) + (x < 0).astype("int64")
    return _times(x, 2**bits) + _shifted(x, 64 - bits)


def _round(state: Expr, lane: Expr) -> Expr:
    return _times(_rotated(state + _times(lane, _P2), 31), _P1)


def _xxh64(lanes: list[Expr], half_lane: Expr | None, seeds: Expr) -> Expr:
    striped, zero = len(lanes) // 4 * 4, _word(seeds, 0)
    digest = seeds + _word(seeds, _P5)
    if striped:
        states = [seeds + _word(seeds, start) for start in (_P1 + _P2, _P2, 0, -_P1)]
        for index, lane in enumerate(lanes[:striped]):
            states[index % 4] = _round(states[index % 4], lane)
        digest = sum(map(_rotated, states, (1, 7, 12, 18)), zero)
        for state in states:
            digest = _times(digest.bitwise_xor(_round(zero, state)), _P1) + _word(seeds, _P4)
    digest = digest + 8 * len(lanes) + (4 if half_lane else 0)
    for lane in lanes[striped:]:
        digest = _times(_rotated(digest.bitwise_xor(_round(zero, lane)), 27), _P1)
        digest = digest + _word(seeds, _P4)
    if half_lane:
        digest = _times(_rotated(digest.bitwise_xor(_times(half_lane, _P1)), 23), _P2)
        digest = digest + _word(seeds, _P3)
    for bits, factor in ((33, _P2), (29, _P3)):
        digest = _times(digest.bitwise_xor(_shifted(digest, bits)), factor)
    return digest.bitwise_xor(_shifted(digest, 32))


@formula("hash", "hash: X -> Out")
def hash_rows(x: Expr, *, num_hash: int = 1, mod_by: int = 100000) -> Expr:
    """[rows, `num_hash`, 1], with the seeds 0, 1 and so on."""
    refuse_unless(x.rank == 2 and x.shape[1] > 0, "it needs rows of a static length")
    lanes, half_lane = [x[:, i : i + 1].astype("int64") for i in range(x.shape[1])], None
    if DTYPES[x.dtype].size == 4:
        halves = [lane.bitwise_and(_word(x, 2**32 - 1)) for lane in lanes]
        pairs = zip(halves[::2], halves[1::2], strict=False)
        lanes = [low + _times(high, 2**32) for low, high in pairs]
        half_lane = halves[-1] if len(halves) % 2 else None
    digest, modulus = _xxh64(lanes, half_lane, x.ops.iota(num_hash)), _word(x, mod_by)
    # The digest is unsigned, so its lowest bit waits until the rest is small.
    half = _shifted(digest, 1) % modulus
    rest = half - modulus + half + digest.bitwise_and(_word(x, 1))
    return (rest < 0).where(rest + modulus, rest).astype(x.dtype)[..., None]
