from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.types import tensor_of
from xpir.lowering.legacy.mapping import maps
from xpir.lowering.legacy.translation import Translation, translates

maps(pd_op.MatmulOp, transpose_x="trans_x", transpose_y="trans_y")
maps(pd_op.BmmOp)
maps(pd_op.EinsumOp, x="Operands", inner_cache=None, xshape=None)


@translates("matmul")
def matmul(op: Translation) -> None:
    flags = {
        "transpose_x": op.attribute("transpose_X", False),
        "transpose_y": op.attribute("transpose_Y", False),
    }
    product = op(pd_op.MatmulOp, op.input("X"), op.input("Y"), **flags)
    alpha = op.attribute("alpha", 1.0)
    op.bind(product if alpha == 1 else op(pd_op.ScaleOp, product, alpha))


def _merge_axes(op: Translation, value: SSAValue, start: int, stop: int) -> SSAValue:
    return (
        op(pd_op.FlattenOp, value, start_axis=start, stop_axis=stop - 1)
        if stop - start > 1
        else value
    )


@translates("mul")
def mul(op: Translation) -> None:
    """Each operand is a matrix whose rows are its first `num_col_dims` axes."""
    x, y = op.input("X"), op.input("Y")
    x_rows, y_rows = op.attribute("x_num_col_dims", 1), op.attribute("y_num_col_dims", 1)
    y_rank = tensor_of(y).rank
    left = _merge_axes(op, x, x_rows, tensor_of(x).rank)
    right = _merge_axes(op, _merge_axes(op, y, y_rows, y_rank), 0, y_rows)
    product = op(pd_op.MatmulOp, left, right)
    if y_rank - y_rows > 1:
        product = op.reshape(product, [0] * x_rows + [op.size(y, n) for n in range(y_rows, y_rank)])
    op.bind(product)
