"""Random programs give numpy's results or errors on compiled kernels, at any size."""

import os

import numpy as np
import pytest
from random_networks import assert_kernels_agree, random_network

SEEDS = range(int(os.environ.get("XPIR_RANDOM_PROGRAMS", "6")))


@pytest.mark.parametrize("seed", SEEDS)
def test_compiled_kernels_follow_numpy_as_sizes_change(seed):
    sizes = [(1, 1, 1), (0, 4, 4), (2, 0, 3), (3, 2, 7), (1, 12, 1), *[(2, 9, 17)] * 6]
    sizes = np.random.default_rng(seed).permutation(sizes)
    assert_kernels_agree(random_network(seed), sizes, error="check the inputs")
