"""Medians and histograms."""

from xpir.dialects.core.attributes import BOOL, F32, I64, INT_ARRAY, STR
from xpir.dialects.core.fields import attribute, operand, optional, result
from xpir.dialects.core.op import PdOp, require
from xpir.dialects.core.shapes import axes_of, same_shape
from xpir.dialects.core.types import NUMBERS, Tensor
from xpir.dialects.pd_op.reduction import reduced_shape


class MiddleOp(PdOp):
    """`medians` holds the middle element's position among the flattened axes; with "avg", two."""

    x = operand(NUMBERS)
    axis = attribute(INT_ARRAY, ())
    keepdim = attribute(BOOL, True)
    mode = attribute(STR, "avg", choices=("avg", "min"))
    out = result()
    medians = result()

    def infer(self, x: Tensor) -> tuple[Tensor, Tensor]:
        require(len(set(axes_of(self.axis, x.rank))) == len(self.axis), "the axes must differ")
        shape = reduced_shape(x.shape, self.axis, self.keepdim)
        return x.with_shape(shape), Tensor((*shape, 2) if self.mode == "avg" else shape, "int64")


class MedianOp(MiddleOp):
    """The middle value, or NaN if there is one. Of two, `mode` takes the mean or the lower."""

    name = "pd_op.median"


class NanmedianOp(MiddleOp):
    """The `median` of the elements that are not NaN."""

    name = "pd_op.nanmedian"


class HistogramOp(PdOp):
    """The count or weight in equal bins from `min` to `max`; if those are equal, over all of it."""

    name = "pd_op.histogram"
    low_kernels = frozenset()
    input = operand(NUMBERS)
    weight = optional(operand(NUMBERS))
    bins = attribute(I64, 100)
    min = attribute(F32, 0.0)
    max = attribute(F32, 0.0)
    density = attribute(BOOL, False)
    out = result()

    def infer(self, input: Tensor, weight: Tensor | None) -> Tensor:
        require(self.bins > 0, "'bins' must be positive")
        require(self.min <= self.max, "'min' must not exceed 'max'")
        if weight:
            same_shape(input.shape, weight.shape)
        return Tensor((self.bins,), "float32" if weight or self.density else "int64")
