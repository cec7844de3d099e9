from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, fields
from typing import Literal, Self, TypeGuard

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue, Use
from xdsl.rewriter import Rewriter as IrRewriter
from xdsl.utils.arg_spec import ArgSpec

from xpir.dialects import builtin, pd_dist, pd_op
from xpir.dialects.analysis.queries import is_lowered, parameter_ops
from xpir.dialects.core import discardable
from xpir.dialects.core.emitter import Emitter, PdOpT
from xpir.dialects.core.modules import ops_in
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import DType, tensor_of, to_ir
from xpir.errors import XpirError, blaming, listing
from xpir.interp.rounding import from_storage, rounded
from xpir.passes.amp.casting import Caster, dtypes_of
from xpir.passes.amp.overflow import ConstantRanges
from xpir.passes.amp.policy import Policy
from xpir.passes.amp.regions import ops_touching
from xpir.passes.core.base import Parameters, Pass, Pattern, Rewriter, apply_patterns

_ANNOTATIONS = pd_dist.ShardTensorOp | pd_dist.ReshardOp
_TAKES_EXACT_WEIGHTS = pd_op.FetchOp | pd_op.OpaqueOp | pd_op.RunProgramOp
_FOLLOWS_OPERANDS = (
    pd_op.CastOp | builtin.CombineOp | builtin.SplitOp | builtin.SliceOp | _ANNOTATIONS
)


def is_auto_cast(op: Operation) -> TypeGuard[PdOp]:
    """Whether the policy picks the op's type."""
    casts = isinstance(op, PdOp) and op.auto_casts and not isinstance(op, _FOLLOWS_OPERANDS)
    return casts and bool(op.operands)


def overflowing_ops(module: ModuleOp, ranges: ConstantRanges, dtype: DType) -> set[PdOp]:
    """The ops that stay in float32, as the low type would turn a weight or a constant into inf."""
    ops = ops_in(module)
    if not any(ranges.has_overflowing(op, dtype) for op in ops):
        return set()
    return {op for op in ops if is_auto_cast(op) and ranges.reads_overflowing(op, dtype)}


def _keeps_types(op: Operation) -> bool:
    return not is_auto_cast(op) and not isinstance(op, _FOLLOWS_OPERANDS)


def cast_as_built(draft: PdOpT, policy: Policy | None, caster: Caster) -> PdOpT:
    """Replaces an op that was emitted with `result_types=()` by the op as auto-cast runs it.

    Its operands may so still be of mixed types. It must already carry its marks.
    """
    try:
        if policy and policy.level != "O0" and is_auto_cast(draft):
            caster.cast_operands(draft, policy.dtype_for(draft))
        op = type(draft).create(
            operands=draft.operands,
            result_types=[to_ir(type) for type in draft.infer_types()],
            properties=draft.properties,
            attributes=draft.attributes,
            regions=[draft.detach_region(region) for region in draft.regions],
        )
        Emitter.before(draft).insert(op)
    finally:
        IrRewriter.erase_op(draft)
    if isinstance(op, pd_op.CastOp):
        caster.adopt(op)
    return op


@dataclass
class FollowOperands(Pattern[_FOLLOWS_OPERANDS]):
    """Users' casts, vector ops and placements take whatever now arrives."""

    caster: Caster

    def rewrite(self, op: PdOp, emit: Rewriter) -> None:
        op.refresh_types()
        if isinstance(op, pd_op.CastOp):
            self.caster.adopt(op)


@dataclass
class CastOperands(Pattern[PdOp]):
    """An op runs in the type that the policy picks, given the types that now reach it."""

    caster: Caster
    policy: Policy

    def rewrite(self, op: PdOp, emit: Rewriter) -> None:
        if is_auto_cast(op):
            self.caster.run_in(op, self.policy.dtype_for(op))


class KeepOperandTypes(Pattern[Operation]):
    """Outputs, carried values and ops that are never auto-cast get the types that they had."""

    def __init__(self, caster: Caster, module: ModuleOp, also: Container[Operation] = ()) -> None:
        self.caster = caster
        ops = (op for op in ops_in(module) if _keeps_types(op) or op in also)
        self.original = {op: [dtypes_of(value) for value in op.operands] for op in ops}

    def rewrite(self, op: Operation, emit: Rewriter) -> None:
        for position, dtypes in enumerate(self.original.get(op, ())):
            self.caster.feed(op, position, dtypes)


@dataclass(frozen=True)
class CastingPass(Pass):
    """The options that `auto-cast` and `amp` share."""

    level: Literal["O0", "OD", "O1", "O2"] = "O1"
    dtype: Literal["float16", "bfloat16"] = "float16"
    promote: bool = True
    allow: tuple[str, ...] = ()
    block: tuple[str, ...] = ()
    block_values: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        self.policy()

    def policy(self) -> Policy:
        with blaming(self.name):
            return Policy.of(self.level, self.dtype, self.promote, self.allow, self.block)

    def _mark_float32_ops(self, module: ModuleOp, ranges: ConstantRanges) -> None:
        for op in ops_touching(module, self.block_values) if self.block_values else ():
            discardable.keep_float32(op)
        for op in overflowing_ops(module, ranges, self.dtype) if self.level != "O0" else ():
            discardable.keep_float32(op)


@dataclass(frozen=True)
class AutoCastPass(CastingPass):
    """Runs ops in float16 or bfloat16 where Paddle's auto_cast would."""

    name = "auto-cast"

    recipe: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._refuse_beside_recipe(
            f.name for f in fields(self) if getattr(self, f.name) != f.default
        )

    @classmethod
    def from_spec(cls, spec: ArgSpec) -> Self:
        made = super().from_spec(spec)
        made._refuse_beside_recipe(spec.parameters)  # even those that have their default
        return made

    def _refuse_beside_recipe(self, given: Iterable[str]) -> None:
        if self.recipe is not None and (others := [name for name in given if name != "recipe"]):
            raise XpirError(
                f"{self.name}: a recipe decides everything; leave out {listing(others)}"
            )

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        if self.level == "O0":
            return
        if is_lowered(module):
            raise XpirError(f"{self.name}: the program is lowered; put it before lower-to-kernel")
        if self.recipe is not None:
            from xpir.passes.amp.recipe import replay  # it is built on this module

            replay(self.recipe, module, parameters)
            return
        ranges = ConstantRanges(parameters)
        with blaming(self.name):
            self._mark_float32_ops(module, ranges)
        policy, caster = self.policy(), Caster()
        keep = KeepOperandTypes(caster, module)
        if self.level == "O2":
            store_low(module, parameters, low_parameters(module, policy, ranges), self.dtype)
        apply_patterns(
            module, FollowOperands(caster), CastOperands(caster, policy), keep, once=True
        )


def low_parameters(
    module: ModuleOp, policy: Policy, ranges: ConstantRanges, ignoring: Container[Operation] = ()
) -> set[str]:
    """The float32 weights that O2 stores low: not a norm's, state, a setting, or too large."""

    def needs_float32(user: Operation, position: int) -> bool:
        if isinstance(user, builtin.CombineOp):
            takers = [use.operation for use in user.out.uses]
            return any(
                isinstance(op, pd_op.OpaqueOp) or not discardable.amp_enabled(op) for op in takers
            )
        if not isinstance(user, PdOp) or isinstance(user, builtin.StructuralOp):
            return isinstance(user, _TAKES_EXACT_WEIGHTS) or not isinstance(user, PdOp)
        field = user.operand_fields()[position]
        is_input = position == 0
        if not discardable.amp_enabled(user) or (
            policy.keeps_parameters_wide(user) and not is_input
        ):
            return True
        return field.stands_for_attribute or not user.auto_casts

    ops = parameter_ops(module)
    wide = {
        op.parameter_name
        for op in module.ops
        if isinstance(op, builtin.SetParameterOp) and op not in ignoring
    }
    for op in ops:
        uses = [use for use in _real_uses(op.out) if use.operation not in ignoring]
        only_ignored = op.out.uses and not uses
        is_needed = any(needs_float32(use.operation, use.index) for use in uses)
        if only_ignored or is_needed or ranges.overflows(op.out, policy.low):
            wide.add(op.parameter_name)
    return {op.parameter_name for op in ops if tensor_of(op.out).dtype == "float32"} - wide


def _real_uses(value: SSAValue) -> Iterator[Use]:
    for use in value.uses:
        if isinstance(use.operation, _ANNOTATIONS):
            yield from _real_uses(use.operation.out)
        else:
            yield use


def store_low(module: ModuleOp, parameters: Parameters, names: set[str], dtype: DType) -> None:
    """Changes the parameters' types and arrays, and leaves their users to the caller."""
    for op in parameter_ops(module):
        if op.parameter_name in names:
            IrRewriter.replace_value_with_new_type(
                op.out, to_ir(tensor_of(op.out).with_dtype(dtype))
            )
    for name in names & parameters.keys():
        parameters[name] = from_storage(rounded(parameters[name], dtype), dtype)
