from functools import partial

from xpir.dialects import pd_op
from xpir.lowering.legacy.mapping import Mapping, Scalar, maps
from xpir.lowering.legacy.translation import Translation, translates

maps(pd_op.ArgsortOp, stable=None)
for op_class in (pd_op.NonzeroOp, pd_op.KthvalueOp, pd_op.ModeOp, pd_op.SearchsortedOp):
    maps(op_class)
for op_class in (pd_op.CummaxOp, pd_op.CumminOp):
    maps(op_class, x="x", out="out", indices="indices")
maps(pd_op.UniqueOp, inverse="Index")
maps(pd_op.UniqueOp, "unique_with_counts", inverse="Index", counts="Count")
maps(pd_op.UniqueConsecutiveOp)
maps(pd_op.BincountOp, minlength=Scalar("minlength", default=0))
maps(pd_op.TopkOp, k=Scalar("k", "K", 1))
maps(pd_op.TopkOp, "top_k", k=Scalar("k", "K", 1), axis=None, largest=None, sorted=None)


def arg_extreme(mapping: Mapping, op: Translation) -> None:
    mapping.translate(op, dtype=op.dtype(default=None) or "int64")


for op_class in (pd_op.ArgmaxOp, pd_op.ArgminOp):
    declared = maps(op_class)
    translates(declared.legacy_type)(partial(arg_extreme, declared))
