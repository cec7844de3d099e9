from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.types import tensor_of
from xpir.lowering.legacy.mapping import Scalar, maps
from xpir.lowering.legacy.translation import Translation, translates

maps(pd_op.AssignOp)
maps(pd_op.FullLikeOp, value=Scalar("value", default=0.0))
ASSIGN_VALUE = maps(pd_op.AssignValueOp)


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
    ASSIGN_VALUE.translate(op, values=listed_values(op))


@translates("range")
def arange(op: Translation) -> None:
    start, end, step = (op.input(slot) for slot in ("Start", "End", "Step"))
    op.bind(op(pd_op.ArangeOp, start, end, step, dtype=tensor_of(start).dtype))
