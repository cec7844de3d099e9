"""Turns a legacy program, whose variables are written many times, into immutable values."""

import math
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from contextlib import closing
from functools import partial
from typing import Any

from xdsl.builder import Builder
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from xpir.dialects import builtin, pd_op
from xpir.dialects.analysis.gradient_flow import drop_implied_stop_gradients, stop_gradient
from xpir.dialects.backward import GRADIENT_SUFFIX
from xpir.dialects.core import discardable
from xpir.dialects.core.attributes import I32, I64S
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.locations import suggest_name
from xpir.dialects.core.types import DYNAMIC, Foreign, Tensor, TensorArray, Type, is_exotic, type_of
from xpir.dialects.pd_op.io import DECLARED_SHAPE, LOD_LEVEL, OFFSETS_SUFFIX
from xpir.errors import XpirError
from xpir.formats.program_desc import LegacyOp, LegacyProgram, Variable
from xpir.lowering.formulas.registry import NoFormula
from xpir.lowering.legacy import opaque, rules  # noqa: F401  (importing rules registers them)
from xpir.lowering.legacy.control_flow_gradients import GRADIENT_TYPES, ControlFlowGradients
from xpir.lowering.legacy.lod import LodLost, Lods, uses_lod
from xpir.lowering.legacy.opaque import declared_type, names_read, names_written, nested_blocks
from xpir.lowering.legacy.rules.gradients import gradient
from xpir.lowering.legacy.rules.optimized import apply_with_fusions
from xpir.lowering.legacy.static_rnn import recurrent
from xpir.lowering.legacy.translation import ARRAY_RULES, LOD_RULES, RULES, Translation
from xpir.lowering.pylayer import inline_pylayer
from xpir.lowering.ssa.regions import drop_unused_results, merge_branches
from xpir.lowering.ssa.variables import CONSTANTS, Variables
from xpir.lowering.views import VIEWS, unsafe_legacy_views

_STRUCTURAL_SIZE = 4
"""In an input that Paddle does not check, sizes up to this are channels or coordinates."""


def translate(program: LegacyProgram, stored: Mapping[str, Tensor]) -> ModuleOp:
    """`stored` gives the types in the weights file, which are surer than the declared ones."""
    with closing(_Importer(program, stored)) as importer:
        try:
            return importer.module()
        except LodLost:
            lost_at = importer.current
    with closing(_Importer(program, stored, lost_at)) as importer:
        return importer.module()


def _in_order(program: LegacyProgram) -> Iterator[LegacyOp]:
    for op in program.blocks[0].ops:
        yield op
        for block in nested_blocks(op, program.blocks).values():
            yield from block.ops


class _Importer:
    def __init__(
        self, program: LegacyProgram, stored: Mapping[str, Tensor], lost_at: LegacyOp | None = None
    ) -> None:
        """If an earlier try lost track of a LoD at some op, all ops on sequences stay opaque."""
        self.program = program
        self.stored = stored
        self.variables: MutableMapping[str, Variable] = program.blocks[0].variables
        self.values = Variables(self._unwritten)
        self.emit = Emitter.at_end(self.values.top)
        self.parameters: dict[str, SSAValue] = {}
        self.history: list[Translation] = []
        self.gradients = ControlFlowGradients(program, self.values)
        self.control_flow: dict[str, Callable[[Translation], None]] = {
            "conditional_block": self.gradients.forward(self._conditional_block),
            "conditional_block_infer": self._conditional_block,
            "pylayer": self._pylayer,
            "recurrent": self.gradients.forward(partial(recurrent, self.values, self._sub_block)),
            "recurrent_grad": gradient,
            "select_input": self._select_input,
            "select_output": self._select_output,
            "while": self.gradients.forward(self._while),
            **dict.fromkeys(GRADIENT_TYPES, self.gradients.backward),
        }
        ops = [op for block in program.blocks for op in block.ops]
        self.unknown = {op.type for op in ops} - {"feed", *RULES, *self.control_flow}
        if any(op.type in VIEWS for op in ops):
            self.unknown |= unsafe_legacy_views(_in_order(program))
        self.has_opaque_ops = bool(self.unknown)
        self.has_gradient_ops = any("_grad" in op.type for op in ops)
        self.current: LegacyOp | None = None
        on_sequences = {op.type for op in ops if uses_lod(op)}
        self.lods, self.lost_at = Lods(follows_arrays="beam_search" in on_sequences), lost_at
        self.keeps_lods = lost_at is not None or bool(on_sequences & self.unknown)
        self.follows_lods = bool(on_sequences) and not self.keeps_lods

    def module(self) -> ModuleOp:
        ops = self.program.blocks[0].ops
        for name in self._feed_names(ops):
            self._input(self._variable(name))
        for op in ops:
            if op.type != "feed":
                self._translate(op)
        for name, variable in self.program.stored_variables().items():
            initial = self._parameter(variable) if name in self.stored else None
            final = self.values.written(name)
            if final and final is not (initial or self.parameters.get(name)):
                self.emit.op(builtin.SetParameterOp, final, parameter_name=name)
        self.lods.drop_unneeded()
        merge_branches(self.values.top)
        drop_unused_results(self.values.top)
        module = ModuleOp(Region(self.values.top))
        drop_implied_stop_gradients(module)
        return module

    def close(self) -> None:
        """Its methods and its fields refer to each other, which would keep the file in memory."""
        vars(self).clear()

    # Variables.

    def read(self, name: str) -> SSAValue:
        if (value := self.values.get(name)) is None:
            self._variable(name)
            raise XpirError(f"it reads '{name}', which is neither fed, stored nor computed")
        return value

    def held(self, name: str) -> SSAValue | None:
        return self.values.get(name)

    def write(self, name: str, value: SSAValue) -> None:
        self.values.set(name, value)

    def declared(self, name: str) -> Type:
        type = declared_type(self._variable(name))
        return type.with_shape([DYNAMIC] * type.rank) if isinstance(type, Tensor) else type

    def lod_level(self, name: str) -> int:
        return self._variable(name).lod_level

    def declared_size(self, name: str) -> int:
        type = declared_type(self._variable(name))
        return math.prod(type.shape) if isinstance(type, Tensor) else DYNAMIC

    def _unwritten(self, name: Any) -> SSAValue | None:
        if (variable := self.variables.get(name)) is None:
            return self.gradients.unwritten(name)
        if variable.is_stored:
            return self._parameter(variable)
        if isinstance(type := declared_type(variable), TensorArray):
            emit = Emitter.at_end(self.values.block)
            return self.gradients.zero_array(name) or emit(pd_op.CreateArrayOp, dtype=type.dtype)
        return None

    def _feed_names(self, ops: list[LegacyOp]) -> list[str]:
        feeds = sorted(
            (op for op in ops if op.type == "feed"), key=lambda op: op.attributes.get("col", 0)
        )
        fed = [name for op in feeds for name in op.outputs.get("Out", ())]
        return fed or self._unfed_inputs()

    def _unfed_inputs(self) -> list[str]:
        """A training program has no feed ops. Its inputs are the tensors that nothing writes."""
        unwritten, written = set[str](), set[str]()
        for index, block in enumerate(self.program.blocks):
            for op in block.ops:
                written.update(names_written(op))
                # Control flow may hand on a variable that never has a value.
                if op.type not in self.control_flow and not (index and op.type == "assign"):
                    unwritten.update(names_read(op))
                unwritten.update(op.inputs.get("Cond", ()))
        unwritten -= written
        return [
            name
            for name, variable in self.variables.items()
            if variable.need_check_feed
            or (
                name in unwritten
                and self._is_tensor(name)
                and not variable.persistable
                and GRADIENT_SUFFIX not in name  # a gradient that nothing computes is zero
            )
        ]

    def _variable(self, name: str) -> Variable:
        if name not in self.variables:
            raise XpirError(f"the variable '{name}' is not declared")
        return self.variables[name]

    def _is_tensor(self, name: str) -> bool:
        return name in self.variables and isinstance(declared_type(self.variables[name]), Tensor)

    def _declared_tensor(self, variable: Variable) -> Tensor:
        if not isinstance(type := declared_type(variable), Tensor):
            kind = type.description if isinstance(type, Foreign) else variable.kind
            raise XpirError(f"'{variable.name}' has the type {kind}, which xpir does not support")
        return type

    def _input(self, variable: Variable) -> None:
        shape = declared = [max(size, -1) for size in variable.shape]
        if not variable.need_check_feed:
            shape = [n if axis and n <= _STRUCTURAL_SIZE else -1 for axis, n in enumerate(declared)]
        dtype = self._declared_tensor(variable).dtype
        op = self.emit.op(pd_op.DataOp, input_name=variable.name, shape=shape, dtype=dtype)
        if shape != declared:
            op.attributes[DECLARED_SHAPE] = I64S.encode(declared)
        if variable.lod_level:
            op.attributes[LOD_LEVEL] = I32.encode(variable.lod_level)
        if variable.stop_gradient:
            stop_gradient(op)
        suggest_name(op.out, variable.name)
        self.write(variable.name, op.out)
        if self.follows_lods and variable.name + OFFSETS_SUFFIX not in self.variables:
            self.lods.add_input(self.emit, op, variable.lod_level)

    def _parameter(self, variable: Variable) -> SSAValue:
        if variable.name not in self.parameters:
            self.parameters[variable.name] = self.emit(
                builtin.ParameterOp,
                parameter_name=variable.name,
                trainable=not variable.stop_gradient,
                result_types=[self.stored.get(variable.name) or self._declared_tensor(variable)],
            )
            suggest_name(self.parameters[variable.name], variable.name)
        return self.parameters[variable.name]

    # Ops.

    def _translate(self, source: LegacyOp) -> None:
        op = Translation(source, self, Builder(InsertPoint.at_end(self.values.block)))
        self.current = source
        try:
            if source.type in self.unknown or self._passes_sequences_on(source):
                self._keep_opaque(op)
            else:
                self._apply_rule(op)
        except (XpirError, LookupError, TypeError, ValueError) as error:
            raise XpirError(f"cannot translate {source.origin}: {error}") from None
        if self.has_gradient_ops:
            self.history.append(op)
        if self.follows_lods:
            self._follow_lods(op)
        for name, value in op.bound.items():
            self.write(name, value)
            if isinstance(value.owner, CONSTANTS) and name in self.variables:
                self.values.note_constant(value, declared_type(self.variables[name]))
        if text := source.attributes.get(discardable.SAVED_MARKS):
            for new in op.emitted or filter(None, [self.values.block.last_op]):
                discardable.decode(new, text)
        first = self.variables.get(next(iter(source.origin.values), ""))
        if first and first.stop_gradient and first.name in op.bound:
            owner = op.bound[first.name].owner
            if isinstance(owner, Operation) and owner.location is op.location:
                stop_gradient(owner)
        self.gradients.visit(op)

    def _follow_lods(self, op: Translation) -> None:
        if op.source.type == "fetch":
            fetch = self.values.block.last_op
            assert isinstance(fetch, pd_op.FetchOp)
            self.lods.mark_output(fetch)
        else:
            self.lods.pass_on(op)
        is_replaced = self.lods.follows_arrays and op.source.type != "write_to_array"
        if is_replaced and any(self.values.written(name + OFFSETS_SUFFIX) for name in op.bound):
            raise LodLost  # the array's offsets would be left behind

    def _apply_rule(self, op: Translation) -> None:
        source = op.source
        rule = self.control_flow.get(source.type) or RULES[source.type]
        if source.type in ARRAY_RULES and any(
            isinstance(type, TensorArray) for type in self._types_read(source)
        ):
            rule = ARRAY_RULES[source.type]
        if self.follows_lods:
            rule = LOD_RULES.get(source.type, rule)
        try:
            apply_with_fusions(rule, op)
            if op.unread:
                raise XpirError(f"xpir does not support its input '{min(op.unread)}'")
        except XpirError as error:
            self.has_opaque_ops |= isinstance(error, NoFormula)
            # Its operands may have the types that the file declares, wrongly, for an unknown op.
            if source.type == "fetch" or not (
                self.has_opaque_ops or self._has_exotic_types(source)
            ):
                raise
            while op.emitted and source.type not in self.control_flow:
                Rewriter.erase_op(op.emitted.pop())
            op.bound.clear()
            self._keep_opaque(op)

    def _types_read(self, source: LegacyOp) -> list[Type]:
        return [type_of(value) for value in map(self.values.get, names_read(source)) if value]

    def _has_exotic_types(self, source: LegacyOp) -> bool:
        written = filter(None, map(self.variables.get, names_written(source)))
        return any(map(is_exotic, [*self._types_read(source), *map(declared_type, written)]))

    def _passes_sequences_on(self, source: LegacyOp) -> bool:
        """Another op in its place might lose the lengths that a sequence op needs."""
        if not self.keeps_lods or source.type == "fetch":
            return False
        if uses_lod(source) or source is self.lost_at:
            return True
        names = (*names_read(source), *names_written(source))
        return any(self.variables[name].lod_level for name in names if name in self.variables)

    def _keep_opaque(self, op: Translation) -> None:
        source = op.source
        reads = map(self.values.get, names_read(source))
        if self.follows_lods and (uses_lod(source) or any(value in self.lods for value in reads)):
            raise LodLost
        if source.type in self.unknown:
            cause = "sequences" if uses_lod(source) else "unknown"
        else:
            cause = "lod" if source is self.lost_at else "operands"
        blocks = nested_blocks(source, self.program.blocks)
        held = [inner for block in blocks.values() for inner in block.ops]
        new, names = opaque.keep(
            source,
            blocks,
            self.variables,
            self.values.get,
            cause=cause,
            holds=sorted({o.type for o in held if o.type in self.unknown or o is self.lost_at}),
        )
        op.bound.update(zip(names, op.insert(new).results, strict=True))

    # Control flow.

    def _sub_block(self, op: Translation) -> None:
        block = self.program.blocks[op.attribute("sub_block", None) or op.attribute("blocks")[0]]
        self.values.declare(name for name, v in block.variables.items() if not v.persistable)
        outer = self.variables, self.history
        self.variables, self.history = ChainMap(block.variables, self.variables), []
        try:
            for source in block.ops:
                # A branch may hand on a variable that only the other branch gives a value.
                if source.type != "assign" or all(map(self.values.get, names_read(source))):
                    self._translate(source)
        finally:
            self.variables, self.history = outer

    def _conditional_block(self, op: Translation) -> None:
        if not op.attribute("is_scalar_condition", False):
            raise XpirError("its condition is not a scalar")
        op.unread.discard("Input")
        self.values.branch(op.input("Cond"), partial(self._sub_block, op), list, op.location)

    def _while(self, op: Translation) -> None:
        op.unread.discard("X")
        op.input("Condition")
        blocks = nested_blocks(op.source, self.program.blocks).values()
        local = {n for block in blocks for n, v in block.variables.items() if not v.persistable}
        written = dict.fromkeys(n for b in blocks for held in b.ops for n in names_written(held))
        carried = [name for name in written if name not in local]
        for name in carried:
            # Early exporters leave a variable empty, if only later iterations read it.
            if not self.values.get(name) and self._is_tensor(name):
                self.write(name, placeholder := op(pd_op.FullOp, shape=[], value=0))
                self.values.mark_placeholder(placeholder, declared_type(self.variables[name]))
        index, condition = op.attribute("sub_block"), op.source.inputs["Condition"][0]
        self.values.loop(index, condition, carried, partial(self._sub_block, op), op.location)

    def _pylayer(self, op: Translation) -> None:
        if "pylayer_grad" in self.unknown:
            raise XpirError("its gradient is written by hand")
        op.unread.discard("Input")
        names = op.source.outputs.get("Out", [])

        def forward() -> list[SSAValue]:
            self.values.inline(partial(self._sub_block, op))
            return [self.read(name) for name in names]

        stops = [self._variable(name).stop_gradient for name in names]
        op.bind_all(inline_pylayer(self.values.block, op, forward, stops))

    def _select_input(self, op: Translation) -> None:
        """`Out = X[Mask]`. The choices that are not taken need have no value."""
        op.unread.discard("X")
        (out,), names = op.source.outputs["Out"], op.source.inputs["X"]
        self.values.select_input(op.input("Mask"), names, out, op.location)

    def _select_output(self, op: Translation) -> None:
        """`Out[Mask] = X`."""
        self.values.select_output(
            op.input("Mask"), op.input(), op.source.outputs["Out"], op.location
        )
