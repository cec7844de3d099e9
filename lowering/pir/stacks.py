"""The stacks on which a branch or a loop hands its values to Paddle's backward pass.

Paddle saves them only with `FLAGS_save_cf_stack_op`. Here a stack is a depth, and a tensor array
for each value that the backward pass reads.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.builder import Builder
from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.types import DType, VecType, tensor_of
from xpir.formats.pir_encoding import Json
from xpir.lowering.ssa.variables import Variables

_CREATE, _HAS_ELEMENTS = "2.stack_create", "2.has_elements"
_PUSH, _POP = "2.tuple_push", "2.tuple_pop"
_LITERALS = (pd_op.FullOp, pd_op.FullIntArrayOp)


@dataclass(frozen=True)
class _Depth:
    stack: Hashable


@dataclass(frozen=True)
class _Array:
    place: Hashable
    dtype: DType


def _ids(entries: Json) -> list[int]:
    return [entry["%"] for entry in entries]


class Stacks:
    def __init__(self, top: Json, all_ops: Callable[[Json], Iterator[Json]]) -> None:
        creations = (_ids(op["O"]) for op in top["ops"] if op["#"] == _CREATE)
        self._stack_of = {handle: ids[0] for ids in creations for handle in ids}
        self._read: dict[Hashable, list[int]] = {}
        """For each stack, the positions in its tuples that the backward pass reads."""
        self._pushed: dict[Hashable, SSAValue] = {}
        loops = (op["regions"][0]["blocks"][0] for op in all_ops(top) if op["#"] == "1.while")
        # Paddle gives an inner loop one stack for all its runs, and cannot run that itself.
        is_flat = all(sum(op["#"] == _HAS_ELEMENTS for op in all_ops(body)) < 2 for body in loops)
        self.are_readable = is_flat and self._scan(list(all_ops(top)))

    def _scan(self, ops: list[Json]) -> bool:
        """Whether each stack is made at the top, filled before it is read, and holds no array."""
        used = {id for op in ops for id in _ids(op.get("I", ()))}
        filled = set[int]()
        for op in (op for op in ops if op["#"] in (_CREATE, _HAS_ELEMENTS, _PUSH, _POP)):
            if (stack := self._stack(op)) is None:
                return False
            if op["#"] == _PUSH:
                filled.add(stack)
            elif op["#"] == _POP:
                read = self._read[stack] = [i for i, id in enumerate(_ids(op["O"])) if id in used]
                if stack not in filled or any("array" in op["O"][i]["TT"]["#"] for i in read):
                    return False
        return True

    def _stack(self, op: Json) -> int | None:
        return self._stack_of.get((op["I"] or op["O"])[0]["%"])

    @staticmethod
    def first_value(key: Hashable, variables: Variables) -> SSAValue | None:
        emit = Emitter(Builder(InsertPoint.at_start(variables.block)))
        if isinstance(key, _Array):
            return emit(pd_op.CreateArrayOp, dtype=key.dtype)
        return emit.scalar(0, "int64") if isinstance(key, _Depth) else None

    def operand_ids(self, source: Json) -> list[int]:
        """Those of a tuple that the backward pass reads."""
        read = self._read.get(self._stack(source), ()) if source["#"] == _PUSH else ()
        return [source["I"][1 + index]["%"] for index in read]

    def translate(
        self, source: Json, given: Sequence[SSAValue], variables: Variables, emit: Emitter
    ) -> dict[int, SSAValue]:
        """The op's results by their ids. `given` holds the values of `operand_ids`."""
        tag, results, stack = source["#"], _ids(source["O"]), self._stack(source)
        if tag == _CREATE:
            return {}
        depth, read = variables.get(_Depth(stack)), self._read.get(stack, ())
        if tag == _PUSH:
            for index, value in zip(read, given, strict=True):
                for array, item in self._items((stack, index), value, emit):
                    longer = emit(pd_op.ArrayWriteOp, variables.get(array), item, depth)
                    variables.set(array, longer)
            variables.set(_Depth(stack), emit(pd_op.IncrementOp, depth))
            return {}
        if tag == _POP:
            variables.set(_Depth(stack), top := emit(pd_op.IncrementOp, depth, value=-1.0))
            return {results[i]: self._popped((stack, i), top, variables, emit) for i in read}
        zero = emit(pd_op.FullOp, shape=[1], value=0, dtype="int64")
        return {results[0]: emit(pd_op.GreaterThanOp, depth, zero)}

    def _items(
        self, place: Hashable, value: SSAValue, emit: Emitter
    ) -> Iterator[tuple[_Array, SSAValue]]:
        """What must be stored of a value. Literals are made again, as they may decide types."""
        if isinstance(value.type, VecType):
            value = emit(builtin.CombineOp, parts := emit.elements(value))
            for index, part in enumerate(parts):
                yield from self._items((place, index), part, emit)
        elif not isinstance(value.owner, _LITERALS):
            array = _array_for(place, value)
            yield array, emit.cast(value, array.dtype)
        self._pushed[place] = value

    def _popped(self, place: Hashable, top: SSAValue, variables: Variables, emit: Emitter) -> Any:
        like = self._pushed[place]
        if isinstance(like.owner, builtin.CombineOp):
            indices = range(len(like.owner.operands))
            parts = [self._popped((place, index), top, variables, emit) for index in indices]
            return emit(builtin.CombineOp, parts)
        if isinstance(like.owner, _LITERALS):
            return emit.insert(like.owner.clone()).results[0]
        item = emit(pd_op.ArrayReadOp, variables.get(_array_for(place, like)), top)
        return emit.cast(item, tensor_of(like).dtype)


def _array_for(place: Hashable, value: SSAValue) -> _Array:
    """Paddle 3 has no arrays of a dropout mask's type."""
    dtype = tensor_of(value).dtype
    return _Array(place, "float32" if dtype == "uint8" else dtype)
