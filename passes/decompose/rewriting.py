"""Replaces ops by their decompositions: the pass `decompose`, and what `legalize` shares."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.rewriter import Rewriter

from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.locations import describe
from xpir.dialects.core.op import OPS
from xpir.dialects.core.traits import is_removable
from xpir.dialects.core.types import Tensor, compatible, format_type, is_static, to_ir, type_of
from xpir.errors import XpirError, suggestion
from xpir.passes.core.base import Parameters, Pass, Replacement
from xpir.passes.decompose.registry import CannotDecompose, decomposition_of
from xpir.passes.simplify.inline import inline_programs

Rewrite = Callable[[Any, Emitter], Replacement]
"""Emits ops before an op, and returns what replaces its results, or `None` to keep the op."""


def replace(op: Operation, rewrite: Rewrite) -> list[Operation] | None:
    """Applies a rewrite and returns the ops that it added. One that fails leaves none behind."""
    previous, emit = op.prev_op, Emitter.before(op)
    try:
        replacement = rewrite(op, emit)
        if isinstance(replacement, Operation):
            replacement = (replacement if replacement.parent else emit.insert(replacement)).results
        values = [replacement] if isinstance(replacement, SSAValue) else replacement
        if values is not None:
            _redirect(op, values, _between(previous, op))
    finally:
        for new in reversed(_between(previous, op)):
            _erase_if_dead(new)
    if values is None:
        return None
    added, operands = _between(previous, op), dict.fromkeys(op.operands)
    for new in added:
        new.attributes = op.attributes | new.attributes
    Rewriter.erase_op(op)
    for value in operands:
        # The constants and lists that only this op read go with it. Inputs and weights stay.
        maker = value.owner
        if isinstance(maker, Operation) and maker.name in _OPERAND_MAKERS and maker.parent:
            _erase_if_dead(maker)
    return added


_OPERAND_MAKERS = ("pd_op.full", "pd_op.full_int_array", "pd_builtin.combine")


def _between(previous: Operation | None, op: Operation) -> list[Operation]:
    found: list[Operation] = []
    each = op.prev_op
    while each is not None and each is not previous:
        found.append(each)
        each = each.prev_op
    return found[::-1]


def _erase_if_dead(op: Operation) -> None:
    if op.results and not any(result.uses for result in op.results) and is_removable(op):
        Rewriter.erase_op(op)


def _redirect(op: Operation, values: Sequence[SSAValue | None], added: list[Operation]) -> None:
    for old, new in zip(op.results, values, strict=False):
        if new is None:
            continue
        stated, inferred = type_of(old), type_of(new)
        if isinstance(new, OpResult) and new.op in added:
            new = new.op.results[new.index]  # an earlier result may have given it a new type
            new.name_hint = old.name_hint
            if isinstance(stated, Tensor) and isinstance(inferred, Tensor):
                new = _with_sizes_of(stated, inferred, new)
        old.replace_all_uses_with(new)


def _with_sizes_of(stated: Tensor, inferred: Tensor, value: OpResult) -> SSAValue:
    """The op's own inference may have known more sizes than that of its parts does."""
    if stated == inferred or not compatible(stated, inferred):
        return value
    pairs = zip(stated.shape, inferred.shape, strict=True)
    sizes = [ours if is_static(ours) else theirs for ours, theirs in pairs]
    return Rewriter.replace_value_with_new_type(value, to_ir(stated.with_shape(sizes)))


def decomposed(op: Any, emit: Emitter) -> list[SSAValue | None]:
    """The rewrite that applies an op's decomposition."""
    if (decomposition := decomposition_of(type(op))) is None:
        raise CannotDecompose("it has no decomposition")
    values = decomposition(op, emit)
    for old, new in zip(op.results, values, strict=True):
        if new is not None and not compatible(type_of(old), type_of(new)):
            raise XpirError(
                f"{describe(op)}: its decomposition returns {format_type(type_of(new))}, "
                f"not {format_type(type_of(old))}; correct the decomposition"
            )
    return values


def decompose(root: Operation, selects: Callable[[Operation], bool]) -> None:
    """Decomposes the ops that it `selects`, and in turn those that it selects of their parts."""
    pending: list[tuple[Operation, frozenset[type]]] = [
        (op, frozenset()) for op in reversed(list(root.walk()))
    ]
    while pending:
        op, within = pending.pop()
        if op.parent is None or not (decomposition_of(type(op)) and selects(op)):
            continue
        if type(op) in within:
            raise XpirError(f"{describe(op)}: its decomposition leads back to it; use simpler ops")
        try:
            added = replace(op, decomposed) or []
        except CannotDecompose:
            continue
        parts = [inner for new in added for inner in new.walk()]
        pending += [(part, within | {type(op)}) for part in reversed(parts)]


@dataclass(frozen=True)
class DecomposePass(Pass):
    """Writes each op with simpler ones, down to the core ops. The ops named in `keep` stay."""

    name = "decompose"

    keep: tuple[str, ...] = ()

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        kept = {name if "." in name else f"pd_op.{name}" for name in self.keep}
        for name in sorted(kept - OPS.keys()):
            raise XpirError(f"decompose: there is no op '{name}'{suggestion(name, OPS)}")
        inline_programs(module)
        decompose(module, lambda op: op.name not in kept)
