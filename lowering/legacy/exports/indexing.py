from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.lowering.legacy.bounds import legacy_ends
from xpir.lowering.legacy.export import Export, constants, exports


def _infer_flags(*bounds: SSAValue, count: int) -> list[int]:
    """They tell shape inference whether the bounds in the attributes are the real ones."""
    return [1 if all(constants(each) is not None for each in bounds) else -1] * count


@exports(pd_op.SliceOp)
def sliced(op: pd_op.SliceOp, out: Export) -> None:
    flags = _infer_flags(op.starts, op.ends, count=len(op.axes))
    out.mapped(op, infer_flags=flags if -1 in flags else op.infer_flags or flags)


@exports(pd_op.StridedSliceOp)
def strided_slice(op: pd_op.StridedSliceOp, out: Export) -> None:
    ends = legacy_ends(out, op.x, op.axes, op.starts, op.ends, op.strides)
    flags = _infer_flags(op.starts, ends, op.strides, count=len(op.axes))
    out.draft(op, ends=ends).set(infer_flags=flags).writes_results(op)
