from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.types import tensor_of
from xpir.lowering.legacy.mapping import Ints, Scalar, maps
from xpir.lowering.legacy.translation import Translation, translates
from xpir.lowering.paddle.complex_literals import complex_literal, has_complex

maps(pd_op.AssignOp)
maps(pd_op.FullLikeOp, value=Scalar("value", default=0.0))
maps(pd_op.FullLikeOp, "fill_zeros_like", value=Scalar("value", default=0.0))
maps(pd_op.FullIntArrayOp, out="out")
maps(pd_op.ShareDataOp)
maps(pd_op.MemcpyOp)
maps(pd_op.MemcpyD2hOp)
maps(pd_op.MemcpyH2dOp)
maps(pd_op.EmptyOp, shape=Ints("shape", "ShapeTensor", "ShapeTensorList", ()))
maps(pd_op.EyeOp, num_columns=Scalar("num_columns", default=-1))
maps(pd_op.SequenceMaskOp, max_len=Scalar("maxlen", "MaxLenTensor", -1))
maps(pd_op.MeshgridOp, inputs="X")
maps(pd_op.DiagOp)
maps(pd_op.DiagEmbedOp)
maps(pd_op.TrilIndicesOp, out="out")
maps(pd_op.TriuIndicesOp, out="out")

TRIL, TRIU = maps(pd_op.TrilOp), maps(pd_op.TriuOp)
ASSIGN_VALUE = maps(pd_op.AssignValueOp)
FILL = maps(pd_op.FillOp)
BATCH_SIZE_LIKE = maps(pd_op.FullBatchSizeLikeOp)
maps(pd_op.OneHotOp, num_classes=Scalar("depth", "depth_tensor"))


def fill_value(op: Translation) -> float:
    """The attribute `value` is a float32, so the exact number is kept beside it as text."""
    text = op.attribute("str_value", "")
    if not text:
        return op.attribute("value", 0.0)
    return int(text) if text.removeprefix("-").isdecimal() else float(text)


@translates("fill_constant")
def fill_constant(op: Translation) -> None:
    shape = op.ints_from("shape", "ShapeTensor", "ShapeTensorList", ())
    value, dtype = op.optional_input("ValueTensor") or fill_value(op), op.dtype(default="float32")
    if isinstance(shape, tuple) and not isinstance(value, SSAValue):
        op.bind(op(pd_op.FullOp, shape=shape, value=value, dtype=dtype))
    else:
        op.bind(op(pd_op.FullWithTensorOp, value, shape, dtype=dtype))


def listed_values(op: Translation) -> tuple[float, ...]:
    """Each version keeps them under the name of their type, or under `values`."""
    names = ("values", "fp32_values", "fp64_values", "int32_values", "int64_values", "bool_values")
    return next(filter(None, (op.attribute(name, ()) for name in names)), ())


@translates("assign_value")
def assign_value(op: Translation) -> None:
    if has_complex(values := listed_values(op)):
        op.bind(complex_literal(op, values, op.attribute("shape"), op.dtype()))
    else:
        ASSIGN_VALUE.translate(op, values=values)


@translates("range")
def arange(op: Translation) -> None:
    start, end, step = (op.input(slot) for slot in ("Start", "End", "Step"))
    op.bind(op(pd_op.ArangeOp, start, end, step, dtype=tensor_of(start).dtype))


@translates("linspace")
def linspace(op: Translation) -> None:
    start, stop, number = (op.input(slot) for slot in ("Start", "Stop", "Num"))
    op.bind(
        op(pd_op.LinspaceOp, start, stop, number, dtype=op.dtype(default=tensor_of(start).dtype))
    )


@translates("logspace")
def logspace(op: Translation) -> None:
    operands = (op.input(slot) for slot in ("Start", "Stop", "Num", "Base"))
    op.bind(op(pd_op.LogspaceOp, *operands, dtype=op.dtype()))


@translates("fill_constant_batch_size_like")
def fill_constant_batch_size_like(op: Translation) -> None:
    BATCH_SIZE_LIKE.translate(op, value=fill_value(op))


@translates("fill_any")
def fill_any(op: Translation) -> None:
    old = op.attribute("value_float", 0.0) or op.attribute("value_int", 0)
    FILL.translate(op, value=op.attribute("value", old))


@translates("fill")
def fill(op: Translation) -> None:
    ASSIGN_VALUE.translate(op, values=op.attribute("value"))


@translates("one_hot", "one_hot_v2")
def one_hot(op: Translation) -> None:
    """The first generation takes indices with a last axis of size 1, and replaces that axis."""
    x, depth = op.input(), op.scalar_from("depth", "depth_tensor")
    if op.source.type == "one_hot":
        x = op(pd_op.SqueezeOp, x, [-1])
    if op.attribute("allow_out_of_range", False):
        classes = op(pd_op.ArangeOp, 0, depth, 1, dtype=tensor_of(x).dtype)
        rows = op(pd_op.EqualOp, op(pd_op.UnsqueezeOp, x, [-1]), classes)
    else:
        rows = op(pd_op.OneHotOp, x, depth)
    op.bind(op.cast(rows, op.dtype(default="float32")))


@translates("tril_triu")
def tril_triu(op: Translation) -> None:
    (TRIL if op.attribute("lower", False) else TRIU).translate(op)
