"""Linear layers that read the same tensor become one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.dtypes import DTYPES
from xpir.dialects.core.types import tensor_of
from xpir.passes.core.base import Rewriter
from xpir.passes.core.rule import Rule, constraint
from xpir.passes.core.terms import OneOf, Op, Term
from xpir.passes.fuse.transformer.formulas import floats

MergedWeights = dict[tuple[object, ...], SSAValue]
"""Layers that share their weights, such as those in and before a loop, share the merged ones."""


def _weight(rank: int) -> Term[Any]:
    """A stored weight. One that is dequantized or widened on its way must stay small."""
    return Op(builtin.ParameterOp, where=lambda op: tensor_of(op.out).rank == rank)


def _bias_after(product: SSAValue) -> SSAValue | None:
    add = product.get_user_of_unique_use()
    if not isinstance(add, pd_op.AddOp):
        return None
    bias = add.y if add.x is product else add.x
    fits = tensor_of(bias).shape == tensor_of(product).shape[-1:]
    return bias if fits and isinstance(bias.owner, builtin.ParameterOp) else None


def _linear(x: Term[Any]) -> OneOf:
    """The whole of a layer: a product with its bias, if it has one."""

    def product(has_bias: bool) -> Term[Any]:
        def is_whole(op: pd_op.MatmulOp) -> bool:
            return bool(_bias_after(op.out)) == has_bias

        plain = {"transpose_x": False, "transpose_y": False}
        return Op(pd_op.MatmulOp, x, _weight(2), where=is_whole, **plain)

    return OneOf(
        Op(pd_op.AddOp, product(True), _weight(1)),
        product(False),
        Op(pd_op.LinearV2Op, x, _weight(2), _weight(1), transpose_weight=False),
    )


def _weights_of(layer: SSAValue) -> tuple[Any, Any]:
    """The ops of its matrix, and of its bias or `None`."""
    op: Any = layer.owner
    if isinstance(op, pd_op.AddOp):
        product: Any = op.y if isinstance(op.x.owner, builtin.ParameterOp) else op.x
        return product.owner.y.owner, (op.y if product is op.x else op.x).owner
    return op.operands[1].owner, op.bias.owner if isinstance(op, pd_op.LinearV2Op) else None


class _Merge(Rule):
    x: Any

    def __init__(self, merged: MergedWeights) -> None:
        self._merged = merged

    def layers(self) -> Sequence[SSAValue]:
        raise NotImplementedError

    @constraint
    def weights_are_constant(self) -> bool:
        weights = [op for layer in self.layers() for op in _weights_of(layer) if op]
        return all(self.constant(op.out) is not None for op in weights)

    @constraint
    def layers_are_alike(self) -> bool:
        weights = [op for layer in self.layers() for op in _weights_of(layer) if op]
        kinds = {(op.trainable, tensor_of(op.out).dtype) for op in weights}
        marks = self.matched_ops[0].attributes
        computing = (op for op in self.matched_ops if op not in weights)
        return len(kinds) == 1 and all(op.attributes == marks for op in computing)

    @constraint
    def none_is_merged_already(self) -> bool:
        users = (use.operation for layer in self.layers() for use in layer.uses)
        return not any(isinstance(op, pd_op.SplitOp | pd_op.SplitWithNumOp) for op in users)

    def merged(self, emit: Rewriter) -> SSAValue:
        """The results of all layers, side by side."""
        matrices, biases = zip(*map(_weights_of, self.layers()), strict=True)
        out = emit(pd_op.MatmulOp, self.x, self._joined(emit, matrices))
        return emit(pd_op.AddOp, out, self._joined(emit, biases)) if any(biases) else out

    def widths(self) -> list[int]:
        return [tensor_of(layer).shape[-1] for layer in self.layers()]

    def result(self, emit: Rewriter) -> SSAValue | Sequence[SSAValue]:
        last = tensor_of(self.x).rank - 1
        return emit.elements(emit(pd_op.SplitOp, self.merged(emit), self.widths(), last))

    def _joined(self, emit: Rewriter, weights: Sequence[Any]) -> SSAValue:
        key = (*weights, *self.widths())
        if key not in self._merged:
            first = next(filter(None, weights))
            dtype = DTYPES[tensor_of(first.out).dtype].numpy
            arrays: list[Any] = [
                emit.constant(op.out) if op else np.zeros(width, dtype)
                for op, width in zip(weights, self.widths(), strict=True)
            ]
            name, array = f"{first.parameter_name}.merged", np.concatenate(arrays, -1)
            self._merged[key] = emit.parameter(name, array, trainable=first.trainable)
        return self._merged[key]


class ThreeProjections(_Merge):
    x = floats()
    q, k, v = _linear(x), _linear(x), _linear(x)

    def layers(self) -> Sequence[SSAValue]:
        return [self.q, self.k, self.v]


class TwoProjections(_Merge):
    x = floats()
    first, second = _linear(x), _linear(x)

    def layers(self) -> Sequence[SSAValue]:
        return [self.first, self.second]


class GateAndUp(_Merge):
    """`swiglu` splits a single operand itself."""

    x = floats()
    gate, up = _linear(x), _linear(x)
    out = Op(pd_op.SwigluOp, gate, up)

    def layers(self) -> Sequence[SSAValue]:
        return [self.gate, self.up]

    @constraint
    def nothing_else_reads_them(self) -> bool:
        return self.gate.has_one_use() and self.up.has_one_use()

    def result(self, emit: Rewriter) -> SSAValue:
        return emit(pd_op.SwigluOp, self.merged(emit))
