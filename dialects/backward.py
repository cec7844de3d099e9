"""Questions about a program's backward pass, whether xpir derived it or Paddle did."""

from collections import defaultdict
from functools import partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from xpir.dialects import builtin
from xpir.dialects.analysis.gradient_flow import STOP_GRADIENT
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import compatible, type_of
from xpir.dialects.pd_op import AddNOp, GradOp

GRADIENT_SUFFIX = "@GRAD"


def named_gradients(module: ModuleOp) -> dict[str, builtin.ShadowOutputOp]:
    """What `append-backward` leaves for an optimizer, by the name of a parameter or of the loss."""
    return {
        op.output_name.removesuffix(GRADIENT_SUFFIX): op
        for op in module.ops
        if isinstance(op, builtin.ShadowOutputOp) and op.output_name.endswith(GRADIENT_SUFFIX)
    }


def forward_ops(module: ModuleOp) -> dict[GradOp, PdOp]:
    """The forward op of each gradient op whose forward op is in the program.

    Paddle's files state no such link, so it is read off the program itself: the forward op is an
    earlier one with the same values and attributes. That holds in every format that it is saved in.
    """
    earlier: dict[type, list[PdOp]] = defaultdict(list)
    primal: dict[SSAValue, SSAValue] = {}
    found: dict[GradOp, PdOp] = {}
    taken: set[PdOp] = set()

    def likelihood(gradient: GradOp, forward: PdOp) -> tuple[bool, ...]:
        flows = any(primal.get(value) in forward.results for value in gradient.incoming().values())
        same_place = forward.location == gradient.location
        return flows, same_place, _marks(forward) == _marks(gradient), forward not in taken

    for op in module.walk():
        if isinstance(op, GradOp):
            nearby = _neighbours(op) or reversed(earlier[op.forward])
            if fitting := [forward for forward in nearby if _fits(op, forward)]:
                found[op] = forward = max(fitting, key=partial(likelihood, op))
                taken.add(forward)
                for name, target in op.targets.items():
                    primal[getattr(op, name)] = getattr(forward, target)
        elif isinstance(op, builtin.CombineOp | AddNOp):
            terms = {primal[value] for value in op.operands if value in primal}
            if len(terms) == 1:
                primal[op.results[0]] = terms.pop()
        if isinstance(op, PdOp):
            earlier[type(op)].append(op)
    return found


def _marks(op: Operation) -> dict[str, object]:
    return {name: mark for name, mark in op.attributes.items() if name != STOP_GRADIENT}


def _shared_tensors(op: GradOp) -> dict[str, SSAValue | None]:
    """By the forward op's names. Paddle may build a constant axis or shape a second time."""
    return {
        source.name: getattr(op, field.name)
        for field, source in zip(op.signature.operands, op.sources.values(), strict=True)
        if not source.is_gradient and not field.stands_for_attribute
    }


def _neighbours(op: GradOp) -> list[PdOp]:
    """The ops of the right class that make or use one of the values that `op` shares."""
    value = next(filter(None, _shared_tensors(op).values()), None)
    parts = () if value is None else builtin.combined_values(value)
    if value is None or parts is not None:
        return []
    near = (value.owner, *(use.operation for use in value.uses))
    return [each for each in near if isinstance(each, PdOp) and type(each) is op.forward]


def _fits(op: GradOp, forward: PdOp) -> bool:
    def parts(value: SSAValue | None) -> object:
        return value and (builtin.combined_values(value) or value)

    return (
        all(
            value is None or parts(value) == parts(getattr(forward, name))
            for name, value in _shared_tensors(op).items()
        )
        and all(
            compatible(type_of(value), type_of(getattr(forward, name)))
            or type_of(getattr(forward, name)) is None
            for name, value in op.incoming().items()
        )
        and all(
            op.properties.get(field.ir_name, stated) == stated
            for field in forward.signature.attributes
            for stated in [forward.properties[field.ir_name]]
        )
    )
