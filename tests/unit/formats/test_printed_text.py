"""The text that Paddle prints for a PIR program."""

import numpy as np
import pytest
from support import ROOT

import xpir

TEXT = (ROOT / "tests/lit/tools/inputs/printed.txt").read_text()
WEIGHTED = """
(%0) = "builtin.parameter" () {parameter_name:"w",persistable:[true]} : () -> tensor<2xf32>
(%1) = "pd_op.relu" (%0) {} : (tensor<2xf32>) -> tensor<2xf32>
"""


@pytest.mark.parametrize("text", [TEXT, "\ufeff" + TEXT.replace("\n", "\r\n")], ids=["lf", "crlf"])
def test_it_runs(text):
    with pytest.warns(xpir.XpirWarning, match="six digits$"):
        program = xpir.parse(text)
    assert program.output_names == ["value_10"]
    assert xpir.Executor(program).run() == [2 * (1.5 + 1.5 * 2 + 10)]


def test_weights_are_made_up_unless_given():
    with pytest.warns(xpir.XpirWarning, match="made up"):
        first, second = (xpir.parse(WEIGHTED).parameters["w"] for _ in range(2))
    assert first.tolist() == second.tolist() and first.all()
    given = xpir.parse(WEIGHTED, {"w": np.array([-1, 4], np.float32)})
    assert xpir.Executor(given).run()[0].tolist() == [0, 4]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT.replace("(%7, %2)", "(%7, %99)"), ":20: %99 is not defined"),
        (TEXT[: TEXT.index("keepdim")], ":20: its attributes do not end"),
        (TEXT[: TEXT.index("} else")], "cut short inside a loop or a branch"),
        (TEXT.replace(" -> tensor<f32>", ""), ":20: pd_op.sum lacks a type"),
        (TEXT + TEXT, "a second program"),
    ],
    ids=range(5),
)
def test_damage_is_named(text, message):
    with pytest.raises(xpir.XpirError, match=message):
        xpir.parse(text)
