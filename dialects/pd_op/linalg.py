"""Matrix products."""

import re
import string
from collections.abc import Sequence

from xpir.dialects.attributes import BOOL, STR
from xpir.dialects.base import PdOp, require
from xpir.dialects.fields import attribute, operand, result, vector_operand
from xpir.dialects.rules import broadcast, same_dtype, same_shape
from xpir.dialects.types import NUMBERS, Shape, Tensor


def _transposed(shape: Shape, transpose: bool) -> Shape:
    return (*shape[:-2], shape[-1], shape[-2]) if transpose and len(shape) > 1 else shape


def _product_shape(left: Shape, right: Shape) -> Shape:
    require(left and right, "the operands must not be 0-d")
    same_shape(left[-1:], right[-2:][:1], rule="the contracted sizes must be equal")
    rows, columns = left[-2:-1], right[-2:][1:]
    return (*broadcast(left[:-2], right[:-2]), *rows, *columns)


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
        left, right = _transposed(x.shape, self.transpose_x), _transposed(y.shape, self.transpose_y)
        return Tensor(_product_shape(left, right), same_dtype(x, y))


class BmmOp(PdOp):
    """The products of two equally long batches of matrices."""

    name = "pd_op.bmm"
    x = operand(NUMBERS)
    y = operand(NUMBERS)
    out = result()

    def infer(self, x: Tensor, y: Tensor) -> Tensor:
        require(x.rank == y.rank == 3, "the operands must have rank 3")
        batch = same_shape(x.shape[:1], y.shape[:1], rule="the batch sizes must be equal")
        return Tensor((*batch, *_product_shape(x.shape[1:], y.shape[1:])), same_dtype(x, y))


class EinsumOp(PdOp):
    """A sum of products in Einstein's notation. The last two results are for its gradient."""

    name = "pd_op.einsum"
    x = vector_operand(NUMBERS)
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
