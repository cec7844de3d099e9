"""Looks before a model's last softmax or sigmoid, which hides error wherever it is saturated."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.analysis.queries import outputs
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import Array
from xpir.interp.kernels.activation import sigmoid, softmax
from xpir.passes.core.value_names import kind_of
from xpir.precision.instrumented import producers
from xpir.precision.metrics import norm, peak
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
        if got.shape != want.shape or not self._decides(want):
            return 0.0
        with np.errstate(all="ignore"):
            change = got.astype(np.float64) - want
            if self.axis is not None:
                change = np.diff(
                    np.take_along_axis(change, self._rivals(want), self.axis), axis=self.axis
                )
        return self._slope(want, floor) * peak(change)

    def direction(self, logits: Array, floor: float, rng: np.random.Generator) -> Array:
        """A random vector, whose product with a change of the logits is about the hidden error."""
        if not self._decides(logits):
            return np.zeros_like(logits)
        if self.axis is None:
            found = signs = rng.choice([-1.0, 1.0], logits.shape)
        else:
            rivals, found = self._rivals(logits), np.zeros_like(logits)
            signs = rng.choice([-1.0, 1.0], rivals.take([0], self.axis).shape)
            np.put_along_axis(found, rivals, np.concatenate([signs, -signs], self.axis), self.axis)
        # The largest of so many errors, against the root of the sum of their squares.
        largest = math.sqrt((1 + 2 * math.log(signs.size)) / signs.size)
        return np.asarray(found * (self._slope(logits, floor) * largest), np.float32)

    def _decides(self, logits: Array) -> bool:
        return logits.size > 0 and (self.axis is None or logits.shape[self.axis] > 1)

    def _rivals(self, logits: Array) -> Array:
        return np.argpartition(logits, -2, self.axis).take([-2, -1], self.axis)

    def _slope(self, logits: Array, floor: float) -> float:
        """The relative change of the output, for a unit change of one margin that is at a tie."""
        if self.axis is None:
            decisions, at_a_tie, slope = logits.size, 0.25, 0.25
        else:
            decisions, at_a_tie, slope = (
                logits.size / logits.shape[self.axis],
                0.5,
                math.sqrt(2) / 4,
            )
        with np.errstate(all="ignore"):
            size = norm(sigmoid(logits) if self.axis is None else softmax(logits, axis=self.axis))
        squared_size = max(size**2 * (1 - 1 / decisions) + at_a_tie, floor**2 * logits.size)
        # A tie is rare in one decision, and to be expected among many.
        likelihood = min(0.6 * decisions**0.4, 2.8)
        return likelihood * slope / math.sqrt(squared_size)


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
    ops = [head.op_in(copy) for head in heads]
    fetch_logits(copy.module, [Emitter.before(op).cast(op.operands[0], "float32") for op in ops])
    return copy


def fetch_logits(module: ModuleOp, values: Sequence[SSAValue]) -> None:
    fetches = [op for op in module.ops if isinstance(op, pd_op.FetchOp)]
    first = max((op.col for op in fetches), default=-1) + 1
    for col, value in enumerate(values, first):
        emit = Emitter.at_end(module.body.block)
        emit(pd_op.FetchOp, value, output_name=f"xpir.logits.{col}", col=col)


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
