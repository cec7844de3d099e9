from functools import partial

from xpir.dialects import pd_op
from xpir.lowering.legacy.mapping import Mapping, Scalar, maps
from xpir.lowering.legacy.translation import Translation, translates


def reduction(mapping: Mapping, op: Translation) -> None:
    axis = op.ints_from("dim", "AxisTensor", "AxisTensorList", (0,))
    mapping.translate(op, axis=() if op.attribute("reduce_all", False) else axis)


for op_class in (pd_op.SumOp, pd_op.MeanOp, pd_op.MaxOp, pd_op.MinOp):
    declared = maps(op_class, axis="dim", keepdim="keep_dim", dtype="out_dtype")
    translates(declared.legacy_type)(partial(reduction, declared))

maps(pd_op.CumsumOp, axis=Scalar("axis", default=-1))
