import numpy as np
import pytest

import xpir
from xpir.interp.registry import KERNELS, Kernel


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("lengths", [(2, 4, 1), (3, 3, 3), (0, 2, 0), (0, 0, 0)])
def test_json_joins_only_items_of_one_shape(axis, lengths, tmp_path, monkeypatch):
    b, rng = xpir.Builder(), np.random.default_rng(0)
    array, feeds = b.create_array(dtype="float32"), {}
    for index, length in enumerate(lengths):
        feeds[f"x{index}"] = np.moveaxis(rng.random((length, 3), "float32"), 0, axis)
        item = b.input(f"x{index}", [3, -1] if axis else [-1, 3])
        array = b.array_write_(array, item, b.constant([index], "int64"))
    for name, result in zip("yn", b.op("array_to_tensor", array, axis=axis), strict=True):
        b.output(name, result)
    b.program().save(tmp_path / "model.json")

    kernel = KERNELS["pd_op.array_to_tensor"]

    def as_in_paddle_3(items, *, axis, use_stack):
        assert len({item.shape for item in items}) == 1
        return kernel.function(items, axis=axis, use_stack=use_stack)

    monkeypatch.setitem(KERNELS, "pd_op.array_to_tensor", Kernel(as_in_paddle_3, True, False))
    joined, sizes = xpir.Executor(xpir.load(tmp_path / "model.json")).run(feeds)
    assert np.array_equal(joined, np.concatenate(list(feeds.values()), axis))
    assert sizes.tolist() == list(lengths)
