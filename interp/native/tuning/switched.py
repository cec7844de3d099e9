"""Fused float32 kernels whose rounding is switched at run time, so one code serves any low set."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import Array, DType, Ints, InvalidOp
from xpir.dialects.pd_kernel import FusedOp
from xpir.interp.buffers import Buffer
from xpir.interp.native.codegen.compiler import Library
from xpir.interp.native.heads.selection import Argument, Broadcast, Head, operands_of, stage_of
from xpir.interp.native.heads.stages import EpilogueBuilder
from xpir.interp.native.launch import Launch
from xpir.interp.native.nests.epilogue import Epilogue, Source, Stage, Switch
from xpir.interp.native.policy import Jit

_KEPT_LAUNCHES = 3
"""For a kernel's weights as they are, rounded, and folded."""


class Point(NamedTuple):
    """A place in a kernel that can be switched."""

    kind: Literal["operand", "op", "bias", "result"]
    """It rounds an operand, runs an op, rounds the first op's result and adds the bias, or rounds
    the kernel's result."""
    member: int = 0
    """The number of the op among the kernel's."""
    position: int = 0
    """The operand's."""


@dataclass(frozen=True)
class Options:
    """What can be switched besides rounding."""

    bias: Array | None = None
    """For the first op's result."""
    skippable: Mapping[int, int] | None = None
    """For each op that may be left out, the operand that then stands for its result."""


class SwitchedKernel:
    """It rounds between its ops and after the last. Its operands must come rounded."""

    def __init__(
        self,
        op: FusedOp,
        dtype: DType,
        options: Options,
        constants: Collection[SSAValue],
        buffer: Buffer | None,
        jit: Jit,
    ) -> None:
        self._op, self._constants, self._buffer, self._jit = op, constants, buffer, jit
        self._dtype: DType = dtype
        self._options = options
        self.points = _points(op, options)
        self._settings = np.zeros(len(self.points), np.int64)
        self._alarm = np.zeros(2, np.float32)
        self._launches: dict[Hashable, Launch | None] = {}

    def switch(self, on: Collection[Point], limit: float | None = None) -> None:
        """With `limit`, a call gives no result if a value that is not rounded is larger, or NaN."""
        off = 0 if limit is None else -1
        self._settings[:] = [1 if point in on else off for point in self.points]
        self._alarm[:] = limit or 0, 0

    def __call__(self, operands: Sequence[Array], weights: Hashable) -> Array | None:
        """`weights` tells each set of constant operands from the others. None stands for no fit."""
        if weights not in self._launches:
            if len(self._launches) == _KEPT_LAUNCHES:
                del self._launches[next(iter(self._launches))]
            self._launches[weights] = self._load(operands)
        launch = self._launches[weights]
        result = launch(operands) if launch else None
        if self._alarm[1]:
            self._alarm[1] = 0
            return None
        return result

    def _load(self, operands: Sequence[Array]) -> Launch | None:
        panel = _Panel(self._dtype, self._options, self.points, self._settings, self._alarm)

        def build(library: Library, compile: bool) -> Launch:
            shared = (library, self._jit.team, compile, partial(_Builder, panel))
            return Launch(self._op, operands, self._constants, self._buffer, *shared, general=True)

        try:
            return self._jit.load(build, operands)
        except (ValueError, InvalidOp):
            return None


def _points(op: FusedOp, options: Options) -> list[Point]:
    kernels = op.kernels()
    inner = {kernel.results[0] for kernel in kernels}
    points = [Point("bias")] if options.bias is not None else []
    for member, kernel in enumerate(kernels):
        points += [Point("operand", member, n) for n, v in enumerate(kernel.operands) if v in inner]
    points += [Point("op", member) for member in options.skippable or ()]
    return [*points, Point("result")]


class _Panel(NamedTuple):
    dtype: DType
    options: Options
    points: Sequence[Point]
    settings: Array
    alarm: Array


class _Shared(Broadcast):
    """The code reads this very array, so that it follows each change."""

    def laid_out(self, array: Array, sizes: Sequence[Any], order: Ints) -> Array:
        return array


class _Builder(EpilogueBuilder):
    def __init__(self, panel: _Panel, head: Head, *others: Any) -> None:
        super().__init__(head, *others)
        self._panel, fixed = panel, (False,) * len(head.sizes)
        self.broadcasts += [_Shared(Argument.holding(a), fixed) for a in panel[-2:]]

    def build(self, first: PdOp | None, others: Sequence[PdOp]) -> Epilogue:
        options, ops = self._panel.options, [first, *others] if first else others
        if first:
            value = self._head_result()
            if options.bias is not None:
                value = self._rounded(value, Point("bias"))
                bias = self._source(Argument.holding(options.bias))
                switch = self._switch(Point("bias"))
                value = self._add(Stage(pd_op.AddOp, (value, bias), switch=switch))
            self._known[first.results[0]] = value
        for member, op in enumerate(others, bool(first)):
            operands = [
                self._rounded(self._operand(operand), Point("operand", member, position))
                for position, operand in enumerate(operands_of(op))
            ]
            stage = stage_of(op, operands, type(op), may_be_rounded=True)
            if options.skippable and member in options.skippable:
                switch = self._switch(Point("op", member))
                stage = replace(stage, switch=replace(switch, passes_on=options.skippable[member]))
            self._known[op.results[0]] = self._add(stage)
        self._rounded(self._known[ops[-1].results[0]], Point("result"))
        return self._epilogue()

    def _switch(self, point: Point) -> Switch:
        return Switch(self._first_array, self._panel.points.index(point))

    def _rounded(self, value: Source | int, point: Point) -> Source | int:
        if point not in self._panel.points:
            return value
        switch = replace(self._switch(point), alarm=self._first_array + 1)
        return self._add(Stage(pd_op.CastOp, (value,), (), self._panel.dtype, switch=switch))
