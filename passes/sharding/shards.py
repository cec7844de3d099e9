"""What partitioning knows of each value: the whole tensor, and how that lies on the mesh."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from xpir.dialects import pd_dist
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.mesh import (
    PARTIAL,
    REPLICATED,
    Mesh,
    Placements,
    axes_sharding,
    local_type,
    sharded_dim,
)
from xpir.dialects.core.types import Tensor, is_static, to_ir, type_of
from xpir.passes.sharding.reshard import steps


class Layout(NamedTuple):
    whole: Tensor
    placements: Placements


class Shards:
    def __init__(self, module: ModuleOp, mesh: Mesh) -> None:
        self.module, self.mesh = module, mesh
        self.layouts: dict[SSAValue, Layout] = {}

    def local_type(self, value: SSAValue) -> Tensor:
        whole, placements = self.layouts[value]
        return local_type(whole, self.mesh, placements)

    def axes_sharding(self, value: SSAValue, dim: int) -> list[str]:
        return axes_sharding(self.mesh, self.layouts[value].placements, dim)

    def retype(self, op: Operation, types: Sequence[Any]) -> None:
        for result, type in zip(op.results, types, strict=True):
            if type is not None and type != type_of(result):
                self._hand_on(result, Rewriter.replace_value_with_new_type(result, to_ir(type)))

    def replace(self, op: Operation, values: Sequence[SSAValue | None]) -> None:
        for result, value in zip(op.results, values, strict=True):
            if value is not None:
                self._hand_on(result, value)
        Rewriter.replace_op(op, [], values)

    def _hand_on(self, old: SSAValue, new: SSAValue) -> None:
        if old in self.layouts:
            self.layouts[new] = self.layouts[old]

    def whole_size(self, emit: Emitter, value: SSAValue, dim: int) -> int | SSAValue:
        """A dynamic size of a sharded dimension costs a small collective."""
        if is_static(size := self.layouts[value].whole.shape[dim]):
            return size
        size = emit.size(value, dim)
        for axis in self.axes_sharding(value, dim):
            size = emit(pd_dist.AllReduceOp, [size], axis=axis)
        return size

    def move(
        self, emit: Emitter, value: SSAValue, source: Placements, target: Placements
    ) -> SSAValue:
        whole = self.layouts[value].whole
        for index, after in steps(source, target):
            old, new = source[index], after[index]
            dim, to_dim = sharded_dim(old), sharded_dim(new)
            fields = {
                "axis": list(self.mesh)[index],
                "result_types": [local_type(whole, self.mesh, after)],
            }
            if old == REPLICATED and new == PARTIAL:
                value = emit(pd_dist.AsPartialOp, value, **fields)
            elif old == REPLICATED:
                value = emit(pd_dist.TakeShardOp, value, dim=to_dim, **fields)
            elif old == PARTIAL and new == REPLICATED:
                value = emit(pd_dist.AllReduceOp, [value], **fields)
            elif old == PARTIAL:
                value = emit(pd_dist.ReduceScatterOp, value, dim=to_dim, **fields)
            elif new == REPLICATED:
                value = emit(pd_dist.AllGatherOp, value, dim=dim, **fields)
            else:
                value = emit(pd_dist.AllToAllOp, value, dim=dim, to_dim=to_dim, **fields)
            self.layouts[value], source = Layout(whole, after), after
        return value
