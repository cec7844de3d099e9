"""Runs a program before and after a pass, and finds the op at which the two part."""

import copy
import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from xpir.dialects.analysis.queries import outputs, updates
from xpir.dialects.core.locations import describe
from xpir.dialects.core.op import values_read
from xpir.dialects.core.types import Array
from xpir.errors import XpirError, XpirWarning
from xpir.executor import Executor
from xpir.interp.binding import Call
from xpir.passes.core.value_names import computing_ops
from xpir.pipeline import Pipeline, passes_of
from xpir.precision.instrumented import InstrumentedExecutor, results_of
from xpir.precision.metrics import arrays_in, relative_error
from xpir.program import Program

TOLERANCE = 1e-4

Feeds: TypeAlias = Mapping[str, Any]
Results: TypeAlias = dict[str, Array]
"""A run's outputs and the weights that it updated, by what a message calls them."""


class NumericsError(XpirError, AssertionError):
    """A pass changed what a program computes."""


def verify_numerics(
    program: Program, pipeline: Pipeline, feeds: Feeds, *, tolerance: float = TOLERANCE
) -> Program:
    """Applies the pipeline, and runs the program before and after each pass.

    Raises `NumericsError` for the first pass that moves an output or an updated weight by more
    than `tolerance`, as a relative L2 error.
    """
    __tracebackhide__ = True
    for each in passes_of(pipeline):
        before, program = program, program.apply(each)
        compare(before, each, program, feeds, tolerance)
    return program


def compare(
    before: Program, applied: ModulePass, after: Program, feeds: Feeds, tolerance: float
) -> float:
    """Returns the largest error, if it is within the tolerance."""
    __tracebackhide__ = True
    wanted = results(before, feeds)
    if not any(np.isfinite(array).any() for array in wanted.values()):
        message = f"{applied.name} is checked on no finite value; give the program other inputs"
        warnings.warn(message, XpirWarning, stacklevel=3)
    try:
        got = results(after, feeds)
    except XpirError as error:
        raise NumericsError(f"{applied.name} left a program that cannot run: {error}") from None
    changed = changes(wanted, got, tolerance)
    for name, how in changed.items():
        culprit = _first_changed_op(before, applied, feeds, tolerance, list(changed))
        raise NumericsError(f"{applied.name} changed {name}: {how}{culprit}")
    return max((relative_error(got[name], wanted[name]) for name in wanted), default=0.0)


def results(program: Program, feeds: Feeds) -> Results:
    with Executor(program) as executor:
        arrays, updated = executor.run(feeds), updates(program.module)
        weights = executor.parameters if updated else {}
    return dict(zip(_ends(program), [*arrays, *(weights[name] for name in updated)], strict=True))


def changes(wanted: Results, got: Results, tolerance: float) -> dict[str, str]:
    """How each result that changed did so. A pass is free to add results."""
    found: dict[str, str] = {}
    for name, array in wanted.items():
        if name not in got:
            found[name] = "it is gone"
        elif (got[name].dtype, got[name].shape) != (array.dtype, array.shape):
            found[name] = f"it is {_type(got[name])}, not {_type(array)}"
        elif not (error := relative_error(got[name], array)) <= tolerance:
            found[name] = f"its relative error is {error:.2g}, above {tolerance:g}"
    return found


def _type(array: Array) -> str:
    return f"{array.dtype.name}{list(array.shape)}"


def _ends(program: Program) -> dict[str, SSAValue]:
    fetched = enumerate(outputs(program.module))
    return {f"output {col} '{name}'": value for col, (name, value) in fetched} | {
        f"the updated weight '{name}'": value for name, value in updates(program.module).items()
    }


def _first_changed_op(
    program: Program, applied: ModulePass, feeds: Feeds, tolerance: float, changed: list[str]
) -> str:
    """The end of a message. Only an op whose change reaches a result is blamed."""
    before, after, originals = _paired(program, applied)
    values: dict[Operation, list[Array]] = {}
    errors: dict[Operation, float] = {}

    def measure(op: Operation, arrays: list[Array]) -> None:
        if op in originals and (old := values.get(originals[op])):
            same_form = [a.shape for a in arrays] == [a.shape for a in old]
            errors[op] = max(map(relative_error, arrays, old)) if same_form else math.inf

    try:
        _watch(before, feeds, values.__setitem__)
        _watch(after, feeds, measure)
    except XpirError:  # a sharded program cannot be watched
        return ""
    pending = [value.owner for name, value in _ends(after).items() if name in changed]
    reaching = set[object]()
    while pending:
        op = pending.pop()
        if (
            isinstance(op, Operation)
            and op not in reaching
            and errors.get(op, math.inf) > tolerance
        ):
            reaching.add(op)
            pending += [operand.owner for operand in values_read(op)]
    for op in filter(reaching.__contains__, errors):
        return (
            f"; the first value to differ, by {errors[op]:.2g}, is that of "
            f"{describe(originals[op])}, which is now {op.name}"
        )
    return "; the ops that are left agree, so look at those that it removed or added last"


def _paired(
    program: Program, applied: ModulePass
) -> tuple[Program, Program, dict[Operation, Operation]]:
    """The program before and after the pass, and for a new op the old one that it stands for.

    An op hands its location to those that replace it, so each gets an object of its own to follow.
    """
    before = Program(program.module.clone(), program.parameters)
    owners: dict[int, Operation] = {}
    for op, _ in computing_ops(before.module):
        op.location = copy.copy(op.location)
        owners[id(op.location)] = op
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", XpirWarning)  # they were given the first time
        after = before.apply(applied)
    last = {owners.get(id(op.location)): op for op, _ in computing_ops(after.module)}
    return before, after, {new: old for old, new in last.items() if old}


def _watch(program: Program, feeds: Feeds, see: Callable[[Operation, list[Array]], None]) -> None:
    """Shows each op's first result, the first time that the op runs."""
    seen = set[Operation]()

    def wrap(op: Operation, call: Call) -> Call:
        def watched(*operands: Any) -> Any:
            returned = call(*operands)
            if op not in seen:
                seen.add(op)
                see(op, arrays_in(results_of(op, returned)[:1]))
            return returned

        return watched

    InstrumentedExecutor(program, wrap).run(feeds)
