"""A legacy `X_grad` op has the slots of `X`, and `@GRAD` after those that hold a gradient.

Paddle gives a gradient op no defaults, so each of its attributes must be written.
"""

from typing import Any

from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.shapes import axes_of, image_layout
from xpir.dialects.core.types import is_static, tensor_of
from xpir.dialects.pd_op.gradients.base import GRADIENT_OPS, GradOp
from xpir.formats.proto import DTYPE_CODES
from xpir.formats.refusal import Inexpressible
from xpir.lowering.legacy.bounds import legacy_ends
from xpir.lowering.legacy.export import Draft, Export, constants, exports
from xpir.lowering.legacy.mapping import MAPPINGS, Mapping, Spec

_GRAD = "@GRAD"
_BATCH_NORM_SLOTS = {
    "mean_out": "Mean",
    "variance_out": "Variance",
    "reserve_space": "ReserveSpace",
}


def _mapping(op: GradOp) -> Mapping:
    if (forward := MAPPINGS.get(op.forward.name)) is None:
        raise Inexpressible("xpir has no form of it there")
    operands = {field.name: field for field in op.forward.signature.operands}
    stated: dict[str, Spec] = {
        field.name: forward.attribute_spec(field) for field in op.forward.signature.attributes
    }
    for name, (source, is_gradient) in op.sources.items():
        spec = (
            forward.operand_spec(operands[source]) if source in operands else forward.slot(source)
        )
        stated[name] = f"{spec}{_GRAD}" if is_gradient else spec
    stated |= {name: f"{forward.slot(target)}{_GRAD}" for name, target in op.targets.items()}
    return Mapping(type(op), f"{forward.legacy_type}_grad", stated | _BATCH_NORM_SLOTS)


def _draft(out: Export, op: GradOp, *skip: str, **instead: SSAValue) -> Draft:
    draft = out.draft(op, skip, mapping := _mapping(op), **instead)
    if mapping.legacy_type.startswith("elementwise_"):
        draft.set(axis=getattr(op, "axis", -1))
    return draft


def _gradients_of(*forward_ops: Any) -> list[type[GradOp]]:
    return [GRADIENT_OPS[forward] for forward in forward_ops]


@exports(*(op for forward, op in GRADIENT_OPS.items() if not issubclass(forward, GradOp)))
def gradient(op: GradOp, out: Export) -> None:
    _draft(out, op).writes_results(op)


@exports(*_gradients_of(pd_op.ReshapeOp, pd_op.FlattenOp, pd_op.SqueezeOp, pd_op.UnsqueezeOp))
def reshaping(op: Any, out: Export) -> SSAValue:
    shape = tensor_of(op.x).shape
    static = is_static(*shape) and 0 not in shape
    return out(pd_op.ReshapeOp, op.out_grad, shape if static else out(pd_op.ShapeOp, op.x))


@exports(*_gradients_of(pd_op.TransposeOp))
def transpose(op: Any, out: Export) -> SSAValue:
    perm = axes_of(op.perm, len(op.perm))
    return out(pd_op.TransposeOp, op.out_grad, perm=[perm.index(n) for n in range(len(perm))])


@exports(*_gradients_of(pd_op.SumOp, pd_op.MeanOp, pd_op.MaxOp, pd_op.MinOp, pd_op.ProdOp))
@exports(*_gradients_of(pd_op.AmaxOp, pd_op.AminOp))
def reduction(op: Any, out: Export) -> None:
    x, axes = tensor_of(op.x), op.axis if isinstance(op.axis, tuple) else constants(op.axis)
    everything = op.reduce_all or axes == () or not x.rank
    draft = _draft(out, op, *["axis"] * everything).set(reduce_all=everything)
    if everything:
        draft.set(dim=range(x.rank))
    draft.set(in_dtype=-1, out_dtype=-1)
    if (dtype := tensor_of(op.out_grad).dtype) != x.dtype:
        draft.set(in_dtype=DTYPE_CODES[x.dtype], out_dtype=DTYPE_CODES[dtype])
    draft.writes_results(op)


@exports(*_gradients_of(pd_op.BatchNormOp, pd_op.SyncBatchNormOp, pd_op.GroupNormOp))
@exports(*_gradients_of(*pd_op.InterpolateOp.__subclasses__()))
def with_image_layout(op: Any, out: Export) -> None:
    draft = _draft(out, op)
    draft.set(data_layout=image_layout(op.data_format)).writes_results(op)


@exports(*_gradients_of(pd_op.TrilOp, pd_op.TriuOp))
def triangle(op: Any, out: Export) -> SSAValue:
    return out(op.forward, op.out_grad, diagonal=op.diagonal)


@exports(*_gradients_of(pd_op.SigmoidCrossEntropyWithLogitsOp))
def cross_entropy(op: Any, out: Export) -> None:
    if op.pos_weight:
        raise Inexpressible("its 'pos_weight' weighs another term")
    gradient(op, out)


@exports(*_gradients_of(pd_op.StridedSliceOp))
def strided_slice(op: Any, out: Export) -> None:
    ends = legacy_ends(out, op.x, op.axes, op.starts, op.ends, op.strides)
    draft = _draft(out, op, ends=ends).set(infer_flags=[1] * len(op.axes), decrease_axis=())
    draft.writes_results(op)


@exports(*_gradients_of(pd_op.SetValueWithTensorOp))
def set_value(op: Any, out: Export) -> None:
    ends = legacy_ends(out, op.out_grad, op.axes, op.starts, op.ends, op.steps)
    draft = _draft(out, op, ends=ends).set(dtype=DTYPE_CODES[tensor_of(op.out_grad).dtype])
    draft.writes_results(op)


@exports(*_gradients_of(pd_op.FrobeniusNormOp))
def frobenius_norm(op: Any, out: Export) -> None:
    _draft(out, op).set(in_dtype=-1, out_dtype=-1).writes_results(op)


@exports(*_gradients_of(pd_op.MeshgridOp))
def meshgrid(op: Any, out: Export) -> None:
    draft = _draft(out, op)
    draft.op.inputs[f"outputs{_GRAD}"] = draft.op.inputs.pop(f"Out{_GRAD}")
    draft.writes_results(op)


@exports(*_gradients_of(pd_op.RemainderOp))
def remainder(op: Any, out: Export) -> None:
    raise Inexpressible("Paddle 2 has no such op")
