import numpy as np
import pytest

import xpir

X = np.arange(-11, 13).reshape(2, 3, 4)


def evaluate(formula, x):
    b = xpir.Builder()
    b.output("y", formula(b.input("x", [-1, 3, -1], x.dtype.name)))
    return xpir.Executor(b.program()).run({"x": x})[0]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
@pytest.mark.parametrize(
    "formula",
    [
        lambda x: 3 - x * 2 + -x,
        lambda x: x // 4 + x % 4 + x**2,
        lambda x: (x > 0) & ~(x >= 5) | (x <= -3) ^ (x < -7),
        lambda x: x[1],
        lambda x: x[-1, :, -2],
        lambda x: x[..., 1:],
        lambda x: x[None, 0, ..., None, ::2],
        lambda x: x[:, None, :-1],
    ],
)
def test_operators_and_indexing_are_numpys(formula, dtype):
    np.testing.assert_array_equal(
        evaluate(formula, X.astype(dtype)), formula(X.astype(dtype)), strict=True
    )


def test_dynamic_sizes_take_part_in_arithmetic():
    y = evaluate(lambda x: x.reshape([x.size(0, 1), 2, x.size(2) // 2])[: x.size(0) + 1], X)
    np.testing.assert_array_equal(y, X.reshape(6, 2, 2)[:3])


def test_a_number_takes_the_type_of_the_values_and_not_of_the_condition():
    y = evaluate(lambda x: (x > 0).where(0.1, x), X.astype("float64"))
    np.testing.assert_array_equal(y, np.where(X > 0, 0.1, X))


def test_pythons_if_cannot_test_a_tensor():
    with pytest.raises(xpir.XpirError, match="only at run time"):
        evaluate(lambda x: x if x > 0 else -x, X)
