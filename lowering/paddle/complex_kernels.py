"""The ops that older releases of Paddle cannot run on complex numbers."""

from functools import cache

from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import COMPLEX, tensor_of, tensors_in, type_of
from xpir.dialects.pd_op.gradients.base import forward_class
from xpir.lowering.legalize import IllegalOp

_ARRIVALS: dict[int, tuple[type[PdOp], ...]] = {
    1: (
        *(pd_op.CrossOp, pd_op.DetOp, pd_op.EyeOp, pd_op.InverseOp, pd_op.QrOp),
        *(pd_op.FlattenOp, pd_op.GatherOp, pd_op.SlogdetOp, pd_op.TriangularSolveOp),
    ),
    2: (pd_op.MatrixPowerOp, pd_op.SvdOp, pd_op.WhereOp),
    3: (pd_op.LuOp, pd_op.LuSolveOp, pd_op.LuUnpackOp),
}
"""By the version of the JSON whose release first had a complex kernel, and one for the gradient."""


@cache
def _arrives_later(op_class: type[PdOp], version: int) -> bool:
    return any(issubclass(op_class, ops) for first, ops in _ARRIVALS.items() if first > version)


def lacks_complex_kernel(op: PdOp, version: int) -> bool:
    return _arrives_later(forward_class(op), version) and any(
        tensor.dtype in COMPLEX for value in op.results for tensor in tensors_in(type_of(value))
    )


def without_complex_kernel(op: PdOp, emit: Emitter) -> SSAValue:
    """An op that only moves elements moves each part by itself."""
    if not isinstance(op, pd_op.FlattenOp | pd_op.GatherOp | pd_op.WhereOp):
        raise IllegalOp("it takes no complex numbers")

    def moved(part: type[PdOp]) -> SSAValue:
        operands = (emit(part, v) if tensor_of(v).dtype in COMPLEX else v for v in op.operands)
        return emit(type(op), *operands, **op.attribute_values())

    return emit(pd_op.ComplexOp, moved(pd_op.RealOp), moved(pd_op.ImagOp))
