import re

import numpy as np
import pytest
from support import run

import xpir

LINEAR = """
%x = pd_op.data(name = "x", shape = [-1, 2])
%w = pd_builtin.parameter(parameter_name = "w") : tensor<2x2xf32>
%h = pd_op.matmul(%x, %w)
%y = pd_op.relu(%h)
pd_op.fetch(%y, name = "y", col = 0)
"""
X = np.float32([[1, -2]])


def linear(passes=""):
    return xpir.Executor(xpir.parse(LINEAR, {"w": np.eye(2, dtype=np.float32)}).apply(passes))


def test_op_stats_for_all_runs_one_run_and_a_block():
    executor, other = linear("auto-cast"), linear()
    executor.run({"x": X})
    with xpir.collect_op_stats() as block:
        executor.run({"x": X})
        other.run({"x": X})
    executor.run({"x": X})
    assert executor.op_stats["pd_op.matmul"] == {"float16": 3}
    assert executor.last_op_stats["pd_op.cast"] == {"float32": 2, "float16": 1}
    assert block["pd_op.matmul"] == {"float16": 1, "float32": 1}
    assert executor.op_stats["pd_op.conv2d"]["float16"] == 0


def test_kernels_in_a_loop_count_each_time():
    with xpir.collect_op_stats() as stats:
        (count,) = run(
            """
            %limit = pd_op.data(name = "limit", shape = [], dtype = i64)
            %zero = pd_op.full(shape = [], value = 0, dtype = i64)
            %go = pd_op.less_than(%zero, %limit)
            %count = pd_op.while(%go, %zero) body {
            ^bb0(%i: tensor<i64>):
              %one = pd_op.full(shape = [], value = 1, dtype = i64)
              %next = pd_op.add(%i, %one)
              %again = pd_op.less_than(%next, %limit)
              pd_op.yield(%again, %next)
            }
            pd_op.fetch(%count, name = "count", col = 0)
            """,
            limit=5,
        )
    assert (count, stats["pd_op.add"]["int64"], stats["pd_op.full"]["int64"]) == (5, 5, 6)


def test_no_buffer_is_overwritten_while_a_view_or_a_feed_needs_it():
    x = np.float32([-1, 2])
    view, squared, doubled = run(
        """
        %x = pd_op.data(name = "x", shape = [2])
        %sum = pd_op.add(%x, %x)
        %view = pd_op.assign(%sum)
        %squared = pd_op.square(%sum)
        %positive = pd_op.relu(%x)
        %doubled = pd_op.add(%positive, %positive)
        pd_op.fetch(%view, name = "view", col = 0)
        pd_op.fetch(%squared, name = "squared", col = 1)
        pd_op.fetch(%doubled, name = "doubled", col = 2)
        """,
        x=x,
    )
    assert [a.tolist() for a in (x, view, squared, doubled)] == [[-1, 2], [-2, 4], [4, 16], [0, 4]]


def test_a_dead_operand_is_not_reused_for_a_larger_result():
    (y,) = run(
        """
        %a = pd_op.data(name = "a", shape = [-1])
        %b = pd_op.data(name = "b", shape = [-1])
        %small = pd_op.relu(%a)
        %y = pd_op.add(%small, %b)
        pd_op.fetch(%y, name = "y", col = 0)
        """,
        a=[1.0],
        b=[1.0, 2.0],
    )
    assert y.tolist() == [2, 3]


def test_a_fed_filter_that_changes_in_place_is_packed_again():
    executor = xpir.Executor(
        xpir.parse("""
        %w = pd_op.data(name = "w", shape = [1, 1, 2, 2])
        %y = pd_op.conv2d(%w, %w)
        pd_op.fetch(%y, name = "y", col = 0)
        """)
    )
    w = np.ones((1, 1, 2, 2), np.float32)
    assert executor.run({"w": w})[0].item() == 4
    w *= 2
    assert executor.run({"w": w})[0].item() == 16


def test_state_carries_over_within_one_executor_only():
    program = xpir.parse(
        """
        %x = pd_op.data(name = "x", shape = [1])
        %last = pd_builtin.parameter(parameter_name = "last") : tensor<1xf32>
        pd_builtin.set_parameter(%x, parameter_name = "last")
        pd_op.fetch(%last, name = "y", col = 0)
        """,
        {"last": np.zeros(1, np.float32)},
    )
    executor, x = xpir.Executor(program), np.float32([7])
    assert executor.run({"x": x}) == [0]
    x[0] = 8
    assert executor.run({"x": x}) == [7]
    assert executor.parameters["last"] == 8
    assert xpir.Executor(program).run({"x": x}) == [0]


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({"xx": X}, "no input 'xx' (did you mean 'x'?); the program takes 'x' tensor<?x2xf32>"),
        ({}, "the input 'x' is not given"),
        ({"x": X.astype("float64")}, "is float64, but the program takes float32"),
        ({"x": X.T}, "has the shape [2, 1], but the program takes [?, 2]"),
    ],
)
def test_bad_feeds(feeds, message):
    with pytest.raises(xpir.XpirError, match=re.escape(message)):
        linear().run(feeds)


def test_a_fault_at_run_time_names_the_op_its_place_and_the_real_shapes():
    text = LINEAR.replace("[-1, 2]", "[-1, -1]").replace("%w)", '%w) loc("net.py":9:0)')
    message = "pd_op.matmul (at net.py:9): the contracted sizes must be equal; "
    message += "its operands are (tensor<1x3xf32>"
    with pytest.raises(xpir.XpirError, match=re.escape(message)):
        run(text, {"w": np.eye(2, dtype=np.float32)}, x=np.ones((1, 3), np.float32))


def test_a_python_integer_that_the_input_cannot_hold_is_refused():
    text = """
        %x = pd_op.data(name = "x", shape = [2], dtype = ui8)
        pd_op.fetch(%x, name = "y", col = 0)"""
    assert run(text, x=[0, 255])[0].tolist() == [0, 255]
    with pytest.raises(xpir.XpirError, match="a number that uint8 cannot"):
        run(text, x=[0, 256])
