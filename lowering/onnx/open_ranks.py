"""Fixes the rank of outputs where Paddle squeezes an axis only if its size turns out to be 1."""

import warnings
from contextlib import suppress

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from xpir.dialects import pd_op
from xpir.dialects.analysis.queries import inputs
from xpir.dialects.analysis.sizes import SymbolicSizes
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.locations import describe
from xpir.dialects.core.op import constant_value
from xpir.dialects.core.types import InvalidOp, is_static, tensor_of, to_paddle_shape
from xpir.errors import XpirWarning
from xpir.passes.simplify.infer_types import infer_types

_KEEP_RANK = (pd_op.ScaleOp, pd_op.CastOp, pd_op.AssignOp, pd_op.FetchOp)


def settle_open_ranks(module: ModuleOp) -> None:
    """An ONNX output has one rank, so it gets the one that it has on the model's usual inputs.

    An axis stays if its size there is not 1, or is computed from an input's free size, as that of a
    feature map is. Any other is squeezed, and the engine stops if its size is not 1.
    """
    if not (
        squeezes := [op for op in module.ops if isinstance(op, pd_op.SqueezeOp) and _is_open(op)]
    ):
        return
    usual = module.clone()
    twins = dict(zip(module.ops, usual.ops, strict=True))
    for op in inputs(usual).values():
        op.shape = tuple(to_paddle_shape(op.usual_shape))
    with suppress(InvalidOp):  # a legacy file may declare sizes that its own ops do not take
        infer_types(usual, {})
    sizes = SymbolicSizes.of(usual, nonempty_inputs=True)
    fed = {size for op in inputs(usual).values() for size in sizes.shape(op.out)}
    for op in squeezes:
        shape, named = sizes.shape(twins[op].operands[0]), constant_value(op.axis) or ()
        ones = [
            a for a in named if shape[a] == 1 or (not isinstance(shape[a], int) and shape[a] in fed)
        ]
        if len(ones) < len(named):
            _squeeze_only(op, ones)


def _is_open(op: pd_op.SqueezeOp) -> bool:
    shape, named = tensor_of(op.x).shape, constant_value(op.axis) or ()
    is_dynamic = bool(shape) and is_static(*named) and not is_static(*(shape[a] for a in named))
    return is_dynamic and _is_only_fetched(op.out)


def _is_only_fetched(value: SSAValue) -> bool:
    users = [use.operation for use in value.uses]
    return all(isinstance(op, _KEEP_RANK) and _is_only_fetched(op.out) for op in users)


def _squeeze_only(op: pd_op.SqueezeOp, axes: list[int]) -> None:
    message = (
        f"{describe(op)} drops axes only where their size turns out to be 1, but an ONNX output "
        "has one rank, so it keeps them; to have them dropped, fix the sizes with set-input-shapes"
    )
    warnings.warn(message, XpirWarning, stacklevel=1)
    pending = [use.operation for use in op.out.uses]
    Rewriter.replace_op(op, [], [Emitter.before(op)(pd_op.SqueezeOp, op.x, axes) if axes else op.x])
    while pending:
        user = pending.pop()
        assert isinstance(user, _KEEP_RANK)
        user.refresh_types()
        pending += [use.operation for use in user.out.uses]
