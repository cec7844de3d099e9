"""Ops between complex tensors and their parts."""

from xpir.dialects.core.fields import operand, result
from xpir.dialects.core.op import PdOp, require
from xpir.dialects.core.shapes import broadcast, same_dtype
from xpir.dialects.core.types import ANY, COMPLEX, DYNAMIC, PARTS, Tensor, complex_of, part_of


class PartOp(PdOp):
    low_kernels = frozenset()
    x = operand(COMPLEX)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        return x.with_dtype(part_of(x.dtype))


class RealOp(PartOp):
    """The real part."""

    name = "pd_op.real"


class ImagOp(PartOp):
    """The imaginary part."""

    name = "pd_op.imag"


class AngleOp(PartOp):
    """The argument in radians, which for a real number is 0 or pi."""

    name = "pd_op.angle"
    x = operand(COMPLEX | PARTS)


class AsRealOp(PartOp):
    """The real and the imaginary part, along a new last axis."""

    name = "pd_op.as_real"

    def infer(self, x: Tensor) -> Tensor:
        return super().infer(x).with_shape((*x.shape, 2))


class AsComplexOp(PdOp):
    """Complex numbers from the pairs along the last axis."""

    name = "pd_op.as_complex"
    low_kernels = frozenset()
    x = operand(PARTS)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        require(x.rank and x.shape[-1] in (2, DYNAMIC), "the last axis must have size 2")
        return Tensor(x.shape[:-1], complex_of(x.dtype))


class ComplexOp(PdOp):
    """`real + 1j * imag`."""

    name = "pd_op.complex"
    low_kernels = frozenset()
    real = operand(PARTS)
    imag = operand(PARTS)
    out = result()

    def infer(self, real: Tensor, imag: Tensor) -> Tensor:
        return Tensor(broadcast(real.shape, imag.shape), complex_of(same_dtype(real, imag)))


class ConjOp(PdOp):
    """The complex conjugate. A real tensor is its own."""

    name = "pd_op.conj"
    x = operand(ANY)
    out = result()

    def infer(self, x: Tensor) -> Tensor:
        return x
