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

from xpir.interp.native.codegen.builder import Function, Pointer
from xpir.interp.native.codegen.compiler import Library
from xpir.interp.native.codegen.registers import Register, Variable

WORTH_SHARING = 1 << 18
"""Multiplications, or like steps, below which one thread is faster."""

_UNCLAIMED, _FINISHED, _KERNEL, _ARRAYS, _SHARES, _YIELD, _LEAD, _IN_BATCH = range(8)
_EAGER_SPINS, _SPINS = 1 << 8, 1 << 11
"""After the first many a waiting thread offers its core to others; after the second it sleeps."""


def _field(f: Function, number: int) -> Pointer:
    return f.table + 2 * number


def _read(f: Function, number: int) -> Register:
    return Register(f.code, f.code.read(f"load atomic i64, {_field(f, number)} acquire, align 8"))


def _change(f: Function, how: str, number: int, value: Register) -> None:
    f.code.read(f"atomicrmw {how} {_field(f, number)}, {value} seq_cst")


def _take_a_share(f: Function, idle: Variable) -> None:
    """Does one share if it can claim one, and counts the attempts since it last could."""
    idle.set(idle.get() + 1)
    left = _read(f, _UNCLAIMED)
    with f.when(left > 0):
        claim = f.code.read(f"cmpxchg {_field(f, _UNCLAIMED)}, {left}, {left - 1} seq_cst seq_cst")
        with f.when(left.made(f"extractvalue {{i64, i1}} {claim}, 1", "i1")):
            shares = _read(f, _SHARES)
            f.call(_read(f, _KERNEL), f.at(_read(f, _ARRAYS)), shares - left, shares)
            _change(f, "add", _FINISHED, f.index(1))
            idle.set(f.index(0))


def _work(f: Function, leads: bool) -> None:
    idle, code = Variable(f.index(0)), f.code
    if leads:
        _change(f, "xchg", _FINISHED, f.index(0))
        _change(f, "xchg", _UNCLAIMED, _read(f, _SHARES))
    code.jump("again")
    code.start_block("again")
    _take_a_share(f, idle)
    if f.target.triple.startswith("x86"):
        code.do(code.intrinsic("void", "x86.sse2.pause", ()))
    with f.when((idle.get() > _EAGER_SPINS) & (_read(f, _YIELD) > 0)):
        f.call(_read(f, _YIELD))
    busy = _read(f, _FINISHED) < _read(f, _SHARES) if leads else idle.get() < _SPINS
    code.branch(str(busy), "again", "done")
    code.start_block("done")


def share(f: Function, board: Pointer, kernel: Register, table: Pointer) -> None:
    """What `Team.run` does, in compiled code."""
    f.code.do(f"store {kernel}, {board + 2 * _KERNEL}")
    f.code.do(f"store {table}, {board + 2 * _ARRAYS}")
    f.call(board.index_at(_LEAD), board, f.index(0), f.index(0))


def _serve(spin: Any, board: Any, calls: SimpleQueue[bool], asleep: list[None]) -> None:
    while calls.get():
        spin(board, 0, 0)
        while board[_IN_BATCH]:  # no one would wake it before the batch ends
            spin(board, 0, 0)
        asleep.append(None)


class Team:
    """The calling thread, and helpers that end when this is collected."""

    def __init__(self, size: int, library: Library) -> None:
        self.size = size
        self._lead = library.load("lead", lambda f: _work(f, leads=True))
        spin = library.load("help", lambda f: _work(f, leads=False))
        self._board = (ctypes.c_int64 * 8)()
        self._board[_SHARES] = size
        self._board[_LEAD] = self._lead.address
        self.address = ctypes.addressof(self._board)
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
        self._wake()
        self._lead(self._board, 0, 0)

    def run_batch(self, function: Any, table: Any) -> None:
        """Calls compiled code that shares kernels itself."""
        try:
            self._board[_IN_BATCH] = 1
            self._wake()
            function(table, 0, 1)
        finally:
            self._board[_IN_BATCH] = 0

    def _wake(self) -> None:
        while self._asleep:
            self._calls.put(not self._asleep.pop())
