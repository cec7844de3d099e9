"""What becomes of a program in mixed precision when an engine folds its batch norms."""

from collections.abc import Iterator

import numpy as np
from xdsl.ir import Operation

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.types import Array
from xpir.passes.core.value_names import computing_ops
from xpir.passes.fuse.fold_into_layers import FoldIntoConvPass
from xpir.program import Program

_FOLDS = pd_op.BatchNormOp | pd_op.AffineChannelOp | pd_op.ScaleOp | pd_op.MultiplyOp


def deployed_forms(program: Program) -> list[Program]:
    """The program folded, if anything folds, and as it is."""
    return [_folded(program), program] if _may_fold(program) else [program]


def folded_filters(wide: Program, low: Program) -> dict[Operation, Array]:
    """For convolutions of `wide`, a filter with the rounding errors that folding gives it in `low`.

    The gain that was folded in is divided out again, so that the batch norm can still follow.
    """
    if not _may_fold(wide):
        return {}
    sides = [list(_filters(each)) for each in (wide, _folded(wide), _folded(low))]
    if len({len(side) for side in sides}) > 1:  # folding dropped a convolution that nothing uses
        return {}
    found: dict[Operation, Array] = {}
    for (op, plain), (_, exact), (_, held) in zip(*sides, strict=True):
        if plain is not None and exact is not None and held is not None:
            ratio = np.divide(held, exact, np.ones_like(exact), where=exact != 0)
            found[op] = plain * ratio
            found[op].flags.writeable = False  # so that kernels pack it once
    return found


def _folded(program: Program) -> Program:
    return program.apply(FoldIntoConvPass(low_precision=True))


def _may_fold(program: Program) -> bool:
    """Whether a convolution is followed by something that scales it, perhaps after a bias."""
    users = [user for op, _ in _filters(program) for user in _users(op)]
    users += [later for user in users if isinstance(user, pd_op.AddOp) for later in _users(user)]
    return any(isinstance(user, _FOLDS) for user in users)


def _users(op: Operation) -> list[Operation]:
    return [use.operation for use in op.results[0].uses]


def _filters(program: Program) -> Iterator[tuple[Operation, Array | None]]:
    for op, _ in computing_ops(program.module):
        if isinstance(op, pd_op.ConvOp | pd_op.TransposedOp):
            weight = op.operands[1].owner
            name = weight.parameter_name if isinstance(weight, builtin.ParameterOp) else ""
            array = program.parameters.get(name)
            yield op, None if array is None else np.asarray(array, np.float32)
