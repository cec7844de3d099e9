"""From the elementwise ops of a fused kernel to the stages of its epilogue."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import LOW_FLOATS, Array, tensor_of
from xpir.dialects.pd_kernel import is_in_training
from xpir.interp.native.codegen.sizes import Walk, contiguous_strides, product
from xpir.interp.native.heads.affine import Affine, affine_of
from xpir.interp.native.heads.selection import (
    Argument,
    Broadcast,
    Head,
    alike_axes,
    operands_of,
    stage_of,
    varying_axes,
)
from xpir.interp.native.nests.epilogue import Epilogue, Source, Stage
from xpir.interp.rounding import rounded


class EpilogueBuilder:
    """Collects the stages, and the arrays that they read."""

    def __init__(
        self,
        head: Head,
        arrays: Mapping[SSAValue, Array],
        first_array: int,
        constants: Collection[SSAValue] = (),
    ) -> None:
        self._constants = constants
        self.broadcasts: list[Broadcast] = []
        self._head, self._arrays, self._first_array = head, arrays, first_array
        self._split = len(head.sizes) - head.channel_axes
        self._rows, self._channels = head.sizes[: self._split], product(head.sizes[self._split :])
        self._stages: list[Stage] = []
        self._known: dict[SSAValue | Argument, Source | int] = {}

    def build(self, first: PdOp | None, others: Sequence[PdOp]) -> Epilogue:
        if first:
            value = self._head_result()
            rounding = stage_of(first, [value], pd_op.CastOp)
            self._known[first.results[0]] = self._add(rounding) if rounding.round_to else value
        # Without a head, whose sums differ anyway, a kernel keeps numpy's bits where it can.
        runs = self._affine_runs(others) if first and not is_in_training(first) else {}
        for op in others:
            if op not in runs:
                stage = stage_of(op, list(map(self._operand, operands_of(op))), type(op))
                stage = replace(stage, round_to=None) if self._keeps_to_the_grid(op) else stage
                self._known[op.results[0]] = self._add(stage)
            elif run := runs[op]:
                terms = [Argument.holding(np.asarray(a, np.float32)) for a in run[1:]]
                operands = tuple(map(self._operand, (run.x, *terms)))
                self._known[op.results[0]] = self._add(Stage(None, operands))
        return self._epilogue()

    def _constant(self, operand: SSAValue | Argument) -> Array | None:
        """Its array, if it is a constant that is the same for all rows."""
        argument = operand if isinstance(operand, Argument) else Argument((operand,))
        if not all(value in self._constants for value in argument.values):
            return None
        varies = varying_axes(argument, self._arrays, self._head.order)
        return None if any(varies[: self._split]) else argument.of(self._arrays)

    def _affine_runs(self, ops: Sequence[PdOp]) -> dict[PdOp, Affine | None]:
        """The ops in runs. The last of each has the whole of it."""
        runs: dict[PdOp, Affine | None] = {}
        open_ends: dict[SSAValue, tuple[PdOp, Affine]] = {}
        for op in ops:
            if not (step := affine_of(op, list(map(self._constant, operands_of(op))))):
                continue
            if step.x in open_ends and (joined := open_ends[step.x][1].then(step)):
                runs[open_ends[step.x][0]], runs[op], step = None, joined, joined
            elif isinstance(op, pd_op.BatchNormOp):
                runs[op] = step
            if op.results[0].has_one_use():
                open_ends[op.results[0]] = op, step
        return runs

    def _keeps_to_the_grid(self, op: PdOp) -> bool:
        """Whether a low result needs no rounding, though that of another such op might."""
        dtype = tensor_of(op.results[0]).dtype
        if dtype not in LOW_FLOATS or tensor_of(op.operands[0]).dtype != dtype:
            return False
        if isinstance(op, pd_op.ClipOp | pd_op.ScaleOp):
            numbers = [self._constant(each) for each in operands_of(op)[1:]]
            if isinstance(op, pd_op.ScaleOp):
                return numbers[0] is not None and not op.bias and abs(numbers[0]) == 1
            return all(n is not None and rounded(n, dtype) == n for n in numbers)
        return isinstance(op, pd_op.CastOp | pd_op.DropoutOp)

    def _head_result(self) -> Source | int:
        """Before it is rounded."""
        value = Source(0, Walk.of([product(self._rows)], [self._channels]), has_channels=True)
        for formula, argument in self._head.finish:
            value = self._add(Stage(formula, (value, self._source(argument))))
        return value

    def _epilogue(self) -> Epilogue:
        even = alike_axes(self._rows, [each.varies[: self._split] for each in self.broadcasts])
        line = product(self._rows[-even:]) if even < self._split else None
        return Epilogue(self._channels, tuple(self._stages), line)

    def _add(self, stage: Stage) -> int:
        self._stages.append(stage)
        return len(self._stages) - 1

    def _operand(self, operand: SSAValue | Argument) -> Source | int:
        if operand not in self._known:
            argument = operand if isinstance(operand, Argument) else Argument((operand,))
            self._known[operand] = self._source(argument)
        return self._known[operand]

    def _source(self, argument: Argument) -> Source:
        varies = varying_axes(argument, self._arrays, self._head.order)
        has_channels = any(varies[self._split :])
        varies = (*varies[: self._split], *[has_channels] * self._head.channel_axes)
        held = [n if moves else 1 for n, moves in zip(self._head.sizes, varies, strict=True)]
        strides = [
            n if moves else 0 for n, moves in zip(contiguous_strides(held), varies, strict=True)
        ]
        rows = Walk.of(self._rows, strides[: self._split])
        self.broadcasts.append(Broadcast(argument, varies))
        return Source(self._first_array + len(self.broadcasts) - 1, rows, has_channels)
