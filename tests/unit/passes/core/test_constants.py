import numpy as np

import xpir
from xpir.dialects.analysis.queries import outputs
from xpir.passes.core.constants import Constants


def test_a_chain_deeper_than_pythons_stack_is_followed():
    b = xpir.Builder()
    total = one = b.parameter("one", np.ones(2, "float32"))
    for _ in range(1500):
        total = b.add(total, one)
    b.output("total", total)
    b.output("varies", b.add(total, b.input("x", [2])))
    program = b.program()
    (_, total), (_, varies) = outputs(program.module)
    constants = Constants(program.module, program.parameters)
    assert constants.array(total).tolist() == [1501, 1501]
    assert constants.weight_of(total).parameter_name == "one"
    assert varies not in constants
    unloaded = Constants(program.module, {})
    assert total in unloaded
    assert unloaded.array(total) is None
