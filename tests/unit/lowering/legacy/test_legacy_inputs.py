"""What a legacy program's inputs are, where the file does not say it plainly."""

import numpy as np
import pytest

import xpir
from xpir.formats.program_desc import LegacyBlock, LegacyOp, LegacyProgram, Variable, parse_binary
from xpir.lowering.legacy.importer import translate


def program(variables, ops, **weights):
    block = LegacyBlock({variable.name: variable for variable in variables}, ops)
    return xpir.Program(translate(LegacyProgram([block]), {}), weights)


def fetch(name):
    return LegacyOp("fetch", {"X": [name]}, {}, {"col": 0})


@pytest.mark.parametrize(
    ("type", "slot", "attributes"),
    [
        ("fill_constant", "ShapeTensor", {"value": 1.0}),
        ("uniform_random", "ShapeTensor", {}),
        ("gaussian_random", "ShapeTensor", {}),
        ("empty", "ShapeTensor", {}),
    ],
)
def test_a_shape_may_be_an_input_whose_size_paddle_does_not_check(type, slot, attributes):
    variables = [Variable("size", dtype="int32", shape=(2,)), Variable("y", shape=(-1, -1))]
    ops = [
        LegacyOp("feed", {}, {"Out": ["size"]}, {"col": 0}),
        LegacyOp(type, {slot: ["size"]}, {"Out": ["y"]}, attributes | {"dtype": 5}),
        fetch("y"),
    ]
    (y,) = xpir.Executor(program(variables, ops)).run({"size": np.array([3, 5], np.int32)})
    assert y.shape == (3, 5)


def test_without_feed_ops_the_inputs_are_the_variables_that_nothing_writes():
    variables = [Variable(name, shape=(-1, 2)) for name in ("x", "unused", "label", "h", "y")]
    variables.append(Variable("w", shape=(2,), persistable=True))
    ops = [
        LegacyOp("elementwise_mul", {"X": ["x"], "Y": ["w"]}, {"Out": ["h"]}, {}),
        LegacyOp("elementwise_sub", {"X": ["h"], "Y": ["label"]}, {"Out": ["y"]}, {}),
        fetch("y"),
    ]
    loaded = program(variables, ops, w=np.array([2, 3], np.float32))
    assert list(loaded.input_names) == ["x", "label"]
    ones = np.ones((1, 2), np.float32)
    assert xpir.Executor(loaded).run({"x": ones, "label": ones})[0].tolist() == [[1, 2]]


def test_a_program_from_before_february_2018_is_told_as_such():
    def field(number, data):
        return bytes([number << 3 | 2, len(data)]) + data

    float32_tensor = field(1, b"\x08\x05\x10\x02")
    variable = field(1, b"x") + b"\x10\x01" + field(4, float32_tensor)  # its type is the number 1
    with pytest.raises(xpir.XpirError, match="of Paddle Fluid before February 2018"):
        parse_binary(field(1, b"\x08\x00\x10\x00" + field(3, variable)), "__model__")
