import numpy as np
import pytest
from support import run_op

from xpir.dialects import pd_op
from xpir.interp.polygons import polygon_overlaps

SQUARE = [0, 0, 2, 0, 2, 2, 0, 2]
DIAMOND = [1, 0, 2, 1, 1, 2, 0, 1]


@pytest.mark.parametrize(
    ("other", "overlap"),
    [
        (SQUARE, 1),
        (DIAMOND, 1 / 2),
        ([1, 1, 1, 3, 3, 3, 3, 1], 1 / 7),  # it runs the other way round
        ([0, 0, 4, 0, 1, 1, 0, 4], (10 / 3 - 2 / 3) / (8 - 8 / 3)),  # it is not convex
        ([5, 5, 6, 5, 6, 6, 5, 6], 0),
        ([1, 1] * 4, 0),
    ],
)
def test_the_overlap_with_a_square(other, overlap):
    assert polygon_overlaps(np.array([SQUARE]), np.array([other])) == pytest.approx(overlap)


@pytest.mark.parametrize(("threshold", "kept"), [(0.4, [0]), (0.6, [0, 1])])
def test_polygons_with_one_bounding_box_need_not_suppress_each_other(threshold, kept):
    boxes, scores = np.float32([[SQUARE, DIAMOND]]), np.float32([[[0.9, 0.8]]])
    limits = {"score_threshold": 0, "nms_top_k": -1, "keep_top_k": -1, "background_label": -1}
    out, _, _ = run_op(pd_op.MulticlassNms3Op, boxes, scores, nms_threshold=threshold, **limits)
    assert out[:, 2:].tolist() == boxes[0, kept].tolist()
