"""Legacy image ops that `pd_op` has no exact twin of."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import xpir
from xpir.formats.program_desc import LegacyBlock, LegacyOp, LegacyProgram, Variable
from xpir.lowering.legacy.importer import translate


def run_legacy(type, inputs, outputs, dynamic=False, **attributes):
    """Runs one op, whose variables are named after their slots."""
    feeds = {slot: np.asarray(array, "float32") for slot, array in inputs.items()}
    variables = {
        slot: Variable(
            slot,
            dtype="float32",
            shape=(-1,) * array.ndim if dynamic else array.shape,
            need_check_feed=True,
        )
        for slot, array in feeds.items()
    }
    ops = [LegacyOp(type, {s: [s] for s in inputs}, {s: [s] for s in outputs}, attributes)]
    ops += [
        LegacyOp("fetch", {"X": [slot]}, {"Out": ["fetch"]}, {"col": col})
        for col, slot in enumerate(outputs)
    ]
    module = translate(LegacyProgram([LegacyBlock(variables, ops)]), {})
    return xpir.Executor(xpir.Program(module)).run(feeds)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("type", "scale", "expected"),
    [
        ("bilinear_interp", 1.5, [0, 6, 16, 24]),
        ("bilinear_interp", 2.0, [0, 4, 8, 16, 24, 24]),
        ("bilinear_interp_v2", [1.5, 1.5], [0, 16 / 3, 40 / 3, 24]),
    ],
)
def test_only_the_second_generation_spaces_pixels_by_the_scale(type, scale, expected, dynamic):
    inputs = {"X": [[[[0, 8, 24]]]]}
    (got,) = run_legacy(type, inputs, ["Out"], dynamic, scale=scale, align_corners=False)
    assert_allclose(got[0, 0, 0], expected, rtol=1e-6)


def test_the_first_generation_takes_a_computed_scale():
    inputs = {"X": [[[0, 8, 24]]], "Scale": [1.5]}
    (got,) = run_legacy("linear_interp", inputs, ["Out"], align_corners=False)
    assert got.tolist() == [[[0, 6, 16, 24]]]


def test_a_lone_pixel_is_the_first():
    attributes = {"out_w": 1, "align_corners": False, "align_mode": 0}
    (got,) = run_legacy("linear_interp_v2", {"X": [[[2, 8, 24]]]}, ["Out"], **attributes)
    assert got.tolist() == [[[2]]]


def test_batch_norm_without_attributes_uses_the_batch():
    inputs = {"X": [[1], [5]], "Mean": [0], "Variance": [1], "Scale": [3], "Bias": [1]}
    assert_allclose(run_legacy("batch_norm", inputs, ["Y"])[0], [[-2], [4]], rtol=1e-5)


@pytest.mark.parametrize(
    ("type", "threshold", "expected"),
    [
        ("multiclass_nms", 0.25, [[1, 0.5, 0, 0, 4, 4]]),
        ("multiclass_nms", 0.75, [[-1]]),
        ("multiclass_nms2", 0.75, []),
    ],
)
def test_only_the_first_nms_marks_an_empty_result(type, threshold, expected):
    inputs = {"BBoxes": [[[0, 0, 4, 4]]], "Scores": [[[1], [0.5]]]}
    (got,) = run_legacy(
        type, inputs, ["Out"], score_threshold=threshold, nms_top_k=-1, keep_top_k=-1
    )
    assert got.tolist() == expected


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("step", [0.0, 9.0])
def test_density_prior_box(step, dynamic):
    boxes, variances = run_legacy(
        "density_prior_box",
        {"Input": np.zeros((1, 1, 1, 1)), "Image": np.zeros((1, 3, 9, 9))},
        ["Boxes", "Variances"],
        dynamic,
        fixed_sizes=[3.0],
        fixed_ratios=[4.0],
        densities=[2],
        variances=[1.0, 1.0, 2.0, 2.0],
        step_w=step,
        step_h=step,
        clip=False,
        flatten_to_2d=True,
    )
    expected = [[0, 1.25, 5, 2.75], [3, 1.25, 9, 2.75], [0, 5.25, 5, 6.75], [3, 5.25, 9, 6.75]]
    assert_allclose(boxes * 9, expected, atol=1e-5)
    assert variances.tolist() == [[1, 1, 2, 2]] * 4
