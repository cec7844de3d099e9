"""Runs a fused kernel of a float32 program as each choice of low ops has it, with the same code."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from xdsl.ir import Operation, SSAValue

from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import Array
from xpir.dialects.pd_kernel import FusedOp
from xpir.interp.buffers import Buffer
from xpir.interp.native.policy import Jit
from xpir.interp.native.tuning.switched import Options, Point, SwitchedKernel
from xpir.interp.registry import KERNELS
from xpir.precision.choice import Choice, LowForms
from xpir.precision.gpu_kernels import half_kernel
from xpir.precision.metrics import peak

Hold = Callable[[Operation, int, Any], Any]
"""From an op, the position of an operand and its array to what the op is to read."""


class _Setting(NamedTuple):
    weights: Hashable
    """The version of all constant operands."""
    constants: dict[int, Array]
    """By their positions among the kernel's operands."""
    to_round: list[tuple[int, Operation, int]]
    """The position of an operand that varies, an op that reads it, and its position there."""


class CompiledGroup:
    def __init__(
        self,
        op: FusedOp,
        originals: Mapping[Operation, PdOp],
        forms: LowForms,
        hold: Hold,
        buffer: Buffer | None,
        jit: Jit,
    ) -> None:
        """`originals` has the op of the float32 program for each of the kernels in `op`."""
        kernels, captured = op.kernels(), op.captured()
        self._members, self._forms, self._hold = [originals[k] for k in kernels], forms, hold
        self._readers: list[list[tuple[Operation, int]]] = [[] for _ in captured]
        for kernel in kernels:
            for position, value in enumerate(kernel.operands):
                if value in captured:
                    self._readers[captured.index(value)].append((originals[kernel], position))
        self._values: list[SSAValue] = [op.operands[n] for (op, n), *_ in self._readers]
        self._varying = [n for n, v in enumerate(self._values) if v not in forms.constants]
        constants = {value for n, value in enumerate(captured) if n not in self._varying}
        self._kernel = SwitchedKernel(op, forms.dtype, self._options(), constants, buffer, jit)
        self._choice: Choice | None = None
        self._setting: _Setting | None = None

    def __call__(self, choice: Choice, operands: Sequence[Array]) -> Array | None:
        """None if its ops have to run one by one."""
        if choice is not self._choice:
            self._setting, self._choice = self._set(choice, operands), choice
        if screen := choice.screen:
            screen.calm.discard(self._members[-1].results[0])
            unchecked = (n for n in self._varying if self._values[n] not in screen.calm)
            if any(peak(operands[n]) > screen.limit for n in unchecked):
                return None
        if not (setting := self._setting):
            return None
        held = list(operands)
        for index, array in setting.constants.items():
            held[index] = array
        for index, op, position in setting.to_round:
            held[index] = self._hold(op, position, operands[index])
        result = self._kernel(held, setting.weights)
        if screen and result is not None:
            screen.calm.add(self._members[-1].results[0])
        return result

    def _options(self) -> Options:
        layers = self._forms.folded_layers
        absorbed = {op: n for layer in layers.values() for op, n in layer.absorbed.items()}
        skippable = {n: absorbed[op] for n, op in enumerate(self._members) if op in absorbed}
        layer = layers.get(self._members[0])
        return Options(layer.bias if layer else None, skippable)

    def _set(self, choice: Choice, operands: Sequence[Array]) -> _Setting | None:
        first = self._members[0]
        is_half = choice.on_a_gpu and first in choice.low and half_kernel(first, self._forms.dtype)
        if is_half or any(map(choice.must_observe, self._members)):
            return None
        versions, setting = list[Hashable](), _Setting(None, {}, [])
        for index, readers in enumerate(self._readers):
            rounded = {choice.rounds_operand(*reader) for reader in readers}
            if len(rounded) > 1:  # the code reads one array for both ops
                return None
            (op, position), value = readers[0], self._values[index]
            if index not in self._varying:
                setting.constants[index] = self._hold(op, position, operands[index])
                versions.append((rounded.pop(), op in choice.layers, choice.version_of(value)))
            elif rounded.pop():
                setting.to_round.append((index, op, position))
        on = [point for point in self._kernel.points if self._is_on(point, choice)]
        self._kernel.switch(on, choice.screen.limit if choice.screen else None)
        return setting._replace(weights=tuple(versions))

    def _is_on(self, point: Point, choice: Choice) -> bool:
        op = self._members[point.member]
        match point.kind:
            case "bias":
                return op in choice.layers
            case "op":
                return op not in choice.absorbed
            case "result":
                return _leaves_the_grid(self._members[-1], choice)
            case "operand":
                producer = op.operands[point.position].owner
                assert isinstance(producer, Operation)
                return _leaves_the_grid(producer, choice) or choice.rounds_operand(
                    op, point.position
                )


def _leaves_the_grid(op: Operation, choice: Choice) -> bool:
    """Whether it is low, and its result has yet to be rounded."""
    is_exact = op in choice.absorbed or KERNELS[op.name].exact
    return choice.rounds_result(op) and not is_exact
