"""Readies a program of immutable values for Paddle, whose stateful ops overwrite their operands.

Afterwards each stateful op may overwrite the operands that it updates, since one that is still
needed has been copied. The `set_parameter` ops that remain are at the end, and are copies that
may be made one after another.
"""

from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp, NoneType
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.analysis.queries import gather_parameters, outermost, parameter_ops
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.modules import ops_in
from xpir.dialects.core.op import PdOp, operand_position
from xpir.dialects.core.types import ForeignType, TensorArrayType, VecType
from xpir.formats.pir_encoding import is_stateful
from xpir.lowering.pir import opaque

_OUTPUT_OPS = (pd_op.FetchOp, builtin.ShadowOutputOp)


def protect_values(module: ModuleOp, *, regions_share: bool) -> None:
    """`regions_share` is for Paddle 3, which copies nothing into or out of a region.

    It takes those buffers for the region's own, which it then frees or computes in.
    """
    gather_parameters(module)
    _Buffers(module).protect(regions_share)


class _Buffers:
    def __init__(self, module: ModuleOp) -> None:
        self.module = module
        self.order = {op: index for index, op in enumerate(ops_in(module))}
        self.stores = outermost(module, builtin.SetParameterOp)
        self.changing = {op.parameter_name for op in self.stores}
        self.origins: dict[SSAValue, SSAValue] = {}
        """For a result of an in-place op, the first value that its buffer held."""

    def protect(self, regions_share: bool) -> None:
        for op in self.order:
            if isinstance(op, pd_op.OpaqueOp) and op.format == "json":
                for index, new in opaque.aliased(op):
                    self._hand_over(op, index, new)
            elif isinstance(op, PdOp) and is_stateful(op):
                self._protect_operands(op)
            elif regions_share and _crosses_a_region(op):
                for index, value in enumerate(tuple(op.operands)):
                    op.operands[index] = self._owned(value, op)
        self._order_stores()

    def _protect_operands(self, op: PdOp) -> None:
        changed = {new for _, new in op.overwrites()}
        for field, new in zip(op.signature.results, op.results, strict=True):
            if not field.updates or (old := getattr(op, field.updates)) is None:
                continue
            if new not in changed:  # Paddle may leave such a result unset
                new.replace_all_uses_with(old)
                continue
            self._hand_over(op, operand_position(op, field.updates), new)

    def _hand_over(self, op: PdOp, index: int, new: SSAValue) -> None:
        op.operands[index] = own = self._owned(op.operands[index], op)
        self.origins[new] = self._origin(own)

    def _owned(self, value: SSAValue, op: Operation) -> SSAValue:
        """The value or a copy of it, which nothing but `op` will read."""
        emit = Emitter.before(op)
        if isinstance(value.type, ForeignType | NoneType):  # nothing can copy it
            return value
        if not isinstance(value.type, VecType):
            return value if self._is_spare(value, op) else _copy(emit, value)
        parts = list(emit.elements(value))
        owned = [part if self._is_spare(part, op) else _copy(emit, part) for part in parts]
        return value if owned == parts else emit(builtin.CombineOp, owned)

    def _origin(self, value: SSAValue) -> SSAValue:
        owner = value.owner
        if isinstance(value, OpResult) and isinstance(owner, builtin.SplitOp | builtin.SliceOp):
            index = owner.index if isinstance(owner, builtin.SliceOp) else value.index
            if parts := builtin.combined_values(self._origin(owner.input)):
                return self._origin(parts[index])
        return self.origins.get(value, value)

    def _parameter(self, value: SSAValue) -> str | None:
        """The parameter whose buffer holds the value."""
        owner = self._origin(value).owner
        return owner.parameter_name if isinstance(owner, builtin.ParameterOp) else None

    def _is_spare(self, value: SSAValue, op: Operation) -> bool:
        """Whether `op` is the last to read the value's buffer, in this run and in later ones."""
        if not self._is_made_for(self._origin(value), op):
            return False
        if isinstance(op, pd_op.WhileOp) and not value.has_one_use():
            return False  # Paddle does not hold a loop back for its inputs' other readers
        part = value.owner
        if isinstance(part, builtin.SplitOp | builtin.SliceOp) and not part.input.has_one_use():
            return False
        readers = list(_readers(value))
        return readers.count(op) == 1 and all(
            _computes(reader) and self.order.get(reader, -1) < self.order[op]
            for reader in readers
            if reader is not op
        )

    def _is_made_for(self, first: SSAValue, op: Operation) -> bool:
        """Whether the buffer is filled anew each time before `op` runs, or is state."""
        if isinstance(first, BlockArgument):
            loop = first.block.parent_op()
            return (
                isinstance(loop, pd_op.WhileOp)
                and isinstance(first.type, TensorArrayType)
                and first.block is op.parent
                and self._is_spare(loop.inputs[first.index], loop)
            )
        maker = first.owner
        return (
            isinstance(maker, Operation)
            and maker.parent is op.parent
            and (_computes(maker) or self._parameter(first) in self.changing)
        )

    def _order_stores(self) -> None:
        last = {op.parameter_name: op for op in self.stores}
        copies = {name: op for name, op in last.items() if self._parameter(op.value) != name}
        for op in self.stores:
            op.detach()
        emit = Emitter.at_end(self.module.body.block)
        read = {op.parameter_name for op in parameter_ops(self.module)}
        for op in copies.values():
            # Paddle makes a new parameter by renaming the variable that it is given.
            if op.parameter_name not in read or self._may_alias(op.value, set(copies)):
                op.operands[0] = emit(pd_op.AssignOp, op.value)
        for op in list(self.module.ops) if copies else ():
            if isinstance(op, _OUTPUT_OPS) and self._may_alias(op.operands[0], set(copies)):
                op.operands[0] = _copy(Emitter.before(op), op.operands[0])
        self.module.body.block.add_ops(copies.values())

    def _may_alias(self, value: SSAValue, parameters: set[str]) -> bool:
        owner = self._origin(value).owner
        return self._parameter(value) in parameters or (
            isinstance(owner, Operation) and bool(owner.regions)
        )


def _crosses_a_region(op: Operation) -> bool:
    if isinstance(op, pd_op.YieldOp):
        return isinstance(op.parent_op(), pd_op.IfOp | pd_op.WhileOp)
    return isinstance(op, pd_op.WhileOp)


def _computes(op: Operation) -> bool:
    """Whether its results are new buffers. Other ops return their operands', or rename them."""
    return isinstance(op, PdOp) and op.has_kernel and not isinstance(op, pd_op.ShareDataOp)


def _readers(value: SSAValue) -> Iterator[Operation]:
    for use in value.uses:
        user = use.operation
        yield from _readers(user.out) if isinstance(user, builtin.CombineOp) else [user]


def _copy(emit: Emitter, value: SSAValue) -> SSAValue:
    is_array = isinstance(value.type, TensorArrayType)
    return emit(pd_op.AssignArrayOp if is_array else pd_op.AssignOp, value)
