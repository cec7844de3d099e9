"""Files that earlier versions wrote still open. Add to tests/stored; never regenerate it."""

import numpy as np
import pytest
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


@pytest.mark.parametrize(("name", "suffix"), [("json", ".json"), ("legacy", ".pdmodel")])
def test_ops_that_were_unknown_stay_opaque_and_run_once_saved(name, suffix, tmp_path):
    program = xpir.load(stored := STORED / f"opaque_{name}.mlir")
    program.save(tmp_path / "again.mlir")
    assert (tmp_path / "again.mlir").read_text() == stored.read_text()
    program.save(path := tmp_path / f"model{suffix}")
    (out,) = xpir.Executor(xpir.load(path)).run({"x": np.float32([[1, 1], [0, 1]])})
    np.testing.assert_allclose(out, np.i0([[1, 2], [0, 1]]), rtol=1e-6)
