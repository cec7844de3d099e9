"""The verifier skips ops that are like earlier ones, and no others."""

import pytest

import xpir

HEAD = """
%x = pd_op.data(name = "x", shape = [1, 1, 2, 3]) : tensor<1x1x2x3xf32>
%z = pd_op.data(name = "z", shape = [1, 1, 3, 2]) : tensor<1x1x3x2xf32>
%a = pd_op.full_int_array(value = [2, 3]) : tensor<2xi64>
%b = pd_op.full_int_array(value = [3, 2]) : tensor<2xi64>
%c = pd_op.assign(%a) : tensor<2xi64>
%d = pd_op.assign(%b) : tensor<2xi64>
%of_x = pd_op.shape(%x) : tensor<4xi32>
%of_z = pd_op.shape(%z) : tensor<4xi32>
%two = pd_op.full(shape = [1], value = 2.0) : tensor<1xf32>
%three = pd_op.full(shape = [1], value = 3.0) : tensor<1xf32>
"""


@pytest.mark.parametrize(
    ("op", "right", "wrong"),
    [
        ("pd_op.relu({}) : tensor<1x1x2x3xf32>", "%x", "%z"),
        ("pd_op.relu(%x) : tensor<1x1x2x3x{}>", "f32", "f16"),
        ("pd_op.transpose(%x, perm = {}) : tensor<1x1x3x2xf32>", "[0, 1, 3, 2]", "[0, 1, 2, 3]"),
        ("pd_op.reshape(%x, {}) : tensor<2x3xf32>", "%a", "%b"),
        ("pd_op.reshape(%x, {}) : tensor<2x3xf32>", "%c", "%d"),
        ("pd_op.reshape(%x, {}) : tensor<1x1x2x3xf32>", "%of_x", "%of_z"),
        ("pd_op.nearest_interp(%x, scale_tensor = {}) : tensor<1x1x4x6xf32>", "%two", "%three"),
    ],
)
def test_an_op_that_differs_from_a_valid_one_in_one_thing_is_checked(op, right, wrong):
    valid = f"{HEAD}%first = {op.format(right)}\n"
    xpir.parse(f"{valid}%second = {op.format(right)}")
    with pytest.raises(xpir.XpirError, match=f"^<text>:{valid.count(chr(10)) + 1}: .*it returns"):
        xpir.parse(f"{valid}%second = {op.format(wrong)}")
