"""Shrinks a program on which a pass fails, by delta debugging over its top-level ops.

What a removed op computed becomes an input, and is fed the value that it had in the whole program.
"""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from xpir.dialects import builtin, pd_op
from xpir.dialects.analysis.queries import outputs, parameter_types
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.locations import suggest_name
from xpir.dialects.core.op import values_read
from xpir.dialects.core.types import Tensor, type_of
from xpir.errors import XpirError, XpirWarning
from xpir.executor import Executor
from xpir.program import Program
from xpir.testing.numerics import Feeds, changes, results

_ENDS = (pd_op.DataOp, pd_op.FetchOp, builtin.ShadowOutputOp)


class Case(NamedTuple):
    program: Program
    feeds: Feeds


def reduce(whole: Case, failing: ModulePass, tolerance: float) -> Case:
    """A part on which the pass fails in the same way, and from which no one op can go."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", XpirWarning)
        failure, cutter = _failure(whole, failing, tolerance), _Cutter(whole)

        def fails(ops: Sequence[Operation]) -> bool:
            return _failure(cutter.cut(ops), failing, tolerance) == failure

        return cutter.cut(_minimise(cutter.ops, fails)) if fails(cutter.ops) else whole


def _failure(case: Case, failing: ModulePass, tolerance: float) -> str | None:
    """How the pass fails, without the names and numbers that change as the program shrinks."""
    try:
        wanted = results(*case)
    except XpirError:
        return None
    try:
        got = results(case.program.apply(failing), case.feeds)
    except Exception as error:
        return type(error).__name__ + re.split(r"[('\d]", str(error))[0]
    return "changed" if changes(wanted, got, tolerance) else None


def _minimise(ops: list[Operation], fails: Callable[[list[Operation]], bool]) -> list[Operation]:
    size = len(ops)
    while size > 1:
        size, start = (min(size, len(ops)) + 1) // 2, 0
        while start < len(ops):
            if (rest := ops[:start] + ops[start + size :]) and fails(rest):
                ops = rest
            else:
                start += size
    for op in ops:  # one may have been needed only by another that went later
        if (rest := [other for other in ops if other is not op]) and fails(rest):
            return _minimise(rest, fails)
    return ops


def _reads(op: Operation) -> Iterator[tuple[SSAValue, Operation]]:
    """The top-level values that an op or its regions use, each with the op that gives it."""
    for value in values_read(op):
        if isinstance(owner := value.owner, Operation) and owner.parent is op.parent:
            yield value, owner


class _Cutter:
    def __init__(self, whole: Case) -> None:
        self._program = whole.program
        self._order = list(whole.program.module.ops)
        self._users: dict[SSAValue, set[Operation]] = {}
        varying: set[Operation] = set()
        for op in self._order:
            for value, _ in _reads(op):
                self._users.setdefault(value, set()).add(op)
            if isinstance(op, pd_op.DataOp) or any(owner in varying for _, owner in _reads(op)):
                varying.add(op)
        computing = [op for op in self._order if not isinstance(op, _ENDS)]
        self.ops = [op for op in computing if op in varying] or computing
        """Those that may go. Constants and weights come along with the ops that use them."""
        values = [v for v in self._users if v.owner in varying and isinstance(type_of(v), Tensor)]
        self._arrays = dict(zip(values, self._run_for(values, whole.feeds), strict=True))

    def _run_for(self, values: list[SSAValue], feeds: Feeds) -> list[object]:
        module, copies = ModuleOp([]), dict[SSAValue, SSAValue]()
        for op in self._order:
            if not isinstance(op, pd_op.FetchOp | builtin.ShadowOutputOp):
                module.body.block.add_op(op.clone(copies))
        _fetch(module, [copies[value] for value in values])
        return list(Executor(Program(module, self._program.parameters)).run(feeds))

    def cut(self, chosen: Sequence[Operation]) -> Case:
        kept, fed = set(chosen), dict[SSAValue, None]()
        for op in reversed(self._order):
            for value, owner in _reads(op) if op in kept else ():
                if value not in self._arrays:
                    kept.add(owner)
                fed[value] = None
        module, copies, feeds = ModuleOp([]), dict[SSAValue, SSAValue](), dict[str, object]()
        emit = Emitter.at_end(module.body.block)
        for value in (value for value in fed if value.owner not in kept):
            copies[value] = emit.input_like(name := f"x{len(feeds)}", value)
            suggest_name(copies[value], name)
            feeds[name] = self._arrays[value]
        ordered = [op for op in self._order if op in kept]
        module.body.block.add_ops(op.clone(copies) for op in ordered)
        own = {value for _, value in outputs(self._program.module)}
        seen_outside = [
            copies[value]
            for op in ordered
            for value in op.results
            if value in own or (value in self._arrays and self._users[value] - kept)
        ]
        _fetch(module, seen_outside)
        weights = {name: self._program.parameters[name] for name in parameter_types(module)}
        return Case(Program(module, weights), feeds)


def _fetch(module: ModuleOp, values: Sequence[SSAValue]) -> None:
    emit = Emitter.at_end(module.body.block)
    for col, value in enumerate(values):
        emit(pd_op.FetchOp, value, output_name=f"y{col}", col=col)
