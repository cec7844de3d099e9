"""Complex tensors, which ONNX's operators do not take, as pairs of real ones.

`as_complex` marks each pair while the program is legalized. Every reader looks through it.
"""

from collections.abc import Callable
from typing import Any

from xdsl.ir import Operation

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.shapes import axes_of, with_size
from xpir.dialects.core.types import COMPLEX, DType, Ints, part_of, tensors_in, type_of
from xpir.lowering.onnx.graph import Graph

COMPLEX_RULES: dict[type[Operation], Callable[..., Any]] = {}
"""For ops with a complex operand or result, in place of their rule."""

_DFT_AXIS_AS_INPUT = 20


def is_complex(op: Operation) -> bool:
    values = (*op.operands, *op.results)
    return any(each.dtype in COMPLEX for value in values for each in tensors_in(type_of(value)))


def complex_rule(*op_classes: type[PdOp]) -> Callable[[Callable[..., Any]], None]:
    return lambda function: COMPLEX_RULES.update(dict.fromkeys(op_classes, function))


def _parts(z: Expr) -> tuple[Expr, Expr]:
    if z.dtype not in COMPLEX:
        return z, z.full_like(0)
    pair = z.as_real()
    return pair[..., 0], pair[..., 1]


def _joined(real: Expr, imag: Expr) -> Expr:
    return real.ops.concat([real[..., None], imag[..., None]], real.rank).as_complex()


@complex_rule(pd_op.AsRealOp)
def as_real(g: Graph, z: Expr) -> Expr | None:
    return g.wrap(maker.x) if isinstance(maker := z.ir.owner, pd_op.AsComplexOp) else None


@complex_rule(
    *(pd_op.AddOp, pd_op.SubtractOp, pd_op.WhereOp, pd_op.SumOp, pd_op.MeanOp, pd_op.CumsumOp),
    *(pd_op.AssignOp, pd_op.ReshapeOp, pd_op.FlattenOp, pd_op.SqueezeOp, pd_op.UnsqueezeOp),
    *(pd_op.TransposeOp, pd_op.ConcatOp, pd_op.SplitOp, pd_op.SliceOp, pd_op.StridedSliceOp),
    *(pd_op.ExpandOp, pd_op.TileOp, pd_op.FlipOp, pd_op.GatherOp, pd_op.GatherNdOp),
    *(pd_op.TakeAlongAxisOp, pd_op.ScatterNdAddOp, pd_op.PadOp, pd_op.ScaleOp),
)
def part_by_part(g: Graph, *_: Any, op: Any) -> Any:
    """For ops that are linear over the reals. A real bias or fill goes to the real part alone."""

    def on_part(part: int) -> Any:
        def pick(x: Any) -> Any:
            if isinstance(x, list):
                return [pick(item) for item in x]
            return _parts(x)[part] if x.dtype in COMPLEX else x

        fields = {
            field.name: value
            if value is None or field.stands_for_attribute
            else pick(g.wrap(value))
            for field, value in zip(op.signature.operands, op.arguments(), strict=True)
        } | op.attribute_values()
        if fields.get("dtype"):
            fields["dtype"] = part_of(fields["dtype"])
        for name in fields.keys() & {"bias", "pad_value"} if part else ():
            fields[name] = 0.0
        return g.op(type(op), **fields)[0]

    real, imag = on_part(0), on_part(1)
    return list(map(_joined, real, imag)) if isinstance(real, list) else _joined(real, imag)


@complex_rule(pd_op.PutAlongAxisOp)
def put_along_axis(g: Graph, *operands: Expr, op: pd_op.PutAlongAxisOp) -> Expr | None:
    is_linear = op.reduce in ("assign", "add", "mean")
    return COMPLEX_RULES[pd_op.AddOp](g, op=op) if is_linear else None


@complex_rule(pd_op.MultiplyOp, pd_op.MatmulOp)
def product(g: Graph, x: Expr, y: Expr, *, op: PdOp) -> Expr:
    def times(left: Expr, right: Expr) -> Expr:
        return g.op(type(op), left, right, **op.attribute_values())[0]

    (a, b), (c, d) = _parts(x), _parts(y)
    return _joined(times(a, c) - times(b, d), times(a, d) + times(b, c))


@complex_rule(pd_op.DivideOp)
def divide(g: Graph, x: Expr, y: Expr) -> Expr:
    (a, b), length = _parts(x), y.abs()
    c, d = (part / length for part in _parts(y))
    return _joined((a * c + b * d) / length, (b * c - a * d) / length)


@complex_rule(pd_op.AbsOp)
def magnitude(g: Graph, z: Expr) -> Expr:
    """The larger part is taken out, since its square may overflow."""
    a, b = (part.abs() for part in _parts(z))
    large = a.maximum(b)
    ratio = a.equal(b).where(1, a.minimum(b) / large)
    return large * (1 + ratio * ratio).sqrt()


@complex_rule(pd_op.ExpOp)
def exponential(g: Graph, z: Expr) -> Expr:
    a, b = _parts(z)
    return _joined(a.exp() * b.cos(), a.exp() * b.sin())


@complex_rule(pd_op.EqualOp, pd_op.NotEqualOp)
def equal(g: Graph, x: Expr, y: Expr, *, op: PdOp) -> Expr:
    same = x.as_real().equal(y.as_real()).all(axis=[-1])
    return same if isinstance(op, pd_op.EqualOp) else ~same


@complex_rule(pd_op.CastOp)
def cast(g: Graph, x: Expr, *, dtype: DType) -> Expr:
    real, imag = _parts(x)
    if dtype in COMPLEX:
        return _joined(real.astype(part_of(dtype)), imag.astype(part_of(dtype)))
    return real.astype("bool") | imag.astype("bool") if dtype == "bool" else real


@complex_rule(pd_op.FullOp)
def full(g: Graph, *, shape: Ints, value: float, dtype: DType) -> Expr:
    return g.full(shape=shape, value=value, dtype=part_of(dtype)).astype(dtype)


complex_rule(pd_op.Shape64Op)(lambda g, z: z.as_real().shape64()[:-1])


def _conjugate(g: Graph, pair: Expr) -> Expr:
    return pair * g.assign_value(shape=[2], values=[1, -1], dtype=pair.dtype)


def _transform(g: Graph, pair: Expr, axis: int, inverse: bool, onesided: bool = False) -> Expr:
    """One unscaled transform of a real or complex tensor, whose last axis holds its parts."""
    size = pair.type.shape[axis]
    shape = (*with_size(pair.type.shape, axis, size // 2 + 1 if onesided else size)[:-1], 2)
    if axis == 0:  # DFT keeps the first axis for the batch
        return _transform(g, pair[None], 1, inverse, onesided)[0]
    if inverse:  # DFT's own would scale
        turned = _conjugate(g, pair) if pair.shape[-1] == 2 else pair
        return _conjugate(g, _transform(g, turned, axis, False, onesided))
    settings = {"onesided": int(onesided), "result": pair.type.with_shape(shape)}
    if g.opset >= _DFT_AXIS_AS_INPUT:
        return g.DFT(pair, None, g.tensor(axis), **settings)
    return g.DFT(pair, axis=axis, **settings)


def _scaled(g: Graph, pair: Expr, count: Any, normalization: str, is_forward: bool) -> Expr:
    total = g.tensor(count, pair.dtype)
    if normalization == "ortho":
        return pair / total.sqrt()
    return pair / total if is_forward == (normalization == "forward") else pair


@complex_rule(pd_op.FftC2cOp, pd_op.FftR2cOp)
def fft(g: Graph, x: Expr, *, op: Any) -> Expr:
    pair, axes = x.as_real() if x.dtype in COMPLEX else x[..., None], axes_of(op.axes, x.rank)
    for axis in reversed(axes):
        onesided = axis == axes[-1] and isinstance(op, pd_op.FftR2cOp) and op.onesided
        pair = _transform(g, pair, axis, not op.is_forward, onesided)
    return _scaled(g, pair, x.size(*axes), op.normalization, op.is_forward).as_complex()


@complex_rule(pd_op.FftC2rOp)
def fft_c2r(g: Graph, x: Expr, *, op: pd_op.FftC2rOp) -> Expr:
    """The last axis gets its mirrored half back, once the other axes are transformed."""
    pair, (*others, last) = x.as_real(), axes_of(op.axes, x.rank)
    for axis in others:
        pair = _transform(g, pair, axis, not op.is_forward)
    length = op.last_dim_size or 2 * (x.size(last) - 1)
    mirrored = pair.slice([1], [length - x.size(last) + 1], axes=[last]).flip(axis=[last])
    whole = g.concat([pair, _conjugate(g, mirrored)], last)
    real = _transform(g, whole, last, not op.is_forward)[..., 0]
    return _scaled(g, real, x.size(*others) * length, op.normalization, op.is_forward)
