import numpy as np

import xpir


def test_an_empty_weight_is_a_constant_since_jit_load_cannot_read_one(tmp_path):
    text = """
        %none = pd_builtin.parameter(parameter_name = "none") : tensor<0xf32>
        %w = pd_builtin.parameter(parameter_name = "w") : tensor<2xf32>
        pd_op.fetch(%none, name = "a", col = 0)
        pd_op.fetch(%w, name = "b", col = 1)"""
    weights = {"none": np.zeros(0, np.float32), "w": np.ones(2, np.float32)}
    xpir.parse(text, weights).save(path := tmp_path / "model.pdmodel")
    again = xpir.load(path)
    assert list(again.parameters) == ["w"]
    assert [y.tolist() for y in xpir.Executor(again).run({})] == [[], [1, 1]]
