"""Discardable attributes that steer `auto-cast`, `amp`, `recompute` and `append-backward`.

    %y = pd_op.exp(%x) {amp = {enable = false}, recompute = "layer_0"}

A region is the ops that carry its mark, and the ops that those hold.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, StringAttr, UnitAttr
from xdsl.ir import Attribute, Operation

from xpir.dialects.core.attributes import BOOL, STR, STRS, Kind
from xpir.dialects.core.locations import describe
from xpir.dialects.core.types import InvalidOp
from xpir.errors import suggestion

AMP = "amp"
"""The options of the region that the op is in, or a list for nested regions, outermost first."""
RECOMPUTE = "recompute"
"""The name of the region that the backward pass computes again."""
EXCLUDE_FROM_RECOMPUTE = "exclude_from_recompute"
"""A unit attribute on an op whose results are kept, although it is in such a region."""
RECOMPUTED = "recomputed"
"""On the copies that `recompute` makes, the region's name. It keeps CSE from merging them back."""
CUSTOM_GRADIENT = "custom_gradient"
"""A unit attribute on the copy of a `pylayer`'s result. The program lacks that layer's gradient."""
_FLAGS = (EXCLUDE_FROM_RECOMPUTE, CUSTOM_GRADIENT)

SAVED_MARKS = "xpir_marks"
"""The string attribute that holds an op's marks in Paddle's formats. Paddle ignores it."""

_OPTION_KINDS: dict[str, Kind[Any]] = {"enable": BOOL, "allow": STRS, "block": STRS, "scope": STR}


@dataclass(frozen=True)
class AmpOptions:
    """What one region says. Whatever it leaves open is up to the region around it."""

    enable: bool | None = None
    allow: tuple[str, ...] = ()
    block: tuple[str, ...] = ()
    scope: str = ""
    """The name scope that the region stands for, if it was chosen by one."""

    def stated(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value or value is False}


def amp_options(op: Operation) -> list[AmpOptions]:
    """The regions that the op itself is marked with, outermost first."""
    mark = op.attributes.get(AMP)
    if mark is None:
        return []
    regions = cast(ArrayAttr[Attribute], mark).data if isinstance(mark, ArrayAttr) else (mark,)
    return [_read_options(op, region) for region in regions]


def set_amp_options(op: Operation, *regions: AmpOptions) -> None:
    """Replaces the op's mark. The regions come outermost first."""
    marks = [
        DictionaryAttr({key: _OPTION_KINDS[key].encode(value) for key, value in stated.items()})
        for region in regions
        if (stated := region.stated())
    ]
    op.attributes.pop(AMP, None)
    if marks:
        op.attributes[AMP] = marks[0] if len(marks) == 1 else ArrayAttr(marks)


def enclosing_amp_options(op: Operation) -> Iterator[AmpOptions]:
    """Every region around the op, innermost first."""
    holder: Operation | None = op
    while holder is not None:
        if AMP in holder.attributes:
            yield from reversed(amp_options(holder))
        holder = holder.parent_op()


def amp_enabled(op: Operation) -> bool:
    return next((r.enable for r in enclosing_amp_options(op) if r.enable is not None), True)


def keep_float32(op: Operation) -> None:
    """Makes the op run in float32 whatever the level and the lists."""
    if amp_enabled(op):
        set_amp_options(op, *amp_options(op), AmpOptions(enable=False))


def run_low(op: Operation) -> None:
    """Makes the op run in the low type whatever the level and the lists, if it has that kernel."""
    set_amp_options(op, AmpOptions(enable=True, allow=(op.name,)))


def mark_recompute(op: Operation, region: str) -> None:
    op.attributes[RECOMPUTE] = StringAttr(region)


def exclude_from_recompute(op: Operation) -> None:
    op.attributes[EXCLUDE_FROM_RECOMPUTE] = UnitAttr()


def recompute_region(op: Operation, key: str = RECOMPUTE) -> str | None:
    mark = op.attributes.get(key)
    if mark is None or isinstance(mark, StringAttr):
        return None if mark is None else mark.data
    raise InvalidOp(f"{describe(op)}: '{key}' must name a region, as in {key} = \"layer_0\"")


def encode(op: Operation) -> str:
    """The op's marks as the text of `SAVED_MARKS`; empty if it has none."""
    if not op.attributes:
        return ""
    marks = {
        AMP: [region.stated() for region in amp_options(op)] or None,
        RECOMPUTE: recompute_region(op),
        RECOMPUTED: recompute_region(op, RECOMPUTED),
        **{flag: flag in op.attributes or None for flag in _FLAGS},
    }
    stated = {key: value for key, value in marks.items() if value is not None}
    return json.dumps(stated) if stated else ""


def decode(op: Operation, text: str) -> None:
    """Gives the op the marks that `encode` wrote."""
    try:
        marks = json.loads(text or "{}")
        if AMP in marks:
            set_amp_options(op, *(AmpOptions(**region) for region in marks[AMP]))
        for key in marks.keys() & {RECOMPUTE, RECOMPUTED}:
            op.attributes[key] = STR.encode(marks[key])
        op.attributes.update({flag: UnitAttr() for flag in _FLAGS if marks.get(flag)})
    except (AttributeError, TypeError, ValueError):
        raise InvalidOp(f"{describe(op)}: '{SAVED_MARKS}' is damaged: {text}") from None


def _read_options(op: Operation, mark: Attribute) -> AmpOptions:
    if not isinstance(mark, DictionaryAttr):
        raise InvalidOp(f"{describe(op)}: '{AMP}' must hold options, as in {{enable = false}}")
    options: dict[str, Any] = {}
    for key, value in mark.data.items():
        if (kind := _OPTION_KINDS.get(key)) is None:
            hint = suggestion(key, _OPTION_KINDS)
            raise InvalidOp(f"{describe(op)}: '{AMP}' has no option '{key}'{hint}")
        try:
            options[key] = kind.coerce(kind.read(value))
        except (AttributeError, TypeError, ValueError):
            rule = f"the '{AMP}' option '{key}' must be {kind.name}, not {value}"
            raise InvalidOp(f"{describe(op)}: {rule}") from None
    return AmpOptions(**options)
