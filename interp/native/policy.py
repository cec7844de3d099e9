"""Decides when fused kernels are worth compiling.

It counts runs and never looks at a clock or at the cache, so the same calls take the same path
and give the same bits every time, unless memory runs short.
"""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from xdsl.ir import SSAValue

from xpir.dialects.core.types import Array, InvalidOp
from xpir.dialects.pd_kernel import FusedOp
from xpir.errors import XpirError
from xpir.interp.buffers import Buffer
from xpir.interp.native.memory import headroom
from xpir.interp.native.shield import shielded
from xpir.interp.registry import Memo

if TYPE_CHECKING:
    from xpir.interp.native.compiler import Library
    from xpir.interp.native.thread_pool import Team

MODES = ("auto", "numpy", "compiled")

_PATIENCE = 4
"""The run that compiles, if the inputs' shapes never change. Each new shape adds as many."""
_BREAK_EVEN = 128
"""About the number of runs that repay compiling."""
_SMALL = 1 << 12
"""Inputs and weights with fewer elements than this are no reason to hurry."""
_MOST_SHAPES = 1024
_MOST_THREADS = 8
_MOST_VARIANTS = 8192
"""With this many compiled for one executor, it frees them all and starts afresh."""
_ROOM_TO_LOAD, _ROOM_TO_COMPILE = 320 << 20, 64 << 20
"""The bytes that loading LLVM takes, and that are ample for one kernel."""
_ROOM_FOR_A_THREAD = 72 << 20
"""The address space of its stack and its malloc arena."""


def mode_of(choice: str | None) -> str:
    mode = choice or os.environ.get("XPIR_KERNELS") or "auto"
    if mode not in MODES:
        name = "kernels" if choice else "XPIR_KERNELS"
        raise XpirError(f"{name} must be one of {', '.join(MODES)}, not '{mode}'")
    return mode


def _default_threads() -> int:
    if (limit := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        return int(limit)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_THREADS)


class Jit:
    """What the fused kernels of one executor share."""

    def __init__(self, eager: bool, threads: int | None, weight_count: int) -> None:
        self._eager, self._threads, self._weight_count = eager, threads, weight_count
        self._runs = Counter[Hashable]()
        self._hot_shapes = set[Hashable]()
        self.variants = 0
        """How many its kernels have together."""
        self.hot = eager and self.library is not None
        """Whether the current run may compile."""

    @property
    def has_been_hot(self) -> bool:
        return self._eager or bool(self._hot_shapes)

    def observe(self, inputs: Sequence[Array]) -> None:
        """Starts a run."""
        if self._eager:
            return
        shapes = tuple((array.shape, array.strides) for array in inputs)
        if shapes not in self._hot_shapes:
            if len(self._runs) >= _MOST_SHAPES:
                self._runs = Counter(dict(self._runs.most_common(_MOST_SHAPES // 2)))
            self._runs[shapes] += 1
            small = self._weight_count + sum(array.size for array in inputs) < _SMALL
            needed = _BREAK_EVEN if small else min(_PATIENCE * len(self._runs), _BREAK_EVEN)
            if self._runs[shapes] >= needed and self.library:
                self._hot_shapes.add(shapes)
        self.hot = shapes in self._hot_shapes

    def allows(self, variants: int) -> bool:
        """Whether a kernel with that many may have another, as its shapes may depend on data.

        The first pass through a loop often has a layout of its own, hence two.
        """
        return self._eager or (self.hot and variants < 2 * len(self._hot_shapes))

    @property
    def is_full(self) -> bool:
        return self.variants >= _MOST_VARIANTS

    @cached_property
    def library(self) -> Library | None:
        """None if nothing can be compiled here."""
        loading = 0 if "llvmlite.binding" in sys.modules else _ROOM_TO_LOAD
        # LLVM cannot be unloaded, so it must leave the room that runs on numpy have needed.
        if headroom(above_peak=not self._eager) < loading + _ROOM_TO_COMPILE:
            problem = "the memory limit leaves no room for LLVM); raise it"
        else:
            try:
                return shielded(_new_library)
            except (ImportError, OSError) as error:
                problem = f"{error}); install llvmlite"
        if self._eager:
            raise XpirError(f"kernels cannot be compiled here ({problem}, or use numpy's")
        return None

    @cached_property
    def team(self) -> Team | None:
        from xpir.interp.native.thread_pool import Team

        affordable = 1 + (headroom(above_peak=True) - _ROOM_TO_COMPILE) / _ROOM_FOR_A_THREAD
        size, library = int(min(self._threads or _default_threads(), affordable)), self.library
        return shielded(lambda: Team(size, library)) if library and size > 1 else None


def _new_library() -> Library:
    # It imports every module that needs llvmlite, so that Ctrl-C cannot leave one half imported.
    from xpir.interp.native import compiler, launch  # noqa: F401

    return compiler.Library(compiler.host())


class HotKernel:
    """Runs a fused kernel on numpy, unless it may be, or has been, compiled for the operands."""

    def __init__(
        self,
        op: FusedOp,
        reference: Callable[..., Array],
        memos: Collection[Memo],
        constants: Collection[SSAValue],
        buffer: Buffer | None,
        jit: Jit,
    ) -> None:
        """`memos` hold the weights that `reference` has packed."""
        self._op, self._reference, self._memos = op, reference, memos
        self._constants, self._buffer, self._jit = constants, buffer, jit
        self._varying = [n for n, value in enumerate(op.captured()) if value not in constants]
        self._calls: dict[Hashable, Callable[..., Array]] = {}
        self._prepared: list[Array] = []

    def __call__(self, *operands: Any) -> Array:
        signature = tuple([(operands[n].shape, operands[n].strides) for n in self._varying])
        if (call := self._calls.get(signature)) is None:
            if not self._jit.allows(len(self._calls)):
                return self._reference()
            call = self._calls[signature] = self._compile(operands)
            self._jit.variants += 1
        return call(*operands)

    def _compile(self, operands: tuple[Array, ...]) -> Callable[..., Array]:
        from xpir.interp.native.launch import Launch

        library, team = self._jit.library, self._jit.team
        if library is None or headroom() < _ROOM_TO_COMPILE + 2 * sum(a.nbytes for a in operands):
            return self._reference
        try:
            launch = Launch(
                self._op, operands, self._constants, self._buffer, library, team, self._prepared
            )
        except (ValueError, InvalidOp):
            return self._reference
        for memo in self._memos:
            memo.clear()
        return launch
