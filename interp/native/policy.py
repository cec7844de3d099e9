"""Decides when a fused kernel is worth compiling.

It counts runs and never looks at a clock or at the cache, so the same calls take the same path
and give the same bits every time.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from xdsl.ir import SSAValue

from xpir.dialects.pd_kernel import FusedOp
from xpir.dialects.types import Array, InvalidOp
from xpir.errors import XpirError
from xpir.interp.buffers import Buffer
from xpir.interp.registry import Memo

if TYPE_CHECKING:
    from xpir.interp.native.team import Team

MODES = ("auto", "numpy", "compiled")

_PATIENCE = 4
"""The run that compiles a kernel, if its shapes never change. Each new shape adds as many."""
_BREAK_EVEN = 128
"""About the number of runs that repay compiling."""
_SMALL = 1 << 12
"""Kernels with fewer elements of operands are no reason to load LLVM."""
_MOST_SHAPES = 256
_MOST_THREADS = 8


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


@dataclass
class Jit:
    """What the fused kernels of one executor share."""

    eager: bool
    threads: int | None
    runs: int = 0
    started: bool = False

    @cached_property
    def works(self) -> bool:
        try:
            from xpir.interp.native import compiler

            compiler.check_host()
        except (ImportError, OSError) as error:
            if self.eager:
                raise XpirError(
                    f"kernels cannot be compiled here ({error}); install llvmlite, or use numpy's"
                ) from error
            return False
        return True

    @cached_property
    def team(self) -> Team | None:
        from xpir.interp.native import compiler, team

        size = self.threads or _default_threads()
        return team.Team(size, compiler.host()) if size > 1 else None


class HotKernel:
    """Runs a fused kernel's ops on numpy, until the operands' shapes have proved steady."""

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
        self._sightings: dict[Hashable, tuple[int, int]] = {}
        """For each signature, how many runs have met it and which did last."""

    def __call__(self, *operands: Any) -> Array:
        signature = tuple([(operands[n].shape, operands[n].strides) for n in self._varying])
        if (call := self._calls.get(signature)) is None:
            if not self._is_hot(signature, operands):
                return self._reference()
            call = self._calls[signature] = self._compile(operands)
        return call(*operands)

    def _is_hot(self, signature: Hashable, operands: tuple[Array, ...]) -> bool:
        if self._jit.eager:
            return True
        count, latest = self._sightings.get(signature, (0, -1))
        if latest == self._jit.runs or (not count and len(self._sightings) >= _MOST_SHAPES):
            return False
        self._sightings[signature] = (count + 1, self._jit.runs)
        if count + 1 < _PATIENCE * len(self._sightings):
            return count + 1 >= _BREAK_EVEN
        return self._jit.started or sum(map(np.size, operands)) >= _SMALL

    def _compile(self, operands: tuple[Array, ...]) -> Callable[..., Array]:
        if not self._jit.works:
            return self._reference
        from xpir.interp.native.launch import Launch

        self._jit.started = True
        try:
            launch = Launch(self._op, operands, self._constants, self._buffer, self._jit.team)
        except (ValueError, InvalidOp):
            return self._reference
        for memo in self._memos:
            memo.clear()
        return launch
