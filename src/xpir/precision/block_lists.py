"""A choice of ops as the lists by op type that Paddle's own tools take."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from xdsl.ir import Operation

from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import DType
from xpir.passes.amp import op_lists
from xpir.passes.amp.inference_preset import BLOCKED_BY_DEFAULT, legacy_type
from xpir.passes.core.value_names import kind_of


@dataclass(frozen=True)
class OpLists:
    block: list[str]
    allow: list[str]
    """The types that the tool blocks by default, although all such ops can run low."""
    also_blocked: dict[str, int]
    """For each blocked type, how many of its ops could have run low."""

    def note(self) -> str:
        if not self.also_blocked:
            return "These lists choose the same ops."
        counts = ", ".join(f"{count} more {name}" for name, count in self.also_blocked.items())
        return f"A list by op type is coarser: it keeps {counts} in float32."


@dataclass(frozen=True)
class BlockLists:
    """It prints as the calls to make in Paddle."""

    dtype: DType
    auto_cast: OpLists
    convert_to_mixed_precision: OpLists

    @staticmethod
    def of(ops: Sequence[PdOp], low: Collection[Operation], dtype: DType) -> "BlockLists":
        """`ops` are those that could run in `dtype`, and `low` those that do."""
        blocked_at_o2 = op_lists.default_blocked("O2")
        defaults = {_auto_cast_type(op) for op in ops if op.name in blocked_at_o2}
        return BlockLists(
            dtype,
            _lists(ops, low, _auto_cast_type, defaults),
            _lists(ops, low, legacy_type, BLOCKED_BY_DEFAULT),
        )

    def __str__(self) -> str:
        amp, convert = self.auto_cast, self.convert_to_mixed_precision
        precision = "Half" if self.dtype == "float16" else "Bfloat16"
        return (
            f"# {amp.note()}\n"
            f"paddle.amp.auto_cast(level='O2', dtype={self.dtype!r}, use_promote=False,\n"
            f"    custom_black_list={amp.block}, custom_white_list={amp.allow})\n"
            f"# {convert.note()}\n"
            f"paddle.inference.convert_to_mixed_precision(..., mixed_precision=PrecisionType."
            f"{precision},\n    black_list={_set(convert.block)}, white_list={_set(convert.allow)})"
        )


def _auto_cast_type(op: PdOp) -> str:
    return next(iter(op.legacy_names), kind_of(op))


def _lists(
    ops: Sequence[PdOp],
    low: Collection[Operation],
    type_of: Callable[[PdOp], str],
    defaults: Collection[str],
) -> OpLists:
    block = sorted({type_of(op) for op in ops if op not in low})
    counts = Counter(type_of(op) for op in ops if op in low)
    allow = sorted(name for name in counts if name in defaults and name not in block)
    return OpLists(block, allow, {name: counts[name] for name in block if counts[name]})


def _set(names: Iterable[str]) -> str:
    return f"{{{listed}}}" if (listed := ", ".join(map(repr, names))) else "set()"
