"""What all gradient ops share. Each is derived from its forward op by `gradient`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, ClassVar, NamedTuple

from xdsl.ir import Operation, SSAValue

from xpir.dialects.core.fields import Attr, Field, Form, Operand, result
from xpir.dialects.core.op import PdOp, UnknownRank, require
from xpir.dialects.core.types import (
    ANY,
    COMPLEX,
    REALS,
    DType,
    Type,
    compatible,
    format_type,
    tensors_in,
    type_of,
)


class Source(NamedTuple):
    """What an operand of a gradient op is to its forward op."""

    name: str
    """One of the forward op's operands or results."""
    is_gradient: bool


class GradOp(PdOp):
    """Maps the gradients of its forward op's results to those of that op's operands.

    A result that nothing needs may have the type `none`.
    """

    auto_casts = False

    forward: ClassVar[type[PdOp]]
    sources: ClassVar[dict[str, Source]]
    targets: ClassVar[dict[str, str]]
    """For each result, the forward operand whose gradient it is."""
    typed_like: ClassVar[dict[str, str]]
    """For each result, the operand whose type it has, if that is not the incoming gradient."""

    def as_forward(self) -> Any:
        """A stand-in for the forward op, which has its attributes but no operands."""
        return self.forward.adaptor((), self.forward._defaults() | self.properties)

    def incoming(self) -> dict[str, SSAValue]:
        """The gradients that it is given, by the name of the forward op's result."""
        return {
            source.name: value
            for name, source in self.sources.items()
            if source.is_gradient and (value := getattr(self, name)) is not None
        }

    def kernel_dtype(self) -> DType:
        values = (*self.incoming().values(), *self.operands)
        return next(tensor.dtype for value in values for tensor in tensors_in(type_of(value)))

    def infer(self, *operands: Any) -> tuple[Type, ...]:
        given = dict(zip(self.sources, operands, strict=True))
        gradients = {s.name: given[name] for name, s in self.sources.items() if s.is_gradient}
        known = {s.name: given[name] for name, s in self.sources.items() if not s.is_gradient}
        for name, type in self._forward_results(known).items():
            if type is not None and gradients.get(name) is not None:
                rule = f"the gradient of '{name}' must be a {format_type(type)}"
                require(compatible(gradients[name], type), rule)
        first = next(filter(None, gradients.values()), None)
        require(first is not None, "it needs a gradient")
        like = self.typed_like
        return tuple(given[like[name]] if name in like else first for name in self.targets)

    def _forward_results(self, known: dict[str, Any]) -> dict[str, Type]:
        """The types of the forward op's results, as far as the operands here settle them."""
        signature = self.forward.signature
        if (
            getattr(self, "reduce_all", False)
            or any(field.name not in self.sources for field in signature.operands)
            or any(field.ir_name not in self.properties for field in signature.attributes)
        ):
            return known
        operands = [getattr(self, field.name) for field in signature.operands]
        attributes = {field.name: field.read(self) for field in signature.attributes}
        stand_in = self.forward.adaptor(*self.forward.pack(operands, attributes))
        try:
            types = stand_in.infer(*(known[field.name] for field in signature.operands))
        except UnknownRank:
            return known
        types = types if isinstance(types, tuple) else (types,)
        return {field.name: type for field, type in zip(signature.results, types, strict=True)}


def forward_class(op: Operation) -> type[Any]:
    """The class of the op that this one is the gradient of, or else its own."""
    return op.forward if isinstance(op, GradOp) else type(op)


GRADIENT_OPS: dict[type[PdOp], type[GradOp]] = {}
"""By forward op."""


def gradient(
    forward: type[PdOp],
    operands: str,
    results: str = "x_grad",
    *,
    name: str = "",
    without: Sequence[str] = (),
    like: dict[str, str] | None = None,
    infer: Callable[..., Type | tuple[Type, ...]] | None = None,
    results_hold: Collection[DType] = (),
    **attributes: Attr[Any],
) -> type[GradOp]:
    """Declares the gradient op of `forward`.

    `operands` and `results` are Paddle's names for them, in order. Each is a field of `forward`, or
    such a field and `_grad`; a second-order op spells the fields `out_grad` and `x_grad` of its
    forward op as `grad_out` and `grad_x`. A suffix `?` marks an optional operand, `[]` a vector.
    The op has the attributes of `forward`, `without` some and with the further `attributes`.
    `x_grad` has the type of `x` if that is an operand, unless `like` names another operand or
    `infer` works it out; and otherwise the type of the incoming gradient.
    The results of `forward` may be complex if an operand may, unless `results_hold` says otherwise.
    No second-order op takes complex numbers.
    """
    signature = forward.signature
    inputs = {field.name: field for field in signature.operands}
    takes_complex = any(not COMPLEX.isdisjoint(field.dtypes) for field in signature.operands)
    results_hold = results_hold or (ANY if takes_complex else REALS)
    allowed = REALS if issubclass(forward, GradOp) else ANY
    fields: dict[str, Field[Any]] = {}
    sources: dict[str, Source] = {}
    for word in operands.split():
        own = word.rstrip("[]?")
        is_gradient = not hasattr(forward, _forward_name(own)) or (
            issubclass(forward, GradOp) and own.endswith("_grad")
        )
        source = _forward_name(own.removesuffix("_grad") if is_gradient else own)
        assert hasattr(forward, source), f"{forward.name} has no '{source}'"
        field = inputs.get(source) or Operand(
            Form.VECTOR if "[]" in word else Form.TENSOR, results_hold
        )
        dtypes = field.dtypes if allowed.issuperset(field.dtypes) else allowed & {*field.dtypes}
        is_optional = field.optional or "?" in word
        fields[own] = Operand(field.form, dtypes, is_optional, field.promotes, field.narrows)
        sources[own] = Source(source, is_gradient)
    stems = {own: own.removesuffix("_grad") for own in results.split()}
    assert all(_forward_name(stem) in inputs for stem in stems.values()), forward.name
    typed_like = {own: stem for own, stem in stems.items() if stem in fields} | (like or {})
    fields |= {field.name: field for field in signature.attributes if field.name not in without}
    fields |= attributes | {own: result() for own in stems}

    short = forward.name.partition(".")[2]
    if not name:
        name = short.removesuffix("_grad") + ("_double" if issubclass(forward, GradOp) else "")
        name += "_grad"
    members = {
        "__doc__": f"The gradient of `{short}`.",
        "__module__": __package__,
        "name": f"pd_op.{name}",
        "forward": forward,
        "low_kernels": forward.low_kernels,
        "sources": sources,
        "targets": {own: _forward_name(stem) for own, stem in stems.items()},
        "typed_like": typed_like,
    } | ({"infer": infer} if infer else {})
    class_name = "".join(part.capitalize() for part in name.split("_")) + "Op"
    GRADIENT_OPS[forward] = type(GradOp)(class_name, (GradOp,), members | fields)  # pyright: ignore
    return GRADIENT_OPS[forward]


def as_forward_result(op: GradOp, *operands: Any) -> Type:
    """An `infer` for second-order ops that apply a linear forward op again."""
    return op.as_forward().as_forward().infer(*operands)


def _forward_name(name: str) -> str:
    return f"{name.removeprefix('grad_')}_grad" if name.startswith("grad_") else name
