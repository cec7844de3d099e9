"""What becomes of a program in mixed precision when an engine folds its batch norms."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation, SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array, tensor_of
from xpir.interp.weights import frozen
from xpir.passes.core.constants import Constants, evaluate
from xpir.passes.fuse.fold_into_layers import FoldIntoConvPass, fold_after_convolutions
from xpir.program import Program

_FOLDS = pd_op.BatchNormOp | pd_op.AffineChannelOp | pd_op.ScaleOp | pd_op.MultiplyOp


class FoldedLayer(NamedTuple):
    """A convolution, once the low ops after it are folded into it."""

    filter: Array
    bias: Array | None
    """It is added to the rounded result."""
    absorbed: Mapping[Operation, int]
    """The ops that are gone, each with the position of the operand that it scaled or shifted."""


def deployed_forms(program: Program) -> list[Program]:
    """The program folded, if anything folds, and as it is."""
    if not _may_fold(program):
        return [program]
    return [program.apply(FoldIntoConvPass(low_precision=True)), program]


def folded_layers(
    low: Program, originals: Mapping[Operation, Operation]
) -> dict[Operation, FoldedLayer]:
    """The layers in which `low` folds something. They name ops by their `originals`."""
    if not _may_fold(low):
        return {}
    twins: dict[SSAValue, SSAValue] = {}
    folded, parameters = low.module.clone(twins), dict(low.parameters)
    kept = set(folded.walk())
    fold_after_convolutions(folded, parameters, low_precision=True)
    kept.intersection_update(folded.walk())
    before, after = list(_convolutions(low.module)), list(_convolutions(folded))
    if len(before) != len(after):  # folding dropped a convolution that nothing uses
        return {}
    constants, found = Constants(folded, parameters), dict[Operation, FoldedLayer]()
    for op, rebuilt in zip(before, after, strict=True):
        absorbed: dict[Operation, int] = {}
        value = op.results[0]
        while (use := value.get_unique_use()) and use.operation in originals:
            if twins[value := use.operation.results[0]].owner in kept:
                break
            if isinstance(use.operation, _FOLDS | pd_op.AddOp):  # the others only move values
                absorbed[originals[use.operation]] = use.index
        if absorbed and op in originals:
            adds = [u for u in _users(rebuilt) if isinstance(u, pd_op.AddOp) and u not in kept]
            bias = frozen(constants.stored(adds[0].y)) if adds else None
            filter = frozen(constants.stored(rebuilt.operands[1]))
            found[originals[op]] = FoldedLayer(filter, bias, absorbed)
    return found


def unscaled_filters(
    wide: Program, layers: Mapping[Operation, FoldedLayer]
) -> dict[SSAValue, Array]:
    """Each folded filter with its gain divided out again, which leaves its rounding errors."""
    constants, found = Constants(wide.module, wide.parameters), dict[SSAValue, Array]()
    for op, layer in layers.items():
        shapes = {tensor_of(each.results[0]).shape for each in (op, *layer.absorbed)}
        if isinstance(op, pd_op.ConvOp) and layer.bias is not None and len(shapes) == 1:
            zero, one = (_through(layer, constants, np.full_like(layer.bias, x)) for x in (0, _FAR))
            plain = constants.stored(op.filter)
            gain = ((one - zero) / _FAR).reshape(-1, *[1] * (plain.ndim - 1))
            found[op.filter] = np.divide(layer.filter, gain, np.array(plain), where=gain != 0)
    return found


_FAR = 2.0**20
"""Against so large a step, no shift spoils the digits of a gain."""


def _through(layer: FoldedLayer, constants: Constants, x: Array) -> Array:
    for op, position in layer.absorbed.items():
        assert isinstance(op, _FOLDS | pd_op.AddOp)
        operands = [x if n == position else constants.stored(v) for n, v in enumerate(op.operands)]
        x = evaluate(op, operands)[0]
    return x


def _may_fold(program: Program) -> bool:
    """Whether a convolution is followed by something that scales it, perhaps after a bias."""
    users = [user for op in _convolutions(program.module) for user in _users(op)]
    users += [later for user in users if isinstance(user, pd_op.AddOp) for later in _users(user)]
    return any(isinstance(user, _FOLDS) for user in users)


def _users(op: Operation) -> list[Operation]:
    return [use.operation for use in op.results[0].uses]


def _convolutions(module: Operation) -> Iterator[Operation]:
    return (op for op in module.walk() if isinstance(op, pd_op.ConvOp | pd_op.TransposedOp))
