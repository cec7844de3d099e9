"""The ops that draw, whose distributions are held to those of Paddle's sources."""

import numpy as np
import pytest
from one_op_files import run_json, run_legacy

MANY = 4000


def shares(draws, size):
    return np.bincount(draws.ravel(), minlength=size) / len(draws)


def test_the_classes_that_occur_come_first():
    labels, classes = run_json(
        "class_center_sample", np.array([7, 2, 7]), num_classes=9, num_samples=6
    )
    assert (labels.tolist(), classes[:2].tolist()) == ([1, 0, 1], [2, 7])
    assert len(set(classes)) == len(classes) == 6


@pytest.mark.parametrize(
    ("sampler", "expected"),
    [(0, [0.25] * 4), (1, [*np.log([2, 3 / 2, 4 / 3]) / np.log(4), 0]), (2, [0.1, 0.65, 0.25, 0])],
)
def test_nce_draws_from_its_noise_distribution(sampler, expected):
    tables = {
        "CustomDistProbs": np.float32(expected),
        "CustomDistAlias": np.int32([1, -1, -1, 1]),
        "CustomDistAliasProbs": np.float32([0.4, 1, 1, 0]),
    }
    x, labels = np.ones((MANY, 1), np.float32), np.zeros((MANY, 1), np.int64)
    attributes = {"num_total_classes": 4, "num_neg_samples": 1, "sampler": sampler}
    (drawn,) = run_legacy(
        "nce", "SampleLabels", attributes, Input=x, Label=labels, Weight=x[:4], **tables
    )
    np.testing.assert_allclose(shares(drawn[:, 1], 4), expected, atol=0.03)


def test_neighbors_are_drawn_once_each_and_by_their_weights():
    sources, starts, nodes = np.array([0, 1, 2, 3]), np.array([0, 4]), np.zeros(MANY, np.int64)
    given = sources, starts, nodes, sources + 10, None
    drawn, counts, ids = run_json("graph_sample_neighbors", *given, sample_size=3, return_eids=True)
    assert (counts == 3).all()
    assert (ids == drawn + 10).all()
    assert np.diff(np.sort(drawn.reshape(-1, 3))).all()
    np.testing.assert_allclose(shares(drawn.reshape(-1, 3), 4), 0.75, atol=0.03)

    weights = np.float32([0.1, 0.2, 0.3, 0.4])
    given = sources, starts, weights, nodes, sources
    drawn, *_ = run_json("weighted_sample_neighbors", *given, sample_size=1, return_eids=True)
    np.testing.assert_allclose(shares(drawn, 4), weights, atol=0.03)


def test_a_tree_gives_other_nodes_of_the_layer_once_each():
    given = np.zeros((MANY, 1), np.int32), np.int32([[3]]), np.int32([[1], [2], [3], [4], [5]])
    attributes = {"neg_samples_num_list": [3], "layer_offset": [0, 5], "seed": 5}
    drawn, _, _ = run_json("tdm_sampler", *given, **attributes)
    assert np.diff(np.sort(drawn)).all()
    np.testing.assert_allclose(shares(drawn, 6), [0, 0.75, 0.75, 1, 0.75, 0.75], atol=0.03)


def test_each_image_gets_its_own_sample_of_anchors():
    box, far, offsets = [0, 0, 9, 9], [20, 20, 29, 29], np.arange(MANY + 1)
    scored, labels = run_legacy(
        "rpn_target_assign",
        "ScoreIndex TargetLabel",
        {"rpn_straddle_thresh": 0.0, "rpn_batch_size_per_im": 4},
        Anchor=np.float32([box] * 2 + [far] * 4),
        GtBoxes=(np.float32([box] * MANY), offsets),
        IsCrowd=(np.zeros((MANY, 1), np.int32), offsets),
        ImInfo=np.float32([[30, 30, 1]] * MANY),
    )
    assert (labels.reshape(-1, 4) == [1, 0, 0, 0]).all()
    np.testing.assert_allclose(shares(scored.reshape(-1, 4) % 6, 6), [0.5] * 2 + [0.75] * 4, 0.06)
