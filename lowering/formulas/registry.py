"""How a formula is declared. One function on `Expr`s serves both of Paddle's formats.

It takes the op's operands by position, in Paddle 3's order, and by keyword the attributes that it
names; `ops` is the `OpBuilder`. Low-precision operands arrive as float32, and the
results are cast back.

A gradient op needs a formula only where it is not the true gradient, or where it shares no operand
with its forward op, by which that could be found.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from xpir.dialects.core.expression import Expr, Ops
from xpir.dialects.core.families import import_families
from xpir.dialects.core.types import LOW_FLOATS, widened
from xpir.errors import XpirError

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


class NoFormula(XpirError):
    """The formula does not cover this form of the op, which therefore stays opaque."""


@dataclass(frozen=True)
class Formula:
    function: Callable[..., Any]
    json_names: Sequence[str]
    legacy_forms: Sequence[str]
    """Each is `TYPE: INPUT_SLOTS -> OUTPUT_SLOTS`.

    `[]` marks a slot of several variables, and `?` one whose variable may have no value yet.
    """
    legacy_attributes: Mapping[str, str]

    def __call__(self, ops: Ops, operands: Sequence[Any], stated: Mapping[str, Any]) -> list[Any]:
        keywords: dict[str, Any] = {}
        for name, parameter in inspect.signature(self.function).parameters.items():
            if parameter.kind is not parameter.KEYWORD_ONLY:
                continue
            keywords[name] = (
                ops if name == "ops" else stated.get(name.rstrip("_"), parameter.default)
            )
            if keywords[name] is parameter.empty:
                raise XpirError(f"its attribute '{name}' is missing")
        tensors = [each for each in operands if isinstance(each, Expr)]
        low = next((each.dtype for each in tensors if each.dtype in LOW_FLOATS), None)
        given = [x.astype(widened(x.dtype)) if isinstance(x, Expr) else x for x in operands]
        returned = self.function(*given, **keywords)
        results: list[Expr] = list(returned) if isinstance(returned, tuple) else [returned]
        narrows = low and not keywords.get("dtype")
        return [y.astype(low) if narrows and low and y.dtype == "float32" else y for y in results]


_FORMULAS: list[Formula] = []


def formula(json: str, *legacy: str, **legacy_attributes: str) -> Callable[[FunctionT], FunctionT]:
    """`json` lists Paddle 3's names. `legacy_attributes` gives those that the legacy op renames."""

    def register(function: FunctionT) -> FunctionT:
        _FORMULAS.append(Formula(function, json.split(), legacy, legacy_attributes))
        return function

    return register


@cache
def all_formulas() -> Sequence[Formula]:
    import_families("xpir.lowering.formulas")
    return _FORMULAS


def refuse_unless(condition: object, reason: str) -> None:
    if not condition:
        raise NoFormula(reason)
