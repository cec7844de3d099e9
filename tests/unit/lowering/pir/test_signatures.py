"""xpir's ops, and the JSON that it writes, against the definitions of each release of Paddle."""

import json
from pathlib import Path

import numpy as np
import pytest

import xpir
from xpir.dialects import pd_op
from xpir.dialects.analysis.queries import parameter_types
from xpir.dialects.core import attributes as kinds
from xpir.dialects.core.fields import Form
from xpir.dialects.core.op import OPS
from xpir.extension import PdOp, decomposition, operand, result
from xpir.interp.registry import KERNELS
from xpir.lowering.pir.exporter import to_text
from xpir.lowering.pir.signatures import signatures_of
from xpir.lowering.pir.spelling import matching_fields
from xpir.lowering.pir.target import RELEASES
from xpir.passes.decompose.registry import decomposition_of

TESTS = Path(__file__).parents[3]
PROGRAMS = [
    *sorted(TESTS.glob("unit/lowering/written/*.mlir")),
    TESTS / "lit/dialects/pd_op/fused.mlir",
    TESTS / "lit/lowering/pir/legalize.mlir",
]
NARROWER = {
    *((kinds.I64, kinds.I32), (kinds.I64S, kinds.I32S)),
    *((kinds.F64, kinds.F32), (kinds.F64S, kinds.F32S)),
}
SAME = {(kinds.DTYPE, kinds.OPTIONAL_DTYPE), (kinds.SCALAR, kinds.F32), (kinds.SCALAR, kinds.F64)}
RENAMED_SLOTS = {
    *(("input", "array"), ("x", "in"), ("x", "input"), ("x_grad", "input_grad")),
    *(("mean_out", "out_mean"), ("variance_out", "out_variance"), ("xshape", "x_shape")),
    ("master_param_out", "master_param_outs"),
}
TAGS = {
    kinds.BOOL: "0.a_bool",
    kinds.I32: "0.a_i32",
    kinds.I64: "0.a_i64",
    kinds.F32: "0.a_f32",
    kinds.F64: "0.a_f64",
    kinds.SCALAR: "0.a_f64",
    kinds.STR: "0.a_str",
    kinds.INT_ARRAY: "1.a_intarray",
    kinds.OPTIONAL_DTYPE: "1.a_dtype",
    kinds.PLACE: "1.a_place",
}


def paddle_ops():
    return {n: op for n, op in OPS.items() if n.startswith("pd_op.") and op.has_kernel}


def ops_in(region):
    for op in region["blocks"][0]["ops"]:
        yield op
        for inner in op.get("regions", ()):
            yield from ops_in(inner)


def written(text, release=None):
    return list(
        ops_in(json.loads(to_text(xpir.parse(text).module, release))["program"]["regions"][0])
    )


def test_an_op_that_paddle_lacks_has_a_decomposition():
    lacking = [op for name, op in paddle_ops().items() if 4 not in signatures_of(name)]
    lacking.remove(pd_op.SyncBatchNormOp)  # Paddle has only its in-place form
    assert [op for op in lacking if not decomposition_of(op)] == [pd_op.LegacyGenerateProposalsOp]


@pytest.mark.parametrize("version", RELEASES)
def test_each_op_has_the_slots_and_attribute_kinds_of_paddles(version):
    found = {op: signatures_of(name).get(version) for name, op in paddle_ops().items()}
    assert sum(map(bool, found.values())) > 500
    for op, theirs in found.items():
        if theirs is None or issubclass(op, pd_op.SequenceOp):  # Paddle's have no offsets
            continue
        if version < 4 and getattr(op, "forward", op) is pd_op.RmsNormOp:
            continue  # another op had that name
        operands, attributes = matching_fields(op, theirs)
        ours = [*operands, *op.signature.results]
        for field, slot in zip(ours, theirs.operands + theirs.results, strict=True):
            names = field.name, slot.name.lower()
            assert len(set(names)) == 1 or names in RENAMED_SLOTS, op.name
        for field, slot in zip(operands, theirs.operands, strict=True):
            assert field.form is Form.INTS or slot.is_vector == (field.form is Form.VECTOR), op.name
        for field, kind in zip(attributes, theirs.attributes.values(), strict=True):
            allowed = SAME if version == 4 else SAME | NARROWER
            assert field.kind is kind or (field.kind, kind) in allowed, (op.name, field.name)


@pytest.mark.parametrize("version", RELEASES)
@pytest.mark.parametrize("source", PROGRAMS, ids=lambda path: path.stem)
def test_written_ops_are_as_paddle_defines_them(source, version):
    ops = [op for op in written(source.read_text(), RELEASES[version]) if op["#"] != "p"]
    types = {each["%"]: each["TT"]["#"] for op in ops for each in op["O"]}
    for op in ops:
        if not op["#"].startswith("1.") or "regions" in op:
            continue
        theirs = signatures_of("pd_op" + op["#"][1:])[version]
        stated = {each["N"]: each["AT"] for each in op["A"]}
        assert list(stated)[: len(theirs.attributes)] == list(theirs.attributes), op
        for name, kind in theirs.attributes.items():
            if name == "value" and stated[name]["#"] == "0.a_i64":  # no double holds it
                assert float(stated[name]["D"]) != stated[name]["D"]
            elif kind in TAGS:
                assert stated[name]["#"] == TAGS[kind], op
            else:
                assert {item["#"] for item in stated[name]["D"]} <= {TAGS[kind.element]}, op
        for slot, given in zip(theirs.operands, op["I"], strict=True):
            assert given["%"] or slot.optional, op
            assert not (slot.is_vector and given["%"]) or types[given["%"]] == "0.t_vec", op
        for slot, each in zip(theirs.results, op["O"], strict=True):
            assert each["TT"]["#"] != "NULL" or slot.optional or "_grad" in op["#"], op


def test_an_array_has_one_type_through_a_loop():
    text = """
        %x = pd_op.data(name = "x", shape = [3, 2])
        %go = pd_op.data(name = "go", shape = [1], dtype = i1)
        %empty = pd_op.create_array()
        %all = pd_op.while(%go, %empty) body {
        ^bb0(%array: !pd_op.array<tensor<3x2xf32>>):
          %count = pd_op.array_length(%array)
          %longer = pd_op.array_write_(%array, %x, %count)
          %stop = pd_op.logical_not(%go)
          pd_op.yield(%stop, %longer)
        }"""
    types = [r["TT"] for op in written(text) for r in op["O"] if "array" in r["TT"]["#"]]
    assert [type["D"][1] for type in types] == [[3, 2]] * 3


def opaque(name, attributes, absent=0, results=1):
    return f"""
        %x = pd_op.data(name = "x", shape = [1, 1, 4, 4])
        %y:{results} = pd_op.opaque(%x, op_name = "{name}", format = "json",
            details = {{attributes = {{{attributes}}}, absent = {list(range(1, absent + 1))}}})
            : {", ".join(["tensor<4xf32>"] * results)}"""


def test_an_unknown_op_is_refused_for_a_release_that_lacks_it():
    text = opaque("pd_op.trunc_divide", "")
    assert written(text, "3.3")[-1]["#"] == "1.trunc_divide"
    with pytest.raises(xpir.XpirError, match=r"3\.0 cannot(.|\n)*it has no pd_op\.trunc_divide"):
        written(text, "3.0")


def test_an_unknown_op_is_refused_for_a_release_that_means_another_by_its_name():
    attributes = 'normalized_shape = [{"0.a_i64" = 4}], epsilon = {"0.a_f64" = 0.5}'
    text = opaque("pd_op.rms_norm", attributes, absent=1, results=2)
    assert [each["N"] for each in written(text)[-1]["A"]] == ["normalized_shape", "epsilon"]
    with pytest.raises(xpir.XpirError, match="rms_norm has other operands"):
        written(text, "3.2")


@pytest.mark.parametrize("stored", ["0.a_f32", "0.a_f64"])
@pytest.mark.parametrize(("release", "tag"), [("3.0", "0.a_f32"), ("3.3", "0.a_f64")])
def test_an_unknown_op_gets_the_widths_of_the_release(stored, release, tag):
    text = opaque("pd_op.logit", f'eps = {{"{stored}" = 0.25}}')
    assert written(text, release)[-1]["A"] == [{"AT": {"#": tag, "D": 0.25}, "N": "eps"}]


def test_an_op_from_a_users_paddle_library_is_written_back():
    assert (
        written(opaque("custom_op.mine", 'n = {"0.a_i32" = 1}'), "3.0")[-1]["#"] == "custom_op.mine"
    )


def saved_with_flags(tmp_path, name, text):
    """A file whose parameter `name` is not persistable, and so not among its weights."""
    weights = {
        n: np.ones(t.shape, t.dtype) for n, t in parameter_types(xpir.parse(text).module).items()
    }
    document = json.loads(to_text(xpir.parse(text).module, None))
    for op in ops_in(document["program"]["regions"][0]):
        if op["#"] == "p" and op["A"][3] == name:
            op["OA"] = [0, 1, 0]
    stored = "\n".join(
        line for line in text.splitlines() if "parameter(" in line and name not in line
    )
    xpir.parse(stored, {n: w for n, w in weights.items() if n != name}).save(
        tmp_path / "model.json"
    )
    (tmp_path / "model.json").write_text(json.dumps(document))
    return xpir.parse(text, weights), tmp_path / "model.json"


def test_an_rnns_dropout_state_is_not_looked_for_among_the_weights(tmp_path):
    text = """
        %state = pd_builtin.parameter(parameter_name = "rnn_0.dropout_state") : tensor<ui8>
        %w = pd_builtin.parameter(parameter_name = "w") : tensor<2x2xf32>
        %x = pd_op.full(shape = [3, 1, 2], value = 0.25)
        %h = pd_op.full(shape = [1, 1, 2], value = 0)
        %first = pd_builtin.combine(%h)
        %weights = pd_builtin.combine(%w, %w)
        %y:4 = pd_op.rnn(%x, %first, %weights, dropout_state_in = %state, hidden_size = 2)
        pd_op.fetch(%y#0, name = "y", col = 0)"""
    original, path = saved_with_flags(tmp_path, "rnn_0.dropout_state", text)
    again = xpir.load(path)
    assert list(again.parameters) == ["w"]
    np.testing.assert_array_equal(*(xpir.Executor(p).run({})[0] for p in (original, again)))


def test_another_parameter_that_was_not_saved_is_named(tmp_path):
    text = """
        %lost = pd_builtin.parameter(parameter_name = "lost") : tensor<2xf32>
        %w = pd_builtin.parameter(parameter_name = "w") : tensor<2xf32>
        %y = pd_op.add(%w, %lost)"""
    with pytest.raises(xpir.XpirError, match="'lost', whose value Paddle did not save"):
        xpir.load(saved_with_flags(tmp_path, "lost", text)[1])


def test_a_gradient_that_the_file_leaves_out_stays_out(tmp_path):
    text = """
        %x = pd_op.data(name = "x", shape = [2, 2])
        %dx, %dy = pd_op.matmul_grad(%x, %x, %x) : none, tensor<2x2xf32>"""
    xpir.parse(text).save(tmp_path / "model.json")
    *_, gradient = written(str(xpir.load(tmp_path / "model.json")))
    assert [each["TT"]["#"] for each in gradient["O"]] == ["NULL", "0.t_dtensor"]


@pytest.fixture
def users_op():
    class TwiceOp(PdOp):
        name = "my.twice"
        x = operand()
        out = result()

        def infer(self, x):
            return x

    yield TwiceOp
    del OPS[TwiceOp.name]
    KERNELS.pop(TwiceOp.name, None)


def test_a_users_op_is_written_as_its_decomposition_or_refused(users_op):
    text = """
        %x = pd_op.data(name = "x", shape = [2])
        %y = my.twice(%x)
        pd_op.fetch(%y, name = "y", col = 0)"""
    with pytest.raises(xpir.XpirError, match=r"my\.twice .*: it has no such op"):
        written(text)
    decomposition(users_op)(lambda x: x + x)
    assert [op["#"] for op in written(text)] == ["1.data", "1.add", "1.fetch"]
