"""The gradients of reductions, scans and sorts."""

from xpir.dialects.core.attributes import BOOL
from xpir.dialects.core.fields import attribute
from xpir.dialects.pd_op import reduction, rescaling, search, statistics
from xpir.dialects.pd_op.gradients.base import gradient

_ALL = attribute(BOOL, False)

SumGradOp = gradient(reduction.SumOp, "x out_grad axis", without=["dtype"], reduce_all=_ALL)
MeanGradOp = gradient(reduction.MeanOp, "x out_grad axis", reduce_all=_ALL)
MaxGradOp = gradient(reduction.MaxOp, "x out out_grad axis", reduce_all=_ALL)
MinGradOp = gradient(reduction.MinOp, "x out out_grad axis", reduce_all=_ALL)
AmaxGradOp = gradient(reduction.AmaxOp, "x out out_grad", reduce_all=_ALL)
AminGradOp = gradient(reduction.AminOp, "x out out_grad", reduce_all=_ALL)
ProdGradOp = gradient(reduction.ProdOp, "x out out_grad axis")
LogsumexpGradOp = gradient(reduction.LogsumexpOp, "x out out_grad")
MeanAllGradOp = gradient(reduction.MeanAllOp, "x out_grad")
PNormGradOp = gradient(reduction.PNormOp, "x out out_grad")
NormGradOp = gradient(reduction.NormOp, "x norm out_grad")
SquaredL2NormGradOp = gradient(reduction.SquaredL2NormOp, "x out_grad")
FrobeniusNormGradOp = gradient(reduction.FrobeniusNormOp, "x out out_grad axis")
DistGradOp = gradient(reduction.DistOp, "x y out out_grad", "x_grad y_grad")
VarGradOp = gradient(reduction.VarOp, "x out_grad")
StdGradOp = gradient(reduction.StdOp, "x out out_grad")
LogcumsumexpGradOp = gradient(reduction.LogcumsumexpOp, "x out out_grad")
CumsumGradOp = gradient(reduction.CumsumOp, "x out_grad axis")
CumprodGradOp = gradient(reduction.CumprodOp, "x out out_grad")

ArgsortGradOp = gradient(search.ArgsortOp, "indices x out_grad")
TopkGradOp = gradient(search.TopkOp, "x indices out_grad k")
KthvalueGradOp = gradient(search.KthvalueOp, "x indices out_grad")
ModeGradOp = gradient(search.ModeOp, "x indices out_grad")
CummaxGradOp = gradient(search.CummaxOp, "x indices out_grad")
CumminGradOp = gradient(search.CumminOp, "x indices out_grad")
MedianGradOp = gradient(statistics.MedianOp, "x out medians out_grad")
NanmedianGradOp = gradient(statistics.NanmedianOp, "x out? medians out_grad")

ReduceAsGradOp = gradient(reduction.ReduceAsOp, "x target out_grad")
RenormGradOp = gradient(rescaling.RenormOp, "x out_grad")
SpectralNormGradOp = gradient(rescaling.SpectralNormOp, "weight u v out_grad", "weight_grad")
