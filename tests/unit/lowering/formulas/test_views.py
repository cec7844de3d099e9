"""Views and bookkeeping ops, of which Paddle's own executor runs few."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from one_op_files import Json, legacy_program, run_json, run_legacy

import xpir
from xpir.dialects.analysis.unsupported import unsupported_ops
from xpir.formats.program_desc import LegacyOp
from xpir.lowering.views import unsafe_legacy_views

X = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.mark.parametrize("dtype", ["float16", "float64", "bool"])
def test_strides_count_elements_and_the_offset_bytes(dtype):
    x = (X % 3).astype(dtype)
    (y,) = run_json("as_strided", x, dims=[2, 2, 3], stride=[0, 1, 2], offset=4 * x.itemsize)
    expected = as_strided(x.ravel()[4:], [2, 2, 3], np.array([0, 1, 2]) * x.itemsize)
    np.testing.assert_array_equal(y, expected, strict=True)


def test_unfolding_puts_the_window_last():
    (y,) = run_legacy("tensor_unfold", "out", {"axis": -2, "size": 2, "step": 1}, input=X)
    np.testing.assert_array_equal(y, sliding_window_view(X, 2, 0), strict=True)


@pytest.mark.parametrize("written", ["view", "base", "another"])
def test_a_view_stays_opaque_if_its_memory_is_overwritten(written):
    file = Json()
    base, another = (file.op("1.assign", file.fed(X))[0] for _ in range(2))
    (view,) = file.op("1.view_slice", base, begin_idx=1, end_idx=2)
    file.op("1.tanh_", {"view": view, "base": base, "another": another}[written])
    opaque = list(unsupported_ops(file.program([view, base]).module))
    assert opaque == ([] if written == "another" else ["pd_op.view_slice"])


def test_strides_do_not_count_from_the_start_of_another_view():
    file = Json()
    (rows,) = file.op("1.view_slice", file.fed(X), begin_idx=1, end_idx=2)
    view = file.op("1.as_strided", rows, dims=[2], stride=[1], offset=0)
    assert list(unsupported_ops(file.program(view).module)) == ["pd_op.as_strided"]


def test_only_later_writes_make_a_legacy_view_unsafe():
    fill = LegacyOp("fill_constant", {}, {"Out": ["w"]}, {})
    fuse = LegacyOp("coalesce_tensor", {"Input": ["w"]}, {"Output": ["w"], "Fused": ["all"]}, {})
    assert unsafe_legacy_views([fill, fuse]) == set()
    assert unsafe_legacy_views([fuse, fill]) == {"coalesce_tensor"}


def test_the_second_gradient_of_indexing_indexes():
    file, layout = Json(), {"input_dims": [2, 4], "input_strides": [0, 1]}
    layout |= {"index_dims": [3, -1, 2, 1, -1], "index_stride": [16]}
    given, _ = file.call(
        "index_elementwise_get", [file.fed(X), file.fed([np.array([[2], [0]])])], layout
    )
    file.call("index_elementwise_get_grad", given | {"out_grad": file.fed(X[:2])}, layout)
    given["x_grad_grad"] = file.fed(-X)
    _, results = file.call("index_elementwise_get_double_grad", given, layout)
    assert (file.run(results.values())[0] == -X[[2, 0]]).all()


def test_sharing_a_buffer_keeps_the_values():
    program, feeds = legacy_program("share_buffer", {"X": [X, -X]}, {}, {"Out": 2, "XOut": 2})
    np.testing.assert_array_equal(xpir.Executor(program).run(feeds), [X, -X, X, -X])


def test_a_check_stops_the_run_only_at_level_0():
    x = np.float32([1, np.nan, 0, -np.inf])
    assert run_json("check_numerics", x, check_nan_inf_level=1)[0].tolist() == [1, 1, 1]
    with pytest.raises(xpir.XpirError, match="assertion failed"):
        run_json("check_numerics", x, check_nan_inf_level=0)
    with pytest.raises(xpir.XpirError, match="assertion failed"):
        run_json("accuracy_check", X, X + 1, rtol=0.0, atol=0.5, equal_nan=False)


def test_ops_in_place_overwrite_the_operands_that_their_results_name():
    file = Json()
    total = file.fed(X)
    file.call("embedding_grad_add_to_", [file.fed(np.array([2, 2])), total, file.fed(X[:2])], {})
    assert file.run([total])[0][2].tolist() == X.sum(0).tolist()

    file, one = Json(), np.ones(1, np.float32)
    param, grad, rate, *state = (file.fed(one * k) for k in (5, 2, 0.5, 0, 0, 0.9, 0.999))
    params, grads, m1, m2, p1, p2 = (file.op("0.combine", x)[0] for x in (param, grad, *state))
    file.call("fused_adam_", [params, grads, rate, m1, m2, 0, p1, p2, 0, 0], {})
    np.testing.assert_allclose(file.run([param, state[0], state[2]]), [[4.5], [0.2], [0.81]], 1e-4)
