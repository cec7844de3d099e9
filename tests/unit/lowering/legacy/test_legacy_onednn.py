"""Forms that Paddle 2.6's default predictor gets wrong are not written."""

import numpy as np
import pytest

import xpir
from xpir.dialects.core.locations import Location
from xpir.formats.program_desc import LegacyBlock, LegacyOp, LegacyProgram, Variable, parse_binary
from xpir.formats.proto import DTYPE_CODES
from xpir.lowering.legacy.exporter import to_legacy
from xpir.lowering.legacy.importer import translate


def written_ops(build, shape, tmp_path):
    """The ops of the saved program, which must compute the same."""
    b = xpir.Builder()
    b.output("y", build(b, b.input("x", shape)))
    b.program().save(path := tmp_path / "model.pdmodel")
    x = np.random.default_rng(0).uniform(1, 2, [4 if n < 0 else n for n in shape])
    feeds = {"x": x.astype(np.float32)}
    got, want = (xpir.Executor(each).run(feeds)[0] for each in (xpir.load(path), b.program()))
    np.testing.assert_allclose(got, want, rtol=1e-5, strict=True)
    return {op.type: op for op in parse_binary(path.read_bytes(), "").blocks[0].ops}


@pytest.mark.parametrize(("rows", "broadcast"), [(2, "expand_v2"), (-1, "fill_any_like")])
def test_a_dividend_has_the_shape_of_the_quotient(rows, broadcast, tmp_path):
    assert broadcast in written_ops(lambda b, x: x[:, :1] / x, [rows, 3], tmp_path)
    assert broadcast not in written_ops(lambda b, x: x / x[:1, :1].sum([0]), [rows, 3], tmp_path)


@pytest.mark.parametrize(
    ("paddings", "instead"),
    [([1, 2], "pad3d"), ([0, 0, 1, 0, 2, 3, 0, 1], "pad3d"), ([1, 0, 0, 0, 0, 0, 2, 1], "concat")],
)
def test_pad_is_not_written(paddings, instead, tmp_path):
    shape = [-1] * (len(paddings) // 2)
    ops = written_ops(lambda b, x: b.pad(x, 5.0, paddings=paddings), shape, tmp_path)
    assert instead in ops
    assert "pad" not in ops


@pytest.mark.parametrize(
    ("size", "fields", "expected"),
    [
        (-1, {"scale": [2.0, 2.0], "align_corners": False}, {"bilinear_interp_v2"}),
        (-1, {"scale": [2.0, 2.0], "align_corners": True}, {"bilinear_interp"}),
        (-1, {"out_h": 7, "out_w": 5, "align_corners": True}, {"bilinear_interp"}),
        (4, {"scale": [1.5, 0.5], "align_corners": True}, {"bilinear_interp"}),
        (-1, {"scale": [1.5, 0.5], "align_corners": True}, {"bilinear_interp_v2", "cast"}),
    ],
)
def test_a_resize_reaches_onednn_only_if_it_samples_pixel_centres(size, fields, expected, tmp_path):
    def resize(b, x):
        return b.bilinear_interp(x, align_mode=0, **fields)

    assert written_ops(resize, [1, 2, size, size], tmp_path).keys() - {"feed", "fetch"} == expected


def test_a_nearest_resize_keeps_to_ops_that_openvino_reads(tmp_path):
    ops = written_ops(lambda b, x: b.nearest_interp(x, out_h=7, out_w=5), [1, 2, 4, 4], tmp_path)
    assert {"nearest_interp_v2", "gather"} <= ops.keys()


@pytest.mark.parametrize("type", ["nearest_interp", "nearest_interp_v2", "bilinear_interp_v2"])
def test_a_legacy_resize_is_written_in_the_generation_that_it_was_read_in(type):
    variables = {name: Variable(name, shape=(1, 2, 4, 4)) for name in "xy"}
    sizes = {"out_h": 7, "out_w": 5, "align_corners": True}
    resize = LegacyOp(type, {"X": ["x"]}, {"Out": ["y"]}, sizes, origin=Location(legacy_op=type))
    block = LegacyBlock(variables, [resize, LegacyOp("fetch", {"X": ["y"]}, {}, {})])
    ops = to_legacy(translate(LegacyProgram([block]), {})).blocks[0].ops
    assert [op.type for op in ops] == ["feed", type, "fetch"]


def test_only_the_last_section_of_a_split_is_left_open(tmp_path):
    ops = written_ops(lambda b, x: b.split(x, [2, -1, 1], 0)[2], [7], tmp_path)
    assert ops["split"].attributes["sections"] == (2, 4, 1)


def test_a_lone_constant_output_is_written_twice_so_that_its_fetch_is_not_folded(tmp_path):
    ops = written_ops(lambda b, x: b.full(shape=[2], value=7.0), [1], tmp_path)
    assert ops["assign"].inputs["X"] == ops["assign"].outputs["Out"] == ops["fetch"].inputs["X"]
    assert "assign" not in written_ops(lambda b, x: x + x, [1], tmp_path)


def test_a_fill_states_its_type_as_openvino_needs(tmp_path):
    ops = written_ops(lambda b, x: b.full_like(x, 2.0) + x, [-1, 3], tmp_path)
    assert ops["fill_any_like"].attributes["dtype"] == DTYPE_CODES["float32"]
