"""Chooses ops by name scope or by the values that they touch, and marks them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.core import discardable
from xpir.dialects.core.locations import Location
from xpir.errors import XpirError, blaming, listing
from xpir.passes.amp import op_lists
from xpir.passes.core.base import Parameters, Pass
from xpir.passes.core.value_names import NamedValues


def matching_scope(scope: str, pattern: str) -> str | None:
    """The outermost part of `scope` that ends in the pattern. A leading slash anchors it."""
    names, wanted = scope.strip("/").split("/"), pattern.strip("/").split("/")
    if not scope.strip("/"):
        return None
    last = min(len(wanted), len(names)) if pattern.startswith("/") else len(names)
    for end in range(len(wanted), last + 1):
        if all(map(fnmatchcase, names[end - len(wanted) : end], wanted)):
            return f"/{'/'.join(names[:end])}/"
    return None


def ops_in_scope(module: ModuleOp, pattern: str) -> dict[Operation, str]:
    """The ops in a name scope that matches, each with that scope."""
    scopes = {op: Location.of(op.location).scope for op in module.walk() if op is not module}
    matches = {scope: matching_scope(scope, pattern) for scope in set(scopes.values())}
    if found := {op: match for op, scope in scopes.items() if (match := matches[scope])}:
        return found
    known = listing(sorted(filter(None, matches))) or "none"
    raise XpirError(f"no name scope matches '{pattern}'; the program has {known}")


def ops_touching(module: ModuleOp, names: Sequence[str]) -> set[Operation]:
    """The ops that compute or use the named values."""
    named: dict[str, list[SSAValue]] = {}
    for op in module.walk():
        for name, value in _named_values(op):
            named.setdefault(name, []).append(value)
    listed, found = NamedValues(module), set[Operation]()
    for name in names:
        # A legacy variable may be written several times, and a name in text may repeat.
        for value in named.get(name) or [listed.anywhere(name)]:
            found.update(_producers(value), _users(value))
    # A legacy op may have become several, which share its location.
    sources = {op.location for op in found if Location.of(op.location).legacy_op}
    sources = {location for location in sources if Location.of(location).values}
    found.update(op for op in module.walk() if op.location in sources)
    return {op for op in found if not isinstance(op, builtin.StructuralOp)}


def _named_values(op: Operation) -> Iterator[tuple[str, SSAValue]]:
    match op:
        case pd_op.DataOp():
            yield op.input_name, op.out
        case builtin.ParameterOp():
            yield op.parameter_name, op.out
        case pd_op.FetchOp() | builtin.ShadowOutputOp():
            yield op.output_name, op.operands[0]
        case _:
            yield from ((value.name_hint, value) for value in op.results if value.name_hint)
            names = Location.of(op.location).values
            if names and op.results:
                in_step = isinstance(op, builtin.SplitOp) and len(names) == len(op.results)
                yield names[0], op.results[0]
                for index, name in enumerate(names[1:], 1):
                    others = op.results[index : index + 1] if in_step else op.results[1:]
                    yield from ((name, value) for value in others)


def _producers(value: SSAValue) -> list[Operation]:
    owner = value.owner
    if isinstance(owner, builtin.SplitOp | builtin.SliceOp):
        return _producers(owner.input)
    return [owner] if isinstance(owner, Operation) else []


def _users(value: SSAValue) -> Iterator[Operation]:
    for use in value.uses:
        if isinstance(use.operation, builtin.CombineOp):
            yield from _users(use.operation.out)
        else:
            yield use.operation


@dataclass(frozen=True)
class AmpRegionPass(Pass):
    """Gives the ops in a name scope options of their own, for a later auto-cast or amp."""

    name = "amp-region"

    scope: tuple[str, ...]
    enable: bool | None = None
    allow: tuple[str, ...] = ()
    block: tuple[str, ...] = ()

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        with blaming(self.name):
            if self.enable is None and not self.allow and not self.block:
                raise XpirError("it has nothing to set; give it 'enable', 'allow' or 'block'")
            op_lists.resolve_both(self.allow, self.block)
            for pattern in self.scope:
                for op, scope in ops_in_scope(module, pattern).items():
                    added = discardable.AmpOptions(self.enable, self.allow, self.block, scope)
                    discardable.set_amp_options(
                        op, *sorted([*discardable.amp_options(op), added], key=_depth)
                    )


def _depth(region: discardable.AmpOptions) -> float:
    """A mark that was set on the op itself lies inside every name scope."""
    return region.scope.count("/") or float("inf")
