"""Spells a legalized program as an ONNX model."""

import itertools
import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from importlib import metadata
from typing import Any

import numpy as np
import onnx
from onnx import helper
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.analysis.queries import inputs, outputs
from xpir.dialects.core.dtypes import DTYPES
from xpir.dialects.core.locations import Location
from xpir.dialects.core.modules import clone
from xpir.dialects.core.types import Array, Tensor, TensorArray, Type, is_static, type_of
from xpir.dialects.onnx import NodeOp
from xpir.errors import XpirWarning
from xpir.formats.onnx_files import OnnxModel
from xpir.lowering.legalize import legalize
from xpir.lowering.onnx.dimensions import Dimensions
from xpir.lowering.onnx.element_types import schema_of
from xpir.lowering.onnx.target import OnnxTarget
from xpir.passes.core.base import Parameters
from xpir.passes.core.constants import Constants

_NODES = (NodeOp, pd_op.IfOp, pd_op.WhileOp)
_SHARED_BYTES = 1024
"""Equal constants up to this size are one initializer."""


def to_onnx(module: ModuleOp, parameters: Parameters, opset: int | None = None) -> OnnxModel:
    target, module, parameters = OnnxTarget(opset), clone(module), dict(parameters)
    legalize(module, parameters, target)
    writer = _Writer(module, parameters, target.opset)
    opsets = [helper.make_opsetid("", target.opset)]
    model = onnx.ModelProto(
        graph=writer.graph(target.dimensions),
        opset_import=opsets,
        ir_version=helper.find_min_ir_version_for(opsets),
        producer_name="xpir",
        producer_version=metadata.version("xpir"),
    )
    return OnnxModel(model, writer.initializers)


class _Writer:
    def __init__(self, module: ModuleOp, parameters: Parameters, opset: int) -> None:
        self.initializers: dict[str, Array] = {}
        self._module, self._parameters, self._opset = module, parameters, opset
        self._constants = Constants(module, parameters)
        self._names: dict[SSAValue, str] = {}
        self._shared: dict[Hashable, str] = {}
        self._value_names = _Names([*inputs(module), *(name for name, _ in outputs(module))])
        self._node_names = _Names([])

    def graph(self, dimensions: Sequence[Dimensions]) -> onnx.GraphProto:
        given = [(name, op.out) for name, op in inputs(self._module).items()]
        self._names.update((value, name) for name, value in given)
        results = self._named_outputs(dict(given))
        for name, value in results:
            if isinstance(value.owner, _NODES):
                self._names.setdefault(value, name)
        nodes = self._nodes(self._module.body.block)
        for name, value in dict(results).items():
            if self._name(value) != name:
                self._copy(value, nodes, name)
        declared = [
            _declare(name, type_of(value), shape)
            for (name, value), shape in zip((*given, *results), dimensions, strict=True)
        ]
        return helper.make_graph(nodes, "main", declared[: len(given)], declared[len(given) :])

    def _named_outputs(self, named: dict[str, SSAValue]) -> list[tuple[str, SSAValue]]:
        """An output keeps its name, unless an input or an earlier output has it."""
        fetched = [(name, _unfetched(value)) for name, value in outputs(self._module)]
        names: dict[tuple[str, SSAValue], str] = {}
        for name, value in dict.fromkeys(fetched):
            new = name if named.setdefault(name, value) is value else self._value_names.fresh(name)
            if new != name:
                message = f"ONNX cannot have two values named '{name}', so an output is named"
                warnings.warn(f"{message} '{new}'", XpirWarning, stacklevel=1)
            names[name, value] = new
        return [(names[name, value], value) for name, value in fetched]

    def _nodes(self, block: Block) -> list[onnx.NodeProto]:
        nodes: list[onnx.NodeProto] = []
        for op in block.ops:
            match op:
                case NodeOp():
                    given = [self._name(each) for each in op.inputs]
                    for position in op.skipped:
                        given.insert(position, "")
                    nodes.append(self._node(op, op.op_type, given, op.settings))
                case pd_op.IfOp():
                    regions = {"then_branch": op.then, "else_branch": op.otherwise}
                    branches = {
                        name: self._subgraph(region.block, name, [])
                        for name, region in regions.items()
                    }
                    nodes.append(self._node(op, "If", [self._name(op.cond)], branches))
                case pd_op.WhileOp():
                    extra = [Tensor((), "int64"), Tensor((), "bool")]
                    body = self._subgraph(op.body.block, "body", extra)
                    given = ["", *(self._name(each) for each in op.operands)]
                    nodes.append(self._node(op, "Loop", given, {"body": body}))
                case _:
                    pass  # constants become initializers where they are read
        return nodes

    def _subgraph(self, block: Block, name: str, extra: Sequence[Type]) -> onnx.GraphProto:
        """A loop's body first takes the count of trips and the condition."""
        arguments = [_declare(self._value_names.fresh("trip"), each) for each in extra]
        for value in block.args:
            self._names[value] = self._value_names.fresh("carried")
            arguments.append(_declare(self._names[value], type_of(value)))
        nodes, results = self._nodes(block), dict[str, onnx.ValueInfoProto]()
        assert block.last_op is not None
        for value in block.last_op.operands:
            result = self._name(value)
            # Each output must be a value of its own, made by one of the subgraph's nodes.
            is_made_here = isinstance(value.owner, _NODES) and value.owner.parent is block
            if not is_made_here or result in results:
                result = self._copy(value, nodes)
            results[result] = _declare(result, type_of(value))
        return helper.make_graph(
            nodes, self._node_names.fresh(name), arguments, [*results.values()]
        )

    def _node(
        self, op: Operation, op_type: str, given: Sequence[str], settings: Mapping[str, Any]
    ) -> onnx.NodeProto:
        location = Location.of(op.location)
        layer = location.scope or (f"{location.values[0]}/" if location.values else "")
        name = self._node_names.fresh(layer + op_type)
        for index, value in enumerate(op.results):
            if value not in self._names:
                self._names[value] = self._value_names.fresh(f"{name}:{index}")
        return onnx.NodeProto(
            op_type=op_type,
            name=name,
            input=given,
            output=[self._names[value] for value in op.results],
            attribute=[self._attribute(op_type, *setting) for setting in settings.items()],
        )

    def _attribute(self, op_type: str, name: str, value: Any) -> onnx.AttributeProto:
        declared: Any = schema_of(op_type, self._opset).attributes[name]
        kind: Any = int(declared.type)
        value = float(value) if kind == onnx.AttributeProto.FLOAT else value
        return helper.make_attribute(name, value, attr_type=kind)

    def _copy(self, value: SSAValue, nodes: list[onnx.NodeProto], result: str = "") -> str:
        """Identity takes no sequence in opset 13, so one gets a tensor and loses it again."""
        source, type = self._name(value), type_of(value)
        if isinstance(type, TensorArray) and self._opset < 14:
            spare = self._initializer(np.zeros((), type.dtype), "spare")
            longer = self._helper("SequenceInsert", [source, spare], nodes)
            return self._helper("SequenceErase", [longer], nodes, result)
        return self._helper("Identity", [source], nodes, result)

    def _helper(
        self, op_type: str, given: list[str], nodes: list[onnx.NodeProto], result: str = ""
    ) -> str:
        name = self._node_names.fresh(op_type)
        result = result or self._value_names.fresh(f"{name}:0")
        nodes.append(helper.make_node(op_type, given, [result], name))
        return result

    def _name(self, value: SSAValue) -> str:
        value = _unfetched(value)
        if value not in self._names:
            if isinstance(op := value.owner, builtin.ParameterOp):
                array, name = self._parameters[op.parameter_name], op.parameter_name
            else:
                array, name = self._constants.array(value), "constant"
            assert array is not None, f"{value.owner} is no constant"
            self._names[value] = self._initializer(array, name)
        return self._names[value]

    def _initializer(self, array: Array, name: str) -> str:
        is_shared = name == "constant" and array.nbytes <= _SHARED_BYTES
        key = (array.dtype, array.shape, array.tobytes()) if is_shared else object()
        if key not in self._shared:
            self._shared[key] = self._value_names.fresh(name)
            self.initializers[self._shared[key]] = array
        return self._shared[key]


class _Names:
    """Gives out each name once, numbering the repeats."""

    def __init__(self, reserved: Sequence[str]) -> None:
        self._taken = set(reserved)
        self._numbers: dict[str, Iterator[int]] = {}

    def fresh(self, stem: str) -> str:
        numbers = self._numbers.setdefault(stem, itertools.count())
        names = (f"{stem}_{number}" if number else stem for number in numbers)
        self._taken.add(name := next(each for each in names if each not in self._taken))
        return name


def _unfetched(value: SSAValue) -> SSAValue:
    """A fetch hands on its operand."""
    while isinstance(value.owner, pd_op.FetchOp):
        value = value.owner.x
    return value


def _declare(name: str, type: Type, shape: Dimensions | None = None) -> onnx.ValueInfoProto:
    assert isinstance(type, Tensor | TensorArray)
    code = DTYPES[type.dtype].onnx_code
    if isinstance(type, TensorArray):
        return helper.make_tensor_sequence_value_info(name, code, None)
    sizes = shape or [size if is_static(size) else None for size in type.shape]
    return helper.make_tensor_value_info(name, code, sizes)
