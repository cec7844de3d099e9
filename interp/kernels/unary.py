import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.types import Array, DType, widened
from xpir.interp.registry import kernel


def floating(x: Array) -> Array:
    return x if x.dtype.kind == "f" else x.astype(np.float32)


def elementwise(function: np.ufunc, *ops: type[pd_op.UnaryOp], exact: bool = False) -> None:
    """Makes a ufunc the kernel of `ops`."""

    @kernel(*ops, exact=exact, fresh=True)
    def apply(x: Array, *, out: Array | None = None) -> Array:
        return function(x, out=out)


def floating_elementwise(function: np.ufunc, *ops: type[pd_op.UnaryOp]) -> None:
    """Makes a ufunc the kernel of `ops`, which compute on integers in float32."""

    @kernel(*ops, fresh=True)
    def apply(x: Array, *, out: Array | None = None) -> Array:
        return function(floating(x), out=out)


floating_elementwise(np.exp, pd_op.ExpOp)
floating_elementwise(np.sqrt, pd_op.SqrtOp)
elementwise(np.square, pd_op.SquareOp)


@kernel(pd_op.RsqrtOp, fresh=True)
def rsqrt(x: Array) -> Array:
    return 1 / np.sqrt(floating(x))


@kernel(pd_op.CastOp, fresh=True)
def cast(x: Array, *, dtype: DType) -> Array:
    return x.astype(widened(dtype))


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
