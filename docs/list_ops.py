"""Prints ops.md from the dialect: `python docs/list_ops.py > docs/ops.md`."""

import inspect
import re
import textwrap
from collections import defaultdict
from collections.abc import Container, Iterable
from fnmatch import fnmatchcase

from left_out_ops import KINDS, Kind

from xpir.dialects import BUILT_IN_OPS
from xpir.dialects.core.fields import REQUIRED, Form
from xpir.dialects.core.op import OPS, PdOp
from xpir.dialects.core.types import LOW_FLOATS
from xpir.dialects.pd_op import GradOp
from xpir.formats.pir_encoding import encode_op_name
from xpir.lowering.legacy import rules  # noqa: F401  (importing rules registers them)
from xpir.lowering.legacy.op_protos import legacy_types
from xpir.lowering.legacy.translation import RULES
from xpir.lowering.pir.importer import is_known
from xpir.lowering.pir.signatures import op_names

HEAD = """# Ops

This page is generated: `python docs/list_ops.py > docs/ops.md`. It has xpir's ops by family, then
[their gradient ops](#gradient-ops), [the other ops that it reads](#ops-that-are-translated) and
[what stays out](#what-stays-out).

Operands come first, then attributes with their defaults. `x?` may be left out, `x[]` is a vector
of tensors, and `x...` is any number of values. `x: ints` and `x: number` are operands that stand
for attributes. "Low" gives the 16-bit types in which auto-cast may run the op.
"""
GRADIENTS = """## Gradient ops

Each has Paddle's signature. An op without one is differentiated through its decomposition.
"""
TRANSLATED = """## Ops that are translated

Reading a file turns these into the ops above, which are then what passes see and writers save. The
lists leave out the names that xpir's own ops have. An op's gradient op is read too, by
differentiating what the op became. Auto-cast decides for the parts, but leaves them in float32 if
Paddle has no 16-bit kernel for the op.

A form that a translation does not cover stays opaque:

- `margin_cross_entropy` and `class_center_sample` over several ranks;
- a view, such as `view_shape`, `as_strided` or `coalesce_tensor`, whose memory the program writes
  to afterwards;
- `detection_map` that keeps its state in persistable variables, whose LoD xpir does not store.

Samplers draw from Paddle's distribution, but not its numbers. `check_numerics` stops the run at
level 0, and prints nothing.
"""
LEFT_OUT = """## What stays out

These are all the other ops of Paddle 3.0 to 3.3, and of Paddle 2.6 but for its sparse, XPU,
collective and parameter-server families. They and their gradient ops are
[kept opaque](control-flow.md#unknown-ops): the program opens, passes work on it, and it can be
saved in its own format, but it does not run. An op with a † is read from one format, and not
from the other.
"""
STRUCTURE = """feed conditional_block conditional_block_infer select_input select_output while
    pylayer recurrent""".split()  # noqa: SIM905
"""The legacy ops that the importer reads itself, without a rule."""
MOST_NAMED = 50
"""A kind with more ops than this is given by its patterns."""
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


def json_ops() -> dict[str, bool]:
    """For each op of Paddle 3, whether xpir reads it. An in-place form counts as the op."""
    return {
        name.removeprefix("pd_op.").removesuffix("_"): is_known(encode_op_name(name))
        for name in sorted(op_names())
    }


def legacy_ops() -> dict[str, bool]:
    return {type: type in RULES or type in STRUCTURE for type in legacy_types()}


def forward_name(name: str) -> str:
    return re.sub("_?(_double|_triple|_grad)+$", "", name)


def left_out() -> set[str]:
    """The ops that either format lacks, less the gradient ops of those."""
    names = {name for ops in (json_ops(), legacy_ops()) for name, known in ops.items() if not known}
    return {name for name in names if forward_name(name) not in names - {name}}


def kind_of(name: str) -> Kind | None:
    matching = (kind for kind in KINDS for p in kind.patterns.split() if fnmatchcase(name, p))
    return next(matching, None)


def read_ops() -> set[str]:
    return {name for ops in (json_ops(), legacy_ops()) for name, known in ops.items() if known}


def listing(names: Iterable[str], marked: Container[str] = ()) -> str:
    words = (f"`{name}`†" if name in marked else f"`{name}`" for name in sorted(names))
    return textwrap.fill(", ".join(words), 100) + "\n"


def family_sections(ops: Iterable[type[PdOp]]) -> Iterable[str]:
    families: dict[str, list[type[PdOp]]] = defaultdict(list)
    for op in ops:
        families[op.__module__.rpartition(".")[2]].append(op)
    for family, members in sorted(families.items()):
        title = family.replace("_", " ").capitalize()
        table = ["| op | signature | low | what it does |", "|---|---|---|---|", *map(row, members)]
        yield "\n".join([f"## {title}", "", *table, ""])


def translated_sections() -> Iterable[str]:
    own = {name.removeprefix("pd_op.").removesuffix("_") for name in BUILT_IN_OPS}
    older = dict.fromkeys(RULES, True)  # Paddle 2.6 has dropped some of these
    for title, ops in (("From JSON", json_ops()), ("From legacy files", legacy_ops() | older)):
        names = [name for name, known in ops.items() if known and name not in own]
        yield f"### {title}\n\n" + listing(n for n in names if not re.search(r"_grad\d?$", n))


def left_out_sections() -> Iterable[str]:
    kinds, read = {name: kind_of(name) for name in left_out()}, read_ops()
    for kind in KINDS:
        if names := [name for name, own in kinds.items() if own is kind]:
            shown = names if len(names) <= MOST_NAMED else shortened(names, kind, read)
            yield f"### {kind.title}\n\n{textwrap.fill(kind.reason, 100)}\n\n{listing(shown, read)}"


def shortened(names: list[str], kind: Kind, read: set[str]) -> set[str]:
    """A pattern stands for the names that it matches, if it matches no op that xpir reads."""
    exact = [p for p in kind.patterns.split() if not any(fnmatchcase(name, p) for name in read)]
    return {next((p for p in exact if fnmatchcase(name, p)), name) for name in names}


def page() -> str:
    ops = [OPS[name] for name in sorted(BUILT_IN_OPS)]
    gradients = [op.name.removeprefix("pd_op.") for op in ops if issubclass(op, GradOp)]
    return "\n".join(
        [
            HEAD,
            *family_sections(op for op in ops if not issubclass(op, GradOp)),
            GRADIENTS,
            listing(gradients),
            TRANSLATED,
            *translated_sections(),
            LEFT_OUT,
            *left_out_sections(),
        ]
    )


if __name__ == "__main__":
    print(page(), end="")
