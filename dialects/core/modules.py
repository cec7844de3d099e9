"""Makes, walks and copies ops as xDSL does, less the generality that costs time for every op."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from xdsl.dialects.builtin import UNKNOWN_LOC, ModuleOp
from xdsl.ir import Attribute, Block, Operation, OpResult, Region, SSAValue, SSAValues


def initialize(
    op: Operation,
    operands: Iterable[SSAValue],
    result_types: Iterable[Attribute],
    properties: dict[str, Attribute],
    regions: Iterable[Region] = (),
) -> None:
    """What `Operation.__init__` does for an op with no successors, attributes or location."""
    op.operands = tuple(operands)
    op.results = SSAValues([OpResult(type, op, index) for index, type in enumerate(result_types)])
    op.properties, op.attributes, op.location = properties, {}, UNKNOWN_LOC
    for region in regions:
        op.add_region(region)
    op.__post_init__()


def remade(
    op: Operation,
    op_class: type[Operation],
    operands: Iterable[SSAValue],
    properties: Mapping[str, Attribute],
    regions: Iterable[Region] = (),
) -> Operation:
    """A new op with the result types, attributes and location of `op`."""
    new = op_class.__new__(op_class)
    initialize(new, operands, [result.type for result in op.results], dict(properties), regions)
    new.attributes, new.location = dict(op.attributes), op.location
    return new


def ops_in(root: Operation) -> list[Operation]:
    """What `root.walk()` gives after the root: each op, and then those that it holds."""
    found: list[Operation] = []
    for block in (block for region in root.regions for block in region.blocks):
        op = block.first_op
        while op is not None:
            found.append(op)
            if op.regions:
                found += ops_in(op)
            op = op.next_op
    return found


def clone(module: ModuleOp) -> ModuleOp:
    """`module.clone()`, in one sweep if nothing is used before its definition."""
    try:
        return _copy(module, {})  # pyright: ignore[reportReturnType]
    except KeyError:
        return module.clone()


def _copy(op: Operation, copies: dict[object, Any]) -> Operation:
    operands = [copies[value] for value in op.operands]
    regions = [Region([_copy_block(b, copies) for b in region.blocks]) for region in op.regions]
    new = remade(op, type(op), operands, op.properties, regions)
    if op.successors:
        new.successors = [copies[block] for block in op.successors]
    _pair(op.results, new.results, copies)
    return new


def _copy_block(block: Block, copies: dict[object, Any]) -> Block:
    new = copies[block] = Block()
    for index, argument in enumerate(block.args):
        new.insert_arg(argument.type, index, argument.location)
    _pair(block.args, new.args, copies)
    for op in block.ops:
        new.add_op(_copy(op, copies))
    return new


def _pair(old: Sequence[SSAValue], new: Sequence[SSAValue], copies: dict[object, Any]) -> None:
    for value, copy in zip(old, new, strict=True):
        copy.name_hint, copies[value] = value.name_hint, copy
