"""The ops that can start a fused kernel, each as a loop nest and a way to fit operands to it.

A nest is made from types and weights. Whatever else it needs is `Given`, and `fit` lists those
sizes for each call in the order in which they were taken.
"""

from collections.abc import Callable, Sequence
from functools import partial

from xpir.dialects import pd_op
from xpir.dialects.analysis.fusible import data_of
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import Array, tensor_of
from xpir.interp.native.codegen.sizes import product
from xpir.interp.native.heads.attention import attention
from xpir.interp.native.heads.convolutions import convolution, transposed_convolution
from xpir.interp.native.heads.images import pooling, resizing
from xpir.interp.native.heads.products import matmul
from xpir.interp.native.heads.rows import layer_norm, reduction, rms_norm, softmax
from xpir.interp.native.heads.selection import (
    Argument,
    Fit,
    Head,
    Site,
    alike_axes,
    operands_of,
    result_sizes,
    varying_axes,
)
from xpir.interp.native.nests import loops


def elementwise(ops: Sequence[PdOp], site: Site) -> Head:
    """The result takes the layout of its largest operand, as it does in numpy."""
    inputs = [value for op in ops for value in data_of(op) if value in site.arrays]
    rank = tensor_of(ops[-1].results[0]).rank
    largest = max((site.arrays[value] for value in inputs), key=lambda a: (a.ndim, a.size))
    order = tuple(range(rank))
    if largest.ndim == rank and all(largest.strides):
        order = tuple(sorted(order, key=lambda axis: -abs(largest.strides[axis])))
    # Short rows waste lanes, so a row is as many axes as the operands allow.
    read = [each for op in ops for each in operands_of(op)]
    arguments = [each for each in read if isinstance(each, Argument)]
    arguments += [Argument((value,)) for value in inputs]
    patterns = [varying_axes(argument, site.arrays, order) for argument in arguments]
    axes = alike_axes(result_sizes(ops[-1], order, 0), patterns)
    sizes = result_sizes(ops[-1], order, axes if axes < rank else 0)

    def fit(*arrays: Array) -> Fit:
        shapes = [(1,) * (rank - array.ndim) + array.shape for array in arrays]
        shape = list(map(max, shapes[0], *shapes))
        return Fit(tuple([shape[axis] for axis in order]))

    is_light = len(ops) == 1 and isinstance(ops[0], pd_op.BinaryOp) and axes < rank
    nest = partial(loops.Elementwise, rows=product(sizes[:-axes]))
    return Head(nest, sizes, order, fit, inputs, channel_axes=axes, origins=(), is_light=is_light)


HEADS: dict[type[PdOp], Callable[..., Head]] = {
    pd_op.Conv2dOp: convolution,
    pd_op.DepthwiseConv2dOp: convolution,
    pd_op.Conv2dTransposeOp: transposed_convolution,
    pd_op.MatmulOp: matmul,
    pd_op.LinearV2Op: matmul,
    pd_op.Pool2dOp: pooling,
    pd_op.NearestInterpOp: resizing,
    pd_op.BilinearInterpOp: resizing,
    pd_op.BicubicInterpOp: resizing,
    pd_op.SoftmaxOp: softmax,
    pd_op.LogSoftmaxOp: softmax,
    pd_op.LayerNormOp: layer_norm,
    pd_op.RmsNormOp: rms_norm,
    pd_op.FusedRmsNormExtOp: rms_norm,
    pd_op.FusedRmsNormQuantOp: rms_norm,
    pd_op.SumOp: reduction,
    pd_op.MeanOp: reduction,
    pd_op.MaxOp: reduction,
}


def head_of(ops: Sequence[PdOp], site: Site) -> tuple[Head, PdOp | None, Sequence[PdOp]]:
    """A group's head, the op whose result that makes, and the ops left for the epilogue."""
    positions = [position for position, op in enumerate(ops) if type(op) in HEADS]
    if not positions:
        return elementwise(ops, site), None, ops
    last, end = ops[positions[-1]], positions[-1] + 1
    head = attention(ops[:end], site) if end > 1 else HEADS[type(last)](last, site)
    return head, last, ops[end:]
