"""Turns the immutable values of a legalized program into the variables of a legacy one."""

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, Region, SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.analysis.gradient_flow import STOP_GRADIENT
from xpir.dialects.analysis.queries import inputs, outputs, parameter_types
from xpir.dialects.core import discardable
from xpir.dialects.core.attributes import I32
from xpir.dialects.core.locations import Location
from xpir.dialects.core.modules import clone, ops_in
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.traits import is_removable
from xpir.dialects.core.types import Tensor, TensorArray, Type, tensor_of, to_paddle_shape, type_of
from xpir.dialects.pd_op.io import DECLARED_SHAPE, LOD_LEVEL
from xpir.errors import XpirError, listing
from xpir.formats.pir_encoding import is_stateful
from xpir.formats.program_desc import LegacyBlock, LegacyOp, LegacyProgram, Variable, VariableNames
from xpir.formats.proto import DTYPE_CODES
from xpir.lowering.legacy import opaque
from xpir.lowering.legacy.draft import Draft, constant
from xpir.lowering.legacy.exports.sequence import carrier
from xpir.lowering.legacy.op_protos import OpProto, complete, op_versions
from xpir.lowering.legacy.opaque import names_read, names_written
from xpir.lowering.legacy.target import STRUCTURE, PdmodelTarget
from xpir.lowering.legalize import legalize

_VERSION = 2_006_000
_HOLDERS = {"feed": "FEED_MINIBATCH", "fetch": "FETCH_LIST"}
_COPIED_OUTPUT = "save_infer_model/scale_"
"""`paddle.jit.load` takes a variable of such a name for a `scale` of an output by 1."""
_FORWARD, _BACKWARD, _OPTIMIZE = 0, 1, 2


def to_legacy(module: ModuleOp) -> LegacyProgram:
    legalize(module := clone(module), {}, target := PdmodelTarget())
    return _Exporter(module, target).program()


def _variable(name: str, type: Type) -> Variable:
    match type:
        case Tensor(shape, dtype):
            return Variable(name, dtype=dtype, shape=tuple(to_paddle_shape(shape)))
        case TensorArray(dtype, shape):
            return Variable(name, "LOD_TENSOR_ARRAY", dtype, tuple(to_paddle_shape(shape or ())))
        case _:
            return Variable(name, "RAW")


def _types(value: SSAValue) -> Sequence[Type]:
    type = type_of(value)
    return type if isinstance(type, list) else [] if type is None else [type]


def _unscaled(value: SSAValue) -> SSAValue:
    """What the value is a `scale` of by 1, if nothing else reads that and so may overwrite it."""
    op = value.owner
    if not (isinstance(op, pd_op.ScaleOp) and constant(op.scale) == 1 and op.bias == 0):
        return value
    is_part = isinstance(op.x.owner, builtin.SplitOp | builtin.SliceOp)
    return op.x if op.x.has_one_use() and not is_part else value


class _Exporter:
    def __init__(self, module: ModuleOp, target: PdmodelTarget) -> None:
        self.module, self.target = module, target
        self.blocks = [LegacyBlock({}, [])]
        self.index = 0
        """Of the block that is being written."""
        self.source: Operation = module
        self.known: dict[SSAValue, list[str]] = {}
        self.removable: set[int] = set()
        self.backward: set[str] = set()
        """The variables that depend on a gradient op."""
        self.counts = Counter[str]()
        self.fetched = outputs(module)
        self.stored = set(parameter_types(module))
        self.stores = [op for op in module.ops if isinstance(op, builtin.SetParameterOp)]
        fixed = {*inputs(module), *self.stored, *(op.parameter_name for op in self.stores)}
        self.taken = {*fixed, *_HOLDERS, *(name for name, _ in self.fetched)}
        self.copied = {
            name
            for name, value in self.fetched
            if name.startswith(_COPIED_OUTPUT)
            and name not in fixed
            and isinstance(type := type_of(value), Tensor)
            and type.dtype != "bool"
        }
        fixed |= self.copied
        self.wanted = {value: name for name, value in self.fetched[::-1] if name not in fixed}
        self._check_names()

    @property
    def block(self) -> LegacyBlock:
        return self.blocks[self.index]

    def _check_names(self) -> None:
        fed, first = inputs(self.module), dict(self.fetched)
        clashes = {name for name, value in self.fetched if first[name] is not value}
        clashes |= self.stored & fed.keys() | _HOLDERS.keys() & {*fed, *self.stored, *first}
        if clashes:
            raise XpirError(
                f"a .pdmodel has one variable of each name, but {listing(sorted(clashes))} "
                "would be two; rename one"
            )
        new = sorted({op.parameter_name for op in self.stores} - self.stored)
        if new and self.stored:
            raise XpirError(
                f"a .pdmodel loads either all its parameters or none, but {listing(new)} are "
                "only written; save as .json or .mlir"
            )

    def program(self) -> LegacyProgram:
        for name, kind in _HOLDERS.items():
            self.block.variables[name] = Variable(name, kind, persistable=True)
        # `paddle.jit.load` goes by the order of the feed ops, last first, and not by `col`.
        fed = [op for op in inputs(self.module).values() if not carrier(op.out)]
        for col, op in reversed(list(enumerate(fed))):
            self._feed(op, col)
        self._export_ops(self.module.body)
        self._finish()
        self._prune(self.block)
        self._keep_constant_output()
        for block in self.blocks:
            block.variables = dict(sorted(block.variables.items()))
        # An opaque op may be of an older version, which Paddle assumes if none is stated.
        if any(isinstance(op, pd_op.OpaqueOp) for op in ops_in(self.module)):
            return LegacyProgram(self.blocks, _VERSION)
        return LegacyProgram(self.blocks, _VERSION, op_versions(self.blocks))

    # Values.

    def _names(self, values: Sequence[SSAValue]) -> list[str]:
        return [name for value in values for name in self.known[value]]

    def _define(self, values: Sequence[SSAValue]) -> list[str]:
        for value in values:
            if value in self.wanted and value not in self.known:
                self.known[value] = [self._local(type_of(value), self.wanted[value])]
            elif value not in self.known:
                self.known[value] = [self._local(type) for type in _types(value)]
        return self._names(values)

    def _local(self, type: Type, name: str = "") -> str:
        # `tensor_array_to_tensor` overwrites the variables named as its array plus an index.
        suffix = ".array" if isinstance(type, TensorArray) else ""
        variable = self._declare(name or self._fresh(suffix), type)
        variable.stop_gradient = STOP_GRADIENT in self.source.attributes
        return variable.name

    def _copy(self, sources: Sequence[str], targets: Sequence[str]) -> None:
        """Assigns as if all at once, though a target may also be a source."""
        moves = {new: old for old, new in zip(sources, targets, strict=True) if old != new}
        for new, old in moves.items():
            if old in moves:
                moves[new] = spare = self._fresh()
                self.block.variables[spare] = self._like(old, spare)
                self._plain("assign", old, spare)
        for new, old in moves.items():
            self._plain("assign", old, new)

    # Ops.

    def _export_ops(self, region: Region) -> None:
        outer = self.source
        for self.source in region.block.ops:
            self._export(self.source)
        self.source = outer

    def _export(self, op: Operation) -> None:
        match op:
            case builtin.ParameterOp():
                self.known[op.out] = [op.parameter_name]
                variable = self._declare(op.parameter_name, type_of(op.out))
                variable.persistable = variable.is_parameter = True
                variable.stop_gradient = not op.trainable
            case builtin.CombineOp() if any(map(carrier, op.inputs)):
                pass  # offsets that are LoDs have no variables
            case builtin.CombineOp():  # a vector is just its tensors' names
                self.known[op.out] = self._names(op.inputs)
            case builtin.SplitOp():
                for value, name in zip(op.outputs, self.known[op.input], strict=True):
                    self.known[value] = [name]
            case builtin.SliceOp():
                self.known[op.out] = [self.known[op.input][op.index]]
            case pd_op.CreateArrayOp():
                self._define(op.results)
            case pd_op.IfOp():
                self._if(op)
            case pd_op.WhileOp():
                self._while(op)
            case pd_op.OpaqueOp():
                operands, results = self._names(op.operands), self._define(op.results)
                opaque.restore(op, operands, results, self.blocks, self.index)
            case _ if not isinstance(op, STRUCTURE):
                self._spelled(op, self.target.spelling(op))
            case _:
                pass

    def _spelled(self, op: Operation, draft: Draft) -> None:
        if isinstance(op, PdOp) and is_stateful(op):
            self._update_in_place(op)
        written = LegacyOp(draft.type, {}, {}, draft.attributes, draft.attribute_types)
        written.inputs = {slot: self._names(values) for slot, values in draft.inputs.items()}
        written.outputs = {slot: self._define(values) for slot, values in draft.outputs.items()}
        written.outputs |= {slot: [self._local(type)] for slot, type in draft.by_products.items()}
        for name, value in draft.attributes.items():
            if isinstance(value, SSAValue):
                is_list = draft.attribute_types[name] == "VARS"
                written.attributes[name] = VariableNames(tuple(self.known[value]), is_list)
        if is_removable(op):
            self.removable.add(id(written))
        self._append(written, draft.proto)

    def _update_in_place(self, op: PdOp) -> None:
        for field, value in zip(op.signature.results, op.results, strict=True):
            if field.updates and (updated := getattr(op, field.updates)) is not None:
                self.known[value] = self.known[updated]
                if isinstance(type := type_of(value), TensorArray):  # it now knows its tensors
                    (name,) = self.known[value]
                    self._holder(name).variables[name] = _variable(name, type)

    def _append(self, written: LegacyOp, proto: OpProto | None = None) -> None:
        role = _FORWARD
        if isinstance(self.source, pd_op.GradOp) or self.backward.intersection(names_read(written)):
            is_update = isinstance(self.source, PdOp) and is_stateful(self.source)
            role = _OPTIMIZE if is_update else _BACKWARD
            self.backward.update(names_written(written))
        stated = {
            "op_role": ("INT", role),
            "op_namescope": ("STRING", Location.of(self.source.location).scope or "/"),
        }
        if marks := discardable.encode(self.source):
            stated[discardable.SAVED_MARKS] = ("STRING", marks)
        for name, typed in stated.items():
            written.attribute_types[name], written.attributes[name] = typed
        self.block.ops.append(complete(written, proto))

    def _plain(self, type: str, source: str, target: str, **attributes: Any) -> None:
        self._append(LegacyOp(type, {"X": [source]}, {"Out": [target]}, attributes))

    # Control flow. A legacy block has no arguments and no results: it uses its parent's variables.

    def _holding(
        self, holder: LegacyOp, body: Region, targets: list[str], scopes: str
    ) -> list[str]:
        """Writes the body, which ends by assigning `targets`. Returns the outer names it reads."""
        parent, self.index = self.index, len(self.blocks)
        self.blocks.append(block := LegacyBlock({}, [], parent))
        self._export_ops(body)
        assert body.block.last_op is not None
        self._copy(self._names(body.block.last_op.operands), targets)
        self._prune(block)
        holder.attributes["sub_block"], self.index = self.index, parent
        holder.outputs = {"Out": targets, scopes: [name := self._fresh()]}
        self.block.variables[name] = Variable(name, "STEP_SCOPES")
        read = dict.fromkeys(name for op in block.ops for name in names_read(op))
        return [name for name in read if name not in block.variables]

    def _branch(self, cond: str, body: Region, like: Sequence[SSAValue]) -> list[str]:
        targets = [self._local(type_of(value)) for value in like]
        holder = LegacyOp("conditional_block", {"Cond": [cond]}, {}, {"is_scalar_condition": True})
        holder.inputs["Input"] = self._holding(holder, body, targets, "Scope")
        self._append(holder)
        return targets

    def _if(self, op: pd_op.IfOp) -> None:
        """The form that Paddle's own `cond` gives, which is the one that converters know."""
        results = [value for value in op.outputs if type_of(value) is not None]
        (cond,), type = self.known[op.cond], tensor_of(op.cond)
        then = self._branch(cond, op.then, results)
        self._plain("logical_not", cond, negation := self._local(type))
        otherwise = self._branch(negation, op.otherwise, results)
        if results:
            codes = {"in_dtype": DTYPE_CODES[type.dtype], "out_dtype": DTYPE_CODES["int32"]}
            self._plain("cast", cond, mask := self._local(type.with_dtype("int32")), **codes)
            for result, *choices in zip(results, otherwise, then, strict=True):
                slots = {"X": choices, "Mask": [mask]}, {"Out": self._define([result])}
                self._append(LegacyOp("select_input", *slots, {}))

    def _while(self, op: pd_op.WhileOp) -> None:
        carried = [cond := self._local(type_of(op.cond)), *self._define(op.outputs)]
        self._copy(self._names(op.operands), carried)
        for argument, result in zip(op.body.block.args, op.outputs, strict=True):
            self.known[argument] = self.known[result]
        # In test mode it keeps no old steps.
        holder = LegacyOp("while", {"Condition": [cond]}, {}, {"is_test": True})
        captured = self._holding(holder, op.body, carried, "StepScopes")
        holder.inputs["X"] = list(dict.fromkeys([*captured, *carried]))
        self._append(holder)

    # The program's inputs, outputs and variables.

    def _feed(self, op: pd_op.DataOp, col: int) -> None:
        self.known[op.out] = [op.input_name]
        variable = self._declare(op.input_name, Tensor(op.usual_shape, op.dtype))
        variable.need_check_feed = DECLARED_SHAPE not in op.attributes
        variable.stop_gradient = STOP_GRADIENT in op.attributes
        if level := op.attributes.get(LOD_LEVEL):
            variable.lod_level = I32.read(level)
        self._plain("feed", "feed", op.input_name, col=col)

    def _finish(self) -> None:
        """Stores the parameters and fetches the outputs, each under its own name."""
        final = {op.parameter_name: op.value for op in self.stores}
        for name, value in final.items():
            if name not in self.stored:
                self._declare(name, type_of(value)).persistable = True
        for name, value in self.fetched:
            held = self.known[final[name]] if name in final else [name]
            if name in self.stored and self.known[value] != held:
                raise XpirError(
                    f"the output '{name}' has the name of a parameter that holds another value, "
                    "which a .pdmodel cannot express; rename it"
                )
            declared = self.block.variables.get(name)
            if declared and declared.dtype != _variable(name, type_of(value)).dtype:
                raise XpirError(
                    f"the output '{name}' has the name of an input of another type, "
                    "which a .pdmodel cannot express; rename it"
                )
            if not declared:
                self._declare(name, type_of(value))
        final |= {name: value for name, value in self.fetched if name not in self.copied}
        sources = {name: self.known[_unscaled(value)][0] for name, value in self.fetched}
        for name in self.copied:
            if sources[name] in final:  # it is about to be overwritten
                self._plain("assign", sources[name], spare := self._fresh())
                self.block.variables[spare], sources[name] = self._like(name, spare), spare
        self._copy([self.known[value][0] for value in final.values()], list(final))
        # `paddle.jit.load` takes each output where its `scale` stands, or else its fetch op.
        names = [name for name, _ in self.fetched]
        leading = list(takewhile(self.copied.__contains__, names))
        for name in leading:
            self._plain("scale", sources[name], name)
        for col, name in enumerate(names):
            if name in self.copied and col >= len(leading):
                self._plain("scale", sources[name], name)
            self._plain("fetch", name, "fetch", col=col)

    def _keep_constant_output(self) -> None:
        """Paddle Inference folds a lone fetch op of a constant, but no variable written twice."""
        fed = {"feed"}
        for op in self.block.ops:
            if not fed.isdisjoint(names_read(op)):
                fed.update(names_written(op))
        if len(self.fetched) != 1 or "fetch" in fed:
            return
        fetching = self.block.ops[-2 if self.copied else -1 :]
        (name,) = fetching[0].inputs["X"]
        if name not in self.stored:
            del self.block.ops[-len(fetching) :]
            self._plain("assign", name, name)
            self.block.ops += fetching

    def _declare(self, name: str, type: Type) -> Variable:
        self.block.variables[name] = _variable(name, type)
        return self.block.variables[name]

    def _holder(self, name: str) -> LegacyBlock:
        block = self.block
        while name not in block.variables:
            block = self.blocks[block.parent]
        return block

    def _like(self, name: str, new: str) -> Variable:
        old = self._holder(name).variables[name]
        return Variable(new, old.kind, old.dtype, old.shape)

    def _fresh(self, suffix: str = "") -> str:
        stem = self.source.name.partition(".")[2].rstrip("_")
        while True:
            name = f"{stem}.tmp_{self.counts[stem]}{suffix}"
            self.counts[stem] += 1
            if name not in self.taken:
                return name

    def _prune(self, block: LegacyBlock) -> None:
        """Drops what nothing reads, which is mostly the constants that became attributes."""
        needed, written, kept = set[str](), set[str](), list[LegacyOp]()
        local = {name for name, variable in block.variables.items() if not variable.persistable}
        for op in reversed(block.ops):
            results = names_written(op)
            if id(op) not in self.removable or any(n in needed or n not in local for n in results):
                kept.append(op)
                needed.update(names_read(op))
                written.update(results)
        self.removable.difference_update(map(id, block.ops))
        block.ops = kept[::-1]
        for name in local - needed - written:
            del block.variables[name]
