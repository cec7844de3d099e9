"""Inserts casts, one for each value and type."""

from collections.abc import Sequence

from xdsl.ir import Block, Operation, OpResult, SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import DType, VecType, tensor_of, tensors_in, type_of
from xpir.passes.amp.policy import CASTABLE


def dtypes_of(value: SSAValue) -> list[DType]:
    """An element type for a tensor, and one for each tensor of a vector."""
    return [tensor.dtype for tensor in tensors_in(type_of(value))]


class Caster:
    """Must be shown the ops in program order, so that each cast comes before all its users."""

    def __init__(self) -> None:
        self._casts: dict[tuple[SSAValue, DType], SSAValue] = {}

    def adopt(self, cast: pd_op.CastOp) -> None:
        """Lets a cast that the program already has serve later ops too."""
        if cast.parent is _block_of(cast.x) and not cast.attributes:
            self._casts.setdefault((cast.x, cast.dtype), cast.out)

    def run_in(self, op: PdOp, dtype: DType) -> None:
        """Casts the operands that auto-cast may touch, and updates the results to match."""
        self.cast_operands(op, dtype)
        op.refresh_types()

    def cast_operands(self, op: PdOp, dtype: DType) -> None:
        operands = zip(op.operand_fields(), op.operands, strict=True)
        for position, (field, value) in enumerate(operands):
            if not field.stands_for_attribute and (current := dtypes_of(value)) != [dtype]:
                target = dtype if field.narrows or dtype == "float32" else None
                wanted = [
                    (target or _unless_low(have, dtype)) if have in CASTABLE else have
                    for have in current
                ]
                self.feed(op, position, wanted)

    def feed(self, op: Operation, position: int, dtypes: Sequence[DType]) -> None:
        """Makes one operand arrive in the given types."""
        value = op.operands[position]
        if dtypes_of(value) == list(dtypes):
            return
        if not isinstance(value.type, VecType):
            op.operands[position] = self._cast(value, dtypes[0], op)
            return
        emit = Emitter.before(op)
        parts = [self._cast(*pair, op) for pair in zip(emit.elements(value), dtypes, strict=True)]
        op.operands[position] = emit(builtin.CombineOp, parts)
        if isinstance(old := value.owner, builtin.CombineOp) and not value.uses:
            old.detach()
            old.erase()

    def cast_after(self, op: Operation, result: SSAValue, dtype: DType) -> SSAValue:
        """Casts a result as soon as it is made. Whatever wants it back gets the original."""
        wide = Emitter.after(op).cast(result, dtype)
        self._casts[wide, tensor_of(result).dtype] = result
        return wide

    def _cast(self, value: SSAValue, dtype: DType, user: Operation) -> SSAValue:
        if tensor_of(value).dtype == dtype:
            return value
        if (value, dtype) not in self._casts:
            # Outside any loop or branch that the value is not defined in, so that all can share it.
            anchor = _block_of(value).find_ancestor_op_in_block(user)
            assert anchor is not None
            emit = Emitter.before(anchor)
            emit.location = user.location
            self._casts[value, dtype] = emit.cast(value, dtype)
        return self._casts[value, dtype]


def _unless_low(have: DType, low: DType) -> DType:
    """An operand that is never narrowed stays as it is, unless it is in the other low type."""
    return have if have == low else "float32"


def _block_of(value: SSAValue) -> Block:
    block = value.op.parent if isinstance(value, OpResult) else value.owner
    assert isinstance(block, Block)
    return block
