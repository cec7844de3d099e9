"""Ops that no Paddle for a CPU runs, against loops that say what their kernels do."""

import itertools
import math

import numpy as np
import pytest
from one_op_files import run_json, run_legacy


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize(
    ("pad", "kernel", "most", "step", "gap"), [(2, 1, 2, 1, 1), (3, 3, 3, 2, 2), (0, 1, 1, 2, 1)]
)
def test_correlation(pad, kernel, most, step, gap):
    x, y = normal(2, 1, 3, 6, 7)
    attributes = {"pad_size": pad, "kernel_size": kernel, "max_displacement": most}
    (got,) = run_json("correlation", x, y, **attributes, stride1=step, stride2=gap)
    radius = kernel // 2
    x, y = (np.pad(each[0], [(0, 0), *[(pad + radius,) * 2] * 2]) for each in (x, y))
    shifts = [gap * k for k in range(-(most // gap), most // gap + 1)]
    rows, columns = (range(most, n + 2 * pad - most - 2 * radius, step) for n in (6, 7))

    def patch(image, row, column):
        return image[:, row : row + kernel, column : column + kernel]

    expected = [
        [[(patch(x, r, c) * patch(y, r + i, c + j)).mean() for c in columns] for r in rows]
        for i, j in itertools.product(shifts, repeat=2)
    ]
    np.testing.assert_allclose(got, np.float32([expected]), atol=1e-6, strict=True)


@pytest.mark.parametrize("has_offset", [False, True])
def test_bilateral_slice(has_offset):
    x, grid = normal(2, 2, 4, 5), normal(2, 6, 3, 2, 3)
    guide = np.random.default_rng(0).uniform(size=(2, 4, 5)).astype(np.float32)
    attributes = {"has_offset": has_offset}
    (got,) = run_legacy("bilateral_slice", "Out", attributes, X=x, Grid=grid, Guide=guide)
    for n, row, column in np.ndindex(guide.shape):
        point = np.array([guide[n, row, column], (row + 0.5) / 4, (column + 0.5) / 5])
        point, matrix = point * grid.shape[2:] - 0.5, 0
        for corner in itertools.product(*((math.floor(p), math.floor(p) + 1) for p in point)):
            cell = np.clip(corner, 0, np.array(grid.shape[2:]) - 1)
            matrix = matrix + grid[n, :, *cell] * (1 - abs(corner - point)).prod()
        pixel = [*x[n, :, row, column], 1][: 2 + has_offset]
        expected = matrix.reshape(-1, len(pixel)) @ pixel
        np.testing.assert_allclose(got[n, :, row, column], expected, atol=1e-4)


def test_rank_attention():
    x, weights = normal(3, 2), normal(4, 2, 3)
    table = np.int32([[1, 1, 0, 2, 1], [2, 1, 0, -1, -1], [-1, 1, 0, 2, 1]])
    _, got, _ = run_json("rank_attention", x, table, weights.reshape(8, 3), max_rank=2)
    expected = [x[0] @ weights[0] + x[1] @ weights[1], x[0] @ weights[2], np.zeros(3)]
    np.testing.assert_allclose(got, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "operands", "attributes", "expected"),
    [
        ("number_count", [[[0, 2], [-1, 2]]], {"upper_range": 4}, [1, 0, 2, 0]),
        ("assign_pos", [[[0, 2], [0, 2], [-1, -1]], [2, 2, 4], [4]], {}, [2, 0, 3, 1]),
        ("limit_by_capacity", [[1, 2, 2, 8, 3, 6], [5, 5, 5]], {"n_worker": 2}, [1, 2, 2, 4, 3, 3]),
        ("prune_gate_by_capacity", [[1, 3, 3, 2, 3, 1], [0, 3, 1, 2]], {}, [1, 3, 3, 2, -1, 1]),
    ],
)
def test_the_queues_of_experts(name, operands, attributes, expected):
    assert run_json(name, *map(np.array, operands), **attributes)[0].tolist() == expected


def test_random_routing():
    given = {"Prob": np.float32([0.5, 0.5]), "TopK_Value": np.float32([[0.1, 0.2], [0.7, 0.3]])}
    (got,) = run_legacy("random_routing", "Out", {}, **given, TopK_Idx=np.array([[1, 2], [3, 0]]))
    assert got.tolist() == [[1, -1], [3, 0]]


def test_the_gradient_sums_of_a_linear_layer_stay_wide():
    x, g = normal(2, 2, 3).astype(np.float16), normal(2, 2, 4).astype(np.float16)
    weight, bias = run_json("fused_linear_param_grad_add", x, g, normal(3, 4), None)
    x, g = (each.reshape(4, -1).astype(np.float32) for each in (x, g))
    np.testing.assert_allclose(weight, normal(3, 4) + x.T @ g, atol=1e-6, strict=True)
    np.testing.assert_allclose(bias, g.sum(0), atol=1e-6, strict=True)


def test_batch_norm_with_relu():
    x, (scale, bias) = normal(5, 2), normal(2, 2)
    y, mean, *_ = run_json("fused_batch_norm_act", x, scale, bias, bias, scale**2, momentum=0.5)
    expected = (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5) * scale + bias
    np.testing.assert_allclose(y, expected.clip(0), atol=1e-6)
    np.testing.assert_allclose(mean, (bias + x.mean(0)) / 2, atol=1e-6)
