"""An op's name, operands, attributes and result types, as one release of Paddle 3 has them."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.attributes import F32, SCALAR, Kind
from xpir.dialects.core.fields import Attr, Operand
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import Tensor, Type, type_of
from xpir.formats.pir_encoding import is_stateful
from xpir.lowering.legalize import IllegalOp
from xpir.lowering.paddle.narrowing import fits_float32, narrowed
from xpir.lowering.pir.signatures import PaddleSignature, Slot, signatures_of

_STRUCTURE = (
    *(builtin.CombineOp, builtin.SliceOp, builtin.SplitOp),
    *(builtin.ParameterOp, builtin.SetParameterOp, builtin.ShadowOutputOp),
    *(pd_op.IfOp, pd_op.WhileOp, pd_op.YieldOp),
)
"""Every release has these as xpir does, and defines them without a signature."""

_CUSTOM_DIALECT = "custom_op"
"""Where Paddle puts the ops of a user's C++ library."""

_DISPENSABLE = {
    ("pd_op.repeat_interleave", "output_size"),
    ("pd_op.repeat_interleave_grad", "output_size"),
    ("pd_op.repeat_interleave_with_tensor_index", "output_size"),
    ("pd_op.repeat_interleave_with_tensor_index_grad", "output_size"),
    ("pd_op.instance_norm_grad", "bias"),
    ("pd_op.nanmedian_grad", "out"),
}
"""The fields that older releases lack, and that do not change what their op computes."""


class Spelling(NamedTuple):
    name: str
    operands: list[int | None]
    """For each of Paddle's operands, its position among the op's if it is given."""
    attributes: list[tuple[str, Kind[Any], Any]]
    result_types: list[Type]


def spell(op: PdOp, version: int) -> Spelling:
    """Raises `IllegalOp` if that version of the JSON cannot hold the op."""
    name, types = paddle_name(type(op), is_in_place(op)), [type_of(v) for v in op.results]
    if isinstance(op, _STRUCTURE) or op.dialect_name() == _CUSTOM_DIALECT:
        attributes = [(f.ir_name, f.kind, f.read(op)) for f in op.signature.attributes]
        return Spelling(name, _positions(op, op.signature.operands), attributes, types)
    if version < 4:  # Paddle 3.3 gave the old name to another op
        name = name.replace("fused_rms_norm_quant", "rms_norm")
    signature = signatures_of(name).get(version)
    if signature is None or isinstance(op, pd_op.BoxClipOp):  # that one needs sequences
        raise IllegalOp("it has no such op")
    if isinstance(op, pd_op.MergedMomentumOp):
        raise IllegalOp("its executor does not run the op in place, which its kernel demands")
    operands, attributes = matching_fields(type(op), signature)
    positions = _positions(op, operands)
    for slot, position in zip(signature.operands, positions, strict=False):
        if position is None and not slot.optional:
            raise IllegalOp(f"it needs the operand '{slot.name}'")
    if not isinstance(op, pd_op.GradOp):  # any gradient may be left out
        types = [_required(op, *pair) for pair in zip(signature.results, types, strict=True)]
    return Spelling(
        name,
        positions,
        [_attribute(op, field, signature.attributes[field.ir_name]) for field in attributes],
        types,
    )


def is_in_place(op: PdOp) -> bool:
    """Whether the op is written as Paddle's form of it with a final underscore."""
    if isinstance(op, pd_op.SyncBatchNormOp):  # it has no other form
        return True
    return is_stateful(op) and bool(op.overwrites()) and not isinstance(op, pd_op.ArrayPopOp)


def paddle_name(op_class: type[PdOp], in_place: bool) -> str:
    return op_class.name.removesuffix("_") + "_" if in_place else op_class.name


@cache
def matching_fields(
    op_class: type[PdOp], signature: PaddleSignature
) -> tuple[list[Operand[Any]], list[Attr[Any]]]:
    """The op's fields for Paddle's operands and attributes, in Paddle's order."""
    ours = op_class.signature

    def is_kept(name: str, theirs: Sequence[str]) -> bool:
        return name in theirs or (op_class.name, name) not in _DISPENSABLE

    slots, names = [slot.name for slot in signature.operands], list(signature.attributes)
    operands = [field for field in ours.operands if is_kept(field.name, slots)]
    attributes = {f.ir_name: f for f in ours.attributes if is_kept(f.ir_name, names)}
    if (len(operands), len(ours.results)) != (len(slots), len(signature.results)):
        raise IllegalOp("its op of that name has other operands or results")
    if different := sorted(attributes.keys() ^ set(names)):
        raise IllegalOp(f"its op of that name differs in the attribute '{different[0]}'")
    return operands, [attributes[name] for name in names]


def _positions(op: PdOp, fields: Sequence[Operand[Any]]) -> list[int | None]:
    given, positions = op.operand_fields(), list[int | None]()
    for field in fields:
        own = [position for position, each in enumerate(given) if each is field]
        positions += own if own or field.is_variadic else [None]
    return positions


def _attribute(op: PdOp, field: Attr[Any], kind: Kind[Any]) -> tuple[str, Kind[Any], Any]:
    value = field.read(op)
    if field.kind is SCALAR and not (kind is F32 and fits_float32(op, value)):
        # Kernels take a scalar of any width. Inference passes need the stated one, so the
        # workarounds rewrite the ops that those passes read.
        kind = SCALAR
    elif kind is not field.kind:
        value = narrowed(op, field.ir_name, kind, value)
    return field.ir_name, kind, value


def _required(op: PdOp, slot: Slot, type: Type) -> Type:
    """Paddle verifies that a result which is not optional has a type, even if nothing sets it."""
    if type is not None or slot.optional:
        return type
    return [] if slot.is_vector else Tensor((), op.kernel_dtype())
