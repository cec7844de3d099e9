"""Runs a float32 program with any set of its ops low, without rewriting or planning it again."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from xpir.dialects.analysis.queries import outputs, updates
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import Array, DType
from xpir.dialects.pd_kernel import FusedOp
from xpir.dialects.pd_op import RnnOp
from xpir.interp.binding import Call
from xpir.interp.buffers import plan_buffers
from xpir.interp.weights import read_only
from xpir.lowering.fusion import FuseKernelsPass
from xpir.lowering.to_kernel import LowerToKernelPass
from xpir.passes.core.value_names import computing_ops
from xpir.precision.arithmetic import Arithmetic
from xpir.precision.choice import Choice, LowForms, Observer, Screen
from xpir.precision.folding import unscaled_filters
from xpir.precision.gpu_kernels import as_on_a_gpu
from xpir.precision.instrumented import InstrumentedExecutor, require_unsharded
from xpir.precision.logits import fetch_logits
from xpir.precision.op_kernels import MANY_CALLS, OpKernels
from xpir.precision.runs import Run, jit_for
from xpir.precision.samples import Feeds
from xpir.program import Program

_CALLS_OF_A_MEMBER = 6
"""About how often a fused kernel's ops run one by one."""


class Emulator:
    def __init__(
        self,
        program: Program,
        dtype: DType,
        heads: Sequence[Operation] = (),
        sample: Feeds | None = None,
    ) -> None:
        """What each of `heads` is given comes after the program's outputs.

        Kernels are compiled if the weights and a usual `sample` are large enough to repay that.
        """
        require_unsharded(program)
        self.dtype: DType = dtype
        self.heads, self._program = heads, program
        self.forms = forms = LowForms(program, dtype)
        self.ops, self.rounds_result = forms.ops, forms.rounds_result
        self.capable = [op for op in self.ops if op in forms.narrowed]
        """The ops that can run in `dtype`."""
        self._jit = jit_for(program, sample or {})
        self.arithmetic = Arithmetic(dtype, self._jit)
        self._choice = Choice(forms)
        self._rng = np.random.default_rng(0)
        self._first_state = self._rng.bit_generator.state
        self._rounded: dict[SSAValue, tuple[Hashable, Any]] = {}
        self._executor = self._new_executor()

    def runner(
        self,
        low: Collection[Operation] = (),
        *,
        folded: bool = False,
        on_a_gpu: bool = False,
        observer: Observer | None = None,
        screen: Screen | None = None,
    ) -> Run:
        """Random ops draw what a new executor's would, for each sample. See `Choice`."""
        return partial(self._run, Choice(self.forms, low, folded, on_a_gpu, observer, screen))

    def run(
        self,
        samples: Iterable[Feeds],
        low: Collection[Operation],
        observer: Observer | None = None,
        folded: bool = False,
    ) -> Iterator[list[Array]]:
        """Each sample's outputs, as on a GPU."""
        return map(self.runner(low, folded=folded, on_a_gpu=True, observer=observer), samples)

    @cached_property
    def unscaled_filters(self) -> dict[SSAValue, Array]:
        """Filters with the rounding errors that they have once batch norms are folded in."""
        return unscaled_filters(self._program, self.forms.folded_layers)

    def _run(self, choice: Choice, feeds: Feeds) -> list[Array]:
        self._choice, self._rng.bit_generator.state = choice, self._first_state
        results = self._executor.run(feeds)
        for index, head in enumerate(self.heads, len(results) - len(self.heads)):
            if choice.rounds_operand(head, 0):
                results[index] = self.arithmetic.narrow(results[index])
        return results

    def _new_executor(self) -> InstrumentedExecutor:
        lowered = self._program.apply()
        LowerToKernelPass().run(module := lowered.module, {})
        originals = dict(zip((op for op, _ in computing_ops(module)), self.ops, strict=True))
        kernels: dict[Operation, Operation] = {op: kernel for kernel, op in originals.items()}
        fetch_logits(module, [kernels[head].operands[0] for head in self.heads])
        if not (jit := self._jit):
            return InstrumentedExecutor(lowered, lambda op, _: self._switched(originals[op]))

        from xpir.precision.compiled_groups import CompiledGroup  # it needs llvmlite

        FuseKernelsPass(attention=False).run(module, {})  # its inner rounding has no switches
        kept = [*(value for _, value in outputs(module)), *updates(module).values()]
        buffers = plan_buffers(module.body.block, kept)

        def wrap(op: Operation, op_by_op: Call) -> Call:
            if not isinstance(op, FusedOp):
                is_member = isinstance(op.parent_op(), FusedOp)
                return self._switched(
                    originals[op], _CALLS_OF_A_MEMBER if is_member else MANY_CALLS
                )
            group = CompiledGroup(op, originals, self.forms, self._held, buffers.get(op), jit)

            def call(*operands: Array) -> Array:
                result = group(self._choice, operands)
                return op_by_op(*operands) if result is None else result

            return call

        return InstrumentedExecutor(lowered, wrap, takes_groups=True)

    def _switched(self, op: PdOp, calls: int = MANY_CALLS) -> Call:
        @cache
        def bound(is_low: bool, on_a_gpu: bool = False) -> Call:
            if on_a_gpu:
                return as_on_a_gpu(op, bound(True), self.arithmetic)
            source = self.forms.twins[op] if is_low else op
            is_fixed = isinstance(op, RnnOp) and op.weight_list in self.forms.constants
            return OpKernels(self._jit, calls).bind(source, self._rng, is_fixed)

        def call(*operands: Any) -> Any:
            choice = self._choice
            if op in choice.absorbed:
                returned = np.array(operands[choice.absorbed[op]])
                if len(op.results) > 1:
                    returned = [returned, *[None] * (len(op.results) - 1)]
            elif op in choice.low:
                held = [self._held(op, *each) for each in enumerate(operands)]
                returned = bound(True, choice.on_a_gpu)(*held)
                if (layer := choice.layers.get(op)) and layer.bias is not None:
                    returned = self.arithmetic.narrow(returned + layer.bias)
            else:
                returned = bound(False)(*operands)
            if choice.observer:
                return choice.observer(op, bound(False), operands, returned)
            return returned

        is_constant = len(op.results) == 1 and op.results[0] in self.forms.constants
        return self._remembering(op, call) if is_constant else call

    def _remembering(self, op: PdOp, call: Call) -> Call:
        """An op on constants runs again only if a choice changes its result."""
        latest: Choice | None = None
        version: Hashable = None
        result: Any = None

        def remembered(*operands: Any) -> Any:
            nonlocal latest, version, result
            if (choice := self._choice).must_observe(op):
                return call(*operands)
            if choice is not latest:
                if (now := choice.version_of(op.results[0])) != version:
                    result, version = _unchangeable(call(*operands)), now
                latest = choice
            return result

        return remembered

    def _held(self, op: Operation, position: int, operand: Any) -> Any:
        """What an op reads for one of its operands."""
        choice, value = self._choice, op.operands[position]
        if position == 1 and op in choice.layers:
            return choice.layers[op].filter
        if not choice.rounds_operand(op, position):
            return operand
        if value not in self.forms.constants:
            return self.arithmetic.narrow(operand)
        version = choice.version_of(value)
        if value not in self._rounded or self._rounded[value][0] != version:
            self._rounded[value] = version, _unchangeable(self.arithmetic.narrow(operand))
        return self._rounded[value][1]


def _unchangeable(value: Any) -> Any:
    """Kernels pack a read-only weight only once."""
    if isinstance(value, list):
        return list(map(_unchangeable, value))
    return read_only(value) if isinstance(value, np.ndarray) else value
