"""Checks that a whole program is valid."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.utils.exceptions import VerifyException

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.limits import MAX_NESTING, past
from xpir.dialects.core.locations import describe
from xpir.dialects.core.modules import ops_in, ops_of
from xpir.dialects.core.types import InvalidOp, Tensor, compatible, tensor_of

_AT_TOP = (pd_op.DataOp, pd_op.FetchOp, builtin.SetParameterOp, builtin.ShadowOutputOp)
_NAMED = frozenset({*_AT_TOP, builtin.ParameterOp})


class InvalidProgram(InvalidOp):
    """A verifier's complaint, with the op that it is about."""

    def __init__(self, message: str, op: Operation) -> None:
        super().__init__(message)
        self.op = op


def verify(module: ModuleOp) -> None:
    """Checks each op, and what xDSL does not: that values are defined before they are used."""
    if len(module.body.blocks) != 1 or module.body.block.args:
        raise InvalidProgram("a module must have one block, with no arguments", module)
    _verify_block(module.body.block, set())
    _verify_names(module)


def _verify_block(block: Block, in_scope: set[int], depth: int = 0) -> None:
    """`in_scope` has the `id` of each value in scope, since a value's own hash is slow."""
    own = list(map(id, block.args))
    in_scope.update(own)
    ops = ops_of(block)
    for op in ops:
        if not in_scope.issuperset(map(id, op._operands)):
            raise InvalidProgram(f"{describe(op)}: it uses a value before its definition", op)
        for region in op.regions:
            if depth == MAX_NESTING:
                raise InvalidProgram(f"{describe(op)}: it is nested {past(depth, 'deep')}", op)
            for inner in region.blocks:
                _verify_block(inner, in_scope, depth + 1)
        verify_op(op)
        in_scope.update(map(id, op.results))
    if depth:
        in_scope.difference_update(own, (id(result) for op in ops for result in op.results))


def verify_op(op: Operation) -> None:
    try:
        op.verify_()
    except InvalidOp as error:
        raise InvalidProgram(str(error), op) from None
    except VerifyException as error:
        raise InvalidProgram(f"{describe(op)}: {error}", op) from None


def _verify_names(module: ModuleOp) -> None:
    seen: dict[tuple[str, object], Tensor] = {}
    for op in ops_in(module):
        if type(op) not in _NAMED:
            continue
        match op:
            case builtin.ParameterOp() | builtin.SetParameterOp():
                stated = tensor_of((*op.results, *op._operands)[0])
                first = seen.setdefault(("", op.parameter_name), stated)
                if first is not stated and not compatible(stated, first):
                    rule = f"parameter '{op.parameter_name}' is both {first} and {stated}"
                    raise InvalidProgram(f"{describe(op)}: {rule}", op)
            case pd_op.DataOp() | pd_op.FetchOp():
                key = (op.name, op.col if isinstance(op, pd_op.FetchOp) else op.input_name)
                if key in seen:
                    raise InvalidProgram(f"{describe(op)}: there are two for {key[1]!r}", op)
                seen[key] = tensor_of(op.out)
            case _:
                pass
        if type(op) in _AT_TOP and op.parent_op() is not module:
            raise InvalidProgram(f"{describe(op)}: it must not be inside a region", op)
