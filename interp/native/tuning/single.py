"""One op as a compiled kernel of its own, for analyses that look at every value."""

from collections.abc import Hashable, Sequence
from contextlib import suppress

from xdsl.ir import Block

from xpir.dialects import builtin, pd_op
from xpir.dialects.analysis import fusible
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import Array, InvalidOp
from xpir.dialects.pd_kernel import FusedOp, KernelOp, KeyAttr
from xpir.interp.native.codegen.compiler import Library
from xpir.interp.native.launch import Launch
from xpir.interp.native.policy import Jit

_KEPT_LAUNCHES = 2
"""For the op's weights as they are, and rounded."""
_LEAST_ELEMENTS = 1 << 12
"""numpy is as quick at a smaller elementwise op."""
_MOST_PACKED = 1 << 18
"""A larger matrix is not worth a second copy."""


def suits(op: PdOp, operands: Sequence[Array]) -> bool:
    """Whether a `SingleKernel` of the op is likely to be faster than its numpy kernel."""
    if not fusible.can_start(op) or isinstance(op, pd_op.DropoutOp):
        return False
    if isinstance(op, pd_op.MatmulOp | pd_op.LinearV2Op):
        return operands[1].size <= _MOST_PACKED
    return isinstance(op, fusible.HEADS) or max(a.size for a in operands) >= _LEAST_ELEMENTS


class SingleKernel:
    """It packs a weight once for each array that it meets, so those must not be edited."""

    def __init__(self, op: PdOp, jit: Jit) -> None:
        block, properties = (
            Block(arg_types=op.operand_types),
            KernelOp.properties_for(op, KeyAttr.of(op)),
        )
        kernel = KernelOp.create(
            operands=block.args, result_types=op.result_types, properties=properties
        )
        block.add_op(kernel)
        self._group, self._jit = FusedOp.around([kernel]), jit
        self._numbers = [n for n, f in enumerate(op.operand_fields()) if f.stands_for_attribute]
        self._weights = [
            n for n, value in enumerate(op.operands) if isinstance(value.owner, builtin.ParameterOp)
        ]
        self._constants = {block.args[n] for n in (*self._numbers, *self._weights)}
        self._launches: dict[Hashable, tuple[Launch | None, list[Array]]] = {}
        """Each entry keeps alive the weights whose identities are in its key."""

    def __call__(self, operands: Sequence[Array]) -> Array | None:
        """The op's first result, or None if these operands do not fit."""
        weights = [operands[n] for n in self._weights]
        key = (*map(id, weights), *[operands[n].tobytes() for n in self._numbers])
        if (entry := self._launches.get(key)) is None:
            if len(self._launches) == _KEPT_LAUNCHES:
                del self._launches[next(iter(self._launches))]
            entry = self._launches[key] = self._load(operands), weights
        return entry[0](operands) if entry[0] else None

    def _load(self, operands: Sequence[Array]) -> Launch | None:
        def build(library: Library, compile: bool) -> Launch:
            shared = (library, self._jit.team, compile)
            return Launch(self._group, operands, self._constants, None, *shared, general=True)

        with suppress(ValueError, InvalidOp):
            return self._jit.load(build, operands)
