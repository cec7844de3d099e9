"""Types tensor arrays as Paddle does: by all that they will hold, where xpir goes by the past."""

from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.utils.disjoint_set import DisjointSet

from xpir.dialects import pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.modules import ops_in
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import DType, TensorArray, TensorArrayType, Type, type_of
from xpir.dialects.pd_op.control_flow import join


def create_array(op: pd_op.CreateArrayOp, emit: Emitter) -> PdOp | None:
    dtype = _written_dtype(op.out)
    return None if dtype in (None, op.dtype) else pd_op.CreateArrayOp(dtype=dtype)


def _written_dtype(array: SSAValue) -> DType | None:
    """Paddle wants to know from the start what an array will hold."""
    if isinstance(type := type_of(array), TensorArray) and type.element:
        return type.dtype
    for use in array.uses:
        user = use.operation
        maker = user.parent_op() if isinstance(user, pd_op.YieldOp) else user
        index = use.index - isinstance(maker, pd_op.WhileOp)  # the condition comes first
        if maker and index < len(maker.results):
            result = maker.results[index]
            if isinstance(type_of(result), TensorArray) and (dtype := _written_dtype(result)):
                return dtype
    return None


def shared_array_types(module: ModuleOp) -> dict[SSAValue, Type]:
    """One type for all the values that are one array to Paddle, whose loops insist on that."""
    arrays = DisjointSet[SSAValue]()
    links = [pair for op in ops_in(module) for pair in _same_variables(op)]
    links = [pair for pair in links if isinstance(pair[0].type, TensorArrayType)]
    values = dict.fromkeys(value for pair in links for value in pair)
    for value in values:
        arrays.add(value)
    for pair in links:
        arrays.union(*pair)
    types: dict[SSAValue, Type] = {}
    for value in values:
        root = arrays.find(value)
        types[root] = join(types.get(root, type_of(root)), type_of(value))
    return {value: types[arrays.find(value)] for value in values}


def _same_variables(op: Operation) -> Iterator[tuple[SSAValue, SSAValue]]:
    match op:
        case pd_op.WhileOp():
            yield from zip(op.inputs, op.results, strict=True)
            yield from zip(op.body.block.args, op.results, strict=True)
        case pd_op.YieldOp() if isinstance(parent := op.parent_op(), pd_op.IfOp | pd_op.WhileOp):
            # A loop's body yields the condition first.
            yield from zip(reversed(op.values), reversed(parent.results), strict=False)
        case pd_op.ArrayWriteOp() | pd_op.ArrayPopOp():
            yield from op.overwrites()
        case _:
            pass
