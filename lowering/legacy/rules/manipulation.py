import math

from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.types import is_static, tensor_of
from xpir.lowering.legacy.mapping import Ints, Scalar, maps
from xpir.lowering.legacy.translation import Translation, translates

maps(pd_op.ShapeOp)
maps(pd_op.NumelOp, x="Input", size="Out")
maps(pd_op.IsEmptyOp)
maps(pd_op.FlattenOp)
for _generation in ("2", ""):
    maps(pd_op.SqueezeOp, f"squeeze{_generation}", axis=Ints("axes", default=()))
    maps(
        pd_op.UnsqueezeOp,
        f"unsqueeze{_generation}",
        axis=Ints("axes", "AxesTensor", "AxesTensorList"),
    )
    maps(pd_op.TransposeOp, f"transpose{_generation}", perm="axis")
CONCAT = maps(pd_op.ConcatOp, axis=Scalar("axis", "AxisTensor", 0))
STACK = maps(pd_op.StackOp, out="Y")

RESHAPE = maps(pd_op.ReshapeOp, shape=Ints("shape", "Shape", "ShapeTensor"))


def at_least_1d(op: Translation, value: SSAValue) -> SSAValue:
    """Before Paddle 2.5 a single number had the shape [1], and programs of that time rely on it."""
    return value if tensor_of(value).rank else op.reshape(value, [1])


@translates("concat")
def concat(op: Translation) -> None:
    CONCAT.translate(op, x=[at_least_1d(op, part) for part in op.inputs("X")])


@translates("stack")
def stack(op: Translation) -> None:
    parts = op.inputs("X")
    if op.attribute("axis", 0) not in (0, -1) or any(tensor_of(part).rank for part in parts):
        parts = [at_least_1d(op, part) for part in parts]
    STACK.translate(op, x=parts)


@translates("reshape2", "reshape")
def reshape(op: Translation) -> None:
    """Unlike other ops, it prefers the list of tensors to the single one."""
    fallback = op.ints_from("shape", tensor="Shape", default=())
    RESHAPE.translate(op, shape=op.inputs("ShapeTensor") or fallback)


_SPLIT_AXIS = Scalar("axis", "AxisTensor", 0)
SPLIT_WITH_NUM = maps(pd_op.SplitWithNumOp, axis=_SPLIT_AXIS)
SPLIT = maps(
    pd_op.SplitOp, sections=Ints("sections", tensors="SectionsTensorList"), axis=_SPLIT_AXIS
)


@translates("split")
def split(op: Translation) -> None:
    (SPLIT_WITH_NUM if op.attribute("num", 0) > 0 else SPLIT).translate(op)


UNBIND = maps(pd_op.UnbindOp, input="X")
UNSTACK = maps(pd_op.UnstackOp, out="Y")


@translates("unstack")
def unstack(op: Translation) -> None:
    UNSTACK.translate(op, num=len(op.source.outputs["Y"]))


@translates("unbind")
def unbind(op: Translation) -> None:
    """Where the size of the axis is dynamic, only the outputs tell how many slices there are."""
    x, axis = op.input(), op.attribute("axis", 0)
    if is_static(tensor_of(x).shape[axis]):
        UNBIND.translate(op)
    else:
        slices = op(pd_op.UnstackOp, x, axis=axis, num=len(op.source.outputs["Out"]))
        op.bind_all(op.elements(slices))


@translates("flatten2", "flatten")
def flatten_to_matrix(op: Translation) -> None:
    x, axis = op.input(), op.attribute("axis", 1)
    shape = tensor_of(x).shape
    if is_static(columns := math.prod(shape[axis:])) and columns:
        op.bind(op.reshape(x, [-1, columns]))
        return
    if axis in (0, len(shape)):
        x, axis = op(pd_op.UnsqueezeOp, x, [axis]), max(axis, 1)
    if axis > 1:
        x = op(pd_op.FlattenOp, x, start_axis=0, stop_axis=axis - 1)
    op.bind(op(pd_op.FlattenOp, x, start_axis=1, stop_axis=-1))
