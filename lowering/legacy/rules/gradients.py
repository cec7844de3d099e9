"""A legacy `X_grad` op is translated by differentiating what its forward op `X` became.

So whatever a forward rule spells out, such as the reshape for an elementwise `axis`, is undone
for the gradient without a rule of its own, and `X_grad_grad` follows from `X_grad` in turn.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain

from xdsl.ir import Block, Operation, SSAValue

from xpir.dialects import pd_op
from xpir.dialects.backward import GRADIENT_SUFFIX as GRAD
from xpir.dialects.core.families import import_families
from xpir.dialects.core.types import Type, tensor_of
from xpir.errors import XpirError
from xpir.formats.program_desc import LegacyOp
from xpir.lowering.legacy.translation import RULES, Names, Translation, translates
from xpir.passes.autodiff import Backward

_EMPTY = "@EMPTY@"
_IRREGULAR = {"cross_entropy_grad2": "cross_entropy2_grad"}
_BOOKKEEPING = re.compile(r"op_.*|use_\w*dnn|is_test|sub_block")

Slots = dict[str, list[str]]


@dataclass
class _Roles:
    """The variables of a gradient op, under the names of its forward op's slots."""

    forward_type: str
    shared: Slots = field(default_factory=Slots)
    incoming: Slots = field(default_factory=Slots)
    """The gradients of the forward op's outputs."""
    outgoing: Slots = field(default_factory=Slots)
    """The gradients of its inputs."""

    @staticmethod
    def of(source: LegacyOp) -> "_Roles":
        type = _IRREGULAR.get(source.type, source.type).replace("_double_", "_grad_")
        roles = _Roles(type.removesuffix("_grad"))
        spell = _in_full if roles.forward_type.endswith("_grad") else lambda slot: slot
        order = 2 if roles.forward_type.endswith("_grad") else 1
        for slot, names in source.inputs.items():
            if names and (slot := spell(slot)).endswith(GRAD * order):
                roles.incoming[slot.removesuffix(GRAD)] = names
            elif names:
                roles.shared[slot] = names
        for slot, names in source.outputs.items():
            if set(names) - {_EMPTY}:
                roles.outgoing[spell(slot).removesuffix(GRAD)] = names
        return roles

    def spelled_as(self, forward: LegacyOp) -> "_Roles":
        """Some gradient ops write `x` for `X`, `fwd_scale` for `Scale` or `Out` for `Output`."""
        spellings = {_plain(slot): slot for slot in forward.outputs | forward.inputs}
        respelled = (
            {spellings.get(_plain(slot), slot): names for slot, names in slots.items()}
            for slots in (self.shared, self.incoming, self.outgoing)
        )
        return _Roles(self.forward_type, *respelled)


@cache
def _plain(slot: str) -> str:
    return re.sub("fwd_|_|(?<=^out)puts?", "", slot.lower())


def _in_full(slot: str) -> str:
    """Second-order ops spell `X@GRAD` as `DX` or `grad_x`, and `X@GRAD@GRAD` as `DDX`."""
    if short := re.fullmatch(r"(D+)([A-Z]\w*?)(New)?", slot):
        return short[2] + GRAD * len(short[1])
    return re.sub(r"^(?:fwd_)?grad_(\w+)", lambda long: long[1].capitalize() + GRAD, slot)


def _earlier_forward(op: Translation) -> Translation | None:
    """The latest op that fits, and at best the one after whose outputs the gradients are named."""
    stated, fitting = _Roles.of(op.source), None
    shared = set(chain(*stated.shared.values()))
    named = {_unprefixed(name).rpartition(GRAD)[0] for name in chain(*stated.incoming.values())}
    for earlier in reversed(op.names.history):
        if (source := earlier.source).type != stated.forward_type:
            continue
        outputs = list(chain(*source.outputs.values()))
        is_named = not named.isdisjoint(map(_unprefixed, outputs))
        is_near = is_named or not shared.isdisjoint(chain(outputs, *source.inputs.values()))
        if is_near and _fits(op.source, stated.spelled_as(source), source):
            if is_named:
                return earlier
            fitting = fitting or earlier
    return fitting


def _unprefixed(name: str) -> str:
    """A later backward pass puts `grad/` before the names that are taken."""
    return name.rpartition("grad/")[2]


def _fits(gradient: LegacyOp, roles: _Roles, forward: LegacyOp) -> bool:
    slots = forward.outputs | forward.inputs
    return (
        all(slots.get(slot, names) == names for slot, names in roles.shared.items())
        and all(forward.outputs.get(slot) for slot in roles.incoming)
        and all(
            forward.attributes.get(name, value) == value or _BOOKKEEPING.fullmatch(name)
            for name, value in gradient.attributes.items()
        )
    )


class _Replay:
    """Translates a forward op that the program lacks, from what its gradient op says of it.

    Inputs that the gradient op is not given get stand-ins, which must turn out not to matter.
    """

    def __init__(self, op: Translation, roles: _Roles, incoming: dict[str, SSAValue]) -> None:
        self.history: list[Translation] = []
        self.outer: Names = op.names
        self.lods = op.names.lods
        self.stand_ins: dict[str, SSAValue] = {}
        inputs = dict(roles.shared)
        shaped_as_output = [*map(op.names.read, inputs.get("Out" + GRAD, ())), *incoming.values()]
        wanted = [slot.removesuffix(GRAD) for slot in roles.incoming if slot.endswith(GRAD)]
        for slot in ("X", "Input", *roles.outgoing, *wanted):
            if slot not in inputs:
                like = incoming.get(roles.incoming.get(slot + GRAD, [""])[0], shaped_as_output[0])
                inputs[slot] = [f"<{slot}>"]
                self.stand_ins[f"<{slot}>"] = Block(arg_types=[like.type]).args[0]
        outputs = {
            slot: [f"<{slot} {index}>" for index in range(len(names))]
            for slot, names in (roles.shared | roles.incoming).items()
            if slot in roles.incoming or not roles.forward_type.endswith("_grad")
        }
        source = replace(op.source, type=roles.forward_type, inputs=inputs, outputs=outputs)
        self.forward = Translation(source, self, op.builder)
        self.forward.location = op.location
        RULES[source.type](self.forward)
        self.results = [
            (self.forward.bound[own], op.names.read(name))
            for slot, names in roles.shared.items()
            for own, name in zip(outputs.get(slot, ()), names, strict=False)
            if own in self.forward.bound
        ]

    def read(self, name: str) -> SSAValue:
        return self.stand_ins.get(name) or self.outer.read(name)

    def held(self, name: str) -> SSAValue | None:
        return self.stand_ins.get(name) or self.outer.held(name)

    def write(self, name: str, value: SSAValue) -> None:
        raise XpirError("its forward op is not in the program")

    def declared(self, name: str) -> Type:
        return self.outer.declared(name)

    def lod_level(self, name: str) -> int:
        return 0 if name in self.stand_ins else self.outer.lod_level(name)

    def declared_size(self, name: str) -> int:
        return self.outer.declared_size(name)

    def finish(self, back: Backward, kept: list[SSAValue]) -> None:
        """Puts the real results of the forward op in place of the replayed ones."""
        for replayed, real in self.results:
            if replayed.owner in self.forward.emitted:
                replayed.replace_all_uses_with(real)
        back.emitted[:0] = self.forward.emitted
        back.prune(kept)
        for name, value in self.stand_ins.items():
            if value.uses or value in kept:
                raise XpirError(
                    f"it needs the input {name} of its forward op, which is not in the program"
                )


def _path(forward: Translation, roles: _Roles) -> list[Operation]:
    """The ops to differentiate. A first-order op may use what its own forward op emitted."""
    ops = forward.emitted
    if roles.forward_type.endswith("_grad"):
        original = _earlier_forward(forward)
        ops = [*(original.emitted if original else ()), *ops]
    leaves = {value for values in forward.given.values() for value in values}
    return [each for each in ops if each.parent and leaves.isdisjoint(each.results)]


def gradient(op: Translation) -> None:
    if "sub_block" in op.source.attributes and op.source.type != "recurrent_grad":
        raise XpirError("save the forward program alone, and differentiate it with append-backward")
    roles = _Roles.of(op.source)
    incoming = _incoming_values(op, roles)
    op.unread.clear()
    replay = None
    if (forward := _earlier_forward(op)) is None:
        if not incoming:
            raise XpirError("it is given no gradient, and its forward op is not in the program")
        replay = _Replay(op, roles, incoming)
        forward = replay.forward
    roles = roles.spelled_as(forward.source)
    for slot in roles.outgoing.keys() - forward.given.keys():
        if slot not in forward.source.outputs:
            raise XpirError(f"xpir has no gradient for the input '{slot}' of {roles.forward_type}")
        del roles.outgoing[slot]  # a fused op's scratch space

    back = Backward(op.builder, stops=False, location=op.location)
    seeds = [
        (result, _reconciled(back, incoming[gradient], result))
        for slot, gradients in roles.incoming.items()
        for name, gradient in zip(forward.source.outputs[slot], gradients, strict=True)
        if gradient in incoming and (result := forward.bound.get(name))
    ]
    wanted = [
        value
        for slot, names in roles.outgoing.items()
        for name, value in zip(names, forward.given[slot], strict=True)
        if name != _EMPTY
    ]
    back.run(_path(forward, roles), seeds, wanted)
    _bind(op, back, forward, roles)
    if replay:
        replay.finish(back, list(op.bound.values()))
    else:
        back.prune(op.bound.values())
    op.emitted += back.emitted


def _incoming_values(op: Translation, roles: _Roles) -> dict[str, SSAValue]:
    """The gradients that the op is given. One that nothing computed is zero, and left out."""
    found: dict[str, SSAValue] = {}
    for slot in sorted(op.source.inputs, key=lambda slot: (slot.endswith(GRAD), slot)):
        names = op.source.inputs[slot]
        is_incoming = any(names is each for each in roles.incoming.values())
        values: list[SSAValue] = []
        for name in names:
            try:
                values.append(op.names.read(name))
            except XpirError:  # a forward op's by-products, such as XShape, are not kept either
                continue
            if is_incoming:
                found[name] = values[-1]
        op.given[slot] = values
    return found


def _reconciled(back: Backward, gradient: SSAValue, result: SSAValue) -> SSAValue:
    """Old programs hold a scalar as one element."""
    if tensor_of(gradient).rank == tensor_of(result).rank:
        return gradient
    return back(pd_op.ReshapeGradOp, result, gradient)


def _bind(op: Translation, back: Backward, forward: Translation, roles: _Roles) -> None:
    """A value that fills several slots, as in `x * x`, has a term for each, to be summed later."""
    holders: dict[SSAValue, list[str]] = defaultdict(list)
    for slot, values in forward.given.items():
        for value, name in zip(
            values, roles.outgoing.get(slot, [_EMPTY] * len(values)), strict=True
        ):
            holders[value].append(name)
    for value, names in holders.items():
        terms = back.terms[value]
        if len(terms) != len(names):
            names = [name for name in names if name != _EMPTY]
            terms = [back.gradient(value), *[None] * len(names)] if names else []
        for name, term in zip(names, terms, strict=False):
            if name != _EMPTY:
                op.bound[name] = term if isinstance(term, SSAValue) else back.zeros_like(value)


@translates("reorder_lod_tensor_by_rank_grad")
def reorder_grad(op: Translation) -> None:
    """It has the slots of its forward op."""
    inputs, outputs = {"Out" + GRAD: op.source.inputs["X"]}, {"X" + GRAD: op.source.outputs["Out"]}
    op.source = replace(op.source, inputs=inputs, outputs=outputs)
    gradient(op)


import_families(str(__package__))  # every forward rule must be known by now
_FORWARD_TYPES = [type for type in RULES if not type.endswith("_grad")]
for suffix in ("_grad", "_grad_grad", "_double_grad"):
    translates(*(type + suffix for type in _FORWARD_TYPES if type + suffix not in RULES))(gradient)
translates(*(type for type, regular in _IRREGULAR.items() if regular in RULES))(gradient)
