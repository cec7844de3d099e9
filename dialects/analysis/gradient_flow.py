"""Which values a gradient can flow through."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Operation, SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.modules import ops_in
from xpir.dialects.core.op import values_read
from xpir.dialects.core.types import holds_floats

STOP_GRADIENT = "stop_gradient"
"""A unit attribute on an op through whose results no gradient flows."""
_UNIT = UnitAttr()


def stop_gradient(op: Operation) -> None:
    op.attributes[STOP_GRADIENT] = _UNIT


def _gradient_flow(module: ModuleOp) -> tuple[set[SSAValue], list[Operation]]:
    """The values that a gradient flows through, and the ops that stop one where none flows."""
    found: set[SSAValue] = set()
    needless: list[Operation] = []
    for op in ops_in(module):
        if isinstance(op, builtin.ParameterOp):
            reached = op.trainable
        else:
            reached = not found.isdisjoint(values_read(op)) or isinstance(op, pd_op.DataOp)
        floats = filter(holds_floats, _values_defined(op) if reached else ())
        if STOP_GRADIENT not in op.attributes:
            found.update(floats)
        elif next(floats, None) is None:
            needless.append(op)
    return found, needless


def _values_defined(op: Operation) -> Sequence[SSAValue]:
    if not op.regions:
        return op.results
    return [*op.results, *(argument for region in op.regions for argument in region.block.args)]


def differentiable_values(module: ModuleOp) -> set[SSAValue]:
    """The values that Paddle would give `stop_gradient = False`."""
    return _gradient_flow(module)[0]


def drop_implied_stop_gradients(module: ModuleOp) -> None:
    """Paddle's files flag every value; only the ops where a gradient does stop keep the flag."""
    for op in _gradient_flow(module)[1]:
        del op.attributes[STOP_GRADIENT]
