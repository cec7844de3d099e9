"""Reads the ops that a formula translates, and the gradient ops that xpir has no class for.

Such a gradient op is translated by differentiating what its forward op became.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from xdsl.ir import Operation, SSAValue

from xpir.dialects import builtin
from xpir.dialects.core.op import OPS, PdOp
from xpir.dialects.core.types import VecType, compatible, type_of
from xpir.errors import XpirError
from xpir.lowering.formulas.registry import Formula, NoFormula, all_formulas
from xpir.lowering.pir.signatures import PaddleSignature, signatures_of

if TYPE_CHECKING:
    from xpir.passes.autodiff import Backward

_GRAD = "_grad"


@cache
def _formulas() -> dict[str, Formula]:
    return {name: each for each in all_formulas() for name in each.json_names}


def has_formula(op_name: str) -> bool:
    """Whether a formula translates the op, or it is the gradient of an op that xpir reads."""
    name = _short(op_name)
    if name in _formulas():
        return True
    if (forward := _forward_name(name)) is None or not signatures_of(op_name):
        return False
    has_class = not {f"pd_op.{forward}", f"pd_op.{forward}_"}.isdisjoint(OPS)
    return has_class or has_formula(f"pd_op.{forward}")


def overwritten_operands(op_name: str, operand_count: int) -> dict[int, int]:
    """For an op in place, the position of the operand that each result overwrites, by its own."""
    signature = _signature(op_name, operand_count)
    operands = {f"{slot.name.rstrip('_')}_out": i for i, slot in enumerate(signature.operands)}
    results = enumerate(slot.name.replace("_outs", "s_out") for slot in signature.results)
    return {index: operands[name] for index, name in results if name in operands} or {0: 0}


def _signature(op_name: str, operand_count: int) -> PaddleSignature:
    """That of the latest release in which the op has so many operands."""
    for _, signature in sorted(signatures_of(op_name).items(), reverse=True):
        if len(signature.operands) == operand_count:
            return signature
    raise NoFormula(f"in no release of Paddle does {op_name} take {operand_count} operands")


def _value(back: Backward, result: Any) -> Any:
    if isinstance(result, list):
        return back(builtin.CombineOp, [part.ir for part in result])
    return None if result is None else result.ir


def _forward_name(name: str) -> str | None:
    if name.endswith("_double_grad"):
        return name.removesuffix("_double_grad") + _GRAD
    return _short(name.removesuffix(_GRAD)) if name.endswith(_GRAD) else None


def _plain(slot: str) -> str:
    """A second-order op spells the slot `x_grad` of its forward op as `grad_x`."""
    return slot.removeprefix("grad_") + _GRAD if slot.startswith("grad_") else slot


def _short(op_name: str) -> str:
    return op_name.removeprefix("pd_op.").removesuffix("_")


def _same(known: SSAValue | None, value: SSAValue) -> bool:
    """A gradient op may combine the tensors of its forward op's vector afresh."""
    parts = builtin.combined_values(value)
    return known is value or bool(known and parts and builtin.combined_values(known) == parts)


@dataclass(frozen=True)
class _Forward:
    name: str
    attributes: Mapping[str, Any]
    operands: dict[str, SSAValue | None]
    results: dict[str, SSAValue]
    ops: list[Operation]

    def fits(self, given: dict[str, SSAValue | None], attributes: Mapping[str, Any]) -> bool:
        """Whether a gradient op with these operands and attributes may be this op's."""
        own = self.operands | self.results
        incoming = {name + _GRAD for name in self.results}
        return (
            all(_same(own.get(name), v) for name, v in given.items() if v and name not in incoming)
            and self.operands.keys().isdisjoint(attributes)
            and all(self.attributes.get(name, value) == value for name, value in attributes.items())
            and all(
                compatible(type_of(gradient), type_of(result))
                for name, result in self.results.items()
                if (gradient := given.get(name + _GRAD))
            )
        )


class FormulaReader:
    """Remembers what each op became, so that its gradient op can differentiate that."""

    def __init__(self, unknown_ops: Iterable[str]) -> None:
        """`unknown_ops` names the program's ops that have no class."""
        self._forwards: list[_Forward] = []
        self._needed = {_forward_name(_short(name)) for name in unknown_ops}

    def remember(self, op_name: str, op: PdOp, stated: Mapping[str, Any]) -> None:
        """Notes an op that has a class, if the program has a gradient op for it that has none."""
        if (name := _short(op_name)) in self._needed and (signatures := signatures_of(op_name)):
            signature = signatures[max(signatures)]
            operands = zip(signature.operands, op.arguments(), strict=False)
            results = zip(signature.results, op.results, strict=False)
            given = {slot.name: value for slot, value in operands}
            made: dict[str, SSAValue] = {slot.name: value for slot, value in results}
            self._forwards.append(_Forward(name, stated, given, made, [op]))

    def read(
        self, op_name: str, operands: Sequence[Any], stated: Mapping[str, Any], back: Backward
    ) -> list[SSAValue]:
        name, signature = _short(op_name), _signature(op_name, len(operands))
        given = {_plain(slot.name): x for slot, x in zip(signature.operands, operands, strict=True)}
        attributes = {key: stated[key] for key in signature.attributes if key in stated}
        names = [_plain(slot.name) for slot in signature.results]
        try:
            if formula := _formulas().get(name):
                ops = formula.builder(back)
                arguments = [value and ops.wrap(value) for value in operands]
                results = [_value(back, each) for each in formula(ops, arguments, attributes)]
            else:
                results = self._gradients(_forward_name(name), given, attributes, names, back)
        except XpirError as error:
            raise type(error)(f"cannot translate {op_name}: {error}") from None
        by_name = {name: value for name, value in zip(names, results, strict=True) if value}
        self._forwards.append(_Forward(name, attributes, given, by_name, back.emitted))
        return results

    def _gradients(
        self,
        name: str | None,
        given: dict[str, SSAValue | None],
        attributes: Mapping[str, Any],
        results: list[str],
        back: Backward,
    ) -> list[SSAValue]:
        fitting = (
            f for f in reversed(self._forwards) if f.name == name and f.fits(given, attributes)
        )
        if (forward := next(fitting, None)) is None:
            raise NoFormula("its forward op is not in the program")
        operands = [forward.operands.get(result.removesuffix(_GRAD)) for result in results]
        wanted = [value for value in operands if value]
        # A formula reaches past a vector, to the tensors that it was made of.
        parts = [p for v in wanted if isinstance(v.type, VecType) for p in back.elements(v)]
        seeds = [(value, given.get(result + _GRAD)) for result, value in forward.results.items()]
        path, out = forward.ops, forward.operands.get("out")
        if out and "out_grad" not in results and isinstance(out.owner, Operation):
            path = [out.owner, *path]  # what flows through `out` then counts towards `x`
        back.run(path, seeds, [*wanted, *parts])
        return [_gradient_of(back, value) for value in operands]


def _gradient_of(back: Backward, value: Any) -> Any:
    """A value that fills several slots gets its whole gradient in the first."""
    if value is None:
        return None
    if isinstance(value.type, VecType) and not back.terms[value]:
        return back(builtin.CombineOp, [_gradient_of(back, part) for part in back.elements(value)])
    gradient = back.dense(value)
    back.terms[value].clear()
    return gradient
