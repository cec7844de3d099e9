"""What all passes and rewrite patterns share."""

from __future__ import annotations

import dataclasses
import importlib
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, ClassVar, Generic, Self, TypeAlias, TypeVar, get_args, get_type_hints

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern
from xdsl.rewriter import InsertPoint
from xdsl.utils.arg_spec import ArgSpec

from xpir.dialects.builtin import ParameterOp
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.locations import suggest_name
from xpir.dialects.core.types import Array, Tensor
from xpir.dialects.pd_dist import is_partitioned
from xpir.errors import XpirError, listing, suggestion
from xpir.passes.core import match_log, options
from xpir.passes.core.built_in import PASS_MODULES
from xpir.passes.core.constants import Constants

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
    _load_built_in_passes()
    return PASSES


@cache
def _load_built_in_passes() -> None:
    for module in PASS_MODULES:
        importlib.import_module(module)


def register(pass_class: type[ModulePass]) -> None:
    if not pass_class.__module__.startswith("xpir."):
        _load_built_in_passes()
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

    def insert(self, op: OpT) -> OpT:
        op.attributes = self._matched.attributes | op.attributes
        return super().insert(op)

    def constant(self, value: SSAValue) -> Array | None:
        """The value's array, read-only, if it comes from literals and weights that never change."""
        return self._constants.array(value)

    def parameter(self, name: str, array: Array, *, trainable: bool = True) -> SSAValue:
        """Adds a weight. A name that is taken gets a number."""
        array, outermost = np.asarray(array), self._matched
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
        emit = Rewriter(rewriter, op, constants)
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
        rewriter.replace(op, [], [*results, *[None] * (len(op.results) - len(results))])


class _FirstThatApplies(RewritePattern):
    def __init__(self, patterns: Sequence[RewritePattern], constants: Constants) -> None:
        self._patterns, self._constants = patterns, constants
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
                return


def apply_patterns(
    module: ModuleOp,
    *patterns: RewritePattern,
    parameters: Parameters | None = None,
    once: bool = False,
) -> None:
    """Applies the patterns until none matches, or with `once` to each op in program order.

    Patterns can read and add weights only if `parameters` is given.
    """
    match_log.note_patterns(each for each in patterns if isinstance(each, Pattern))
    first = _FirstThatApplies(patterns, Constants(module, parameters))
    PatternRewriteWalker(first, apply_recursively=not once).rewrite_module(module)
