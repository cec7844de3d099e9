"""Writes around what Paddle's loaders and default passes would get wrong in a whole program."""

from collections.abc import Hashable, Iterator
from functools import cache
from itertools import count

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.traits import Commutative

from xpir.dialects import builtin, pd_op
from xpir.dialects.analysis.queries import inputs, outermost, parameter_ops
from xpir.dialects.core.attributes import AttributeNumbers
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.expression import Ops
from xpir.dialects.core.modules import ops_in
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import Tensor, tensors_in, type_of
from xpir.formats.pir_encoding import PLACEHOLDER_WEIGHT
from xpir.lowering.paddle.onednn import ONEDNN_TYPES
from xpir.lowering.pir.signatures import signatures_of
from xpir.lowering.pir.spelling import is_in_place
from xpir.passes.core.base import Parameters


def ensure_a_weight(module: ModuleOp, parameters: Parameters) -> None:
    """Paddle Inference 3.0 loads no model without a weights file, nor one with an empty file."""
    if parameter_ops(module):
        return
    parameters[PLACEHOLDER_WEIGHT] = np.zeros(1, "float32")
    Emitter.at_start(module.body.block).op(
        builtin.ParameterOp,
        parameter_name=PLACEHOLDER_WEIGHT,
        trainable=False,
        result_types=[Tensor((1,), "float32")],
    )


def order_outputs(module: ModuleOp) -> None:
    """`paddle.jit.load` returns the outputs in the order of their ops, whatever their columns."""
    fetches = outermost(module, pd_op.FetchOp)
    if (ordered := sorted(fetches, key=lambda op: op.col)) != fetches:
        module.body.block.add_ops([module.body.block.detach_op(op) for op in ordered])


def separate_outputs(module: ModuleOp) -> None:
    """Paddle renames a value to fetch it, so neither it nor a twin may have a name already."""
    fetches = outermost(module, pd_op.FetchOp)
    merged = _merged_values(module) if len(fetches) > 1 else {}

    def origin(value: SSAValue) -> tuple[SSAValue, int]:
        """What the value is a copy of, and by how many steps."""
        copies = 0
        while isinstance(value.owner, pd_op.AssignOp):
            value, copies = value.owner.x, copies + 1
        return merged.get(value, value), copies

    given = (*outermost(module, pd_op.DataOp), *outermost(module, builtin.ParameterOp))
    named = {origin(op.out) for op in given}
    for op in fetches:
        source, copies = origin(op.x)
        while (source, copies) in named:
            op.operands[0] = Emitter.before(op)(pd_op.AssignOp, op.x)
            copies += 1
        named.add((source, copies))


def keep_reshapes_from_fusing(module: ModuleOp) -> None:
    """A transpose that oneDNN fuses with a reshape keeps its type, so a `combine` rejects it.

    The fusion looks for a `full_int_array`, so another constant keeps it away.
    """
    for op in ops_in(module):
        if not isinstance(op, pd_op.ReshapeOp | pd_op.UnsqueezeOp):
            continue
        x, sizes = (value.owner for value in op.operands)
        if not isinstance(x, pd_op.TransposeOp) or not isinstance(sizes, pd_op.FullIntArrayOp):
            continue
        if any(isinstance(use.operation, builtin.CombineOp) for use in op.out.uses):
            op.operands[1] = Ops(Emitter.before(op)).literal(sizes.value, "int64").ir


def free_output_names(module: ModuleOp) -> dict[pd_op.FetchOp, str]:
    """New names for outputs whose own are taken. Paddle keeps one tensor for each name."""
    fetches = outermost(module, pd_op.FetchOp)
    taken = {*inputs(module), *(op.parameter_name for op in parameter_ops(module))}
    wanted = {op.output_name for op in fetches}
    names: dict[pd_op.FetchOp, str] = {}
    for op in fetches:
        if (name := op.output_name) in taken:
            numbered = (f"{op.output_name}_{number}" for number in count(op.col))
            name = names[op] = next(n for n in numbered if n not in taken and n not in wanted)
        taken.add(name)
    return names


def _merged_values(module: ModuleOp) -> dict[SSAValue, SSAValue]:
    """For each value that Paddle's elimination of common subexpressions may drop, its twin."""
    merged: dict[SSAValue, SSAValue] = {}
    seen: dict[Hashable, Operation] = {}
    numbers, commutes = AttributeNumbers(), cache(lambda op_class: op_class.has_trait(Commutative))
    for op in ops_in(module):
        if op.regions:
            continue
        operands = [merged.get(value, value) for value in op.operands]
        if commutes(type(op)):
            operands.sort(key=id)
        first = seen.setdefault((op.name, *map(id, operands), numbers.named(op.properties)), op)
        if first is not op:
            merged.update(zip(op.results, first.results, strict=False))
    return merged


def exposed_to_overwriting(module: ModuleOp) -> Iterator[Operation]:
    """The ops that might be made to overwrite a value that is still needed.

    Paddle hands a result of oneDNN to a plain op as a new value in the same buffer, and its
    in-place pass then takes that op for the buffer's last reader.
    """
    ops, merged = ops_in(module), _merged_values(module)
    last_reads = {merged.get(v, v): index for index, op in enumerate(ops) for v in op.operands}

    def is_needed_later(value: SSAValue, index: int) -> bool:
        maker = value.owner
        if isinstance(maker, (builtin.ParameterOp, pd_op.DataOp)):
            return False
        if not any(tensor.dtype in ONEDNN_TYPES for tensor in tensors_in(type_of(value))):
            return False
        block = maker.parent if isinstance(value, OpResult) else maker
        return block is not ops[index].parent or last_reads[value] > index

    for index, op in enumerate(ops):
        can_overwrite = (
            isinstance(op, PdOp) and signatures_of(f"{op.name}_") and not is_in_place(op)
        )
        if can_overwrite and any(is_needed_later(merged.get(v, v), index) for v in op.operands):
            yield op
