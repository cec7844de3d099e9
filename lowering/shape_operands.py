"""Lets values die that a gradient reads only for their shape."""

from xdsl.ir import Operation

from xpir.dialects import pd_op
from xpir.dialects.core.modules import ops_in
from xpir.dialects.core.types import Shape, is_static, tensor_of
from xpir.dialects.pd_kernel import KernelOp

_SUMS = frozenset({pd_op.AddGradOp.name, pd_op.SubtractGradOp.name})


def release_shape_operands(root: Operation) -> None:
    """Where a term of a sum has the shape of the sum's gradient, that stands in for it.

    A layer's product then need not be kept until the backward pass, and fuses with its bias.
    """
    for op in ops_in(root):
        if isinstance(op, KernelOp) and op.op_name.data in _SUMS:
            x, y, g = op.operands
            for position, (term, other) in enumerate([(x, y), (y, x)]):
                if term.type == g.type and _covers(tensor_of(term).shape, tensor_of(other).shape):
                    op.operands[position] = g


def _covers(shape: Shape, other: Shape) -> bool:
    """Whether broadcasting with `other` never changes `shape`."""
    pairs = zip(reversed(shape), reversed(other), strict=False)
    return all((is_static(a) and a != 1) or (is_static(b) and b == 1) for a, b in pairs)
