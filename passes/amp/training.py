"""Mixed-precision training. The forward pass is cast by `auto-cast`'s patterns."""

from __future__ import annotations

import math
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from xpir.dialects import builtin, pd_op
from xpir.dialects.core import discardable
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import LOW_FLOATS, DType, Tensor, tensor_of, type_of
from xpir.errors import XpirError, blaming
from xpir.passes.amp import master_weights
from xpir.passes.amp.auto_cast import (
    CastingPass,
    CastOperands,
    FollowOperands,
    KeepOperandTypes,
    is_auto_cast,
    low_parameters,
    store_low,
)
from xpir.passes.amp.casting import Caster, dtypes_of
from xpir.passes.amp.loss_scaling import LossScaling, Slot, any_overflow, skip_step_if
from xpir.passes.amp.overflow import ConstantRanges
from xpir.passes.core.base import Parameters, Pattern, Rewriter, apply_patterns
from xpir.passes.training import recompute
from xpir.passes.training.phases import UPDATES, Phases, ancestors, data_operands
from xpir.passes.training.state import State

_DEFAULT_SCALE = 2.0**15
_SUMS = pd_op.AddNOp | pd_op.AddOp
_NEEDS_FLOAT32 = pd_op.CheckFiniteAndUnscaleOp | pd_op.UpdateLossScalingOp | builtin.SetParameterOp


@dataclass(frozen=True)
class LowWeights:
    """The parameters that are stored low, and what follows for their optimizers."""

    names: set[str]
    dtype: DType
    master_grad: bool

    def is_taken_by(self, user: Operation, position: int) -> bool:
        """Whether an operand of the update is such a weight, or a gradient that stays low."""
        if isinstance(user, builtin.SetParameterOp):
            return user.parameter_name in self.names
        if not isinstance(user, pd_op.OptimizerOp):
            return False
        weight, name = user.param.owner, user.operand_fields()[position].name
        is_low = isinstance(weight, builtin.ParameterOp) and weight.parameter_name in self.names
        return is_low and (name == "param" or (name == "grad" and not self.master_grad))

    def gradient_dtype(self, gradient: SSAValue, uses: list[Slot]) -> DType:
        stays_low = all(self.is_taken_by(*use) for use in uses)
        return self.dtype if stays_low else tensor_of(gradient).dtype


@dataclass
class Only(RewritePattern):
    """Limits a pattern to some ops."""

    ops: Container[Operation]
    pattern: RewritePattern

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if op in self.ops:
            self.pattern.match_and_rewrite(op, rewriter)


@dataclass
class NoteArrivals(Pattern[PdOp]):
    """Remembers the operands that an op had before they were cast."""

    operands: dict[PdOp, dict[str, Any]] = field(default_factory=dict[PdOp, dict[str, Any]])

    def rewrite(self, op: PdOp, emit: Rewriter) -> None:
        names = (operand.name for operand in op.signature.operands)
        self.operands[op] = dict(zip(names, op.arguments(), strict=True))


@dataclass
class FollowForward(Pattern[pd_op.GradOp]):
    """A gradient op gets the options and the values of its forward op, and so the same type."""

    caster: Caster
    forward_of: dict[pd_op.GradOp, PdOp]
    arrivals: NoteArrivals

    def rewrite(self, op: pd_op.GradOp, emit: Rewriter) -> None:
        forward = self.forward_of[op]
        discardable.set_amp_options(op, *discardable.amp_options(forward))
        for position, operand in enumerate(op.operand_fields()):
            theirs = getattr(forward, op.sources[operand.name].name)
            if theirs and (dtypes := dtypes_of(theirs)) and not operand.stands_for_attribute:
                self.caster.feed(op, position, dtypes)
        op.refresh_types()
        for name, target in op.targets.items():
            primal = self.arrivals.operands[forward][target]
            if primal and dtypes_of(primal) == ["float32"]:
                self._widen(getattr(op, name), op)

    def _widen(self, gradient: SSAValue, op: Operation) -> None:
        """The gradient of a cast: what a float32 value gets from several ops is summed as such."""
        type = type_of(gradient)
        if gradient.uses and isinstance(type, Tensor) and type.dtype in LOW_FLOATS:
            wide = self.caster.cast_after(op, gradient, "float32")
            gradient.replace_uses_with_if(wide, lambda use: use.operation is not wide.owner)


@dataclass
class FollowGradients(Pattern[PdOp]):
    """The other ops of the backward pass, such as sums, run in the widest type that they get."""

    caster: Caster
    low: DType
    wide: Container[Operation]

    def rewrite(self, op: PdOp, emit: Rewriter) -> None:
        if is_auto_cast(op):
            given = {dtype for i in data_operands(op) for dtype in dtypes_of(op.operands[i])}
            low = given == {self.low} and self.low in op.low_kernels and discardable.amp_enabled(op)
            self.caster.run_in(op, self.low if low and op not in self.wide else "float32")


class RefreshTypes(Pattern[UPDATES]):
    def rewrite(self, op: PdOp, emit: Rewriter) -> None:
        op.refresh_types()


@dataclass(frozen=True)
class AmpPass(CastingPass):
    """Trains in float16 or bfloat16, with loss scaling, and at O2 with master weights."""

    name = "amp"

    loss_scale: float | None = None
    dynamic: bool | None = None
    incr_ratio: float = 2.0
    decr_ratio: float = 0.5
    incr_every_n_steps: int = 2000
    decr_every_n_nan_or_inf: int = 1
    master_grad: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        limits = {
            "loss_scale": (0, 3e38),
            "incr_ratio": (1, math.inf),
            "decr_ratio": (0, 1),
            "incr_every_n_steps": (0, 2**31),
            "decr_every_n_nan_or_inf": (0, 2**31),
        }
        for option, (least, most) in limits.items():
            if (value := getattr(self, option)) is not None and not least < value < most:
                rule = f"above {least}" + (f" and below {most}" if value > least else "")
                raise XpirError(f"{self.name}: option '{option}' must be {rule}, not {value}")

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        with blaming(self.name):
            # The copies are made again afterwards, which gives them their originals' types.
            recomputed = recompute.undo(module)
            master_weights.unmerge_optimizers(module)
            self._mark_float32_ops(module, ranges := ConstantRanges(parameters))
            state = State(module, parameters)
            names = set[str]()
            if self.level == "O2":
                names = self._add_master_weights(module, state, ranges)
            low, phases = LowWeights(names, self.dtype, self.master_grad), Phases.of(module)
            overflowed, checked = self._scale(module, phases, state, low)
            if self.level != "O0":
                self._cast(module, parameters, phases, low, checked)
            if overflowed is not None:
                skip_step_if(module, overflowed)
            if recomputed:
                recompute.recompute(module)

    def _add_master_weights(
        self, module: ModuleOp, state: State, ranges: ConstantRanges
    ) -> set[str]:
        """Returns the names of the parameters to store low. Only the forward pass has a say."""
        phases, trained = Phases.of(module), master_weights.trained_weights(module)
        later = phases.backward | phases.update | phases.forward_of.keys()
        ignored = {op for op in later if not isinstance(op, _NEEDS_FLOAT32)} | trained.keys()
        names = low_parameters(module, self.policy(), ranges, ignored)
        for store, step in trained.items():
            if store.parameter_name in names:
                master_weights.add_master_weight(step, state, phases.update)
        return names

    def _scale(
        self, module: ModuleOp, phases: Phases, state: State, low: LowWeights
    ) -> tuple[SSAValue | None, dict[Operation, DType]]:
        """Returns whether a step overflowed, and the type that each new op is to check."""
        if checks := [op for op in module.ops if isinstance(op, pd_op.CheckFiniteAndUnscaleOp)]:
            if self.loss_scale is not None or self.dynamic is not None:
                raise XpirError(
                    "the program scales its loss already; leave out 'loss_scale' and 'dynamic'"
                )
            return any_overflow(checks), {}
        by_default = self.dtype == "float16" and self.level != "O0"
        dynamic = by_default if self.dynamic is None else self.dynamic
        scale = self.loss_scale or (_DEFAULT_SCALE if by_default or dynamic else 1)
        if scale == 1 and not dynamic:
            return None, {}
        options = pd_op.UpdateLossScalingOp.signature.attributes
        schedule = {option.name: getattr(self, option.name) for option in options}
        return LossScaling(scale, schedule if dynamic else None).insert(
            module, phases, state, low.gradient_dtype
        )

    def _cast(
        self,
        module: ModuleOp,
        parameters: Parameters,
        phases: Phases,
        low: LowWeights,
        checked: dict[Operation, DType],
    ) -> None:
        caster = Caster()
        keep = KeepOperandTypes(caster, module, also=set(filter(is_auto_cast, phases.update)))
        for op in phases.forward_of:
            del keep.original[op]
        for op, dtypes in keep.original.items():
            for position in range(len(dtypes)):
                if low.is_taken_by(op, position):
                    dtypes[position] = [self.dtype]
            if op in checked:
                dtypes[0] = [checked[op]] * len(dtypes[0])
        store_low(module, parameters, low.names, self.dtype)

        feeding = ancestors(op for op in phases.backward if isinstance(op, pd_op.GradOp))
        last_sums = {op for op in phases.backward - feeding if isinstance(op, _SUMS)}
        forward = set(module.walk()) - phases.backward - keep.original.keys()
        arrivals = NoteArrivals()
        apply_patterns(
            module,
            Only(set(phases.forward_of.values()), arrivals),
            keep,
            RefreshTypes(),
            FollowOperands(caster),
            Only(forward, CastOperands(caster, self.policy())),
            Only(phases.forward_of, FollowForward(caster, phases.forward_of, arrivals)),
            Only(
                phases.backward,
                FollowGradients(caster, self.dtype, last_sums if self.master_grad else ()),
            ),
            once=True,
        )
