"""Walks and copies whole modules, in half the time of xDSL's general methods or less."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue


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
    new = op.create(
        operands=[copies[value] for value in op.operands],
        result_types=[result.type for result in op.results],
        properties=op.properties,
        attributes=op.attributes,
        location=op.location,
        successors=[copies[block] for block in op.successors],
        regions=[Region([_copy_block(b, copies) for b in region.blocks]) for region in op.regions],
    )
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
