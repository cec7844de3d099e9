from functools import partial

from xpir.dialects import pd_op
from xpir.lowering.legacy.mapping import Mapping, Named, Scalar, maps
from xpir.lowering.legacy.translation import Translation, translates


def reduction(mapping: Mapping, op: Translation) -> None:
    axis = op.ints_from("dim", "AxisTensor", "AxisTensorList", (0,))
    mapping.translate(op, axis=() if op.attribute("reduce_all", False) else axis)


for op_class in (
    *(pd_op.SumOp, pd_op.MeanOp, pd_op.MaxOp, pd_op.MinOp, pd_op.ProdOp),
    *(pd_op.FrobeniusNormOp, pd_op.AllOp, pd_op.AnyOp, pd_op.AmaxOp, pd_op.AminOp),
):
    declared = maps(op_class, axis="dim", keepdim="keep_dim", dtype="out_dtype")
    translates(declared.legacy_type)(partial(reduction, declared))

maps(pd_op.CumsumOp, axis=Scalar("axis", default=-1))
maps(pd_op.CumprodOp, exclusive=None, reverse=None)
maps(pd_op.LogsumexpOp, axis=Named("axis", (0,)))
maps(pd_op.AddNOp, inputs="X")
for op_class in (
    *(pd_op.MeanAllOp, pd_op.PNormOp, pd_op.NormOp, pd_op.SquaredL2NormOp),
    *(pd_op.DistOp, pd_op.ClipByNormOp, pd_op.LogcumsumexpOp),
):
    maps(op_class)
