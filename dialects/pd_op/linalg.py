"""Matrix products and other linear algebra."""

import math
import re
import string
from collections.abc import Sequence
from functools import lru_cache, reduce
from itertools import zip_longest

from xpir.dialects.core.attributes import BOOL, F32, I32, STR
from xpir.dialects.core.fields import attribute, operand, optional, result, vector_operand
from xpir.dialects.core.op import PdOp, require
from xpir.dialects.core.shapes import (
    axes_of,
    axis_of,
    broadcast,
    require_offset,
    require_rank,
    same_dtype,
    same_shape,
)
from xpir.dialects.core.types import COMPLEX, FLOATS, INEXACT, NUMBERS, Shape, Tensor, is_static

FC_PADDING = 4
"""The unused rows and columns of an `fc` weight that Paddle has padded."""
FIRST_TRIPLE = 9
_FACTORS = NUMBERS | COMPLEX


def _transposed(shape: Shape, transpose: bool) -> Shape:
    return (*shape[:-2], shape[-1], shape[-2]) if transpose and len(shape) > 1 else shape


@lru_cache(maxsize=1024)
def _product_shape(left: Shape, right: Shape) -> Shape:
    require(left and right, "the operands must not be 0-d")
    same_shape(left[-1:], right[-2:][:1], rule="the contracted sizes must be equal")
    rows, columns = left[-2:-1], right[-2:][1:]
    return (*broadcast(left[:-2], right[:-2]), *rows, *columns)


class MatmulOp(PdOp):
    """The matrix product, with numpy's rules for vectors and batches."""

    name = "pd_op.matmul"
    legacy_names = ("matmul_v2", "matmul", "mul")
    x = operand(_FACTORS)
    y = operand(_FACTORS)
    transpose_x = attribute(BOOL, False)
    transpose_y = attribute(BOOL, False)
    out = result()

    def infer(self, x: Tensor, y: Tensor) -> Tensor:
        left, right = _transposed(x.shape, self.transpose_x), _transposed(y.shape, self.transpose_y)
        return Tensor(_product_shape(left, right), same_dtype(x, y))


class BmmOp(PdOp):
    """The products of two equally long batches of matrices."""

    name = "pd_op.bmm"
    x = operand(_FACTORS)
    y = operand(_FACTORS)
    out = result()

    def infer(self, x: Tensor, y: Tensor) -> Tensor:
        require(x.rank == y.rank == 3, "the operands must have rank 3")
        batch = same_shape(x.shape[:1], y.shape[:1], rule="the batch sizes must be equal")
        return Tensor((*batch, *_product_shape(x.shape[1:], y.shape[1:])), same_dtype(x, y))


class MultiDotOp(PdOp):
    """The product of several matrices, of which the first and the last may be vectors."""

    name = "pd_op.multi_dot"
    x = vector_operand(FLOATS)
    out = result()

    def infer(self, x: list[Tensor]) -> Tensor:
        require(len(x) > 1, "it needs two operands or more")
        for index, each in enumerate(x):
            require_rank(each, *((1, 2) if index in (0, len(x) - 1) else (2,)))
        return Tensor(reduce(_product_shape, (each.shape for each in x)), same_dtype(*x))


class EinsumOp(PdOp):
    """A sum of products in Einstein's notation. The last two results are for its gradient."""

    name = "pd_op.einsum"
    x = vector_operand(_FACTORS)
    equation = attribute(STR)
    out = result()
    inner_cache = result()
    xshape = result()

    def infer(self, x: list[Tensor]) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        terms, output = einsum_labels(self.equation, [tensor.rank for tensor in x])
        sizes: dict[str, Shape] = {}
        for term, tensor in zip(terms, x, strict=True):
            for label, size in zip(term, tensor.shape, strict=True):
                sizes[label] = broadcast(sizes.get(label, ()), (size,))
        return Tensor(tuple(sizes[label][0] for label in output), same_dtype(*x)), x, x


def einsum_labels(equation: str, ranks: Sequence[int]) -> tuple[list[str], str]:
    """A letter for each axis of each operand and of the result, with `...` spelled out."""
    left, arrow, output = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    require(len(terms) == len(ranks), "the equation must have a term for each operand")
    for term in (*terms, output):
        require(re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", term), f"'{term}' is not a valid term")
    if not arrow:
        output = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    spare = "".join(letter for letter in string.ascii_letters if letter not in equation)
    hidden = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    batch = spare[: max(0, *hidden)]
    terms = [t.replace("...", batch[len(batch) - n :]) for t, n in zip(terms, hidden, strict=True)]
    output = output.replace("...", batch)
    require(list(map(len, terms)) == list(ranks), "each term must have a label for each axis")
    require(set(output) <= set("".join(terms)), "the result's labels must occur in an operand")
    require(len(set(output)) == len(output), "the result's labels must differ")
    return terms, output


class DotOp(PdOp):
    """The inner products along the last axis."""

    name = "pd_op.dot"
    x = operand(_FACTORS)
    y = operand(_FACTORS)
    out = result()

    def infer(self, x: Tensor, y: Tensor) -> Tensor:
        require_rank(x, 1, 2)
        return Tensor(same_shape(x.shape, y.shape)[:-1], same_dtype(x, y))


class MvOp(PdOp):
    """The product of a matrix and a vector."""

    name = "pd_op.mv"
    low_kernels = frozenset()
    x = operand(FLOATS)
    vec = operand(FLOATS)
    out = result()

    def infer(self, x: Tensor, vec: Tensor) -> Tensor:
        require_rank(x, 2)
        require_rank(vec, 1, name="vec")
        return Tensor(_product_shape(x.shape, vec.shape), same_dtype(x, vec))


class AddProductOp(PdOp):
    input = operand(FLOATS)
    x = operand(FLOATS)
    y = operand(FLOATS)
    beta = attribute(F32, 1.0)
    alpha = attribute(F32, 1.0)
    out = result()

    def infer(self, input: Tensor, x: Tensor, y: Tensor) -> Tensor:
        require(x.rank == y.rank, "'x' and 'y' must have one rank")
        shape = _product_shape(x.shape, y.shape)
        same_shape(shape, broadcast(shape, input.shape), rule="'input' must fit the product")
        return Tensor(shape, same_dtype(input, x, y))


class AddmmOp(AddProductOp):
    """`beta * input + alpha * x @ y` for matrices."""

    name = "pd_op.addmm"

    def infer(self, input: Tensor, x: Tensor, y: Tensor) -> Tensor:
        require_rank(x, 2)
        return super().infer(input, x, y)


class BaddbmmOp(AddProductOp):
    """`beta * input + alpha * x @ y` for batches of matrices."""

    name = "pd_op.baddbmm"

    def infer(self, input: Tensor, x: Tensor, y: Tensor) -> Tensor:
        require(input.rank == x.rank == 3, "the operands must have rank 3")
        return super().infer(input, x, y)


class LinearV2Op(PdOp):
    """`input @ weight + bias`."""

    name = "pd_op.linear_v2"
    input = operand(FLOATS)
    weight = operand(FLOATS)
    bias = operand(FLOATS)
    transpose_weight = attribute(BOOL, False)
    out = result()

    def infer(self, input: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        require_rank(weight, 1, 2, name="weight")
        shape = _product_shape(input.shape, _transposed(weight.shape, self.transpose_weight))
        same_shape(shape, broadcast(shape, bias.shape), rule="'bias' must fit the product")
        return Tensor(shape, same_dtype(input, weight, bias))


class FcOp(PdOp):
    """`input @ w + bias`, where the first `in_num_col_dims` axes of `input` are its rows."""

    name = "pd_op.fc"
    low_kernels = frozenset({"float16"})
    input = operand(FLOATS)
    w = operand(FLOATS)
    bias = optional(operand(FLOATS))
    in_num_col_dims = attribute(I32, 1)
    activation_type = attribute(STR, "", choices=("", "relu"))
    padding_weights = attribute(BOOL, False)
    out = result()

    def infer(self, input: Tensor, w: Tensor, bias: Tensor | None) -> Tensor:
        require_rank(w, 2, name="w")
        split = self.in_num_col_dims
        require(0 < split < input.rank, "'in_num_col_dims' must leave 'input' rows and columns")
        matrix = tuple(size - FC_PADDING * self.padding_weights for size in w.shape)
        shape = _product_shape((*input.shape[:split], math.prod(input.shape[split:])), matrix)
        if bias:
            same_shape(matrix[1:], (math.prod(bias.shape),), rule="'bias' must fit the product")
        return Tensor(shape, same_dtype(input, w, bias))


class BilinearOp(PdOp):
    """`x @ weight[k] @ y + bias[k]` for each pair of rows and each `k`."""

    name = "pd_op.bilinear"
    legacy_names = ("bilinear_tensor_product",)
    low_kernels = frozenset()
    x = operand(FLOATS)
    y = operand(FLOATS)
    weight = operand(FLOATS)
    bias = optional(operand(FLOATS))
    out = result()

    def infer(self, x: Tensor, y: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        require(
            (x.rank, y.rank, weight.rank) == (2, 2, 3), "it takes two matrices and a 3-d weight"
        )
        same_shape(weight.shape[1:], (x.shape[1], y.shape[1]), rule="'weight' must fit 'x' and 'y'")
        if bias:
            same_shape(
                bias.shape, (1, weight.shape[0]), rule="'bias' must be a row that fits 'weight'"
            )
        rows = same_shape(x.shape[:1], y.shape[:1], rule="the batch sizes must be equal")
        return Tensor((*rows, weight.shape[0]), same_dtype(x, y, weight, bias))


class CrossOp(PdOp):
    """The cross product along an axis of size 3; axis 9 means the first such axis."""

    name = "pd_op.cross"
    x = operand(_FACTORS)
    y = operand(_FACTORS)
    axis = attribute(I32, FIRST_TRIPLE)
    out = result()

    def infer(self, x: Tensor, y: Tensor) -> Tensor:
        shape = sizes = same_shape(x.shape, y.shape)
        if self.axis != FIRST_TRIPLE:
            sizes = shape[axis_of(self.axis, x.rank) :][:1]
        require(3 in sizes or not is_static(*sizes), "the axis must have size 3")
        return Tensor(shape, same_dtype(x, y))


class KronOp(PdOp):
    """The Kronecker product."""

    name = "pd_op.kron"
    x = operand(_FACTORS)
    y = operand(_FACTORS)
    out = result()

    def infer(self, x: Tensor, y: Tensor) -> Tensor:
        pairs = zip_longest(x.shape[::-1], y.shape[::-1], fillvalue=1)
        return Tensor(tuple(a * b for a, b in pairs)[::-1], same_dtype(x, y))


class TraceOp(PdOp):
    """The sum of a diagonal."""

    name = "pd_op.trace"
    x = operand(_FACTORS)
    offset = attribute(I32, 0)
    axis1 = attribute(I32, 0)
    axis2 = attribute(I32, 1)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        require_offset(self.offset)
        axes = set(axes_of((self.axis1, self.axis2), x.rank))
        require(len(axes) == 2, "it needs two different axes")
        return x.with_shape(size for axis, size in enumerate(x.shape) if axis not in axes)


def matrix_sizes(x: Tensor) -> tuple[int, int]:
    require(x.rank >= 2, "the operands must hold matrices")
    return x.shape[-2], x.shape[-1]


def square_size(x: Tensor) -> int:
    rows, columns = matrix_sizes(x)
    return same_shape((rows,), (columns,), rule="'x' must hold square matrices")[0]


class InverseOp(PdOp):
    """The inverse of each matrix."""

    name = "pd_op.inverse"
    low_kernels = frozenset()
    x = operand(INEXACT)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        square_size(x)
        return x


class DetOp(PdOp):
    """The determinant of each matrix."""

    name = "pd_op.det"
    legacy_names = ("determinant",)
    low_kernels = frozenset({"float16"})
    x = operand(INEXACT)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        square_size(x)
        return x.with_shape(x.shape[:-2])
