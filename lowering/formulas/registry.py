"""How a formula is declared. One function on `Expr`s serves both of Paddle's formats.

It takes the op's operands by position, in Paddle 3's order, and by keyword the attributes that it
names; `ops` is the `OpBuilder`. A vector is a list, and an absent operand or result is `None`.
Low-precision operands arrive as float32, and the results are cast back.

A gradient op needs a formula only where it is not the true gradient, or where it shares no operand
with its forward op, by which that could be found.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, TypeVar

from xpir.dialects.core.discardable import keep_float32
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.expression import Expr, Ops
from xpir.dialects.core.families import import_families
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import LOW_FLOATS, tensors_in, type_of, widened
from xpir.errors import XpirError

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


class NoFormula(XpirError):
    """The formula does not cover this form of the op, which therefore stays opaque."""


class _Float32Ops(Ops):
    def _build(self, op_class: type[PdOp], /, *operands: Any, **fields: Any) -> PdOp:
        op = super()._build(op_class, *operands, **fields)
        tensors = (t for value in (*op.operands, *op.results) for t in tensors_in(type_of(value)))
        if op.has_kernel and op.auto_casts and any(t.dtype == "float32" for t in tensors):
            keep_float32(op)
        return op


@dataclass(frozen=True)
class Formula:
    function: Callable[..., Any]
    json_names: Sequence[str]
    legacy_forms: Sequence[str]
    """Each is `TYPE: INPUT_SLOTS -> OUTPUT_SLOTS`.

    `[]` marks a slot of several variables, and `?` one whose variable may have no value yet.
    `SLOT.lod0` stands for the offsets of the sequences in a slot. An input may lack them if it is
    marked `?`, and the outputs `A,B.lod0` share theirs.
    """
    legacy_attributes: Mapping[str, str]
    widens: bool
    auto_casts: bool

    def builder(self, emit: Emitter) -> Ops:
        """The one with which to wrap the operands."""
        return Ops(emit) if self.auto_casts else _Float32Ops(emit)

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """Those of the function's keywords."""
        parameters = inspect.signature(self.function).parameters.values()
        return {each.name: each.default for each in parameters if each.kind is each.KEYWORD_ONLY}

    def __call__(self, ops: Ops, operands: Sequence[Any], stated: Mapping[str, Any]) -> list[Any]:
        keywords: dict[str, Any] = {}
        for name, default in self.defaults.items():
            keywords[name] = ops if name == "ops" else stated.get(name.rstrip("_"), default)
            if keywords[name] is inspect.Parameter.empty:
                raise XpirError(f"its attribute '{name}' is missing")
        dtypes = (x.dtype for x in _tensors(operands))
        low = next((dtype for dtype in dtypes if dtype in LOW_FLOATS and self.widens), None)
        if low:
            operands = _mapped(lambda x: x.astype(widened(x.dtype)), operands)
        returned = self.function(*operands, **keywords)
        results: list[Any] = list(returned) if isinstance(returned, tuple) else [returned]
        if low and not keywords.get("dtype"):
            return _mapped(lambda y: y.astype(low) if y.dtype == "float32" else y, results)
        return results


def _tensors(items: Sequence[Any]) -> Iterator[Expr]:
    for item in items:
        if isinstance(item, list):
            yield from _tensors(item)
        elif isinstance(item, Expr):
            yield item


def _mapped(function: Callable[[Expr], Expr], item: Any) -> Any:
    if isinstance(item, list | tuple):
        return [_mapped(function, each) for each in item]
    return function(item) if isinstance(item, Expr) else item


_FORMULAS: list[Formula] = []


def formula(
    json: str, *legacy: str, widens: bool = True, auto_casts: bool = True, **legacy_attributes: str
) -> Callable[[FunctionT], FunctionT]:
    """`json` lists Paddle 3's names. `legacy_attributes` gives those that the legacy op renames.

    Without `widens`, the function is given low-precision operands as they are.
    """

    def register(function: FunctionT) -> FunctionT:
        _FORMULAS.append(
            Formula(function, json.split(), legacy, legacy_attributes, widens, auto_casts)
        )
        return function

    return register


float32_formula = partial(formula, auto_casts=False)
"""For an op that has no 16-bit kernel in Paddle. Its parts are marked for auto-cast to leave."""


@cache
def all_formulas() -> Sequence[Formula]:
    import_families("xpir.lowering.formulas")
    return _FORMULAS


def refuse_unless(condition: object, reason: str) -> None:
    if not condition:
        raise NoFormula(reason)
