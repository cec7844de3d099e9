import math

import numpy as np
import pytest

import xpir
from xpir.precision import agreement, charts, samples
from xpir.precision.footprint import footprint
from xpir.precision.metrics import aggregated, output_error, resolve_metric


def scores(classes, count=4):
    return np.eye(count, dtype=np.float32)[np.array(classes)]


def test_top1_goes_by_the_head_that_is_a_distribution():
    regression = np.array([[3.0, 4.0]] * 4)
    want = [regression, scores([0, 1, 2, 3])]
    assert agreement.top1([-regression, scores([0, 1, 2, 0])], want) == 0.25
    assert agreement.top1([regression, want[1] * np.nan], want) == math.inf
    assert agreement.top1([np.array([1, 2])], [np.array([1, 3])]) == 0.5


def test_ctc_compares_texts_not_alignments():
    want = [scores([[1, 1, 0, 2], [3, 0, 3, 0]])]
    assert agreement.ctc([scores([[0, 1, 2, 2], [3, 0, 0, 3]])], want) == 0
    assert agreement.ctc([scores([[0, 1, 2, 2], [3, 3, 3, 0]])], want) == 0.5


def test_masks_overlap():
    want, got, blank = np.zeros((3, 1, 1, 100, 100), np.float32)
    want[..., :40], got[..., 10:50] = 0.9, 0.6
    assert agreement.mask([got], [want]) == pytest.approx(20 / 50)
    assert agreement.mask([got * 9 - 5], [want * 9 - 5]) == pytest.approx(20 / 50)
    two_classes = [[np.concatenate([1 - each, each], 1)] for each in (got, want)]
    assert agreement.mask(*two_classes) == pytest.approx(20 / 50)
    speck = blank + 0.01
    speck[..., 0, 0] = 1
    assert agreement.mask([speck], [blank]) == 0.01


def test_boxes_are_matched_by_picture_class_and_overlap():
    def error(rows, counts=(2, 0)):
        want = [np.array([cat, dog]), np.array([2, 0])]
        return agreement.boxes([np.array(rows).reshape(-1, 6), np.array(counts)], want)

    cat, dog = [0, 0.9, 0, 0, 10, 10], [1, 0.51, 20, 20, 30, 30]
    assert error([[1, 0.49, 21, 21, 30, 30], cat, [2, 0.1, 0, 0, 5, 5]], (3, 0)) == 0
    assert error([cat, [2, *dog[1:]]]) == 2 / 4
    assert error([cat, [1, 0.9, 26, 20, 36, 30]]) == 2 / 4
    assert error([cat, dog], (1, 1)) == 2 / 4
    assert error([cat, cat, dog], (3, 0)) == 1 / 5
    assert error([], (0, 0)) == 1


def test_a_metric_that_does_not_fit_the_outputs_is_refused():
    for name in ("ctc", "mask", "boxes"):
        with pytest.raises(xpir.XpirError, match=rf"'{name}' needs .* gives float32\[1, 4\]"):
            resolve_metric(name, [[scores([1])]])
    with pytest.raises(xpir.XpirError, match="did you mean 'top1'"):
        resolve_metric("top-1", [[scores([1])]])


def test_a_near_empty_map_is_measured_against_a_usual_one():
    page, blank = np.full((2, 1, 1, 8, 8), 1e-6, np.float32)
    page[..., :2] = 1
    metric = resolve_metric(None, [[page], [blank], [blank]])
    assert output_error([blank * 1.3], [blank]) == pytest.approx(0.3)
    assert metric([blank * 1.3], [blank]) < 1e-4
    assert metric([page * 1.3], [page]) == pytest.approx(0.3)
    assert metric([page], [blank]) > 1


def test_a_flat_distribution_is_not_near_empty():
    sure, flat = scores([[7]], 2000), np.full((1, 1, 2000), 1 / 2000, np.float32)
    tilted = flat * np.resize(np.float32([0.7, 1.3]), 2000)
    assert resolve_metric(None, [[sure], [flat]])([tilted], [flat]) == pytest.approx(0.3)


def test_only_a_sigmoid_tells_that_all_samples_are_blank():
    def error(op):
        builder = xpir.Builder()
        x = builder.input("x", blank.shape, "float32")
        builder.output("y", builder.scale(getattr(builder, op)(x), 1.0))
        return resolve_metric(None, [[blank]], builder.program())([blank * 1.3], [blank])

    blank = np.full((1, 1, 8, 8), 1e-6, np.float32)
    assert error("sigmoid") < 1e-4
    assert error("relu") == pytest.approx(0.3)


def test_one_large_output_hides_no_error_in_the_others():
    usual = np.array([-1.0, 2.0])
    metric = resolve_metric(None, [[usual], [usual], [usual * 1e6]])
    assert metric([usual * 1.1], [usual]) == pytest.approx(0.1)


def test_aggregates():
    assert (aggregated([1, 2, 6], "worst"), aggregated([1, 2, 6], "mean")) == (6, 3)


def test_references_beyond_the_memory_come_back_from_disk(monkeypatch):
    monkeypatch.setattr(samples, "_MEMORY_BYTES", 16)
    spool = samples.Spool()
    for count in range(5):
        spool.append([np.arange(count)])
        assert spool[count // 2][0].tolist() == list(range(count // 2))
    assert [len(array) for (array,) in spool[1:]] == [1, 2, 3, 4]


def test_the_frontier_holds_the_trials_that_none_beats():
    trials = [(0.2, 0.1), (0.5, 0.05), (0.5, 0.2), (0.9, 0.3), (1.0, math.inf), (0.0, 0.0)]
    assert charts.frontier(trials) == [(0.5, 0.05), (0.9, 0.3)]


def test_the_estimated_time_counts_casts_and_traffic():
    def seconds(pipeline):
        return footprint(program.apply(pipeline), [{"x": x}], [[x]], output_error).seconds

    builder, x = xpir.Builder(), np.zeros((300, 1000), np.float32)
    builder.output("y", builder.relu(builder.input("x", x.shape, "float32")))
    program = builder.program()
    assert seconds("") == pytest.approx(2e-6 + x.size * 8 / 300e9)
    assert seconds("auto-cast{level=O1 allow=relu}") == pytest.approx(
        6e-6 + x.size * (6 + 4 + 6) / 300e9
    )
