"""Measures, with one backward pass a sample, what changing each value does to the outputs."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import Operation, SSAValue

from xpir.dialects import pd_op
from xpir.dialects.analysis.queries import outputs
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.types import Array, Tensor, type_of
from xpir.interp.binding import Call
from xpir.passes.autodiff.engine import Backward
from xpir.precision.instrumented import InstrumentedExecutor
from xpir.precision.judge import Judge
from xpir.precision.op_kernels import MANY_CALLS, OpKernels
from xpir.precision.runs import jit_for
from xpir.program import Program

Changes: TypeAlias = Callable[[SSAValue, Array], Sequence[Array]]
"""From a value and its array, the errors that it may get, each equally likely."""


class Gradients:
    """Runs a program forward, and then backward along one of the judge's random directions."""

    def __init__(
        self,
        program: Program,
        values: Collection[SSAValue],
        judge: Judge,
        meet: Callable[[SSAValue, Array, Array], object],
        wrap: Callable[[SSAValue, Call], Call] = lambda _, call: call,
        runs: int = MANY_CALLS,
    ) -> None:
        """`meet` is given each of `values` that has a gradient, its array, and the gradient's.

        `wrap` is given those values too, with the kernels that compute them. There will be about
        `runs` runs. It raises an `XpirError` if the outputs cannot be differentiated.
        """
        twins: dict[SSAValue, SSAValue] = {}
        copy = Program(program.module.clone(twins), program.parameters)
        ends = [value for _, value in outputs(copy.module)]
        ends += [head.op_in(copy).operands[0] for head in judge.heads]
        ops, emit = list(copy.module.ops), Emitter.at_end(copy.module.body.block)
        seeds = {
            index: emit.input_like(f"xpir.seed.{index}", end)
            for index, end in enumerate(ends)
            if isinstance(type := type_of(end), Tensor) and type.dtype == "float32"
        }
        backward = Backward(emit.builder, stops=False)
        backward.run(
            ops, [(ends[i], seed) for i, seed in seeds.items()], map(twins.__getitem__, values)
        )
        gradients = {value: found for value in values if (found := backward.gradient(twins[value]))}
        # Each product is only a place where a value and its gradient meet, and is never computed.
        meetings: dict[Operation, SSAValue] = {}
        for value, gradient in gradients.items():
            assert isinstance(gradient.owner, Operation)
            product = Emitter.after(gradient.owner).op(pd_op.MultiplyOp, twins[value], gradient)
            meetings[product] = value
        backward.prune(gradients.values())
        makers = {twins[value].owner: value for value in gradients}

        def watch(op: Operation, call: Call) -> Call:
            def met(array: Array, gradient: Array) -> Any:
                meet(meetings[op], array, gradient)
                return array

            return met if op in meetings else wrap(makers[op], call) if op in makers else call

        jit = jit_for(program, next(judge.feeds(judge.cases)))
        self._executor = InstrumentedExecutor(copy, watch, compiled=OpKernels(jit, runs))
        self._judge, self._seeds = judge, seeds

    def run(self, cases: Sequence[int]) -> None:
        rng = np.random.default_rng(0)
        for case, feeds in zip(cases, self._judge.feeds(cases), strict=True):
            directions = self._judge.directions(case, rng)
            seeds = {f"xpir.seed.{index}": directions[index] for index in self._seeds}
            with np.errstate(all="ignore"):
                self._executor.run({**feeds, **seeds})


def squared_errors(
    program: Program,
    values: Collection[SSAValue],
    changes: Changes,
    judge: Judge,
    cases: Sequence[int],
) -> dict[SSAValue, float]:
    """What each of `values` adds to the square of the judge's signal, to first order.

    It raises an `XpirError` if the outputs cannot be differentiated.
    """
    totals = defaultdict[SSAValue, float](float)

    def meet(value: SSAValue, array: Array, gradient: Array) -> None:
        effects = [_squared_effect(gradient * each) for each in changes(value, array)]
        totals[value] += sum(effects) / len(effects) / len(cases)

    Gradients(program, values, judge, meet, runs=len(cases)).run(cases)
    return dict(totals)


def _squared_effect(products: Array) -> float:
    """The square of the sum is the truth, but one noisy draw of it, so both estimates count.

    The sum of squares is steady, but misses that equal values round alike.
    """
    flat = np.asarray(products).ravel("K")
    return (float(flat.sum()) ** 2 + float(flat @ flat)) / 2
