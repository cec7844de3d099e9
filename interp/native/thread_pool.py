"""Threads that share a kernel's tasks.

A kernel may take only microseconds, far less than waking a Python thread. So helpers wait in
compiled code, spinning on a board where work is posted, and go to sleep only after a while. The
caller takes whatever share is still unclaimed, so it never waits for a helper to wake.
"""

import ctypes
import os
import threading
import weakref
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from llvmlite import ir

from xpir.interp.native.codegen.builder import INDEX, POINTER, Function, Register, Variable
from xpir.interp.native.codegen.compiler import Library

WORTH_SHARING = 1 << 18
"""Multiplications, or like steps, below which one thread is faster."""

_UNCLAIMED, _FINISHED, _KERNEL, _ARRAYS, _SHARES, _YIELD = range(6)
_EAGER_SPINS, _SPINS = 1 << 8, 1 << 11
"""After the first many a waiting thread offers its core to others; after the second it sleeps."""


def _field(f: Function, number: int) -> Any:
    return f.builder.gep(f.table, [INDEX(number)], source_etype=INDEX)


def _read(f: Function, number: int) -> Register:
    return Register(f.builder, f.builder.load_atomic(_field(f, number), "acquire", 8, typ=INDEX))


def _write(f: Function, number: int, value: Register) -> None:
    f.builder.atomic_rmw("xchg", _field(f, number), value.ir, "seq_cst")


def _take_a_share(f: Function, idle: Variable) -> None:
    """Does one share if it can claim one, and counts the attempts since it last could."""
    idle.set(idle.get() + 1)
    left = _read(f, _UNCLAIMED)
    with f.when(left > 0):
        claim = f.builder.cmpxchg(_field(f, _UNCLAIMED), left.ir, (left - 1).ir, "seq_cst")
        with f.builder.if_then(f.builder.extract_value(claim, 1)):
            shares = _read(f, _SHARES)
            share = [(shares - left).ir, shares.ir]
            kernel = f.builder.inttoptr(_read(f, _KERNEL).ir, Function.TYPE.as_pointer())
            f.builder.call(kernel, [f.builder.inttoptr(_read(f, _ARRAYS).ir, POINTER), *share])
            f.builder.atomic_rmw("add", _field(f, _FINISHED), INDEX(1), "seq_cst")
            idle.set(f.index(0))


def _work(f: Function, leads: bool) -> None:
    idle, nothing = Variable(f.index(0)), ir.FunctionType(ir.VoidType(), [])
    if leads:
        _write(f, _FINISHED, f.index(0))
        _write(f, _UNCLAIMED, _read(f, _SHARES))
    again, done = f.builder.append_basic_block(), f.builder.append_basic_block()
    f.builder.branch(again)
    f.builder.position_at_end(again)
    _take_a_share(f, idle)
    if f.target.triple.startswith("x86"):
        f.builder.call(ir.Function(f.builder.module, nothing, "llvm.x86.sse2.pause"), [])
    with f.when((idle.get() > _EAGER_SPINS) & (_read(f, _YIELD) > 0)):
        f.builder.call(f.builder.inttoptr(_read(f, _YIELD).ir, nothing.as_pointer()), [])
    busy = _read(f, _FINISHED) < _read(f, _SHARES) if leads else idle.get() < _SPINS
    f.builder.cbranch(busy.ir, again, done)
    f.builder.position_at_end(done)


def _serve(spin: Any, board: Any, calls: SimpleQueue[bool], asleep: list[None]) -> None:
    while calls.get():
        spin(board, 0, 0)
        asleep.append(None)


class Team:
    """The calling thread, and helpers that end when this is collected."""

    def __init__(self, size: int, library: Library) -> None:
        self.size = size
        self._lead = library.load("lead", lambda f: _work(f, leads=True))
        spin = library.load("help", lambda f: _work(f, leads=False))
        self._board = (ctypes.c_int64 * 6)()
        self._board[_SHARES] = size
        if os.name == "posix":
            self._board[_YIELD] = ctypes.cast(ctypes.CDLL(None).sched_yield, ctypes.c_void_p).value
        self._calls = SimpleQueue[bool]()
        self._asleep = [None] * (size - 1)
        for _ in self._asleep:
            arguments = (spin, self._board, self._calls, self._asleep)
            weakref.finalize(self, self._calls.put, False)
            with suppress(RuntimeError):  # if the system allows no more threads, fewer will do
                threading.Thread(target=_serve, args=arguments, daemon=True).start()

    def run(self, kernel: int, arrays: int) -> None:
        """Takes the addresses of a kernel and of its table of arrays."""
        self._board[_KERNEL : _ARRAYS + 1] = kernel, arrays
        while self._asleep:
            self._calls.put(not self._asleep.pop())
        self._lead(self._board, 0, 0)
