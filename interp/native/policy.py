"""Decides when fused kernels are loaded from the cache, and when they are worth compiling.

It counts runs and kernels, and never looks at a clock.
"""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from xpir.dialects.core.types import Array
from xpir.errors import XpirError
from xpir.garbage import importing, rarely_collected
from xpir.interp.native.codegen import cache
from xpir.interp.native.codegen.memory import headroom, keep_freed_memory
from xpir.interp.native.codegen.shield import shielded

if TYPE_CHECKING:
    from xpir.interp.native.codegen.compiler import Library
    from xpir.interp.native.thread_pool import Team
    from xpir.interp.native.training.kernels import Training

T = TypeVar("T")

MODES = ("auto", "numpy", "compiled")

_PATIENCE = 4
"""The first run that may compile."""
_FUNCTIONS_PER_RUN, _KERNELS_PER_RUN = 16, 512
"""One run compiles no more, and sets up no more kernels, so that it loses under a second.

A function counts even if the cache has it, so that the ranks of a mesh keep in step.
"""
_BREAK_EVEN = 128
"""About the number of runs that repay compiling a small program."""
_SMALL = 1 << 12
"""Inputs and weights with fewer elements than this are no reason to hurry."""
_WORTH_TRAINING = 1 << 19
"""The elements of weights, the optimizer's included, from which training is compiled."""
_MOST_THREADS = 8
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


def new_jit(
    mode: str, threads: int | None, weight_count: int, trains: bool, outline: str | None
) -> Jit | None:
    """None if the program is to stay on numpy.

    Training keeps to one path, so that a run resumed from saved weights has the same bits.
    """
    required = mode == "compiled"
    if mode == "numpy" or (trains and not required and weight_count < _WORTH_TRAINING):
        return None
    return Jit(required, required or trains, threads, weight_count, outline)


class Jit:
    """What the fused kernels of one executor share."""

    def __init__(
        self,
        required: bool,
        at_once: bool,
        threads: int | None,
        weight_count: int,
        outline: str | None,
    ) -> None:
        """If compiled kernels are `required`, it is an error that they cannot be had.

        `outline` describes the program well enough to know it again in another process. Without
        one, the cache has no say in which run uses which kernels.
        """
        self._required, self._at_once = required, at_once
        self._threads, self._weight_count = threads, weight_count
        self._note = outline and cache.key_of(cache.generator_digest() + outline.encode())
        """An empty file in the cache says that this program's kernels are there."""
        self._is_warm = bool(self._note and not at_once and cache.read(self._note) is not None)
        self._function_limit = self._kernels_left = 0
        self._may_be_limited = True
        self.runs = 0
        self.is_general = False
        """Whether layers that differ only in their channels share their code."""
        self.is_active = (at_once or self._is_warm) and self.library is not None
        """Whether kernels are fused, and loaded if the cache has them."""

    def start_run(self, inputs: Sequence[Array]) -> None:
        self.runs += 1
        self._may_be_limited = True
        is_unspent = self._kernels_left == _KERNELS_PER_RUN
        if self._at_once or self.runs < _PATIENCE or is_unspent:
            return
        is_early = self.runs < _BREAK_EVEN
        if is_early and self._weight_count + sum(array.size for array in inputs) < _SMALL:
            return
        if not (library := self.library):
            return
        self._function_limit = library.function_count + _FUNCTIONS_PER_RUN
        self._kernels_left, self.is_active = _KERNELS_PER_RUN, True
        if is_early and self._note and not self._is_warm:
            cache.write(self._note, b"")
            self._note = None

    @property
    def is_behind(self) -> bool:
        """Whether the latest run has used up its allowance, so that the next may compile more."""
        if not (self._function_limit and self.library):
            return False
        return self._kernels_left <= 0 or self.library.function_count >= self._function_limit

    def load(self, build: Callable[[Library, bool], T], operands: Sequence[Array]) -> T | None:
        """What `build` makes, told whether it may compile. None if that has to wait."""
        if not (library := self.library):
            return None
        may_compile = self._at_once or (self._function_limit > 0 and not self.is_behind)
        if not ((may_compile or self._is_warm) and self._has_room(operands)):
            return None
        self._kernels_left -= 1
        try:
            with rarely_collected():
                return build(library, may_compile)
        except cache.NotCached:
            return None

    def _has_room(self, arrays: Sequence[Array]) -> bool:
        """To compile a kernel and to prepare its operands. A run without limits asks just once."""
        room = headroom() if self._may_be_limited else math.inf
        self._may_be_limited = room < math.inf
        return room >= _room_for_llvm() + 2 * sum(array.nbytes for array in arrays)

    @cached_property
    def library(self) -> Library | None:
        """None if nothing can be compiled here."""
        # LLVM cannot be unloaded, so it must leave the room that runs on numpy have needed.
        if headroom(above_peak=not self._required) < _room_for_llvm():
            problem = "the memory limit leaves no room for LLVM); raise it"
        else:
            try:
                return shielded(_new_library)
            except (ImportError, OSError) as error:
                problem = f"{error}); install llvmlite"
        if self._required:
            raise XpirError(f"kernels cannot be compiled here ({problem}, or use numpy's")
        return None

    @cached_property
    def team(self) -> Team | None:
        from xpir.interp.native.thread_pool import Team

        affordable = 1 + (headroom(above_peak=True) - _ROOM_TO_COMPILE) / _ROOM_FOR_A_THREAD
        size, library = int(min(self._threads or _default_threads(), affordable)), self.library
        return shielded(lambda: Team(size, library)) if library and size > 1 else None

    @cached_property
    def training(self) -> Training | None:
        from xpir.interp.native.routines import Routines
        from xpir.interp.native.training.kernels import Training

        return self.library and Training(Routines(self.library, self.team))


def _room_for_llvm() -> int:
    return _ROOM_TO_COMPILE + (0 if "llvmlite.binding" in sys.modules else _ROOM_TO_LOAD)


@importing()
def _new_library() -> Library:
    from xpir.interp.native import chains  # noqa: F401  (it brings the heads and the nests)
    from xpir.interp.native.codegen import compiler

    keep_freed_memory()
    return compiler.Library(compiler.host())
