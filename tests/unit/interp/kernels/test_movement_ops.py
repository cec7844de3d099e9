"""Indexing, scattering and quantising, against plain loops and at the edges of their ranges."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.support import run, run_op
from xpir import XpirError
from xpir.dialects import pd_op
from xpir.interp.kernels.quantize import unpacked_levels

X = np.arange(24, dtype="float32").reshape(2, 3, 4)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_strided_slice_and_set_value_slice_as_python_does(seed, dynamic):
    rng = np.random.default_rng(seed)
    start, end, step = *rng.integers(-6, 6, 2).tolist(), int(rng.choice([-2, -1, 1, 3]))
    bounds, expected = ([start], [end], [step]), X.copy()
    expected[..., start:end:step] = -1
    (part,) = run_op(pd_op.StridedSliceOp, X, *bounds, axes=[-1], dynamic=dynamic)
    (whole,) = run_op(pd_op.SetValueOp, X, *bounds, axes=[2], values=[-1], dynamic=dynamic)
    assert_array_equal(part, X[..., start:end:step], strict=True)
    assert_array_equal(whole, expected, strict=True)


@pytest.mark.parametrize("batch", [(), (0,), (5,), (2, 3)])
@pytest.mark.parametrize("depth", range(4))
def test_gather_nd_and_scatter_nd_add_visit_each_set_of_coordinates(batch, depth):
    index = np.random.default_rng(0).integers(-2, 2, (*batch, depth))
    picked, added = np.zeros((*batch, *X.shape[depth:]), "float32"), X.copy()
    for position in np.ndindex(batch):
        picked[position] = X[*index[position]]
        added[*index[position]] += picked[position]
    assert_array_equal(run_op(pd_op.GatherNdOp, X, index)[0], picked, strict=True)
    assert_array_equal(run_op(pd_op.ScatterNdAddOp, X, index, picked)[0], added, strict=True)


@pytest.mark.parametrize("include_self", [False, True])
@pytest.mark.parametrize("reduce", ["add", "mul", "mean", "amax", "amin"])
def test_put_along_axis_reduces_what_meets_in_one_place(reduce, include_self):
    rng = np.random.default_rng(1)
    indices, values = rng.integers(0, 3, (2, 5, 3)), rng.normal(size=(2, 6, 4)).astype("float32")
    met, expected = {}, X.copy()
    for i, j, k in np.ndindex(indices.shape):
        place = i, indices[i, j, k], k
        met.setdefault(place, [X[place]] * include_self).append(values[i, j, k])
    for place, group in met.items():
        expected[place] = getattr(np, {"add": "sum", "mul": "prod"}.get(reduce, reduce))(group)
    fields = {"axis": -2, "reduce": reduce, "include_self": include_self}
    assert_allclose(run_op(pd_op.PutAlongAxisOp, X, indices, values, **fields)[0], expected, 1e-5)


@pytest.mark.parametrize(
    ("op_class", "operands", "fields", "message"),
    [
        (pd_op.GatherOp, (X, np.array([2]), 0), {}, "out of bounds"),
        (pd_op.EmbeddingOp, (np.array([-1]), X[0]), {}, "index -1 is negative"),
        (pd_op.OneHotOp, (np.array([3]), 3), {}, "exceed 3 classes"),
        (pd_op.UnstackOp, (X,), {"num": 3}, "'num' must be the size of the axis"),
        (pd_op.ExpandOp, (X, [2, 3, 8]), {}, "cannot be broadcast"),
        (pd_op.Pad3dOp, (X[None, None], [4, 0, 0, 0, 0, 0]), {"mode": "reflect"}, "narrower"),
        (pd_op.FakeQuantizeRangeAbsMaxOp, (X, X[0, 1, :1]), {}, "export the model for inference"),
    ],
)
def test_what_only_shows_at_run_time_is_an_error(op_class, operands, fields, message):
    with pytest.raises(XpirError, match=message):
        run_op(op_class, *operands, dynamic=True, **fields)


SQUEEZED = """
%x = pd_op.data(name = "x", shape = [-1, -1])
%axis = pd_op.full_int_array(value = [1])
%squeezed = pd_op.squeeze(%x, %axis)
%y = pd_op.{}
pd_op.fetch(%y, name = "y", col = 0)
"""


def test_a_dynamic_axis_that_cannot_be_squeezed_stays_only_in_an_output():
    assert run(SQUEEZED.format("assign(%squeezed)"), x=X[0])[0].shape == (3, 4)
    with pytest.raises(XpirError, match="state the sizes of the inputs"):
        run(SQUEEZED.format("flip(%squeezed, axis = [0])"), x=X[0])


def test_a_largest_level_of_448_means_float8():
    x, scale = np.float32([0.3, 17, 100, -1000]), np.float32([448])
    fields = {"in_accum": scale, "in_state": scale, "quant_axis": -1, "qmin": -448, "qmax": 448}
    y, *_ = run_op(pd_op.QuantizeLinearOp, x, scale, **fields)
    assert y.tolist() == [0.3125, 16, 96, -448]


@pytest.mark.parametrize(
    ("bits", "arch", "byte", "place"),
    [
        (8, 70, 710, (11, 5)),
        (8, 70, 6501, (101, 38)),
        (8, 80, 583, (11, 5)),
        (8, 80, 5034, (101, 38)),
        (4, 70, 355, (11, 5)),
        (4, 70, 3252, (101, 40)),
        (4, 80, 295, (19, 5)),
        (4, 80, 2522, (101, 38)),
    ],
)
def test_packed_weights_are_where_paddle_puts_them(bits, arch, byte, place):
    zero = 0x80 if bits == 8 else 0x88
    packed = np.full((8 * bits, 128), zero, "uint8")
    packed.flat[byte] += 1
    levels = unpacked_levels(packed.view("int8"), bits, arch)
    assert levels.shape == (128, 64)
    assert np.argwhere(levels).tolist() == [list(place)]
    assert levels[place] == 1
