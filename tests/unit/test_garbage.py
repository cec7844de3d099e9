"""xpir slows the cycle collector while it works, and leaves it as it was."""

import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from xdsl.passes import ModulePass

import xpir

TEXT = """
%x = pd_op.data(name = "x", shape = [2]) : tensor<2xf32>
%y = pd_op.relu(%x)
pd_op.fetch(%y, name = "y", col = 0)
"""


def settings():
    return gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()


@pytest.fixture(params=[123, 0])
def threshold(request):
    before = gc.get_threshold()
    gc.set_threshold(request.param, 4, 5)
    yield request.param
    gc.set_threshold(*before)


def test_calls_leave_the_settings_as_they_were(threshold, tmp_path):
    before = settings()
    xpir.parse(TEXT).apply("cse").save(tmp_path / "model.json")
    xpir.Executor(xpir.load(tmp_path / "model.json"))
    with pytest.raises(xpir.XpirError):
        xpir.parse("pd_op.nothing()")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(xpir.parse, [TEXT] * 20))
    assert settings() == before


def test_a_pass_runs_with_few_collections(threshold):
    seen = []

    class Look(ModulePass):
        name = "look"

        def apply(self, ctx, op):
            xpir.parse(TEXT)
            seen.append(gc.get_threshold()[0])

    xpir.parse(TEXT).apply(Look())
    assert seen[0] > threshold if threshold else seen == [0]


@pytest.mark.parametrize("setup", ["gc.set_threshold(9, 8, 7)", "gc.disable(); gc.freeze()"])
def test_importing_leaves_the_settings_as_they_were(setup):
    read = "(gc.isenabled(), gc.get_threshold(), gc.get_freeze_count() > 0)"
    code = f"import gc; {setup}; before = {read}; import xpir; assert {read} == before"
    subprocess.run([sys.executable, "-c", code], check=True)
