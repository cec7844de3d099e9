"""Suppression on more boxes than the kernels compare at once."""

import tracemalloc

import numpy as np
import pytest
from support import run_op

from xpir.dialects import pd_op
from xpir.interp.boxes import overlaps


def boxes_and_scores(count, extent):
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, extent, (count, 2))
    boxes = np.hstack([corners, corners + rng.uniform(1, 3, (count, 2))])
    return boxes.astype(np.float32), np.linspace(1, 0.1, count, dtype=np.float32)


SELECT_ALL = {"score_threshold": 0.0, "nms_top_k": -1, "keep_top_k": -1, "background_label": -1}


@pytest.mark.parametrize("use_gaussian", [False, True])
def test_matrix_nms_decays_each_score_by_all_better_boxes(use_gaussian):
    boxes, scores = boxes_and_scores(700, 30)
    overlap = overlaps(boxes, boxes, 0)
    worst = np.array([row[:index].max(initial=0) for index, row in enumerate(overlap)])
    factors = np.exp(2 * (worst**2 - overlap**2)) if use_gaussian else (1 - overlap) / (1 - worst)
    want = scores * [row[:index].min(initial=1) for index, row in enumerate(factors)]
    options = SELECT_ALL | {"post_threshold": 0.0, "use_gaussian": use_gaussian}
    rows, places, _ = run_op(pd_op.MatrixNmsOp, boxes[None], scores[None, None], **options)
    assert len(rows) == len(boxes)
    np.testing.assert_allclose(rows[:, 1], want[places.ravel()], 1e-5)


@pytest.mark.parametrize("op_class", [pd_op.MatrixNmsOp, pd_op.MulticlassNms3Op, pd_op.NmsOp])
def test_no_kernel_holds_the_overlaps_of_all_pairs(op_class):
    boxes, scores = boxes_and_scores(count := 4000, 1000)
    options = SELECT_ALL | ({"post_threshold": 0.0} if op_class is pd_op.MatrixNmsOp else {})
    tracemalloc.start()
    try:
        if op_class is pd_op.NmsOp:
            run_op(op_class, boxes)
        else:
            run_op(op_class, boxes[None], scores[None, None], **options)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < count * count  # a byte for each pair
