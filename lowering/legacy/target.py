"""What a `.pdmodel` can express: the ops of Paddle 2.6."""

from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.op import PdOp
from xpir.lowering.legacy import exports, onednn, rules  # noqa: F401  (they register themselves)
from xpir.lowering.legacy.computed_ints import fit_computed_ints
from xpir.lowering.legacy.draft import Draft
from xpir.lowering.legacy.export import WORKAROUNDS, spell
from xpir.lowering.legacy.exports.sequence import restore_lods
from xpir.lowering.paddle.in_place import protect_values
from xpir.lowering.paddle.indices import NEGATIVE_INDICES
from xpir.lowering.paddle.target import PaddleTarget, rewrites_for
from xpir.passes.core.base import Parameters
from xpir.passes.decompose.rewriting import Rewrite
from xpir.passes.quantize.zero_points import shift_around_quantizers

STRUCTURE = (
    *(builtin.CombineOp, builtin.SplitOp, builtin.SliceOp, builtin.ShadowOutputOp),
    *(builtin.ParameterOp, builtin.SetParameterOp, pd_op.DataOp, pd_op.FetchOp),
    *(pd_op.IfOp, pd_op.WhileOp, pd_op.YieldOp, pd_op.CreateArrayOp, pd_op.OpaqueOp),
)
"""The ops that become a program's variables and blocks, and so have no spelling."""


def _with_values(op: Operation) -> tuple[object, ...]:
    return op, *op.operands, *op.results


class PdmodelTarget(PaddleTarget):
    suffix = ".pdmodel"
    title = "a .pdmodel"
    advice = "save as .json or .mlir"
    opaque_format = "legacy"
    before_3_3 = True

    def __init__(self) -> None:
        self._drafts: dict[tuple[object, ...], Draft] = {}

    def spelling(self, op: Operation) -> Draft:
        """Checking an op spells it, and the writer takes that if the op has the same values."""
        return self._drafts.pop(_with_values(op), None) or spell(op)

    def prepare(self, module: ModuleOp, parameters: Parameters) -> None:
        restore_lods(module)
        shift_around_quantizers(module)

    def workarounds(self, op: Operation) -> Iterator[Rewrite]:
        yield from super().workarounds(op)
        yield from rewrites_for(op, NEGATIVE_INDICES)
        yield from onednn.workarounds(op)
        yield from WORKAROUNDS.get(type(op), ())
        if isinstance(op, PdOp) and op.operands:
            yield fit_computed_ints

    def check(self, op: Operation) -> None:
        if not isinstance(op, STRUCTURE):
            self._drafts[_with_values(op)] = spell(op)

    def finish(self, module: ModuleOp, parameters: Parameters) -> None:
        protect_values(module, regions_share=False)
