"""Legacy ops that move data and have no exact twin in `pd_op`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import xpir
from xpir.dialects.core.types import compatible_shapes, tensor_of
from xpir.formats.program_desc import LegacyBlock, LegacyOp, LegacyProgram, Variable
from xpir.lowering.legacy.importer import translate

X = np.arange(24, dtype="float32").reshape(2, 3, 4)
LINE = np.arange(6, dtype="float32")


def ints(*values):
    return np.array(values, "int32")


@pytest.fixture(params=[False, True], ids=["static", "dynamic"])
def legacy(request):
    """Runs one op on arrays, or lists of them, by slot. Float inputs may have dynamic sizes."""

    def run(type, inputs, output="Out", **attributes):
        feeds, slots, variables = {}, {}, {}
        for slot, given in inputs.items():
            for index, array in enumerate(given if isinstance(given, list) else [given]):
                feeds[name := f"{slot}{index}"] = array
                slots.setdefault(slot, []).append(name)
                dynamic = request.param and array.dtype.kind == "f"
                shape = (-1,) * array.ndim if dynamic else array.shape
                variables[name] = Variable(
                    name, dtype=array.dtype.name, shape=shape, need_check_feed=True
                )
        ops = [
            LegacyOp(type, slots, {output: ["y"]}, attributes),
            LegacyOp("fetch", {"X": ["y"]}, {"Out": ["fetch"]}, {"col": 0}),
        ]
        module = translate(LegacyProgram([LegacyBlock(variables, ops)]), {})
        (result,) = xpir.Executor(xpir.Program(module)).run(feeds)
        assert compatible_shapes(
            tensor_of(module.body.block.last_op.operands[0]).shape, result.shape
        )
        return result

    return run


@pytest.mark.parametrize("computed", [False, True])
@pytest.mark.parametrize(
    ("start", "end", "stride", "expected"),
    [
        (2**31 - 1, -1, -2, [5, 3, 1]),
        (3, -1, -1, [3, 2, 1, 0]),
        (3, -1000, -1, [3, 2, 1]),
        (-1, -4, -1, [5, 4, 3]),
        (-9, -1, -1, [0]),
        (1, -1, 2, [1, 3]),
    ],
)
def test_strided_slice_bounds(legacy, computed, start, end, stride, expected):
    inputs, bounds = {"Input": LINE}, {"starts": (start,), "ends": (end,), "strides": (stride,)}
    if computed:
        inputs |= {f"{name.title()}Tensor": ints(*values) for name, values in bounds.items()}
    assert legacy("strided_slice", inputs, axes=(0,), **bounds).tolist() == expected


def test_strided_slice_drops_an_axis_indexed_by_minus_one(legacy):
    inputs = {"Input": X, "StartsTensorList": [ints(-1), ints(0)], "EndsTensor": ints(0, 9)}
    got = legacy("strided_slice", inputs, axes=(0, 2), strides=(1, 2), decrease_axis=(0,))
    assert_array_equal(got, X[-1, :, ::2], strict=True)


@pytest.mark.parametrize("end", [-1, -1000])
def test_set_value_runs_backward_through_the_first_element(legacy, end):
    part = {"axes": (0,), "starts": (4,), "ends": (end,), "steps": (-2,)}
    got = legacy("set_value", {"Input": LINE}, **part, shape=(3,), fp32_values=(7, 8, 9))
    assert got.tolist() == [9, 1, 8, 3, 7, 5]


def test_set_value_counts_new_axes_in_its_input(legacy):
    values, expected = -X[0, :, None], X.copy()
    expected[1, :, None] = values
    part = {"axes": (0,), "starts": (1,), "ends": (2,), "decrease_axes": (0,), "none_axes": (2,)}
    assert_array_equal(legacy("set_value", {"Input": X, "ValueTensor": values}, **part), expected)


@pytest.mark.parametrize(("axis", "shape"), [(0, (1, 24)), (1, (2, 12)), (2, (6, 4)), (3, (24, 1))])
def test_flatten_makes_a_matrix(legacy, axis, shape):
    assert_array_equal(legacy("flatten2", {"X": X}, axis=axis), X.reshape(shape), strict=True)


def test_a_0d_tensor_serves_where_old_programs_expect_one_element(legacy):
    parts = {"X": [ints(4).reshape(()), ints(5)]}
    assert legacy("concat", parts).tolist() == [4, 5]
    assert legacy("stack", parts, "Y").tolist() == [[4], [5]]
    assert legacy("stack", {"X": parts["X"][:1]}, "Y").tolist() == [4]


def test_a_shape_may_mix_types_and_ranks(legacy):
    sizes = [np.array(4, "int64"), ints(-1)]
    assert legacy("reshape2", {"X": X, "ShapeTensor": sizes}, shape=(-1, -1)).shape == (4, 6)


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge"])
@pytest.mark.parametrize("data_format", ["NCHW", "NHWC"])
def test_pad2d(legacy, mode, data_format):
    image = X.reshape(1, 2, 3, 4)
    widths = [{"H": (1, 0), "W": (2, 1)}.get(axis, (0, 0)) for axis in data_format]
    inputs = {"X": image, "Paddings": ints(1, 0, 2, 1)}
    got = legacy("pad2d", inputs, mode=mode, data_format=data_format)
    assert_array_equal(got, np.pad(image, widths, mode), strict=True)


def test_pad_constant_like(legacy):
    got = legacy("pad_constant_like", {"X": LINE, "Y": LINE[1:3]}, pad_value=9.0)
    assert got.tolist() == [1, 2, 9, 9, 9, 9]


def test_the_first_expand_ops_tile(legacy):
    assert_array_equal(legacy("expand", {"X": LINE}, expand_times=(2,)), np.tile(LINE, 2))
    assert legacy("expand_as", {"X": LINE[:2], "target_tensor": LINE}).tolist() == [0, 1] * 3


def test_the_first_generations_take_a_column_of_indices(legacy):
    column = np.array([[2], [0]])
    assert legacy("one_hot", {"X": column}, depth=3).tolist() == [[0, 0, 1], [1, 0, 0]]
    assert_array_equal(legacy("lookup_table", {"Ids": column, "W": X[0]}), X[0, [2, 0]])


def test_one_hot_may_allow_indices_out_of_range(legacy):
    got = legacy("one_hot_v2", {"X": ints(1, 2, -1)}, depth=2, allow_out_of_range=True)
    assert got.tolist() == [[0, 1], [0, 0], [0, 0]]


def test_partial_ops_take_the_same_columns_of_each_input(legacy):
    inputs, columns = {"X": list(X)}, {"start_index": -2, "length": 2}
    assert_array_equal(legacy("partial_sum", inputs, **columns), X[:, :, 2:].sum(0))
    assert_array_equal(legacy("partial_concat", inputs, **columns), np.hstack(X[:, :, 2:]))


def test_crop_takes_its_shape_from_another_tensor(legacy):
    assert legacy("crop", {"X": LINE, "Y": LINE[:2]}, offsets=(3,)).tolist() == [3, 4]


def test_uniform_random_can_set_a_diagonal(legacy):
    drawn = {"shape": (-1, 3), "min": 5.0, "max": 5.0, "diag_num": 2, "diag_step": 3}
    got = legacy("uniform_random_batch_size_like", {"Input": X}, **drawn)
    assert got.tolist() == [[1, 5, 5], [5, 1, 5]]


def test_linear_quantisation_takes_its_range_from_the_bit_length(legacy):
    inputs = {"X": np.float32([-3, 0.5, 3]), "Scale": np.float32([1])}
    got = legacy("quantize_linear", inputs, "Y", quant_axis=-1, bit_length=4)
    assert got.tolist() == [-8, 4, 7]
