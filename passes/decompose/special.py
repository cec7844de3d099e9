"""Decompositions of the special functions, as series."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from operator import add, mul

import numpy as np
from numpy.polynomial import Polynomial

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
from xpir.passes.decompose.common import affine, floating
from xpir.passes.decompose.loops import State, while_loop
from xpir.passes.decompose.registry import decomposition

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
"""B(2), B(4), ...: enough for float64 from `_SHIFT` on."""
_SHIFT = 8
"""Stirling's series needs a large argument, so a smaller one is raised by this much."""
_MOST_TERMS = 20_000
"""The incomplete gamma function needs about 8 * sqrt(a) of them."""

# The coefficients of M. Giles, "Approximating the erfinv function", highest power first.
_ERFINV_CENTRE = (
    2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06, 0.00021858087,
    -0.00125372503, -0.00417768164, 0.246640727, 1.50140941,
)  # fmt: skip
_ERFINV_TAIL = (
    -0.000200214257, 0.000100950558, 0.00134934322, -0.00367342844, 0.00573950773,
    -0.0076224613, 0.00943887047, 1.00167406, 2.83297682,
)  # fmt: skip


def _polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    first, second, *rest = coefficients
    return reduce(lambda total, each: total * x + each, rest, affine(x, first, second))


def _raised(x: Expr) -> tuple[Expr, Expr, list[Expr]]:
    """A negative `x` is mirrored. Gives where it is then raised, the result, and each step."""
    mirrored = (x < 0).where(1 - x, x)
    small = mirrored < _SHIFT
    first = small.where(mirrored, 1)
    steps = [first, *(first + step for step in range(1, _SHIFT))]
    return small, small.where(mirrored + _SHIFT, mirrored), steps


@decomposition(pd_op.LgammaOp)
def lgamma(x: Expr) -> Expr:
    x = floating(x)
    small, z, steps = _raised(x)
    terms = [b / (2 * n * (2 * n - 1)) for n, b in enumerate(_BERNOULLI, 1)]
    series = _polynomial(1 / (z * z), terms[::-1]) / z + (math.log(2 * math.pi) - 1) / 2
    value = (z - 0.5) * (z.log() - 1) + series - small.where(reduce(mul, steps).log(), 0)
    sine = ((x - x.round()) * math.pi).sin().abs()
    return x.isinf().where(math.inf, (x < 0).where((math.pi / sine).log() - value, value))


@decomposition(pd_op.DigammaOp)
def digamma(x: Expr) -> Expr:
    x = floating(x)
    small, z, steps = _raised(x)
    terms = [b / (2 * n) for n, b in enumerate(_BERNOULLI, 1)]
    series = _polynomial(1 / (z * z), [*terms[::-1], 0.0]) + 0.5 / z
    value = z.log() - series - small.where(reduce(add, (1 / step for step in steps)), 0)
    angle = (x < 0).where(x - x.round(), 0.25) * math.pi
    return (x < 0).where(angle.equal(0).where(math.nan, value - math.pi / angle.tan()), value)


@decomposition(pd_op.ErfinvOp)
def erfinv(x: Expr) -> Expr:
    x = floating(x)
    w = -((1 - x) * (1 + x)).log()
    centre, tail = _polynomial(w - 2.5, _ERFINV_CENTRE), _polynomial(w.sqrt() - 3, _ERFINV_TAIL)
    y = x * (w < 5).where(centre, tail)
    if x.dtype == "float64":
        # The polynomials have the precision and the range of float32. Newton's method adds more.
        depth = w + math.log(2)
        y = (w < 16).where(y, x.sign() * (depth - (depth * math.pi).log() / 2).sqrt())
        for _ in range(4):
            y = y - (y.erf() - x) * (y * y).exp() * (math.sqrt(math.pi) / 2)
    return x.abs().equal(1).where(x * math.inf, y)


@decomposition(pd_op.GammalnOp, rounds_once=True)
def gammaln(x: Expr) -> Expr:
    return x.lgamma()


@decomposition(pd_op.PolygammaOp)
def polygamma(x: Expr, *, n: int) -> Expr:
    """The Hurwitz zeta function by the Euler-Maclaurin formula, mirrored for a negative `x`."""
    if not n:
        return x.digamma()
    mirrored, shift, sign = (x < 0).where(1 - x, x), _SHIFT + n, (-1) ** (n + 1)
    z = mirrored + shift
    terms = [b * math.comb(2 * k + n - 1, n - 1) / n for k, b in enumerate(_BERNOULLI, 1)]
    tail = (_polynomial(1 / (z * z), [*terms[::-1], 1 / n]) + 0.5 / z) * z**-n
    zeta = reduce(add, ((mirrored + step) ** -(n + 1) for step in range(shift)), tail)
    value = zeta * float(sign * math.factorial(n))
    derivative = Polynomial([0, math.pi])  # of pi * cot(pi * x), as a polynomial in the cotangent
    for _ in range(n):
        derivative = derivative.deriv() * Polynomial([-math.pi, 0, -math.pi])
    angle = (x < 0).where(x - x.round(), 0.25) * math.pi
    reflected = value * -sign - _polynomial(1 / angle.tan(), derivative.coef[::-1].tolist())
    is_pole = angle.equal(0) | x.isinf()
    return (x < 0).where(is_pole.where(sign * math.inf, reflected), value)


def _scaled_bessel(x: Expr, order: int) -> Expr:
    """The power series up to a limit, and the asymptotic one beyond it."""
    limit, near_terms, far_terms = (16, 32, 22) if x.dtype == "float64" else (8, 16, 10)
    size = x.abs()
    near, far = size.minimum(limit), size.maximum(limit)
    ratios = (limit**2 / (4 * k * (k + order)) for k in range(1, near_terms))
    series = _polynomial((near / limit) ** 2, [*accumulate(ratios, mul, initial=1.0)][::-1])
    series = (series * near / 2 if order else series) * (-near).exp()
    ratios = (((2 * k - 1) ** 2 - 4 * order) / (8 * k) for k in range(1, far_terms))
    tail = _polynomial(1 / far, [*accumulate(ratios, mul, initial=1.0)][::-1])
    value = (size <= limit).where(series, tail / (far * (2 * math.pi)).sqrt())
    return x.isnan().where(x, value * x.sign() if order else value)


@decomposition(pd_op.I0eOp, pd_op.I1eOp)
def scaled_bessel(x: Expr, *, op: pd_op.BesselOp) -> Expr:
    return _scaled_bessel(floating(x), int(isinstance(op, pd_op.I1eOp)))


@decomposition(pd_op.I0Op, pd_op.I1Op)
def bessel(x: Expr, *, op: pd_op.BesselOp) -> Expr:
    x = floating(x)
    root = (x.abs() / 2).exp()  # its square overflows before the result does
    return (x.i1e() if isinstance(op, pd_op.I1Op) else x.i0e()) * root * root


@decomposition(pd_op.GammainccOp)
def gammaincc(a: Expr, x: Expr) -> Expr:
    """The lower function's series below `a + 1`, and Legendre's continued fraction from there."""
    precision = 8 * float(np.finfo(a.dtype).eps)
    a, x = a.astype("float64"), x.astype("float64")
    is_plain = (a > 0) & (x > 0) & (a + x).isfinite()
    limit = a.isinf().where(x.isinf().where(math.nan, a.like(1)), x.isinf().where(0, a + x))
    special = ((a <= 0) | (x <= 0)).where(1, (a.isnan() | x.isnan()).where(math.nan, limit))
    a, x = is_plain.where(a, 1), is_plain.where(x, 1)
    by_series = x < a + 1

    def step(n: Expr, change: Expr, total: Expr, ratio: Expr) -> State:
        """Steed's method turns the fraction into a sum too."""
        denominator = x - a + n * 2 + 1
        ratio = 1 / (denominator + n * (a - n) * ratio)
        change = change * by_series.where(x / (a + n), denominator * ratio - 1)
        return [n + 1, change, total + change, ratio]

    def goes_on(n: Expr, change: Expr, total: Expr, _: Expr) -> Expr:
        return (n < _MOST_TERMS) & (change.abs() > total * precision).any()

    first = 1 / by_series.where(a, x - a + 1)
    _, change, total, _ = while_loop(goes_on, step, a.like(1), first, first, first)
    part = total * (a * x.log() - x - a.lgamma()).exp()
    value = (change.abs() > total * precision).where(math.nan, by_series.where(1 - part, part))
    return is_plain.where(value, special)


@decomposition(pd_op.NextafterOp)
def nextafter(x: Expr, y: Expr) -> Expr:
    """Adding just over half a unit in the last place rounds to the neighbor."""
    info = np.finfo(x.dtype)
    eps, direction = float(info.eps), (x < y).where(x.like(1), -1)
    boost = (x.abs() < 1).where(x.like(2.0**64), 1)  # it keeps that half from being subnormal
    boosted = x * boost
    moved = (boosted + direction * boosted.abs() * (eps / 2 * (1 + eps))) / boost
    tiny = x + direction * float(info.smallest_subnormal)
    moved = (x.abs() < 2 * float(info.smallest_normal)).where(tiny, moved)
    moved = x.isinf().where(x.sign() * float(info.max), moved)
    return (x.equal(y) | y.isnan()).where(y, moved)
