"""Reads PIR JSON. In-place ops become pure ones, and every type is inferred afresh."""

import json
from collections import Counter
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region, SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.base import OPS, PdOp, UnknownRank
from xpir.dialects.emitter import Emitter
from xpir.dialects.module import drop_implied_stop_gradients, stop_gradient, suggest_name
from xpir.dialects.origin import Origin
from xpir.dialects.types import InvalidOp, Tensor, to_ir, to_paddle_shape
from xpir.errors import XpirError, listing
from xpir.formats.pir_encoding import (
    LATEST_VERSION,
    Json,
    decode_attribute,
    decode_op_name,
    decode_type,
)


def parse(text: str, name: str) -> ModuleOp:
    try:
        document = json.loads(text)
    except (json.JSONDecodeError, RecursionError) as error:
        raise XpirError(
            f"{name} is cut short or not valid JSON ({error}); get a fresh copy"
        ) from None
    try:
        if (header := document["base_code"])["magic"] != "pir":
            raise KeyError("magic")
        if header["version"] > LATEST_VERSION:
            raise XpirError(f"it has PIR version {header['version']}; upgrade xpir to read it")
        return _Reader().program(document["program"]["regions"][0]["blocks"][0])
    except XpirError as error:
        raise XpirError(f"{name}: {error}") from None
    except NotImplementedError as error:
        raise XpirError(f"{name} uses the type {error}, which xpir does not support") from None
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise XpirError(
            f"{name} is not a program that Paddle saved ({type(error).__name__}: {error})"
        ) from None


def _op_class(tag: str) -> type[PdOp] | None:
    name = decode_op_name(tag)
    return OPS.get(name) or OPS.get(name.removesuffix("_"))


def _all_ops(block: Json) -> list[Json]:
    inner = [b for op in block["ops"] for r in op.get("regions", ()) for b in r["blocks"]]
    return block["ops"] + [op for child in inner for op in _all_ops(child)]


class _Reader:
    def __init__(self) -> None:
        self.values: dict[int, SSAValue] = {}
        self.successors: dict[SSAValue, SSAValue] = {}
        """For a value that an in-place op overwrote, the value that its buffer holds next."""
        self.parameters: dict[str, SSAValue] = {}

    def program(self, top: Json) -> ModuleOp:
        unknown = Counter(
            decode_op_name(op["#"])
            for op in _all_ops(top)
            if op["#"] != "p" and not _op_class(op["#"])
        )
        if unknown:
            raise XpirError(f"xpir does not support {listing(unknown, 100)}; see docs/ops.md")
        block = Block()
        self.ops(top, block)
        for name, initial in self.parameters.items():
            if (final := self.latest(initial)) is not initial:
                Emitter.at_end(block).op(builtin.SetParameterOp, final, parameter_name=name)
        module = ModuleOp(Region(block))
        drop_implied_stop_gradients(module)
        return module

    def latest(self, value: SSAValue) -> SSAValue:
        while value in self.successors:
            value = self.successors[value]
        return value

    def ops(self, source: Json, block: Block) -> None:
        for index, op in enumerate(source["ops"]):
            if op["#"] == "p":
                trainable = op.get("OA", [1, 0, 1])[1:] == [0, 1]
                self.parameter(op["A"][3], trainable, op["O"], block)
                continue
            try:
                self.op(op, block)
            except InvalidOp as error:
                raise XpirError(f"op {index}: {error}") from None

    def parameter(self, name: str, trainable: bool, result: Json, block: Block) -> None:
        if name not in self.parameters:
            types = [decode_type(result["TT"])]
            op = builtin.ParameterOp(parameter_name=name, trainable=trainable, result_types=types)
            suggest_name(op.out, name)
            block.add_op(op)
            self.parameters[name] = op.out
        self.values[result["%"]] = self.parameters[name]

    def region(self, source: Json) -> Region:
        (body,) = source["blocks"]
        block = Block(arg_types=[to_ir(decode_type(argument["TT"])) for argument in body["args"]])
        self.values.update(
            zip((argument["#"] for argument in body["args"]), block.args, strict=True)
        )
        self.ops(body, block)
        return Region(block)

    def op(self, source: Json, block: Block) -> None:
        op_class = _op_class(source["#"])
        assert op_class is not None
        stated = {entry["N"]: decode_attribute(entry["AT"]) for entry in source["A"]}
        flags = {entry["N"]: decode_attribute(entry["AT"]) for entry in source.get("OA", ())}
        stops = bool(flags.get("stop_gradient")) and all(flags["stop_gradient"])
        if op_class is pd_op.DataOp and any(flags.get("persistable", ())):
            return self.parameter(stated["name"], not stops, source["O"][0], block)
        given = [self.latest(self.values[i["%"]]) if i["%"] else None for i in source["I"]]
        in_place = source["#"].endswith("_")
        target = given.pop() if in_place and given and not op_class.signature.operands else None
        op = self.build(op_class, given, stated, source)
        op.location = Origin(scope=str(stated.get("struct_name", ""))).location()
        if stops:
            stop_gradient(op)
        if isinstance(op, pd_op.DataOp):
            suggest_name(op.out, op.input_name)
        block.add_op(op)
        self.values.update(zip((result["%"] for result in source["O"]), op.results, strict=False))
        if in_place:
            self.successors.update([(target, op.results[0])] if target else op.overwrites())
        return None

    def build(
        self, op_class: type[PdOp], given: list[Any], stated: dict[str, Any], source: Json
    ) -> PdOp:
        signature = op_class.signature
        if signature.has_variadic:
            fixed = len(signature.operands) - 1
            given = [*given[:fixed], given[fixed:]]
        fields = {f.name: stated[f.ir_name] for f in signature.attributes if f.ir_name in stated}
        if op_class is pd_op.DataOp and isinstance(
            type := decode_type(source["O"][0]["TT"]), Tensor
        ):
            fields |= {"shape": to_paddle_shape(type.shape), "dtype": type.dtype}
        regions = [self.region(region) for region in source.get("regions", ())]
        try:
            return op_class(*given, regions=regions, **fields)
        except UnknownRank:
            types = [decode_type(result["TT"]) for result in source["O"]]
            return op_class(*given, regions=regions, result_types=types, **fields)
