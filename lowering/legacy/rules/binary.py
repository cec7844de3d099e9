from functools import partial

from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.types import COMPLEX, complex_of, is_static, tensor_of
from xpir.errors import XpirError
from xpir.lowering.legacy.mapping import Mapping, Scalar, maps
from xpir.lowering.legacy.translation import Translation, translates


def align(emit: Emitter, x: SSAValue, y: SSAValue, axis: int) -> tuple[SSAValue, SSAValue]:
    """Makes numpy's broadcasting do what the legacy `axis` says.

    The operand of lower rank, on either side, lines up with the other's axes from `axis` on.
    numpy lines it up with the last axes, so it needs a trailing 1 for each axis that is left over.
    """
    spare = abs(tensor_of(x).rank - tensor_of(y).rank)
    trailing = spare - axis if axis >= 0 else -1 - axis
    if trailing > spare:
        raise XpirError(f"axis {axis} is out of range for {x.type} and {y.type}")
    if tensor_of(x).rank < tensor_of(y).rank:
        return _with_trailing_ones(emit, x, trailing), y
    return x, _with_trailing_ones(emit, y, trailing)


def _with_trailing_ones(emit: Emitter, value: SSAValue, count: int) -> SSAValue:
    shape = tensor_of(value).shape
    if count == 0 or not shape:
        return value
    if count < 0:  # early Paddle let trailing 1s hang over the end
        if -count > len(shape) or set(shape[count:]) != {1}:
            raise XpirError(f"{value.type} does not fit into the other operand at this axis")
        return emit(pd_op.SqueezeOp, value, range(count, 0))
    if is_static(*shape):
        return emit(pd_op.ReshapeOp, value, shape + (1,) * count)
    ones = emit(pd_op.FullOp, shape=[count], value=1, dtype="int32")
    return emit(pd_op.ReshapeOp, value, emit(pd_op.ConcatOp, [emit(pd_op.ShapeOp, value), ones], 0))


def elementwise(op_class: type[pd_op.BinaryOp], op: Translation) -> None:
    x, y = op.input("X"), op.input("Y")
    if COMPLEX & (dtypes := {tensor_of(x).dtype, tensor_of(y).dtype}):  # only these are promoted
        widest = "complex128" if "complex128" in map(complex_of, dtypes) else "complex64"
        x, y = op.cast(x, widest), op.cast(y, widest)
    op.bind(op(op_class, *align(op, x, y, op.attribute("axis", -1))))


for op_class in (
    *(pd_op.AddOp, pd_op.SubtractOp, pd_op.MultiplyOp, pd_op.DivideOp, pd_op.FloorDivideOp),
    *(pd_op.RemainderOp, pd_op.MaximumOp, pd_op.MinimumOp, pd_op.ElementwisePowOp),
    *(pd_op.FmaxOp, pd_op.FminOp, pd_op.HeavisideOp, pd_op.EqualOp, pd_op.NotEqualOp),
    *(pd_op.LessThanOp, pd_op.LessEqualOp, pd_op.GreaterThanOp, pd_op.GreaterEqualOp),
):
    translates(maps(op_class).legacy_type)(partial(elementwise, op_class))

maps(pd_op.WhereOp)
for op_class in (
    *(pd_op.LogicalAndOp, pd_op.LogicalOrOp, pd_op.LogicalXorOp),
    *(pd_op.BitwiseAndOp, pd_op.BitwiseOrOp, pd_op.BitwiseXorOp),
):
    maps(op_class)
maps(pd_op.Atan2Op, x="X1", y="X2")
maps(pd_op.LerpOp)
maps(pd_op.EqualAllOp)
maps(pd_op.SubtractOp, "minus")


def closeness(mapping: Mapping, op: Translation) -> None:
    """The tolerances are stored as text."""
    rtol, atol = op.scalar_from("rtol", "Rtol", 1e-5), op.scalar_from("atol", "Atol", 1e-8)
    rtol, atol = (
        t if isinstance(t, SSAValue) else op.scalar(float(t), "float64") for t in (rtol, atol)
    )
    mapping.translate(op, rtol=rtol, atol=atol)


for op_class in (pd_op.IscloseOp, pd_op.AllcloseOp):
    declared = maps(
        op_class, x="Input", y="Other", rtol=Scalar("", "Rtol"), atol=Scalar("", "Atol")
    )
    translates(declared.legacy_type)(partial(closeness, declared))
