import numpy as np
import pytest
from support import run

from xpir.dialects.core.types import numpy_dtype
from xpir.interp.rounding import rounded

LOW = ["float16", "bfloat16"]


def assert_rounds_as_numpy_does(values, dtype):
    with np.errstate(all="ignore"):
        want = values.astype(numpy_dtype(dtype)).astype(np.float32)
    got = rounded(values, dtype)
    assert np.array_equal(np.isnan(got), np.isnan(want))
    number = ~np.isnan(want)
    assert np.array_equal(got[number].view(np.int32), want[number].view(np.int32))


@pytest.mark.parametrize("dtype", LOW)
def test_every_value_every_tie_and_their_neighbours(dtype):
    with np.errstate(all="ignore"):
        values = np.arange(1 << 16, dtype=np.uint16).view(numpy_dtype(dtype)).astype(np.float32)
        ties = (values[:-1].astype(np.float64) / 2 + values[1:] / np.float64(2)).astype(np.float32)
        ties = np.append(ties, np.float32([65520, -65520, 3.3961775e38]))
        around = [np.nextafter(ties, np.float32(limit)) for limit in (np.inf, -np.inf)]
    assert_rounds_as_numpy_does(np.concatenate([values, ties, *around]), dtype)


@pytest.mark.parametrize("dtype", LOW)
def test_random_bit_patterns_in_any_layout(dtype):
    bits = np.random.default_rng(0).integers(0, 1 << 32, (40, 50, 60), np.uint32).view(np.float32)
    for view in (bits, bits.transpose(2, 0, 1), bits[::2, :, ::-3], bits[:0], bits[0, 0, 0, ...]):
        assert_rounds_as_numpy_does(view, dtype)


def test_each_op_rounds_but_accumulates_in_float32():
    stepwise, summed = run(
        """
        %big = pd_builtin.constant(values = [2048], dtype = f16)
        %one = pd_builtin.constant(values = [1], dtype = f16)
        %once = pd_op.add(%big, %one)
        %twice = pd_op.add(%once, %one)
        %all = pd_builtin.constant(values = [2048, 1, 1], shape = [3], dtype = f16)
        %axes = pd_op.full_int_array(value = [])
        %sum = pd_op.sum(%all, %axes)
        pd_op.fetch(%twice, name = "stepwise", col = 0)
        pd_op.fetch(%sum, name = "summed", col = 1)
        """
    )
    assert (stepwise.dtype, stepwise, summed) == (np.float16, 2048, 2050)
