"""How a kernel is declared.

A kernel is a plain function on numpy arrays. It takes the op's operands by position, each as its
`Form` says, and by keyword whichever of the op's attributes it names. It never writes to an
operand. Low-precision values arrive as float32, and the interpreter rounds the results.

It may also name these keywords:

    out     an operand that is dead after this op and has the result's type, or None
    memo    a `Memo`, for work on weights that need be done only once
    wanted  for each result, whether anything uses it; the others may be returned as None
    rng     the executor's `numpy.random.Generator`
    op      the op itself
    compiled  what may run the kernel's inner loop as compiled code, or None
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, TypeVar

import numpy as np

from xpir.dialects.core.op import PdOp

T = TypeVar("T")
FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


@cache
def keywords_of(function: Callable[..., Any]) -> list[str]:
    """The names of its keyword-only parameters, by which a function asks for what it needs."""
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]


@dataclass(frozen=True)
class Kernel:
    function: Callable[..., Any]
    exact: bool
    fresh: bool
    ufunc: np.ufunc | None = None
    is_composite: bool = False
    """Whether it runs other ops, through its `compiled` keyword if that is given."""

    @cached_property
    def keywords(self) -> list[str]:
        return keywords_of(self.function)


KERNELS: dict[str, Kernel] = {}


def kernel(
    *ops: type[PdOp], exact: bool = False, fresh: bool = False, ufunc: np.ufunc | None = None
) -> Callable[[FunctionT], FunctionT]:
    """Makes a function the kernel of `ops`. The options are promises that only make it faster.

    `exact`: it only moves or selects values, so a low-precision result needs no rounding.
    `fresh`: each result is a new array or `out`, never a view of an operand or of another result.
    `ufunc`: where that gives the result's type, it gives the result.
    """

    def register(function: FunctionT) -> FunctionT:
        KERNELS.update({op.name: Kernel(function, exact, fresh, ufunc) for op in ops})
        return function

    return register


class Memo:
    """Remembers the last result of each function, for one op in one executor."""

    def __init__(self) -> None:
        self._entries: dict[object, tuple[tuple[Any, ...], Any]] = {}

    def __call__(self, function: Callable[..., T], *arguments: Any) -> T:
        entry = self._entries.get(function)
        if entry and all(map(_unchanged, entry[0], arguments)):
            return entry[1]
        result = function(*arguments)
        # Only constants are read-only; any other array may be overwritten after this op.
        if not any(isinstance(a, np.ndarray) and a.flags.writeable for a in arguments):
            self._entries[function] = (arguments, result)
        return result

    def clear(self) -> None:
        self._entries.clear()


def _unchanged(old: Any, new: Any) -> bool:
    if isinstance(old, np.ndarray) or isinstance(new, np.ndarray):
        return old is new
    return old == new


def no_memo(function: Callable[..., T], *arguments: Any) -> T:
    """The default for `memo`, so that one kernel can call another."""
    return function(*arguments)


Remember = Callable[..., Any]
"""The type of a kernel's `memo` keyword."""
