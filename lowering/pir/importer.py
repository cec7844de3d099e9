"""Reads PIR JSON. In-place ops become pure ones, and every type is inferred afresh."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import compress
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import LocationAttr, ModuleOp, NoneType
from xdsl.ir import Region, SSAValue
from xdsl.rewriter import Rewriter

from xpir.dialects import builtin, pd_op
from xpir.dialects.analysis.gradient_flow import drop_implied_stop_gradients, stop_gradient
from xpir.dialects.core import discardable
from xpir.dialects.core.emitter import Emitter
from xpir.dialects.core.limits import check_op_count
from xpir.dialects.core.locations import Location, suggest_name
from xpir.dialects.core.modules import append
from xpir.dialects.core.op import OPS, PdOp, UnknownRank
from xpir.dialects.core.rounding import round_away_from_zero
from xpir.dialects.core.types import (
    InvalidOp,
    Tensor,
    is_exotic,
    tensor_of,
    to_paddle_shape,
    type_of,
)
from xpir.errors import XpirError
from xpir.formats.pir_encoding import (
    LATEST_VERSION,
    OUTPUT_NAME,
    PLACEHOLDER_WEIGHT,
    Json,
    decode_attribute,
    decode_op_name,
    decode_type,
)
from xpir.lowering.formulas.registry import NoFormula
from xpir.lowering.paddle.complex_literals import complex_literal, has_complex
from xpir.lowering.paddle.older_results import residuals_before_3_2
from xpir.lowering.pir import opaque, optimized
from xpir.lowering.pir.array_gradients import ARRAY_GRADIENTS, ungroup_arrays
from xpir.lowering.pir.formulas import FormulaReader, has_formula, overwritten_operands
from xpir.lowering.pir.opaque import stated_type
from xpir.lowering.pylayer import inline_pylayer
from xpir.lowering.ssa.regions import drop_unused_results
from xpir.lowering.ssa.variables import CONSTANTS, Key, Variables
from xpir.lowering.views import VIEWS, unsafe_json_views

if TYPE_CHECKING:
    from xpir.lowering.pir.stacks import Stacks
    from xpir.passes.autodiff import Backward

_YIELD, _PYLAYER, _SELECT = "2.yield", "1.pylayer", "1.select_input"
_STACK_OPS = ("2.stack_create", "2.tuple_push", "2.tuple_pop", "2.has_elements")
_COPIES_INTO = ("1.assign_out_", "1.assign_array_")
"""They copy their first operand into their last."""
_NOT_PERSISTABLE = "__non_persistable"
"""Paddle makes a parameter with this in its name not persistable."""
_ON_PADDED_BATCHES = (pd_op.CrfDecodingOp, pd_op.CtcAlignOp, pd_op.EditDistanceOp, pd_op.WarpctcOp)
"""Without their last operand, a vector of lengths, Paddle takes the lengths from a LoD."""


def parse(text: str, name: str) -> ModuleOp:
    check_op_count(text.count('"O"'), name)  # each op has one list of results
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise XpirError(
            f"{name} is cut short or not valid JSON ({error}); get a fresh copy"
        ) from None
    try:
        if (header := document["base_code"])["magic"] != "pir":
            raise KeyError("magic")
        if not isinstance(header["version"], int | float):
            raise XpirError(f"its version must be a number, not {json.dumps(header['version'])}")
        if header["version"] > LATEST_VERSION:
            raise XpirError(f"it has PIR version {header['version']}; upgrade xpir to read it")
        return _Reader(header["version"]).program(document["program"]["regions"][0]["blocks"][0])
    except XpirError as error:
        raise XpirError(f"{name}: {error}") from None
    except NotImplementedError as error:
        raise XpirError(f"{name} uses the type {error}, which xpir does not support") from None
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise XpirError(
            f"{name} is not a program that Paddle saved ({type(error).__name__}: {error})"
        ) from None


def _op_class(tag: str) -> type[PdOp] | None:
    name = decode_op_name("1.data" if tag == "1.feed" else tag)
    op_class = OPS.get(name) or OPS.get(name.removesuffix("_"))
    # Paddle's ops of these names read a LoD, where xpir's take offsets.
    return None if op_class and issubclass(op_class, pd_op.SequenceOp) else op_class


def is_known(tag: str) -> bool:
    special = ("p", _PYLAYER, _SELECT, *_COPIES_INTO, *ARRAY_GRADIENTS, *_STACK_OPS)
    if tag in special or _op_class(tag):
        return True
    return optimized.fusion_of(tag) is not None or has_formula(decode_op_name(tag))


def _location(scope: str) -> LocationAttr:
    return Location(scope=scope).location()


def _is_in_place(tag: str) -> bool:
    return tag.endswith("_") or tag == "1.array_pop"


def _all_ops(block: Json) -> Iterator[Json]:
    for op in block["ops"]:
        yield op
        for region in op.get("regions", ()):
            for inner in region["blocks"]:
                yield from _all_ops(inner)


def _ids(entries: Json) -> list[int]:
    return [entry["%"] for entry in entries]


def _overwritten_ids(op: Json) -> list[int]:
    """The operands that an in-place op may overwrite."""
    ids, op_class = _ids(op["I"]), _op_class(op["#"])
    if op["#"] in _COPIES_INTO or (op_class and not op_class.signature.operands):
        return ids[-1:]
    if op_class is None:
        return ids
    updated = {field.updates for field in op_class.signature.results}
    fields = zip(op_class.signature.operands, ids, strict=False)
    return [id for field, id in fields if field.name in updated] or ids[:1]


def _upgrade(op: Json) -> None:
    """Makes room for the operands that an op has gained."""
    if op["#"] == "1.nanmedian_grad" and len(op["I"]) == 3:  # `out` came with Paddle 3.2
        op["I"].insert(1, {"%": 0})
    if op["#"] in ("1.rms_norm", "1.rms_norm_grad") and len(op["I"]) > 4:  # renamed in Paddle 3.3
        op["#"] = op["#"].replace("rms_norm", "fused_rms_norm_quant")
    if op["#"] in ("1.adam_", "1.adamw_", "1.merged_adam_"):  # the betas of 3.0 had no AMSGrad
        op_class = _op_class(op["#"])
        if op_class and len(op["I"]) == len(op_class.signature.operands) - 1:
            op["I"].insert(5, {"%": 0})
            op["O"].insert(3, {"%": 0, "TT": {"#": "NULL"}})


def _leave_out_gradients(op: PdOp, source: Json) -> None:
    """Paddle computes only the gradients that have a type."""
    if isinstance(op, pd_op.GradOp):
        for result, stated in zip(op.results, source["O"], strict=False):
            if stated["TT"]["#"] == "NULL":
                Rewriter.replace_value_with_new_type(result, NoneType())


class _Reader:
    """Each of Paddle's buffers is a variable, known by the id of the value that first names it."""

    def __init__(self, version: int) -> None:
        self.version = version
        self.parameters: dict[Key, SSAValue] = {}
        self.variables = Variables(self.parameters.get)
        self.stacks: Stacks | None = None
        self.aliases: dict[int, Key] = {}
        """The buffer of a parameter, or of an in-place op's result."""
        self.members: dict[Key, list[Key]] = {}
        """A vector shares the buffers of its tensors."""
        self.persistable: set[int] = set()
        self.unstored: dict[Key, str] = {}
        """The names of the parameters that Paddle leaves out of the weights file."""
        self.has_unknown_ops = False
        self.unsafe_views: set[str] = set()
        self.unfuses = True
        self.parameter_count = 0
        self.formulas = FormulaReader(())
        self.op_class, self.location = cache(_op_class), cache(_location)

    def program(self, top: Json) -> ModuleOp:
        self.unfuses = not optimized.changes_precision({op["#"] for op in _all_ops(top)})
        plain_tag, tags = cache(optimized.plain_tag), Counter[str]()
        for op in _all_ops(top):
            if self.unfuses:
                op["#"] = plain_tag(op["#"])
            _upgrade(op)
            tags[op["#"]] += 1
        self.parameter_count = tags["p"]
        if any(tag[2:].removesuffix("_") in VIEWS for tag in tags):
            self.unsafe_views = unsafe_json_views(_all_ops(top))
        self.has_unknown_ops = bool(self.unsafe_views) or not all(map(is_known, tags))
        if any(tag in tags for tag in _STACK_OPS):
            self.prepare_stacks(top)
        self.formulas = FormulaReader(decode_op_name(tag) for tag in tags if not _op_class(tag))
        self.ops(top, is_last_time=True)
        block = self.variables.top
        for name in self.parameters:
            if final := self.variables.written(name):
                Emitter.at_end(block).op(builtin.SetParameterOp, final, parameter_name=name)
        drop_unused_results(block)
        module = ModuleOp(Region(block))
        drop_implied_stop_gradients(module)
        return module

    def prepare_stacks(self, top: Json) -> None:
        from xpir.lowering.pir.stacks import Stacks  # few files need it

        if not (stacks := Stacks(top, _all_ops)).are_readable:
            self.has_unknown_ops = True
            return
        self.stacks = stacks
        self.variables = Variables(
            lambda key: self.parameters.get(key) or stacks.first_value(key, self.variables)
        )

    # Buffers.

    def key(self, id: int) -> Key:
        return self.aliases.get(id, id)

    def read(self, key: Key) -> SSAValue:
        if key in self.unstored:
            raise InvalidOp(
                f"it reads the parameter '{self.unstored[key]}', whose value Paddle did not save; "
                "make that persistable and save the model again"
            )
        if (value := self.variables.get(key)) is None:
            raise InvalidOp(f"it uses the value {key} before its definition")
        if key in self.members:
            latest = tuple(map(self.read, self.members[key]))
            if latest != tuple(builtin.combined_values(value) or ()):
                return Emitter.at_end(self.variables.block)(builtin.CombineOp, latest)
        return value

    def operands(self, source: Json) -> list[Any]:
        return [self.read(self.key(id)) if id else None for id in _ids(source["I"])]

    def define(self, ids: Sequence[Key], values: Sequence[SSAValue]) -> None:
        self.variables.declare(ids)
        for id, value in zip(ids, values, strict=False):
            self.variables.set(id, value)

    def overwrite(self, key: Key, value: SSAValue) -> None:
        if key not in self.members:
            return self.variables.set(key, value)
        parts = Emitter.at_end(self.variables.block).elements(value)
        for member, part in zip(self.members[key], parts, strict=True):
            self.variables.set(member, part)
        return None

    def parameter(self, name: str, trainable: bool, result: Json) -> None:
        if name not in self.parameters:
            types = [decode_type(result["TT"])]
            op = builtin.ParameterOp(parameter_name=name, trainable=trainable, result_types=types)
            suggest_name(op.out, name)
            append(self.variables.top, op)
            self.parameters[name] = op.out
        self.aliases[result["%"]] = name

    def parameter_op(self, source: Json) -> None:
        name, result = source["A"][3], source["O"]
        persistable, *flags = source.get("OA", [_NOT_PERSISTABLE not in name, 0, 1])
        if name == PLACEHOLDER_WEIGHT and self.parameter_count == 1:
            self.unstored[result["%"]] = name
        elif persistable:
            self.parameter(name, flags == [0, 1], result)
        elif "dropout_state" in name:  # an RNN's scratch space, which holds nothing before a run
            emit = Emitter.at_end(self.variables.block)
            self.define([result["%"]], [emit(pd_op.FullOp, shape=[], value=0, dtype="uint8")])
        else:
            self.unstored[result["%"]] = name

    # Ops.

    def ops(self, block: Json, is_last_time: bool = False) -> list[SSAValue]:
        """Returns what the block yields. The last reading frees each op's JSON as it goes."""
        ungroup_arrays(block)
        for index, op in enumerate(block["ops"]):
            if is_last_time:
                block["ops"][index] = None
            try:
                if op["#"] == _YIELD:
                    return self.operands(op)
                if op["#"] == "p":
                    self.parameter_op(op)
                else:
                    self.op(op)
            except XpirError as error:
                raise XpirError(f"op {index}: {error}") from None
        return []

    def op(self, source: Json) -> None:
        tag, op_class = source["#"], self.op_class(source["#"])
        stated = {entry["N"]: decode_attribute(entry["AT"]) for entry in source["A"]}
        flags = {entry["N"]: decode_attribute(entry["AT"]) for entry in source.get("OA", ())}
        stops = bool(flags.get("stop_gradient")) and all(flags["stop_gradient"])
        location = self.location(str(stated.get("struct_name", "")))
        if op_class is pd_op.DataOp and any(flags.get("persistable", ())):
            return self.parameter(stated["name"], not stops, source["O"][0])
        if op_class is not pd_op.FetchOp and "persistable" in flags:
            self.persistable.update(compress(_ids(source["O"]), flags["persistable"]))
        elif op_class is pd_op.FetchOp and OUTPUT_NAME in stated:
            stated["name"] = stated[OUTPUT_NAME]
        if op_class is builtin.ShadowOutputOp and source["I"][0]["%"] in self.persistable:
            # How a startup program stores an optimizer's state.
            op_class, stated = builtin.SetParameterOp, {"parameter_name": stated["output_name"]}
        if tag in _COPIES_INTO:
            target = self.aliases[source["O"][0]["%"]] = self.key(source["I"][-1]["%"])
            return self.overwrite(target, self.read(self.key(source["I"][0]["%"])))
        if tag == _SELECT:
            mask, *choices = map(self.key, _ids(source["I"]))
            self.variables.declare(out := _ids(source["O"]))
            return self.variables.select_input(self.read(mask), choices, out[0], location)
        if op_class is pd_op.RoundOp and self.version == 1:  # Paddle 3.0 has another rule for ties
            emit = Emitter.at_end(self.variables.block, location)
            value = round_away_from_zero(emit, self.operands(source)[0], stated.get("decimals", 0))
            if _is_in_place(tag):
                self.aliases[source["O"][0]["%"]] = key = self.key(source["I"][0]["%"])
                return self.overwrite(key, value)
            return self.define(_ids(source["O"]), [value])
        if self.stacks and tag in _STACK_OPS:
            given = [self.read(self.key(id)) for id in self.stacks.operand_ids(source)]
            emit = Emitter.at_end(self.variables.block, location)
            results = self.stacks.translate(source, given, self.variables, emit)
            return self.define(list(results), list(results.values()))
        if tag in ARRAY_GRADIENTS:
            back = self.backward(location)
            array = ARRAY_GRADIENTS[tag](back, self.operands(source), stated)
            back.prune([array])
            return self.define(_ids(source["O"]), [array])
        if op_class is None and self.by_formula(source, stated, stops, location):
            return None
        if self.unfuses and (fusion := optimized.fusion_of(tag)):
            emit = Emitter.at_end(self.variables.block, location)
            values = optimized.unfused(emit, fusion, stated, self.operands(source))
            return self.define(_ids(source["O"]), values)
        if tag == _PYLAYER:
            return self.pylayer(source, flags.get("stop_gradient", ()), location)
        if op_class in (pd_op.IfOp, pd_op.WhileOp):
            (self.branch if op_class is pd_op.IfOp else self.loop)(source, location)
            op = self.variables.block.last_op
            assert op is not None
            # The file's flags say nothing of what the regions overwrite.
            stops &= len(op.results) == len(source["O"]) + (op_class is pd_op.WhileOp)
        else:
            op = self.known_or_opaque(op_class, stated, source)
            op.location = location
            _leave_out_gradients(op, source)
            append(self.variables.block, op)
            self.bind(op, source)
            if not isinstance(op, pd_op.OpaqueOp):
                self.formulas.remember(decode_op_name(tag), op, stated)
            if self.version < LATEST_VERSION:
                self.bind_older_results(op, _ids(source["O"]))
        if stops:
            stop_gradient(op)
        if text := stated.get(discardable.SAVED_MARKS):
            discardable.decode(op, text)
        return None

    def backward(self, location: LocationAttr) -> "Backward":
        """It is imported here, since few files need it and that takes as long as reading one."""
        from xpir.passes.autodiff import Backward

        builder = Emitter.at_end(self.variables.block).builder
        return Backward(builder, stops=False, location=location)

    def by_formula(
        self, source: Json, stated: dict[str, Any], stops: bool, location: LocationAttr
    ) -> bool:
        """Whether a formula has translated the op."""
        tag, ids = source["#"], _ids(source["O"])
        if not has_formula(decode_op_name(tag)) or tag in self.unsafe_views:
            return False
        given = self.operands(source)
        back = self.backward(location)
        try:
            results = self.formulas.read(decode_op_name(tag), given, stated, back)
        except XpirError as error:
            self.has_unknown_ops |= isinstance(error, NoFormula)
            if not self.may_stay_opaque(given, source):
                raise
            back.prune(())
            return False
        self.define(ids, results)
        for op in back.emitted if stops else ():
            stop_gradient(op)
        if _is_in_place(tag):
            for index, position in overwritten_operands(decode_op_name(tag), len(given)).items():
                if results[index] and given[position]:
                    self.aliases[ids[index]] = key = self.key(source["I"][position]["%"])
                    self.overwrite(key, results[index])
        return True

    def may_stay_opaque(self, given: list[Any], source: Json) -> bool:
        """Its operands may have the types that the file states, wrongly, for an unknown op."""
        types = [type_of(value) for value in given if value]
        types += [stated_type(result["TT"]) for result in source["O"]]
        return self.has_unknown_ops or any(map(is_exotic, types))

    def known_or_opaque(
        self, op_class: type[PdOp] | None, stated: dict[str, Any], source: Json
    ) -> PdOp:
        given = self.operands(source)
        if op_class in _ON_PADDED_BATCHES and given[-1] is None:
            op_class, self.has_unknown_ops = None, True
        if op_class:
            try:
                return self.build(op_class, given, stated, source)
            except (InvalidOp, NotImplementedError):
                if not self.may_stay_opaque(given, source):
                    raise
        regions = [self.opaque_region(region) for region in source.get("regions", ())]
        return opaque.keep(source, given, regions, "operands" if op_class else "unknown")

    def build(
        self, op_class: type[PdOp], given: list[Any], stated: dict[str, Any], source: Json
    ) -> PdOp:
        signature = op_class.signature
        if signature.has_variadic:
            fixed = len(signature.operands) - 1
            given = [*given[:fixed], given[fixed:]]
        elif not signature.operands and _is_in_place(source["#"]):
            given = given[:-1]
        fields = {f.name: stated[f.ir_name] for f in signature.attributes if f.ir_name in stated}
        if op_class is pd_op.DataOp and isinstance(
            type := decode_type(source["O"][0]["TT"]), Tensor
        ):
            fields |= {"shape": to_paddle_shape(type.shape), "dtype": type.dtype}
        if op_class in (pd_op.AssignValueOp, pd_op.SetValueOp) and has_complex(fields["values"]):
            return self.with_complex_values(given, fields)
        try:
            return op_class(*given, **fields)
        except UnknownRank:
            types = [decode_type(result["TT"]) for result in source["O"]]
            return op_class(*given, result_types=types, **fields)

    def with_complex_values(self, given: list[Any], fields: dict[str, Any]) -> PdOp:
        """An `assign_value`, or with operands a `set_value`."""
        dtype = tensor_of(given[0]).dtype if given else fields["dtype"]
        emit = Emitter.at_end(self.variables.block)
        values = complex_literal(emit, fields.pop("values"), fields.pop("shape"), dtype)
        if given:
            return pd_op.SetValueWithTensorOp(given[0], values, *given[1:], **fields)
        return pd_op.AssignOp(values)

    def bind_older_results(self, op: PdOp, ids: Sequence[int]) -> None:
        emit = partial(Emitter.at_end, self.variables.block, op.location)
        if isinstance(op, pd_op.RankOp) and self.version == 1:
            self.variables.set(ids[0], emit().cast(op.out, "int32"))
        elif isinstance(op, pd_op.LstsqOp) and self.version < 3:
            self.variables.set(ids[1], residuals_before_3_2(emit(), op))

    def bind(self, op: PdOp, source: Json) -> None:
        """Names the op's results, and updates the buffers that it overwrites."""
        self.define(ids := _ids(source["O"]), op.results)
        if isinstance(op, CONSTANTS):
            self.variables.note_constant(op.out, stated_type(source["O"][0]["TT"]))
        if op.has_kernel and not _is_in_place(source["#"]):
            return
        keys = [self.key(id) for id in _ids(source["I"]) if id]
        match op:
            case pd_op.OpaqueOp():
                for position, value in opaque.aliased(op):
                    self.overwrite(keys[position], value)
            case _ if _is_in_place(source["#"]):
                # By position: two buffers may hold one value.
                names = [field.name for field in op.signature.operands]
                for new in [new for _, new in op.overwrites()] if names else op.results:
                    index = op.results.index(new)
                    updated = op.signature.results[index].updates
                    key = self.key(source["I"][names.index(updated) if updated else 0]["%"])
                    self.overwrite(key, new)
                    self.aliases.update(dict.fromkeys(ids[index : index + 1], key))
            case builtin.CombineOp():
                self.members[ids[0]] = keys
            case builtin.SplitOp() if keys[0] in self.members:
                self.aliases.update(zip(ids, self.members[keys[0]], strict=True))
            case builtin.SliceOp() if keys[0] in self.members:
                self.aliases[ids[0]] = self.members[keys[0]][op.index]
            case pd_op.DataOp():
                suggest_name(op.out, op.input_name)
            case _:
                pass

    # Regions.

    def pylayer(self, source: Json, stops: Sequence[bool], location: LocationAttr) -> None:
        (block,) = source["regions"][0]["blocks"]
        self.define([argument["#"] for argument in block["args"]], self.operands(source))
        emit = Emitter.at_end(here := self.variables.block, location)
        self.define(_ids(source["O"]), inline_pylayer(here, emit, partial(self.ops, block), stops))

    def branch(self, source: Json, location: LocationAttr) -> None:
        ids = _ids(source["O"])

        # Paddle's own translator makes up constants for the side that a legacy block lacks.
        is_lone = any(e["N"] == "fake_false_branch" and e["AT"]["D"] for e in source["A"])

        def side(region: Json) -> None:
            for block in region["blocks"]:
                for id, value in zip(ids, self.ops(block), strict=True):
                    self.variables.set(id, value)
                    is_own = value.owner.parent is self.variables.block
                    if is_lone and is_own and region is source["regions"][1]:
                        self.variables.mark_placeholder(value, type_of(value))

        self.variables.declare(ids)
        then, otherwise = (partial(side, region) for region in source["regions"])
        self.variables.branch(self.operands(source)[0], then, otherwise, location)

    def loop(self, source: Json, location: LocationAttr) -> None:
        (block,) = source["regions"][0]["blocks"]
        condition = ("condition", id(source))
        carried: list[Key] = [condition, *_ids(source["O"])]

        def body() -> None:
            arguments = [argument["#"] for argument in block["args"]]
            self.define(arguments, [self.read(key) for key in carried[1:]])
            for key, value in zip(carried, self.ops(block), strict=True):
                self.variables.set(key, value)

        self.define(carried, self.operands(source))
        in_place = (op for op in _all_ops(block) if _is_in_place(op["#"]))
        keys = [self.key(id) for op in in_place for id in _overwritten_ids(op) if id]
        written = [member for key in keys for member in self.members.get(key, [key])]
        self.variables.loop(condition, condition, [*carried, *written], body, location)

    def opaque_region(self, source: Json) -> Region:
        (block,) = source["blocks"]

        def body() -> None:
            self.define([argument["#"] for argument in block["args"]], self.variables.block.args)
            yielded = self.ops(block)
            if any(op["#"] == _YIELD for op in block["ops"]):
                Emitter.at_end(self.variables.block).op(pd_op.YieldOp, yielded)

        return self.variables.region([stated_type(a["TT"]) for a in block["args"]], body)
