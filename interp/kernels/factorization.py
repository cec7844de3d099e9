"""LAPACK's factorizations and solvers. scipy is slow to import, so each use of it does that."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import Array, Tensor
from xpir.interp.registry import kernel


@kernel(pd_op.CholeskyOp, fresh=True)
def cholesky(x: Array, *, upper: bool) -> Array:
    return np.linalg.cholesky(x, upper=upper)


@kernel(pd_op.QrOp, fresh=True)
def qr(x: Array, *, mode: Any) -> tuple[Array, ...]:
    if mode == "r":
        return np.empty(0, x.dtype), np.asarray(np.linalg.qr(x, "r"))
    return tuple(np.linalg.qr(x, mode))


def _each_matrix(op: PdOp, function: Callable[[Array], Any], x: Array) -> tuple[Array, ...]:
    """For scipy, which keeps float32 as Paddle does. numpy widens it, and so picks other signs."""
    types: Any = op.infer(Tensor(x.shape, x.dtype.name))
    results = tuple(np.zeros(type.shape, type.dtype) for type in types)
    for index in np.ndindex(x.shape[:-2]) if x.size else ():
        for whole, part in zip(results, function(x[index]), strict=True):
            whole[index] = part
    return results


@kernel(pd_op.SvdOp, fresh=True)
def svd(x: Array, *, op: pd_op.SvdOp) -> tuple[Array, ...]:
    from scipy import linalg

    return _each_matrix(op, partial(linalg.svd, full_matrices=op.full_matrices), x)


@kernel(pd_op.SvdvalsOp, fresh=True)
def svdvals(x: Array) -> Array:
    return np.linalg.svdvals(x)


@kernel(pd_op.EigOp, fresh=True)
def eig(x: Array, *, op: pd_op.EigOp) -> tuple[Array, ...]:
    from scipy import linalg

    return _each_matrix(op, linalg.eig, x)


@kernel(pd_op.EighOp, fresh=True)
def eigh(x: Array, *, op: pd_op.EighOp) -> tuple[Array, ...]:
    from scipy import linalg

    return _each_matrix(op, partial(linalg.eigh, lower=op.uplo == "L", driver="evd"), x)


@kernel(pd_op.SlogdetV2Op, fresh=True)
def slogdet(x: Array) -> tuple[Array, ...]:
    return tuple(map(np.asarray, np.linalg.slogdet(x)))


@kernel(pd_op.LuOp, fresh=True)
def lu(x: Array, *, pivot: bool) -> tuple[Array, Array, Array]:
    from scipy.linalg import get_lapack_funcs

    batch, steps, out = x.shape[:-2], min(x.shape[-2:]), x.copy()
    pivots = np.tile(np.arange(steps, dtype=np.int32), (*batch, 1))
    if pivot and x.size:
        factorize: Any = get_lapack_funcs("getrf", (x,))
        for index in np.ndindex(batch):
            out[index], pivots[index], _ = factorize(x[index])
    else:
        for step in range(steps):  # LAPACK always pivots
            top, below = out[..., step : step + 1, step:], out[..., step + 1 :, step:]
            below[..., :1] /= np.where(top[..., :1], top[..., :1], 1)
            below[..., 1:] -= below[..., :1] * top[..., 1:]
    nonzero = np.logical_and.accumulate(np.linalg.diagonal(out) != 0, axis=-1).sum(-1)
    return out, pivots + 1, np.where(nonzero < steps, nonzero + 1, 0).astype(np.int32)


@kernel(pd_op.SolveOp, fresh=True)
def solve(x: Array, y: Array) -> Array:
    if y.shape == x.shape[:-1]:
        return np.linalg.solve(x, y[..., None])[..., 0]
    return np.linalg.solve(x, y)


@kernel(pd_op.TriangularSolveOp, fresh=True)
def triangular_solve(
    x: Array, y: Array, *, upper: bool, transpose: bool, unitriangular: bool
) -> Array:
    from scipy.linalg import get_blas_funcs

    if x.shape[-2:] != y.shape[-2:-1] * 2:
        raise ValueError("each equation needs a right side")
    batch = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    x, y = (np.broadcast_to(each, (*batch, *each.shape[-2:])) for each in (x, y))
    out = np.empty(y.shape, y.dtype)
    substitute: Any = get_blas_funcs("trsm", (x,))
    options = {"lower": not upper, "trans_a": transpose, "diag": unitriangular}
    for index in np.ndindex(batch) if out.size else ():
        out[index] = substitute(1, x[index], y[index], **options)
    return out


@kernel(pd_op.LstsqOp, fresh=True)
def lstsq(x: Array, y: Array, rcond: float, *, driver: str) -> tuple[Array, ...]:
    from scipy import linalg

    batch, (rows, unknowns), nothing = x.shape[:-2], x.shape[-2:], np.empty(0, x.dtype)
    solution = np.zeros((*batch, unknowns, y.shape[-1]), x.dtype)
    ranks, values = np.zeros(batch, np.int32), np.zeros((*batch, min(rows, unknowns)), x.dtype)
    # scipy lacks "gels", which is "gelsy" on a matrix of full rank.
    cutoff, routine = (0, "gelsy") if driver == "gels" else (rcond, driver)
    for index in np.ndindex(batch) if x.size else ():
        found: Any = linalg.lstsq(x[index], y[index], cutoff, lapack_driver=routine)
        solution[index], ranks[index] = found[0], found[2]
        if routine != "gelsy":
            values[index] = found[3]
    has_residuals = driver == "gels" or (driver != "gelsy" and (ranks == unknowns).all())
    residuals = (
        np.square(x @ solution - y).sum(-2) if rows > unknowns and has_residuals else nothing
    )
    return (
        solution,
        residuals,
        np.empty(0, np.int32) if driver == "gels" else ranks,
        nothing.copy() if routine == "gelsy" else values,
    )
