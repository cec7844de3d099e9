"""Arithmetic, comparisons and casts."""

from typing import Any

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.dtypes import DTYPES
from xpir.dialects.core.expression import Expr, Operand
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import FLOATS, DType, tensor_of, widened
from xpir.dialects.onnx import NodeOp
from xpir.lowering.onnx.graph import Graph, rule


def same_as(op_type: str, *op_classes: type[PdOp]) -> None:
    rule(*op_classes)(lambda g, *operands: g.node(op_type, *operands))


def on_floats(op_type: str, op_class: type[PdOp]) -> None:
    """Integers are computed in the float type of the result."""
    rule(op_class)(lambda g, x, *, op: g.node(op_type, x.astype(tensor_of(op.out).dtype)))


def on_truths(op_type: str, op_class: type[PdOp]) -> None:
    rule(op_class)(lambda g, *operands: g.node(op_type, *(x.astype("bool") for x in operands)))


same_as("Abs", pd_op.AbsOp)
same_as("Sub", pd_op.SubtractOp)
same_as("Mul", pd_op.MultiplyOp)
same_as("Div", pd_op.DivideOp)
same_as("Max", pd_op.MaximumOp)
same_as("Min", pd_op.MinimumOp)
same_as("Pow", pd_op.ElementwisePowOp)
same_as("Equal", pd_op.EqualOp)
same_as("Less", pd_op.LessThanOp)
same_as("LessOrEqual", pd_op.LessEqualOp)
same_as("Greater", pd_op.GreaterThanOp)
same_as("GreaterOrEqual", pd_op.GreaterEqualOp)
same_as("Sign", pd_op.SignOp)
on_floats("Exp", pd_op.ExpOp)
on_floats("Log", pd_op.LogOp)
on_floats("Sqrt", pd_op.SqrtOp)
on_floats("Reciprocal", pd_op.ReciprocalOp)
on_floats("Sin", pd_op.SinOp)
on_floats("Cos", pd_op.CosOp)
on_floats("Tan", pd_op.TanOp)
on_floats("Asin", pd_op.AsinOp)
on_floats("Acos", pd_op.AcosOp)
on_floats("Atan", pd_op.AtanOp)
on_floats("Sinh", pd_op.SinhOp)
on_floats("Cosh", pd_op.CoshOp)
on_floats("Tanh", pd_op.TanhOp)
on_floats("Asinh", pd_op.AsinhOp)
on_floats("Acosh", pd_op.AcoshOp)
on_floats("Atanh", pd_op.AtanhOp)
on_floats("Erf", pd_op.ErfOp)
on_floats("Sigmoid", pd_op.SigmoidOp)
on_truths("Not", pd_op.LogicalNotOp)
on_truths("And", pd_op.LogicalAndOp)
on_truths("Or", pd_op.LogicalOrOp)
on_truths("Xor", pd_op.LogicalXorOp)
rule(pd_op.NotEqualOp)(lambda g, x, y: ~x.equal(y))
rule(pd_op.FloorOp)(lambda g, x: g.Floor(x) if x.dtype in FLOATS else x)
rule(pd_op.CeilOp)(lambda g, x: g.Ceil(x) if x.dtype in FLOATS else x)
rule(pd_op.IsnanOp)(lambda g, x: g.IsNaN(x if x.dtype in FLOATS else x.astype("float32")))
rule(pd_op.IsinfOp)(lambda g, x: g.IsInf(x if x.dtype == "float64" else x.astype("float32")))


@rule(pd_op.CastOp)
def cast(g: Graph, x: Expr, *, dtype: DType) -> Expr:
    return x if x.dtype == dtype else g.Cast(x, to=DTYPES[dtype].onnx_code)


@rule(pd_op.AddOp)
def add(g: Graph, x: Expr, y: Expr) -> Expr:
    return _with_bias(g, x, y) or _with_bias(g, y, x) or g.Add(x, y)


def _with_bias(g: Graph, x: Expr, bias: Expr) -> Expr | None:
    """A convolution that takes the constant as its own bias."""
    inputs, node = g.producer(x, "Conv", "ConvTranspose"), x.ir.owner
    if not inputs or len(inputs) > 2 or not x.ir.has_one_use() or g.constant_of(bias) is None:
        return None
    assert isinstance(node, NodeOp)
    per_channel = (x.shape[1],) + (1,) * (x.rank - 2)
    # In a low type the sum is rounded twice, and a tuned program counts on just that.
    if bias.shape not in (per_channel, (1, *per_channel)) or x.dtype != "float32":
        return None
    g.emit.location = node.location
    return g.node(node.op_type, *inputs, bias.reshape([-1]), **node.settings)


@rule(pd_op.WhereOp)
def where(g: Graph, condition: Expr, x: Expr, y: Expr) -> Expr:
    return (condition & x) | (~condition & y) if x.dtype == "bool" else g.Where(condition, x, y)


@rule(pd_op.ScaleOp)
def scale(g: Graph, x: Expr, scale: Operand, *, bias: float, bias_after_scale: bool) -> Expr:
    if x.dtype not in FLOATS:
        scale, bias = scale if isinstance(scale, Expr) else int(scale), int(bias)
    if not _is_exact(x.dtype, scale, bias) or (bias and scale != 1):
        x = x.astype(widened(x.dtype))
    if bias and not bias_after_scale:
        x = x.add(bias)
    if scale != 1:
        x = x.multiply(g.tensor(scale, x.dtype))
    return x.add(bias) if bias and bias_after_scale else x


def _is_exact(dtype: DType, *numbers: Operand) -> bool:
    """Whether a low type holds the numbers, which a kernel would take as float32."""
    if widened(dtype) == dtype:
        return True
    if any(isinstance(number, Expr) for number in numbers):
        return False
    with np.errstate(over="ignore"):
        wide = np.array(numbers, np.float32)
        return np.array_equal(wide.astype(DTYPES[dtype].numpy).astype(np.float32), wide)


@rule(pd_op.ClipOp)
def clip(g: Graph, x: Expr, low: Operand, high: Operand) -> Expr:
    def bound(number: Operand) -> Expr:
        if x.dtype in FLOATS or isinstance(number, Expr):
            return g.tensor(number, x.dtype)
        least, most = DTYPES[x.dtype].exact_integers
        return g.array(np.array(int(min(max(number, least), most)), x.dtype))

    return g.Clip(x, bound(low), bound(high))


@rule(pd_op.PowOp)
def power(g: Graph, x: Expr, *, y: float) -> Expr:
    if not _is_exact(x.dtype, y):
        return x.astype("float32") ** y
    return g.Pow(x, g.number(y if x.dtype in FLOATS else int(y), x.dtype))


@rule(pd_op.RoundOp)
def round_to_even(g: Graph, x: Expr, *, decimals: int) -> Expr:
    if x.dtype not in FLOATS:
        return x if decimals >= 0 else x.astype("float64").round(decimals=decimals)
    if not decimals:
        return g.Round(x)
    x, power = x.astype(widened(x.dtype)), 10.0 ** abs(decimals)
    return (x * power).round() / power if decimals > 0 else (x / power).round() * power


@rule(pd_op.RemainderOp)
def remainder(g: Graph, x: Expr, y: Expr) -> Expr:
    if x.dtype not in FLOATS:
        return g.Mod(x, y)
    rest = g.Mod(x, y, fmod=1)  # with the sign of x
    return (rest.not_equal(0) & ((rest < 0) ^ (y < 0))).where(rest + y, rest)


@rule(pd_op.FloorDivideOp)
def floor_divide(g: Graph, x: Expr, y: Expr) -> Expr:
    if x.dtype not in FLOATS:
        truncated = x / y
        if g.is_size(x) and g.is_size(y):
            return truncated
        return truncated - ((truncated * y).not_equal(x) & ((x < 0) ^ (y < 0))).astype(x.dtype)
    x, y = x.astype(widened(x.dtype)), y.astype(widened(y.dtype))
    # The rounded quotient may reach a whole number that the exact one is just below.
    whole: Any = ((x - x % y) / y).round()
    return whole.isnan().where((x / y).floor(), whole)
