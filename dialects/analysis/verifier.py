"""Checks that a whole program is valid."""

from collections.abc import Hashable

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from xpir.dialects import BUILT_IN_OPS, builtin, pd_op
from xpir.dialects.core.limits import MAX_NESTING, past
from xpir.dialects.core.locations import describe
from xpir.dialects.core.modules import ops_in
from xpir.dialects.core.op import OPS, PdOp
from xpir.dialects.core.types import InvalidOp, Tensor, compatible, tensor_of
from xpir.dialects.pd_kernel import KernelOp

_AT_TOP = (pd_op.DataOp, pd_op.FetchOp, builtin.SetParameterOp, builtin.ShadowOutputOp)


class InvalidProgram(InvalidOp):
    """A verifier's complaint, with the op that it is about."""

    def __init__(self, message: str, op: Operation) -> None:
        super().__init__(message)
        self.op = op


def verify(module: ModuleOp) -> None:
    """Checks each op, and what xDSL does not: that values are defined before they are used."""
    if len(module.body.blocks) != 1 or module.body.block.args:
        raise InvalidProgram("a module must have one block, with no arguments", module)
    _Verifier().block(module.body.block)
    _verify_names(module)


class _Verifier:
    """Layers repeat, so an op is not checked again if it has all that an earlier one had.

    Attributes and types are told apart by identity: equal ones are mostly shared, and hashing
    them would cost as much as the check.
    """

    def __init__(self) -> None:
        self._defined: dict[SSAValue, Hashable] = {}
        """For each value in scope, a stand-in for all that the check of a user can see of it."""
        self._checked: dict[Hashable, int] = {}

    def block(self, block: Block, depth: int = 0) -> None:
        outer = len(self._defined)
        self._defined.update((argument, id(argument.type)) for argument in block.args)
        for op in block.ops:
            operands = tuple(map(self._defined.get, op.operands))
            if None in operands:
                raise InvalidProgram(f"{describe(op)}: it uses a value before its definition", op)
            for region in op.regions:
                if depth == MAX_NESTING:
                    raise InvalidProgram(f"{describe(op)}: it is nested {past(depth, 'deep')}", op)
                for inner in region.blocks:
                    self.block(inner, depth + 1)
            self._op(op, operands)
        while len(self._defined) > outer:
            self._defined.popitem()

    def _op(self, op: Operation, operands: Hashable) -> None:
        op_class = _self_contained_class(op)
        if op_class is None:
            _check(op)
            self._defined.update((result, result) for result in op.results)
            return
        results = [(id(result.type), result.first_use is None) for result in op.results]
        key = (type(op), operands, *op.properties, *map(id, op.properties.values()), *results)
        if (number := self._checked.get(key)) is None:
            _check(op)
            number = self._checked[key] = len(self._checked)
        shows_elements = op_class.fold_elements is not PdOp.fold_elements
        for result in op.results:
            self._defined[result] = (number, result.index) if shows_elements else id(result.type)


def _self_contained_class(op: Operation) -> type[PdOp] | None:
    """That of the op or its source, if its check reads only attributes, types and constants."""
    name = op.name
    if isinstance(op, KernelOp):
        name = getattr(op.properties.get("op_name"), "data", None)
    if op.results and not op.regions and isinstance(name, str) and name in BUILT_IN_OPS:
        return OPS[name]
    return None


def _check(op: Operation) -> None:
    try:
        op.verify_()
    except InvalidOp as error:
        raise InvalidProgram(str(error), op) from None
    except VerifyException as error:
        raise InvalidProgram(f"{describe(op)}: {error}", op) from None


def _verify_names(module: ModuleOp) -> None:
    seen: dict[tuple[str, object], Tensor] = {}
    for op in ops_in(module):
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
        if isinstance(op, _AT_TOP) and op.parent_op() is not module:
            raise InvalidProgram(f"{describe(op)}: it must not be inside a region", op)
