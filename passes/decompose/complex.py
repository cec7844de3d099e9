"""Decompositions of the ops between complex tensors and their parts."""

import math

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Ops
from xpir.dialects.core.types import COMPLEX
from xpir.passes.decompose.registry import decomposition


@decomposition(pd_op.RealOp, exact=True)
def real(x: Expr) -> Expr:
    return x.as_real()[..., 0]


@decomposition(pd_op.ImagOp, exact=True)
def imag(x: Expr) -> Expr:
    return x.as_real()[..., 1]


@decomposition(pd_op.ComplexOp, exact=True)
def from_parts(real: Expr, imag: Expr, *, ops: Ops) -> Expr:
    return ops.stack(ops.broadcast_tensors([real, imag]), axis=-1).as_complex()


@decomposition(pd_op.ConjOp, exact=True)
def conj(x: Expr) -> Expr:
    if x.dtype not in COMPLEX:
        return x
    parts = x.as_real()
    return (parts * x.ops.literal([1.0, -1.0], parts.dtype)).as_complex()


@decomposition(pd_op.AngleOp)
def angle(x: Expr) -> Expr:
    if x.dtype in COMPLEX:
        return x.imag().atan2(x.real())
    return x.isnan().where(x, (x < 0).astype(x.dtype) * math.pi)
