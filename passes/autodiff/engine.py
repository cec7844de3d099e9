"""Reverse-mode differentiation of a sequence of ops."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, TypeAlias, TypeVar

from xdsl.builder import Builder
from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr, NoneType
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from xpir.dialects import builtin, pd_op
from xpir.dialects.analysis.gradient_flow import STOP_GRADIENT
from xpir.dialects.core.discardable import AMP, CUSTOM_GRADIENT
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.expression import Expr, Ops
from xpir.dialects.core.fields import Form
from xpir.dialects.core.locations import describe
from xpir.dialects.core.op import PdOp, is_random, values_read
from xpir.dialects.core.types import (
    COMPLEX,
    TensorArrayType,
    VecType,
    holds_floats,
    tensors_in,
    type_of,
)
from xpir.dialects.pd_op.gradients.base import GRADIENT_OPS, GradOp
from xpir.errors import XpirError
from xpir.passes.autodiff.loops import add_arrays
from xpir.passes.decompose.registry import CannotDecompose, Decomposition, decomposition_of

OpT = TypeVar("OpT", bound=Operation)

Gradient: TypeAlias = SSAValue | Sequence[SSAValue | None] | None
"""That of a tensor, or those of a vector's tensors. `None` is zero."""
Gradients: TypeAlias = Mapping[str, Gradient] | Iterable[tuple[SSAValue, Gradient]]
"""By the name of an op's operand, or paired with a value that the op uses."""
GradientRule: TypeAlias = Callable[["Backward", Any], Gradients]
RuleT = TypeVar("RuleT", bound=GradientRule)

RULES: dict[type[PdOp], GradientRule] = {}
"""For the ops whose gradient is not simply their gradient op."""
NOT_DIFFERENTIABLE: dict[type[PdOp], str] = {}
"""The ops through which no gradient flows, and why not."""


def gradient_rule(*op_classes: type[PdOp]) -> Callable[[RuleT], RuleT]:
    def register(rule: RuleT) -> RuleT:
        RULES.update(dict.fromkeys(op_classes, rule))
        return rule

    return register


def not_differentiable(reason: str, *op_classes: type[PdOp]) -> None:
    NOT_DIFFERENTIABLE.update(dict.fromkeys(op_classes, reason))


class Backward(Emitter):
    """One backward pass, and what a rule is given: it emits ops on behalf of a forward op."""

    def __init__(
        self, builder: Builder, *, stops: bool = True, location: LocationAttr | None = None
    ) -> None:
        """Unless `stops`, `stop_gradient` is ignored.

        Each op gets the location of its forward op, unless one `location` is given for all.
        """
        super().__init__(builder, location or UNKNOWN_LOC)
        self._fixed_location = location
        self.stops = stops
        self.emitted: list[Operation] = []
        self.terms: dict[SSAValue, list[Gradient]] = defaultdict(list)
        """What the uses of each value have contributed to its gradient."""
        self._active: set[SSAValue] = set()
        self._dependent: set[SSAValue] = set()
        """What depends on the active values in any way, even through a `sign` or a comparison."""
        self._forward: Operation | None = None

    def insert(self, op: OpT) -> OpT:
        if self._forward is not None and AMP in self._forward.attributes:
            op.attributes.setdefault(AMP, self._forward.attributes[AMP])
        if op.regions:  # a decomposition has just built them, and their ops are part of this one
            self.emitted = [each for each in self.emitted if not op.is_ancestor(each)]
        self.emitted.append(op)
        return super().insert(op)

    def run(
        self,
        ops: Sequence[Operation],
        seeds: Iterable[tuple[SSAValue, Gradient]],
        wrt: Iterable[SSAValue],
    ) -> None:
        """Leaves in `terms` the gradients of the values that `ops` use and do not compute."""
        self._active.update(wrt)
        self._dependent.update(self._active)
        path = [op for op in ops if self._activate(op)]
        self._add(seeds)
        for op in reversed(path):
            if any(self.terms.get(value) for value in op.results):
                self._differentiate(op)
        self._forward = None

    # For rules.

    def wants(self, value: SSAValue | None) -> bool:
        return value in self._active

    def gradient(self, value: SSAValue) -> SSAValue | None:
        """The gradient of a value, once all its uses have been visited."""
        terms = self.terms.get(value)
        if not terms:
            return None
        if len(terms) > 1 or not isinstance(terms[0], SSAValue):
            if isinstance(value.type, VecType):
                total = self(builtin.CombineOp, self.dense_parts(value))
            else:
                total = self.sum(terms)
            terms[:] = [total]
        return self.sum(terms)

    def dense(self, value: SSAValue) -> SSAValue:
        """The same, with zeros where none has arrived."""
        return self.gradient(value) or self.zeros_like(value)

    def parts(self, vector: SSAValue) -> list[SSAValue | None]:
        """The gradient of each tensor in a vector."""
        terms: list[Any] = self.terms.get(vector) or [[None] * len(tensors_in(type_of(vector)))]
        rows = [self.elements(term) if isinstance(term, SSAValue) else term for term in terms]
        return [self.sum(column) for column in zip(*rows, strict=True)]

    def dense_parts(self, vector: SSAValue) -> list[SSAValue]:
        return [
            part or self.zeros_like(self(builtin.SliceOp, vector, index=index))
            for index, part in enumerate(self.parts(vector))
        ]

    def sum(self, terms: Iterable[Any]) -> SSAValue | None:
        given = [term for term in terms if term is not None]
        if given and isinstance(given[0].type, TensorArrayType):
            return reduce(partial(add_arrays, self), given)
        return self(pd_op.AddNOp, given) if len(given) > 1 else next(iter(given), None)

    def zeros_like(self, value: SSAValue) -> SSAValue:
        if isinstance(value.type, VecType):
            return self(builtin.CombineOp, [self.zeros_like(each) for each in self.elements(value)])
        if isinstance(value.type, TensorArrayType):
            return self(pd_op.CreateArrayLikeOp, value)
        return self(pd_op.FullLikeOp, value, 0.0, dtype=tensors_in(type_of(value))[0].dtype)

    def gradient_op(self, op: PdOp, **overrides: Any) -> dict[str, Gradient]:
        """The rule of every op that has a gradient op and no rule of its own."""
        op_class = GRADIENT_OPS[type(op)]
        attributes = op.attribute_values()
        fields = {
            f.name: attributes[f.name]
            for f in op_class.signature.attributes
            if f.name in attributes
        }
        for field, source in zip(
            op_class.signature.operands, op_class.sources.values(), strict=True
        ):
            if field.name in overrides:
                continue
            value = getattr(op, source.name)
            if value is None or isinstance(value.type, NoneType):
                value = None
            elif source.is_gradient:
                value = self.gradient(value) if field.optional else self.dense(value)
            fields[field.name] = value
        new = self.op(op_class, **fields | overrides)
        return {target: getattr(new, name) for name, target in op_class.targets.items()}

    def through(
        self, op: Operation, expansion: Callable[[Emitter], Sequence[SSAValue | None]]
    ) -> Gradients:
        """Differentiates ops that compute the results of `op` in another way."""
        inner = self.nested(self.builder)
        results = expansion(inner)
        seeds = [
            (new, term)
            for old, new in zip(op.results, results, strict=False)
            for term in self.terms.get(old, ())
            if new is not None
        ]
        # The expansion may reach past a vector operand, to the tensors that it was made of.
        read = (value for each in (op, *inner.emitted) for value in values_read(each))
        used = list(dict.fromkeys(filter(self.wants, read)))
        inner.run(inner.emitted[:], seeds, used)
        self.emitted += inner.emitted
        return [(value, term) for value in used for term in inner.terms[value]]

    def through_decomposition(self, op: PdOp, other: Decomposition | None = None) -> Gradients:
        """Differentiates the op's decomposition, or an `other` one."""
        decomposition = other or decomposition_of(type(op))
        assert decomposition
        wanted = [bool(self.terms.get(result)) for result in op.results]
        try:
            return self.through(op, partial(decomposition, op, wanted=wanted))
        except CannotDecompose as error:
            raise XpirError(f"{describe(op)} has no gradient, since {error}") from None

    def nested(self, builder: Builder) -> Backward:
        inner = Backward(builder, stops=self.stops, location=self._fixed_location)
        inner.location, inner._forward = self.location, self._forward
        return inner

    def prune(self, kept: Iterable[SSAValue | None]) -> None:
        """Removes what was emitted in vain, and gives unused gradients the type `none`."""
        kept = set(kept)
        for op in reversed(self.emitted):
            unused = [value for value in op.results if not value.uses and value not in kept]
            if len(unused) == len(op.results):
                Rewriter.erase_op(op)
            elif isinstance(op, GradOp):
                for value in unused:
                    Rewriter.replace_value_with_new_type(value, NoneType())
        self.emitted = [op for op in self.emitted if op.parent]

    def _activate(self, op: Operation) -> bool:
        """Notes which of the op's results depend smoothly on what is being differentiated."""
        is_stopped = self.stops and STOP_GRADIENT in op.attributes
        if is_stopped or self._dependent.isdisjoint(values_read(op)):
            return False
        self._dependent.update(op.results)
        if CUSTOM_GRADIENT in op.attributes:  # its forward ops need not be smooth
            self._active.update(op.results)
            return True
        if type(op) in NOT_DIFFERENTIABLE:
            return False
        inputs, outputs = _smooth_values(op)
        if self._active.isdisjoint(inputs):
            return False
        self._active.update(filter(holds_floats, outputs))
        return True

    def _add(self, gradients: Iterable[tuple[SSAValue, Gradient]]) -> None:
        for value, gradient in gradients:
            if gradient is not None and self.wants(value):
                self.terms[value].append(gradient)

    def _differentiate(self, op: Any) -> None:
        self._forward, self.location = op, self._fixed_location or op.location
        if CUSTOM_GRADIENT in op.attributes:
            raise XpirError(
                f"{describe(op)} is the result of a pylayer, whose gradient is not in the file, "
                f"and the loss depends on it; mark it {{{STOP_GRADIENT}}} if no gradient need flow "
                f"through it, or remove its {{{CUSTOM_GRADIENT}}} to differentiate the forward ops"
            )
        if rule := RULES.get(type(op)):
            gradients = rule(self, op)
        elif _has_gradient_op(op):
            gradients = self.gradient_op(op)
        elif decomposition_of(type(op)) and not is_random(op):
            gradients = self.through_decomposition(op)
        else:
            raise XpirError(
                f"{describe(op)} has no gradient rule, and the loss depends on it; "
                f"mark it {{{STOP_GRADIENT}}} if no gradient need flow through it"
            )
        if isinstance(gradients, Mapping):
            gradients = [(getattr(op, str(name)), each) for name, each in gradients.items()]
        self._add(gradients)


def _has_gradient_op(op: PdOp) -> bool:
    """No second-order op takes complex numbers."""
    tensors = (tensor for value in op.operands for tensor in tensors_in(type_of(value)))
    is_ruled_out = isinstance(op, GradOp) and any(each.dtype in COMPLEX for each in tensors)
    return type(op) in GRADIENT_OPS and not is_ruled_out


def _smooth_values(op: Any) -> tuple[Iterable[SSAValue], Iterable[SSAValue]]:
    """The operands that can get a gradient, and the results that can have one."""
    if op.regions or not isinstance(op, PdOp):
        return values_read(op), op.results
    if _has_gradient_op(op) and type(op) not in RULES:
        op_class = GRADIENT_OPS[type(op)]
        outputs = [source.name for source in op_class.sources.values() if source.is_gradient]
        return (getattr(op, n) for n in op_class.targets.values()), (
            getattr(op, n) for n in outputs
        )
    pairs = zip(op.operand_fields(), op.operands, strict=True)
    return (
        value for field, value in pairs if field.form not in (Form.INTS, Form.SCALAR)
    ), op.results


def differentiate(
    emit: Emitter,
    ops: Sequence[Operation],
    seeds: Mapping[SSAValue, SSAValue],
    wrt: Sequence[SSAValue],
) -> list[SSAValue | None]:
    """Emits the backward pass of `ops`, given the gradients of some of their results.

    Returns the gradient of each value in `wrt`, or `None` if none reaches it.
    """
    backward = Backward(emit.builder)
    backward.run(ops, seeds.items(), wrt)
    backward.location = emit.location
    gradients = [backward.gradient(value) for value in wrt]
    backward.prune(gradients)
    return gradients


def vjp(
    function: Callable[..., Sequence[Expr | None]],
    primals: Sequence[Expr | None],
    cotangents: Sequence[Expr | None],
) -> tuple[Expr | None, ...]:
    """For a decomposition: the gradients of `primals`, given those of `function(*primals)`."""
    ops = next(filter(None, primals)).ops
    assert isinstance(ops, Ops)
    # A copy of each keeps apart two operands that are the same value.
    copies = [primal and primal.assign() for primal in primals]
    wrt = [copy.ir for copy in copies if copy]
    results = function(*copies)
    path: list[Operation] = []
    op, end = wrt[-1].owner, ops.emit.builder.insertion_point.insert_before
    while isinstance(op, Operation) and (op := op.next_op) not in (None, end):
        path.append(op)  # pyright: ignore[reportArgumentType]
    back = Backward(ops.emit.builder, stops=False, location=ops.emit.location)
    back.run(
        path, [(y.ir, g.ir) for y, g in zip(results, cotangents, strict=False) if y and g], wrt
    )
    gradients = tuple(copy and Expr(ops, back.dense(copy.ir)) for copy in copies)
    if isinstance(ops.emit, Backward):  # the next order goes through these ops too
        ops.emit.emitted += back.emitted
    return gradients
