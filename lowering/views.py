"""Finds the views that cannot be read as copies, since the program writes to their memory."""

from collections.abc import Hashable, Iterable, Sequence

from xpir.formats.pir_encoding import Json
from xpir.formats.program_desc import LegacyOp

VIEWS = frozenset(
    """as_strided coalesce_tensor index_select_strided set tensor_unfold view_shape
    view_slice""".split()  # noqa: SIM905
)
"""The ops whose results share memory with their operands."""
_FROM_THE_STORAGE = ("as_strided", "set")
"""They count elements from the start of the storage, where a view need not begin."""


class _Views:
    def __init__(self) -> None:
        self.unsafe: set[str] = set()
        self._viewers: dict[Hashable, set[str]] = {}
        self._results: set[Hashable] = set()

    def view(self, op: str, operands: Sequence[Hashable], results: Sequence[Hashable]) -> None:
        if op in _FROM_THE_STORAGE and not self._results.isdisjoint(operands):
            self.unsafe.add(op)
        for buffer in (*operands, *results):
            self._viewers.setdefault(buffer, set()).add(op)
        self._results.update(results)

    def overwrite(self, buffers: Iterable[Hashable]) -> None:
        self.unsafe.update(op for buffer in buffers for op in self._viewers.get(buffer, ()))


def unsafe_legacy_views(ops: Iterable[LegacyOp]) -> set[str]:
    """The types of those ops. `ops` are in the order in which they run."""
    views = _Views()
    for op in ops:
        written = [name for names in op.outputs.values() for name in names]
        views.overwrite(written)
        if op.type in VIEWS:
            views.view(op.type, [name for names in op.inputs.values() for name in names], written)
    return views.unsafe


def unsafe_json_views(ops: Iterable[Json]) -> set[str]:
    """The tags of those ops. An op in place is taken to overwrite each of its operands."""
    views, buffers = _Views(), dict[int, list[int]]()
    for op in ops:
        if (tag := op["#"]) == "p":
            continue
        operands = [b for slot in op["I"] if slot["%"] for b in buffers.get(slot["%"], [slot["%"]])]
        results = [slot["%"] for slot in op["O"]]
        if tag in ("0.combine", "0.split", "0.slice"):
            buffers.update(dict.fromkeys(results, operands))
        elif tag.endswith("_"):
            views.overwrite(operands)
        if (name := tag.removeprefix("1.").removesuffix("_")) in VIEWS:
            views.view(name, operands, results)
    return {f"1.{name}{suffix}" for name in views.unsafe for suffix in ("", "_")}
