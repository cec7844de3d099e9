"""Matrix products."""

from xpir.dialects.attributes import BOOL
from xpir.dialects.base import PdOp, require
from xpir.dialects.fields import attribute, operand, result
from xpir.dialects.rules import broadcast, same_dtype, same_shape
from xpir.dialects.types import NUMBERS, Shape, Tensor


def _transposed(shape: Shape, transpose: bool) -> Shape:
    return (*shape[:-2], shape[-1], shape[-2]) if transpose and len(shape) > 1 else shape


class MatmulOp(PdOp):
    """The matrix product, with numpy's rules for vectors and batches."""

    name = "pd_op.matmul"
    legacy_names = ("matmul_v2", "matmul", "mul")
    x = operand(NUMBERS)
    y = operand(NUMBERS)
    transpose_x = attribute(BOOL, False)
    transpose_y = attribute(BOOL, False)
    out = result()

    def infer(self, x: Tensor, y: Tensor) -> Tensor:
        require(x.rank and y.rank, "the operands must not be 0-d")
        left, right = _transposed(x.shape, self.transpose_x), _transposed(y.shape, self.transpose_y)
        same_shape(left[-1:], right[-2:][:1], rule="the contracted sizes must be equal")
        rows, columns = left[-2:-1], right[-2:][1:]
        return Tensor((*broadcast(left[:-2], right[:-2]), *rows, *columns), same_dtype(x, y))
