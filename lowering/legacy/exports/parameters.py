from xdsl.ir import SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.types import tensor_of
from xpir.lowering.legacy.export import workaround


@workaround(builtin.ParameterOp)
def empty_weight(op: builtin.ParameterOp, emit: Emitter) -> SSAValue | None:
    """`paddle.jit.load` fails on an empty stored tensor, such as an RNN's dropout state."""
    type = tensor_of(op.out)
    if 0 not in type.shape or any(
        isinstance(each, builtin.SetParameterOp) and each.parameter_name == op.parameter_name
        for each in op.get_toplevel_object().walk()
    ):
        return None
    return emit(pd_op.FullOp, shape=type.shape, value=0, dtype=type.dtype)
