"""Checks that a whole program is valid."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.limits import MAX_NESTING, past
from xpir.dialects.core.locations import describe
from xpir.dialects.core.types import InvalidOp, Tensor, compatible, tensor_of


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
