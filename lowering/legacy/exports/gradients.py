"""Gradient ops that are not simply their forward op's mapping, with `@GRAD` on some slots."""

from typing import Any

from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.shapes import axes_of
from xpir.dialects.core.types import is_static, tensor_of
from xpir.formats.proto import DTYPE_CODES
from xpir.lowering.legacy.draft import Draft, constants
from xpir.lowering.legacy.export import mapped, spells, workaround
from xpir.lowering.legacy.op_protos import GRAD


@workaround(pd_op.ReshapeGradOp, pd_op.FlattenGradOp, pd_op.SqueezeGradOp, pd_op.UnsqueezeGradOp)
def reshaping(op: Any, emit: Emitter) -> SSAValue:
    shape = tensor_of(op.x).shape
    static = is_static(*shape) and 0 not in shape
    return emit(pd_op.ReshapeOp, op.out_grad, shape if static else emit(pd_op.ShapeOp, op.x))


@workaround(pd_op.TransposeGradOp)
def transpose(op: Any, emit: Emitter) -> SSAValue:
    perm = axes_of(op.perm, len(op.perm))
    return emit(pd_op.TransposeOp, op.out_grad, perm=[perm.index(n) for n in range(len(perm))])


@workaround(pd_op.TrilGradOp, pd_op.TriuGradOp)
def triangle(op: Any, emit: Emitter) -> SSAValue:
    return emit(op.forward, op.out_grad, diagonal=op.diagonal)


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
