"""The random ops' distributions, and the numbers that a seed gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.support import run_op
from xpir import XpirError
from xpir.dialects import pd_op
from xpir.interp.kernels import random
from xpir.interp.twister import Twister

COUNT = 20_000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_the_twister_gives_the_word_that_the_cpp_standard_names():
    assert Twister(5489).words(10_000)[-1] == 9981545732273789042


def test_a_seed_gives_paddles_numbers():
    assert_allclose(
        run_op(pd_op.UniformOp, [3], -2.0, 3.0, seed=7)[0], [1.771926, 2.746506, -1.412929], 1e-5
    )
    assert_allclose(
        run_op(pd_op.GaussianOp, [3], mean=1, std=2, seed=7)[0], [2.74539, -0.945126, 2.09462], 1e-5
    )


def test_ops_without_a_seed_draw_afresh(rng):
    fields = {"mean": 0, "std": 1, "seed": 0, "dtype": "float32", "rng": rng}
    assert not np.any(random.gaussian((9,), **fields) == random.gaussian((9,), **fields))


def test_a_truncated_gaussian_has_no_tails():
    (drawn,) = run_op(pd_op.TruncatedGaussianRandomOp, shape=[COUNT], mean=1, a=-1, b=3, seed=1)
    assert -1 < drawn.min() < -0.99 and 2.99 < drawn.max() < 3
    assert_allclose([drawn.mean(), drawn.std()], [1, 0.8796], atol=0.02)


@pytest.mark.parametrize(("mode", "kept"), [("upscale_in_train", 4), ("downgrade_in_infer", 3)])
def test_dropout_zeroes_what_its_mask_says(mode, kept):
    x = np.full(COUNT, 3, "float32")
    y, mask = run_op(pd_op.DropoutOp, x, p=0.25, mode=mode, seed=3, fix_seed=True)
    assert_array_equal(y, mask * kept)
    assert mask.mean() == pytest.approx(0.75, abs=0.01)


def test_bernoulli_and_poisson_have_the_means_given(rng):
    means = np.tile([0.1, 0.7], (COUNT, 1))
    assert_allclose(random.bernoulli(means, rng=rng).mean(0), means[0], atol=0.02)
    assert_allclose(random.poisson(means, rng=rng).mean(0), means[0], atol=0.02)


@pytest.mark.parametrize("replacement", [False, True])
def test_multinomial_draws_in_proportion(rng, replacement):
    weights = np.tile([1.0, 0.0, 3.0], (COUNT, 1))
    picks = random.multinomial(weights, 2, replacement=replacement, rng=rng)
    assert_allclose(np.bincount(picks[:, 0]) / COUNT, [0.25, 0, 0.75], atol=0.02)
    assert np.any(picks[:, 0] == picks[:, 1]) == replacement


def test_multinomial_needs_enough_to_choose_from():
    with pytest.raises(XpirError, match="2 or more positive weights"):
        run_op(pd_op.MultinomialOp, np.float32([1, 0, 0]), 2)


def test_randperm_shuffles(rng):
    order = random.randperm(n=50, rng=rng).tolist()
    assert order != sorted(order) == list(range(50))
