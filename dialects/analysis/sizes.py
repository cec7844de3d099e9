"""Symbolic sizes: which dynamic sizes are equal. Types keep their anonymous `?`.

What it finds holds in every run that succeeds, if the static sizes in the types are true and the
program's arithmetic on sizes does not overflow. What it cannot follow gets a symbol of its own.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import zip_longest

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from xpir.dialects import pd_op
from xpir.dialects.analysis import element_rules, size_rules
from xpir.dialects.analysis.polynomials import Algebra, Polynomial, Size, least
from xpir.dialects.core.op import MAX_FOLDED_SIZE, PdOp, constant_value, values_read
from xpir.dialects.core.traits import is_removable
from xpir.dialects.core.types import INDICES, Tensor, is_static, tensors_in, type_of

Sizes = tuple[Size, ...]


class SymbolicSizes(Algebra):
    """The sizes of a program's tensors, as numbers or formulas that compare with `==`.

    With `nonempty_inputs` it takes no input to be empty. That finds more, since `reshape` reads a
    0 in another way for an empty tensor.
    """

    def __init__(self, nonempty_inputs: bool = False) -> None:
        super().__init__()
        self._least_input = int(nonempty_inputs)
        self._shapes: dict[SSAValue, list[Sizes]] = {}
        self._elements: dict[SSAValue, Sizes] = {}
        self._same_as: dict[Size, Size] = {}
        self._broadcast_from: dict[Size, frozenset[Size]] = {}
        self._varying: set[tuple[SSAValue, int, int]] = set()
        """The carried sizes that a loop changes, by argument, tensor and axis."""
        self._always_runs = False

    @classmethod
    def of(cls, module: ModuleOp, nonempty_inputs: bool = False) -> SymbolicSizes:
        sizes, needed = cls(nonempty_inputs), set[object]()
        for op in reversed(module.body.block.ops):
            if op in needed or not is_removable(op):
                needed.update([op, *(value.owner for value in values_read(op))])
        for op in module.ops:
            sizes.visit(op, always_runs=op in needed)
        return sizes

    # What it has found.

    def shape(self, tensor: SSAValue) -> Sizes:
        return self.shapes(tensor)[0]

    def shapes(self, value: SSAValue) -> list[Sizes]:
        """The shape of each tensor in a value, which may be a vector."""
        if value not in self._shapes:
            self._define(value, ())
        return [tuple(map(self._resolve, shape)) for shape in self._shapes[value]]

    def elements(self, value: SSAValue) -> Sizes | None:
        """The elements of a small tensor or vector of int32 or int64."""
        if value not in self._elements:
            numbers = constant_value(value) if _holds_few_indices(value) else None
            if numbers is None:
                return None
            self._elements[value] = tuple(n if is_static(n) else self.fresh(None) for n in numbers)
        return tuple(map(self._resolve, self._elements[value]))

    def alias(self, new: SSAValue, old: SSAValue) -> None:
        """For a rewrite that replaces `old` by `new`."""
        if new not in self._shapes:
            self._shapes[new] = self.shapes(old)
            if (elements := self.elements(old)) is not None:
                self._elements[new] = elements

    # What rules build on.

    def equal(self, *sizes: Size) -> Size:
        """The one size that an op needs all of `sizes` to be."""
        distinct = list(dict.fromkeys(map(self._resolve, sizes)))
        if numbers := [size for size in distinct if isinstance(size, int)]:
            return numbers[0]
        first = max(distinct, key=lambda size: least(size) or 0)
        if self._always_runs:
            self._same_as.update((size, first) for size in distinct if size != first)
        return first

    def broadcast(self, *shapes: Sizes) -> Sizes:
        axes = zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)
        return tuple(map(self._broadcast, axes))[::-1]

    def _broadcast(self, sizes: Sizes) -> Size:
        """A dynamic size may be 1, so two of them need not be equal."""
        distinct = set(sizes) - {1}
        numbers = [size for size in distinct if isinstance(size, int)]
        if numbers or len(distinct) < 2:
            return next(iter(numbers or distinct), 1)
        parts = frozenset[Size]().union(*(self._broadcast_from.get(s, {s}) for s in distinct))
        if len(parts) > MAX_FOLDED_SIZE:
            parts = frozenset(distinct)
        is_positive = all((least(part) or 0) > 0 for part in parts)
        size = self.named("broadcast", parts, least=int(is_positive))
        self._broadcast_from[size] = parts
        return size

    def _resolve(self, size: Size) -> Size:
        path: list[Size] = []
        while isinstance(size, Polynomial) and size in self._same_as:
            path.append(size)
            size = self._same_as[size]
        self._same_as.update(dict.fromkeys(path, size))
        return size

    # The walk.

    def visit(self, op: Operation, always_runs: bool = False) -> None:
        """Takes ops in program order. What one that always runs needs of its operands is true."""
        self._always_runs = always_runs
        if isinstance(op, pd_op.DataOp):
            self._define(op.out, [tuple(self.fresh(self._least_input) for _ in op.shape)])
        elif isinstance(op, pd_op.IfOp):
            self._visit_branches(op)
        elif isinstance(op, pd_op.WhileOp):
            self._visit_loop(op)
        else:
            for region in op.regions:
                for argument in region.block.args:
                    self._define(argument, ())
                self._visit_block(region.block)
            self._apply_rules(op)

    def _apply_rules(self, op: Operation) -> None:
        found = iter(size_rules.result_shapes(op, self) if isinstance(op, PdOp) else ())
        for result in op.results:
            count = 1 if type_of(result) is None else len(tensors_in(type_of(result)))
            self._define(result, [shape for _, shape in zip(range(count), found, strict=False)])
        if isinstance(op, PdOp) and op.results and all(map(_holds_few_indices, op.results)):
            elements = element_rules.result_elements(op, self) or ()
            if len(elements) == sum(map(_count, op.results)):
                for result in op.results:
                    count = _count(result)
                    self._elements[result], elements = elements[:count], elements[count:]

    def _visit_block(self, block: Block) -> Sequence[SSAValue]:
        """Returns what it yields."""
        for op in block.ops:
            self.visit(op)
        return block.last_op.operands if block.last_op else ()

    def _visit_branches(self, op: pd_op.IfOp) -> None:
        yielded = [self._visit_block(region.block) for region in op.regions]
        for result, first, second in zip(op.results, *yielded, strict=True):
            shapes = [
                tuple(a if a == b else self.fresh() for a, b in zip(*pair, strict=False))
                for pair in zip(self.shapes(first), self.shapes(second), strict=False)
            ]
            self._define(result, shapes)

    def _visit_loop(self, op: pd_op.WhileOp) -> None:
        """Takes each carried size to stay as it began, until a trip shows that it may not."""
        arguments, known = op.body.block.args, -1
        while known != len(self._varying):
            known = len(self._varying)
            for argument, initial in zip(arguments, op.inputs, strict=True):
                self._define(argument, self._carried(argument, initial))
            _, *yielded = self._visit_block(op.body.block)
            for argument, value in zip(arguments, yielded, strict=True):
                pairs = zip(self.shapes(argument), self.shapes(value), strict=False)
                for index, (before, after) in enumerate(pairs):
                    changed = (axis for axis, size in enumerate(before) if size != after[axis])
                    self._varying.update((argument, index, axis) for axis in changed)
        for result, argument, initial in zip(op.results, arguments, op.inputs, strict=True):
            self._define(result, self._carried(argument, initial))

    def _carried(self, argument: SSAValue, initial: SSAValue) -> list[Sizes]:
        return [
            tuple(
                self.fresh() if (argument, index, axis) in self._varying else size
                for axis, size in enumerate(shape)
            )
            for index, shape in enumerate(self.shapes(initial))
        ]

    def _define(self, value: SSAValue, found: Sequence[Sizes]) -> None:
        tensors = tensors_in(type_of(value))
        pairs = zip_longest(tensors, found[: len(tensors)])
        self._shapes[value] = [self._completed(tensor, shape) for tensor, shape in pairs]
        self._elements.pop(value, None)

    def _completed(self, tensor: Tensor, found: Sizes | None) -> Sizes:
        if found is None or len(found) != tensor.rank:
            return tuple(size if is_static(size) else self.fresh() for size in tensor.shape)
        # A negative size belongs to an op that fails if it ever runs.
        found = tuple(self.fresh() if isinstance(n, int) and n < 0 else n for n in found)
        return tuple(a if is_static(a) else b for a, b in zip(tensor.shape, found, strict=True))


def _count(value: SSAValue) -> int:
    return sum(math.prod(tensor.shape) for tensor in tensors_in(type_of(value)))


def _holds_few_indices(value: SSAValue) -> bool:
    tensors = tensors_in(type_of(value))
    if not tensors or any(tensor.dtype not in INDICES for tensor in tensors):
        return False
    return is_static(count := _count(value)) and count <= MAX_FOLDED_SIZE
