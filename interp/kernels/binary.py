import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array
from xpir.interp.layout import along_rows
from xpir.interp.registry import kernel


def broadcast_apply(function: np.ufunc, x: Array, y: Array, out: Array | None = None) -> Array:
    if x.shape != y.shape:
        x, y = along_rows(x, y), along_rows(y, x)
        if out is not None and out.shape != np.broadcast(x, y).shape:
            out = None  # its dynamic sizes turned out to be the smaller ones
    return function(x, y, out=out)


def broadcasting(function: np.ufunc, op: type[pd_op.BinaryOp], exact: bool = False) -> None:
    """Makes a ufunc the kernel of `op`."""

    @kernel(op, exact=exact, fresh=True, ufunc=function)
    def apply(x: Array, y: Array, *, out: Array | None = None) -> Array:
        return broadcast_apply(function, x, y, out)


broadcasting(np.add, pd_op.AddOp)
broadcasting(np.subtract, pd_op.SubtractOp)
broadcasting(np.multiply, pd_op.MultiplyOp)
broadcasting(np.maximum, pd_op.MaximumOp, exact=True)
broadcasting(np.minimum, pd_op.MinimumOp, exact=True)
broadcasting(np.fmax, pd_op.FmaxOp, exact=True)
broadcasting(np.fmin, pd_op.FminOp, exact=True)
broadcasting(np.copysign, pd_op.CopysignOp, exact=True)
broadcasting(np.logical_and, pd_op.LogicalAndOp)
broadcasting(np.logical_or, pd_op.LogicalOrOp)
broadcasting(np.logical_xor, pd_op.LogicalXorOp)
broadcasting(np.bitwise_and, pd_op.BitwiseAndOp)
broadcasting(np.bitwise_or, pd_op.BitwiseOrOp)
broadcasting(np.bitwise_xor, pd_op.BitwiseXorOp)
broadcasting(np.left_shift, pd_op.BitwiseLeftShiftOp)
broadcasting(np.equal, pd_op.EqualOp)
broadcasting(np.not_equal, pd_op.NotEqualOp)
broadcasting(np.less, pd_op.LessThanOp)
broadcasting(np.less_equal, pd_op.LessEqualOp)
broadcasting(np.greater, pd_op.GreaterThanOp)
broadcasting(np.greater_equal, pd_op.GreaterEqualOp)


def _divisor(y: Array) -> Array:
    if y.dtype.kind != "f" and not y.all():
        raise ZeroDivisionError("an integer is divided by zero")
    return y


@kernel(pd_op.DivideOp, fresh=True)
def divide(x: Array, y: Array, *, out: Array | None = None) -> Array:
    if x.dtype.kind in "fc":
        return broadcast_apply(np.divide, x, y, out)
    return (x - np.fmod(x, _divisor(y))) // y


@kernel(pd_op.FloorDivideOp, fresh=True)
def floor_divide(x: Array, y: Array) -> Array:
    return np.floor_divide(x, _divisor(y))


@kernel(pd_op.RemainderOp, fresh=True)
def remainder(x: Array, y: Array) -> Array:
    return np.remainder(x, _divisor(y))


@kernel(pd_op.ElementwisePowOp, fresh=True)
def elementwise_pow(x: Array, y: Array) -> Array:
    if x.dtype.kind != "f" and (y < 0).any():
        return np.power(x.astype(np.float64), y)
    return np.power(x, y)


@kernel(pd_op.WhereOp, exact=True, fresh=True)
def where(condition: Array, x: Array, y: Array) -> Array:
    return np.where(condition, x, y)


@kernel(pd_op.BitwiseRightShiftOp, fresh=True)
def right_shift(x: Array, y: Array, *, is_arithmetic: bool) -> Array:
    unsigned = f"u{x.itemsize}"
    return x >> y if is_arithmetic else x.view(unsigned) >> y.view(unsigned)


@kernel(pd_op.Atan2Op, fresh=True)
def atan2(x: Array, y: Array) -> Array:
    return np.arctan2(x, y, dtype=x.dtype if x.dtype.kind == "f" else np.float64)
