"""`cudnn_lstm` is `rnn`, whether its weights come in a list or end to end."""

import numpy as np
from numpy.testing import assert_allclose
from one_op_files import legacy_program, run_json, run_legacy
from transformer_cases import f

import xpir

X, H0, C0 = f(3, 2, 5), f(4, 2, 2), f(4, 2, 2)
WEIGHTS = [f(8, n) for n in (5, 2, 5, 2, 4, 2, 4, 2)] + [f(8) for _ in range(8)]
FLAT = np.concatenate([each.ravel() for each in WEIGHTS])
SETTINGS = {"hidden_size": 2, "num_layers": 2, "is_bidirec": True}


def test_cudnn_lstm():
    given, outputs = (
        {"Input": X, "PreState": [H0, C0], "WeightList": WEIGHTS},
        {"Out": 1, "State": 2},
    )
    program, feeds = legacy_program("rnn", given, SETTINGS | {"mode": "LSTM"}, outputs)
    expected, last, _ = xpir.Executor(program).run(feeds)
    out, h = run_legacy("cudnn_lstm", "Out last_h", SETTINGS, Input=X, InitH=H0, InitC=C0, W=FLAT)
    assert_allclose(out, expected)
    assert_allclose(h, last)
    assert_allclose(run_json("cudnn_lstm", X, H0, C0, None, WEIGHTS, None, **SETTINGS)[0], expected)
