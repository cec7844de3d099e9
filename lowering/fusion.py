"""Groups kernels that can run as one loop nest, with their intermediate values in registers."""

import math
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Block, Operation, SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.analysis import fusible
from xpir.dialects.analysis.invariants import loop_invariants
from xpir.dialects.analysis.queries import parameter_ops, updates
from xpir.dialects.core.modules import ops_in
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import Shape, is_static, tensor_of
from xpir.dialects.pd_kernel import TRAINS, UNPACKED, FusedOp, KernelOp, runs
from xpir.lowering.shape_operands import release_shape_operands
from xpir.passes.core.base import Parameters, Pass

_LONGEST = 32
_MOST_PACKED = 1 << 22
"""The elements of constant matrices that compiled kernels may keep packed, and again of filters.

Other weights are read where they lie, which is nearly as fast: matrices by BLAS.
"""


@dataclass(frozen=True)
class FuseKernelsPass(Pass):
    """Fuses elementwise kernels with each other, and with the kernel that feeds them."""

    name = "fuse-kernels"
    _runs_on_shards = True

    attention: bool = True
    """Whether attention's two products and its softmax become one group."""

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        release_shape_operands(module)
        updated = updates(module)
        fixed = {op.out for op in parameter_ops(module) if op.parameter_name not in updated}
        trains = any(runs(op, pd_op.GradOp) for op in ops_in(module))
        attention = self.attention and not trains
        _fuse(module.body.block, constants := set[SSAValue](fixed), _MOST_PACKED, attention, trains)
        _limit_packed_filters(module, constants)
        for op in ops_in(module) if trains else ():
            if isinstance(op, FusedOp):
                op.attributes[TRAINS] = UnitAttr()


def _fuse(block: Block, constants: set[SSAValue], room: int, attention: bool, trains: bool) -> int:
    """Leaves out work on constants, which is done only once anyway.

    `room` is for packed matrices, and what is left of it is returned.
    """
    candidates: dict[Operation, tuple[int, PdOp]] = {}
    for position, op in enumerate(block.ops):
        if isinstance(op, KernelOp | builtin.ConstantOp) and constants.issuperset(op.operands):
            constants.update(op.results)
        elif isinstance(op, KernelOp) and op.op_name.data in fusible.NAMES:
            _forward_state(source := op.source)
            if trains and isinstance(source, fusible.HEADS) and len(source.results) > 1:
                continue  # a norm runs unfused wherever its gradient reads its statistics
            if fusible.can_start(source) and (packed := _packed_size(source, constants)) <= room:
                room -= packed
                candidates[op] = (position, source)
        elif not isinstance(op, FusedOp):
            for region in op.regions:
                room = _fuse(region.block, constants, room, attention, trains)
    # A loop runs its invariant ops only once, unless they share a group with one that is not.
    invariants = loop_invariants(block)
    _group({op: each for op, each in candidates.items() if op in invariants}, attention)
    _group({op: each for op, each in candidates.items() if op not in invariants}, attention)
    return room


def _limit_packed_filters(module: ModuleOp, constants: set[SSAValue]) -> None:
    """The room goes to the layers with the fewest channels, which gain most from packing."""
    shapes: dict[FusedOp, Shape] = {}
    for op in ops_in(module):
        if isinstance(op, FusedOp) and runs(first := op.kernels()[0], pd_op.Conv2dOp):
            filter = first.operands[1]
            if filter in constants and is_static(*tensor_of(filter).shape):
                shapes[op] = tensor_of(filter).shape
    room = _MOST_PACKED
    for op in sorted(shapes, key=lambda op: math.prod(shapes[op][:2])):
        if (size := math.prod(shapes[op])) <= room:
            room -= size
        else:
            op.attributes[UNPACKED] = UnitAttr()


def _group(candidates: dict[Operation, tuple[int, PdOp]], attention: bool) -> None:
    sources = {op: source for op, (_, source) in candidates.items()}
    groups: dict[Operation, list[Operation]] = {}
    for op, source in sources.items():
        # Alone, a dropout that changes nothing costs nothing.
        if op in candidates and not isinstance(source, pd_op.DropoutOp):
            groups[op] = _group_from(op, candidates)
            for member in groups[op]:
                del candidates[member]
    if attention:
        _join_attention(groups, sources)
    for group in groups.values():
        FusedOp.around(group)


def _join_attention(
    groups: dict[Operation, list[Operation]], sources: dict[Operation, PdOp]
) -> None:
    """`groups` go by their first ops."""

    def following(group: list[Operation]) -> list[Operation]:
        user = group[-1].results[0].get_user_of_unique_use() if group else None
        return groups.get(user, []) if user else []

    for first in list(groups):
        if first in groups and isinstance(sources[first], pd_op.MatmulOp):
            second = following(groups[first])
            parts = [groups[first], second, third := following(second)]
            if fusible.is_attention([[sources[op] for op in part] for part in parts]):
                groups[first] += groups.pop(second[0]) + groups.pop(third[0])


def _packed_size(op: PdOp, constants: set[SSAValue]) -> int:
    if not isinstance(op, pd_op.MatmulOp | pd_op.LinearV2Op) or op.operands[1] not in constants:
        return 0
    size = math.prod(tensor_of(op.operands[1]).shape)
    return size if is_static(size) else 0


def _forward_state(op: PdOp) -> None:
    """In inference a fake quantiser hands its state on unchanged, so those results can go."""
    if isinstance(op, pd_op.FakeQuantizeMovingAverageAbsMaxOp | pd_op.LinearQuantizationOp):
        for old, new in op.overwrites() if op.is_test else ():
            if old.type == new.type:
                new.replace_all_uses_with(old)


def _group_from(first: Operation, candidates: dict[Operation, tuple[int, PdOp]]) -> list[Operation]:
    """The longest run of users in which each result leads to the last, and nowhere else."""
    group, closed = [first], 1
    waiting = {use.operation for use in first.results[0].uses}
    while waiting and len(group) < _LONGEST and all(op in candidates for op in waiting):
        op = min(waiting, key=lambda op: candidates[op][0])
        earlier = [member.results[0] for member in group]
        if not earlier[-1].uses or not fusible.can_follow(candidates[op][1], earlier):
            break
        group.append(op)
        waiting.remove(op)
        if not waiting:
            closed = len(group)
        waiting.update(use.operation for use in op.results[0].uses)
    return group[:closed]
