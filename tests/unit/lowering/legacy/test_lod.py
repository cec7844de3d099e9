"""A legacy program's LoDs become offsets on import, and LoDs again in a `.pdmodel`."""

import numpy as np
import pytest
from lod_programs import FEEDS, ROWS, op, pool, program, run, saved
from support import ROOT

import xpir
from xpir import XpirError
from xpir.tools.arrays import random_feeds


@pytest.mark.parametrize("levels", [0, 1])
def test_ordinary_ops_pass_the_sequences_on(levels):
    summed = program(op("square", "a", X="x"), op("scale", "b", X="a"), pool("b"), levels=levels)
    assert summed.input_names == ["x", "x.lod0"]
    assert run(summed) == [21, 34]


def test_only_the_offsets_that_an_op_needs_are_inputs_but_others_may_be_given():
    reset = program(op("lod_reset", "a", X="x", Y="y"), pool("a"), y=(-1, 1))
    assert reset.input_names == ["x", "y", "y.lod0"]
    assert run(reset, FEEDS | {"y": ROWS, "y.lod0": [0, 1, 5]}) == [1, 14]


def test_concat_along_the_rows_joins_the_sequences():
    assert run(program(op("concat", "a", X="x x", axis=0), pool("a"))) == [7, 8, 7, 8]


def test_expand_repeats_sequences_or_else_rows():
    assert len(run(program(op("sequence_expand", "out", X="x", Y="x")))) == 3 * 3 + 2 * 2
    pooled = op("sequence_pool", "a", X="x", pooltype="SUM")
    assert run(program(pooled, op("sequence_expand", "out", X="a", Y="x"))) == [7, 7, 7, 8, 8]


def test_each_image_is_a_sequence_of_windows():
    windows = op("im2sequence", "a", X="x", kernels=(1, 1), strides=(1, 2))
    images = np.arange(6, dtype=np.float32).reshape(2, 1, 1, 3)
    assert run(program(windows, pool("a"), x=(-1, 1, 1, 3), levels=0), {"x": images}) == [2, 8]


def test_a_lod_says_which_image_a_box_is_in():
    reset = op("lod_reset", "boxes", X="x", target_lod=(0, 1, 3))
    clip = op("box_clip", "out", "Output", Input="boxes", ImInfo="info")
    feeds = {"x": np.full((3, 4), 50, np.float32), "info": np.float32([[8, 6, 1], [40, 20, 2]])}
    clipped = run(program(reset, clip, x=(-1, 4), info=(-1, 3), levels=0), feeds)
    assert clipped == [5, 7] * 2 + [9, 19] * 4
    bins = {"pooled_height": 1, "pooled_width": 1, "spatial_scale": 1.0}
    align = op("roi_align", "out", X="image", ROIs="boxes", **bins)
    feeds = {"x": np.zeros((3, 4), np.float32), "image": np.float32([6, 7]).reshape(2, 1, 1, 1)}
    assert run(program(reset, align, x=(-1, 4), image=(-1, 1, 1, 1), levels=0), feeds) == [6, 7, 7]


def test_missing_offsets_get_an_example():
    with pytest.raises(XpirError, match=r"'x.lod0' is not given.*\[0, 3, 4, 8\]"):
        run(program(pool("x")), {"x": ROWS})


@pytest.mark.parametrize("offsets", [[3, 2], [0, 3], [0, 6], [0, 4, 3, 5], [1, 5], []])
def test_offsets_must_fit_the_rows(offsets):
    with pytest.raises(XpirError, match=r"'x.lod0'.*do not fit 5 rows.*\[0, 3, 4, 8\]"):
        run(program(pool("x")), {"x": ROWS, "x.lod0": np.int64(offsets)})


def test_a_sequence_longer_than_its_padding_is_refused():
    zero = op("fill_constant", "zero", shape=(1,), value=0.0, dtype=5)
    padded = program(zero, op("sequence_pad", "out", X="x", PadValue="zero", padded_length=2))
    with pytest.raises(XpirError, match=r"sequence_pad.*a sequence has 3 rows"):
        run(padded)


def test_random_inputs_have_valid_offsets():
    summed = program(pool("x"))
    assert random_feeds(summed, {"x": (6, 1)}, 4, 0)["x.lod0"].tolist() == [0, 6]
    assert random_feeds(summed, {"x": (6, 1), "x.lod0": (3,)}, 4, 0)["x.lod0"].tolist() == [0, 3, 6]


def test_three_levels_name_the_op_and_can_still_be_saved(tmp_path):
    nested = program(op("tanh", "a", X="x"), pool("a"), levels=3)
    with pytest.raises(XpirError, match=r"ops.md\)\n  sequence_pool: .*too many levels"):
        xpir.Executor(nested)
    block = saved(nested, tmp_path / "model.pdmodel")
    assert [each.type for each in block.ops] == ["feed", "tanh", "sequence_pool", "fetch"]
    assert block.variables["x"].lod_level == 3


def test_an_unknown_op_keeps_the_lod_that_passes_through_it(tmp_path):
    block = saved(program(op("mystery", "a", X="x"), pool("a")), tmp_path / "model.pdmodel")
    assert [each.type for each in block.ops] == ["feed", "mystery", "sequence_pool", "fetch"]


def test_a_pdmodel_takes_and_gives_sequences(tmp_path):
    reverse = op("sequence_reverse", "b", "Y", X="a")
    original = program(op("square", "a", X="x"), reverse, op("sqrt", "out", X="b"))
    block = saved(original, path := tmp_path / "model.pdmodel")
    types = ["feed", "square", "lod_reset", "sequence_reverse", "sqrt", "lod_reset", "fetch"]
    assert [each.type for each in block.ops] == types
    assert block.variables["x"].lod_level == 1
    assert run(xpir.load(path)) == [2, 4, 1, 5, 3]


def test_a_pdmodel_computes_the_offsets_that_dense_ops_read(tmp_path):
    block = saved(program(pool("x")).apply("decompose"), path := tmp_path / "model.pdmodel")
    assert "x.lod0" not in block.variables
    assert run(xpir.load(path)) == [7, 8]


def test_json_takes_the_offsets_as_an_input(tmp_path):
    program(pool("x")).save(path := tmp_path / "model.json")
    assert "sequence_pool" not in [
        each.name.partition(".")[2] for each in xpir.load(path).module.ops
    ]
    assert run(xpir.load(path)) == [7, 8]


def test_text_that_holds_sequence_ops_as_opaque_is_saved_as_before(tmp_path):
    block = saved(xpir.load(ROOT / "tests/stored/sequences.mlir"), path := tmp_path / "m.pdmodel")
    assert [each.type for each in block.ops] == ["feed", "square", "sequence_pool", "fetch"]
    assert block.variables["x"].lod_level == 1
    assert run(xpir.load(path)) == [21, 34]


def types_before_fetch(original, tmp_path):
    return [each.type for each in saved(original, tmp_path / "model.pdmodel").ops][:-1]


@pytest.mark.parametrize(("shape", "has_lod"), [((-1, 1, 1), True), ((1, -1), False)])
def test_an_output_keeps_its_lod_through_a_reshape_that_keeps_the_rows(shape, has_lod, tmp_path):
    reverse, reshape = (
        op("sequence_reverse", "a", "Y", X="x"),
        op("reshape2", "b", X="a", shape=shape),
    )
    types = types_before_fetch(program(reverse, reshape, op("sqrt", "out", X="b")), tmp_path)
    assert (types[-1] == "lod_reset") == has_lod


def test_an_op_that_may_keep_the_rows_is_given_the_lod(tmp_path):
    ops = op("sequence_reverse", "a", "Y", X="x"), op("sqrt", "b", X="a")
    original = program(*ops, op("slice", "out", Input="b", axes=(0,), starts=(0,), ends=(9,)))
    assert types_before_fetch(original, tmp_path)[-2:] == ["lod_reset", "slice"]


@pytest.mark.parametrize(("reversed", "is_before"), [("x", False), ("y", False), ("y", True)])
def test_a_product_beside_such_an_op_passes_the_lod_on(reversed, is_before, tmp_path):
    first = op("sequence_reverse", "a", "Y", X=reversed)
    source = "a" if reversed == "x" else "x"
    some = {"axes": (0,), "starts": (0,), "ends": (3,)}
    if is_before:
        ops = op("mul", "b", X=source, Y="w"), op("slice", "out", Input="b", **some)
    else:
        ops = op("slice", "b", Input=source, **some), op("mul", "out", X="b", Y="w")
    original = program(first, *ops, y=(-1, 1), w=(1, 1))
    written = saved(original, tmp_path / "model.pdmodel").ops
    (product,) = (each for each in written if each.type == "matmul_v2")
    (carrier,) = (each for each in written if each.inputs.get("Y") == product.outputs["Out"])
    assert carrier.type == "elementwise_mul"
    feeds = FEEDS | {"y": ROWS, "y.lod0": [0, 5], "w": np.float32([[2]])}
    wanted = [4, 8, 2] if reversed == "x" else [2, 8, 4]
    assert run(original, {name: feeds[name] for name in original.input_names}) == wanted


def test_a_boolean_output_gets_its_lod_as_a_float(tmp_path):
    cast = op("cast", "out", X="a", in_dtype=5, out_dtype=0)
    original = program(op("sequence_reverse", "a", "Y", X="x"), cast)
    assert types_before_fetch(original, tmp_path)[-2:] == ["lod_reset", "cast"]


def test_an_output_shares_the_lod_of_an_input_whose_offsets_no_op_needs(tmp_path):
    original = program(op("sequence_reverse", "a", "Y", X="y"), op("sqrt", "out", X="x"), y=(-1, 1))
    assert "x.lod0" not in original.input_names
    assert types_before_fetch(original, tmp_path)[-1] == "elementwise_mul"
    assert run(xpir.load(tmp_path / "model.pdmodel"), {"x": ROWS**2, "y": ROWS}) == [1, 4, 2, 3, 5]
