"""Variables that are written twice, in-place ops, and branches and loops around them."""

import json
import random
from itertools import count

import numpy as np
import pytest

import xpir
from xpir.dialects import pd_op
from xpir.dialects.analysis.gradient_flow import differentiable_values
from xpir.dialects.analysis.unsupported import unsupported_ops
from xpir.dialects.analysis.verifier import verify
from xpir.dialects.core.types import Tensor
from xpir.errors import XpirError
from xpir.formats.pir_encoding import encode_type
from xpir.formats.program_desc import LegacyBlock, LegacyOp, LegacyProgram, Variable, parse_binary
from xpir.lowering.legacy.importer import translate

X = np.array([1, 2], np.float32)


class Legacy:
    """Writes a legacy program. All its variables are declared in the first block."""

    def __init__(self, **inputs):
        self.variables = {
            name: Variable(name, dtype=x.dtype.name, shape=x.shape, need_check_feed=True)
            for name, x in inputs.items()
        }
        self.blocks = [LegacyBlock(self.variables, [])]
        self.ops, self.feeds, self.columns = self.blocks[0].ops, inputs, count()

    def op(self, type, out=None, attributes=None, **inputs):
        slots = {slot: [n] if isinstance(n, str) else n for slot, n in inputs.items()}
        self.ops.append(LegacyOp(type, slots, {"Out": [out]} if out else {}, attributes or {}))
        if out:
            self.variables.setdefault(out, Variable(out))
        return out

    def fill(self, out, value, shape=(1,), dtype=5):
        return self.op("fill_constant", out, {"value": value, "shape": shape, "dtype": dtype})

    def holder(self, type, body, **inputs):
        self.op(type, None, {"sub_block": len(self.blocks), "is_scalar_condition": True}, **inputs)
        self.ops[-1].attribute_types = {"sub_block": "BLOCK", "is_scalar_condition": "BOOLEAN"}
        self.blocks.append(LegacyBlock({}, [], 0))
        outer, self.ops = self.ops, self.blocks[-1].ops
        body()
        self.ops = outer

    def when(self, cond, body):
        self.holder("conditional_block", body, Cond=cond)

    def repeat(self, times, body):
        i, n, go = (f"{name}{len(self.blocks)}" for name in ("i", "n", "go"))
        self.op("less_than", go, X=self.fill(i, 0), Y=self.fill(n, times))

        def iteration():
            body()
            self.op("less_than", go, X=self.op("increment", i, X=i), Y=n)

        self.holder("while", iteration, Condition=go)

    def program(self, *outputs, **weights):
        for name in outputs:
            self.op("fetch", None, {"col": next(self.columns)}, X=name)
        module = translate(LegacyProgram(self.blocks), {})
        verify(module)
        return xpir.Program(module, weights)

    def run(self, *outputs):
        return [y.tolist() for y in xpir.Executor(self.program(*outputs)).run(self.feeds)]


class Pir:
    """Writes PIR JSON. Every stated type is wrong, because none should be needed."""

    TYPE = encode_type(Tensor((7, 7), "float32"))

    def __init__(self, version=4):
        self.header = {"magic": "pir", "version": version}
        self.ops, self.ids, self.columns = [], count(1), count()

    def op(self, tag, *operands, results=1, regions=(), type=TYPE, **attributes):
        ids = [next(self.ids) for _ in range(results)]
        self.ops.append(
            {
                "#": tag,
                "A": [{"N": name, "AT": {"#": "any", "D": v}} for name, v in attributes.items()],
                "I": [{"%": id} for id in operands],
                "O": [{"%": id, "TT": type} for id in ids],
            }
            | ({"regions": regions} if regions else {})
        )
        return ids[0] if results == 1 else ids

    def fill(self, value):
        return self.op("1.full", shape=[1], value=value)

    def region(self, body, arguments=0):
        outer, self.ops = self.ops, []
        ids = [-next(self.ids) for _ in range(arguments)]
        self.op("2.yield", *body(*ids) or (), results=0)
        block = {"args": [{"#": id, "TT": self.TYPE} for id in ids], "ops": self.ops}
        self.ops = outer
        return {"blocks": [block]}

    def program(self, *outputs):
        for col, id in enumerate(outputs):
            self.op("1.fetch", id, name=f"y{col}", col=col)
        top = {"regions": [{"blocks": [{"args": [], "ops": self.ops}]}]}
        return xpir.parse(json.dumps({"base_code": self.header, "program": top}))

    def run(self, *outputs):
        return [y.tolist() for y in xpir.Executor(self.program(*outputs)).run()]


NAMES = "abcd"


def statements(rng, depth):
    def statement():
        kind = rng.choice(["add", "copy", *["if", "loop"] * bool(depth)])
        first, second = rng.choices(NAMES, k=2)
        if kind == "if":
            return kind, first, second, statements(rng, depth - 1), statements(rng, depth - 1)
        if kind == "loop":
            return kind, rng.randrange(3), statements(rng, depth - 1)
        return kind, first, second

    return [statement() for _ in range(rng.randrange(depth == 3, 4))]


def in_python(body, state):
    for statement in body:
        match statement:
            case "add", target, source:
                state[target] += state[source]
            case "copy", target, source:
                state[target] = state[source]
            case "if", left, right, then, otherwise:
                in_python(then if state[left] < state[right] else otherwise, state)
            case "loop", times, inner:
                for _ in range(times):
                    in_python(inner, state)


def in_legacy(body, p):
    for statement in body:
        match statement:
            case "add", target, source:
                p.op("elementwise_add", target, X=target, Y=source)
            case "copy", target, source:
                p.op("assign", target, X=source)
            case "if", left, right, then, otherwise:
                cond = p.op("less_than", f"cond{len(p.blocks)}", X=left, Y=right)
                p.when(cond, lambda b=then: in_legacy(b, p))
                p.when(p.op("logical_not", cond + "!", X=cond), lambda b=otherwise: in_legacy(b, p))
            case "loop", times, inner:
                p.repeat(times, lambda b=inner: in_legacy(b, p))


def in_pir(body, p, ids):
    for statement in body:
        match statement:
            case "add", target, source:
                p.op("1.add_", ids[target], ids[source])
            case "copy", target, source:
                p.op("1.assign_out_", ids[source], ids[target])
            case "if", left, right, *sides:
                cond = p.op("1.less_than", ids[left], ids[right])
                regions = [p.region(lambda b=side: in_pir(b, p, ids)) for side in sides]
                p.op("1.if", cond, results=0, regions=regions)
            case "loop", times, inner:
                i, n = p.fill(0), p.fill(times)

                def iteration(b=inner, i=i, n=n):
                    in_pir(b, p, ids)
                    return [p.op("1.less_than", p.op("1.increment_", i), n)]

                cond = p.op("1.less_than", i, n)
                p.op("1.while", cond, results=0, regions=[p.region(iteration)])


@pytest.mark.parametrize("seed", range(25))
def test_random_programs_do_what_python_does(seed):
    rng = random.Random(seed)
    body, start = statements(rng, 3), {name: rng.randrange(-9, 9) for name in NAMES}
    in_python(body, state := dict(start))
    outputs = rng.sample(NAMES, 2)
    expected = [[state[name]] for name in outputs]

    legacy = Legacy()
    for name, value in start.items():
        legacy.fill(name, value)
    in_legacy(body, legacy)
    assert legacy.run(*outputs) == expected

    pir = Pir()
    in_pir(body, pir, ids := {name: pir.fill(value) for name, value in start.items()})
    assert pir.run(*map(ids.get, outputs)) == expected


def test_a_weight_that_a_loop_writes_carries_to_the_next_run():
    p = Legacy(x=X)
    p.variables["w"] = Variable("w", shape=(2,), persistable=True)
    p.repeat(3, lambda: p.op("elementwise_add", "w", X="w", Y="x"))
    executor = xpir.Executor(p.program("w", w=np.zeros(2, np.float32)))
    assert [executor.run(p.feeds)[0].tolist() for _ in range(2)] == [[3, 6], [6, 12]]


def test_a_size_that_grows_in_a_loop_is_not_folded():
    p = Legacy(x=X)

    def body():
        p.op("shape", "size", Input="x")
        p.op("concat", "x", X=["x", "x"])

    p.repeat(3, body)
    assert p.run("size") == [[8]]


def test_a_branch_may_fit_only_later_iterations():
    p = Legacy(x=X)
    p.fill("four", 1, (4,))

    def body():
        cond = p.op("equal", "cond", X=p.op("shape", "n", Input="x"), Y=p.fill("k", 4, dtype=2))
        p.when(cond, lambda: p.op("elementwise_add", "x", X="x", Y="four"))
        p.op("concat", "x", X=["x", "x"])

    p.repeat(2, body)
    assert p.run("x") == [[2, 3] * 4]


@pytest.mark.parametrize(("seed", "expected"), [(1.77113e27, None), (5, [7, 9])])
def test_a_constant_takes_the_type_that_the_loop_gives_it(seed, expected):
    p = Legacy(x=X[None])
    p.fill("y", seed, ())
    p.repeat(2, lambda: p.op("elementwise_add", "y", X="y" if expected else "x", Y="x"))
    assert p.run("y") == [[expected or [2, 4]]]


def test_a_constant_does_not_take_a_type_that_would_change_it():
    p = Legacy(x=X.astype("int64"))
    p.fill("y", 0.5, ())
    p.repeat(2, lambda: p.op("assign", "y", X="x"))
    with pytest.raises(xpir.XpirError, match="give it one rank and element type"):
        p.run("y")


def test_a_blocks_own_variable_hides_the_outer_one():
    p = Legacy(x=X)
    p.when(p.fill("yes", 1, dtype=0), lambda: p.fill("x", 9, (2,)))
    p.blocks[1].variables["x"] = Variable("x")
    assert p.run("x") == [[1, 2]]


@pytest.mark.parametrize("mask", range(3))
def test_selecting_among_three(mask):
    p = Legacy(mask=np.array([mask], np.int32))
    p.op("select_input", "y", X=[p.fill(f"x{n}", 10 + n) for n in range(3)], Mask="mask")
    p.op("select_output", X="y", Mask="mask")
    p.ops[-1].outputs["Out"] = ["x2", "x1", "x0"]
    expected = [[10], [11], [12]]
    expected[2 - mask] = [10 + mask]
    assert p.run("x0", "x1", "x2") == expected


def test_a_rank_that_depends_on_the_path_is_refused():
    p = Legacy(x=X)
    p.when(p.fill("yes", 1, dtype=0), lambda: p.op("stack", X=["x"]))
    p.blocks[1].ops[0].outputs["Y"] = ["x"]
    with pytest.raises(XpirError, match="'x' is tensor<1x2xf32> or tensor<2xf32>, depending"):
        p.program("x")


def test_nested_loops_are_not_translated_exponentially_often(monkeypatch):
    p, calls = Legacy(x=X), count()
    monkeypatch.setattr(pd_op.ExpOp, "infer", lambda _, x: (next(calls), x)[1])

    def nest(depth):
        p.fill(name := f"grows{depth}", 0)
        if depth:
            p.repeat(1, lambda: (p.op("concat", name, X=[name, "x"]), nest(depth - 1)))
        else:
            p.op("exp", "y", X="x")

    nest(10)
    p.program("y")
    assert next(calls) < 200


def test_a_block_that_holds_itself_is_refused():
    p = Legacy()
    p.when(p.fill("yes", 1, dtype=0), lambda: None)
    p.blocks[1].ops.append(p.ops[-1])
    with pytest.raises(XpirError, match="nested more than 60 deep"):
        p.program()


def test_a_vector_sees_what_is_written_into_its_tensors():
    p = Pir()
    x = p.fill(1)
    vector = p.op("0.combine", x, x)
    before = p.op("1.add_n", vector)
    p.op("1.increment_", p.op("1.increment_", x))
    assert p.run(before, p.op("1.add_n", vector), x) == [[2], [6], [3]]


def test_an_array_that_a_loop_writes_in_place_is_carried():
    p = Pir()
    array, n = p.op("1.create_array"), p.fill(3)

    def body(i):
        p.op("1.array_write_", array, i, p.op("1.array_length", array))
        return [p.op("1.less_than", following := p.op("1.increment", i), n), following]

    zero = p.fill(0)
    p.op("1.while", p.op("1.less_than", zero, n), zero, regions=[p.region(body, 1)])
    _, last = p.op("1.array_pop", array, results=2)
    assert p.run(last, p.op("1.array_to_tensor", array, results=2)[0]) == [[2], [0, 1]]


def test_no_pass_takes_a_value_for_what_an_unknown_op_made_of_it():
    p = Pir()
    x = p.fill(1)
    before = p.op("1.exp", x)
    p.op("1.mystery_", x)
    module = p.program(before, p.op("1.exp", x)).apply("cse").module
    assert sum(isinstance(op, pd_op.ExpOp) for op in module.ops) == 2


def test_one_error_lists_every_unknown_op():
    p = Legacy(x=X)
    p.variables["x"].lod_level = 1
    p.op("beam_search", "y", X=p.op("tanh", "x", X="x"))
    p.holder("odd_loop", lambda: p.op("inner_mystery", "z", X="y"))
    p.repeat(1, lambda: p.op("mystery", "y", X="y"))
    program = p.program("y")
    names = ["beam_search", "odd_loop", "inner_mystery", "mystery"]
    assert list(unsupported_ops(program.module)) == names
    with pytest.raises(XpirError, match=r"(?s)beam_search: .*\(LoD\).*odd_loop.*mystery"):
        xpir.Executor(program)


def test_a_dense_program_runs_although_it_declares_lod():
    p = Legacy(x=X)
    p.variables["x"].lod_level = 1
    assert p.run(p.op("square", "y", X="x")) == [[1, 4]]


def test_lstm_unit():
    gates, memory = np.array([[0.5, -1, 2, 0.25]], np.float32), np.array([[3]], np.float32)
    p = Legacy(x=gates, c=memory)
    p.op("lstm_unit", None, {"forget_bias": 1.0}, X="x", C_prev="c")
    p.ops[-1].outputs = {"C": ["c"], "H": ["h"]}
    c = 3 * 0.5 + np.tanh(0.25) / (1 + np.exp(-0.5))
    np.testing.assert_allclose(p.run("c", "h"), [[[c]], [[np.tanh(c) / (1 + np.exp(-2))]]], 1e-6)


def test_only_later_iterations_may_read_a_variable_with_no_first_value():
    p = Legacy(x=X)
    p.variables["last"] = Variable("last", shape=(-1,))
    p.fill("started", 0, dtype=0)

    def body():
        p.when("started", lambda: p.op("elementwise_mul", "x", X="x", Y="last"))
        p.op("assign", "last", X="x")
        p.fill("started", 1, dtype=0)

    p.repeat(3, body)
    assert p.run("x") == [[1, 16]]


def test_a_branch_may_hand_on_a_variable_with_no_value():
    p = Legacy(x=X)
    p.variables["empty"] = Variable("empty")
    p.when(p.fill("yes", 1, dtype=0), lambda: p.op("assign", "y", X="x"))
    p.when(p.op("logical_not", "no", X="yes"), lambda: p.op("assign", "y", X="empty"))
    assert p.run("y") == [[1, 2]]


@pytest.mark.parametrize(("mask", "expected"), [(0, [2]), (1, [32])])
def test_a_python_integer_may_stand_for_a_size(mask, expected):
    p = Legacy(size=np.array([2], np.int32), mask=np.array([mask], np.int32))
    p.op("select_input", "y", X=["size", p.fill("constant", 32, dtype=3)], Mask="mask")
    assert p.run("y") == [expected]


def test_a_loop_whose_own_results_are_integers_still_passes_gradients():
    p = Pir()
    shape = encode_type(Tensor((1,), "float32"))
    x, i = p.op("1.data", name="x", type=shape), p.op("1.full", shape=[1], value=0, dtype="int64")
    no = p.op("1.less_than", i, i)
    p.op("1.while", no, i, regions=[p.region(lambda n: (p.op("1.exp_", x), [no, n])[1], 1)])
    flag = {"#": "0.a_array", "D": [{"#": "0.a_bool", "D": True}]}
    p.ops[-1]["OA"] = [{"N": "stop_gradient", "AT": flag}]
    module = p.program(x).module
    assert module.body.block.last_op.x in differentiable_values(module)


def test_an_unknown_op_comes_back_with_its_block(tmp_path):
    p = Legacy(x=X)
    p.variables["x"].lod_level = 1
    p.holder("odd_loop", lambda: p.op("tanh", "x", X="x"), In="x")
    p.ops[-1].attributes["states"], p.ops[-1].attribute_types["states"] = ("x",), "STRINGS"
    p.program("x").save(tmp_path / "model.mlir")
    xpir.load(tmp_path / "model.mlir").save(tmp_path / "model.pdmodel")
    top, inner = parse_binary((tmp_path / "model.pdmodel").read_bytes(), "model").blocks
    (op,) = (op for op in top.ops if op.type == "odd_loop")
    (name,) = op.inputs["In"]
    assert op.attributes["sub_block"] == 1
    assert op.attributes["states"] == (name,)
    assert [(op.type, op.inputs, op.outputs) for op in inner.ops] == [
        ("tanh", {"X": [name]}, {"Out": [name]})
    ]
    assert top.variables[name].lod_level == 1


@pytest.mark.parametrize(("version", "expected"), [(1, [3]), (4, [2])])
def test_round_breaks_ties_as_the_files_paddle_does(version, expected):
    p = Pir(version)
    x = p.fill(2.5)
    rounded = p.op("1.round", x)
    p.op("1.round_", x)
    assert p.run(rounded, x) == [expected, expected]


@pytest.mark.parametrize(("name", "absent"), [("row_conv", 0), ("crf_decoding", 2)])
def test_an_op_of_paddle_3_that_reads_a_lod_stays_opaque(name, absent):
    p = Pir()
    x = p.fill(1)
    program = p.program(p.op(f"1.{name}", x, x, *[0] * absent))
    assert list(unsupported_ops(program.module)) == [f"pd_op.{name}"]
