"""A length or an id that points outside its tensor stops the run."""

import numpy as np
import pytest

import xpir

INPUTS = """
%n = pd_op.data(name = "n", shape = [1], dtype = i64)
%one = pd_op.full(shape = [1], value = 1, dtype = i64)
%label = pd_op.full(shape = [1, 1], value = 1, dtype = i32)
%logits = pd_op.full(shape = [1, 1, 2], value = 0.0)
%joint = pd_op.full(shape = [1, 1, 2, 2], value = 0.0)
%square = pd_op.full(shape = [2, 2], value = 0.0)
"""


@pytest.mark.parametrize(
    ("call", "bad"),
    [
        ("warpctc(%logits, %label, %n, %one)", 2),
        ("warpctc(%logits, %label, %one, %n)", 2),
        ("warprnnt(%joint, %label, %n, %one)", 2),
        ("viterbi_decode(%logits, %square, %n)", 2),
        ("segment_pool(%logits, %n)", -1),
    ],
)
def test_it_is_refused(call, bad):
    text = f'{INPUTS}%a, %b = pd_op.{call}\npd_op.fetch(%a, name = "a", col = 0)'
    executor = xpir.Executor(xpir.parse(text))
    assert np.isfinite(executor.run({"n": np.array([1])})[0]).all()
    with pytest.raises(xpir.XpirError, match="out of bounds"):
        executor.run({"n": np.array([bad])})
