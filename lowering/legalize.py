"""Rewrites a program until a target can express every op of it. A writer then only spells."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xpir.dialects.analysis.unsupported import require_supported
from xpir.dialects.core.locations import describe
from xpir.dialects.core.modules import ops_in
from xpir.dialects.pd_dist import is_partitioned
from xpir.dialects.pd_kernel import KernelOp
from xpir.dialects.pd_op import OpaqueOp
from xpir.errors import XpirError
from xpir.passes.core.base import Parameters
from xpir.passes.decompose.registry import CannotDecompose, decomposition_of
from xpir.passes.decompose.rewriting import Rewrite, decomposed, replace
from xpir.passes.simplify.inline import inline_programs
from xpir.passes.training.sparse_updates import expand_lazy_updates

_MAX_REPEATS = 3
"""A workaround for a part may use the op that it is a part of. Beyond this, that is a cycle."""


class IllegalOp(XpirError):
    """The target has no form of an op that gives the same result. The message says why."""


class Target(ABC):
    """What a format, in one version, can express."""

    suffix: str
    """That of its files."""
    title: str
    """What errors call it: "JSON for Paddle 3.0"."""
    advice: str
    """What to do about ops that it cannot express."""
    opaque_format: str | None = None
    """The `format` of the opaque ops that it can give back."""

    def prepare(self, module: ModuleOp, parameters: Parameters) -> None:  # noqa: B027
        """Rewrites the whole program before its ops are legalized."""

    def workarounds(self, op: Operation) -> Iterable[Rewrite]:
        """Its own rewrites to try on the op, in order. One may raise `IllegalOp`."""
        return ()

    @abstractmethod
    def check(self, op: Operation) -> None:
        """Raises `IllegalOp` unless the writer can spell the op as it is."""

    def finish(self, module: ModuleOp, parameters: Parameters) -> None:  # noqa: B027
        """Rewrites the whole program once it is legal, and must keep it so."""


class IllegalOps:
    """Collects the ops that a target cannot express, so that one error names them all."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._places: dict[tuple[str, str], dict[Operation, str]] = {}

    def add(self, op: Operation, reason: str, place: str = "") -> None:
        self._places.setdefault((op.name, reason), {})[op] = place or describe(op)

    def raise_any(self) -> None:
        lines: list[str] = []
        for (_, reason), places in self._places.items():
            first, *others = places.values()
            more = f" and {len(others)} more" if others else ""
            lines.append(f"\n  {first}{more}: {reason}")
        if lines:
            title, advice = self._target.title, self._target.advice
            raise XpirError(f"{title} cannot express these ops; {advice}:{''.join(lines)}")


class _Pending(NamedTuple):
    op: Operation
    source: Operation
    """The op of the given program that this one is a part of."""
    applied: frozenset[object] = frozenset()
    """The workarounds that led to it since the last decomposition. None applies to its products."""
    within: tuple[type, ...] = ()
    """The ops that were decomposed on the way to it."""


def legalize(module: ModuleOp, parameters: Parameters, target: Target) -> None:
    """Applies the target's workarounds, then decompositions, until every op is legal."""
    _require_plain_program(module, target)
    inline_programs(module)
    expand_lazy_updates(module)
    target.prepare(module, parameters)
    illegal, top = IllegalOps(target), module.body.block
    pending = [_Pending(op, op) for op in reversed(ops_in(module))]
    while pending:
        each = pending.pop()
        if each.op.parent is not top and each.op.get_toplevel_object() is not module:
            continue
        try:
            pending += reversed(_legalize_op(each, target))
        except IllegalOp as error:
            if each.op.name == each.source.name:
                illegal.add(each.op, str(error))
            else:
                illegal.add(each.source, f"it is written with {each.op.name}, and {error}")
    illegal.raise_any()
    target.finish(module, parameters)


def _legalize_op(pending: _Pending, target: Target) -> list[_Pending]:
    """Returns the ops that took its place, if any did."""
    op = pending.op
    try:
        for rewrite in target.workarounds(op):
            if rewrite not in pending.applied and (added := replace(op, rewrite)) is not None:
                return _parts(pending, added, applied=pending.applied | {rewrite})
        target.check(op)
    except IllegalOp:
        if pending.within.count(type(op)) > _MAX_REPEATS or not decomposition_of(type(op)):
            raise
        try:
            added = replace(op, decomposed) or []
        except CannotDecompose as error:
            raise IllegalOp(str(error)) from None
        return _parts(pending, added, applied=frozenset(), within=(*pending.within, type(op)))
    return []


def _parts(pending: _Pending, added: list[Operation], **history: Any) -> list[_Pending]:
    return [pending._replace(op=part, **history) for new in added for part in new.walk()]


def _require_plain_program(module: ModuleOp, target: Target) -> None:
    ops = ops_in(module)
    classes = set(map(type, ops))
    if is_partitioned(module) or any(each.dialect_name() == "pd_dist" for each in classes):
        raise XpirError(
            f"a {target.suffix} holds no sharding; save it as .mlir, or before sharding it"
        )
    if any(isinstance(op, OpaqueOp) and op.format != target.opaque_format for op in ops):
        require_supported(module, f"save it as {target.suffix}")
    if KernelOp in classes:
        lowered = next(op for op in ops if isinstance(op, KernelOp))
        raise XpirError(
            f"{describe(lowered)} cannot be in a {target.suffix}; "
            "save the program before lowering it, or as .mlir"
        )
