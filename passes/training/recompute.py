"""Trades time for memory: the backward pass computes a region's values again."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Attribute, Operation, OpResult, SSAValue
from xdsl.rewriter import Rewriter

from xpir.dialects import builtin, pd_op
from xpir.dialects.core import discardable
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.op import is_random, values_read
from xpir.dialects.core.traits import is_pure
from xpir.errors import XpirError, blaming
from xpir.passes.amp.regions import ops_in_scope
from xpir.passes.core.base import Parameters, Pass
from xpir.passes.training.phases import Phases, ancestors

_GLUE = pd_op.CastOp | builtin.CombineOp
"""Passes and builders insert these without marks."""


@dataclass(frozen=True)
class RecomputePass(Pass):
    """Computes marked regions again in the backward pass, instead of keeping their values."""

    name = "recompute"

    scope: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        with blaming(self.name):
            undo(module)
            for pattern in self.scope:
                for op, scope in ops_in_scope(module, pattern).items():
                    discardable.mark_recompute(op, scope)
            for pattern in self.exclude:
                for op in ops_in_scope(module, pattern):
                    discardable.exclude_from_recompute(op)
            recompute(module)


def recompute(module: ModuleOp) -> None:
    """Each copy goes just before its first user, so that one region's values live at a time."""
    ops, backward = list(module.ops), Phases.of(module).backward
    needed = ancestors(backward)
    start = next(
        index
        for index, op in enumerate(ops)
        if op in backward and any(isinstance(inner, pd_op.GradOp) for inner in op.walk())
    )
    forward = [op for op in ops[:start] if op not in backward]
    regions = _regions(forward)
    if not regions:
        raise XpirError(
            f"no op of the forward pass is marked '{discardable.RECOMPUTE}'; "
            "mark some, or give 'scope'"
        )
    dropped, order = _dropped_values(forward, regions), {op: i for i, op in enumerate(forward)}
    copies: dict[SSAValue, SSAValue] = {}

    def missing(op: Operation) -> Iterator[Operation]:
        for value in values_read(op):
            if value in dropped and value not in copies and isinstance(value, OpResult):
                yield value.op

    for user in filter(needed.__contains__, ops[start:]):
        pending, due = list(missing(user)), set[Operation]()
        while pending:
            if (op := pending.pop()) not in due:
                due.add(op)
                pending += missing(op)
        for op in sorted(due, key=order.__getitem__):
            copy = Emitter.before(user).insert(_copy(op, copies, regions[op]))
            pairs = zip(op.results, copy.results, strict=False)
            copies.update((old, new) for old, new in pairs if old in dropped)
        for inner in user.walk():
            if not copies.keys().isdisjoint(inner.operands):
                inner.operands = [copies.get(value, value) for value in inner.operands]


def _regions(forward: list[Operation]) -> dict[Operation, str]:
    """The region of each op that has one. Unmarked glue belongs with its users."""
    regions: dict[Operation, str] = {}
    users: dict[SSAValue, set[str | None]] = {}
    for op in reversed(forward):
        region = discardable.recompute_region(op)
        if region is None and isinstance(op, _GLUE) and len(around := users.get(op.out, ())) == 1:
            (region,) = around
        if region is not None:
            regions[op] = region
        for value in values_read(op):
            users.setdefault(value, set()).add(region)
    return regions


def _dropped_values(forward: list[Operation], regions: dict[Operation, str]) -> set[SSAValue]:
    """The results that can be computed again, and that stay inside their region."""
    dropped: set[SSAValue] = set()
    for op in forward:
        for value in values_read(op):
            if value in dropped and regions[value.owner] != regions.get(op):  # pyright: ignore
                dropped.remove(value)
        if op not in regions or discardable.EXCLUDE_FROM_RECOMPUTE in op.attributes:
            continue
        if isinstance(op, pd_op.DropoutOp) and op.is_random:
            dropped.add(op.out)
        elif op.operands and is_pure(op):
            dropped.update(op.results)
    return dropped


def _copy(op: Operation, copies: dict[SSAValue, SSAValue], region: str) -> Operation:
    if isinstance(op, pd_op.DropoutOp) and op.is_random:
        # Dropout is its own transpose, so its gradient op applies the mask that was kept.
        x, p = (copies.get(value, value) for value in (op.x, op.p))
        copy = pd_op.DropoutGradOp(mask=op.mask, out_grad=x, p=p, mode=op.mode)
    else:
        copy = op.clone({value: copies[value] for value in values_read(op) if value in copies})
    copy.location = op.location
    copy.attributes = _without_recompute(op) | {discardable.RECOMPUTED: StringAttr(region)}
    return copy


def _without_recompute(op: Operation) -> dict[str, Attribute]:
    own = (discardable.RECOMPUTE, discardable.RECOMPUTED)
    return {name: mark for name, mark in op.attributes.items() if name not in own}


def undo(module: ModuleOp) -> bool:
    """Merges the copies back into their originals. Returns whether there were any."""
    if not any(discardable.RECOMPUTED in op.attributes for op in module.ops):
        return False
    originals: dict[Hashable, Operation] = {}
    twins: dict[SSAValue, SSAValue] = {}
    """For a value that the forward pass computes twice, the first."""
    for op in list(module.ops):
        is_copy = discardable.RECOMPUTED in op.attributes
        if is_copy and isinstance(op, pd_op.DropoutGradOp):
            dropout = op.operands[0].owner
            if isinstance(dropout, pd_op.DropoutOp):
                Rewriter.replace_op(op, [], [dropout.out])
            continue
        if not op.operands or is_random(op):
            continue
        operands = tuple(twins.get(value, value) for value in op.operands)
        stated = (*op.properties.items(), (discardable.AMP, op.attributes.get(discardable.AMP)))
        first = originals.setdefault((op.name, operands, frozenset(stated)), op)
        if first is op or not all(
            ours.is_structurally_equivalent(theirs)
            for ours, theirs in zip(op.regions, first.regions, strict=True)
        ):
            continue
        if is_copy:
            Rewriter.replace_op(op, [], first.results)
        else:
            twins.update(zip(op.results, first.results, strict=True))
    return True
