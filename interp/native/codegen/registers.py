"""The values of generated code, with Python's operators."""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from xpir.interp.native.codegen.assembly import Assembly

Index: TypeAlias = "Register | int"
Number: TypeAlias = "Register | float"


def _operator(
    on_floats: str, on_ints: str, swap: bool = False
) -> Callable[[Register, Any], Register]:
    def apply(self: Register, other: Number) -> Register:
        first, second = (self.like(other), self) if swap else (self, self.like(other))
        if first.element == "i64" and (folded := _folded(on_ints, first, second)):
            return folded
        return self.made(f"{on_floats if self.is_float else on_ints} {first}, {second.name}")

    return apply


_ON_NUMBERS = {"udiv": operator.floordiv, "urem": operator.mod}


def _folded(instruction: str, x: Register, y: Register) -> Register | None:
    """Keeps the constant terms of indices apart, so that neighbouring addresses share the rest."""
    if instruction in ("add", "mul") and not x.variable:
        x, y = y, x
    code, variable = x.code, x.variable
    offset = x.offset + y.offset if instruction == "add" else x.offset - y.offset
    if y.variable:
        if instruction == "add" or (instruction == "sub" and variable):
            name = code.pure(f"{instruction} i64 {variable}, {y.variable}")
            return Register(code, name, offset=offset, multiple=math.gcd(x.multiple, y.multiple))
        return None
    if instruction in ("add", "sub"):
        return Register(code, variable, offset=offset, multiple=x.multiple)
    if instruction == "mul":
        if variable and y.offset != 1:
            variable = code.pure(f"mul i64 {variable}, {y.offset}") if y.offset else ""
        return Register(code, variable, offset=x.offset * y.offset, multiple=x.multiple * y.offset)
    if instruction in _ON_NUMBERS and y.offset == 1:
        return x if instruction == "udiv" else x.like(0)
    if instruction in _ON_NUMBERS and not variable and min(x.offset, y.offset - 1) >= 0:
        return x.like(_ON_NUMBERS[instruction](x.offset, y.offset))
    return None


class Register:
    """An index, or a vector of float32 or int32. No operator reassociates or contracts.

    An index is `variable`, which is empty for a constant, plus `offset`. It has no lanes.
    """

    def __init__(
        self,
        code: Assembly,
        variable: str,
        element: str = "i64",
        lanes: int = 0,
        offset: int = 0,
        multiple: int = 1,
    ) -> None:
        self.code, self.variable, self.offset = code, variable, offset
        self.element, self.lanes = element, lanes
        self.multiple = multiple if variable else 0
        """A number that is known to divide `variable`."""
        self.type = f"<{lanes} x {element}>" if lanes else element

    @property
    def name(self) -> str:
        if self.variable and self.offset:
            return self.code.pure(f"add i64 {self.variable}, {self.offset}")
        return self.variable or str(self.offset)

    def __str__(self) -> str:
        """As an operand."""
        return f"{self.type} {self.name}"

    __add__ = __radd__ = _operator("fadd", "add")
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __sub__, __rsub__ = _operator("fsub", "sub"), _operator("fsub", "sub", swap=True)
    __truediv__, __rtruediv__ = _operator("fdiv", ""), _operator("fdiv", "", swap=True)
    __floordiv__, __mod__ = _operator("", "udiv"), _operator("", "urem")
    __and__, __or__ = _operator("", "and"), _operator("", "or")
    __lshift__, __rshift__ = _operator("", "shl"), _operator("", "ashr")

    def __neg__(self) -> Register:
        return self * -1

    def __abs__(self) -> Register:
        return self.intrinsic("fabs")

    def __invert__(self) -> Register:
        return self.made(f"xor {self}, {self.like(1).name}")

    def __lt__(self, other: Number) -> Register:
        return self.compare("olt" if self.is_float else "slt", other)

    def __gt__(self, other: Number) -> Register:
        return self.like(other) < self

    def compare(self, predicate: str, other: Number) -> Register:
        kind = "fcmp" if self.is_float else "icmp"
        return self.made(f"{kind} {predicate} {self}, {self.like(other).name}", "i1")

    def below(self, bound: Index) -> Register:
        """Whether an index lies from 0 up to `bound`."""
        return self.compare("ult", bound)

    def is_multiple_of(self, number: int) -> bool:
        return self.multiple % number == self.offset % number == 0

    @property
    def is_float(self) -> bool:
        return self.element == "float"

    def made(self, instruction: str, element: str = "", lanes: int | None = None) -> Register:
        """The value of a pure instruction. Its type is this one's, except as stated."""
        lanes = self.lanes if lanes is None else lanes
        return Register(self.code, self.code.pure(instruction), element or self.element, lanes)

    def like(self, number: Number) -> Register:
        """A constant of this value's type."""
        if isinstance(number, Register):
            return number
        if self.element == "i64":
            return Register(self.code, "", offset=int(number))
        text = _float_text(number) if self.is_float else str(number)
        name = f"splat ({self.element} {text})" if self.lanes else text
        return Register(self.code, name, self.element, self.lanes)

    def is_nan(self) -> Register:
        return self.compare("uno", self)

    def any(self) -> Register:
        """Whether a comparison holds in any lane."""
        return self.made(f"bitcast {self} to i{self.lanes}", f"i{self.lanes}", 0).compare("ne", 0)

    def where(self, condition: Register, other: Number) -> Register:
        """This value, but `other` where `condition` holds."""
        other = self.like(other)
        chosen = self.made(f"select {condition}, {other}, {self}")
        chosen.multiple = math.gcd(self.multiple, self.offset, other.multiple, other.offset)
        return chosen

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
        operands = [str(self.like(each)) for each in (self, *others)]
        return self.made(self.code.intrinsic(self.type, f"{name}.v{self.lanes}f32", operands))

    def convert(self, instruction: str, element: str) -> Register:
        type = f"<{self.lanes} x {element}>" if self.lanes else element
        return self.made(f"{instruction} {self} to {type}", element)

    def bits(self) -> Register:
        return self.convert("bitcast", "i32")

    def as_float(self) -> Register:
        return self.convert("bitcast", "float")

    def shuffle(self, lanes: Sequence[int], fill: float = 0) -> Register:
        """The chosen lanes. Those past the end hold `fill`."""
        return self.mixed(self.like(fill), [min(lane, self.lanes) for lane in lanes])

    def mixed(self, other: Register, lanes: Sequence[int]) -> Register:
        """The chosen lanes, of which `other`'s follow this value's."""
        mask = f"<{len(lanes)} x i32> {lane_numbers(tuple(lanes))}"
        return self.made(f"shufflevector {self}, {other}, {mask}", lanes=len(lanes))

    def splat(self, lanes: int) -> Register:
        """A scalar in every lane."""
        single = self.made(f"insertelement <1 x {self.element}> poison, {self}, i32 0", lanes=1)
        return single.mixed(single, (0,) * lanes)

    def across_lanes(self, combine: Callable[[Register, Register], Register]) -> Register:
        """All lanes combined, in every lane."""
        value = self
        for bit in range(self.lanes.bit_length() - 1):
            value = combine(value, value.shuffle([i ^ 1 << bit for i in range(self.lanes)]))
        return value


@cache
def lane_numbers(lanes: tuple[int, ...]) -> str:
    return f"<{', '.join(f'i32 {lane}' for lane in lanes)}>"


def _float_text(number: float) -> str:
    """LLVM spells a float32 by the bits of the float64 that equals it."""
    return "0x" + struct.pack(">d", np.float32(number)).hex()


class Variable:
    """A value that a loop changes. It ends up in a register."""

    def __init__(self, initial: Register) -> None:
        self._like, self._place = initial, initial.code.allocate(initial.type)
        self.set(initial)

    def get(self) -> Register:
        like = self._like
        name = like.code.read(f"load {like.type}, ptr {self._place}")
        return Register(like.code, name, like.element, like.lanes)

    def set(self, value: Register) -> None:
        value.code.do(f"store {value}, ptr {self._place}")
