"""Holds what the symbolic sizes claim against the tensors of real runs."""

import xpir
from xpir.dialects import pd_op
from xpir.dialects.analysis.queries import outputs
from xpir.dialects.analysis.sizes import SymbolicSizes
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.types import Tensor, type_of


def check_size_claims(program, feeds, nonempty_inputs=False):
    """Fetches every live tensor. Sizes and elements with one formula must turn out the same."""
    program = program.apply("dce")
    module = program.module
    sizes = SymbolicSizes.of(module, nonempty_inputs)
    values = [r for op in module.ops for r in op.results if r.uses]
    values = [value for value in values if isinstance(type_of(value), Tensor)]
    first = len(outputs(module))
    emit = Emitter.at_end(module.body.block)
    for col, value in enumerate(values, first):
        emit(pd_op.FetchOp, value, output_name=f"probe{col}", col=col)
    seen = {}
    for value, array in zip(values, xpir.Executor(program).run(feeds)[first:], strict=True):
        claims = list(zip(sizes.shape(value), array.shape, strict=False))
        if (elements := sizes.elements(value)) is not None:
            claims += zip(elements, array.ravel().tolist(), strict=True)
        for claim, actual in claims:
            wanted = claim if isinstance(claim, int) else seen.setdefault(claim, actual)
            assert actual == wanted, f"{value.owner} gave {array.shape}: {actual}, not {wanted}"
