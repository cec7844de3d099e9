"""Decompositions of the special functions, as series."""

import math
from collections.abc import Sequence
from functools import reduce
from operator import add, mul

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
from xpir.passes.decompose.common import affine, floating
from xpir.passes.decompose.registry import decomposition

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
"""B(2), B(4), ...: enough for float64 from `_SHIFT` on."""
_SHIFT = 8
"""Stirling's series needs a large argument, so a smaller one is raised by this much."""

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
