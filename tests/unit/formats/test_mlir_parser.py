"""The parser's shortcuts give what its long way does."""

import re

import pytest

from xpir import XpirError
from xpir.formats import mlir
from xpir.formats.mlir_parser import TextParser

TEXT = """
%x = pd_op.data(name = "x", shape = [2, 2]) : tensor<2x2xf32> loc(unknown)
%y = pd_op.relu(%x) : tensor<2x2xf32> loc("y = /a/relu")
%0 = pd_op.relu(%y) : tensor<2x2xf32> loc("z = /b/relu"("net.py":3:0))
%1 = pd_op.matmul(%x, %y, transpose_y = true) : tensor<2x2xf32> loc(unknown)
%2 = pd_op.matmul(%1, %0, transpose_y = true) : tensor<2x2xf32> loc("\\22é")
%3 = pd_op.matmul(%1, %0) : tensor<2x2xf32> loc(unknown)
%4 = pd_op.subtract(y = %x, x = %x) : tensor<2x2xf32> loc(unknown)
%5 = pd_op.subtract(y = %x, x = %y) : tensor<2x2xf32> loc(unknown)
%w_1 = pd_op.subtract(y = %2, x = %3) : tensor<2x2xf32> loc(unknown)
%a = pd_builtin.parameter(parameter_name = "a") : tensor<2x2xf32> loc(unknown)
%b = pd_builtin.parameter(parameter_name = "b %a") : tensor<2x2xf32> loc(unknown)
%c = pd_builtin.parameter(parameter_name = "c", trainable = false) : tensor<2x2xf32> loc(unknown)
%wide = pd_op.data(name = "wide", shape = [-1, 2]) : tensor<?x2xf32> loc(unknown)
%6, %7, %8 = pd_op.layer_norm(%b) : tensor<?x2xf32> loc("m"("C:\\\\é.py":3:0))
%9, %mean, %11 = pd_op.layer_norm(%wide) : tensor<?x2xf32> loc("n"("C:\\\\é.py":3:0))
"""


def reprinted(text):
    return mlir.to_text(mlir.parse(text, "text"), generic=True, locations=True)


def test_repeated_lines_read_as_they_do_alone(monkeypatch):
    quick = reprinted(TEXT)
    for pattern in ("_PLAIN_OP", "_LOCATION"):
        monkeypatch.setattr(TextParser, pattern, re.compile("(?!)"))
    assert quick == reprinted(TEXT)


@pytest.mark.parametrize(
    ("result", "operand", "message"),
    [
        ("%y", "%x", "%y is already defined"),
        ("%new", "%none", "%none is not defined"),
        ("%new, %more", "%x", "has 1 results, but was given 2"),
    ],
)
def test_a_repeated_line_has_its_names_checked(result, operand, message):
    line = f"{result} = pd_op.relu({operand}) : tensor<2x2xf32> loc(unknown)"
    with pytest.raises(XpirError, match=f"text:17:.*{message}"):
        mlir.parse(TEXT + line, "text")


@pytest.mark.parametrize(
    ("constant", "message"),
    [
        ('"pd_op.full_int_array"() : () -> tensor<2xi64>', "needs its attribute 'value'"),
        ('"pd_op.full_int_array"() <{value = "2"}> : () -> tensor<2xi64>', "must be i64"),
        ("pd_op.full(shape = [99999, 99999], value = 1, dtype = i64) : tensor<1xi64>", "returns"),
    ],
)
def test_no_type_is_inferred_from_a_broken_constant(constant, message):
    with pytest.raises(XpirError, match=f"text:17: .*{message}"):
        mlir.parse(f"{TEXT}%shape = {constant}\n%new = pd_op.reshape(%x, %shape)", "text")
