"""Finds the convolutions and matrix products that have fixed weights, and views them alike."""

import math
import sys
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.shapes import channels_last
from xpir.dialects.core.types import Array, tensor_of
from xpir.interp import layout
from xpir.passes.core.base import Parameters
from xpir.passes.core.constants import Constants

Linear: TypeAlias = pd_op.ConvOp | pd_op.TransposedOp | pd_op.MatmulOp


@dataclass(frozen=True, eq=False)
class Layer:
    op: Linear
    weight: Array
    bias: Array
    """For each output channel; zeros if it has none."""
    bias_add: pd_op.AddOp | None = None

    @property
    def result(self) -> SSAValue:
        return (self.bias_add or self.op).out

    @cached_property
    def trailing_axes(self) -> int:
        """How many axes follow the channels, in its input and in its result."""
        return _trailing_axes(self.op)

    @property
    def weight_axis(self) -> int:
        """Where the output channels lie in the weight."""
        return _weight_axis(self.op)

    @property
    def taps(self) -> int:
        """The columns of `matrices` that belong to one input channel."""
        return math.prod(self.weight.shape[2:]) if isinstance(self.op, pd_op.ConvOp) else 1

    @property
    def input_channels(self) -> int:
        groups, _, columns = self.matrices(self.weight).shape
        return groups * columns // self.taps

    @property
    def is_padded(self) -> bool:
        """Whether some of its results meet zeros in place of input pixels."""
        if isinstance(op := self.op, pd_op.ConvOp):
            return self.taps > 1 if op.padding_algorithm == "SAME" else any(op.paddings)
        return isinstance(op, pd_op.TransposedOp)

    def matrices(self, weight: Array) -> Array:
        """[groups, rows, columns]. A transposed convolution has several rows for each output."""
        if isinstance(self.op, pd_op.ConvOp):
            return weight.reshape(self.op.groups, len(weight) // self.op.groups, -1)
        return (weight.reshape(len(weight), -1).T if self.weight_axis else weight)[None]

    def from_matrices(self, matrices: Array) -> Array:
        return (matrices[0].T if self.weight_axis else matrices).reshape(self.weight.shape)

    def channels_last(self, x: Array) -> Array:
        """A view of its input or its result."""
        return layout.to_channels_last(x, "NCHW") if self.trailing_axes else x

    def from_channels_last(self, x: Array) -> Array:
        return layout.from_channels_last(x, "NCHW") if self.trailing_axes else x

    def per_channel(self, vector: Array) -> Array:
        """In a shape that broadcasts against its input or its result."""
        return vector.reshape(-1, *[1] * self.trailing_axes)

    def per_output(self, vector: Array) -> Array:
        """In a shape that broadcasts against its weight."""
        return vector.reshape(-1, *[1] * (self.weight.ndim - 1 - self.weight_axis))


def find_layers(module: ModuleOp, parameters: Parameters) -> list[Layer]:
    """In program order. Layers that are quantized already do not count."""
    constants, layers = Constants(module, parameters, sys.maxsize), list[Layer]()
    for op in module.walk():
        if not isinstance(op, Linear) or not _has_channels(op) or op.operands[0] in constants:
            continue
        weight = constants.array(op.operands[1])
        if weight is not None and weight.dtype == np.float32 and weight.size:
            layers.append(_with_bias(op, weight, constants))
    return layers


def _has_channels(op: Linear) -> bool:
    """Whether one axis of its weight holds all of the output channels."""
    if isinstance(op, pd_op.MatmulOp):
        return not op.transpose_x and tensor_of(op.y).rank == 2
    return isinstance(op, pd_op.ConvOp) or op.groups == 1


def _trailing_axes(op: Linear) -> int:
    is_last = isinstance(op, pd_op.MatmulOp) or channels_last(op.data_format)
    return 0 if is_last else tensor_of(op.out).rank - 2


def _weight_axis(op: Linear) -> int:
    if isinstance(op, pd_op.MatmulOp):
        return 0 if op.transpose_y else 1
    return 0 if isinstance(op, pd_op.ConvOp) else 1


def _with_bias(op: Linear, weight: Array, constants: Constants) -> Layer:
    channels = weight.shape[_weight_axis(op)]
    add = op.out.get_user_of_unique_use()
    if isinstance(add, pd_op.AddOp) and add.parent is op.parent and add.out.type == op.out.type:
        bias = constants.array(add.y if add.x is op.out else add.x)
        shape = (channels, *[1] * _trailing_axes(op))
        if bias is not None and bias.size == channels and bias.shape[-len(shape) :] == shape:
            return Layer(op, weight, bias.ravel(), add)
    return Layer(op, weight, np.zeros(channels, np.float32))
