import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import COMPLEX, Array, DType, widened
from xpir.interp import gaussian
from xpir.interp.registry import kernel


def floating(x: Array) -> Array:
    return x if x.dtype.kind in "fc" else x.astype(np.float32)


def elementwise(function: np.ufunc, *ops: type[pd_op.UnaryOp], exact: bool = False) -> None:
    """Makes a ufunc the kernel of `ops`."""

    @kernel(*ops, exact=exact, fresh=True, ufunc=function)
    def apply(x: Array, *, out: Array | None = None) -> Array:
        return function(x, out=out)


def floating_elementwise(function: np.ufunc, *ops: type[pd_op.UnaryOp]) -> None:
    """Makes a ufunc the kernel of `ops`, which compute on integers in float32."""

    @kernel(*ops, fresh=True, ufunc=function)
    def apply(x: Array, *, out: Array | None = None) -> Array:
        return function(floating(x), out=out)


def _to_whole(function: np.ufunc, op: type[pd_op.UnaryOp]) -> None:
    @kernel(op, exact=True, fresh=True)
    def apply(x: Array, *, out: Array | None = None) -> Array:
        return function(x, out=out) if x.dtype.kind == "f" else x.copy()


floating_elementwise(np.exp, pd_op.ExpOp)
floating_elementwise(np.sqrt, pd_op.SqrtOp)
floating_elementwise(np.expm1, pd_op.Expm1Op)
floating_elementwise(np.log, pd_op.LogOp)
floating_elementwise(np.log2, pd_op.Log2Op)
floating_elementwise(np.log10, pd_op.Log10Op)
floating_elementwise(np.log1p, pd_op.Log1pOp)
floating_elementwise(np.reciprocal, pd_op.ReciprocalOp)
floating_elementwise(np.sin, pd_op.SinOp)
floating_elementwise(np.cos, pd_op.CosOp)
floating_elementwise(np.tan, pd_op.TanOp)
floating_elementwise(np.arcsin, pd_op.AsinOp)
floating_elementwise(np.arccos, pd_op.AcosOp)
floating_elementwise(np.arctan, pd_op.AtanOp)
floating_elementwise(np.sinh, pd_op.SinhOp)
floating_elementwise(np.cosh, pd_op.CoshOp)
floating_elementwise(np.arcsinh, pd_op.AsinhOp)
floating_elementwise(np.arccosh, pd_op.AcoshOp)
floating_elementwise(np.arctanh, pd_op.AtanhOp)
elementwise(np.square, pd_op.SquareOp)
elementwise(np.abs, pd_op.AbsOp, exact=True)
elementwise(np.sign, pd_op.SignOp, exact=True)
_to_whole(np.floor, pd_op.FloorOp)
_to_whole(np.ceil, pd_op.CeilOp)
_to_whole(np.trunc, pd_op.TruncOp)
elementwise(np.isnan, pd_op.IsnanOp)
elementwise(np.isinf, pd_op.IsinfOp)
elementwise(np.isfinite, pd_op.IsfiniteOp)
elementwise(np.logical_not, pd_op.LogicalNotOp)
elementwise(np.invert, pd_op.BitwiseNotOp)


@kernel(pd_op.RsqrtOp, fresh=True)
def rsqrt(x: Array) -> Array:
    return 1 / np.sqrt(floating(x))


@kernel(pd_op.CastOp, fresh=True)
def cast(x: Array, *, dtype: DType) -> Array:
    """A real type takes the real part, but a complex number is true if either part is."""
    loses_a_part = x.dtype.kind == "c" and dtype not in COMPLEX and dtype != "bool"
    return (np.real(x) if loses_a_part else x).astype(widened(dtype))


@kernel(pd_op.ScaleOp, fresh=True)
def scale(
    x: Array, scale: float, *, bias: float, bias_after_scale: bool, out: Array | None = None
) -> Array:
    factor, shift = np.array(scale).astype(x.dtype), np.array(bias).astype(x.dtype)
    if not shift:
        return np.multiply(x, factor, out=out)
    if bias_after_scale:
        result = np.multiply(x, factor, out=out)
        result += shift
    else:
        result = np.add(x, shift, out=out)
        result *= factor
    return result


@kernel(pd_op.ClipOp, fresh=True)
def clip(x: Array, low: float, high: float, *, out: Array | None = None) -> Array:
    if x.dtype.kind != "f":
        limits = np.iinfo(x.dtype)
        low, high = int(max(low, limits.min)), int(min(high, limits.max))
    return x.clip(low, high, out=out)


@kernel(pd_op.PowOp, fresh=True)
def power(x: Array, *, y: float) -> Array:
    if x.dtype.kind != "f":
        return np.power(x, int(y)) if y >= 0 else np.power(x.astype(np.float64), int(y))
    return x * x * x if y == 3 else x**y


@kernel(pd_op.RoundOp, fresh=True)
def round_to_even(x: Array, *, decimals: int) -> Array:
    return np.array(x.round(decimals))  # numpy hands integers back without a copy


@kernel(pd_op.IncrementOp, fresh=True)
def increment(x: Array, *, value: float) -> Array:
    return x + np.array(value).astype(x.dtype)


def _special(name: str, op: type[pd_op.UnaryOp]) -> None:
    @kernel(op, fresh=True)
    def apply(x: Array) -> Array:
        from scipy import special  # slow to import, and most programs never need it

        return getattr(special, name)(floating(x))


_special("erfinv", pd_op.ErfinvOp)
_special("digamma", pd_op.DigammaOp)


@kernel(pd_op.LgammaOp, fresh=True)
def lgamma(x: Array) -> Array:
    from scipy import special

    return np.where(np.isinf(x), np.inf, special.gammaln(floating(x)))  # as in C, for -inf too


@kernel(pd_op.ErfOp, fresh=True)
def erf(x: Array) -> Array:
    return gaussian.erf(floating(x))
