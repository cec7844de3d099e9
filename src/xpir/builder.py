"""Writes a program in Python."""

from __future__ import annotations

import math
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, zip_longest
from typing import Any, Literal

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, Region, SSAValue

from xpir.body import Body
from xpir.dialects import builtin, pd_dist, pd_op
from xpir.dialects.analysis.gradient_flow import stop_gradient
from xpir.dialects.analysis.verifier import verify
from xpir.dialects.core import discardable
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.expression import Expr, OpBuilder
from xpir.dialects.core.locations import Location, suggest_name
from xpir.dialects.core.mesh import placements_from_axes, set_mesh
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import (
    ELEMENT_TYPES,
    Array,
    DType,
    Tensor,
    tensor_of,
)
from xpir.errors import XpirError, listing
from xpir.passes.amp.auto_cast import AutoCastPass, cast_as_built, is_auto_cast
from xpir.passes.amp.casting import Caster
from xpir.passes.amp.overflow import ConstantRanges
from xpir.passes.amp.policy import Policy
from xpir.program import Program, checked_weights

Axes = Sequence[str | None]
Initializer = Literal["xavier", "kaiming", "normal", "zeros", "ones"]


Value = Expr
"""A tensor of a program that is being built."""


@dataclass(frozen=True)
class _Blocks:
    """What the `with` blocks around the current line have set."""

    scope: str = ""
    policy: Policy | None = None
    amp: tuple[discardable.AmpOptions, ...] = ()
    recompute: str | None = None
    excluded: bool = False


class _PerThread(threading.local):
    blocks = _Blocks()


class Builder(OpBuilder):
    """Every `pd_op` op is a method, with the op's operands and attributes as its arguments.

    >>> b = Builder()
    >>> b.output("y", b.relu(b.linear(b.input("x", [-1, 4]), 2)))
    >>> program = b.program()

    A method returns the op's first result, or a list for a vector; `op` returns all of them.
    A result that updates a parameter is stored in it.
    """

    def __init__(self, seed: int = 0) -> None:
        self._module = ModuleOp([])
        self._parameters: dict[str, Array] = {}
        self._rng = np.random.default_rng(seed)
        self._caster = Caster()
        self._ranges = ConstantRanges(self._parameters)
        self._thread = _PerThread()
        self._lock = threading.RLock()
        self._outputs, self._regions = count(), count()

    def input(self, name: str, shape: Sequence[int], dtype: DType = "float32") -> Value:
        """A size of -1 is dynamic."""
        (value,) = self._build(pd_op.DataOp, input_name=name, shape=shape, dtype=dtype).results
        suggest_name(value, name)
        return Value(self, value)

    def parameter(
        self,
        name: str,
        value: Array | Sequence[int],
        init: Initializer = "xavier",
        trainable: bool = True,
    ) -> Value:
        """A weight from an array, or of a given shape from the builder's seeded generator."""
        with self._lock:
            if name in self._parameters:
                raise XpirError(f"there is a parameter '{name}' already; reuse its value")
            array = (
                np.array(value) if isinstance(value, np.ndarray) else self._draw(tuple(value), init)
            )
            if array.dtype.name not in ELEMENT_TYPES:
                raise XpirError(
                    f"the parameter '{name}' is {array.dtype}, which Paddle cannot store"
                )
            self._parameters[name] = array
            op = self._emitter().op(
                builtin.ParameterOp,
                parameter_name=name,
                trainable=trainable and "float" in array.dtype.name,
                result_types=[Tensor(array.shape, array.dtype.name)],
            )
        suggest_name(op.out, name)
        return Value(self, op.out)

    def constant(self, value: Any, dtype: DType = "float32") -> Value:
        array = np.asarray(value)
        fields = {"values": array.ravel().tolist(), "shape": array.shape, "dtype": dtype}
        return Value(self, self._build(builtin.ConstantOp, **fields).results[0])

    def output(self, name: str, value: Value) -> None:
        self._build(pd_op.FetchOp, value, output_name=name, col=next(self._outputs))

    def program(self) -> Program:
        """The program so far. The builder can go on."""
        with self._lock:
            verify(self._module)
            return Program(self._module.clone(), self._parameters)

    def linear(self, x: Value, features: int, name: str | None = None) -> Value:
        """`x @ w + b`, with the new parameters `NAME.w_0` and `NAME.b_0`."""
        with self._lock:
            name = name or self._unused_name("linear")
            weight = self.parameter(f"{name}.w_0", (x.shape[-1], features))
            return x @ weight + self.parameter(f"{name}.b_0", (features,), "zeros")

    def stop_gradient(self, x: Value) -> Value:
        """The same tensor, through which no gradient flows."""
        op = self._build(pd_op.AssignOp, x)
        stop_gradient(op)
        return Value(self, op.results[0])

    def shard_tensor(self, x: Value, mesh: Mapping[str, int], axes: Axes) -> Value:
        """States the mesh axis, or `None`, that shards each dimension of `x`."""
        with self._lock:
            set_mesh(self._module, mesh)
        placements = placements_from_axes(dict(mesh), axes, tensor_of(x.ir))
        return Value(self, self._build(pd_dist.ShardTensorOp, x, placements=placements).results[0])

    def shard_op(
        self,
        op: Callable[..., Any],
        mesh: Mapping[str, int],
        operands: Sequence[Axes | None] = (),
        results: Sequence[Axes | None] = (),
    ) -> Callable[..., Any]:
        """Wraps `op`, such as `b.matmul`, so that its first operands and results are annotated."""

        def annotated(values: Sequence[Any], stated: Sequence[Axes | None]) -> list[Any]:
            if len(stated) > len(values):
                raise XpirError(f"shard_op has {len(stated)} annotations for {len(values)} tensors")
            pairs = zip_longest(values, stated)
            return [v if axes is None else self.shard_tensor(v, mesh, axes) for v, axes in pairs]

        def call(*arguments: Any, **fields: Any) -> Any:
            returned = op(*annotated(arguments, operands), **fields)
            if isinstance(returned, Value):
                return annotated([returned], results)[0]
            return annotated(returned, results)

        return call

    def run_program(
        self, program: Program, feeds: Mapping[str, Value], is_test: bool = False
    ) -> list[Value]:
        """Calls a program, with its own copy of that program's parameters."""
        body = Body.of(program)
        if feeds.keys() != set(body.inputs):
            raise XpirError(f"the program takes {listing(body.inputs)}, not {listing(feeds)}")
        with self._lock:
            prefix = self._unused_name("program")
            state = {
                name: self.parameter(f"{prefix}.{name}", array, trainable=name in body.trainable)
                for name, array in checked_weights(program).items()
            }
            operands = [
                *(feeds[name] for name in body.inputs),
                *(state[n] for n in body.parameters),
            ]
            op = self._build(
                pd_op.RunProgramOp, operands, regions=[Region(body.block)], is_test=is_test
            )
            for name, new in zip(body.updates, op.results[len(body.outputs) :], strict=True):
                if name in state:
                    self._store(state[name].ir, new)
        return [Value(self, result) for result in op.results[: len(body.outputs)]]

    @contextmanager
    def auto_cast(
        self,
        enable: bool = True,
        *,
        level: Literal["O0", "OD", "O1", "O2"] | None = None,
        dtype: Literal["float16", "bfloat16"] | None = None,
        promote: bool | None = None,
        allow: Sequence[str] = (),
        block: Sequence[str] = (),
    ) -> Iterator[None]:
        """Casts ops as they are built, on this thread. What is not given is the outer block's.

        `enable` and the lists stay on the ops, for `auto-cast` and `amp` to honour later; at
        level O0 that is all that the block does.
        """
        outer = self._thread.blocks
        base = outer.policy or AutoCastPass().policy()
        checked = AutoCastPass(
            level or base.level,  # pyright: ignore[reportArgumentType]
            dtype or base.low,  # pyright: ignore[reportArgumentType]
            base.promote if promote is None else promote,
            allow,  # pyright: ignore[reportArgumentType]
            block,  # pyright: ignore[reportArgumentType]
        )
        stated = enable if outer.amp or not enable else None
        region = discardable.AmpOptions(stated, checked.allow, checked.block)
        policy = replace(checked, allow=(), block=()).policy()
        yield from self._within(policy=policy, amp=(*outer.amp, region))

    @contextmanager
    def recompute(self) -> Iterator[None]:
        """Marks a region that the `recompute` pass computes again instead of keeping."""
        yield from self._within(recompute=f"region_{next(self._regions)}", excluded=False)

    @contextmanager
    def exclude_from_recompute(self) -> Iterator[None]:
        """Keeps these ops' results, although they are in a `recompute` block."""
        yield from self._within(excluded=True)

    @contextmanager
    def name_scope(self, name: str) -> Iterator[None]:
        yield from self._within(scope=f"{self._thread.blocks.scope or '/'}{name}/")

    def _within(self, **changes: Any) -> Iterator[None]:
        outer = self._thread.blocks
        self._thread.blocks = replace(outer, **changes)
        try:
            yield
        finally:
            self._thread.blocks = outer

    def _emitter(self) -> Emitter:
        caller = sys._getframe()  # pyright: ignore[reportPrivateUsage]
        while caller.f_back and caller.f_globals.get("__name__") in (__name__, Expr.__module__):
            caller = caller.f_back
        origin = Location(
            scope=self._thread.blocks.scope, file=caller.f_code.co_filename, line=caller.f_lineno
        )
        return Emitter.at_end(self._module.body.block, origin.location())

    def _build(self, op_class: type[PdOp], /, *operands: Any, **fields: Any) -> PdOp:
        blocks, block = self._thread.blocks, self._module.body.block
        arguments = [self._unwrap(operand) for operand in operands]
        named = {name: self._unwrap(given) for name, given in fields.items()}
        with self._lock:
            previous = block.last_op
            draft = self._emitter().op(op_class, *arguments, result_types=(), **named)
            if draft.has_kernel or draft.regions:
                discardable.set_amp_options(draft, *blocks.amp)
            if blocks.policy and self._would_overflow(draft, blocks.policy):
                discardable.keep_float32(draft)
            if blocks.policy and blocks.policy.level == "O2":
                self._narrow_weights(draft, blocks.policy)
            op = cast_as_built(draft, blocks.policy, self._caster)
            new: Operation | None = op
            while blocks.recompute and new is not None and new is not previous:  # its casts too
                if not isinstance(new, pd_op.DataOp | pd_op.FetchOp):
                    discardable.mark_recompute(new, blocks.recompute)
                    if blocks.excluded:
                        discardable.exclude_from_recompute(new)
                new = new.prev_op
        if any(field.updates for field in op.signature.results[1:]):
            for old, updated in op.overwrites():
                self._store(old, updated)
        return op

    def _would_overflow(self, op: PdOp, policy: Policy) -> bool:
        is_cast = policy.level != "O0" and is_auto_cast(op)
        return is_cast and self._ranges.reads_overflowing(op, policy.low)

    def _narrow_weights(self, op: PdOp, policy: Policy) -> None:
        """O2 sees weights in the low type. Here they are stored in float32, and cast on use."""
        if not op.auto_casts or not discardable.amp_enabled(op) or policy.keeps_parameters_wide(op):
            return
        for position, field in enumerate(op.operand_fields()):
            value = op.operands[position]
            is_weight = (
                isinstance(value.owner, builtin.ParameterOp) and not field.stands_for_attribute
            )
            if is_weight and field.narrows and tensor_of(value).dtype == "float32":
                self._caster.feed(op, position, [policy.low])

    def _store(self, old: SSAValue, new: SSAValue) -> None:
        if isinstance(parameter := old.owner, builtin.ParameterOp):
            with self._lock:
                self._emitter().op(
                    builtin.SetParameterOp, new, parameter_name=parameter.parameter_name
                )

    def _unwrap(self, given: Any) -> Any:
        if isinstance(given, Value) and given.ops is not self:
            raise XpirError(f"{given} belongs to another builder; call its program instead")
        return super()._unwrap(given)

    def _unused_name(self, stem: str) -> str:
        taken = {name.partition(".")[0] for name in self._parameters}
        return next(name for index in count() if (name := f"{stem}_{index}") not in taken)

    def _draw(self, shape: tuple[int, ...], init: Initializer) -> Array:
        if min(shape, default=0) < 0:
            raise XpirError(f"a parameter needs a static shape, not {list(shape)}")
        # A matrix is [in, out]; a filter is [out, in, *window].
        window = math.prod(shape[2:])
        sides = (*shape, *shape, 1, 1)[:2]
        fan_in, fan_out = (
            side * window or 1 for side in (sides[::-1] if len(shape) > 2 else sides)
        )
        limit = math.sqrt(6 / (fan_in + fan_out))
        draws: dict[str, Callable[..., Any]] = {
            "xavier": partial(self._rng.uniform, -limit, limit),
            "kaiming": partial(self._rng.normal, 0, math.sqrt(2 / fan_in)),
            "normal": self._rng.standard_normal,
            "zeros": np.zeros,
            "ones": np.ones,
        }
        if init not in draws:
            raise XpirError(f"there is no initializer '{init}'; use one of {listing(draws)}")
        return np.asarray(draws[init](shape), np.float32)
