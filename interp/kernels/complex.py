import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array
from xpir.interp.registry import kernel


@kernel(pd_op.RealOp)
def real(x: Array) -> Array:
    return np.real(x)


@kernel(pd_op.ImagOp)
def imag(x: Array) -> Array:
    return np.imag(x)


@kernel(pd_op.AsRealOp, fresh=True)
def as_real(x: Array) -> Array:
    return np.stack([np.real(x), np.imag(x)], -1)


@kernel(pd_op.AsComplexOp, fresh=True)
def as_complex(x: Array) -> Array:
    return from_parts(*np.moveaxis(x, -1, 0))


@kernel(pd_op.ComplexOp, fresh=True)
def from_parts(real: Array, imag: Array) -> Array:
    """`real + 1j * imag` would turn the partner of an infinite part into NaN."""
    result = np.empty(np.broadcast(real, imag).shape, np.result_type(real, np.complex64))
    result.real, result.imag = real, imag
    return result


@kernel(pd_op.ConjOp, exact=True)
def conj(x: Array) -> Array:
    return x.conj() if np.iscomplexobj(x) else x
