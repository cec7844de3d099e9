"""Rules, and the tools that show and check what a pass does."""

import re
from dataclasses import dataclass

import numpy as np
import pytest

import xpir
from xpir.dialects import pd_op
from xpir.dialects.core.locations import describe
from xpir.passes import Constant, Op, Pass, Pattern, Rule, Value, apply_patterns, constraint
from xpir.passes.core.match_log import recording
from xpir.testing import NumericsError, verify_numerics
from xpir.testing.reduction import Case, reduce
from xpir.tools import checks, drawing, opt

FEEDS = {"x": np.array([[-1.5, 0.25], [2, -3]], np.float32)}


@dataclass(frozen=True)
class Apply(Pass):
    pattern: object

    def run(self, module, parameters):
        apply_patterns(module, self.pattern, parameters=parameters)


Apply.name = "apply"  # set late, so that it joins no pipeline


def build(body):
    b = xpir.Builder()
    b.output("y", body(b, b.input("x", [2, 2])))
    return b.program()


def ops(program):
    return [op.name.partition(".")[2] for op in program.module.ops]


def report(program, pattern):
    with recording() as log:
        program.apply(Apply(pattern))
    return str(log)


class Double(Rule):
    x = Value()
    product = Op(pd_op.MultiplyOp, x, Constant(2), either_order=True)

    @constraint
    def x_is_computed(self):
        return not isinstance(self.x.owner, pd_op.DataOp)

    def result(self, emit):
        return emit(pd_op.AddOp, self.x, self.x)


class Repeat(Rule):
    x = Value()
    concat = Op(pd_op.ConcatOp, [x, x], axis=Constant(0))

    def result(self, emit):
        return emit(pd_op.TileOp, self.x, [2, 1])


class Untransposed(Rule):
    x, w = Value(), Constant()
    product = Op(pd_op.MatmulOp, Op(pd_op.ReluOp, x), w, transpose_x=False, transpose_y=True)

    def result(self, emit):
        return emit(pd_op.MatmulOp, self.product.x, emit.parameter("w", self.w.T))


class TanhIsSigmoid(Pattern[pd_op.TanhOp]):
    def rewrite(self, op, emit):
        return emit(pd_op.SigmoidOp, op.x)


def weight(b):
    return b.parameter("w", np.arange(4, dtype=np.float32).reshape(2, 2))


@pytest.mark.parametrize(
    ("rule", "body", "new"),
    [
        (Double, lambda b, x: b.multiply(b.relu(x), b.constant(2)), "add"),
        (Double, lambda b, x: b.multiply(b.abs(b.constant([-2, 2])), b.relu(x)), "add"),
        (Repeat, lambda b, x: b.concat([x, x], 0), "tile"),
        (Untransposed, lambda b, x: b.matmul(b.relu(x), weight(b), transpose_y=True), "matmul"),
    ],
)
def test_a_rule_fires(rule, body, new):
    program = build(body)
    assert "1 matched" in report(program, rule())
    assert ops(verify_numerics(program, Apply(rule()), FEEDS))[-2] == new


@pytest.mark.parametrize(
    ("rule", "body", "reason"),
    [
        (Double, lambda b, x: b.multiply(x, b.constant(2)), "constraint x_is_computed does not"),
        (Double, lambda b, x: b.multiply(x, b.constant([2, 3])), "product.y is not 2"),
        (Double, lambda b, x: b.multiply(x, x), "product.y is not a constant"),
        (Repeat, lambda b, x: b.concat([x, b.relu(x)], 0), "[1] is not the same value as 'x'"),
        (Repeat, lambda b, x: b.concat([x, x, x], 0), "is not a list of 2 values"),
        (Untransposed, lambda b, x: b.matmul(x, x), "product.transpose_y is False, not True"),
        (
            Untransposed,
            lambda b, x: b.matmul(b.tanh(x), x, transpose_y=True),
            "product.x comes from pd_op.tanh, not pd_op.relu",
        ),
    ],
)
def test_a_near_miss_says_what_failed(rule, body, reason):
    text = report(build(body), rule())
    assert "0 matched, 1 missed" in text
    assert reason in text


def test_a_new_weight_takes_a_free_name():
    program = build(lambda b, x: b.matmul(b.relu(x), weight(b), transpose_y=True))
    weights = program.apply(Apply(Untransposed())).parameters
    np.testing.assert_array_equal(weights["w_1"], weights["w"].T)


def test_a_mistake_in_a_rule_is_refused_where_it_is_written():
    with pytest.raises(xpir.XpirError, match="transpose_x"):
        Op(pd_op.MatmulOp, transpos_x=True)
    with pytest.raises(xpir.XpirError, match=r"write Constant\(2\)"):
        Op(pd_op.ScaleOp, Value(), 2)


def chain(b, x):
    for _ in range(3):
        x = b.concat([b.relu(x) @ b.parameter(f"w{_}", (2, 2), "normal") + x, x], 0)
    return b.exp(b.tanh(x))


def test_the_first_pass_and_op_to_change_are_named():
    with pytest.raises(
        NumericsError, match=r"^apply changed output 0 'y'.*tanh.*now pd_op.sigmoid"
    ):
        verify_numerics(build(chain), ["cse", Apply(TanhIsSigmoid()), "dce"], FEEDS)


def test_a_change_that_reaches_no_output_is_not_blamed():
    def body(b, x):
        b.tanh(x)
        return b.tanh(b.relu(x))

    with pytest.raises(NumericsError) as caught:
        verify_numerics(program := build(body), Apply(TanhIsSigmoid()), FEEDS)
    last = [op for op in program.module.ops if isinstance(op, pd_op.TanhOp)][-1]
    assert describe(last) in str(caught.value)


def test_a_wrong_result_is_reduced():
    small, feeds = reduce(Case(build(chain), FEEDS), Apply(TanhIsSigmoid()), 1e-4)
    assert ops(small) == ["data", "tanh", "fetch"]
    with pytest.raises(NumericsError):
        verify_numerics(small, Apply(TanhIsSigmoid()), feeds)


def test_a_crash_is_reduced():
    class Crash(Pattern[pd_op.MatmulOp]):
        def rewrite(self, op, emit):
            raise KeyError(op.name)

    small, _ = reduce(Case(build(chain), FEEDS), Apply(Crash()), 1e-4)
    assert ops(small) == ["data", "parameter", "matmul", "fetch"]


def test_check_lines_capture_values_and_escape_brackets():
    assert checks.check_lines('%a = f(name = "%b{{") [[1]]\n%0 = g(%a, %a)\n').splitlines() == [
        r'// CHECK:      %[[V0:.+]] = f(name = "%b{{\{\{}}") {{\[\[}}1]]',
        "// CHECK-NEXT: %[[V1:.+]] = g(%[[V0]], %[[V0]])",
    ]


def test_the_drawing_is_coloured_by_dtype():
    dot = drawing.to_dot(build(lambda b, x: b.relu(b.cast(x, dtype="float16"))).module)
    colours = dict(re.findall(r'label="(\w+).*fillcolor="(.*)"', dot))
    assert colours["x"] == colours["float32"] != colours["relu"] == colours["float16"]
    assert dot.count("->") == 3


def test_reduce_never_replaces_its_input(tmp_path, capsys):
    build(chain).save(path := tmp_path / "m.mlir")
    assert opt.main([str(path), "-p", "cse", "--reduce", str(path)]) == 1
    assert "would replace an input" in capsys.readouterr().err
