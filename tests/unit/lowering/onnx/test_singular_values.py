"""ONNX Runtime gives LAPACK's singular values."""

import numpy as np
import onnxruntime
import pytest

import xpir


def exported(lines, shape, path):
    data = f'%x = pd_op.data(name = "x", shape = {list(shape)})'
    xpir.parse(f'{data}\n{lines}\npd_op.fetch(%s, name = "s", col = 0)').save(path)
    return onnxruntime.InferenceSession(path)


@pytest.mark.parametrize("shape", [(1, 1), (2, 5, 3), (3, 8), (40, 41)])
@pytest.mark.parametrize("is_static", [True, False])
def test_singular_values(shape, is_static, tmp_path):
    declared = shape if is_static else [-1] * len(shape)
    session = exported("%s = pd_op.svdvals(%x)", declared, tmp_path / "m.onnx")
    drawn = np.random.default_rng(0).normal(size=shape)
    for x in (drawn, drawn * 1e30, np.ones(shape), np.zeros(shape)):
        expected = np.linalg.svdvals(x)
        (actual,) = session.run(None, {"x": x.astype(np.float32)})
        np.testing.assert_allclose(actual, expected, atol=2e-5 * expected.max())


def test_the_vectors_are_refused(tmp_path):
    with pytest.raises(xpir.XpirError, match="not the vectors"):
        exported("%s, %values, %vh = pd_op.svd(%x)", (2, 2), tmp_path / "m.onnx")
