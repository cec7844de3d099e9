from xpir.dialects import pd_op
from xpir.dialects.core.types import tensor_of
from xpir.lowering.legacy.bounds import legacy_bounds
from xpir.lowering.legacy.mapping import Ints, Spec, maps
from xpir.lowering.legacy.rules.creation import listed_values
from xpir.lowering.legacy.translation import Translation, translates
from xpir.lowering.paddle.complex_literals import complex_literal, has_complex

maps(pd_op.ScatterOp, index="Ids")
maps(pd_op.ScatterNdAddOp)
maps(pd_op.IndexAddOp)
maps(pd_op.IndexPutOp, x="x", indices="indices", value="value", out="out")
maps(
    pd_op.PutAlongAxisOp,
    arr="Input",
    indices="Index",
    values="Value",
    axis="Axis",
    reduce="Reduce",
    include_self="Include_self",
    out="Result",
)

_PART: dict[str, Spec] = {
    "x": "Input",
    "starts": Ints("starts", tensors="StartsTensorList"),
    "ends": Ints("ends", tensors="EndsTensorList"),
    "steps": Ints("steps", tensors="StepsTensorList", default=()),
}
SET_VALUE = maps(pd_op.SetValueOp, **_PART)
SET_VALUE_WITH_TENSOR = maps(pd_op.SetValueWithTensorOp, values="ValueTensor", **_PART)


@translates("set_value")
def set_value(op: Translation) -> None:
    part = SET_VALUE.fields(op, skip=["values"])
    x, axes = part["x"], part["axes"]
    steps = part["steps"] or [1] * len(axes)
    bounds = legacy_bounds(op, x, axes, part["starts"], part["ends"], steps, stops_at_first=False)
    ranges = {"starts": [b.start for b in bounds], "ends": [b.end for b in bounds], "steps": steps}
    if op.optional_input("ValueTensor"):
        SET_VALUE_WITH_TENSOR.translate(op, **ranges)
    elif has_complex(values := listed_values(op)):
        literal = complex_literal(op, values, part["shape"], tensor_of(x).dtype)
        SET_VALUE_WITH_TENSOR.translate(op, **ranges, values=literal)
    else:
        SET_VALUE.translate(op, **ranges, values=values)
