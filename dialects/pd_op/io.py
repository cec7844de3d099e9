"""A program's inputs and outputs."""

from xdsl.irdl import traits_def

from xpir.dialects.builtin import StructuralOp
from xpir.dialects.core.attributes import DTYPE, I32, I64S, INT_ARRAY, PLACE, STR
from xpir.dialects.core.fields import attribute, operand, result
from xpir.dialects.core.traits import Observable
from xpir.dialects.core.types import ANY, Shape, Tensor, from_paddle_shape

DECLARED_SHAPE = "declared_shape"
"""On an input whose file states sizes that Paddle does not enforce: those sizes."""
LOD_LEVEL = "lod_level"
"""On an input that a legacy file declares as nested sequences: their depth."""
LOD_OF = "lod_of"
"""On an output that has the sequences of an input whose offsets no op needs: that input's name."""
OFFSETS_SUFFIX = ".lod0"
"""The input `NAME.lod0` holds the offsets of the sequences among the rows of the input `NAME`."""
INNER_SUFFIX = ".lod1"
"""With two levels, `NAME.lod1` holds those instead, and `NAME.lod0` groups its sequences."""


class DataOp(StructuralOp):
    """An input. A size of -1 is dynamic."""

    name = "pd_op.data"
    traits = traits_def(Observable())
    input_name = attribute(STR, name="name")
    shape = attribute(INT_ARRAY)
    dtype = attribute(DTYPE, "float32")
    place = attribute(PLACE, "undefined")
    out = result()

    def infer(self) -> Tensor:
        return Tensor(from_paddle_shape(self.shape), self.dtype)

    @property
    def usual_shape(self) -> Shape:
        """The shape that the model's author had in mind."""
        declared = self.attributes.get(DECLARED_SHAPE)
        return from_paddle_shape(
            I64S.read(declared) if declared and I64S.holds(declared) else self.shape
        )


class FetchOp(StructuralOp):
    """An output. Outputs are ordered by `col`."""

    name = "pd_op.fetch"
    traits = traits_def(Observable())
    x = operand(ANY)
    output_name = attribute(STR, name="name")
    col = attribute(I32)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        return x
