"""What all passes and rewrite patterns share."""

from __future__ import annotations

import dataclasses
import importlib
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Self, TypeAlias, TypeVar, get_args, get_type_hints

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import (
    PatternRewriter,
    PatternRewriterListener,
    PatternRewriteWalker,
    RewritePattern,
)
from xdsl.rewriter import InsertPoint
from xdsl.utils.arg_spec import ArgSpec

from xpir.dialects.builtin import ParameterOp
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.fields import Form, Operand
from xpir.dialects.core.locations import describe, suggest_name
from xpir.dialects.core.types import Array, Tensor
from xpir.dialects.pd_dist import is_partitioned
from xpir.errors import XpirError, listing, suggestion
from xpir.passes.core import match_log, options
from xpir.passes.core.built_in import PASS_MODULES
from xpir.passes.core.constants import Constants
from xpir.passes.core.mistakes import mistake, pointing_into

OpT = TypeVar("OpT", bound=Operation)

Parameters: TypeAlias = dict[str, Array]
"""A program's weights by name. A pass may replace entries, but never writes into an array."""

PASSES: dict[str, type[ModulePass]] = {}
"""The passes that are loaded, by name."""


@dataclass
class ProgramContext(Context):
    """Carries the weights through xDSL's pass interface."""

    parameters: Parameters = field(default_factory=dict[str, Array])


@dataclass(frozen=True)
class Pass(ModulePass):
    """A frozen dataclass whose fields are its options. Giving it a `name` registers it."""

    _runs_on_shards: ClassVar[bool] = False
    """Whether a built-in pass may follow `shard`."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "name" in vars(cls):
            register(cls)

    def __post_init__(self) -> None:
        hints = get_type_hints(type(self))
        for option in dataclasses.fields(self):
            try:
                value = options.convert(getattr(self, option.name), hints[option.name])
            except ValueError as error:
                raise XpirError(f"{self.name}: option '{option.name}' {error}") from None
            object.__setattr__(self, option.name, value)

    @abstractmethod
    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        """Rewrites in place. `parameters` is empty for text that came without weights."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        built_in = type(self).__module__.startswith("xpir.")
        if is_partitioned(op) and built_in and not self._runs_on_shards:
            raise XpirError(f"{self.name}: the program is already sharded; put shard after it")
        with pointing_into(type(self), passing=XpirError):
            self.run(op, ctx.parameters if isinstance(ctx, ProgramContext) else {})

    @classmethod
    def from_spec(cls, spec: ArgSpec) -> Self:
        given: dict[str, Any] = spec.normalize_parameter_names().parameters
        names = [option.name for option in dataclasses.fields(cls)]
        for name in given.keys() - set(names):
            raise XpirError(
                f"{cls.name} has no option '{name}'{suggestion(name, names)}; "
                f"it takes {listing(names, 30) or 'none'}"
            )
        for name in cls.required_fields() - given.keys():
            raise XpirError(f"{cls.name} needs its option '{name}': {cls.name}{{{name}=...}}")
        return cls(**given)


def all_passes() -> dict[str, type[ModulePass]]:
    """The passes that a pipeline can name. The built-in ones are loaded on the first call."""
    for name in PASS_MODULES:
        pass_named(name)
    return PASSES


def pass_named(name: str) -> type[ModulePass] | None:
    if name not in PASSES and name in PASS_MODULES:
        importlib.import_module(f"xpir.passes.{PASS_MODULES[name]}")
    return PASSES.get(name)


def register(pass_class: type[ModulePass]) -> None:
    if not pass_class.__module__.startswith("xpir."):
        pass_named(pass_class.name)
    holder = PASSES.get(pass_class.name, pass_class)
    if holder is not pass_class and holder.__module__.startswith("xpir."):
        raise XpirError(f"xpir has a pass named '{pass_class.name}'; give yours another name")
    PASSES[pass_class.name] = pass_class


class Rewriter(Emitter):
    """Emits ops before the matched one, with its location and marks such as `stop_gradient`."""

    def __init__(self, xdsl: PatternRewriter, matched: Operation, constants: Constants) -> None:
        super().__init__(xdsl, matched.location)
        self.xdsl = xdsl
        self._matched = matched
        self._constants = constants
        self._sources: dict[int, tuple[Array, SSAValue]] = {}
        self.added: list[Operation] = []
        """The ops that were inserted so far."""

    def insert(self, op: OpT) -> OpT:
        self.added.append(op)
        op.attributes = self._matched.attributes | op.attributes
        return super().insert(op)

    def constant(self, value: SSAValue) -> Array | None:
        """The value's array, read-only, if it comes from literals and weights that never change."""
        if (array := self._constants.array(value)) is not None:
            self._sources[id(array)] = array, value
        return array

    def value_of(self, given: Any) -> Any:
        """For an array that `constant` gave, the value that holds it. Others stay as they are."""
        return self._sources[id(given)][1] if id(given) in self._sources else given

    def _operand(self, field: Operand[Any], given: Any) -> Any:
        given = self.value_of(given)
        if field.form in (Form.VECTOR, Form.VARIADIC) and isinstance(given, list | tuple):
            given = [self._tensor(field, self.value_of(item)) for item in given]
        elif field.form is Form.TENSOR and given is not None:
            given = self._tensor(field, given)
        return super()._operand(field, given)

    def _tensor(self, field: Operand[Any], given: Any) -> SSAValue:
        if isinstance(given, SSAValue | Operation):
            return SSAValue.get(given)
        raise XpirError(
            f"'{field.name}' must be a value of the program, not {type(given).__name__}; "
            "emit.parameter(name, array) makes one of an array"
        )

    def parameter(self, name: str, array: Array, *, trainable: bool = True) -> SSAValue:
        """Adds a weight. A name that is taken gets a number."""
        array = np.asarray(array)
        outermost = self.xdsl.insertion_point.insert_before or self._matched
        type = Tensor(array.shape, array.dtype.name)
        name = self._constants.add(name, array)
        op = ParameterOp(parameter_name=name, trainable=trainable, result_types=[type])
        op.location = self.location
        suggest_name(op.out, name)
        while (parent := outermost.parent_op()) and parent.parent:
            outermost = parent
        return self.xdsl.insert(op, InsertPoint.before(outermost)).out


Replacement: TypeAlias = SSAValue | Sequence[SSAValue | None] | Operation | None


class Pattern(RewritePattern, Generic[OpT]):
    """Rewrites ops of one class, or a union of classes: `class Mine(Pattern[pd_op.AddOp])`."""

    root: ClassVar[Any] = Operation

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for base in vars(cls).get("__orig_bases__", ()):
            if (arguments := get_args(base)) and not isinstance(arguments[0], TypeVar):
                cls.root = arguments[0]

    @abstractmethod
    def rewrite(self, op: OpT, emit: Rewriter) -> Replacement:
        """Returns what replaces the op's results, or `None` to keep the op."""

    def match_and_rewrite(self, op: Any, rewriter: PatternRewriter, /) -> None:
        if isinstance(op, self.root):
            self._replace(op, rewriter, Constants(op.get_toplevel_object(), None))

    def _replace(self, op: Any, rewriter: PatternRewriter, constants: Constants) -> None:
        try:
            self._apply(op, Rewriter(rewriter, op, constants), constants)
        except Exception:
            with pointing_into(type(self)):  # entered only now, since this runs for every op
                raise

    def _apply(self, op: Any, emit: Rewriter, constants: Constants) -> None:
        match self.rewrite(op, emit):
            case None:
                match_log.note_miss(self, op)
                return
            case SSAValue() as value:
                results = [value]
            case Operation() as new:
                results = (new if new.parent else emit.insert(new)).results
            case values:
                results = values
        match_log.note_match(self, op)
        constants.forget_arrays()
        emit.xdsl.replace(op, [], [*results, *[None] * (len(op.results) - len(results))])


class _Generations:
    """Counts the rewrites that led to each op, so that patterns which never finish are stopped."""

    SPARE = 1000
    """Beyond one rewrite for each op, as when a pattern moves an op through the whole program."""

    def __init__(self, module: ModuleOp) -> None:
        self._limit = self.SPARE + sum(1 for _ in module.walk())
        self._counts: dict[Operation, int] = {}
        self._at_the_end: dict[type, None] = {}
        self.inserted: list[Operation] = []

    def note(self, pattern: RewritePattern, op: Operation) -> None:
        count = self._counts.pop(op, 0) + 1
        self._counts.update(
            dict.fromkeys([op, *self.inserted] if op.parent else self.inserted, count)
        )
        self.inserted.clear()
        if count > self._limit - self.SPARE // 10:
            self._at_the_end[type(pattern)] = None
        if count > self._limit:
            others = [each.__name__ for each in self._at_the_end if each is not type(pattern)]
            raise mistake(
                type(pattern),
                f"it keeps matching{' in turn with ' + listing(others) if others else ''}, and was "
                f"stopped after {count} rewrites of {describe(op)}; add a constraint that its own "
                "result fails, or give apply_patterns once=True",
            )


class _FirstThatApplies(RewritePattern):
    def __init__(
        self, patterns: Sequence[RewritePattern], constants: Constants, generations: _Generations
    ) -> None:
        self._patterns, self._constants, self._generations = patterns, constants, generations
        self._by_root: dict[type, list[RewritePattern]] = {}

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if (candidates := self._by_root.get(type(op))) is None:
            candidates = [
                p for p in self._patterns if isinstance(op, getattr(p, "root", Operation))
            ]
            self._by_root[type(op)] = candidates
        for pattern in candidates:
            if isinstance(pattern, Pattern):
                pattern._replace(op, rewriter, self._constants)  # pyright: ignore[reportPrivateUsage]
            else:
                pattern.match_and_rewrite(op, rewriter)
            if rewriter.has_done_action:
                self._generations.note(pattern, op)
                return


def apply_patterns(
    module: ModuleOp,
    *patterns: RewritePattern,
    parameters: Parameters | None = None,
    once: bool = False,
) -> bool:
    """Applies the patterns until none matches, or with `once` to each op in program order.

    Patterns can read and add weights only if `parameters` is given. Returns whether any matched.
    """
    for each in patterns:
        if isinstance(each, type):
            raise TypeError(f"apply_patterns takes objects, not classes: write {each.__name__}()")
    match_log.note_patterns(each for each in patterns if isinstance(each, Pattern))
    generations = _Generations(module)
    first = _FirstThatApplies(patterns, Constants(module, parameters), generations)
    listener = PatternRewriterListener(operation_insertion_handler=[generations.inserted.append])
    walker = PatternRewriteWalker(first, apply_recursively=not once, listener=listener)
    try:
        return walker.rewrite_module(module)
    except XpirError as error:
        vars(error).pop("__notes__", None)  # xDSL adds the whole program as a note
        raise
