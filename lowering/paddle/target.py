"""What legalizing for either of Paddle's formats has in common."""

from collections.abc import Iterator, Mapping
from functools import cache

from xdsl.ir import Operation

from xpir.dialects import pd_op
from xpir.dialects.core.op import PdOp
from xpir.dialects.pd_op.gradients.base import GradOp, forward_class
from xpir.lowering.legalize import Target
from xpir.lowering.paddle.complex_kernels import lacks_complex_kernel, without_complex_kernel
from xpir.lowering.paddle.front_axes import count_axes_from_the_front, has_axes
from xpir.lowering.paddle.gradients import reject_gather_gradient, reject_wrong_gradient
from xpir.lowering.paddle.older import BEFORE_3_3, nothing
from xpir.lowering.paddle.workarounds import EVERY_PADDLE
from xpir.passes.decompose.rewriting import Rewrite


class PaddleTarget(Target):
    version = 0
    """That of the JSON; 0 stands for Paddle 2.6."""
    before_3_3: bool

    def workarounds(self, op: Operation) -> Iterator[Rewrite]:
        if not isinstance(op, PdOp):
            return
        if has_axes(forward_class(op)):
            yield count_axes_from_the_front
        if isinstance(op, GradOp):
            yield reject_wrong_gradient
        if isinstance(op, pd_op.GatherGradOp) and self.version < 2:
            yield reject_gather_gradient
        if lacks_complex_kernel(op, self.version):
            yield without_complex_kernel
        yield from rewrites_for(op, EVERY_PADDLE)
        if self.before_3_3:
            yield nothing
            yield from rewrites_for(op, BEFORE_3_3)


def rewrites_for(op: Operation, table: Mapping[type[PdOp], Rewrite]) -> list[Rewrite]:
    """Those for the op's class, then those for its base classes."""
    return [table[base] for base in _op_bases(type(op)) if base in table]


@cache
def _op_bases(op_class: type[Operation]) -> list[type[PdOp]]:
    return [base for base in op_class.__mro__ if issubclass(base, PdOp)]
