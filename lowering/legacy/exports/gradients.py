"""Gradient ops that are not simply their forward op's mapping, with `@GRAD` on some slots."""

from typing import Any

from xpir.dialects import pd_op
from xpir.dialects.core.types import tensor_of
from xpir.formats.proto import DTYPE_CODES
from xpir.lowering.legacy.draft import Draft, constants
from xpir.lowering.legacy.export import mapped, never_written, spells, spells_with
from xpir.lowering.legacy.op_protos import GRAD

never_written(
    *(pd_op.ReshapeGradOp, pd_op.FlattenGradOp, pd_op.SqueezeGradOp, pd_op.UnsqueezeGradOp),
    pd_op.TransposeGradOp,
    reason="it needs the XShape of its forward op",
)
never_written(pd_op.SetValueGradOp, reason="it needs the bounds of its forward op")
spells_with(pd_op.TrilGradOp, lower=True)
spells_with(pd_op.TriuGradOp, lower=False)


@spells(pd_op.SumGradOp, pd_op.MeanGradOp, pd_op.MaxGradOp, pd_op.MinGradOp, pd_op.ProdGradOp)
@spells(pd_op.AmaxGradOp, pd_op.AminGradOp)
def reduction(op: Any) -> Draft:
    x, axes = tensor_of(op.x), op.axis if isinstance(op.axis, tuple) else constants(op.axis)
    everything = op.reduce_all or axes == () or not x.rank
    draft = mapped(op, ["axis"] if everything else []).set(reduce_all=everything)
    if everything:
        draft.set(dim=range(x.rank))
    if (dtype := tensor_of(op.out_grad).dtype) != x.dtype:
        draft.set(in_dtype=DTYPE_CODES[x.dtype], out_dtype=DTYPE_CODES[dtype])
    return draft


@spells(pd_op.MeshgridGradOp)
def meshgrid(op: Any) -> Draft:
    draft = mapped(op)
    draft.inputs[f"outputs{GRAD}"] = draft.inputs.pop(f"Out{GRAD}")
    return draft
