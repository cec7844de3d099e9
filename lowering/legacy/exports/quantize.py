from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.pd_op.quantize import largest_level
from xpir.formats.refusal import Inexpressible
from xpir.lowering.legacy.export import Export, exports
from xpir.lowering.paddle.expansions import dequantized


@exports(pd_op.QuantizeLinearOp, pd_op.DequantizeLinearOp)
def linear(op: pd_op.LinearQuantizationOp, out: Export) -> SSAValue | None:
    top = largest_level(op.bit_length)
    if (op.qmin, op.qmax) == (-top - 1, top):
        return out.mapped(op, "qmin", "qmax")
    if isinstance(op, pd_op.DequantizeLinearOp):
        return dequantized(op, out)
    raise Inexpressible("it has no 'qmin' and 'qmax' but those that 'bit_length' implies")


@exports(pd_op.WeightOnlyLinearOp)
def weight_only_linear(op: pd_op.WeightOnlyLinearOp, out: Export) -> None:
    if op.group_size != -1:
        raise Inexpressible("it has no 'group_size'")
    out.mapped(op, "group_size")
