"""Which values of a float32 program are rounded, once some of its ops run low."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from xdsl.ir import Operation, OpResult, SSAValue

from xpir.dialects import builtin
from xpir.dialects.analysis.queries import updates
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.traits import is_pure
from xpir.dialects.core.types import DType
from xpir.interp.binding import Call
from xpir.passes.amp.casting import dtypes_of
from xpir.passes.amp.low_set import can_run_low, narrowed_operands, run_low
from xpir.passes.core.value_names import computing_ops
from xpir.precision.folding import FoldedLayer, folded_layers
from xpir.program import Program

Observer = Callable[[Operation, Call, Sequence[Any], Any], Any]
"""Given an op, its float32 kernel, its operands and what it returned, returns what goes on."""


class LowForms:
    """What each op of a float32 program is like when it runs in `dtype`."""

    def __init__(self, program: Program, dtype: DType) -> None:
        self.dtype: DType = dtype
        self.ops: list[PdOp] = [op for _, op in computing_ops(program.module)]
        self.narrowed: dict[Operation, list[int]] = {
            op: narrowed_operands(op) for op in self.ops if can_run_low(op, dtype)
        }
        """For each op that can run low, the operands that are then cast."""
        self._all_low = all_low = program.apply()
        pairs = zip(self.ops, computing_ops(all_low.module), strict=True)
        self.twins: dict[Operation, PdOp] = {op: t for op, (_, t) in pairs if op in self.narrowed}
        run_low(all_low.module, all_low.parameters, dtype, set(self.twins.values()))
        self.rounds_result: set[Operation] = {
            op for op, twin in self.twins.items() if dtype in dtypes_of(twin.results[0])
        }
        """The ops whose first result is then in `dtype` too."""
        self.constants = _constants(program, self.narrowed)
        """Each with the ops that it is computed by, of those that can run low."""

    @cached_property
    def folded_layers(self) -> dict[Operation, FoldedLayer]:
        return folded_layers(self._all_low, {twin: op for op, twin in self.twins.items()})


def _constants(
    program: Program, capable: Collection[Operation]
) -> dict[SSAValue, frozenset[Operation]]:
    updated, found = updates(program.module), dict[SSAValue, frozenset[Operation]]()
    for op in program.module.walk():
        if isinstance(op, builtin.ParameterOp):
            is_constant = op.parameter_name not in updated
        else:
            computes = isinstance(op, builtin.ConstantOp | builtin.CombineOp) or (
                isinstance(op, PdOp) and op.has_kernel and not op.regions
            )
            is_constant = computes and all(v in found for v in op.operands) and is_pure(op)
        if is_constant:
            own = frozenset([op] if op in capable else [])
            found.update(dict.fromkeys(op.results, own.union(*map(found.__getitem__, op.operands))))
    return found


@dataclass(frozen=True)
class Screen:
    """An observer need not see these ops while no value that they read or give is past `limit`."""

    ops: Collection[Operation]
    limit: float
    calm: set[SSAValue] = field(default_factory=set[SSAValue])
    """The values that were within it when they were last computed."""


@dataclass(frozen=True, eq=False)
class Choice:
    forms: LowForms
    low: Collection[Operation] = ()
    folded: bool = False
    """Whether a convolution absorbs what follows it, if all of that is low."""
    on_a_gpu: bool = False
    """Whether to follow the kernels that keep intermediate values low."""
    observer: Observer | None = None
    screen: Screen | None = None

    @cached_property
    def layers(self) -> Mapping[Operation, FoldedLayer]:
        layers = self.forms.folded_layers if self.folded else {}
        return {
            op: layer
            for op, layer in layers.items()
            if all(each in self.low for each in (op, *layer.absorbed))
        }

    @cached_property
    def absorbed(self) -> Mapping[Operation, int]:
        return {op: n for layer in self.layers.values() for op, n in layer.absorbed.items()}

    def rounds_result(self, op: Operation) -> bool:
        return op in self.low and op in self.forms.rounds_result

    def rounds_operand(self, op: Operation, position: int) -> bool:
        """Not if it comes rounded."""
        if op not in self.low or op in self.absorbed or position not in self.forms.narrowed[op]:
            return False
        value = op.operands[position]
        return not (
            isinstance(value, OpResult) and not value.index and self.rounds_result(value.op)
        )

    def version_of(self, constant: SSAValue) -> Hashable:
        """Under choices that give it the same version, a constant has the same value."""
        return frozenset(op for op in self.forms.constants[constant] if op in self.low)

    def must_observe(self, op: Operation) -> bool:
        return self.observer is not None and not (self.screen and op in self.screen.ops)
