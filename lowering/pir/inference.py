"""Attributes that keep the default passes of Paddle Inference from changing a program's results."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import Commutative

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.attributes import BOOL, I32, Kind
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import tensors_in, type_of
from xpir.lowering.pir.onednn import ONEDNN_TYPES
from xpir.lowering.pir.signatures import signatures_of
from xpir.lowering.pir.spelling import is_in_place


def guards(module: ModuleOp) -> dict[Operation, list[tuple[str, Kind[Any], Any]]]:
    """The further attributes of each op that needs some. No kernel reads them."""
    found: dict[Operation, list[tuple[str, Kind[Any], Any]]] = defaultdict(list)
    merged = _merged_values(module)
    for op in _exposed_to_overwriting(module, merged):
        found[op].append(("is_inplace", BOOL, True))  # the pass skips an op that claims to be so
    for number, op in enumerate(_repeated_outputs(module, merged)):
        found[op].append(("xpir_repeat", I32, number))  # ops merge only if all attributes agree
    return found


def _merged_values(module: ModuleOp) -> dict[SSAValue, SSAValue]:
    """For each value that Paddle's elimination of common subexpressions may drop, its twin."""
    merged: dict[SSAValue, SSAValue] = {}
    seen: dict[Hashable, Operation] = {}
    for op in module.body.walk():
        if op.regions:
            continue
        operands = [merged.get(value, value) for value in op.operands]
        if op.has_trait(Commutative):
            operands.sort(key=id)
        first = seen.setdefault((op.name, *operands, frozenset(op.properties.items())), op)
        if first is not op:
            merged.update(zip(op.results, first.results, strict=False))
    return merged


def _exposed_to_overwriting(
    module: ModuleOp, merged: dict[SSAValue, SSAValue]
) -> Iterator[Operation]:
    """The ops that might be made to overwrite a value that is still needed.

    Paddle hands a result of oneDNN to a plain op as a new value in the same buffer, and its
    in-place pass then takes that op for the buffer's last reader.
    """
    ops = list(module.body.walk())
    last_reads = {merged.get(v, v): index for index, op in enumerate(ops) for v in op.operands}

    def is_needed_later(value: SSAValue, index: int) -> bool:
        maker = value.owner
        if isinstance(maker, builtin.ParameterOp | pd_op.DataOp):
            return False
        if not any(tensor.dtype in ONEDNN_TYPES for tensor in tensors_in(type_of(value))):
            return False
        block = maker if isinstance(maker, Block) else maker.parent
        return block is not ops[index].parent or last_reads[value] > index

    for index, op in enumerate(ops):
        can_overwrite = (
            isinstance(op, PdOp) and signatures_of(f"{op.name}_") and not is_in_place(op)
        )
        if can_overwrite and any(is_needed_later(merged.get(v, v), index) for v in op.operands):
            yield op


def _repeated_outputs(module: ModuleOp, merged: dict[SSAValue, SSAValue]) -> list[Operation]:
    """The ops that compute an output a second time. Once merged, two outputs have one name."""
    fetched = [op.x for op in module.ops if isinstance(op, pd_op.FetchOp)]
    first: dict[SSAValue, SSAValue] = {}
    repeats = [v for v in fetched if first.setdefault(merged.get(v, v), v) is not v]
    return list(dict.fromkeys(v.owner for v in repeats if isinstance(v.owner, Operation)))
