import numpy as np
import pytest

import xpir
from xpir.dialects.core.dtypes import DTYPES
from xpir.formats import inline_weights, mlir


def text(value, type="2x2xf32"):
    return f"""
    %w = pd_builtin.parameter(parameter_name = "w") {{value = {value}}} : tensor<{type}>
    pd_op.fetch(%w, name = "y", col = 0)"""


@pytest.mark.parametrize("shape", [(2, 3), (), (0, 2)])
@pytest.mark.parametrize("dtype", [name for name, each in DTYPES.items() if each.kind != "complex"])
def test_printed_weights_are_read_back_exactly(dtype, shape):
    array = np.asarray(np.random.default_rng(0).normal(size=shape) * 50).astype(DTYPES[dtype].numpy)
    if DTYPES[dtype].kind == "float" and shape == (2, 3):
        array[0] = [-np.inf, np.nan, 1e-7]
    b = xpir.Builder()
    b.output("y", b.parameter("w", array))
    program = b.program()
    printed = mlir.to_text(inline_weights.written_in(program.module, program.parameters))
    read = xpir.parse(printed)
    assert read.parameters["w"].tobytes() == array.tobytes()
    assert str(read) == str(program)


@pytest.mark.parametrize(
    ("value", "type", "wanted"),
    [
        ("0.5", "2xf32", [0.5, 0.5]),
        ("[1, -2]", "2xf16", [1, -2]),
        ("[true, false]", "2xi1", [1, 0]),
    ],
)
def test_written_weights(value, type, wanted):
    assert xpir.parse(text(value, type)).parameters["w"].tolist() == wanted


@pytest.mark.parametrize(
    ("value", "type"),
    [
        ("[1, 2]", "2x2xf32"),
        ("[[1], [2, 3]]", "2x2xf32"),
        ('"a"', "f32"),
        ("300", "i8"),
        ("1", "?xf32"),
    ],
)
def test_a_value_that_does_not_fit_is_refused(value, type):
    with pytest.raises(xpir.XpirError, match="'value' must be one number, or nested lists"):
        xpir.parse(text(value, type))


def test_a_huge_weight_is_refused():
    with pytest.raises(xpir.XpirError, match="the weights in the text have"):
        xpir.parse(text("0", "100000x100000xf32"))


def test_they_are_saved_like_any_other(tmp_path):
    xpir.parse(text("[[1, 2], [3, 4]]")).save(tmp_path / "m.json")
    assert xpir.load(tmp_path / "m.json").parameters["w"].tolist() == [[1, 2], [3, 4]]
