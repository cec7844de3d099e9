"""Simplifications that change no result, not even by a rounding, unless an option asks."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import RewritePattern

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.dtypes import DTYPES
from xpir.dialects.core.op import PdOp, constant_value
from xpir.dialects.core.shapes import axes_of
from xpir.dialects.core.types import DYNAMIC, FLOATS, is_static, tensor_of
from xpir.passes.core.base import Parameters, Pass, Pattern, Rewriter, apply_patterns
from xpir.passes.core.canonicalization import offer_patterns, offered_patterns
from xpir.passes.core.rule import Rule, constraint
from xpir.passes.core.terms import Op, Value
from xpir.passes.simplify.dce import remove_dead_ops


def _unmarked(op: PdOp, value: SSAValue) -> SSAValue | None:
    """An op that changes no value still matters if it carries a mark such as `stop_gradient`."""
    return None if op.attributes else value


class DropIdentityCast(Pattern[pd_op.CastOp]):
    def rewrite(self, op: pd_op.CastOp, emit: Rewriter) -> SSAValue | None:
        return _unmarked(op, op.x) if tensor_of(op.x).dtype == op.dtype else None


class _CastPair(Rule):
    x = Value()
    first = Op(pd_op.CastOp, x)
    second = Op(pd_op.CastOp, first)

    @constraint
    def first_is_unmarked(self) -> bool:
        return not self.first.attributes


class SkipExactCast(_CastPair):
    """A first cast that loses nothing can go. One that rounds must stay."""

    @constraint
    def first_is_exact(self) -> bool:
        return DTYPES[self.first.dtype].holds(DTYPES[tensor_of(self.x).dtype])

    @constraint
    def overflows_alike(self) -> bool:
        """Out of range, a float saturates where an integer wraps."""
        source = tensor_of(self.x).dtype
        if source == "bool":
            return True
        return (source in FLOATS) == (self.first.dtype in FLOATS) or self.second.dtype == source

    def result(self, emit: Rewriter) -> SSAValue:
        return emit(pd_op.CastOp, self.x, dtype=self.second.dtype)


class SkipCastOfIntegers(_CastPair):
    """Integers on their way to a narrower float may skip a float that changes no result.

    float32 rounds only integers that are infinite in float16 anyway; for bfloat16 it must stay.
    """

    @constraint
    def rounds_only_what_overflows(self) -> bool:
        types = tensor_of(self.x).dtype, self.first.dtype, self.second.dtype
        source, middle, last = (DTYPES[each] for each in types)
        if (source.kind, middle.kind, last.kind) != ("integer", "float", "float"):
            return False
        is_exact = middle.holds(source)
        return is_exact or (last.name == "float16" and middle.name in ("float32", "float64"))

    def result(self, emit: Rewriter) -> SSAValue:
        return emit(pd_op.CastOp, self.x, dtype=self.second.dtype)


class NarrowBeforeMoving(Pattern[pd_op.CastOp]):
    """Widening, moving the elements and narrowing again is only moving them."""

    def rewrite(self, op: pd_op.CastOp, emit: Rewriter) -> SSAValue | None:
        move = op.x.owner
        if not isinstance(move, pd_op.ReshapingOp | pd_op.TransposeOp) or not op.x.has_one_use():
            return None
        first = move.x.owner
        if not isinstance(first, pd_op.CastOp) or first.attributes or move.attributes:
            return None
        if tensor_of(first.x).dtype != op.dtype or not DTYPES[first.dtype].holds(DTYPES[op.dtype]):
            return None
        arguments = (first.x, *move.arguments()[1:])
        return emit(
            type(move), *arguments, result_types=[tensor_of(op.out)], **move.attribute_values()
        )


class SkipRoundTrip(_CastPair):
    """Keeps the digits that a cast to a narrower float and back would lose."""

    @constraint
    def returns_to_its_float_type(self) -> bool:
        source = tensor_of(self.x).dtype
        return source == self.second.dtype and {source, self.first.dtype} <= FLOATS

    @constraint
    def second_is_unmarked(self) -> bool:
        return not self.second.attributes

    def result(self, emit: Rewriter) -> SSAValue:
        return self.x


class DropIdleDropout(Pattern[pd_op.DropoutOp]):
    def rewrite(self, op: pd_op.DropoutOp, emit: Rewriter) -> SSAValue | None:
        (p,) = constant_value(op.p) or (DYNAMIC,)
        if not op.is_test or op.mask.uses:
            return None
        if op.mode == "upscale_in_train" or p == 0:
            return _unmarked(op, op.x)
        return emit(pd_op.ScaleOp, op.x, 1 - p) if is_static(p) else None


class DropLoneConcat(Pattern[pd_op.ConcatOp]):
    def rewrite(self, op: pd_op.ConcatOp, emit: Rewriter) -> SSAValue | None:
        parts = builtin.combined_values(op.x) or ()
        return _unmarked(op, parts[0]) if len(parts) == 1 else None


class MergeReshapes(Pattern[pd_op.ReshapeOp]):
    def rewrite(self, op: pd_op.ReshapeOp, emit: Rewriter) -> SSAValue | None:
        first, sizes = op.x.owner, constant_value(op.shape)
        if not isinstance(first, pd_op.ReshapingOp) or first.attributes:
            return None
        if sizes is None or not is_static(*sizes) or 0 in sizes:
            return None  # a 0 copies a size of the first result
        return emit(pd_op.ReshapeOp, first.x, op.shape)


class DropCopy(Pattern[pd_op.AssignOp]):
    def rewrite(self, op: pd_op.AssignOp, emit: Rewriter) -> SSAValue | None:
        return _unmarked(op, op.x)


class DropUnitScale(Pattern[pd_op.ScaleOp]):
    def rewrite(self, op: pd_op.ScaleOp, emit: Rewriter) -> SSAValue | None:
        return _unmarked(op, op.x) if constant_value(op.scale) == (1,) and op.bias == 0 else None


class DropIdentityReshape(Pattern[pd_op.ReshapingOp]):
    def rewrite(self, op: pd_op.ReshapingOp, emit: Rewriter) -> SSAValue | None:
        shape = tensor_of(op.x).shape
        return (
            _unmarked(op, op.x) if is_static(*shape) and shape == tensor_of(op.out).shape else None
        )


class MergeTransposes(Pattern[pd_op.TransposeOp]):
    def rewrite(self, op: pd_op.TransposeOp, emit: Rewriter) -> SSAValue | None:
        perm, first = axes_of(op.perm, len(op.perm)), op.x.owner
        if isinstance(first, pd_op.TransposeOp) and not first.attributes:
            return emit(pd_op.TransposeOp, first.x, perm=[first.perm[axis] for axis in perm])
        return _unmarked(op, op.x) if perm == tuple(range(len(perm))) else None


class UnpackCombined(Pattern[builtin.SplitOp | builtin.SliceOp]):
    def rewrite(
        self, op: builtin.SplitOp | builtin.SliceOp, emit: Rewriter
    ) -> Sequence[SSAValue] | None:
        if (values := builtin.combined_values(op.input)) is None or op.attributes:
            return None
        return [values[op.index]] if isinstance(op, builtin.SliceOp) else values


_CASTS = (DropIdentityCast(), SkipExactCast(), SkipCastOfIntegers(), NarrowBeforeMoving())
_IDENTITIES = (
    DropIdleDropout(),
    DropCopy(),
    DropUnitScale(),
    DropLoneConcat(),
    DropIdentityReshape(),
    MergeReshapes(),
    MergeTransposes(),
    UnpackCombined(),
)


offer_patterns(*_CASTS, *_IDENTITIES)


def canonicalize(module: ModuleOp) -> None:
    _simplify(module, *offered_patterns())


def _simplify(module: ModuleOp, *patterns: RewritePattern) -> None:
    apply_patterns(module, *patterns)
    remove_dead_ops(module, keep=builtin.ParameterOp)


@dataclass(frozen=True)
class RemoveIdentitiesPass(Pass):
    """Removes test-mode dropout, copies, unit scales and needless moves. No result changes."""

    name = "remove-identities"

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        _simplify(module, *_IDENTITIES)


@dataclass(frozen=True)
class CleanCastsPass(Pass):
    """Removes the casts that change nothing, and with `round_trips` those that only round."""

    name = "clean-casts"

    round_trips: bool = False

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        _simplify(module, *_CASTS, *([SkipRoundTrip()] if self.round_trips else []))


@dataclass(frozen=True)
class CanonicalizePass(Pass):
    """Removes identities, exact cast pairs and dead ops. No result changes."""

    name = "canonicalize"
    _runs_on_shards = True

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        canonicalize(module)
