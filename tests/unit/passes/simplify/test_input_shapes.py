import numpy as np
import pytest

import xpir
from xpir.dialects.analysis.queries import outputs

LOOP = """
%x = pd_op.data(name = "x", shape = [2, 3])
%go = pd_op.data(name = "go", shape = [], dtype = i1)
%axis = pd_op.full(shape = [1], value = 1, dtype = i32)
%grown, %kept = pd_op.while(%go, %x, %x) body {
^bb0(%a: tensor<2x?xf32>, %b: tensor<2x3xf32>):
  %parts = pd_builtin.combine(%a, %b)
  %longer = pd_op.concat(%parts, %axis)
  %stop = pd_op.logical_not(%go)
  pd_op.yield(%stop, %longer, %b)
}
pd_op.fetch(%grown, name = "grown", col = 0)
pd_op.fetch(%kept, name = "kept", col = 1)
"""

BRANCH = """
%x = pd_op.data(name = "x", shape = [-1])
%count = pd_op.numel(%x)
%four = pd_op.full(shape = [], value = 4, dtype = i64)
%square = pd_op.full_int_array(value = [2, 2])
%row = pd_op.full_int_array(value = [1, -1])
%fits = pd_op.equal(%count, %four)
%y = pd_op.if(%fits) then {
  %a = pd_op.reshape(%x, %square)
  pd_op.yield(%a)
} otherwise {
  %b = pd_op.reshape(%x, %row)
  pd_op.yield(%b)
}
pd_op.fetch(%y, name = "y", col = 0)
"""


def with_shapes(text, shapes):
    return xpir.parse(text).apply(f'set-input-shapes{{shapes="{shapes}"}}')


def output_types(program):
    return [str(value.type) for _, value in outputs(program.module)]


@pytest.mark.parametrize(
    ("shape", "grown", "kept"),
    [("5x4", "5x?", "5x4"), ("?x4", "?x?", "?x4"), ("5x-1", "5x?", "5x?")],
)
def test_a_loop_takes_the_new_sizes(shape, grown, kept):
    program = with_shapes(LOOP, f"x={shape} go=")
    assert output_types(program) == [f"tensor<{grown}xf32>", f"tensor<{kept}xf32>"]
    results = xpir.Executor(program).run({"x": np.ones((5, 4), "float32"), "go": np.array(True)})
    assert [result.shape for result in results] == [(5, 8), (5, 4)]


@pytest.mark.parametrize(("size", "shape"), [("4", "2x2"), ("5", "1x5"), ("?", "?x?")])
def test_a_branch_that_the_sizes_rule_out_need_not_fit(size, shape):
    assert output_types(with_shapes(BRANCH, f"x={size}")) == [f"tensor<{shape}xf32>"]


def test_a_branch_that_the_first_trip_skips_need_not_fit_it():
    program = xpir.parse("""
        %x = pd_op.data(name = "x", shape = [2])
        %go = pd_op.data(name = "go", shape = [], dtype = i1)
        %four = pd_op.full_int_array(value = [4])
        %twice = pd_op.full_int_array(value = [2])
        %y = pd_op.while(%go, %x) body {
        ^bb0(%a: tensor<?xf32>):
          %stop = pd_op.logical_not(%go)
          %next = pd_op.if(%stop) then {
            %b = pd_op.reshape(%a, %four)
            pd_op.yield(%b)
          } otherwise {
            %c = pd_op.tile(%a, %twice)
            pd_op.yield(%c)
          }
          pd_op.yield(%stop, %next)
        }
        pd_op.fetch(%y, name = "y", col = 0)
    """)
    assert output_types(program.apply("simplify")) == ["tensor<?xf32>"]


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ("y=2x3", "there is no input 'y'.* the inputs are x"),
        ("x=2", "give it 2 sizes"),
        ("x=2xN", "write a shape like"),
        ("", "write a shape like"),
        ("x=2x3 x=2x3", "given twice"),
        ("x=999999999999x999999999999", "does not take these sizes"),
    ],
)
def test_bad_shapes_are_refused(shapes, message):
    with pytest.raises(xpir.XpirError, match=message):
        with_shapes(LOOP, shapes)
