"""Gradients of factorizations that need a symmetric matrix, or whose vectors have a free phase."""

import numpy as np
import pytest
from gradient_cases import check

import xpir

INPUTS = """
%x = pd_op.data(name = "x", shape = [-1, 3, 3], dtype = f64)
%y = pd_op.data(name = "y", shape = [-1, 3, 3], dtype = f64)
%z = pd_op.complex(%x, %y)
%tall = pd_op.data(name = "tall", shape = [2, 4, 3], dtype = f64)
%wide = pd_op.transpose(%tall, perm = [0, 2, 1])
%symmetric = pd_op.matmul(%tall, %tall, transpose_x = true)
%conjugate = pd_op.conj(%z)
%hermitian = pd_op.matmul(%conjugate, %z, transpose_x = true)
"""
LOSS = """
%size = pd_op.abs(%out)
%loss = pd_op.sin(%size)
pd_op.fetch(%loss, name = "loss", col = 0)
"""


@pytest.mark.parametrize(
    ("line", "varied"),
    [
        ("%out = pd_op.cholesky(%symmetric)", "tall"),
        ("%out = pd_op.cholesky(%symmetric, upper = true)", "tall"),
        ("%out, %v = pd_op.eigvalsh(%symmetric)", "tall"),
        ("%out, %v = pd_op.eigvalsh(%hermitian, is_test = true)", "x y"),
        ("%w, %out = pd_op.eigh(%symmetric)", "tall"),
        ("%w, %out = pd_op.eigh(%hermitian)", "x y"),
        ("%w, %out = pd_op.eig(%x)", "x"),
        ("%w, %out = pd_op.eig(%z)", "x y"),
        ("%out, %s, %vh = pd_op.svd(%tall)", "tall"),
        ("%u, %s, %out = pd_op.svd(%wide)", "tall"),
        ("%u, %s, %vh = pd_op.svd(%z)\n%out = pd_op.matmul(%u, %vh)", "x y"),
    ],
)
def test_gradient_matches_finite_differences(line, varied):
    rng = np.random.default_rng(0)
    shapes = {"x": (2, 3, 3), "y": (2, 3, 3), "tall": (2, 4, 3)}
    feeds = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    check(xpir.parse(INPUTS + line + LOSS), feeds, varied.split(), rng)


def test_a_complete_tall_qr_has_no_gradient():
    program = xpir.parse(INPUTS + '%out, %r = pd_op.qr(%tall, mode = "complete")' + LOSS)
    derived = program.apply("append-backward{wrt=tall}")
    feeds = {"x": np.ones((1, 3, 3)), "y": np.ones((1, 3, 3)), "tall": np.ones((2, 4, 3))}
    with pytest.raises(xpir.XpirError, match="arbitrary"):
        xpir.Executor(derived).run(feeds)
