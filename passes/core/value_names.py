"""Names for ops and their results that stay the same when casts are added or removed.

An op goes by its legacy variable's name, such as `conv2d_3.tmp_0`. Without one it is `matmul#2`,
the program's third `matmul`. Its first result has its name, and the next are `NAME:1`, `NAME:2`.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.analysis.queries import inputs, outputs, parameter_ops
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.locations import Location
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import FLOATS, VecType, tensor_of, tensors_in, type_of
from xpir.dialects.pd_kernel import KernelOp
from xpir.errors import XpirError, suggestion


def computing_ops(module: Operation) -> Iterator[tuple[Operation, PdOp]]:
    """Each op that has a kernel, in program order, and what it was before any lowering."""
    for op in module.walk():
        if isinstance(op, KernelOp):
            yield op, op.source
        elif isinstance(op, PdOp) and op.has_kernel:
            yield op, op


def kind_of(op: PdOp) -> str:
    """The op's name without its dialect."""
    return op.name.partition(".")[2]


def is_float_cast(op: Operation) -> bool:
    return isinstance(op, pd_op.CastOp) and {tensor_of(op.x).dtype, op.dtype} <= FLOATS


def op_names(module: ModuleOp) -> dict[Operation, str]:
    """A name for each op that has a kernel, in program order."""
    sources = dict(computing_ops(module))
    names: dict[Operation, str] = {}
    counts = Counter[str]()
    for op, source in sources.items():
        kind = kind_of(source)
        names[op] = f"{kind}#{counts[kind]}"
        counts[kind] += 1
    writers: dict[str, Operation] = {}  # of a variable that is written again, the last write
    for origin, run in groupby(sources, lambda op: Location.of(op.location)):
        ops = [op for op in run if origin.legacy_op == "cast" or not is_float_cast(sources[op])]
        if origin.values and origin.legacy_op != "fetch" and ops:
            writer = _main_op(ops)
            if len(origin.values) == 1 or _names_each_element(writer, origin):
                writers[origin.values[0]] = writer
    return names | {op: name for name, op in writers.items()}


def result_names(op: Operation, name: str) -> list[str]:
    """A name for each result of the op called `name`; for a vector, one for each element."""
    origin = Location.of(op.location)
    if _names_each_element(op, origin) and origin.values[0] == name:
        return list(origin.values)
    count = sum(max(len(tensors_in(type_of(result))), 1) for result in op.results)
    return [f"{name}:{index}" if index else name for index in range(count)]


class NamedValues:
    """Finds a tensor by the name of an input, a parameter, an output or a result."""

    def __init__(self, module: ModuleOp) -> None:
        self._module = module
        self._ends = dict(outputs(module))
        self._ends |= {op.parameter_name: op.out for op in parameter_ops(module)}
        self._ends |= {name: op.out for name, op in inputs(module).items()}
        self._results = {
            name: (op, index)
            for op, op_name in op_names(module).items()
            for index, name in enumerate(result_names(op, op_name))
        }

    def anywhere(self, name: str) -> SSAValue:
        if name in self._ends:
            return self._ends[name]
        if name not in self._results:
            raise XpirError(
                f"there is no value '{name}'{suggestion(name, self._ends | self._results)}; "
                "xpir-run --list-values shows the names"
            )
        op, index = self._results[name]
        return [tensor for result in op.results for tensor in _tensors(result, op)][index]

    def outside_regions(self, name: str) -> SSAValue:
        if (value := self.anywhere(name)).owner.parent_op() is not self._module:
            raise XpirError(f"'{name}' is in a loop or a branch; name a value outside it")
        return value


def _tensors(result: SSAValue, op: Operation) -> Sequence[SSAValue]:
    if not isinstance(result.type, VecType):
        return [result]
    for use in result.uses:
        if isinstance(use.operation, builtin.SplitOp):
            return use.operation.outputs
    return Emitter.after(op).op(builtin.SplitOp, result).outputs


def _main_op(ops: Sequence[Operation]) -> Operation:
    """Of the ops that one legacy op became, the one that computes its main output."""
    for op in ops:
        users = (use.operation for result in op.results[:1] for use in result.uses)
        if any(user.location != op.location for user in users):
            return op
    return ops[-1]


def _names_each_element(op: Operation, origin: Location) -> bool:
    if len(op.results) != 1 or not isinstance(op.results[0].type, VecType):
        return False
    return len(tensors_in(type_of(op.results[0]))) == len(origin.values) > 0
