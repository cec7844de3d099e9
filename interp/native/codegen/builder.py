"""A thin layer over LLVM's IR builder, in which a kernel reads like the loops that it makes."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir

from xpir.interp.native.codegen.sizes import Given, Size, Walk

FLOAT, INT32, INDEX, POINTER = ir.FloatType(), ir.IntType(32), ir.IntType(64), ir.PointerType()

_DATA_FIELD = object.__basicsize__ // 8
"""In numpy's ABI, the address of an array's data comes right after Python's object header."""

Index: TypeAlias = "Register | int"
Number: TypeAlias = "Register | float"


@dataclass(frozen=True)
class Target:
    """The processor that code is made for."""

    triple: str
    cpu: str
    features: frozenset[str]

    @property
    def lanes(self) -> int:
        return 16 if "avx512f" in self.features else 8 if "avx" in self.features else 4

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def registers(self) -> int:
        return 32 if self.is_arm or "avx512f" in self.features else 16

    @property
    def converts_float16(self) -> bool:
        return self.is_arm or "f16c" in self.features


def _operator(
    on_floats: str, on_ints: str, swap: bool = False
) -> Callable[[Register, Any], Register]:
    def apply(self: Register, other: Number) -> Register:
        operands = (self.ir, self.like(other).ir)
        emit = getattr(self.builder, on_floats if self.is_float else on_ints)
        return self.wrap(emit(*(operands[::-1] if swap else operands)))

    return apply


class Register:
    """An index, or a vector of float32 or int32. No operator reassociates or contracts."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.ir = builder, value

    __add__ = __radd__ = _operator("fadd", "add")
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __sub__, __rsub__ = _operator("fsub", "sub"), _operator("fsub", "sub", swap=True)
    __truediv__, __rtruediv__ = _operator("fdiv", ""), _operator("fdiv", "", swap=True)
    __floordiv__, __mod__ = _operator("", "udiv"), _operator("", "urem")
    __and__, __or__ = _operator("", "and_"), _operator("", "or_")
    __lshift__, __rshift__ = _operator("", "shl"), _operator("", "ashr")

    def __neg__(self) -> Register:
        return self * -1

    def __abs__(self) -> Register:
        return self.intrinsic("fabs")

    def __lt__(self, other: Number) -> Register:
        compare = self.builder.fcmp_ordered if self.is_float else self.builder.icmp_signed
        return self.wrap(compare("<", self.ir, self.like(other).ir))

    def __gt__(self, other: Number) -> Register:
        return self.like(other) < self

    def below(self, bound: Index) -> Register:
        """Whether an index lies from 0 up to `bound`."""
        return self.wrap(self.builder.icmp_unsigned("<", self.ir, self.like(bound).ir))

    @property
    def is_float(self) -> bool:
        return getattr(self.ir.type, "element", None) == FLOAT

    @property
    def lanes(self) -> int:
        return self.ir.type.count

    def wrap(self, value: Any) -> Register:
        return Register(self.builder, value)

    def like(self, number: Number) -> Register:
        """A constant of this value's type."""
        if isinstance(number, Register):
            return number
        if not isinstance(self.ir.type, ir.VectorType):
            return self.wrap(ir.Constant(self.ir.type, number))
        return self.wrap(_Splat(self.ir.type, number))

    def is_nan(self) -> Register:
        return self.wrap(self.builder.fcmp_unordered("uno", self.ir, self.ir))

    def any(self) -> Register:
        """Whether a comparison holds in any lane."""
        bits = self.builder.bitcast(self.ir, ir.IntType(self.lanes))
        return self.wrap(self.builder.icmp_unsigned("!=", bits, bits.type(0)))

    def where(self, condition: Register, other: Number) -> Register:
        """This value, but `other` where `condition` holds."""
        return self.wrap(self.builder.select(condition.ir, self.like(other).ir, self.ir))

    def at_least(self, bound: Number) -> Register:
        return self.where(self < bound, bound)

    def at_most(self, bound: Number) -> Register:
        return self.where(self > bound, bound)

    def clip(self, low: Number, high: Number) -> Register:
        return self.at_least(low).at_most(high)

    def multiply_add(self, factor: Number, term: Number) -> Register:
        """One instruction with one rounding, on a processor that has it."""
        return self.intrinsic("fmuladd", factor, term)

    def intrinsic(self, name: str, *others: Number) -> Register:
        operands = [self.ir, *(self.like(other).ir for other in others)]
        module, name = self.builder.module, f"llvm.{name}.v{self.lanes}f32"
        type = ir.FunctionType(self.ir.type, [self.ir.type] * len(operands))
        function = module.globals.get(name) or ir.Function(module, type, name)
        return self.wrap(self.builder.call(function, operands))

    def convert(self, instruction: str, element: Any) -> Register:
        emit = getattr(self.builder, instruction)
        return self.wrap(emit(self.ir, ir.VectorType(element, self.lanes)))

    def bits(self) -> Register:
        return self.convert("bitcast", INT32)

    def as_float(self) -> Register:
        return self.convert("bitcast", FLOAT)

    def shuffle(self, lanes: Sequence[int], fill: float = 0) -> Register:
        """The chosen lanes. Those past the end hold `fill`."""
        mask = _mask(tuple(min(lane, self.lanes) for lane in lanes))
        return self.wrap(self.builder.shuffle_vector(self.ir, self.like(fill).ir, mask))

    def across_lanes(self, combine: Callable[[Register, Register], Register]) -> Register:
        """All lanes combined, in every lane."""
        value = self
        for bit in range(self.lanes.bit_length() - 1):
            value = combine(value, value.shuffle([i ^ 1 << bit for i in range(self.lanes)]))
        return value


@cache
def _mask(lanes: tuple[int, ...]) -> Any:
    return ir.Constant(ir.VectorType(INT32, len(lanes)), lanes)


class _Splat(ir.FormattedConstant):
    """One number in every lane. llvmlite would spell them all out, which is slow."""

    def __init__(self, type: Any, number: float) -> None:
        element = float(np.float32(number)) if type.element == FLOAT else number
        self.type, self.constant = type, f"splat ({ir.Constant(type.element, element)})"


class Variable:
    """A value that a loop changes. It ends up in a register."""

    def __init__(self, initial: Register) -> None:
        self._builder = builder = initial.builder
        entry = ir.IRBuilder()
        entry.position_at_start(builder.function.entry_basic_block)
        self._place = entry.alloca(initial.ir.type)
        self.set(initial)

    def get(self) -> Register:
        return Register(self._builder, self._builder.load(self._place))

    def set(self, value: Register) -> None:
        self._builder.store(value.ir, self._place)


def lanes_for(count: int) -> int:
    return max(4, 1 << (count - 1).bit_length())


class Pointer:
    """Into an array of float32. It touches exactly the elements that are asked for.

    A count that is known only at run time is at most one vector, and masks the other lanes.
    """

    def __init__(self, f: Function, address: Any) -> None:
        self._f, self._builder, self._address = f, f.builder, address

    def __add__(self, offset: Index) -> Pointer:
        if isinstance(offset, int) and not offset:
            return self
        index = self._f.index(offset).ir
        return Pointer(self._f, self._builder.gep(self._address, [index], source_etype=FLOAT))

    def where(self, condition: Register, other: Pointer) -> Pointer:
        """This pointer, but `other` where `condition` holds."""
        return Pointer(self._f, self._builder.select(condition.ir, other._address, self._address))

    def index_at(self, position: Register) -> Register:
        """Reads the array as one of int64."""
        address = self._builder.gep(self._address, [position.ir], source_etype=INDEX)
        return position.wrap(self._builder.load(address, typ=INDEX))

    def scalar(self) -> Any:
        return self._builder.load(self._address, typ=FLOAT)

    def _read(self, count: int) -> Register:
        type = ir.VectorType(FLOAT, count)
        return Register(self._builder, self._builder.load(self._address, typ=type, align=4))

    def _first_lanes(self, count: Register) -> Any:
        lanes = self._f.target.lanes
        limit = self._f.splat(count.wrap(self._builder.trunc(count.ir, INT32)), lanes)
        return (count.wrap(_mask(tuple(range(lanes)))) < limit).ir

    def _masked(self, access: str, result: Any, *operands: Any) -> Any:
        module, name = self._builder.module, f"llvm.masked.{access}.v{self._f.target.lanes}f32.p0"
        type = ir.FunctionType(result, [operand.type for operand in operands])
        function = module.globals.get(name) or ir.Function(module, type, name)
        return self._builder.call(function, operands)

    def load(self, count: Index, lanes: int | None = None, fill: float = 0) -> Register:
        """`count` elements, then `fill` up to `lanes` or the next power of two."""
        if isinstance(count, Register):
            rest, mask = self._f.full(count, fill).ir, self._first_lanes(count)
            return count.wrap(self._masked("load", rest.type, self._address, INT32(4), mask, rest))
        value, lanes = self._read(count), lanes or lanes_for(count)
        return value if count == lanes else value.shuffle(range(lanes), fill)

    def prefetch(self) -> None:
        module, name = self._builder.module, "llvm.prefetch.p0"
        type = ir.FunctionType(ir.VoidType(), [POINTER, INT32, INT32, INT32])
        function = module.globals.get(name) or ir.Function(module, type, name)
        self._builder.call(function, [self._address, INT32(0), INT32(3), INT32(1)])

    def broadcast(self, count: Index) -> Register:
        return self._read(1).shuffle([0] * self._f.lanes_for(count))

    def store(self, value: Register, count: Index) -> None:
        if isinstance(count, Register):
            mask = self._first_lanes(count)
            self._masked("store", ir.VoidType(), value.ir, self._address, INT32(4), mask)
        else:
            value = value if count == value.lanes else value.shuffle(range(count))
            self._builder.store(value.ir, self._address, align=4)


class Function:
    """`void kernel(int64 *table, int64 share, int64 shares)`, which does one share of the work.

    The table holds where in it the sizes start, the `id` of each numpy array, and the sizes. The
    code finds an array's data as numpy's C API does, which is far quicker than asking in Python.
    """

    TYPE = ir.FunctionType(ir.VoidType(), [POINTER, INDEX, INDEX])

    def __init__(self, module: ir.Module, name: str, target: Target) -> None:
        function = ir.Function(module, self.TYPE, name)
        function.attributes.add("nounwind")
        self.target = target
        self._entry: Any = ir.IRBuilder(function.append_basic_block())
        self._leave_entry = self._entry.branch(body := function.append_basic_block())
        self.builder: Any = ir.IRBuilder(body)
        self.table, share, shares = function.args
        self._share, self._shares = Register(self.builder, share), Register(self.builder, shares)
        self._sizes: dict[Given, Register] = {}
        self._result: Pointer | None = None

    def _read_once(self, table: Any, position: Any, type: Any) -> Any:
        """In the entry block, since LLVM cannot know that no store changes the table."""
        self._entry.position_before(self._leave_entry)
        return self._entry.load(self._entry.gep(table, [position], source_etype=INDEX), typ=type)

    def array(self, position: int) -> Pointer:
        if position == 0 and self._result:
            return self._result
        header = self._read_once(self.table, INDEX(1 + position), POINTER)
        return Pointer(self, self._read_once(header, INDEX(_DATA_FIELD), POINTER))

    @contextmanager
    def writing_to(self, result: Pointer) -> Generator[None]:
        """Lets `result` stand for array 0."""
        self._result = result
        yield
        self._result = None

    def size(self, size: Size) -> Index:
        if isinstance(size, int):
            return size
        if size not in self._sizes:
            first, value = self._read_once(self.table, INDEX(0), INDEX), INDEX(size.factor)
            for entry in size.entries:
                position = self._entry.add(first, INDEX(entry))
                value = self._entry.mul(self._read_once(self.table, position, INDEX), value)
            self._sizes[size] = Register(self.builder, value)
        return self._sizes[size]

    def index(self, value: Index | Given) -> Register:
        return self._share.like(self.size(value) if isinstance(value, Given) else value)

    def lanes_for(self, count: Index) -> int:
        return lanes_for(count) if isinstance(count, int) else self.target.lanes

    def full(self, count: Index, number: float) -> Register:
        return Register(self.builder, _Splat(ir.VectorType(FLOAT, self.lanes_for(count)), number))

    def splat(self, scalar: Register, lanes: int) -> Register:
        empty = ir.Constant(ir.VectorType(scalar.ir.type, 1), None)
        single = self.builder.insert_element(empty, scalar.ir, INT32(0))
        return scalar.wrap(self.builder.shuffle_vector(single, empty, _mask((0,) * lanes)))

    def gather(self, places: Sequence[Pointer]) -> Register:
        """One element from each."""
        vector = self.full(len(places), 0)
        for lane, place in enumerate(places):
            vector = vector.wrap(
                self.builder.insert_element(vector.ir, place.scalar(), INT32(lane))
            )
        return vector

    def as_floats(self, number: Index, count: Index) -> Register:
        """An integer in every lane of a vector that holds `count`."""
        scalar = Register(self.builder, self.builder.sitofp(self.index(number).ir, FLOAT))
        return self.splat(scalar, self.lanes_for(count))

    def tasks(self, count: Index) -> Iterator[Register]:
        """Loops over this share of `count` tasks."""
        first, end = ((self._share + n) * count // self._shares for n in (0, 1))
        return self.range(first, end)

    def range(self, start: Index, stop: Index, step: int = 1) -> Iterator[Register]:
        """Makes a loop of what the body of a `for` statement emits."""
        if isinstance(start, int) and isinstance(stop, int) and start + step >= stop:
            yield from map(self.index, range(start, stop, step))
            return
        counter = Variable(self.index(start))
        body, after = self.builder.append_basic_block(), self.builder.append_basic_block()
        self.builder.cbranch((self.index(start) < stop).ir, body, after)
        self.builder.position_at_end(body)
        yield (index := counter.get())
        counter.set(following := index + step)
        self.builder.cbranch((following < stop).ir, body, after)
        self.builder.position_at_end(after)

    def spans(self, size: Index, width: int) -> Iterator[tuple[Register, Index]]:
        """Covers `size` with starts and counts: a loop of whole widths, then what is left."""
        whole = size - size % width
        for start in self.range(0, whole, width):
            yield start, width
        if isinstance(size, Register):
            for start in self.range(whole, size, self.target.lanes):
                yield start, (size - start).at_most(self.target.lanes)
        elif size % width:
            yield self.index(whole), size % width

    def when(self, condition: Register) -> Any:
        return self.builder.if_then(condition.ir)

    def either(self, condition: Register) -> Iterator[bool]:
        """Makes the two branches of what the body of a `for` statement emits."""
        with self.builder.if_else(condition.ir) as branches:
            for holds, branch in zip((True, False), branches, strict=True):
                with branch:
                    yield holds

    def offset(self, walk: Walk, step: Register) -> Register:
        """Where the step with that number lies."""
        return self.offsets(walk, step, 1, step)[0]

    def offsets(self, walk: Walk, first: Register, count: int, last: Register) -> list[Register]:
        """Where `count` steps from `first` lie. Those past `last` repeat it."""
        if len(walk.axes) < 2:
            steps = [first, *((first + n).at_most(last) for n in range(1, count))]
            return [step * self.size(walk.step) for step in steps]
        sizes, strides = zip(*walk.axes, strict=True)
        offsets: list[Register] = []
        for place in self.coordinates(sizes, first, count, last):
            terms = [n * self.size(stride) for n, stride in zip(place, strides, strict=True)]
            offsets.append(sum(terms[1:], terms[0]))
        return offsets

    def coordinates(
        self, sizes: Sequence[Size], first: Register, count: int, last: Register
    ) -> list[list[Register]]:
        """Of `count` steps through a grid, from `first`. Those past `last` repeat it."""
        inner = [self.size(size) for size in sizes[:0:-1]]
        digits = [first]  # innermost first
        for size in inner:
            digits[-1:] = digits[-1] % size, digits[-1] // size
        places = [digits[::-1]]
        for n in range(count - 1):  # counting on is cheaper than dividing again
            carry = self.index(0).where(first + n < last, 1)
            for axis, size in enumerate(inner):
                wraps = (digit := digits[axis] + carry) > size - 1
                digits[axis], carry = digit.where(wraps, 0), self.index(0).where(wraps, 1)
            digits[-1] += carry
            places.append(digits[::-1])
        return places


def ceil_div(size: Index, part: Index) -> Index:
    return (size + (part - 1)) // part  # pyright: ignore[reportOperatorIssue]
