"""A program inside a program."""

from xdsl.irdl import traits_def
from xdsl.traits import RecursiveMemoryEffect

from xpir.dialects.builtin import StructuralOp
from xpir.dialects.core.attributes import BOOL
from xpir.dialects.core.fields import attribute, region, variadic_operand, variadic_result
from xpir.dialects.core.op import require
from xpir.dialects.core.types import Type, compatible, type_of
from xpir.dialects.pd_op.control_flow import yielded_types


class RunProgramOp(StructuralOp):
    """Runs its body on its operands. With `is_test` no gradient flows through it."""

    name = "pd_op.run_program"
    traits = traits_def(RecursiveMemoryEffect())
    inputs = variadic_operand()
    is_test = attribute(BOOL, False)
    outputs = variadic_result()
    body = region()

    def infer(self, inputs: list[Type]) -> tuple[Type, ...]:
        arguments = [type_of(argument) for argument in self.body.block.args]
        require(
            len(inputs) == len(arguments) and all(map(compatible, inputs, arguments)),
            f"the body takes ({', '.join(str(a.type) for a in self.body.block.args)})",
        )
        return tuple(yielded_types(self.body))
