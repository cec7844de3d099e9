"""A thin layer over LLVM's IR builder, in which a kernel reads like the loops that it makes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir

FLOAT, INT32, INDEX, POINTER = ir.FloatType(), ir.IntType(32), ir.IntType(64), ir.PointerType()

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
    """Into an array of float32. It touches exactly the elements that are asked for."""

    def __init__(self, builder: Any, address: Any) -> None:
        self._builder, self._address = builder, address

    def __add__(self, offset: Index) -> Pointer:
        if isinstance(offset, int) and not offset:
            return self
        index = offset.ir if isinstance(offset, Register) else INDEX(offset)
        return Pointer(self._builder, self._builder.gep(self._address, [index], source_etype=FLOAT))

    def _read(self, count: int) -> Register:
        type = ir.VectorType(FLOAT, count)
        return Register(self._builder, self._builder.load(self._address, typ=type, align=4))

    def load(self, count: int, lanes: int | None = None, fill: float = 0) -> Register:
        """`count` elements, then `fill` up to `lanes` or the next power of two."""
        value, lanes = self._read(count), lanes or lanes_for(count)
        return value if count == lanes else value.shuffle(range(lanes), fill)

    def broadcast(self, count: int) -> Register:
        return self._read(1).shuffle([0] * lanes_for(count))

    def store(self, value: Register, count: int) -> None:
        value = value if count == value.lanes else value.shuffle(range(count))
        self._builder.store(value.ir, self._address, align=4)


class Function:
    """`void kernel(float **arrays, int64 first, int64 end)`, which does the tasks in that range."""

    TYPE = ir.FunctionType(ir.VoidType(), [POINTER, INDEX, INDEX])

    def __init__(self, module: ir.Module, name: str, target: Target) -> None:
        function = ir.Function(module, self.TYPE, name)
        function.attributes.add("nounwind")
        self.target = target
        self.builder: Any = ir.IRBuilder(function.append_basic_block())
        self.builder.branch(body := function.append_basic_block())  # variables go before this
        self.builder.position_at_end(body)
        self.table, first, end = function.args
        self.first, self.end = Register(self.builder, first), Register(self.builder, end)

    def array(self, position: int) -> Pointer:
        entry = self.builder.gep(self.table, [INDEX(position)], source_etype=POINTER)
        return Pointer(self.builder, self.builder.load(entry, typ=POINTER))

    def index(self, value: Index) -> Register:
        return self.first.like(value)

    def full(self, count: int, number: float) -> Register:
        return Register(self.builder, _Splat(ir.VectorType(FLOAT, lanes_for(count)), number))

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

    def spans(self, size: int, width: int) -> Iterator[tuple[Register, int]]:
        """Covers `size` with starts and counts: a loop of whole widths, then what is left."""
        whole = size - size % width
        for start in self.range(0, whole, width):
            yield start, width
        if size > whole:
            yield self.index(whole), size - whole

    def when(self, condition: Register) -> Any:
        return self.builder.if_then(condition.ir)


@dataclass(frozen=True)
class Walk:
    """Nested strided axes, outermost first, with those merged that can be."""

    axes: tuple[tuple[int, int], ...]

    @staticmethod
    def of(sizes: Sequence[int], strides: Sequence[int]) -> Walk:
        axes: list[tuple[int, int]] = []
        for size, stride in zip(sizes, strides, strict=True):
            if axes and axes[-1][1] == size * stride:
                axes[-1] = (axes[-1][0] * size, stride)
            elif size > 1:
                axes.append((size, stride))
        return Walk(tuple(axes))

    @property
    def length(self) -> int:
        return math.prod(size for size, _ in self.axes)

    @property
    def stays(self) -> bool:
        return not any(stride for _, stride in self.axes)

    def offset(self, index: Register) -> Register:
        """Where the step with that number lies."""
        offset = index.like(0)
        for size, stride in self.axes[:0:-1]:
            offset, index = offset + index % size * stride, index // size
        return offset + index * self.axes[0][1] if self.axes else offset
