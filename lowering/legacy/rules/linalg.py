from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.core.types import tensor_of
from xpir.errors import XpirError
from xpir.lowering.legacy.mapping import maps
from xpir.lowering.legacy.translation import Translation, translates

maps(pd_op.MatmulOp, transpose_x="trans_x", transpose_y="trans_y")
for op_class in (pd_op.BmmOp, pd_op.DotOp, pd_op.MvOp, pd_op.FcOp, pd_op.BilinearOp, pd_op.KronOp):
    maps(op_class)
maps(pd_op.AddmmOp, alpha="Alpha", beta="Beta")
maps(pd_op.CrossOp, axis="dim")
maps(pd_op.TraceOp, x="Input")
maps(pd_op.InverseOp, x="Input", out="Output")
maps(pd_op.DetOp, x="Input")
maps(pd_op.EinsumOp, x="Operands", inner_cache=None, xshape=None)


def _transposable(op: Translation, value: SSAValue, axis: int) -> SSAValue:
    """The first `matmul` transposes a vector too: as a row on the left, a column on the right."""
    shape = tensor_of(value).shape
    return op(pd_op.UnsqueezeOp, value, [axis]) if len(shape) == 1 and shape != (1,) else value


@translates("matmul")
def matmul(op: Translation) -> None:
    if op.attribute("head_number", 1) != 1:
        raise XpirError("xpir does not support its 'head_number'; use the original model")
    flags = {
        "transpose_x": op.attribute("transpose_X", False),
        "transpose_y": op.attribute("transpose_Y", False),
    }
    x = _transposable(op, op.input("X"), 0) if flags["transpose_x"] else op.input("X")
    y = _transposable(op, op.input("Y"), 1) if flags["transpose_y"] else op.input("Y")
    product = op(pd_op.MatmulOp, x, y, **flags)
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


@translates("cos_sim")
def cosine_similarity(op: Translation) -> None:
    """Compares each row of `X` with that of `Y`, which may have just one."""
    x, y = (_merge_axes(op, v, 1, tensor_of(v).rank) for v in (op.input("X"), op.input("Y")))
    x_norm, y_norm = (op(pd_op.PNormOp, rows, keepdim=True) for rows in (x, y))
    products = op(pd_op.SumOp, op(pd_op.MultiplyOp, x, y), [1], keepdim=True)
    op.bind(op(pd_op.DivideOp, products, op(pd_op.MultiplyOp, x_norm, y_norm)))
    op.bind(x_norm, "XNorm")
    op.bind(y_norm, "YNorm")
