"""Makes, walks and copies ops as xDSL does, less the generality that costs time for every op."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

from xdsl.dialects.builtin import UNKNOWN_LOC, ModuleOp
from xdsl.ir import Attribute, Block, Operation, OpResult, Region, SSAValue, SSAValues, Use

OpT = TypeVar("OpT", bound=Operation)
Properties: TypeAlias = dict[str, Attribute]
Conversion: TypeAlias = Callable[[Operation], tuple[type[Operation], Properties]]
"""Gives the class and the properties of an op's copy."""


def outline(op: Operation, operands: Iterable[SSAValue], properties: Properties) -> None:
    """Starts an op that can be asked questions, but is no user of its operands yet."""
    op._operands = SSAValues(operands)
    op.properties, op.attributes, op.location = properties, {}, UNKNOWN_LOC


def complete(op: Operation, result_types: Iterable[Attribute]) -> None:
    """Makes an outlined op a user of its operands, and gives it its results."""
    uses: list[Use] = []
    for value in op._operands:
        use = Use(op, len(uses))
        value.add_use(use)
        uses.append(use)
    results: list[OpResult] = []
    for type in result_types:
        results.append(OpResult(type, op, len(results)))
    op._operand_uses, op.results = tuple(uses), SSAValues(results)


def make(
    op_class: type[OpT],
    operands: Iterable[SSAValue],
    result_types: Iterable[Attribute],
    properties: Properties,
) -> OpT:
    """`op_class.create`, for properties that are complete and that the op may keep."""
    op = op_class.__new__(op_class)
    outline(op, operands, properties)
    complete(op, result_types)
    return op


def append(block: Block, op: Operation) -> None:
    """`block.add_op`, for an op that is in no block and does not hold this one."""
    last = block._last_op
    op.parent, op._prev_op, block._last_op = block, last, op
    if last is None:
        block._first_op = op
    else:
        last._next_op = op


def ops_of(block: Block) -> list[Operation]:
    """`list(block.ops)`."""
    found: list[Operation] = []
    op = block._first_op
    while op is not None:
        found.append(op)
        op = op._next_op
    return found


def ops_in(root: Operation | Block) -> list[Operation]:
    """What `root.walk()` gives inside the root: each op, and then those that it holds."""
    found: list[Operation] = []
    for block in _blocks_of(root) if isinstance(root, Operation) else [root]:
        op = block._first_op
        while op is not None:
            found.append(op)
            if op.regions:
                found += ops_in(op)
            op = op._next_op
    return found


def _blocks_of(op: Operation) -> list[Block]:
    found: list[Block] = []
    for region in op.regions:
        block = region._first_block
        while block is not None:
            found.append(block)
            block = block._next_block
    return found


def same_kind(op: Operation) -> tuple[type[Operation], Properties]:
    return type(op), op.properties.copy()


def clone(module: ModuleOp) -> ModuleOp:
    """`module.clone()`, in one sweep if nothing is used before its definition."""
    try:
        return converted(module, same_kind)
    except KeyError:
        return module.clone()


def converted(module: ModuleOp, convert: Conversion) -> ModuleOp:
    """A copy in which each op may be of another kind. Values must be defined before their uses."""
    return _copy(module, convert, {})  # pyright: ignore[reportReturnType]


def _copy(op: Operation, convert: Conversion, copies: dict[int, Any]) -> Operation:
    op_class, properties = convert(op)
    operands = [copies[id(value)] for value in op._operands]
    new = make(op_class, operands, [result._type for result in op.results], properties)
    new.attributes, new.location = op.attributes.copy(), op.location
    for region in op.regions:
        new.add_region(Region([_copy_block(block, convert, copies) for block in region.blocks]))
    if op._successors:
        new.successors = [copies[id(block)] for block in op.successors]
    _pair(op.results, new.results, copies)
    return new


def _copy_block(block: Block, convert: Conversion, copies: dict[int, Any]) -> Block:
    new = copies[id(block)] = Block()
    for index, argument in enumerate(block.args):
        new.insert_arg(argument.type, index, argument.location)
    _pair(block.args, new.args, copies)
    for op in ops_of(block):
        append(new, _copy(op, convert, copies))
    return new


def _pair(old: Sequence[SSAValue], new: Sequence[SSAValue], copies: dict[int, Any]) -> None:
    for value, copy in zip(old, new, strict=True):
        copy._name, copies[id(value)] = value._name, copy
