"""The one pass that makes a model clean for inference."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.rewriter import Rewriter

from xpir.dialects import builtin
from xpir.dialects.analysis.gradient_flow import STOP_GRADIENT
from xpir.dialects.analysis.queries import is_lowered, parameter_ops
from xpir.dialects.core.modules import ops_in
from xpir.errors import XpirError
from xpir.passes.core.base import Parameters, Pass
from xpir.passes.fuse.fold_into_layers import fold_into_layers
from xpir.passes.simplify.canonicalize import canonicalize
from xpir.passes.simplify.cse import merge_repeats
from xpir.passes.simplify.dce import remove_dead_ops
from xpir.passes.simplify.fold_constants import fold_constants
from xpir.passes.simplify.fold_shapes import fold_shapes
from xpir.passes.simplify.infer_types import infer_types
from xpir.passes.simplify.inline import inline_programs

_MAX_ROUNDS = 4
_GROWTH = 1 << 20
"""Up to this many bytes, a table such as a detector's anchors is stored and not computed."""


def simplify(module: ModuleOp, parameters: Parameters) -> None:
    inline_programs(module)
    for op in ops_in(module):
        op.attributes.pop(STOP_GRADIENT, None)
    _drop_unread_updates(module)
    canonicalize(module)
    for _ in range(_MAX_ROUNDS):  # constants make sizes static, and static sizes make constants
        infer_types(module, parameters)
        before = set(ops_in(module))
        fold_shapes(module)
        has_new_shapes = before != set(ops_in(module))
        fold_constants(module, parameters, _GROWTH)
        if before == (after := set(ops_in(module))):
            break
        canonicalize(module)
        # A new weight says nothing about any size.
        has_new_literals = any(not isinstance(op, builtin.ParameterOp) for op in after - before)
        if not (has_new_shapes or has_new_literals or after - set(ops_in(module))):
            break
    fold_into_layers(module, parameters)
    merge_repeats(module)
    remove_dead_ops(module)


def _drop_unread_updates(module: ModuleOp) -> None:
    """Quantizers store the scales that they find, though no run reads them."""
    read = {op.parameter_name for op in parameter_ops(module) if op.out.uses}
    for op in module.ops:
        if isinstance(op, builtin.SetParameterOp) and op.parameter_name not in read:
            Rewriter.erase_op(op)


@dataclass(frozen=True)
class SimplifyPass(Pass):
    """Makes a model clean for inference: folds constants, shapes, norms and scales."""

    name = "simplify"

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        if is_lowered(module):
            raise XpirError(f"{self.name}: put it before lower-to-kernel")
        simplify(module, parameters)
