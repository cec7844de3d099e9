"""The gradient of a loop that looks at the array it appends to."""

import numpy as np
import pytest

import xpir

LOOP = """
%n = pd_op.data(name = "n", shape = [1], dtype = i64)
%x = pd_op.data(name = "x", shape = [1])
%zero = pd_op.full(shape = [1], value = 0, dtype = i64)
%end = pd_op.full_int_array(value = [-1])
%empty = pd_op.create_array(dtype = f32)
%first = pd_op.array_write_(%empty, %x, %zero)
%go = pd_op.less_than(%zero, %n)
%count, %all = pd_op.while(%go, %zero, %first) body {
^bb0(%i: tensor<1xi64>, %so_far: !pd_op.array<tensor<1xf32>>):
  %previous = READ
  %item = pd_op.sin(%previous)
  %length = pd_op.array_length(%so_far)
  %longer = pd_op.array_write_(%so_far, %item, %length)
  %next = pd_op.increment(%i)
  %again = pd_op.less_than(%next, %n)
  pd_op.yield(%again, %next, %longer)
}
%y, %sizes = pd_op.array_to_tensor(%all)
pd_op.fetch(%y, name = "y", col = 0)"""


@pytest.mark.parametrize(
    "read", ["pd_op.array_read(%so_far, %i)", "pd_op.slice_array_dense(%so_far, %end)"]
)
def test_its_cost_grows_as_the_trips_do(read):
    function = xpir.Function(xpir.parse(LOOP.replace("READ", read)), wrt=["x"])

    def kernel_calls(trips):
        with xpir.collect_op_stats() as stats:
            (y,), backward = function.vjp({"n": [trips], "x": [1.0]})
            gradient = backward(np.ones_like(y))["x"]
        np.testing.assert_allclose(gradient, 1 + np.cumprod(np.cos(y[:-1])).sum(), rtol=1e-5)
        return sum(calls.total() for calls in stats.values())

    assert kernel_calls(50) <= 10 * kernel_calls(5)
