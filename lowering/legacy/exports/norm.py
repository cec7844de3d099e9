from collections.abc import Sequence

from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.shapes import image_layout
from xpir.lowering.legacy.export import Draft, Export, exports
from xpir.lowering.paddle.expansions import interpolate, unsynchronized


def _with_image_layout(
    op: pd_op.BatchNormOp | pd_op.GroupNormOp | pd_op.InterpolateOp, out: Export
) -> Draft:
    """They name their layout as for an image, whatever the rank."""
    return out.draft(op).set(data_layout=image_layout(op.data_format))


@exports(pd_op.BatchNormOp, pd_op.SyncBatchNormOp)
def batch_norm(op: pd_op.BatchNormOp, out: Export) -> Sequence[SSAValue] | None:
    if isinstance(op, pd_op.SyncBatchNormOp) and (plain := unsynchronized(op, out)):
        return plain.results
    reserve = (
        None
        if op.is_test and not (op.uses_batch_statistics or op.reserve_space.uses)
        else op.reserve_space
    )
    return _with_image_layout(op, out).writes_results(op, ReserveSpace=reserve)


@exports(pd_op.GroupNormOp)
def group_norm(op: pd_op.GroupNormOp, out: Export) -> None:
    _with_image_layout(op, out).writes_results(op)


@exports(*pd_op.InterpolateOp.__subclasses__())
def resize(op: pd_op.InterpolateOp, out: Export) -> SSAValue | None:
    return interpolate(op, out) or _with_image_layout(op, out).writes_results(op)
