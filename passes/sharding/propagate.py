"""Decides where each op runs, one mesh axis at a time.

Going forward, an op picks among the names that its operands already have sharded, or none, and
takes whichever needs the least communication. Going backward, a replicated op or source is sharded
if all its users would otherwise cut the same shard out of its result.
"""

import math
import warnings
from collections import defaultdict
from collections.abc import Set
from dataclasses import dataclass, field

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from xpir.dialects import builtin, pd_dist, pd_op
from xpir.dialects.core.locations import describe
from xpir.dialects.core.mesh import (
    PARTIAL,
    REPLICATED,
    Mesh,
    Placement,
    mesh_of,
    shard,
    sharded_dim,
)
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import FLOATS, is_static, tensor_of
from xpir.dialects.pd_op.gradients.base import forward_class
from xpir.errors import XpirError, XpirWarning, listing
from xpir.passes.decompose.rewriting import decompose
from xpir.passes.sharding import rules  # noqa: F401  (importing them registers them)
from xpir.passes.sharding.notation import Divisible, Name, Notation, View, notation_of, rule_for
from xpir.passes.sharding.slots import GIVES, NEEDS, Slot, normalise, placed_ops, write_mark
from xpir.passes.simplify.inline import inline_programs

_ASSUMED_DYNAMIC_SIZE = 32
_VOLUME = {("S", "R"): 2, ("S", "S"): 1, ("S", "P"): 2, ("P", "R"): 4, ("P", "S"): 2}
"""What a move sends, in halves of the tensor. A move from replicated is free."""

_SOURCES = (pd_op.DataOp, builtin.ParameterOp)
_LINEAR = "partial sums pass through"
_MEASURING_GRADIENTS = (
    *(pd_op.AddOp, pd_op.SubtractOp, pd_op.SumOp, pd_op.MeanOp, pd_op.MeanAllOp),
    *(pd_op.ReshapingOp, pd_op.ConcatOp, pd_op.StackOp, pd_op.SliceOp),
)


def only_measures(op: PdOp, slot: Slot) -> bool:
    """Whether the op reads just the tensor's shape, which a partial sum has too."""
    if isinstance(op, pd_op.GradOp):
        return issubclass(op.forward, _MEASURING_GRADIENTS) and slot.field in ("x", "y", "input")
    return isinstance(op, pd_op.ShapeOp | pd_op.FullLikeOp) and slot.field != "value"


@dataclass
class _Node:
    view: View
    notation: Notation | None
    needs: list[list[Placement]] = field(default_factory=list[list[Placement]])
    """For each mesh axis decided so far, a placement for each operand tensor."""
    gives: list[list[Placement]] = field(default_factory=list[list[Placement]])
    pieces: dict[Name, int] = field(default_factory=dict[Name, int])
    """Into how many pieces those axes have cut each name."""


def propagate(module: ModuleOp) -> None:
    if not (mesh := mesh_of(module)):
        raise XpirError('the program has no mesh; give a plan, as in shard{plan="plan.json"}')
    inline_programs(module)
    decompose(module, lambda op: rule_for(forward_class(op)) is None)
    placed_ops(module)
    normalise(module, mesh)
    nodes = [_Node(view := View(op, mesh), notation_of(view)) for op in placed_ops(module)]
    for axis in range(len(mesh)):
        _Axis(nodes, mesh, axis).decide()
    for node in nodes:
        write_mark(node.view.op, NEEDS, list(zip(*node.needs, strict=True)))
        write_mark(node.view.op, GIVES, list(zip(*node.gives, strict=True)))
    _remark_on_fallbacks(nodes)


def _remark_on_fallbacks(nodes: list[_Node]) -> None:
    sharded = {
        slot.value
        for node in nodes
        for gives in node.gives
        for slot, placement in zip(node.view.results, gives, strict=True)
        if sharded_dim(placement) is not None
    }
    fallbacks = {
        op.name: describe(op)
        for node in reversed(nodes)
        if ((op := node.view.op).has_kernel or op.regions) and not isinstance(op, pd_dist.PlacingOp)
        if node.notation is None and any(slot.value in sharded for slot in node.view.operands)
    }
    if fallbacks:
        message = f"no sharding rule covers {listing(fallbacks.values())}; such ops run replicated"
        warnings.warn(message, XpirWarning, stacklevel=2)


class _Axis:
    def __init__(self, nodes: list[_Node], mesh: Mesh, axis: int) -> None:
        self.nodes, self.axis, self.size = nodes, axis, list(mesh.values())[axis]
        self.placed: dict[SSAValue, Placement] = {}
        self.copies: dict[SSAValue, set[Placement]] = defaultdict(set)
        """The placements that earlier users have already moved each value to."""
        self.users: dict[SSAValue, list[tuple[_Node, int]]] = defaultdict(list)
        self.parameters: dict[str, SSAValue] = {}
        for node in nodes:
            if isinstance(op := node.view.op, builtin.ParameterOp):
                self.parameters[op.parameter_name] = op.out
            if not isinstance(op, builtin.SetParameterOp):
                for index, slot in enumerate(node.view.operands):
                    self.users[slot.value].append((node, index))

    def decide(self) -> None:
        for node in self.nodes:
            node.needs.append([])
            node.gives.append([])
            self._forward(node)
        for node in reversed(self.nodes):
            self._backward(node)
        for node in self.nodes:
            if isinstance(op := node.view.op, builtin.SetParameterOp):
                stored = self.parameters.get(op.parameter_name)
                node.needs[-1] = [self.placed[stored] if stored else REPLICATED]

    def _forward(self, node: _Node) -> None:
        view, op = node.view, node.view.op
        if isinstance(op, pd_dist.PlacingOp):
            self._set(node, [op.placements[self.axis]], [op.placements[self.axis]])
        elif isinstance(op, _SOURCES):
            self._set(node, [], [self._stated(op.out) or REPLICATED])
        elif isinstance(op, pd_op.FetchOp | builtin.ShadowOutputOp):
            have = self.placed[op.operands[0]]
            need = REPLICATED if have == PARTIAL or any(r.uses for r in op.results) else have
            self._set(node, [need], [REPLICATED] * len(view.results))
        elif isinstance(op, builtin.SetParameterOp):
            pass  # it follows its parameter, which may yet be sharded
        else:
            self._choose(node, min(self._options(node), key=lambda o: self._cost(node, o)))

    def _stated(self, source: SSAValue) -> Placement | None:
        for user, _ in self.users[source]:
            if isinstance(op := user.view.op, pd_dist.ShardTensorOp):
                return (
                    REPLICATED if (placement := op.placements[self.axis]) == PARTIAL else placement
                )
        return None

    def _options(self, node: _Node) -> list[Set[Name]]:
        """Each is the set of names to shard."""
        if (notation := node.notation) is None:
            return [set()]
        view, names = node.view, dict[Name, int]()
        for slot in view.operands:
            dim, dims = sharded_dim(self.placed[slot.value]), view.dims(notation, slot)
            if dim is not None and dim < len(dims) and self._can_cut(node, dims[dim]):
                names.setdefault(dims[dim], slot.part)
        if notation.separate:
            return [set({index: name for name, index in reversed(names.items())}.values())]
        options: list[Set[Name]] = [{name} for name in names]
        return [*options, *([{_LINEAR}] if self._passes_partial_sums(node) else []), set()]

    def _can_cut(self, node: _Node, name: Name) -> bool:
        if isinstance(name, Divisible):
            return name.size % (node.pieces.get(name, 1) * self.size) == 0
        return name is not None

    def _passes_partial_sums(self, node: _Node) -> bool:
        """Only where that puts off an all-reduce which no other user needs now."""
        view = node.view
        if view.is_gradient or not (node.notation and node.notation.linear):
            return False
        values = [
            slot.value
            for slot in (*view.operands, *view.results)
            if slot.field in node.notation.dims
        ]
        partial = [value for value in values if self.placed.get(value) == PARTIAL]
        return (
            bool(partial)
            and all(tensor_of(value).dtype in FLOATS for value in values)
            and all(_volume(value) >= _volume(values[-1]) for value in partial)
            and all(
                user is node or only_measures(user.view.op, user.view.operands[index])
                for value in partial
                for user, index in self.users[value]
            )
        )

    def _placements(self, node: _Node, names: Set[Name]) -> tuple[list[Placement], list[Placement]]:
        view, notation = node.view, node.notation or Notation({})

        def place(slot: Slot) -> Placement:
            if _LINEAR in names:
                return PARTIAL if slot.field in notation.dims else REPLICATED
            dims = view.dims(notation, slot)
            if (dim := next((d for d, name in enumerate(dims) if name in names), None)) is not None:
                return shard(dim)
            sums = slot.is_result and names and not notation.separate
            return (
                PARTIAL if sums and view.forward_field(slot) not in notation.whole else REPLICATED
            )

        return list(map(place, view.operands)), list(map(place, view.results))

    def _cost(self, node: _Node, names: Set[Name]) -> tuple[int, int]:
        """The number of collectives, then what they send."""
        volumes: dict[tuple[SSAValue, Placement], int] = {}
        for slot, need in zip(node.view.operands, self._placements(node, names)[0], strict=True):
            have = self.placed[slot.value]
            free = have == PARTIAL and only_measures(node.view.op, slot)
            if not free and not {need, REPLICATED} & self.copies[slot.value]:
                volumes[slot.value, need] = _VOLUME[have[0], need[0]] * _volume(slot.value)
        return len(volumes), sum(volumes.values())

    def _choose(self, node: _Node, names: Set[Name]) -> None:
        node.pieces.update({name: node.pieces.get(name, 1) * self.size for name in names})
        self._set(node, *self._placements(node, names))

    def _set(self, node: _Node, needs: list[Placement], gives: list[Placement]) -> None:
        node.needs[-1], node.gives[-1] = needs, gives
        for slot, placement in zip(node.view.operands, needs, strict=True):
            if not (self.placed[slot.value] == PARTIAL and only_measures(node.view.op, slot)):
                self.copies[slot.value].add(placement)
        for slot, placement in zip(node.view.results, gives, strict=True):
            self.placed[slot.value] = placement
            self.copies[slot.value] = {placement}

    def _backward(self, node: _Node) -> None:
        view = node.view
        if not view.results or {*node.needs[-1], *node.gives[-1]} != {REPLICATED}:
            return
        asked = [{user.needs[-1][i] for user, i in self.users[slot.value]} for slot in view.results]
        if len(asked[0]) != 1 or (dim := sharded_dim(wanted := min(asked[0]))) is None:
            return
        if isinstance(view.op, _SOURCES):
            if not self._stated(view.op.out):
                self._set(node, [], [wanted])
        elif node.notation and all(self.placed[slot.value] == REPLICATED for slot in view.operands):
            dims = view.dims(node.notation, view.results[0])
            if dim < len(dims) and self._can_cut(node, dims[dim]) and self._is_exclusive(node):
                gives = self._placements(node, {dims[dim]})[1]
                if all(a <= {given} for a, given in zip(asked, gives, strict=True)):
                    self._choose(node, {dims[dim]})

    def _is_exclusive(self, node: _Node) -> bool:
        """A result that is stored has a user which `users` leaves out."""
        return not any(
            isinstance(use.operation, builtin.SetParameterOp)
            for slot in node.view.results
            for use in slot.value.uses
        )


def _volume(value: SSAValue) -> int:
    return math.prod(n if is_static(n) else _ASSUMED_DYNAMIC_SIZE for n in tensor_of(value).shape)
