"""Prints ops.md from the dialect: `python docs/list_ops.py > docs/ops.md`."""

import inspect
from collections import defaultdict

from xpir.dialects.core.fields import REQUIRED, Form
from xpir.dialects.core.op import OPS, PdOp
from xpir.dialects.core.types import LOW_FLOATS
from xpir.lowering.legacy.translation import RULES

HEAD = """# Ops

This page is generated: `python docs/list_ops.py > docs/ops.md`.

Operands come first, then attributes with their defaults. `x?` may be left out, `x[]` is a vector
of tensors, and `x...` is any number of values. `x: ints` and `x: number` are operands that stand
for attributes. "Low" gives the 16-bit types in which auto-cast may run the op.
"""
MARKS = {Form.VECTOR: "[]", Form.VARIADIC: "...", Form.INTS: ": ints", Form.SCALAR: ": number"}


def signature(op: type[PdOp]) -> str:
    operands = [f.name + "?" * f.optional + MARKS.get(f.form, "") for f in op.signature.operands]
    attributes = [
        f.ir_name if f.default is REQUIRED else f"{f.ir_name} = {f.kind.format(f.default)}"
        for f in op.signature.attributes
    ]
    results = ", ".join(f.name for f in op.signature.results)
    arguments = "; ".join(", ".join(part) for part in (operands, attributes) if part)
    return f"({arguments})" + (f" -> {results}" if results else "")


def row(op: type[PdOp]) -> str:
    summary = " ".join(inspect.cleandoc(op.__doc__ or "").partition("\n\n")[0].split())
    low = sorted(op.low_kernels) if op.has_kernel and op.auto_casts else []
    cells = [
        f"`{op.name}`",
        f"`{signature(op)}`",
        "both" if set(low) == LOW_FLOATS else "".join(low),
        summary,
    ]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def page() -> str:
    families: dict[str, list[type[PdOp]]] = defaultdict(list)
    gradients: list[str] = []
    for name, op in sorted(OPS.items()):
        if name.endswith("_grad"):
            gradients.append(name)
        elif op.__module__.startswith("xpir."):
            families[op.__module__.rpartition(".")[2]].append(op)
    parts = [HEAD]
    for family, ops in sorted(families.items()):
        title = family.replace("_", " ").capitalize()
        table = ["| op | signature | low | what it does |", "|---|---|---|---|", *map(row, ops)]
        parts.append("\n".join([f"## {title}", "", *table, ""]))
    for title, names in (
        ("Gradient ops", gradients),
        ("Legacy ops that are translated", sorted(RULES)),
    ):
        parts.append(f"## {title}\n\n{', '.join(f'`{name}`' for name in names)}\n")
    return "\n".join(parts)


if __name__ == "__main__":
    print(page(), end="")
