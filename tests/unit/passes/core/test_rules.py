import inspect
import re

import numpy as np
import pytest

import xpir
from xpir.dialects import pd_op
from xpir.passes import Constant, Maybe, OneOf, Op, Pass, Repeated, Rule, Value, apply_patterns
from xpir.testing import verify_numerics

FEEDS = {"x": np.array([[-1.5, 0.25], [2, -3]], np.float32)}


def build(body):
    b = xpir.Builder()
    for index, out in enumerate(body(b, b.input("x", [2, 2]))):
        b.output(f"y{index}", out)
    return b.program()


def applying(*rules):
    class Apply(Pass):
        def run(self, module, parameters):
            apply_patterns(module, *rules, parameters=parameters)

    Apply.name = "apply"
    return [Apply(), "dce"]


def rewritten(body, *rules):
    program = verify_numerics(build(body), applying(*rules), FEEDS)
    return [op.name.partition(".")[2] for op in program.module.ops][1:]


class AddBoth(Rule):
    x, a, b = Value(), Value(), Value()
    first, second = Op(pd_op.AddOp, x, a), Op(pd_op.SubtractOp, x, b)

    def result(self, emit):
        addends = emit(pd_op.StackOp, [self.a, emit(pd_op.ScaleOp, self.b, -1.0)])
        return emit.elements(emit(pd_op.UnbindOp, emit(pd_op.AddOp, self.x, addends)))


@pytest.mark.parametrize("is_reversed", [False, True])
def test_roots_are_replaced_together_wherever_their_users_and_operands_stand(is_reversed):
    def body(b, x):
        steps = [lambda: (x.relu() + x).tanh(), lambda: (x - x.exp()).sin()]
        return [step() for step in (steps[::-1] if is_reversed else steps)]

    ops = rewritten(body, AddBoth())
    assert (ops.count("add"), ops.count("subtract")) == (1, 0)


def test_a_new_weight_stands_before_the_earliest_root():
    class Weighted(Rule):
        x = Value()
        late, early = Op(pd_op.ExpOp, x), Op(pd_op.SquareOp, x)

        def result(self, emit):
            base = emit.parameter("e", np.full(1, np.e, np.float32))
            power = emit(pd_op.ElementwisePowOp, base, self.x)
            return power, emit(pd_op.MultiplyOp, self.x, self.x)

    assert "exp" not in rewritten(lambda b, x: [x.square().sin(), x.exp()], Weighted())


def test_a_root_that_needs_another_is_left():
    assert "subtract" in rewritten(lambda b, x: [x - (x + x.relu()).exp()], AddBoth())


def test_roots_must_share_a_value():
    with pytest.raises(xpir.XpirError, match="Apart: 'b' shares no value with 'a'"):

        class Apart(Rule):
            a, b = Op(pd_op.ExpOp, Value()), Op(pd_op.SinOp, Value())


def test_alternatives_and_optional_and_repeated_ops():
    seen = []

    class Look(Rule):
        x = Value(where=lambda value: isinstance(value.owner, pd_op.DataOp))
        sine, cosine = Op(pd_op.SinOp, x), Op(pd_op.CosOp, x)
        relu = Maybe(pd_op.ReluOp, OneOf(sine, cosine))
        chain = Repeated(lambda x: Op(pd_op.TanhOp, x), relu)
        out = Op(pd_op.ExpOp, chain)

        def result(self, emit):
            seen.append((bool(self.sine), bool(self.cosine), bool(self.relu), len(self.chain)))

    body = lambda b, x: [x.sin().exp(), x.cos().relu().tanh().tanh().exp(), x.abs().exp()]  # noqa: E731
    rewritten(body, Look())
    assert seen == [(True, False, False, 1), (False, True, True, 3)]


class Fc(Rule):
    x, w, bias = Value(), Constant(), Constant()
    out = Op(pd_op.AddOp, Op(pd_op.MatmulOp, x, w), bias)

    def result(self, emit):
        return emit(pd_op.FcOp, self.x, self.w, self.bias)


def linear(b, x):
    return [b.parameter("b", (2,), "normal") + x @ b.parameter("w", (2, 2), "normal")]


def test_a_commutative_op_matches_in_either_order_and_constants_are_reused():
    fused = verify_numerics(build(linear), applying(Fc()), FEEDS)
    assert "pd_op.fc(%x, %w, bias = %b)" in str(fused)
    assert fused.parameters.keys() == {"w", "b"}


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (lambda self, emit: emit(pd_op.FcOp, self.x, self.w * 2), "'w' must be a value.*parameter"),
        (lambda self, emit: emit(pd_op.FcOp, self.x, self.weight), "AttributeError.*'weight'"),
        (lambda self, emit: emit(pd_op.FcOp, self.x), "needs its operand 'w'"),
        (lambda self, emit: emit(pd_op.ReluOp, self.x, alpha=1), "has no 'alpha'"),
        (lambda self, emit: emit(pd_op.ReluOp, self.x) and None, "it returns NoneType"),
        (lambda self, emit: self.w + 1, "it returns ndarray"),
        (lambda self, emit: [self.x, self.x], "one value for each of out, not 2"),
        (lambda self, emit: self.out.out, "the value that it is to replace"),
        (lambda self, emit: emit(pd_op.ReluOp, self.out.out), "reads the value that it is to"),
        (lambda self, emit: self.bias, "tensor<2xf32> for tensor<2x2xf32>, which does not suit"),
    ],
)
def test_a_mistake_gets_one_line_that_points_to_it(result, message):
    wrong = type("Wrong", (Fc,), {"result": result, "__module__": __name__})
    place = re.escape(f"{__file__}:{result.__code__.co_firstlineno}: Wrong: ")
    with pytest.raises(xpir.XpirError, match=f"^{place}.*{message}.*$"):
        build(linear).apply(applying(wrong()))


def test_a_class_in_the_place_of_a_rule():
    with pytest.raises(xpir.XpirError, match=r"test_rules.py:\d+: Apply: .*write Fc\(\)"):
        build(linear).apply(applying(Fc))


class Swap(Rule):
    x, y = Value(), Value()
    out = Op(pd_op.MultiplyOp, x, y)

    def result(self, emit):
        return emit(pd_op.MultiplyOp, self.y, self.x)


def test_a_rule_that_keeps_matching_is_stopped_and_named():
    line = inspect.getsourcelines(Swap)[1]
    with pytest.raises(xpir.XpirError, match=rf"py:{line}: Swap: it keeps matching.*multiply"):
        build(lambda b, x: [x * x.relu() * x]).apply(applying(Swap()))


def test_rules_that_undo_each_other_are_both_named():
    def turning(old, new):
        fields = {"x": (x := Value()), "out": Op(old, x)}
        return type(old.__name__, (Rule,), fields | {"result": lambda r, emit: emit(new, r.x)})()

    rules = turning(pd_op.SinOp, pd_op.CosOp), turning(pd_op.CosOp, pd_op.SinOp)
    with pytest.raises(xpir.XpirError, match=r"(Sin|Cos)Op: it keeps matching in turn with \w+Op"):
        build(lambda b, x: [x.sin()]).apply(applying(*rules))


@pytest.mark.parametrize(
    ("types", "casts"),
    [
        (("int64", "float32", "float16"), 1),
        (("int32", "float64", "float32"), 1),
        (("bool", "float32", "int64"), 1),
        (("int64", "float32", "bfloat16"), 2),
        (("int64", "float16", "float32"), 2),
        (("int64", "float32", "int32"), 2),
    ],
)
def test_clean_casts_merges_the_chains_that_change_no_value(types, casts):
    numbers = np.array([0, 2049, 2051, 65519, 65520, -65520, 2**24 + 2**16 + 1, 2**31 - 129])
    b = xpir.Builder()
    b.output("y", b.input("x", [-1], types[0]).astype(types[1]).astype(types[2]))
    feeds, cleaned = {"x": numbers.astype(types[0])}, b.program().apply("clean-casts")
    assert str(cleaned).count("pd_op.cast") == casts
    assert np.array_equal(*(xpir.Executor(each).run(feeds)[0] for each in (cleaned, b.program())))
