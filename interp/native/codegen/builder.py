"""A thin layer over LLVM's assembly, in which a kernel reads like the loops that it makes."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from xpir.interp.native.codegen.assembly import Assembly
from xpir.interp.native.codegen.registers import Index, Register, Variable, lane_numbers
from xpir.interp.native.codegen.sizes import Given, Size, Walk

_DATA_FIELD = object.__basicsize__ // 8
"""In numpy's ABI, the address of an array's data comes right after Python's object header."""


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


def lanes_for(count: int) -> int:
    return max(4, 1 << (count - 1).bit_length())


class Pointer:
    """Into an array of float32. It touches exactly the elements that are asked for.

    A count that is known only at run time is at most one vector, and masks the other lanes.
    """

    def __init__(self, f: Function, base: str, offset: int = 0) -> None:
        self._f, self._code, self._base, self._offset = f, f.code, base, offset

    def __str__(self) -> str:
        """As an operand."""
        return f"ptr {self._moved(self._offset) if self._offset else self._base}"

    def _moved(self, elements: int | str) -> str:
        return self._code.pure(f"getelementptr float, ptr {self._base}, i64 {elements}")

    def __add__(self, offset: Index) -> Pointer:
        index = self._f.index(offset)
        base = self._moved(index.variable) if index.variable else self._base
        return Pointer(self._f, base, self._offset + index.offset)

    def where(self, condition: Register, other: Pointer) -> Pointer:
        """This pointer, but `other` where `condition` holds."""
        return Pointer(self._f, self._code.pure(f"select {condition}, {other}, {self}"))

    def index_at(self, position: Index) -> Register:
        """Reads the array as one of int64."""
        return Register(self._code, self._code.read(f"load i64, {self + 2 * position}"))

    def _read(self, count: int) -> Register:
        name = self._code.read(f"load <{count} x float>, {self}, align 4")
        return Register(self._code, name, "float", count)

    def _first_lanes(self, count: Register) -> str:
        lanes = self._f.target.lanes
        numbers = Register(self._code, lane_numbers(tuple(range(lanes))), "i32", lanes)
        return str(numbers < count.convert("trunc", "i32").splat(lanes))

    def _masked(self, access: str, result: str, *operands: str) -> str:
        name = f"masked.{access}.v{self._f.target.lanes}f32.p0"
        return self._code.intrinsic(result, name, operands)

    def load(self, count: Index, lanes: int | None = None, fill: float = 0) -> Register:
        """`count` elements, then `fill` up to `lanes` or the next power of two."""
        if isinstance(count, Register):
            rest, mask = self._f.full(count, fill), self._first_lanes(count)
            call = self._masked("load", rest.type, str(self), "i32 4", mask, str(rest))
            return Register(self._code, self._code.read(call), "float", rest.lanes)
        value, lanes = self._read(count), lanes or lanes_for(count)
        return value if count == lanes else value.shuffle(range(lanes), fill)

    def prefetch(self) -> None:
        operands = (str(self), "i32 0", "i32 3", "i32 1")
        self._code.do(self._code.intrinsic("void", "prefetch.p0", operands))

    def broadcast(self, count: Index) -> Register:
        return self._read(1).shuffle([0] * self._f.lanes_for(count))

    def store(self, value: Register, count: Index) -> None:
        if isinstance(count, Register):
            mask = self._first_lanes(count)
            self._code.do(self._masked("store", "void", str(value), str(self), "i32 4", mask))
        else:
            value = value if count == value.lanes else value.shuffle(range(count))
            self._code.do(f"store {value}, {self}, align 4")


class Function:
    """`void kernel(int64 *table, int64 share, int64 shares)`, which does one share of the work.

    The table holds where in it the sizes start, the `id` of each numpy array, and the sizes. The
    code finds an array's data as numpy's C API does, which is far quicker than asking in Python.
    """

    def __init__(self, name: str, target: Target) -> None:
        self.code = Assembly(f"void @{name}(ptr %table, i64 %share, i64 %shares)")
        self.target, self.table = target, Pointer(self, "%table")
        self._share, self.shares = Register(self.code, "%share"), Register(self.code, "%shares")
        self._result: Pointer | None = None

    def _read_once(self, table: str, position: int | str, type: str) -> str:
        """In the entry block, since LLVM cannot know that no store changes the table."""
        place = self.code.once(f"getelementptr i64, ptr {table}, i64 {position}")
        return self.code.once(f"load {type}, ptr {place}")

    def _data(self, array: int) -> str:
        return self._read_once(self._read_once("%table", 1 + array, "ptr"), _DATA_FIELD, "ptr")

    def array(self, position: int) -> Pointer:
        return (
            self._result if position == 0 and self._result else Pointer(self, self._data(position))
        )

    def on_the_stack(self, count: int) -> Pointer:
        return Pointer(self, self.code.allocate(f"[{count} x float], align 64"))

    def at(self, address: Register) -> Pointer:
        return Pointer(self, self.code.pure(f"inttoptr {address} to ptr"))

    def call(self, address: Register, *arguments: Register | Pointer) -> Register:
        """Calls the C function there. Its result means nothing unless it returns an address."""
        function = self.code.pure(f"inttoptr {address} to ptr")
        call = f"call i64 {function}({', '.join(map(str, arguments))})"
        return Register(self.code, self.code.read(call))

    @contextmanager
    def writing_to(self, result: Pointer) -> Generator[None]:
        """Lets `result` stand for array 0."""
        self._result = result
        yield
        self._result = None

    def size(self, size: Size) -> Index:
        if isinstance(size, int):
            return size
        first = self.code.once("load i64, ptr %table")
        sizes = self.code.once(f"getelementptr i64, ptr %table, i64 {first}")
        places = [(sizes, entry) for entry in size.entries]
        places += [(self._data(array), entry) for array, entry in size.held]
        name, *factors = (self._read_once(*place, "i64") for place in places)
        for factor in factors if size.factor == 1 else [*factors, size.factor]:
            name = self.code.once(f"mul i64 {name}, {factor}")
        return Register(self.code, name, multiple=size.factor)

    def index(self, value: Index | Given) -> Register:
        return self._share.like(self.size(value) if isinstance(value, Given) else value)

    def lanes_for(self, count: Index) -> int:
        return lanes_for(count) if isinstance(count, int) else self.target.lanes

    def full(self, count: Index, number: float) -> Register:
        return Register(self.code, "", "float", self.lanes_for(count)).like(number)

    def gather(self, places: Sequence[Pointer]) -> Register:
        """One element from each."""
        vector = self.full(len(places), 0)
        for lane, place in enumerate(places):
            element = self.code.read(f"load float, {place}")
            vector = vector.made(f"insertelement {vector}, float {element}, i32 {lane}")
        return vector

    def as_floats(self, number: Index, count: Index) -> Register:
        """An integer in every lane of a vector that holds `count`."""
        return self.index(number).convert("sitofp", "float").splat(self.lanes_for(count))

    def share_of(self, count: Index) -> tuple[Register, Register]:
        """Where this share of `count` tasks starts and ends."""
        return self._share * count // self.shares, (self._share + 1) * count // self.shares

    def tasks(self, count: Index) -> Iterator[Register]:
        return self.range(*self.share_of(count))

    def range(self, start: Index, stop: Index, step: int = 1) -> Iterator[Register]:
        """Makes a loop of what the body of a `for` statement emits."""
        if isinstance(start, int) and isinstance(stop, int) and start + step >= stop:
            yield from map(self.index, range(start, stop, step))
            return
        counter, code = Variable(self.index(start)), self.code
        body, after = code.new_name(), code.new_name()
        if isinstance(start, int) and isinstance(stop, int):
            code.jump(body)
        else:
            code.branch(str(self.index(start) < stop), body, after)
        with code.nested_block(body):
            yield (index := counter.get())
            counter.set(following := index + step)
            code.branch(str(following < stop), body, after)
        code.start_block(after)

    def spans(self, size: Index, width: int) -> Iterator[tuple[Register, Index]]:
        """Covers `size` with starts and counts: a loop of whole widths, then what is left."""
        whole, lanes = size - size % width, self.target.lanes
        if isinstance(size, Register) and size.is_multiple_of(width):
            whole = size
        for start in self.range(0, whole, width):
            yield start, width
        if isinstance(size, Register):
            for start in () if whole is size else self.range(whole, size, lanes):
                yield start, lanes if size.is_multiple_of(lanes) else (size - start).at_most(lanes)
        elif size % width:
            yield self.index(whole), size % width

    @contextmanager
    def when(self, condition: Register) -> Generator[None]:
        then, after = self.code.new_name(), self.code.new_name()
        self.code.branch(str(condition), then, after)
        with self.code.nested_block(then):
            yield
            self.code.jump(after)
        self.code.start_block(after)

    def either(self, condition: Register) -> Iterator[bool]:
        """Makes the two branches of what the body of a `for` statement emits."""
        then, otherwise, after = (self.code.new_name() for _ in range(3))
        self.code.branch(str(condition), then, otherwise)
        for holds, label in ((True, then), (False, otherwise)):
            with self.code.nested_block(label):
                yield holds
                self.code.jump(after)
        self.code.start_block(after)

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
