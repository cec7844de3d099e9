"""Files that earlier versions wrote still open. Add to tests/stored; never regenerate it."""

import numpy as np
from support import ROOT
from threaded_ranks import ThreadedRanks

import xpir
from xpir.distributed import launch

STORED = ROOT / "tests/stored"
FEEDS = {"x": np.float32([[1, 0, 0], [0, 1 + 2**-12, 1]])}
EXACT = [[1 + 2**-12, 0], [8 + 2**-10, 2 + 2**-10]]


def test_text_of_format_1_with_its_weights():
    program = xpir.load(STORED / "model.mlir")
    assert program.parameters["偏置"].tolist() == [2**-12, -8]
    assert xpir.Executor(program).run(FEEDS)[0].tolist() == EXACT


def test_a_recipe_of_version_1():
    program = xpir.load(STORED / "model.mlir").apply(f'auto-cast{{recipe="{STORED}/recipe.json"}}')
    # The product is rounded to float16, and the sum is not.
    assert xpir.Executor(program).run(FEEDS)[0].tolist() == [[1 + 2**-12, 0], [8 + 2**-12, 2]]


def test_a_plan_of_format_1(monkeypatch):
    monkeypatch.setattr(launch, "start", ThreadedRanks)
    program = xpir.load(STORED / "model.mlir").apply(f'shard{{plan="{STORED}/plan.json"}}')
    assert "tensor<3x1xf32>" in str(program)
    assert xpir.Executor(program).run(FEEDS)[0].tolist() == EXACT
