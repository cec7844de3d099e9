"""Removes the arithmetic on shapes that the symbolic sizes make needless."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.analysis.size_rules import reshaped
from xpir.dialects.analysis.sizes import Sizes, SymbolicSizes
from xpir.dialects.core.op import PdOp, constant_value
from xpir.dialects.core.traits import is_pure
from xpir.dialects.core.types import Ints, Tensor, is_static, tensor_of, type_of
from xpir.passes.core.base import Parameters, Pass, Pattern, Rewriter, apply_patterns
from xpir.passes.simplify.dce import remove_dead_ops
from xpir.passes.simplify.fold_constants import literal

_MAX_CHAIN = 4
_CHANGES_ONLY_SIZES = (
    pd_op.ReshapingOp,
    pd_op.ExpandOp,
    pd_op.ExpandAsOp,
    pd_op.TileOp,
    pd_op.SliceOp,
)


class FoldShapes(Pattern[PdOp]):
    def __init__(self, sizes: SymbolicSizes) -> None:
        self._sizes = sizes
        self._first: dict[tuple[Tensor, Sizes], SSAValue] = {}

    def rewrite(self, op: PdOp, emit: Rewriter) -> SSAValue | None:
        if len(op.results) != 1 or not isinstance(type_of(old := op.results[0]), Tensor):
            return None
        if not (op.operands and is_pure(op)) or op.regions:
            return None
        new = self._known_elements(op, emit) or self._same_tensor(op) or self._plainer(op, emit)
        if new:
            self._sizes.alias(new, old)
        return new

    def _known_elements(self, op: PdOp, emit: Rewriter) -> SSAValue | None:
        """Sizes that are numbers, or that were read before."""
        type = tensor_of(out := op.results[0])
        if (elements := self._sizes.elements(out)) is None:
            return None
        if all(isinstance(element, int) for element in elements):
            return literal(emit, np.array(elements, type.dtype).reshape(type.shape), type.dtype)
        first = self._first.setdefault((type, elements), out)
        if first is not out and _is_in_scope(first, op):
            return first
        self._first[type, elements] = out
        return None

    def _same_tensor(self, op: PdOp) -> SSAValue | None:
        """An earlier tensor that has the result's shape, and its elements in the same order."""
        if op.attributes or not isinstance(op, _CHANGES_ONLY_SIZES):
            return None
        out = op.results[0]
        for source in _sources(op):
            if self._sizes.shape(source) == self._sizes.shape(out) and _says_as_much(source, out):
                return source
        return None

    def _plainer(self, op: PdOp, emit: Rewriter) -> SSAValue | None:
        """The op with a constant for its computed shape."""
        out, type = self._sizes.shape(op.results[0]), tensor_of(op.results[0])
        if isinstance(op, pd_op.ReshapeOp):
            for source in _sources(op):
                target = self._reshape_target(self._sizes.shape(source), out)
                if target is not None and (source is not op.x or not _is_constant(op.shape)):
                    return emit(pd_op.ReshapeOp, source, target, result_types=[type])
        elif isinstance(op, pd_op.ExpandOp) and not _is_constant(op.shape):
            x = self._sizes.shape(op.x)
            kept = (None,) * (len(out) - len(x)) + x
            if all(isinstance(n, int) or n == old for n, old in zip(out, kept, strict=True)):
                target = [n if isinstance(n, int) else -1 for n in out]
                return emit(pd_op.ExpandOp, op.x, target, result_types=[type])
        return None

    def _reshape_target(self, x: Sizes, out: Sizes) -> Ints | None:
        """Numbers that take `x` to `out` in every run."""
        target = tuple(
            n if isinstance(n, int) else 0 if x[axis : axis + 1] == (n,) else -1
            for axis, n in enumerate(out)
        )
        if 0 in out or target.count(-1) > 1:
            return None
        # Only with a -1 beside it does a 0 copy a size of an empty tensor.
        spare = [axis for axis, n in enumerate(target) if n > 0 and -1 not in target]
        tries = [target, *((*target[:axis], -1, *target[axis + 1 :]) for axis in spare[:1])]
        return next((each for each in tries if reshaped(x, each, self._sizes) == out), None)


def _sources(op: Operation) -> Iterator[SSAValue]:
    """The op's operand, and before that the tensors that were only reshaped into it."""
    chain = [op.operands[0]]
    while len(chain) < _MAX_CHAIN and isinstance(op, pd_op.ReshapingOp):
        earlier = chain[-1].owner
        if not isinstance(earlier, pd_op.ReshapingOp) or earlier.attributes:
            break
        chain.append(earlier.x)
    return reversed(chain)


def _is_constant(shape: SSAValue) -> bool:
    numbers = constant_value(shape)
    return numbers is not None and is_static(*numbers)


def _says_as_much(new: SSAValue, old: SSAValue) -> bool:
    """Whether `new` has each static size of `old`, on which the types of its users may rest."""
    pairs = zip(tensor_of(new).shape, tensor_of(old).shape, strict=True)
    return all(a == b or not is_static(b) for a, b in pairs)


def _is_in_scope(earlier: SSAValue, op: Operation) -> bool:
    assert isinstance(earlier.owner, Operation)
    block = earlier.owner.parent
    return block is not None and block.find_ancestor_op_in_block(op) is not None


def fold_shapes(module: ModuleOp) -> None:
    apply_patterns(module, FoldShapes(SymbolicSizes.of(module)), once=True)
    remove_dead_ops(module, keep=builtin.ParameterOp)


@dataclass(frozen=True)
class FoldShapesPass(Pass):
    """Turns computed shapes into constants, and drops reshapes that change nothing."""

    name = "fold-shapes"

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        fold_shapes(module)
