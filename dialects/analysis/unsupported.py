"""Finds the ops that xpir does not support, and words the error about them."""

from dataclasses import replace

from xdsl.ir import Block, Operation

from xpir.dialects import pd_op
from xpir.dialects.core.locations import Location
from xpir.dialects.core.modules import ops_in
from xpir.errors import XpirError


def unsupported_ops(root: Operation | Block) -> dict[str, list[pd_op.OpaqueOp]]:
    """The opaque ops, by the names that xpir does not support.

    Those that are opaque only because of their operands are left out, if there are others.
    """
    opaque = [op for op in ops_in(root) if isinstance(op, pd_op.OpaqueOp)]
    found: dict[str, list[pd_op.OpaqueOp]] = {}
    for op in opaque:
        for name in [op.op_name] * (op.cause != "operands") + list(op.holds):
            found.setdefault(name, []).append(op)
    for op in () if found else opaque:
        found.setdefault(op.op_name, []).append(op)
    return found


def require_supported(root: Operation | Block, action: str) -> None:
    """Raises one error that lists every opaque op. `action` follows "cannot"."""
    if not (found := unsupported_ops(root)):
        return
    lines = [f"cannot {action}: xpir does not support these ops (see docs/ops.md)"]
    for name, ops in found.items():
        origin = replace(Location.of(ops[0].location), legacy_op="")
        notes = [
            f"{len(ops)} times" * (len(ops) > 1),
            str(origin),
            _CAUSES.get(ops[0].cause, "") * (name == ops[0].op_name),
        ]
        lines.append(f"  {name}: {', '.join(filter(None, notes))}".removesuffix(": "))
    lines.append("such a program can still be rewritten, and saved in the format that it came from")
    raise XpirError("\n".join(lines))


_CAUSES = {
    "sequences": "works on variable-length (LoD) sequences; if docs/sequences.md lists it, load "
    "the model's .pdmodel, else pad them and export a dense model",
    "lod": "is given sequences (LoD) that have too many levels, or come out of a loop or a branch; "
    "pad them and export a dense model",
    "operands": "on this type of value",
}
