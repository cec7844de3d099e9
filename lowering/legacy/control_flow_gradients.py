"""Translates `conditional_block_grad` and `while_grad`, by differentiating their forward op.

Paddle runs a block of gradient ops in the scopes that the forward run left behind. xpir keeps no
scopes, and computes a region again. The gradient block only tells which ops are differentiated.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Literal

from xdsl.builder import Builder
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from xpir.dialects import pd_op
from xpir.dialects.analysis.gradient_flow import STOP_GRADIENT, stop_gradient
from xpir.dialects.backward import GRADIENT_SUFFIX
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.op import is_random
from xpir.dialects.core.types import DType, Tensor, TensorArrayType, tensor_of, type_of
from xpir.errors import XpirError
from xpir.formats.program_desc import LegacyProgram
from xpir.lowering.legacy.opaque import names_read, names_written, nested_blocks
from xpir.lowering.legacy.translation import Translation
from xpir.lowering.ssa.variables import Variables
from xpir.passes.autodiff import Backward

Rule = Callable[[Translation], None]
GRADIENT_TYPES = ("conditional_block_grad", "while_grad")
_EMPTY = "@EMPTY@"


@dataclass(frozen=True)
class _Forward:
    ops: list[Operation]
    before: dict[str, SSAValue]
    after: dict[str, SSAValue]


@dataclass(frozen=True)
class _Tape:
    """The variable that holds all that one random op drew."""

    place: Hashable
    dtype: DType


@dataclass(frozen=True)
class _Cursor:
    """The variable that holds the position of the next draw on a tape."""

    tape: _Tape


class ControlFlowGradients:
    def __init__(self, program: LegacyProgram, values: Variables) -> None:
        self._blocks, self._values = program.blocks, values
        ops = [op for op in program.blocks[0].ops if op.type in (*GRADIENT_TYPES, "recurrent_grad")]
        self._scopes = {name for op in ops for name in _scope_names(op.inputs)}
        self._differentiated = {
            _forward_name(name)
            for op in ops
            for block in nested_blocks(op, program.blocks).values()
            for held in block.ops
            for name in names_read(held)
            if GRADIENT_SUFFIX in name
        }
        self._forwards: dict[str, _Forward] = {}
        self._mode: Literal["record", "replay"] | None = None
        self._tapes: set[_Tape] = set()

    def forward(self, rule: Rule) -> Rule:
        """Makes the rule of a branch or a loop remember what its gradient op will need."""

        def remembering(op: Translation) -> None:
            scopes = self._scopes.intersection(_scope_names(op.source.outputs))
            if self._mode or not scopes:
                return rule(op)
            try:
                self._forwards[scopes.pop()] = self._repeatable(op, rule)
            finally:
                self._mode = None
            return None

        return remembering

    def _repeatable(self, op: Translation, rule: Rule) -> _Forward:
        """A region that draws random numbers runs once to record them, and then on that record."""
        blocks = nested_blocks(op.source, self._blocks).values()
        ops = [op.source, *(held for block in blocks for held in block.ops)]
        written = [name for held in ops for name in names_written(held)]
        before = self._held([*names_read(op.source), *written])
        for name, value in before.items():
            if isinstance(value.type, TensorArrayType):
                self._values.set(name, value)  # an unwritten array is a new value at each read
        last = self._values.block.last_op
        self._mode, self._tapes = "record", set()
        rule(op)
        if self._tapes:
            for name, value in before.items():
                if name in written:
                    self._values.set(name, value)
            last, self._mode = self._values.block.last_op, "replay"
            rule(op)
        return _Forward(list(_ops_after(last, op)), before, self._held(written))

    def _held(self, names: list[str]) -> dict[str, SSAValue]:
        return {name: value for name in dict.fromkeys(names) if (value := self._values.get(name))}

    def unwritten(self, key: Hashable) -> SSAValue | None:
        """The first value of a tape or a cursor."""
        emit = Emitter(Builder(InsertPoint.at_start(self._values.block)))
        if isinstance(key, _Tape):
            return emit(pd_op.CreateArrayOp, dtype=key.dtype)
        return emit.scalar(0, "int64") if isinstance(key, _Cursor) else None

    def zero_array(self, name: str) -> SSAValue | None:
        """The first value of an array's gradient. Paddle leaves holes where xpir has zeros."""
        array = self._values.written(_forward_name(name)) if GRADIENT_SUFFIX in name else None
        return array and Emitter.at_end(self._values.block)(pd_op.CreateArrayLikeOp, array)

    def visit(self, op: Translation) -> None:
        """Prepares a translated op for being differentiated, if it is in such a region."""
        if not self._mode:
            return
        is_differentiated = not self._differentiated.isdisjoint(names_written(op.source))
        for index, new in enumerate(list(op.emitted)):
            if is_random(new):
                self._handle_draw(op, new, (id(op.source), index))
        for new in op.emitted:
            new.attributes.pop(STOP_GRADIENT, None)
            if not is_differentiated and new.parent:
                stop_gradient(new)

    def _handle_draw(self, op: Translation, new: Operation, place: Hashable) -> None:
        if isinstance(new, pd_op.DropoutOp):
            draw: SSAValue = new.mask
        elif len(new.results) == 1 and isinstance(type_of(new.results[0]), Tensor):
            draw = new.results[0]
        else:
            return  # differentiating the region reports it
        dtype = tensor_of(draw).dtype
        # Paddle 3 has no arrays of a mask's type.
        tape = _Tape(place, "float32" if dtype == "uint8" else dtype)
        array, emit = self._values.get(tape), Emitter.after(new)
        if self._mode == "record":
            self._tapes.add(tape)
            item, end = op.cast(draw, tape.dtype), op(pd_op.ArrayLengthOp, array)
            self._values.set(tape, op(pd_op.ArrayWriteOp, array, item, end))
            return
        position = self._values.get(_Cursor(tape))
        self._values.set(_Cursor(tape), op(pd_op.IncrementOp, position))
        drawn = emit.cast(emit(pd_op.ArrayReadOp, array, position), dtype)
        replacements: dict[SSAValue, SSAValue] = {draw: drawn}
        if isinstance(new, pd_op.DropoutOp):
            replacements[new.out] = emit(pd_op.DropoutGradOp, drawn, new.x, new.p, mode=new.mode)
        for name, value in op.bound.items():
            if value in replacements:
                self._values.set(name, replacements[value])
        for old, replacement in replacements.items():
            old.replace_all_uses_with(replacement)
        Rewriter.erase_op(new)

    def backward(self, op: Translation) -> None:
        source = op.source
        scope = next(_scope_names(source.inputs), "")
        if (forward := self._forwards.get(scope)) is None:
            raise XpirError("its forward op is not in the program")
        op.unread.clear()
        incoming = source.inputs.get("Out" + GRADIENT_SUFFIX, [])
        originals = source.attributes.get("original_output_grad") or incoming
        back = Backward(op.builder, location=op.location)
        seeds = [
            (result, _shaped_as(back, gradient, result))
            for name, original in zip(incoming, originals, strict=True)
            if (result := forward.after.get(_forward_name(original)))
            and (gradient := op.names.held(name))
        ]
        slot = "X" if source.type == "while_grad" else "Input"
        outgoing = source.outputs.get(slot + GRADIENT_SUFFIX, [])
        wanted = {
            name: value
            for name in outgoing
            if name != _EMPTY and (value := forward.before.get(_forward_name(name)))
        }
        back.run(forward.ops, seeds, wanted.values())
        for name, value in wanted.items():
            if gradient := back.gradient(value):
                op.bound[name] = gradient
                back.terms[value].clear()  # two variables may hold one value
            elif not isinstance(value.type, TensorArrayType):
                op.bound[name] = back.zeros_like(value)
        back.prune(op.bound.values())
        op.emitted += back.emitted


def _scope_names(slots: dict[str, list[str]]) -> Iterator[str]:
    """The variable that holds a region's scopes pairs its op with the gradient op."""
    for slot in ("Scope", "StepScopes", "step_scopes"):
        yield from slots.get(slot, ())


def _forward_name(gradient: str) -> str:
    return gradient.rpartition("grad/")[2].rpartition(GRADIENT_SUFFIX)[0]


def _ops_after(last: Operation | None, op: Translation) -> Iterator[Operation]:
    following = last.next_op if last else op.builder.insertion_point.block.first_op
    while following:
        yield following
        following = following.next_op


def _shaped_as(back: Backward, gradient: SSAValue, result: SSAValue) -> SSAValue:
    """Old programs hold a scalar as one element."""
    if isinstance(result.type, TensorArrayType):
        return gradient
    is_alike = tensor_of(gradient).rank == tensor_of(result).rank
    return gradient if is_alike else back(pd_op.ReshapeGradOp, result, gradient)
