"""Finds a program's ops again after it was saved in another format.

That renames them, and a writer may add an op, drop one, or spell one with several.
"""

from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xpir.dialects import builtin
from xpir.dialects.analysis.queries import parameter_ops
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import holds_floats
from xpir.passes.core.value_names import computing_ops, kind_of, op_names

_PLUMBING = {"assign", "cast", "expand", "flatten", "reshape", "scale", "slice", "squeeze"}
_PLUMBING |= {"dropout", "shape", "shape64", "transpose", "unsqueeze"}
"""What writers and readers add and drop."""
_MOST_RESPELLED = 0.25
_MOST_UNPAIRED = 0.05
"""Shares of all ops, past which it is taken for another model."""


def outline(module: ModuleOp) -> dict[str, str]:
    """Each op on floats by name, as its kind and the name of its weight, which formats keep."""
    names = op_names(module)
    return {names[op]: _label(source) for op, source in computing_ops(module) if _counts(op)}


def counterparts(
    before: Mapping[str, str], module: ModuleOp
) -> dict[Operation, Sequence[str]] | None:
    """For each op on floats, those of the outline `before` that it stands for, if any.

    It gives `None` if the outline is that of another model.
    """
    pairs = [(op, _label(source)) for op, source in computing_ops(module) if _counts(op)]
    ops, new = [op for op, _ in pairs], [label for _, label in pairs]
    names, old = list(before), list(before.values())
    found: dict[Operation, Sequence[str]] = {}
    respelled = unpaired = 0
    if not _weights(old) <= {op.parameter_name for op in parameter_ops(module)}:
        return None
    for tag, i, j, k, m in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if tag == "equal":
            found |= {op: [name] for op, name in zip(ops[k:m], names[i:j], strict=True)}
            continue
        gone, come = _essential(old[i:j]), _essential(new[k:m])
        if gone and come:
            respelled += len(gone)
        else:
            unpaired += len(gone) + len(come)
        found |= dict.fromkeys(ops[k:m], names[i:j])
    is_alike = respelled <= max(_MOST_RESPELLED * len(old), 1) and unpaired <= _MOST_UNPAIRED * len(
        old
    )
    return found if is_alike else None


def _counts(op: Operation) -> bool:
    return any(map(holds_floats, op.operands))


def _label(op: PdOp) -> str:
    owners = (value.owner for value in op.operands)
    weights = [owner.parameter_name for owner in owners if isinstance(owner, builtin.ParameterOp)]
    return " ".join([kind_of(op), *weights[:1]])


def _essential(labels: Sequence[str]) -> list[str]:
    return [label for label in labels if label.partition(" ")[0] not in _PLUMBING]


def _weights(labels: Sequence[str]) -> set[str]:
    return {label.partition(" ")[2] for label in labels} - {""}
