"""Turns immutable values into the variables of a legacy program."""

from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import contextmanager

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.analysis.gradient_flow import STOP_GRADIENT
from xpir.dialects.analysis.queries import inputs, outputs, parameter_types
from xpir.dialects.core import discardable
from xpir.dialects.core.attributes import I32
from xpir.dialects.core.locations import Location
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.traits import is_removable
from xpir.dialects.core.types import Tensor, TensorArray, Type, to_paddle_shape, type_of
from xpir.dialects.pd_op.io import DECLARED_SHAPE, LOD_LEVEL
from xpir.errors import XpirError, listing
from xpir.formats.program_desc import LegacyBlock, LegacyOp, LegacyProgram, Variable
from xpir.formats.refusal import Inexpressible, Refusals
from xpir.lowering.legacy import exports, opaque, rules  # noqa: F401  (they register themselves)
from xpir.lowering.legacy.export import EXPORTS, Draft, Export
from xpir.lowering.legacy.mapping import MAPPINGS
from xpir.lowering.paddle.expansions import nothing

_VERSION = 2_006_000
_HOLDERS = {"feed": "FEED_MINIBATCH", "fetch": "FETCH_LIST"}


def export(module: ModuleOp, refusals: Refusals) -> LegacyProgram:
    """Stateful ops overwrite their operands, so `protect_values` must have seen the module."""
    return _Exporter(module, refusals).program()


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


def _mentioned(slots: dict[str, list[str]]) -> list[str]:
    return [name for names in slots.values() for name in names]


def _read_by(op: LegacyOp) -> list[str]:
    computed = [name for name, type in op.attribute_types.items() if type in ("VAR", "VARS")]
    return _mentioned(op.inputs) + [n for name in computed for n in op.attributes[name].names]


class _Exporter:
    def __init__(self, module: ModuleOp, refusals: Refusals) -> None:
        self.module, self.refusals = module, refusals
        self.blocks = [LegacyBlock({}, [])]
        self.index = 0
        """Of the block that is being written."""
        self.scratch = Block()
        self.source: Operation = module
        self.known: dict[SSAValue, list[str]] = {}
        self.removable: set[int] = set()
        self.counts = Counter[str]()
        self.fetched = outputs(module)
        self.stored = set(parameter_types(module))
        self.stores = [op for op in module.ops if isinstance(op, builtin.SetParameterOp)]
        fixed = {*inputs(module), *self.stored, *(op.parameter_name for op in self.stores)}
        self.taken = {*fixed, *_HOLDERS, *(name for name, _ in self.fetched)}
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
        for col, op in enumerate(inputs(self.module).values()):
            self._feed(op, col)
        skipped = (pd_op.DataOp, pd_op.FetchOp, builtin.ShadowOutputOp, builtin.SetParameterOp)
        for op in self.module.ops:
            if not isinstance(op, skipped):
                self.export(op)
        self._finish()
        self._prune(self.block)
        return LegacyProgram(self.blocks, _VERSION)

    # What the rules use.

    def names(self, value: SSAValue) -> list[str]:
        return self.known[value]

    def alias(self, value: SSAValue, names: list[str]) -> None:
        self.known[value] = names

    def define(self, value: SSAValue) -> list[str]:
        if value not in self.known:
            names = [self.wanted[value]] if value in self.wanted else []
            self.known[value] = names = names or [self._fresh() for _ in _types(value)]
            for name, type in zip(names, _types(value), strict=True):
                self._declare(name, type).stop_gradient = STOP_GRADIENT in self.source.attributes
        return self.known[value]

    def retype(self, value: SSAValue, type: Type) -> None:
        (name,) = self.names(value)
        self._holder(name).variables[name] = _variable(name, type)

    def append(self, written: LegacyOp, source: Operation) -> None:
        scope = Location.of(source.location).scope
        for name, text in (
            ("op_namescope", scope),
            (discardable.SAVED_MARKS, discardable.encode(source)),
        ):
            if text:
                written.attributes[name], written.attribute_types[name] = text, "STRING"
        if is_removable(source) and not source.regions:
            self.removable.add(id(written))
        self.block.ops.append(written)

    def export(self, op: Operation) -> None:
        outer, self.source = self.source, op
        with self.refusals.watching(op):
            self._export(op, Export(op, self, self.scratch, type(op) is type(outer)))
        for result in op.results:  # after a refusal, the ops that follow still need names
            if result.uses:
                self.define(result)
        self.source = outer

    @contextmanager
    def sub_block(self, draft: Draft, body: Region, scopes: str) -> Generator[list[str]]:
        """Writes the region but for its yield. At the end, gives the outer names that it reads."""
        parent, self.index = self.index, len(self.blocks)
        self.blocks.append(LegacyBlock({}, [], parent))
        for op in body.block.ops:
            if not isinstance(op, pd_op.YieldOp):
                self.export(op)
        yield (captured := list[str]())
        self._prune(block := self.block)
        read = dict.fromkeys(name for op in block.ops for name in _read_by(op))
        captured += [name for name in read if name not in block.variables]
        draft.op.attributes["sub_block"], self.index = self.index, parent
        draft.op.attribute_types["sub_block"] = "BLOCK"
        draft.op.outputs[scopes] = [name := self._fresh()]
        self.block.variables[name] = Variable(name, "STEP_SCOPES")

    def copy(self, sources: Sequence[str], targets: Sequence[str]) -> None:
        """Assigns as if all at once, though a target may also be a source."""
        moves = {new: old for old, new in zip(sources, targets, strict=True) if old != new}
        for new, old in moves.items():
            if old in moves:
                moves[new] = spare = self._fresh()
                self.block.variables[spare] = self._like(old, spare)
                self._assign(old, spare)
        for new, old in moves.items():
            self._assign(old, new)

    # The program's structure.

    def _export(self, op: Operation, emit: Export) -> None:
        if isinstance(op, builtin.ParameterOp):
            self.alias(op.out, [op.parameter_name])
            variable = self._declare(op.parameter_name, type_of(op.out))
            variable.persistable = variable.is_parameter = True
            variable.stop_gradient = not op.trainable
        elif isinstance(op, pd_op.OpaqueOp):
            operands = [name for value in op.operands for name in self.names(value)]
            results = [name for value in op.results for name in self.define(value)]
            opaque.restore(op, operands, results, self.blocks, self.index)
        elif isinstance(op, PdOp) and (empty := nothing(op, emit)):
            self._replace(op, empty)
        elif rule := EXPORTS.get(type(op)):
            self._replace(op, rule(op, emit))
        elif isinstance(op, PdOp) and op.name in MAPPINGS:
            emit.mapped(op)
        else:
            raise Inexpressible("xpir has no form of it there")

    def _replace(self, op: Operation, new: SSAValue | Sequence[SSAValue] | None) -> None:
        values = [new] if isinstance(new, SSAValue) else new or ()
        for result, value in zip(op.results, values, strict=False):
            if value in self.known:
                self.alias(result, self.names(value))
        if any(result.uses and result not in self.known for result in op.results):
            raise Inexpressible("it has no form of one of the results that are used")

    def _feed(self, op: pd_op.DataOp, col: int) -> None:
        self.alias(op.out, [op.input_name])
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
            held = self.names(final[name]) if name in final else [name]
            if name in self.stored and self.names(value) != held:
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
        final |= self.fetched
        self.copy([self.names(value)[0] for value in final.values()], list(final))
        for col, (name, _) in enumerate(self.fetched):
            self._plain("fetch", name, "fetch", col=col)

    def _plain(self, type: str, source: str, target: str, **integers: int) -> None:
        types = dict.fromkeys(integers, "INT")
        self.block.ops.append(LegacyOp(type, {"X": [source]}, {"Out": [target]}, integers, types))

    def _assign(self, source: str, target: str) -> None:
        self._plain("assign", source, target)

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

    def _fresh(self) -> str:
        stem = self.source.name.partition(".")[2].rstrip("_")
        while True:
            name = f"{stem}.tmp_{self.counts[stem]}"
            self.counts[stem] += 1
            if name not in self.taken:
                return name

    def _prune(self, block: LegacyBlock) -> None:
        """Drops what nothing reads, which is mostly the constants that became attributes."""
        needed, written, kept = set[str](), set[str](), list[LegacyOp]()
        local = {name for name, variable in block.variables.items() if not variable.persistable}
        for op in reversed(block.ops):
            results = _mentioned(op.outputs)
            if id(op) not in self.removable or any(n in needed or n not in local for n in results):
                kept.append(op)
                needed.update(_read_by(op))
                written.update(results)
        self.removable.difference_update(map(id, block.ops))
        block.ops = kept[::-1]
        for name in local - needed - written:
            del block.variables[name]
