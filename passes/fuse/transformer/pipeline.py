"""Applies the rules in the order in which they build on each other."""

from collections.abc import Collection
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from xpir.dialects import builtin
from xpir.dialects.analysis.queries import is_lowered
from xpir.dialects.core.types import DType
from xpir.errors import XpirError
from xpir.passes.core.base import Parameters, Pass, apply_patterns
from xpir.passes.core.rule import Rule
from xpir.passes.fuse.transformer.activations import Gelu, Silu, Swiglu
from xpir.passes.fuse.transformer.attention import (
    Attention,
    AttentionWithFilledScores,
    StableSoftmax,
)
from xpir.passes.fuse.transformer.formulas import FUSED_DTYPES, Shapes, SizedRule
from xpir.passes.fuse.transformer.grouped_heads import GroupedHeads
from xpir.passes.fuse.transformer.leftovers import EarlierSize, UnreadScores, UnreadShares
from xpir.passes.fuse.transformer.masks import BroadcastingWhere
from xpir.passes.fuse.transformer.norms import (
    FrozenBatchNorm,
    LayerNorm,
    NormScale,
    NormShift,
    RmsNorm,
)
from xpir.passes.fuse.transformer.projections import (
    GateAndUp,
    MergedWeights,
    ThreeProjections,
    TwoProjections,
)
from xpir.passes.fuse.transformer.rotary import Rotary, RotaryByPairs, RotaryOfQueriesAndKeys
from xpir.passes.simplify.canonicalize import canonicalize
from xpir.passes.simplify.cse import merge_repeats
from xpir.passes.simplify.dce import remove_dead_ops
from xpir.passes.simplify.inline import inline_programs

_STAGES: tuple[tuple[type[SizedRule], ...], ...] = (
    (BroadcastingWhere, StableSoftmax),
    (
        LayerNorm,
        RmsNorm,
        FrozenBatchNorm,
        Gelu,
        Silu,
        Rotary,
        RotaryByPairs,
        Attention,
        AttentionWithFilledScores,
    ),
    (NormScale, NormShift, Swiglu, GroupedHeads),
)


def fuse_layers(
    module: ModuleOp,
    parameters: Parameters,
    wanted: Collection[type[SizedRule]] | None = None,
    dtypes: frozenset[DType] = FUSED_DTYPES,
) -> None:
    """Puts one op in the place of each formula that a wanted rule finds, in a canonical program."""
    for stage in _STAGES:
        shapes = Shapes(module)
        rules = [rule(shapes, dtypes) for rule in stage if wanted is None or rule in wanted]
        if rules and _sweep(module, parameters, *rules):
            _sweep(module, parameters, UnreadShares())
            for leftover in (EarlierSize, UnreadScores):
                _sweep(module, parameters, leftover(Shapes(module)))
            canonicalize(module)


def _sweep(module: ModuleOp, parameters: Parameters, *rules: Rule) -> bool:
    """Dead ops go at once, since the next rules count the readers of a value."""
    changed = apply_patterns(module, *rules, parameters=parameters, once=True)
    if changed:
        remove_dead_ops(module, keep=builtin.ParameterOp)
    return changed


@dataclass(frozen=True)
class FuseTransformerPass(Pass):
    """Fuses norms, GELU, SwiGLU, rotary embedding and attention, and merges projections."""

    name = "fuse-transformer"

    projections: bool = True

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        if is_lowered(module):
            raise XpirError(f"{self.name}: put it before lower-to-kernel")
        inline_programs(module)
        canonicalize(module)
        merge_repeats(module)
        fuse_layers(module, parameters)
        merge_repeats(module)
        _sweep(module, parameters, RotaryOfQueriesAndKeys(Shapes(module)))
        if self.projections:
            _sweep(module, parameters, GateAndUp(MergedWeights()))
            merged = MergedWeights()
            _sweep(module, parameters, ThreeProjections(merged), TwoProjections(merged))
        remove_dead_ops(module)
