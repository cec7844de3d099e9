"""Groups kernels that can run as one loop nest, with their intermediate values in registers."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.pd_kernel import FusedOp, KernelOp
from xpir.dialects.types import LOW_FLOATS, Tensor, tensor_of, type_of
from xpir.passes.base import Parameters, Pass

HEADS = (
    *(pd_op.Conv2dOp, pd_op.DepthwiseConv2dOp, pd_op.MatmulOp, pd_op.LinearV2Op),
    *(pd_op.Pool2dOp, pd_op.SoftmaxOp, pd_op.LayerNormOp, pd_op.Conv2dTransposeOp),
)
"""The ops that can only come first in a group."""

ELEMENTWISE = (
    *(pd_op.AddOp, pd_op.SubtractOp, pd_op.MultiplyOp, pd_op.DivideOp, pd_op.MaximumOp),
    *(pd_op.MinimumOp, pd_op.CastOp, pd_op.ScaleOp, pd_op.ClipOp, pd_op.AbsOp, pd_op.SquareOp),
    *(pd_op.SqrtOp, pd_op.RsqrtOp, pd_op.ExpOp, pd_op.TanhOp, pd_op.SigmoidOp, pd_op.SiluOp),
    *(pd_op.SwishOp, pd_op.GeluOp, pd_op.ReluOp, pd_op.Relu6Op, pd_op.LeakyReluOp, pd_op.PreluOp),
    *(pd_op.HardsigmoidOp, pd_op.HardswishOp, pd_op.BatchNormOp),
    pd_op.FakeQuantizeMovingAverageAbsMaxOp,
    pd_op.FakeQuantizeDequantizeMovingAverageAbsMaxOp,
)

_HEADS, _ELEMENTWISE = ({op.name for op in ops} for ops in (HEADS, ELEMENTWISE))
_FLOATS = LOW_FLOATS | {"float32"}
_LONGEST = 32


@dataclass(frozen=True)
class FuseKernelsPass(Pass):
    """Fuses elementwise kernels with each other, and with the kernel that feeds them."""

    name = "fuse-kernels"

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        ops = list(module.ops)
        updated = {op.parameter_name for op in ops if isinstance(op, builtin.SetParameterOp)}
        weights = [op for op in ops if isinstance(op, builtin.ParameterOp)]
        _fuse(module.body.block, {op.out for op in weights if op.parameter_name not in updated})


def _fuse(block: Block, constants: set[SSAValue]) -> None:
    """Leaves out work on constants, which is done only once anyway."""
    candidates: dict[Operation, int] = {}
    for position, op in enumerate(block.ops):
        if isinstance(op, KernelOp | builtin.ConstantOp) and constants.issuperset(op.operands):
            constants.update(op.results)
        elif isinstance(op, KernelOp) and _make_fusible(op):
            candidates[op] = position
        elif not isinstance(op, FusedOp):
            for region in op.regions:
                _fuse(region.block, constants)
    for op in list(candidates):
        if op in candidates:
            group = _group_from(op, candidates)
            for member in group:
                del candidates[member]
            FusedOp.around(group)


def _make_fusible(op: KernelOp) -> bool:
    """Whether it can join a group, which returns only one value."""
    if op.op_name.data not in _HEADS and op.op_name.data not in _ELEMENTWISE:
        return False
    source = op.source
    if isinstance(source, pd_op.BatchNormOp) and source.uses_batch_statistics:
        return False
    if isinstance(source, pd_op.FakeQuantizeMovingAverageAbsMaxOp):
        if not source.is_test:
            return False
        for old, new in source.overwrites():  # in inference it hands its state on unchanged
            new.replace_all_uses_with(old)
    if any(result.uses for result in op.results[1:]):
        return False
    fields = zip(op.operands, source.operand_fields(), strict=True)
    data = [op.results[0], *(value for value, field in fields if not field.stands_for_attribute)]
    return (
        all(isinstance(type_of(value), Tensor) for value in op.operands)
        and all(tensor_of(value).dtype in _FLOATS for value in data)
        and tensor_of(op.results[0]).rank > 0
    )


def _group_from(first: Operation, candidates: dict[Operation, int]) -> list[Operation]:
    """The longest run of users in which only the last result is needed outside."""
    group, closed = [first], 1
    shape = tensor_of(first.results[0]).shape
    waiting = {use.operation for use in first.results[0].uses}
    while waiting and len(group) < _LONGEST and all(op in candidates for op in waiting):
        op = min(waiting, key=candidates.__getitem__)
        if not _can_follow(op, group) or tensor_of(op.results[0]).shape != shape:
            break
        group.append(op)
        waiting.remove(op)
        if not waiting:
            closed = len(group)
        waiting.update(use.operation for use in op.results[0].uses)
    return group[:closed]


def _can_follow(op: Operation, group: list[Operation]) -> bool:
    assert isinstance(op, KernelOp)
    if op.op_name.data not in _ELEMENTWISE:
        return False
    # What an op takes as a parameter is prepared before the loop, so it cannot come from inside.
    return isinstance(op.source, pd_op.BinaryOp) or all(
        value.owner not in group for value in op.operands[1:]
    )
