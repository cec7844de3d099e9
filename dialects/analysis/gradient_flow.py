"""Which values a gradient can flow through."""

from collections import deque
from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Operation, SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.modules import ops_in
from xpir.dialects.core.op import values_read
from xpir.dialects.core.types import holds_floats

STOP_GRADIENT = "stop_gradient"
"""A unit attribute on an op through whose results no gradient flows."""


def stop_gradient(op: Operation) -> None:
    op.attributes[STOP_GRADIENT] = UnitAttr()


def _gradient_flow(module: ModuleOp) -> Iterator[tuple[Operation, bool, set[SSAValue]]]:
    """Each op, whether a gradient could flow through it, and the values found so far."""
    found: set[SSAValue] = set()
    for op in ops_in(module):
        if isinstance(op, builtin.ParameterOp):
            reached = op.trainable
        else:
            reached = isinstance(op, pd_op.DataOp) or not found.isdisjoint(values_read(op))
        arguments = [argument for region in op.regions for argument in region.block.args]
        floats = [value for value in (*op.results, *arguments) if holds_floats(value)]
        if reached and STOP_GRADIENT not in op.attributes:
            found.update(floats)
        yield op, reached and bool(floats), found


def differentiable_values(module: ModuleOp) -> set[SSAValue]:
    """The values that Paddle would give `stop_gradient = False`."""
    last = deque(_gradient_flow(module), maxlen=1)
    return last[0][2] if last else set()


def drop_implied_stop_gradients(module: ModuleOp) -> None:
    """Paddle's files flag every value; only the ops where a gradient does stop keep the flag."""
    for op, reached, _ in _gradient_flow(module):
        if not reached:
            op.attributes.pop(STOP_GRADIENT, None)
