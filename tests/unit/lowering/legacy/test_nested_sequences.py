"""Two levels of LoD, and the beam search that is built on them."""

import numpy as np
import pytest
from lod_programs import ROWS, op, pool, program, run, saved

import xpir
from xpir import XpirError
from xpir.tools.arrays import random_feeds

NESTED = {"x": ROWS, "x.lod0": np.int64([0, 2, 3]), "x.lod1": np.int64([0, 1, 3, 5])}
TWICE = (op("sequence_pool", "a", X="x", pooltype="MAX"), pool("a"))


def test_pooling_takes_the_inner_level_and_leaves_the_outer():
    pooled = program(*TWICE, levels=2)
    assert pooled.input_names == [*NESTED]
    assert run(pooled, NESTED) == [1 + 4, 5]


@pytest.mark.parametrize(("level", "expected"), [(0, [1, 1, 4]), (-1, [1, 4, 4, 2, 2])])
def test_expand_goes_by_either_level(level, expected):
    first = op("slice", "a", Input="x", axes=(0,), starts=(0,), ends=(2 if level == 0 else 3,))
    expand = op("sequence_expand", "out", X="a", Y="x", ref_level=level)
    assert run(program(first, expand, levels=2), NESTED) == expected


def test_the_outer_offsets_must_fit_the_inner_sequences():
    with pytest.raises(XpirError, match=r"'x.lod0' does not suit 'x.lod1'.*end at 3"):
        run(program(*TWICE, levels=2), NESTED | {"x.lod0": np.int64([0, 2, 5])})


def test_random_inputs_have_valid_offsets():
    pooled = program(*TWICE, levels=2)
    feeds = random_feeds(pooled, {"x": (6, 1), "x.lod1": (4,)}, 4, 0)
    assert [feeds[f"x.lod{level}"].tolist() for level in (0, 1)] == [[0, 3], [0, 2, 4, 6]]


def test_a_pdmodel_takes_and_gives_two_levels(tmp_path):
    original = program(op("sequence_softmax", "out", X="x"), levels=2)
    block = saved(original, path := tmp_path / "model.pdmodel")
    assert (block.variables["x"].lod_level, "x.lod1" in block.variables) == (2, False)
    assert any(each.attributes.get("append") for each in block.ops)
    assert run(xpir.load(path), NESTED) == pytest.approx(run(original, NESTED))


def search(steps):
    """Each token's row of `table` holds the chances of the next one. Token 0 is the end."""
    before = [
        op("fill_constant", "i", shape=(1,), value=0.0, dtype=3),
        op("fill_constant", "count", shape=(1,), value=float(steps), dtype=3),
        op("cast", "first", X="x", in_dtype=5, out_dtype=3),
        op("scale", "zeros", X="x", scale=0.0),
        op("write_to_array", "id_array", X="first", I="i"),
        op("write_to_array", "score_array", X="zeros", I="i"),
        op("less_than", "goes_on", X="i", Y="count"),
    ]
    step = op("beam_search", level=0, beam_size=2, end_id=0, is_accumulated=False)
    step.inputs = {"pre_ids": ["last"], "pre_scores": ["so_far"], "scores": ["chances"]}
    step.outputs = {"selected_ids": ["ids"], "selected_scores": ["scores"]}
    body = [
        op("read_from_array", "last", X="id_array", I="i"),
        op("read_from_array", "so_far", X="score_array", I="i"),
        op("lookup_table", "chances", W="table", Ids="last"),
        step,
        op("increment", "i", X="i", step=1.0),
        op("write_to_array", "id_array", X="ids", I="i"),
        op("write_to_array", "score_array", X="scores", I="i"),
        op("less_than", "goes_on", X="i", Y="count"),
    ]
    slots = {"Ids": "id_array", "Scores": "score_array"}
    decode = op("beam_search_decode", "out", "SentenceIds", **slots, beam_size=2, end_id=0)
    loop = op("while", Condition="goes_on", sub_block=1)
    return program(*before, loop, decode, body=body, levels=2, table=(4, 4))


TABLE = np.float32([[1, 1, 1, 1], [1, 1, 5, 3], [3, 2, 1, 4], [9, 0.2, 0.5, 0.3]]) / 10
SOURCES = {"x": np.float32([[1], [3]]), "table": TABLE}
SOURCES |= dict.fromkeys(("x.lod0", "x.lod1"), np.arange(3))


@pytest.mark.parametrize(
    ("steps", "texts"),
    [
        (1, [[1, 2], [1, 3], [3, 0], [3, 2]]),
        (2, [[1, 3, 0], [1, 2, 3], [3, 0], [3, 2, 3]]),
        (6, [[1, 3, 0], [1, 2, 3, 0], [3, 0], [3, 2, 3, 0]]),
    ],
)
def test_beam_search_gives_each_source_s_best_texts_first(steps, texts):
    assert run(search(steps), SOURCES) == [token for text in texts for token in text]
