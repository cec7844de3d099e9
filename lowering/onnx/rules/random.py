"""Random draws. The engine draws its own numbers; a seeded op's never change, and are stored."""

import math
from typing import Any

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.dtypes import DTYPES
from xpir.dialects.core.expression import Expr, Operand, Size
from xpir.dialects.core.types import DType, is_static, tensor_of, widened
from xpir.interp.twister import Twister
from xpir.lowering.legalize import IllegalOp
from xpir.lowering.onnx.graph import Graph, IntList, rule
from xpir.passes.core.constants import evaluate

_UNREPEATABLE = (
    "no engine can draw Paddle's numbers for its seed; give it a static shape or no seed"
)
_NO_RANDOM_KERNELS = 22
"""From this opset on, Dropout is the only random operator that ONNX Runtime has."""
_FLOAT32_BITS = 24


def _draw(g: Graph, op_type: str, like: Expr, dtype: DType = "float32") -> Expr:
    dtype = widened(dtype)
    if g.opset >= _NO_RANDOM_KERNELS:
        unit = _from_coins(g, like).astype(dtype)
        if op_type == "RandomUniformLike":
            return unit
        angle = _from_coins(g, like).astype(dtype) * math.tau
        return ((1 - unit).log() * -2).sqrt() * angle.cos()  # Box and Muller's transform
    result = like.type.with_dtype(dtype)
    return g.node(op_type, like.astype(dtype), dtype=DTYPES[dtype].onnx_code, result=result)


def _from_coins(g: Graph, like: Expr) -> Expr:
    """Even draws from 0 up to 1, whose bits are the mask of a dropout."""
    values = g.literal(0.5 ** np.arange(1, _FLOAT32_BITS + 1), "float32")
    bits = values.expand([*like.sizes(), _FLOAT32_BITS])
    half, trains = g.number(0.5, "float32"), g.number(True, "bool")
    _, coins = g.Dropout(bits, half, trains, results=[bits.type, bits.type.with_dtype("bool")])
    return coins.where(values, 0).sum([-1])


def _template(g: Graph, shape: IntList, op: Any) -> Expr:
    result = tensor_of(op.out).with_dtype("float32")
    return g.Expand(g.number(0, "float32"), g.ints(shape), result=result)


def _seeded(g: Graph, op: Any) -> Expr:
    arrays = [g.constant_of(each) for each in _tensors(g, op)]
    if any(array is None for array in arrays):
        raise IllegalOp(_UNREPEATABLE)
    flat = iter(arrays)
    given = [g.wrap(value) for value in op.operands]
    operands = [[next(flat) for _ in x] if isinstance(x, list) else next(flat) for x in given]
    return g.array(evaluate(op, operands)[0], "drawn")


def _tensors(g: Graph, op: Any) -> list[Expr]:
    given = [g.wrap(value) for value in op.operands]
    return [part for x in given for part in (x if isinstance(x, list) else [x])]


@rule(pd_op.UniformOp)
def uniform(g: Graph, shape: IntList, low: Operand, high: Operand, *, op: Any) -> Expr:
    if op.seed:
        return _seeded(g, op)
    unit = _draw(g, "RandomUniformLike", _template(g, shape, op), op.dtype)
    low, high = g.tensor(low, unit.dtype), g.tensor(high, unit.dtype)
    return low + (high - low) * unit


@rule(pd_op.GaussianOp)
def gaussian(g: Graph, shape: IntList, *, op: pd_op.GaussianOp) -> Expr:
    if op.seed:
        return _seeded(g, op)
    return _draw(g, "RandomNormalLike", _template(g, shape, op), op.dtype) * op.std + op.mean


@rule(pd_op.TruncatedGaussianRandomOp)
def truncated_gaussian(g: Graph, *, op: pd_op.TruncatedGaussianRandomOp) -> Expr:
    if op.seed or not op.std:
        return _seeded(g, op)
    spread = abs(op.std) * math.sqrt(2)
    low, high = (math.erf((bound - op.mean) / spread) for bound in (op.a, op.b))
    levels = g.uniform(op.shape, low, high, dtype="float32")
    return (levels.erfinv() * spread + op.mean).clip(op.a, op.b)


@rule(pd_op.RandintOp)
def randint(g: Graph, shape: IntList, *, low: int, high: int) -> Expr:
    drawn = g.uniform(shape, 0, high - low, dtype="float64").floor().astype("int64")
    return (drawn + low).minimum(high - 1)


@rule(pd_op.RandpermOp)
def randperm(g: Graph, *, n: int) -> Expr:
    return g.op("argsort", g.uniform([n], 0, 1, dtype="float64"))[1]


@rule(pd_op.SeedOp)
def draw_seed(g: Graph, *, seed: int) -> Expr:
    return (
        g.full(shape=[1], value=seed, dtype="int32") if seed else g.randint([1], low=1, high=2**31)
    )


@rule(pd_op.BernoulliOp)
def bernoulli(g: Graph, x: Expr) -> Expr:
    return _draw(g, "RandomUniformLike", x, x.dtype) < x.astype(widened(x.dtype))


@rule(pd_op.MultinomialOp)
def multinomial(g: Graph, x: Expr, num_samples: Size, *, replacement: bool) -> Expr:
    x = x.astype(widened(x.dtype))
    if not replacement:  # the winners of a race between exponential clocks
        clocks = -(1 - _draw(g, "RandomUniformLike", x, x.dtype)).log()
        return g.op("topk", (x > 0).where(x / clocks, -1), num_samples)[1]
    totals = x.cumsum(x.rank - 1)
    points = g.uniform([*x.sizes()[:-1], num_samples], 0, 1, dtype=x.dtype) * totals[..., -1:]
    passed = (totals[..., None, :] <= points[..., None]).astype("int64").sum([-1])
    return passed.minimum(x.size(-1) - 1)


@rule(pd_op.DropoutOp)
def dropout(
    g: Graph, x: Expr, seed_tensor: Expr | None, p: Operand, *, op: pd_op.DropoutOp
) -> tuple[Expr, Expr]:
    upscales = op.mode == "upscale_in_train"
    if op.is_test:
        return x if upscales else x.scale(1 - p), x.full_like(1, dtype="uint8")
    seed = g.constant_of(seed_tensor) if seed_tensor is not None else op.seed * op.fix_seed
    if seed and not is_static(*x.type.shape):
        raise IllegalOp(_UNREPEATABLE)
    if seed:
        unit = g.array(Twister(np.asarray(seed).item()).random(x.type.shape, np.float32), "drawn")
    else:
        unit = _draw(g, "RandomUniformLike", x)
    kept, x = unit >= g.tensor(p, "float32"), x.astype(widened(x.dtype))
    return kept.where(x / (1 - g.tensor(p, x.dtype)) if upscales else x, 0), kept
