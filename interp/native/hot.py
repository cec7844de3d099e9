"""Kernels that run on numpy until the `Jit` has their compiled code."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
from xdsl.ir import SSAValue

from xpir.dialects.core.types import Array, InvalidOp, Shape
from xpir.dialects.pd_kernel import FusedOp
from xpir.dialects.pd_op.recurrent import GATES
from xpir.interp.boxes import suppress
from xpir.interp.buffers import Buffer
from xpir.interp.kernels.recurrent import Layers, State
from xpir.interp.native.policy import Jit
from xpir.interp.registry import Memo

if TYPE_CHECKING:
    from xpir.interp.native.codegen.compiler import Library
    from xpir.interp.native.launch import Launch
    from xpir.interp.native.nests.concatenation import CompiledConcatenation
    from xpir.interp.native.nests.recurrent import CompiledProjection, CompiledSteps
    from xpir.interp.native.nests.suppression import CompiledSuppression

T = TypeVar("T")

_WORTH_JOINING, _MOST_PARTS = 1 << 15, 8
"""numpy is as quick to concatenate a first part with fewer elements, or more parts."""
_LARGEST_RECURRENT = 1 << 18
"""With more elements in a hidden weight, a step's time goes to BLAS and not to Python."""


class HotKernel:
    """Runs a fused kernel on numpy, until it is compiled, and whenever the operands do not fit."""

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
        self.launch: Launch | None = None
        self._next_try: float = 0
        """The run in which to look for its code again."""

    @property
    def is_settled(self) -> bool:
        """Whether later runs will compute it in the same way."""
        return self.launch is not None or self._next_try == math.inf

    def __call__(self, *operands: Any) -> Array:
        if self.launch is None and self._jit.runs >= self._next_try:
            self._load(operands)
        result = self.launch(operands) if self.launch else None
        return self._reference() if result is None else result

    def _load(self, operands: tuple[Array, ...]) -> None:
        from xpir.interp.native.launch import Launch

        def build(library: Library, compile: bool) -> Launch:
            shared = (library, self._jit.team, compile)
            return Launch(
                self._op,
                operands,
                self._constants,
                self._buffer,
                *shared,
                general=self._jit.is_general,
            )

        self._next_try = self._jit.runs + 1
        try:
            self.launch = self._jit.load(build, operands)
        except (ValueError, InvalidOp):
            self._next_try = math.inf
        for memo in self._memos if self.launch else ():
            memo.clear()


class _Awaited(Generic[T]):
    """Compiled code that is looked for once in a run, until the `Jit` has it."""

    def __init__(self, jit: Jit) -> None:
        self._jit, self._next_try = jit, 0
        self._code: T | None = None

    def __call__(self, build: Callable[[Library, bool], T], *operands: Array) -> T | None:
        if self._code is None and self._jit.runs >= self._next_try:
            self._next_try = self._jit.runs + 1
            self._code = self._jit.load(build, operands)
        return self._code


class HotLayers(Layers):
    """Runs one op's recurrent layers on numpy, until they are compiled."""

    def __init__(self, jit: Jit, has_constant_weights: bool) -> None:
        self._has_constant_weights = has_constant_weights
        self._jit = jit
        self._steps: _Awaited[CompiledSteps] = _Awaited(jit)
        self._packed: dict[int, tuple[Array, Array]] = {}
        """By the `id` of a weight, which the entry keeps alive."""
        self._projections: dict[tuple[int, int], tuple[object, CompiledProjection]] = {}
        """Likewise, by those of a weight and a bias."""

    def project(self, x: Array, weight: Array, bias: Array | int) -> Array:
        suits = (
            self._has_constant_weights
            and x.dtype == weight.dtype == np.float32
            and x.size
            and x.shape[1:] == weight.shape[1:]
            and 0 < weight.size <= _LARGEST_RECURRENT
        )
        key = id(weight), id(bias)
        if suits and key not in self._projections:
            from xpir.interp.native.nests.recurrent import CompiledProjection

            build = partial(CompiledProjection, weight, bias, self._jit.team)
            if compiled := self._jit.load(build, [weight]):
                self._projections[key] = (weight, bias), compiled
        entry = suits and self._projections.get(key)
        return entry[1](x) if entry else super().project(x, weight, bias)

    def run_steps(
        self,
        mode: str,
        projected: Array,
        state: State,
        weight: Array,
        bias: Array | int,
        valid: Array | None,
        backwards: bool,
    ) -> tuple[Array, State]:
        suits = (
            projected.dtype == np.float32
            and projected.size
            and 0 < weight.size <= _LARGEST_RECURRENT
            and weight.shape == (projected.shape[2], state[0].shape[1])
            and len(weight) == GATES[mode] * weight.shape[1]
        )
        compiled = suits and self._steps(partial(_compiled_steps, mode, weight.shape), weight)
        if not (compiled and compiled.shape == weight.shape):
            return super().run_steps(mode, projected, state, weight, bias, valid, backwards)
        if (entry := self._packed.get(id(weight))) is None:
            entry = (weight, compiled.pack(weight))
            if self._has_constant_weights:
                self._packed[id(weight)] = entry
        return compiled(projected, state, entry[1], bias, valid, backwards)


def _compiled_steps(mode: str, shape: Shape, library: Library, compile: bool) -> CompiledSteps:
    from xpir.interp.native.nests.recurrent import CompiledSteps

    return CompiledSteps(mode, shape, library, compile)


class HotSuppression:
    """Suppresses boxes on numpy, until that is compiled."""

    def __init__(self, jit: Jit) -> None:
        self._compiled: _Awaited[CompiledSuppression] = _Awaited(jit)

    def __call__(
        self, boxes: Array, threshold: float, pixel: int, eta: float = 1.0, most: int = 0
    ) -> Array:
        from xpir.interp.native.nests.suppression import CompiledSuppression

        compiled = self._compiled(CompiledSuppression)
        suits = boxes.dtype == np.float32 and boxes.shape[1] == 4 and len(boxes)
        return ((suits and compiled) or suppress)(boxes, threshold, pixel, eta, most)


class HotConcatenation:
    """Concatenates on numpy, until that is compiled, and wherever numpy is as quick."""

    def __init__(self, jit: Jit) -> None:
        self._jit = jit
        self._compiled: _Awaited[CompiledConcatenation] = _Awaited(jit)

    def __call__(self, parts: list[Array], axis: int) -> Array:
        suits = 1 < len(parts) <= _MOST_PARTS and parts[0].size >= _WORTH_JOINING
        if suits and all(part.dtype == np.float32 for part in parts):
            from xpir.interp.native.nests.concatenation import CompiledConcatenation

            compiled = self._compiled(partial(CompiledConcatenation, len(parts), self._jit.team))
            if compiled and (result := compiled(parts, axis)) is not None:
                return result
        return np.concatenate(parts, axis)
