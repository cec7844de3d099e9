"""Holds what the symbolic sizes claim against the tensors of real runs."""

import xpir
from xpir.dialects import pd_op
from xpir.dialects.analysis.queries import outputs
from xpir.dialects.analysis.sizes import SymbolicSizes
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.types import Tensor, compatible_shapes, type_of


def check_size_claims(program, feeds):
    """Fetches every live tensor. Sizes and elements with one formula must turn out the same.

    Returns false for a run that breaks the program's own types, as an empty tensor's reshape can.
    """
    program = program.apply("dce")
    module = program.module
    sizes = SymbolicSizes.of(module)
    values = [r for op in module.ops for r in op.results if r.uses]
    values = [value for value in values if isinstance(type_of(value), Tensor)]
    first = len(outputs(module))
    emit = Emitter.at_end(module.body.block)
    for col, value in enumerate(values, first):
        emit(pd_op.FetchOp, value, output_name=f"probe{col}", col=col)
    pairs = list(zip(values, xpir.Executor(program).run(feeds)[first:], strict=True))
    if not all(compatible_shapes(type_of(value).shape, array.shape) for value, array in pairs):
        return False
    seen = {}
    for value, array in pairs:
        claims = list(zip(sizes.shape(value), array.shape, strict=True))
        if (elements := sizes.elements(value)) is not None:
            claims += zip(elements, array.ravel().tolist(), strict=True)
        for claim, actual in claims:
            wanted = claim if isinstance(claim, int) else seen.setdefault(claim, actual)
            assert actual == wanted, f"{value.owner} gave {array.shape}: {actual}, not {wanted}"
    return True
