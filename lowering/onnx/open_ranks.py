"""Fixes the rank of outputs where Paddle squeezes an axis only if its size turns out to be 1."""

import warnings
from contextlib import suppress

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from xpir.dialects import pd_op
from xpir.dialects.analysis.queries import inputs
from xpir.dialects.analysis.sizes import SymbolicSizes
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.locations import describe
from xpir.dialects.core.op import constant_value
from xpir.dialects.core.types import DYNAMIC, InvalidOp, is_static, tensor_of
from xpir.errors import XpirWarning
from xpir.passes.simplify.infer_types import infer_types

_KEEP_RANK = (pd_op.ScaleOp, pd_op.CastOp, pd_op.AssignOp, pd_op.FetchOp)
_FREE_SIZE = 96
"""What stands for a size that the model does not declare."""


def settle_open_ranks(module: ModuleOp) -> None:
    """An ONNX output has one rank, so it gets the one that it has on the model's usual inputs.

    An axis is squeezed if its size there is 1, or is an input's own free size; the engine stops
    where that is not 1. Any other stays, as those of a feature map do.
    """
    squeezes = [op for op in module.ops if isinstance(op, pd_op.SqueezeOp) and _is_open(op)]
    if not squeezes:
        return
    sizes = SymbolicSizes.of(module, nonempty_inputs=True)
    fed = {
        size
        for op in inputs(module).values()
        for size, usual in zip(sizes.shape(op.out), op.usual_shape, strict=True)
        if not is_static(usual)
    }
    twins = _on_usual_inputs(module)
    for op in squeezes:
        named, usual = constant_value(op.axis) or (), tensor_of(twins[op].operands[0]).shape
        ones = [a for a in named if usual[a] in (1, DYNAMIC) or sizes.shape(op.x)[a] in fed]
        if len(ones) < len(named):
            _squeeze_only(op, ones)


def _on_usual_inputs(module: ModuleOp) -> dict[Operation, Operation]:
    """For each op, a copy that is typed for the declared input sizes."""
    copy = module.clone()
    twins = dict(zip(module.ops, copy.ops, strict=True))
    for op in inputs(copy).values():
        op.shape = tuple(size if is_static(size) else _FREE_SIZE for size in op.usual_shape)
    with suppress(InvalidOp):  # the sizes then stay dynamic from that op on
        infer_types(copy, {})
    return twins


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
