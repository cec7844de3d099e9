"""What is saved in Paddle's formats is read back, and must run as the original does."""

import json
from pathlib import Path

import numpy as np
import pytest

import xpir
from xpir.dialects.analysis.queries import inputs, parameter_types
from xpir.dialects.core.types import is_static
from xpir.formats.program_desc import parse_binary

PROGRAMS = sorted(Path(__file__).with_name("written").glob("*.mlir"))
TARGETS = [(".pdmodel", None), (".pbtxt", None), (".json", None), (".json", "3.0")]


def drawn(types, seed):
    rng = np.random.default_rng(seed)
    return {
        name: rng.uniform(-4, 4, [n if is_static(n) else 4 for n in type.shape]).astype(type.dtype)
        for name, type in types.items()
    }


def with_weights(text):
    return xpir.parse(text, drawn(parameter_types(xpir.parse(text).module), 0))


def feeds_for(program, step):
    return drawn({name: op.infer() for name, op in inputs(program.module).items()}, step + 1)


def saved(text, path, version=None):
    with_weights(text).save(path, paddle_version=version)
    return path


def json_ops(path):
    return json.loads(path.read_text())["program"]["regions"][0]["blocks"][0]["ops"]


@pytest.mark.parametrize(("suffix", "version"), TARGETS)
@pytest.mark.parametrize("source", PROGRAMS, ids=lambda path: path.stem)
def test_a_saved_program_runs_the_same_from_step_to_step(source, suffix, version, tmp_path):
    original = with_weights(source.read_text())
    text = str(original)
    original.save(tmp_path / f"model{suffix}", paddle_version=version)
    assert str(original) == text
    again = xpir.load(tmp_path / f"model{suffix}")
    assert (again.input_names, again.output_names) == (original.input_names, original.output_names)
    ours, theirs = xpir.Executor(original), xpir.Executor(again)
    for step in range(3):
        feeds = feeds_for(original, step)
        for want, got in zip(ours.run(feeds), theirs.run(feeds), strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            if want.dtype == np.float32:
                np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6)
            else:
                np.testing.assert_array_equal(got, want)


def test_a_parameter_that_nothing_else_needs_is_updated_without_a_copy(tmp_path):
    text = """
        %g = pd_op.data(name = "g", shape = [3])
        %w = pd_builtin.parameter(parameter_name = "w") : tensor<3xf32>
        %rate = pd_op.full(shape = [1], value = 0.5)
        %new, %master = pd_op.sgd_(%w, %rate, %g)
        pd_builtin.set_parameter(%new, parameter_name = "w")"""
    names = [op["#"] for op in json_ops(saved(text, tmp_path / "a.json"))]
    assert names == ["1.data", "p", "1.full", "1.sgd_"]
    *_, update = parse_binary(saved(text, tmp_path / "b.pdmodel").read_bytes(), "").blocks[0].ops
    assert (update.type, update.inputs["Param"], update.outputs["ParamOut"]) == (
        "sgd",
        ["w"],
        ["w"],
    )


@pytest.mark.parametrize(
    ("release", "version", "stride", "slope"),
    [
        ("3.0", 1, "0.a_i32", "0.a_f32"),
        ("3.0.0", 1, "0.a_i32", "0.a_f32"),
        ("3.1", 2, "0.a_i64", "0.a_f32"),
        ("3.2.2", 3, "0.a_i64", "0.a_f32"),
        ("3.3", 4, "0.a_i64", "0.a_f64"),
        (None, 4, "0.a_i64", "0.a_f64"),
    ],
)
def test_attributes_have_the_width_of_the_release(release, version, stride, slope, tmp_path):
    text = """
        %x = pd_op.data(name = "x", shape = [1, 1, 4, 4])
        %size = pd_op.full_int_array(value = [2, 2])
        %pooled = pd_op.pool2d(%x, %size, pooling_type = "max")
        %y = pd_op.leaky_relu(%pooled)"""
    path = saved(text, tmp_path / "model.json", release)
    stated = {entry["N"]: entry["AT"] for op in json_ops(path)[-2:] for entry in op["A"]}
    assert json.loads(path.read_text())["base_code"]["version"] == version
    assert (stated["strides"]["D"][0]["#"], stated["negative_slope"]["#"]) == (stride, slope)


@pytest.mark.parametrize(
    ("name", "release", "message"),
    [
        ("model.json", "3.4", "JSON for Paddle 3.0, 3.1, 3.2, 3.3, not '3.4'"),
        ("model.json", "2.6", "for Paddle 2, save as .pdmodel"),
        ("model.pdmodel", "3.0", "'paddle_version' is for .json"),
    ],
)
def test_an_unknown_target_is_refused(name, release, message, tmp_path):
    with pytest.raises(xpir.XpirError, match=message):
        saved('%x = pd_op.data(name = "x", shape = [1])', tmp_path / name, release)


def test_every_op_that_the_target_cannot_express_is_listed_and_nothing_is_written(tmp_path):
    text = """
        %x = pd_op.data(name = "x", shape = [3])
        %w = pd_builtin.parameter(parameter_name = "w") : tensor<1x1x3xf32>
        %a, %i = pd_op.argsort(%x, stable = true)
        %b, %j = pd_op.argsort(%a, stable = true)
        %c = pd_op.linear_interp(%w, out_w = 1, align_corners = false, align_mode = 0)
        %d = pd_op.add(%b, %c)
        pd_op.fetch(%d, name = "y", col = 0)"""
    with pytest.raises(xpir.XpirError) as refusal:
        saved(text, tmp_path / "model.pdmodel")
    _, argsort, resize = str(refusal.value).splitlines()
    assert "pd_op.argsort (at <text>:4) and 1 more: it has no 'stable'" in argsort
    assert "it resizes to one pixel by taking the first" in resize
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("fetches", "message"),
    [
        ([("%x", "y"), ("%sum", "y")], "y would be two"),
        ([("%x", "fetch")], "fetch would be two"),
        ([("%sum", "w")], "name of a parameter that holds another value"),
        ([("%sizes", "x")], "name of an input of another type"),
    ],
)
def test_outputs_that_one_variable_cannot_hold_are_refused(fetches, message, tmp_path):
    text = """
        %x = pd_op.data(name = "x", shape = [3])
        %w = pd_builtin.parameter(parameter_name = "w") : tensor<3xf32>
        %sum = pd_op.add(%x, %w)
        %sizes = pd_op.shape(%x)"""
    for col, (value, name) in enumerate(fetches):
        text += f'\npd_op.fetch({value}, name = "{name}", col = {col})'
    with pytest.raises(xpir.XpirError, match=message):
        saved(text, tmp_path / "model.pdmodel")


def test_a_json_region_shares_no_buffer_that_is_still_needed(tmp_path):
    text = """
        %x = pd_op.data(name = "x", shape = [3])
        %c = pd_op.data(name = "c", shape = [1], dtype = i1)
        %kept = pd_op.sin(%x)
        %spare = pd_op.cos(%x)
        %go = pd_op.logical_not(%c)
        %early = pd_op.cast(%go, dtype = f32)
        %a, %b = pd_op.while(%go, %kept, %spare) body {
        ^bb0(%p: tensor<3xf32>, %q: tensor<3xf32>):
          %stop = pd_op.logical_not(%c)
          %new = pd_op.add(%p, %q)
          pd_op.yield(%stop, %new, %kept)
        }
        %y = pd_op.add(%a, %early)
        pd_op.fetch(%y, name = "y", col = 0)"""
    module = xpir.load(saved(text, tmp_path / "model.json")).module
    (loop,) = (op for op in module.ops if op.regions)
    makers = [value.owner.name for op in (loop, loop.body.block.last_op) for value in op.operands]
    assert makers == [
        f"pd_op.{n}" for n in ["assign", "assign", "cos", "logical_not", "add", "assign"]
    ]


def test_a_json_array_is_stacked_along_an_axis_counted_from_the_front(tmp_path):
    text = """
        %x = pd_op.data(name = "x", shape = [3])
        %zero = pd_op.full(shape = [1], value = 0, dtype = i64)
        %empty = pd_op.create_array()
        %array = pd_op.array_write_(%empty, %x, %zero)
        %y, %sizes = pd_op.array_to_tensor(%array, axis = -1, use_stack = true)
        pd_op.fetch(%y, name = "y", col = 0)"""
    assert "axis = 1," in str(xpir.load(saved(text, tmp_path / "model.json")))


@pytest.mark.parametrize(("suffix", "version"), TARGETS)
def test_what_paddle_computes_wrongly_is_not_written(suffix, version, tmp_path):
    source = Path(__file__).with_name("written") / "corners.mlir"
    text = str(xpir.load(saved(source.read_text(), tmp_path / f"model{suffix}", version)))
    for absent in ("pd_op.pool2d", "where_grad", "expand_as", "value = -1,", "axes = [-2]"):
        assert absent not in text
    assert "offset = -1, axis1 = 1, axis2 = 3" in text


def test_a_json_resize_names_its_layout_as_for_an_image(tmp_path):
    text = """
        %x = pd_op.data(name = "x", shape = [1, 2, 4])
        %y = pd_op.linear_interp(%x, out_w = 7, data_format = "NCW")
        pd_op.fetch(%y, name = "y", col = 0)"""
    assert '"NCW"' not in saved(text, tmp_path / "model.json").read_text()
