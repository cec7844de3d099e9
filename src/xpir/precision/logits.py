"""Looks before a model's last softmax or sigmoid, which hides error wherever it is saturated."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax
from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.analysis.queries import outputs
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import Array
from xpir.passes.core.value_names import kind_of
from xpir.precision.instrumented import producers
from xpir.precision.metrics import norm
from xpir.program import Program

_PASSES_ON = {"assign", "cast", "concat", "dropout", "flatten", "reshape", "scale", "slice"}
_PASSES_ON |= {"split", "split_with_num", "squeeze", "stack", "transpose", "unsqueeze"}


@dataclass(frozen=True)
class Head:
    """A softmax or a sigmoid that gives an output."""

    position: int
    """Among the program's softmaxes and sigmoids. No choice of precision changes that."""
    output: int
    axis: int | None
    """`None` for a sigmoid."""

    def op_in(self, program: Program) -> PdOp:
        return _squashing_ops(program)[self.position]

    def hidden_error(self, got: Array, want: Array, floor: float) -> float:
        """The output's relative error if one decision were close, given these errors of logits.

        `floor` is the least root mean square that the output counts as having.
        """
        if got.shape != want.shape or not want.size:
            return 0.0
        with np.errstate(all="ignore"):
            change = got.astype(np.float64) - want
            if self.axis is None:
                size, at_a_tie, slope = norm(expit(want)), 0.25, 0.25
            elif want.shape[self.axis] < 2:
                return 0.0
            else:
                rivals = np.argpartition(want, -2, self.axis).take([-2, -1], self.axis)
                change = np.diff(np.take_along_axis(change, rivals, self.axis), axis=self.axis)
                size, at_a_tie, slope = norm(softmax(want, self.axis)), 0.5, math.sqrt(2) / 4
        squared_size = max(size**2 * (1 - 1 / change.size) + at_a_tie, floor**2 * want.size)
        return slope * norm(change) / math.sqrt(change.size * squared_size)


def heads_of(program: Program) -> list[Head]:
    ops, found = _squashing_ops(program), dict[PdOp, Head]()
    for index, (_, value) in enumerate(outputs(program.module)):
        for op in _sources(value):
            if op in ops:
                axis = op.axis if isinstance(op, pd_op.SoftmaxOp) else None
                found.setdefault(op, Head(ops.index(op), index, axis))
    return list(found.values())


def with_logits(program: Program, heads: Sequence[Head]) -> Program:
    """The program with one more output for each head: what the head is given."""
    if not heads:
        return program
    copy = program.apply()
    fetches = [op for op in copy.module.ops if isinstance(op, pd_op.FetchOp)]
    emit, last = Emitter.after(fetches[-1]), max(op.col for op in fetches)
    for col, head in enumerate(heads, last + 1):
        logits = emit.cast(head.op_in(copy).operands[0], "float32")
        emit(pd_op.FetchOp, logits, output_name=f"xpir.logits.{col}", col=col)
    return copy


def _squashing_ops(program: Program) -> list[PdOp]:
    return [op for op in program.module.ops if isinstance(op, pd_op.SoftmaxOp | pd_op.SigmoidOp)]


def _sources(value: SSAValue) -> Iterator[PdOp]:
    """The ops whose results reach `value` with no more than a change of shape or scale."""
    waiting, seen = producers(value), set[PdOp]()
    while waiting:
        if isinstance(op := waiting.pop(), PdOp) and op not in seen:
            seen.add(op)
            if kind_of(op) in _PASSES_ON:
                waiting += producers(op.operands[0])
            else:
                yield op
