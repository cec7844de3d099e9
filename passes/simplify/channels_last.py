"""Turns NCHW convolutions, and the chains of ops that follow them, to NHWC.

Each turned op is followed by a transpose back, which its users look through if they turn too. So
the program is valid at every step, and only the transposes at a chain's edges stay alive.
"""

from dataclasses import dataclass, field
from typing import Any, TypeVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.op import PdOp, constant_value
from xpir.dialects.core.shapes import channels_last
from xpir.dialects.core.types import DYNAMIC, is_static, tensor_of
from xpir.passes.core.base import Parameters, Pass, Pattern, Rewriter, apply_patterns
from xpir.passes.simplify.dce import remove_dead_ops

OpT = TypeVar("OpT", bound=Operation)

_TO_NHWC, _TO_NCHW = (0, 2, 3, 1), (0, 3, 1, 2)

_Convolution = pd_op.ConvOp | pd_op.ConvTransposeOp
_WithFormat = (
    _Convolution | pd_op.Pool2dOp | pd_op.BatchNormOp | pd_op.GroupNormOp | pd_op.InterpolateOp
)


@dataclass
class _Images:
    turned: dict[SSAValue, SSAValue] = field(default_factory=dict[SSAValue, SSAValue])
    """For each transpose back to NCHW, what it transposes."""
    entering: dict[tuple[SSAValue, Block], SSAValue] = field(
        default_factory=dict[tuple[SSAValue, Block], SSAValue]
    )
    """The transposes to NHWC in each block, so that a value gets only one."""

    def nhwc(self, value: SSAValue, emit: Rewriter) -> SSAValue:
        """`value`, which broadcasts against an NCHW image, as it does against an NHWC one."""
        shape = tensor_of(value).shape
        if value in self.turned or all(size == 1 for size in shape):
            return self.turned.get(value, value)
        key = (value, emit.xdsl.insertion_point.block)
        if key not in self.entering:
            if missing := list(range(4 - len(shape))):
                value = emit(pd_op.UnsqueezeOp, value, missing)
            self.entering[key] = emit(pd_op.TransposeOp, value, perm=_TO_NHWC)
        return self.entering[key]

    def turn(self, op: PdOp, emit: Rewriter, *operands: Any, **changed: Any) -> list[SSAValue]:
        """The op's results, from a copy whose first operands and some attributes are others."""
        operands += tuple(op.arguments()[len(operands) :])
        image, *others = emit.op(type(op), *operands, **op.attribute_values() | changed).results
        back = emit(pd_op.TransposeOp, image, perm=_TO_NCHW)
        self.turned[back] = image
        return [back, *others]


class _Turning(Pattern[OpT]):
    def __init__(self, images: _Images) -> None:
        self.images = images


class TurnFormatted(_Turning[_WithFormat]):
    """A convolution starts a chain; the others only continue one."""

    def rewrite(self, op: _WithFormat, emit: Rewriter) -> list[SSAValue] | None:
        x = op.operands[0]
        if tensor_of(x).rank != 4 or channels_last(op.data_format):
            return None
        if not isinstance(op, _Convolution) and x not in self.images.turned:
            return None
        return self.images.turn(op, emit, self.images.nhwc(x, emit), data_format="NHWC")


class TurnPrelu(_Turning[pd_op.PreluOp]):
    def rewrite(self, op: pd_op.PreluOp, emit: Rewriter) -> list[SSAValue] | None:
        if op.x not in self.images.turned or op.mode == "element" or channels_last(op.data_format):
            return None
        return self.images.turn(op, emit, self.images.turned[op.x], data_format="NHWC")


class TurnUnary(_Turning[pd_op.UnaryOp | pd_op.CastOp]):
    def rewrite(self, op: pd_op.UnaryOp | pd_op.CastOp, emit: Rewriter) -> list[SSAValue] | None:
        image = self.images.turned.get(op.x)
        return None if image is None else self.images.turn(op, emit, image)


class TurnBroadcasting(_Turning[pd_op.BinaryOp | pd_op.WhereOp]):
    def rewrite(self, op: pd_op.BinaryOp | pd_op.WhereOp, emit: Rewriter) -> list[SSAValue] | None:
        if tensor_of(op.out).rank != 4 or self.images.turned.keys().isdisjoint(op.operands):
            return None
        return self.images.turn(op, emit, *(self.images.nhwc(x, emit) for x in op.operands))


class TurnConcat(_Turning[pd_op.ConcatOp]):
    def rewrite(self, op: pd_op.ConcatOp, emit: Rewriter) -> list[SSAValue] | None:
        parts, (axis,) = builtin.combined_values(op.x) or (), constant_value(op.axis) or (DYNAMIC,)
        if not is_static(axis) or self.images.turned.keys().isdisjoint(parts):
            return None
        parts = [self.images.nhwc(part, emit) for part in parts]
        return self.images.turn(op, emit, parts, _TO_NCHW[int(axis)])


class ReadTurnedShape(_Turning[pd_op.ShapeOp]):
    """Asking for its shape is no reason to transpose an image."""

    def rewrite(self, op: pd_op.ShapeOp, emit: Rewriter) -> SSAValue | None:
        if (image := self.images.turned.get(op.input)) is None:
            return None
        shape = emit(type(op), image)
        sizes = [emit(pd_op.SliceOp, shape, [axis], [axis + 1], axes=[0]) for axis in _TO_NCHW]
        return emit(pd_op.ConcatOp, sizes, 0)


@dataclass(frozen=True)
class ChannelsLastPass(Pass):
    """Runs convolutions and the ops between them in NHWC, with transposes only at the edges."""

    name = "channels-last"

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        images = _Images()
        patterns = (
            TurnFormatted,
            TurnPrelu,
            TurnUnary,
            TurnBroadcasting,
            TurnConcat,
            ReadTurnedShape,
        )
        apply_patterns(module, *(each(images) for each in patterns), once=True)
        remove_dead_ops(module, keep=builtin.ParameterOp)
