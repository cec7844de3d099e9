"""Convolution, pooling, resizing and detection against plain loops, and on empty batches."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import run_op

import xpir
from xpir.dialects import pd_op


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


def random_boxes(rng, *shape):
    starts = rng.uniform(0, 8, (*shape, 2))
    return np.concatenate([starts, starts + rng.uniform(1, 6, starts.shape)], -1)


def draw_convolution(rng, rank):
    groups = int(rng.integers(1, 4))
    inputs, outputs = rng.integers(1, 3, 2)
    x = rng.normal(size=(2, groups * inputs, *rng.integers(5, 8, rank)))
    filter = rng.normal(size=(groups * outputs, inputs, *rng.integers(1, 4, rank)))
    fields = {
        "groups": groups,
        "strides": rng.integers(1, 4, rank).tolist(),
        "dilations": rng.integers(1, 3, rank).tolist(),
        "paddings": rng.integers(0, 3, 2 * rank).tolist(),
    }
    return x, filter, fields


def convolve(x, filter, groups, strides, dilations, paddings):
    x = np.pad(x, [(0, 0), (0, 0), *np.reshape(paddings, (-1, 2))])
    extent = (np.array(filter.shape[2:]) - 1) * dilations + 1
    result = np.zeros((len(x), len(filter), *((x.shape[2:] - extent) // strides + 1)))
    for image, channel, *place in np.ndindex(result.shape):
        group = np.split(x[image], groups)[channel * groups // len(filter)]
        starts = np.multiply(place, strides)
        window = group[:, *map(slice, starts, starts + extent, dilations)]
        result[image, channel, *place] = (window * filter[channel]).sum()
    return result


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("op", "rank"), [(pd_op.Conv2dOp, 2), (pd_op.Conv3dOp, 3)])
def test_convolution_in_both_layouts(op, rank, seed):
    x, filter, fields = draw_convolution(np.random.default_rng(seed), rank)
    expected = convolve(x, filter, **fields)
    assert_allclose(run_op(op, x, filter, **fields)[0], expected, atol=1e-12)
    (last,) = run_op(op, np.moveaxis(x, 1, -1), filter, data_format="NHWC", dynamic=True, **fields)
    assert_allclose(np.moveaxis(last, -1, 1), expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("op", "rank"), [(pd_op.Conv2dTransposeOp, 2), (pd_op.Conv3dTransposeOp, 3)]
)
def test_transposed_convolution_is_the_adjoint(op, rank, seed):
    rng = np.random.default_rng(seed)
    x, filter, fields = draw_convolution(rng, rank)
    forward = convolve(x, filter, **fields)
    y = rng.normal(size=forward.shape)
    (back,) = run_op(op, y, filter, output_size=list(x.shape[2:]), **fields)
    assert np.vdot(back, x) == pytest.approx(np.vdot(forward, y))


@pytest.mark.parametrize("seed", range(4))
def test_deformable_convolution_with_whole_offsets_is_a_shifted_convolution(seed):
    x, filter, fields = draw_convolution(np.random.default_rng(seed), 2)
    expected = convolve(x, filter, **fields | {"paddings": [0, 2, 2, 0]})
    offset = np.ones((2, 2 * filter[0, 0].size, *expected.shape[2:]))
    offset[:, 1::2] = -1
    (got,) = run_op(pd_op.DeformableConvOp, x, offset, filter, **fields | {"paddings": [1, 1]})
    assert_allclose(got, expected, atol=1e-12)


@pytest.mark.parametrize("ceil_mode", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_pooling(seed, ceil_mode):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 9, (1, 1, *rng.integers(3, 7, 3))).astype("float32")
    size, strides, paddings = [3, 3, 2], rng.integers(1, 3, 3).tolist(), [1, 0, 0]
    fields = {"kernel_size": size, "strides": strides, "paddings": paddings, "ceil_mode": ceil_mode}
    (means,) = run_op(pd_op.Pool3dOp, x, pooling_type="avg", **fields)
    best, places = run_op(pd_op.MaxPool3dWithIndexOp, x, **fields)
    numbering = np.arange(x.size).reshape(x.shape)
    for place in np.ndindex(best.shape[2:]):
        starts = np.multiply(place, strides) - paddings
        window = (0, 0, *map(slice, np.maximum(starts, 0), starts + size))
        assert means[0, 0, *place] == pytest.approx(x[window].mean())
        assert best[0, 0, *place] == x[window].max()
        assert places[0, 0, *place] == numbering[window].flat[x[window].argmax()]


@pytest.mark.parametrize(("scale", "size"), [(2.3, 114), (float(np.float32(2.3)), 115)])
def test_a_scale_is_applied_in_the_precision_that_it_was_stored_in(scale, size):
    (resized,) = run_op(pd_op.LinearInterpOp, ones(1, 1, 50), scale=[scale])
    assert resized.shape == (1, 1, size)


def test_resizing_keeps_an_integer_type():
    x = np.array([[[[0, 9]]]], "uint8")
    (resized,) = run_op(pd_op.BilinearInterpOp, x, out_h=1, out_w=3, align_corners=True)
    assert_array_equal(resized, np.array([[[[0, 4, 9]]]], "uint8"), strict=True)


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("sizes", [(3, 4), (2, 3, 4)])
def test_the_identity_grid_gives_the_image_back(sizes, mode, align_corners):
    x = np.random.default_rng(0).normal(size=(1, 2, *sizes))
    theta = np.eye(len(sizes), len(sizes) + 1)[None]
    (grid,) = run_op(pd_op.AffineGridOp, theta, list(x.shape), align_corners=align_corners)
    (got,) = run_op(pd_op.GridSampleOp, x, grid, mode=mode, align_corners=align_corners)
    assert_allclose(got, x, atol=1e-12)


@pytest.mark.parametrize("sampling_ratio", [-1, 1, 3])
def test_roi_align_on_a_slope_gives_the_centres_of_the_bins(sampling_ratio):
    boxes = random_boxes(np.random.default_rng(0), 3) + 1
    slopes = np.indices((16, 16), float)[::-1]
    (got,) = run_op(
        pd_op.RoiAlignOp,
        np.stack([slopes, -slopes]),
        boxes,
        np.array([1, 2], "int32"),
        sampling_ratio=sampling_ratio,
        aligned=True,
    )
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2 - 0.5
    assert_allclose(got[..., 0, 0], centres * [[1], [-1], [-1]])


def overlap(a, b):
    shared = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0).prod()
    return shared / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - shared)


@pytest.mark.parametrize("eta", [1.0, 0.75])
@pytest.mark.parametrize("keep", [-1, 4])
def test_multiclass_nms(eta, keep):
    rng = np.random.default_rng(0)
    boxes, scores = random_boxes(rng, 2, 220), rng.uniform(size=(2, 3, 220))
    expected = []
    for image in range(2):
        rows = []
        for label in (1, 2):
            kept, threshold = [], 0.55
            for number in np.argsort(-scores[image, label])[:160]:
                box, score = boxes[image, number], scores[image, label, number]
                if score > 0.25 and all(overlap(box, other) <= threshold for other in kept):
                    kept.append(box)
                    rows.append([label, score, *box])
                    threshold *= eta if threshold > 0.5 else 1
        least = sorted(row[1] for row in rows)[-keep if keep > 0 else 0]
        expected.append([row for row in rows if row[1] >= least])
    found, index, counts = run_op(
        pd_op.MulticlassNms3Op,
        boxes,
        scores,
        score_threshold=0.25,
        nms_top_k=160,
        keep_top_k=keep,
        nms_threshold=0.55,
        nms_eta=eta,
    )
    assert_array_equal(found, np.concatenate(expected))
    assert_array_equal(boxes.reshape(-1, 4)[index[:, 0]], found[:, 2:])
    assert counts.tolist() == [len(rows) for rows in expected]


def test_counts_that_miss_the_boxes_are_refused():
    with pytest.raises(xpir.XpirError, match="do not add up to the 3 boxes"):
        run_op(pd_op.RoiPoolOp, ones(2, 1, 4, 4), ones(3, 4), ones(2, dtype="int32"))


IMAGES, FILTER, NO_COUNTS = ones(0, 4, 4, 4), ones(4, 4, 1, 1), ones(0, dtype="int32")
LIMITS = {"score_threshold": 0, "nms_top_k": 5, "keep_top_k": 5}
PROPOSALS = {"pre_nms_top_n": 5, "post_nms_top_n": 5, "nms_thresh": 0.5, "min_size": 1}
LEVELS = {"min_level": 2, "max_level": 3, "refer_level": 2, "refer_scale": 8}
EMPTY = {
    pd_op.Conv2dOp: ([IMAGES, FILTER], {}),
    pd_op.DepthwiseConv2dOp: ([IMAGES, ones(4, 1, 3, 3)], {"groups": 4, "strides": [2, 2]}),
    pd_op.Conv2dTransposeOp: ([IMAGES, FILTER, []], {}),
    pd_op.DeformableConvOp: ([IMAGES, ones(0, 2, 4, 4), FILTER], {}),
    pd_op.UnfoldOp: ([IMAGES], {"kernel_sizes": [2, 2]}),
    pd_op.FoldOp: ([ones(0, 4, 4)], {"kernel_sizes": [2, 2], "output_sizes": [3, 3]}),
    pd_op.Pool2dOp: ([IMAGES, [2, 2]], {"pooling_type": "avg", "adaptive": True}),
    pd_op.MaxPool2dWithIndexOp: ([IMAGES], {"kernel_size": [2, 2]}),
    pd_op.InstanceNormOp: ([IMAGES], {}),
    pd_op.GroupNormOp: ([IMAGES], {"groups": 2}),
    pd_op.LrnOp: ([IMAGES], {}),
    pd_op.BicubicInterpOp: ([IMAGES], {"scale": [2, 2]}),
    pd_op.PixelShuffleOp: ([IMAGES], {"upscale_factor": 2}),
    pd_op.PixelUnshuffleOp: ([IMAGES], {"downscale_factor": 2}),
    pd_op.TemporalShiftOp: ([IMAGES], {"seg_num": 2}),
    pd_op.GridSampleOp: ([IMAGES, ones(0, 2, 2, 2)], {}),
    pd_op.AffineGridOp: ([ones(0, 2, 3), [0, 1, 2, 2]], {}),
    pd_op.RoiAlignOp: ([ones(1, 4, 4, 4), ones(0, 4)], {}),
    pd_op.RoiPoolOp: ([IMAGES, ones(0, 4), NO_COUNTS], {}),
    pd_op.BoxCoderOp: ([ones(3, 4), None, ones(0, 4)], {}),
    pd_op.YoloBoxOp: ([ones(0, 6, 2, 2), ones(0, 2, dtype="int32")], {"anchors": [1, 1]}),
    pd_op.NmsOp: ([ones(0, 4)], {}),
    pd_op.MulticlassNms3Op: ([ones(1, 0, 4), ones(1, 3, 0)], LIMITS),
    pd_op.MatrixNmsOp: ([ones(0, 5, 4), ones(0, 3, 5)], LIMITS),
    pd_op.GenerateProposalsOp: (
        [ones(0, 1, 4, 4), IMAGES, ones(0, 2), ones(16, 4), ones(16, 4)],
        PROPOSALS,
    ),
    pd_op.DistributeFpnProposalsOp: ([ones(0, 4)], LEVELS),
    pd_op.CollectFpnProposalsOp: ([[ones(0, 4)], [ones(0, 1)]], {"post_nms_topn": 5}),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("op", EMPTY, ids=lambda op: op.name)
def test_nothing_in_gives_nothing_out(op, dynamic):
    operands, fields = EMPTY[op]
    assert len(run_op(op, *operands, dynamic=dynamic, **fields)[0]) == 0
