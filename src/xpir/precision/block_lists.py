"""A choice of ops as the lists by op type that Paddle's own tools take, checked in emulation."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from xdsl.ir import Operation

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.locations import Location
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import LOW_FLOATS, Array, DType, tensor_of
from xpir.interp.rounding import from_storage, rounded
from xpir.passes.amp import op_lists
from xpir.passes.amp.inference_preset import BLOCKED_BY_DEFAULT, legacy_type
from xpir.passes.core.value_names import kind_of
from xpir.precision import work
from xpir.precision.folding import deployed_forms
from xpir.precision.judge import Judge
from xpir.precision.runs import on_one_blas_thread
from xpir.precision.scheme import LowSet
from xpir.precision.side_by_side import quietly
from xpir.precision.sixteen_bits import SixteenBits
from xpir.program import Program

_AUTO_CAST_NAMES = {
    "deformable_conv": ("deformable_conv_v1",),
    "reshape": ("reshape", "reshape2"),  # in Paddle 3, and in Paddle 2
    "repeat_interleave_with_tensor_index": ("repeat_interleave_with_tensor_index",),
    "set_value_with_tensor": ("set_value_with_tensor",),
    "split_with_num": ("split_with_num",),
    "tril": ("tril",),
    "triu": ("triu",),
}
"""Where `auto_cast` does not look an op up by its first legacy name."""


@dataclass(frozen=True)
class OpLists:
    block: list[str]
    allow: list[str]
    """The types that the tool blocks by default, although all such ops can run low."""
    also_blocked: dict[str, int]
    """For each blocked type, how many of its ops could have run low."""
    error: float = math.inf
    """The bound on the error that the tool gives with these lists, in emulation."""
    problem: str | None = None
    """Why the lists are no good, if they are not."""

    def note(self) -> str:
        checked = f"In emulation this keeps the error within {self.error:.2g}."
        if not self.also_blocked:
            return checked
        counts = ", ".join(f"{count} more {name}" for name, count in self.also_blocked.items())
        return f"{checked} A list by op type keeps {counts} in float32."


@dataclass(frozen=True)
class BlockLists:
    """It prints as the calls to make in Paddle, but only those that keep the budget."""

    dtype: DType
    auto_cast: OpLists
    convert_to_mixed_precision: OpLists

    @staticmethod
    @on_one_blas_thread
    def of(scheme: SixteenBits, judge: Judge, low: LowSet, budget: float) -> "BlockLists":
        adviser = _Adviser(scheme, judge, low, budget)
        return BlockLists(scheme.emulator.dtype, adviser.auto_cast(), adviser.converter())

    def __str__(self) -> str:
        amp, convert = self.auto_cast, self.convert_to_mixed_precision
        precision = "Half" if self.dtype == "float16" else "Bfloat16"
        calls = {
            "auto_cast": (
                amp,
                f"paddle.amp.auto_cast(level='O2', dtype={self.dtype!r}, use_promote=False,\n"
                f"    custom_black_list={amp.block}, custom_white_list={amp.allow})",
            ),
            "Paddle Inference's converter": (
                convert,
                "paddle.inference.convert_to_mixed_precision(..., "
                f"mixed_precision=PrecisionType.{precision},\n"
                f"    black_list={_set(convert.block)}, white_list={_set(convert.allow)})",
            ),
        }
        return "\n".join(
            f"# No lists for {tool}: {lists.problem}. Deploy the tuned model instead."
            if lists.problem
            else f"# {lists.note()}\n{call}"
            for tool, (lists, call) in calls.items()
        )


@dataclass(frozen=True)
class _Adviser:
    scheme: SixteenBits
    judge: Judge
    low: LowSet
    budget: float

    def auto_cast(self) -> OpLists:
        ops, dtype = self.scheme.emulator.capable, self.scheme.emulator.dtype
        blocked_at_o2 = op_lists.default_blocked("O2")
        defaults = {name for op in ops if op.name in blocked_at_o2 for name in _auto_cast_names(op)}

        def emulated(lists: OpLists) -> tuple[Program, LowSet]:
            low = _chosen(ops, lists, _auto_cast_names, defaults)
            options = {"block": {op.name for op in ops if op not in low}}
            options["allow"] = {op.name for op in low} & blocked_at_o2
            named = " ".join(f"{key}={','.join(sorted(v))}" for key, v in options.items() if v)
            pipeline = f"auto-cast{{level=O2 promote=false dtype={dtype} {named}}}"
            return quietly(self.scheme.float32, pipeline), low

        return self._checked(_auto_cast_names, defaults, emulated, "")

    def converter(self) -> OpLists:
        ops = self.scheme.emulator.capable

        def names(op: PdOp) -> Sequence[str]:
            return [legacy_type(op)]

        def emulated(lists: OpLists) -> tuple[Program, LowSet]:
            low = _chosen(ops, lists, names, BLOCKED_BY_DEFAULT)
            return with_truncated_weights(self.scheme.program(low), self.scheme.float32), low

        if not any(Location.of(op.location).legacy_op for op in ops):
            lists = _lists(ops, self.low, names, BLOCKED_BY_DEFAULT)
            return replace(lists, problem="it reads only .pdmodel files")
        return self._checked(names, BLOCKED_BY_DEFAULT, emulated, ", as it truncates weights,")

    def _checked(
        self,
        names: Callable[[PdOp], Sequence[str]],
        defaults: Collection[str],
        emulated: Callable[[OpLists], tuple[Program, LowSet]],
        aside: str,
    ) -> OpLists:
        """A list that blocks the layers themselves would gain nothing, so they are left off it."""
        ops = self.scheme.emulator.capable
        gains = {
            name for op in ops if op in self.low and work.has_products(op) for name in names(op)
        }
        layers = {op for op in ops if gains.intersection(names(op))}
        lists = _lists(ops, self.low | layers, names, defaults)
        program, low = emulated(lists)
        if not low:
            return replace(lists, problem="they would block every op")
        if not layers and any(map(work.has_products, ops)):
            return replace(lists, problem="they would block every layer")
        if unsafe := [op for op in ops if op in low and op in self.scheme.pinned]:
            why = self.scheme.pinned[unsafe[0]]
            problem = f"they would have to block every {names(unsafe[0])[0]}, since in one {why}"
            return replace(lists, problem=problem)
        error = self._bound(program)
        if error <= self.budget:
            return replace(lists, error=error)
        size = f"reach {error:.2g}" if math.isfinite(error) else "be inf or NaN"
        unless = "" if layers <= self.low else ", unless they block whole kinds of layer"
        return replace(lists, error=error, problem=f"the error{aside} could {size}{unless}")

    def _bound(self, program: Program) -> float:
        judge, bound = self.judge, 0.0
        for form in deployed_forms(program):
            bound = max(bound, judge.bound(judge.run(form, judge.cases, on_a_gpu=True)))
            if bound > self.budget:
                break
        return bound


def with_truncated_weights(low: Program, original: Program) -> Program:
    """Through Paddle 3.1, the converter drops a weight's last bits and does not round it."""
    copy = low.apply()
    for name, held in low.parameters.items():
        if (exact := original.parameters[name]).dtype != held.dtype:
            copy.parameters[name] = _toward_zero(held, exact)
    for op in low.module.walk():  # it narrows a layer norm's weights too, where auto-cast does not
        if isinstance(op, pd_op.LayerNormOp) and (dtype := tensor_of(op.x).dtype) in LOW_FLOATS:
            for weight in (value.owner for value in op.operands[1:]):
                if isinstance(weight, builtin.ParameterOp):
                    exact = original.parameters[name := weight.parameter_name]
                    held = _toward_zero(from_storage(rounded(exact, dtype), dtype), exact)
                    copy.parameters[name] = held.astype(low.parameters[name].dtype)
    return copy


def _toward_zero(held: Array, exact: Array) -> Array:
    went_up = (np.abs(held.astype(np.float32)) > np.abs(exact)) & np.isfinite(held)
    return np.asarray(held.view(np.uint16) - went_up.astype(np.uint16)).view(held.dtype)


def _auto_cast_names(op: PdOp) -> Sequence[str]:
    return _AUTO_CAST_NAMES.get(kind_of(op)) or [next(iter(op.legacy_names), kind_of(op))]


def _lists(
    ops: Sequence[PdOp],
    low: Collection[Operation],
    names: Callable[[PdOp], Sequence[str]],
    defaults: Collection[str],
) -> OpLists:
    block = sorted({name for op in ops if op not in low for name in names(op)})
    counts = Counter(names(op)[0] for op in ops if op in low)
    allow = sorted(name for name in counts if name in defaults and name not in block)
    return OpLists(block, allow, {name: counts[name] for name in block if counts[name]})


def _chosen(
    ops: Sequence[PdOp],
    lists: OpLists,
    names: Callable[[PdOp], Sequence[str]],
    defaults: Collection[str],
) -> LowSet:
    blocked = {*lists.block, *defaults} - set(lists.allow)
    return frozenset(op for op in ops if blocked.isdisjoint(names(op)))


def _set(names: Iterable[str]) -> str:
    return f"{{{listed}}}" if (listed := ", ".join(map(repr, names))) else "set()"
