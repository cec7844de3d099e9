"""A program as a differentiable function: Paddle's `run_program`."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from numpy.typing import ArrayLike
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from xpir.body import Body
from xpir.dialects import builtin, pd_op
from xpir.dialects.analysis.queries import outputs
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.locations import describe
from xpir.dialects.core.mesh import MESH
from xpir.dialects.core.op import is_random, values_read
from xpir.dialects.core.types import Array, TensorArrayType, VecType, holds_floats
from xpir.errors import XpirError, suggestion
from xpir.executor import Executor
from xpir.passes.autodiff import differentiate
from xpir.passes.simplify.dce import remove_dead_ops
from xpir.program import Program, checked_weights


class Backward:
    """The backward half of one call. It holds the values that it needs, and no others."""

    def __init__(self, executor: Executor, saved: dict[str, Array], halves: _Halves) -> None:
        self._executor, self._saved, self._halves = executor, saved, halves

    @property
    def saved_bytes(self) -> int:
        return sum(array.nbytes for array in self._saved.values())

    def __call__(self, *output_gradients: ArrayLike) -> dict[str, Array]:
        """Takes a gradient for each float output, and gives one for each name in `wrt`."""
        if len(output_gradients) != len(seeds := self._halves.seeds):
            raise XpirError(
                f"give a gradient for each of the {len(seeds)} float outputs, "
                f"not {len(output_gradients)}"
            )
        feeds = self._saved | dict(zip(seeds, output_gradients, strict=True))
        return dict(zip(self._halves.wrt, self._executor.run(feeds), strict=True))


class Function:
    """An instance of a program, with its own parameters and its own prepared executors.

    `wrt` names the inputs and parameters to differentiate for; by default, all that are trainable.
    Replace or edit entries of `parameters` to train it. Threads may share it; their calls take
    turns.
    """

    def __init__(self, program: Program, wrt: Sequence[str] | None = None, seed: int = 0) -> None:
        self.parameters = {name: array.copy() for name, array in checked_weights(program).items()}
        self._lock = threading.RLock()
        self._body, self._seed = Body.of(program), seed
        self._mesh = {key: each for key, each in program.module.attributes.items() if key == MESH}
        """The body's sharding annotations are valid only in a module that has it."""
        self._wrt = list(dict.fromkeys(self._body.trainable if wrt is None else wrt))
        names = [*self._body.inputs, *self._body.parameters]
        for name in set(self._wrt) - set(names):
            raise XpirError(f"there is no input or parameter '{name}'{suggestion(name, names)}")

    def __call__(self, feeds: Mapping[str, ArrayLike] | None = None) -> list[Array]:
        """Test mode: the outputs, with nothing kept for a backward pass."""
        with self._lock:
            return self._run(self._test, feeds)[0]

    def vjp(self, feeds: Mapping[str, ArrayLike] | None = None) -> tuple[list[Array], Backward]:
        """Runs the forward half. Returns the outputs, and the backward half as a callable."""
        with self._lock:
            forward, backward, halves = self._training
            results, saved = self._run(forward, feeds)
        return results, Backward(backward, dict(zip(halves.saved, saved, strict=True)), halves)

    @cached_property
    def _test(self) -> Executor:
        module, _, results = _as_module(self._body)
        return self._executor(module, results)

    @cached_property
    def _training(self) -> tuple[Executor, Executor, _Halves]:
        module, arguments, results = _as_module(self._body)
        forward_ops = list(module.ops)
        emit, names = Emitter.at_end(module.body.block), self._body.outputs
        floats = [(i, v) for i, v in enumerate(results[: len(names)]) if holds_floats(v)]
        seeds = {f"gradient {index} ({names[index]})": value for index, value in floats}
        given: dict[SSAValue, SSAValue] = {}
        for name, value in seeds.items():
            seed = emit.input_like(name, value)
            given[value] = emit(pd_op.AddOp, given[value], seed) if value in given else seed
        wrt = [arguments[name] for name in self._wrt]
        found = differentiate(emit, forward_ops, given, wrt)
        gradients = [g or emit(pd_op.FullLikeOp, v, 0.0) for g, v in zip(found, wrt, strict=True)]
        backward, gradients, saved = _split_off(module, forward_ops, gradients)
        halves = _Halves(list(saved), list(seeds), self._wrt)
        return (
            self._executor(module, [*results, *saved.values()]),
            self._executor(backward, gradients),
            halves,
        )

    def _executor(self, module: ModuleOp, results: Iterable[SSAValue]) -> Executor:
        _fetch(module, results)
        remove_dead_ops(module)
        module.attributes.update(self._mesh)
        return Executor(Program(module), seed=self._seed)

    def _run(
        self, executor: Executor, feeds: Mapping[str, ArrayLike] | None
    ) -> tuple[list[Array], list[Array]]:
        body = self._body
        for name in self.parameters.keys() - {*body.parameters, *body.updates}:
            raise XpirError(f"there is no parameter '{name}'{suggestion(name, body.parameters)}")
        results = executor.run(
            {**{name: self.parameters[name] for name in body.parameters}, **(feeds or {})}
        )
        returned, updated = len(body.outputs), len(body.outputs) + len(body.updates)
        self.parameters.update(zip(body.updates, results[returned:updated], strict=True))
        return results[:returned], results[updated:]


@dataclass(frozen=True)
class _Halves:
    """The names by which values pass into and out of the backward half."""

    saved: list[str]
    seeds: list[str]
    wrt: list[str]


def _fetch(module: ModuleOp, values: Iterable[SSAValue]) -> None:
    emit, first = Emitter.at_end(module.body.block), len(outputs(module))
    for col, value in enumerate(values, first):
        emit(pd_op.FetchOp, value, output_name=str(col), col=col)


def _as_module(body: Body) -> tuple[ModuleOp, dict[str, SSAValue], list[SSAValue]]:
    """The body with an input for each argument; those inputs by name; and what it yields."""
    module = ModuleOp([])
    emit, names = Emitter.at_end(module.body.block), [*body.inputs, *body.parameters]
    arguments = {n: emit.input_like(n, a) for n, a in zip(names, body.block.args, strict=True)}
    copies: dict[SSAValue, SSAValue] = dict(zip(body.block.args, arguments.values(), strict=True))
    *ops, last = body.block.ops
    module.body.block.add_ops([op.clone(copies) for op in ops])
    return module, arguments, [copies[value] for value in last.operands]


def _split_off(
    module: ModuleOp, forward_ops: list[Operation], gradients: list[SSAValue]
) -> tuple[ModuleOp, list[SSAValue], dict[str, SSAValue]]:
    """Moves the ops after `forward_ops` to a module of their own.

    Returns that module, the gradients in it, and by input name the forward values that it reads.
    """
    backward, forward = ModuleOp([]), set(forward_ops)
    emit = Emitter.at_end(backward.body.block)
    backward_ops = [op for op in module.ops if op not in forward]
    copies: dict[SSAValue, SSAValue] = {}
    saved: dict[str, SSAValue] = {}

    def carry(value: SSAValue) -> SSAValue:
        owner = value.owner
        if value in copies or not isinstance(owner, Operation) or owner not in forward:
            return copies.get(value, value)
        if isinstance(value.type, VecType):
            parts = Emitter.after(owner).elements(value)
            forward.update(part.owner for part in parts if isinstance(part.owner, Operation))
            copies[value] = emit(builtin.CombineOp, [carry(part) for part in parts])
        elif isinstance(owner, pd_op.FullOp | pd_op.FullIntArrayOp):  # cheaper to make than to keep
            emit.insert(owner.clone(copies))
        elif isinstance(value.type, TensorArrayType):  # no input can hold one, so it is made again
            if is_random(owner):
                raise XpirError(
                    f"{describe(owner)} fills a tensor array with random numbers that the "
                    "backward half needs; draw them outside it"
                )
            for each in values_read(owner):
                carry(each)
            emit.insert(owner.clone(copies))
        else:
            saved[name := f"saved {len(saved)}"] = value
            copies[value] = emit.input_like(name, value)
        return copies[value]

    needed = set(gradients)
    live: list[Operation] = []
    for op in reversed(backward_ops):
        if isinstance(op, pd_op.DataOp) or needed.intersection(op.results):
            live.append(op)
            needed.update(values_read(op))
    for op in reversed(live):
        for value in values_read(op):
            carry(value)
        emit.insert(op.clone(copies))
    moved = [carry(gradient) for gradient in gradients]
    for op in reversed(backward_ops):
        Rewriter.erase_op(op)
    return backward, moved, saved
