"""A `pylayer` is a layer with a gradient of its own, which is Python code and not in the file."""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, SSAValue

from xpir.dialects import pd_op
from xpir.dialects.analysis.gradient_flow import STOP_GRADIENT, stop_gradient
from xpir.dialects.core.discardable import CUSTOM_GRADIENT
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.types import Tensor, holds_floats, type_of


def inline_pylayer(
    block: Block, emit: Emitter, forward: Callable[[], Sequence[SSAValue]], stops: Sequence[bool]
) -> list[SSAValue]:
    """Adds the forward ops to `block`, and a marked copy of each result, which autodiff refuses.

    `stops` says for each result whether no gradient flows through it anyway.
    """
    previous = block.last_op
    results = list(forward())
    op = previous.next_op if previous else block.first_op
    while op is not None:
        # What stops a gradient in here did not stop the layer's own.
        for inner in op.walk():
            inner.attributes.pop(STOP_GRADIENT, None)
        op = op.next_op
    for index, value in enumerate(results):
        if isinstance(type_of(value), Tensor) and holds_floats(value):
            copy = emit.op(pd_op.AssignOp, value)
            copy.attributes[CUSTOM_GRADIENT] = UnitAttr()
            if index < len(stops) and stops[index]:
                stop_gradient(copy)
            results[index] = copy.out
    return results
