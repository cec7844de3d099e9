import re
from dataclasses import dataclass

import pytest

import xpir
from xpir.dialects import pd_op
from xpir.passes import AutoCastPass, CsePass, Pass
from xpir.passes.core import base
from xpir.pipeline import passes_of


@pytest.fixture(autouse=True)
def forget_passes_defined_here():
    before = dict(base.all_passes())
    yield
    base.PASSES.clear()
    base.PASSES.update(before)


def test_text_and_objects_mean_the_same():
    written = 'auto-cast{level=O2, block=pd_op.relu, "softmax" promote=false} , cse'
    built = AutoCastPass(level="O2", block=["pd_op.relu", "softmax"], promote=False)
    assert passes_of(written) == passes_of([built, "cse"]) == [built, CsePass()]


def test_options_take_the_type_of_their_field():
    @dataclass(frozen=True)
    class Numbers(Pass):
        name = "numbers"
        rate: float
        path: str | None = None
        flag: bool = False

        def run(self, module, parameters): ...

    assert passes_of('numbers{rate=128},numbers{rate=1e-8 flag path="a b,{c}"}') == [
        Numbers(128.0),
        Numbers(1e-8, "a b,{c}", True),
    ]
    with pytest.raises(xpir.XpirError, match="needs its option 'rate'"):
        passes_of("numbers")


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        ("autocast", "there is no pass 'autocast' (did you mean 'auto-cast'?)"),
        ("auto-cast{level=O1", "cannot read the pipeline"),
        ("auto-cast{levl=O1}", "no option 'levl' (did you mean 'level'?)"),
        ("auto-cast{level=O3}", "'level' must be one of O0, OD, O1, O2, not 'O3'"),
        ("auto-cast{promote=maybe}", "'promote' must be true or false"),
        ("auto-cast{allow=relu allow=exp}", "given twice"),
        ("auto-cast{block=sofmax}", "there is no op 'sofmax' (did you mean 'softmax'?)"),
        ("auto-cast{allow=add block=elementwise_add}", "pd_op.add is in both"),
    ],
)
def test_bad_pipelines(pipeline, message):
    with pytest.raises(xpir.XpirError, match=re.escape(message)):
        passes_of(pipeline)


def test_a_pass_that_breaks_the_program_is_named_and_the_original_is_untouched():
    @dataclass(frozen=True)
    class Breaks(Pass):
        name = "breaks"

        def run(self, module, parameters):
            next(op for op in module.ops if isinstance(op, pd_op.SoftmaxOp)).axis = 5

    program = xpir.parse('%x = pd_op.data(name = "x", shape = [2])\n%y = pd_op.softmax(%x)')
    before = str(program)
    with pytest.raises(xpir.XpirError, match=r"breaks left an invalid program.*axis 5"):
        program.apply(Breaks())
    assert str(program) == before
