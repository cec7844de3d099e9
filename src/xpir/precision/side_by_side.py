"""Runs a program and its float32 widening in step, an op at a time, and records each op."""

import math
import warnings
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Operation, SSAValue

from xpir.dialects import builtin
from xpir.dialects.analysis.queries import is_lowered, updates
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import LOW_FLOATS, Array, DType, tensor_of, tensors_in, type_of
from xpir.dialects.pd_op.gradients.base import GradOp
from xpir.errors import XpirError, XpirWarning
from xpir.interp.binding import Call
from xpir.interp.rounding import to_storage
from xpir.interp.tensor_array import Tensors
from xpir.passes.amp.to_float32 import ToFloat32Pass, low_dtypes, widen
from xpir.passes.core.value_names import computing_ops, is_float_cast, op_names
from xpir.pipeline import Pipeline
from xpir.precision import causes, work
from xpir.precision.arithmetic import Arithmetic
from xpir.precision.attribution import attribute
from xpir.precision.causes import Cause, Evidence, Rounding
from xpir.precision.diagnosis import Diagnosis, OpRecord
from xpir.precision.gpu_kernels import half_kernel
from xpir.precision.instrumented import (
    KERNEL_FAULTS,
    InstrumentedExecutor,
    producers,
)
from xpir.precision.limits import Limits, limits_of
from xpir.precision.metrics import (
    Aggregate,
    Metric,
    aggregated,
    arrays_in,
    is_discrete,
    is_float,
    resolve_metric,
)
from xpir.precision.op_kernels import OpKernels
from xpir.precision.runs import jit_for, on_one_blas_thread, with_gpu_kernel
from xpir.precision.samples import (
    Feeds,
    Samples,
    reference_outputs,
    run_each,
    sample_errors,
    sample_list,
)
from xpir.precision.watch import Place
from xpir.program import Program

_JUMP = 4
_BLAME_REACH = 6
_ATTRIBUTED_SAMPLES = 2


def diagnose(
    program: Program,
    samples: Samples,
    pipeline: Pipeline = "",
    *,
    dtype: DType = "float16",
    metric: str | Metric | None = None,
    aggregate: Aggregate = "worst",
    budget: float | None = None,
) -> Diagnosis:
    """Says what low precision does to each op of the program, after `pipeline`.

    A program that then holds no low value is diagnosed with every op in `dtype` that can be.
    Weights that it updates carry from one sample to the next, as in training. No op is blamed
    if the error is within `budget`.
    """
    feeds, low = sample_list(samples), program.apply(pipeline)
    if not low_dtypes(low.module):
        low = uniformly_low(low, limits_of(dtype).dtype)
    dtype = max(low_dtypes(low.module), default=dtype)
    return side_by_side(low, program, feeds, dtype, metric, aggregate, budget)


def uniformly_low(program: Program, dtype: DType) -> Program:
    return quietly(program, f"auto-cast{{level=O2 promote=false dtype={dtype}}}")


def quietly(program: Program, pipeline: str) -> Program:
    """Applies a pipeline that is only measured, so that its warnings are not the user's concern."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", XpirWarning)
        return program.apply(pipeline)


@on_one_blas_thread
def side_by_side(
    low: Program,
    original: Program,
    feeds: Sequence[Feeds],
    dtype: DType,
    metric: str | Metric | None,
    aggregate: Aggregate = "worst",
    budget: float | None = None,
) -> Diagnosis:
    """`original` has the weights as they were before any rounding."""
    limits, weights = limits_of(dtype), _unrounded_weights(low, original)
    wide = low.apply(ToFloat32Pass())
    wide.parameters |= {name: weights[name] for name in weights.keys() & wide.parameters.keys()}
    references = reference_outputs(wide, feeds)
    metric = resolve_metric(metric, references, wide)
    twins = _Twins(low, weights, limits, kernels := OpKernels(jit_for(low, feeds[0]), len(feeds)))
    try:
        executor = InstrumentedExecutor(low, twins, compiled=kernels)
        errors = sample_errors(metric, run_each(executor, feeds), references)
    except XpirError:  # such as an index that rounding took out of range
        if not any(record.cause for record in twins.records()):
            raise
        return Diagnosis(limits.dtype, math.inf, twins.records(), budget)
    diagnosis = Diagnosis(limits.dtype, aggregated(errors, aggregate), twins.records(), budget)
    if diagnosis.meets_budget:
        for record in diagnosis.ops:
            record.cause = None
    elif not _trains(low) and not is_lowered(low.module):
        worst = sorted(range(len(errors)), key=lambda index: -errors[index])[:_ATTRIBUTED_SAMPLES]
        smooth = resolve_metric(None, references, wide) if is_discrete(metric) else metric
        attribute(diagnosis, wide, [feeds[index] for index in worst], smooth)
    return diagnosis


def _trains(program: Program) -> bool:
    """If it does, harm to the gradients need not show in the outputs."""
    has_gradients = any(isinstance(op, GradOp) for op in program.module.walk())
    return has_gradients or bool(updates(program.module))


def _unrounded_weights(low: Program, original: Program) -> dict[str, Array]:
    """The float32 weights that a pipeline has only rounded."""
    return {
        name: exact
        for name, array in low.parameters.items()
        if array.dtype.name in LOW_FLOATS
        and (exact := original.parameters.get(name)) is not None
        and exact.dtype == np.float32
        and np.array_equal(to_storage(exact, array.dtype.name), array.astype(np.float32))
    }


class _Shadow(NamedTuple):
    """What goes with an array of the low program."""

    wide: Array
    """Its counterpart in the float32 program."""
    unrounded: Array | None = None
    """If it comes from a cast or is a rounded weight, what it was before."""


@dataclass(eq=False)
class _Watched:
    op: PdOp
    record: OpRecord
    ran: bool = False
    loss: Cause | None = None
    """Information that it loses, which may do harm only in a later op."""
    sources: list["_Watched"] = field(default_factory=list["_Watched"])


class _Twins:
    """Wraps each kernel to run in float32 too, on values that shadow the real ones.

    Loops and branches go the way of the low program.
    """

    def __init__(
        self, low: Program, weights: Mapping[str, Array], limits: Limits, kernels: OpKernels
    ) -> None:
        widened = low.module.clone()
        widen(widened, {})
        pairs = zip(computing_ops(low.module), computing_ops(widened), strict=True)
        self._wide_ops = {op: wide for (op, _), (_, wide) in pairs}
        self._weights = {name: to_storage(array, "float32") for name, array in weights.items()}
        self._limits, self._kernels = limits, kernels
        self._arithmetic = Arithmetic(limits.dtype, kernels.jit)
        self._rng = np.random.default_rng(0)  # as the executor's, so both draw the same numbers
        self._shadows: dict[int, _Shadow] = {}
        names, watched = op_names(low.module), dict[Operation, _Watched]()
        for op, source in computing_ops(low.module):
            watched[op] = _Watched(source, OpRecord(Place.of(source, names[op]), _runs_in(source)))
            watched[op].sources = [watched[p] for v in op.operands for p in producers(v)]
        self._watched = watched

    def records(self) -> list[OpRecord]:
        return [each.record for each in self._watched.values() if each.ran]

    def __call__(self, op: Operation, call: Call) -> Call:
        watched, wide_op = self._watched[op], self._wide_ops[op]
        on_a_gpu = with_gpu_kernel(op, call, self._kernels.jit)
        wide_call = self._kernels.bind(wide_op, self._rng)
        weights = [self._weights.get(_parameter_name(value)) for value in op.operands]
        is_cast = is_float_cast(watched.op) and not self._narrows_a_result(op)
        is_recorded, is_random = _is_worth_a_row(op), watched.op.is_random

        def run_both(*operands: Any) -> Any:
            pairs = [self._shadow_of(*pair) for pair in zip(operands, weights, strict=True)]
            wide_operands, unrounded = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
            result = on_a_gpu(*operands)
            wide = _attempt(wide_call, wide_operands, result)
            if is_cast:
                return self._attach(result, wide, unrounded[0])
            if is_recorded:
                ideal = wide if is_random else _attempt(wide_call, unrounded, result)
                self._record(watched, (operands, unrounded, wide_operands), (result, ideal, wide))
                if on_a_gpu is not call:
                    self._check_kernel(watched, _aligned((result, call(*operands), ideal)))
            return self._attach(result, wide)

        return run_both

    def _check_kernel(
        self, watched: _Watched, results: Sequence[tuple[Array, Array, Array]]
    ) -> None:
        """Each result comes as on a GPU, as rounded once, and as in float32."""
        dtype, (on_a_gpu, rounded_once, exact) = watched.record.dtype, results[0]
        usual = max(_JUMP * self._error(rounded_once, exact), self._limits.tolerance)
        if self._error(on_a_gpu, exact) > usual and (kernel := half_kernel(watched.op, dtype)):
            watched.record.cause = Cause("half kernel", kernel.text(dtype))

    def _error(self, got: Array, want: Array) -> float:
        return 0.0 if got is want else self._arithmetic.errors(got, want, want)[0]

    def _narrows_a_result(self, cast: Operation) -> bool:
        """Whether a cast makes a low output, weight or carried value, and so serves no op."""
        users = (use.operation for use in cast.results[0].uses)
        serves = all(user in self._watched or isinstance(user, builtin.CombineOp) for user in users)
        return not serves and tensor_of(cast.results[0]).dtype in LOW_FLOATS

    def _shadow_of(self, value: Any, weight: Array | None = None) -> tuple[Any, Any]:
        """The value in the float32 program, and the value before any cast."""
        if isinstance(value, list | tuple | Tensors):
            pairs = [self._shadow_of(item) for item in value]
            return type(value)(p[0] for p in pairs), type(value)(p[1] for p in pairs)
        if shadow := self._shadows.get(id(value)):
            return shadow.wide, value if shadow.unrounded is None else shadow.unrounded
        return (value, value) if weight is None else (weight, weight)

    def _attach(self, value: Any, wide: Any, unrounded: Array | None = None) -> Any:
        """A new view of each array, whose shadow lives as long as it does."""
        if isinstance(value, list | tuple | Tensors) and len(value) == len(wide):
            return type(value)(map(self._attach, value, wide))
        if not isinstance(value, np.ndarray):
            return value
        view = value.view()
        self._shadows[id(view)] = _Shadow(wide, unrounded)
        weakref.finalize(view, self._shadows.pop, id(view))
        return view

    def _record(self, watched: _Watched, operands: Sequence[Any], results: Sequence[Any]) -> None:
        """Each comes as the low program has it, before this op's rounding, and in float32."""
        record, limits = watched.record, self._limits
        given, got = _aligned(operands), _aligned(results)
        watched.ran = True
        own = inherited = total = 0.0
        for low, ideal, wide in got:
            _count_magnitudes(record, wide, self._arithmetic)
            found = self._arithmetic.errors(low, ideal, wide)
            own, inherited, total = map(max, (own, inherited, total), found)
        record.own_error = max(record.own_error, own)
        record.inherited_error = max(record.inherited_error, inherited)
        record.error = max(record.error, total)
        if record.cause:
            return
        evidence = Evidence(_roundings(given), _roundings(got), watched.op, self._arithmetic)
        is_open = not watched.loss or watched.loss.kind == "underflow"
        loss = causes.loss(evidence) if record.dtype in LOW_FLOATS and is_open else None
        if not loss and max(own, total) <= limits.tolerance:
            return
        reaching = max((self._error(exact, wide) for _, exact, wide in given), default=0.0)
        if not math.isfinite(reaching):
            return
        watched.loss = loss or watched.loss
        if own > limits.tolerance and (cause := causes.out_of_range(evidence)):
            record.cause = cause
        elif total > max(limits.tolerance, _JUMP * reaching):
            factor = total / max(reaching, limits.roundoff / 2)
            _blame(watched, causes.magnification(evidence, factor))


def _blame(harmed: _Watched, symptom: Cause) -> None:
    """Where the error jumps, the fault may be that of an op a little earlier, which lost digits."""
    nearby, ring = [harmed], [harmed]
    for _ in range(_BLAME_REACH):
        sources = dict.fromkeys(source for each in ring for source in each.sources)
        ring = [s for s in sources if s not in nearby and not work.has_products(s.op)]
        nearby += ring
    # A few values underflow almost anywhere; that explains an inf, but no ordinary error.
    explaining: list[causes.Kind] = ["index", "constant"]
    if not math.isfinite(harmed.record.error):
        explaining.append("underflow")
    for kind in explaining:
        for each in reversed(nearby):
            if each.loss and each.loss.kind == kind:
                shows = f"; the harm shows in '{harmed.record.place.name}'" * (each is not harmed)
                each.record.cause = each.record.cause or Cause(kind, each.loss.text + shows)
                return
    harmed.record.cause = symptom


def _runs_in(op: PdOp) -> DType:
    values = (*op.results[:1], *op.operands)
    dtypes = [tensor.dtype for value in values for tensor in tensors_in(type_of(value))]
    return next((d for d in dtypes if d in LOW_FLOATS), dtypes[0] if dtypes else "float32")


def _is_worth_a_row(op: Operation) -> bool:
    """Whether it is more than a float32 or integer constant, or arithmetic on integers."""
    values = (*op.results, *op.operands)
    dtypes = {tensor.dtype for value in values for tensor in tensors_in(type_of(value))}
    return bool(dtypes & LOW_FLOATS or (op.operands and "float32" in dtypes))


def _parameter_name(value: SSAValue) -> str:
    return value.owner.parameter_name if isinstance(value.owner, builtin.ParameterOp) else ""


def _attempt(call: Call, operands: Sequence[Any], otherwise: Any) -> Any:
    """Once the two programs have gone different ways, their values may no longer fit together."""
    try:
        return call(*operands)
    except KERNEL_FAULTS:
        return otherwise


def _aligned(sides: Sequence[Any]) -> list[tuple[Array, Array, Array]]:
    low, exact, wide = map(arrays_in, sides)
    return list(zip(low, exact, wide, strict=False))


def _roundings(aligned: Sequence[tuple[Array, Array, Array]]) -> list[Rounding]:
    return [Rounding(a, low) for low, a, _ in aligned if is_float(low) and low.shape == a.shape]


def _count_magnitudes(record: OpRecord, array: Array, arithmetic: Arithmetic) -> None:
    if is_float(array):
        found = arithmetic.magnitudes(array)
        record.count += array.size
        record.least = min(record.least, found.least)
        record.largest = max(record.largest, found.largest)
        record.overflow += found.overflow
        record.underflow += found.underflow
        record.subnormal += found.subnormal
