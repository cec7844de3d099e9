"""Attributes of legacy ops that their `pd_op` twins lack. The numbers are Paddle 2.6.2's."""

import numpy as np
import pytest

import xpir
from xpir.formats.program_desc import LegacyBlock, LegacyOp, LegacyProgram, Variable
from xpir.lowering.legacy.importer import translate


def executor(type, inputs, stored_outputs=None, **attributes):
    """Each slot's variable is a weight with the slot's name."""
    weights = inputs | (stored_outputs or {})
    variables = {
        name: Variable(name, dtype=array.dtype.name, shape=array.shape, persistable=True)
        for name, array in weights.items()
    }
    outputs = {slot: [slot] for slot in ("Out", *(stored_outputs or ()))}
    ops = [
        LegacyOp(type, {slot: [slot] for slot in inputs}, outputs, attributes),
        LegacyOp("fetch", {"X": ["Out"]}, {"Out": ["fetch"]}, {"col": 0}),
    ]
    module = translate(LegacyProgram([LegacyBlock(variables, ops)]), {})
    return xpir.Executor(xpir.Program(module, weights))


def test_randint_with_a_seed_draws_the_same_numbers_on_every_run():
    seeded = executor("randint", {}, shape=[200], low=-3, high=2, seed=5, dtype=3)
    [first], [second] = seeded.run({}), seeded.run({})
    assert first.tolist() == second.tolist() and set(first.tolist()) == {-3, -2, -1, 0, 1}


def test_sampling_id_takes_its_seed_and_bounds_and_does_not_normalise():
    rows = np.tile(np.float32([0.1, 0.2, 0.1, 0.1]), (8, 1))
    drawn = executor("sampling_id", {"X": rows}, seed=5, min=0.0, max=0.7).run({})
    assert drawn[0].tolist() == [3, 0, 1, 3, 0, 0, 0, 3]


def test_channel_wise_quantisation_in_inference_uses_the_stored_scales():
    x, scales = np.float32([[1, 0.25], [-1, 3]]), {"OutScale": np.float32([4, 1.5])}
    quantiser = executor("fake_channel_wise_quantize_abs_max", {"X": x}, scales, is_test=True)
    assert quantiser.run({})[0].tolist() == [[32, 8], [-85, 127]]


def test_heads_that_one_backend_fused_into_a_product_are_refused():
    matrix = np.eye(2, dtype=np.float32)
    with pytest.raises(xpir.XpirError, match="head_number"):
        executor("matmul", {"X": matrix, "Y": matrix}, head_number=2)
