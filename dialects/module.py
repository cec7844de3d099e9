"""Questions about a whole program: its inputs, outputs and parameters, and whether it is valid."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import Rewriter
from xdsl.utils.exceptions import VerifyException

from xpir.dialects import builtin, pd_op
from xpir.dialects.base import values_read
from xpir.dialects.limits import MAX_NESTING, past
from xpir.dialects.origin import Origin, describe
from xpir.dialects.pd_kernel import KernelOp
from xpir.dialects.types import (
    InvalidOp,
    Tensor,
    compatible,
    holds_floats,
    tensor_of,
)
from xpir.errors import XpirError

STOP_GRADIENT = "stop_gradient"
"""A unit attribute on an op through whose results no gradient flows."""


class InvalidProgram(InvalidOp):
    """A verifier's complaint, with the op that it is about."""

    def __init__(self, message: str, op: Operation) -> None:
        super().__init__(message)
        self.op = op


def inputs(module: ModuleOp) -> dict[str, pd_op.DataOp]:
    return {op.input_name: op for op in module.ops if isinstance(op, pd_op.DataOp)}


def outputs(module: ModuleOp) -> list[tuple[str, SSAValue]]:
    """The names and values that a run returns, in order."""
    fetches = sorted(
        (op for op in module.ops if isinstance(op, pd_op.FetchOp)), key=lambda op: op.col
    )
    return [(op.output_name, op.x) for op in fetches] or [
        (op.output_name, op.value) for op in module.ops if isinstance(op, builtin.ShadowOutputOp)
    ]


def parameter_ops(module: ModuleOp) -> list[builtin.ParameterOp]:
    return [op for op in module.walk() if isinstance(op, builtin.ParameterOp)]


def updates(module: ModuleOp) -> dict[str, SSAValue]:
    """What a run stores in each parameter that it changes."""
    stores = (op for op in module.ops if isinstance(op, builtin.SetParameterOp))
    return {op.parameter_name: op.value for op in stores}


def gather_parameters(module: ModuleOp) -> None:
    """Leaves one op for each parameter, outside all regions."""
    first: dict[str, builtin.ParameterOp] = {}
    for op in parameter_ops(module):
        if (kept := first.setdefault(op.parameter_name, op)) is not op:
            Rewriter.replace_op(op, [], kept.results)
        elif (top := module.body.block.find_ancestor_op_in_block(op)) and top is not op:
            op.detach()
            module.body.block.insert_op_before(op, top)


def is_lowered(module: ModuleOp) -> bool:
    return any(isinstance(op, KernelOp) for op in module.walk())


def parameter_types(module: ModuleOp) -> dict[str, Tensor]:
    return {op.parameter_name: tensor_of(op.out) for op in parameter_ops(module)}


def unsupported_ops(root: Operation | Block) -> dict[str, list[pd_op.OpaqueOp]]:
    """The opaque ops, by the names that xpir does not support.

    Those that are opaque only because of their operands are left out, if there are others.
    """
    opaque = [op for op in root.walk() if isinstance(op, pd_op.OpaqueOp)]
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
        origin = replace(Origin.of(ops[0].location), legacy_op="")
        notes = [
            f"{len(ops)} times" * (len(ops) > 1),
            str(origin),
            _CAUSES.get(ops[0].cause, "") * (name == ops[0].op_name),
        ]
        lines.append(f"  {name}: {', '.join(filter(None, notes))}".removesuffix(": "))
    lines.append("such a program can still be rewritten, and saved in the format that it came from")
    raise XpirError("\n".join(lines))


_CAUSES = {
    "sequences": "works on variable-length (LoD) sequences; pad them and export a dense model",
    "operands": "on this type of value",
}


def suggest_name(value: SSAValue, name: str) -> None:
    """Names a value in the text. The printer numbers repeats, so a name never ends in `_1`."""
    hint = re.sub(r"_+(?=\d+$)", "", re.sub(r"[^A-Za-z0-9_.]+", "_", name))
    hint = re.sub(r"(_\d+)+$", "", hint)
    value.name_hint = hint if re.match("[A-Za-z_]", hint) else None


def stop_gradient(op: Operation) -> None:
    op.attributes[STOP_GRADIENT] = UnitAttr()


def _gradient_flow(module: ModuleOp) -> Iterator[tuple[Operation, bool, set[SSAValue]]]:
    """Each op, whether a gradient could flow through it, and the values found so far."""
    found: set[SSAValue] = set()
    for op in module.walk():
        if isinstance(op, builtin.ParameterOp):
            reached = op.trainable
        else:
            reached = isinstance(op, pd_op.DataOp) or (
                op is not module and not found.isdisjoint(values_read(op))
            )
        arguments = [argument for region in op.regions for argument in region.block.args]
        floats = [value for value in (*op.results, *arguments) if holds_floats(value)]
        if reached and STOP_GRADIENT not in op.attributes:
            found.update(floats)
        yield op, reached and bool(floats), found


def differentiable_values(module: ModuleOp) -> set[SSAValue]:
    """The values that Paddle would give `stop_gradient = False`."""
    ((_, _, found),) = deque(_gradient_flow(module), maxlen=1)
    return found


def drop_implied_stop_gradients(module: ModuleOp) -> None:
    """Paddle's files flag every value; only the ops where a gradient does stop keep the flag."""
    for op, reached, _ in _gradient_flow(module):
        if not reached:
            op.attributes.pop(STOP_GRADIENT, None)


def verify(module: ModuleOp) -> None:
    """Checks each op, and what xDSL does not: that values are defined before they are used."""
    if len(module.body.blocks) != 1 or module.body.block.args:
        raise InvalidProgram("a module must have one block, with no arguments", module)
    _verify_block(module.body.block, set())
    _verify_names(module)


def _verify_block(block: Block, defined: set[SSAValue], depth: int = 0) -> None:
    local: list[SSAValue] = list(block.args)
    defined.update(local)
    for op in block.ops:
        if not defined.issuperset(op.operands):
            raise InvalidProgram(f"{describe(op)}: it uses a value before its definition", op)
        for region in op.regions:
            if depth == MAX_NESTING:
                raise InvalidProgram(f"{describe(op)}: it is nested {past(depth, 'deep')}", op)
            for inner in region.blocks:
                _verify_block(inner, defined, depth + 1)
        try:
            op.verify_()
        except InvalidOp as error:
            raise InvalidProgram(str(error), op) from None
        except VerifyException as error:
            raise InvalidProgram(f"{describe(op)}: {error}", op) from None
        local += op.results
        defined.update(op.results)
    defined.difference_update(local)


def _verify_names(module: ModuleOp) -> None:
    seen: dict[tuple[str, object], Tensor] = {}
    for op in module.walk():
        match op:
            case builtin.ParameterOp() | builtin.SetParameterOp():
                type = tensor_of((*op.results, *op.operands)[0])
                if not compatible(type, first := seen.setdefault(("", op.parameter_name), type)):
                    rule = f"parameter '{op.parameter_name}' is both {first} and {type}"
                    raise InvalidProgram(f"{describe(op)}: {rule}", op)
            case pd_op.DataOp() | pd_op.FetchOp():
                key = (op.name, op.col if isinstance(op, pd_op.FetchOp) else op.input_name)
                if key in seen:
                    raise InvalidProgram(f"{describe(op)}: there are two for {key[1]!r}", op)
                seen[key] = tensor_of(op.out)
            case _:
                pass
        at_top = (pd_op.DataOp, pd_op.FetchOp, builtin.SetParameterOp, builtin.ShadowOutputOp)
        if isinstance(op, at_top) and op.parent_op() is not module:
            raise InvalidProgram(f"{describe(op)}: it must not be inside a region", op)
