"""Spells a legalized program as an ONNX model."""

import itertools
import warnings
from collections.abc import Hashable, Iterator, Sequence
from importlib import metadata
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.analysis.queries import inputs, outputs
from xpir.dialects.core.dtypes import DTYPES
from xpir.dialects.core.locations import Location
from xpir.dialects.core.types import Array, Tensor, TensorArray, Type, is_static, type_of
from xpir.dialects.onnx import NodeOp
from xpir.errors import XpirWarning
from xpir.lowering.legalize import legalize
from xpir.lowering.onnx.dimensions import Dimensions
from xpir.lowering.onnx.element_types import schema_of
from xpir.lowering.onnx.target import OnnxTarget
from xpir.passes.core.base import Parameters
from xpir.passes.core.constants import Constants

_SHARED_BYTES = 1024
"""Equal constants up to this size are one initializer."""


def to_onnx(module: ModuleOp, parameters: Parameters, opset: int | None = None) -> ir.Model:
    target, module, parameters = OnnxTarget(opset), module.clone(), dict(parameters)
    legalize(module, parameters, target)
    graph = _Writer(module, parameters, target.opset).graph(target.dimensions)
    version = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", target.opset)])
    return ir.Model(
        graph, ir_version=version, producer_name="xpir", producer_version=metadata.version("xpir")
    )


class _Writer:
    def __init__(self, module: ModuleOp, parameters: Parameters, opset: int) -> None:
        self._module, self._parameters, self._opset = module, parameters, opset
        self._constants = Constants(module, parameters)
        self._values: dict[SSAValue, ir.Value] = {}
        self._initializers: dict[Hashable, ir.Value] = {}
        self._value_names = _Names([*inputs(module), *(name for name, _ in outputs(module))])
        self._node_names = _Names([])

    def graph(self, dimensions: Sequence[Dimensions]) -> ir.Graph:
        given = inputs(self._module)
        arguments = [self._define(op.out, name) for name, op in given.items()]
        nodes = self._nodes(self._module.body.block)
        named = {name: self._values[op.out] for name, op in given.items()}
        fetched: dict[tuple[str, SSAValue], ir.Value] = {}
        for name, value in outputs(self._module):
            if (name, value) not in fetched:
                fetched[name, value] = self._output(name, value, named, nodes)
        results = [fetched[pair] for pair in outputs(self._module)]
        for value, shape in zip((*arguments, *results), dimensions, strict=True):
            value.shape = ir.Shape(shape)
        return ir.Graph(
            arguments,
            results,
            nodes=nodes,
            initializers=list(self._initializers.values()),
            opset_imports={"": self._opset},
            name="main",
        )

    def _output(
        self, name: str, value: SSAValue, named: dict[str, ir.Value], nodes: list[ir.Node]
    ) -> ir.Value:
        result = self._value(value)
        if named.get(name) is result:
            return result
        if name in named:
            old, name = name, self._value_names.fresh(name)
            message = f"ONNX cannot have two values named '{old}', so an output is named '{name}'"
            warnings.warn(message, XpirWarning, stacklevel=1)
        if result.producer() is None or any(result is each for each in named.values()):
            result = self._copy(value, nodes)
        result.name, named[name] = name, result
        return _typed(result, type_of(value))

    def _nodes(self, block: Block) -> list[ir.Node]:
        nodes: list[ir.Node] = []
        for op in block.ops:
            match op:
                case NodeOp():
                    given: list[ir.Value | None] = [self._value(each) for each in op.inputs]
                    for position in op.skipped:
                        given.insert(position, None)
                    nodes.append(self._node(op, op.op_type, given, self._attributes(op)))
                case pd_op.IfOp():
                    branches = [
                        ir.AttrGraph(name, self._subgraph(region.block, name, []))
                        for name, region in (
                            ("then_branch", op.then),
                            ("else_branch", op.otherwise),
                        )
                    ]
                    nodes.append(self._node(op, "If", [self._value(op.cond)], branches))
                case pd_op.WhileOp():
                    extra = [Tensor((), "int64"), Tensor((), "bool")]
                    body = ir.AttrGraph("body", self._subgraph(op.body.block, "body", extra))
                    given = [None, *(self._value(each) for each in op.operands)]
                    nodes.append(self._node(op, "Loop", given, [body]))
                case _:
                    pass  # constants become initializers where they are read
        return nodes

    def _subgraph(self, block: Block, name: str, extra: Sequence[Type]) -> ir.Graph:
        """A loop's body first takes the count of trips and the condition."""
        arguments = [_typed(ir.Value(name=self._value_names.fresh("trip")), each) for each in extra]
        arguments += [self._define(each, self._value_names.fresh("carried")) for each in block.args]
        nodes, results = self._nodes(block), list[ir.Value]()
        assert block.last_op is not None
        for value in block.last_op.operands:
            result = self._value(value)
            # Each output must be a value of its own, made by one of the subgraph's nodes.
            is_made_here = result.producer() and value.owner.parent is block  # pyright: ignore
            if not is_made_here or any(result is each for each in results):
                result = self._copy(value, nodes)
            results.append(_typed(result, type_of(value)))
        return ir.Graph(arguments, results, nodes=nodes, name=self._node_names.fresh(name))

    def _node(
        self, op: Operation, op_type: str, given: Sequence[ir.Value | None], attributes: Any
    ) -> ir.Node:
        location = Location.of(op.location)
        layer = location.scope or (f"{location.values[0]}/" if location.values else "")
        name = self._node_names.fresh(layer + op_type)
        node = ir.Node("", op_type, given, attributes, num_outputs=len(op.results), name=name)
        for index, (value, result) in enumerate(zip(op.results, node.outputs, strict=True)):
            result.name = self._value_names.fresh(f"{name}:{index}")
            self._values[value] = result
        return node

    def _copy(self, value: SSAValue, nodes: list[ir.Node]) -> ir.Value:
        """Identity takes no sequence in opset 13, so one gets a tensor and loses it again."""
        source, type = self._value(value), type_of(value)
        if isinstance(type, TensorArray) and self._opset < 14:
            spare = self._initializer(np.zeros((), type.dtype), "spare")
            longer = self._helper("SequenceInsert", [source, spare], nodes)
            return self._helper("SequenceErase", [longer], nodes)
        return self._helper("Identity", [source], nodes)

    def _helper(self, op_type: str, given: list[ir.Value], nodes: list[ir.Node]) -> ir.Value:
        nodes.append(node := ir.Node("", op_type, given, name=self._node_names.fresh(op_type)))
        node.outputs[0].name = self._value_names.fresh(f"{node.name}:0")
        return node.outputs[0]

    def _attributes(self, op: NodeOp) -> list[ir.Attr]:
        declared = schema_of(op.op_type, self._opset).attributes
        return [
            ir.convenience.convert_attribute(
                name, value, ir.AttributeType(int(declared[name].type))
            )
            for name, value in op.settings.items()
        ]

    def _define(self, value: SSAValue, name: str) -> ir.Value:
        self._values[value] = _typed(ir.Value(name=name), type_of(value))
        return self._values[value]

    def _value(self, value: SSAValue) -> ir.Value:
        if value not in self._values:
            if isinstance(op := value.owner, builtin.ParameterOp):
                array, name = self._parameters[op.parameter_name], op.parameter_name
            elif isinstance(op, pd_op.FetchOp):
                return self._value(op.x)
            else:
                array, name = self._constants.array(value), "constant"
            assert array is not None, f"{value.owner} is no constant"
            self._values[value] = self._initializer(array, name)
        return self._values[value]

    def _initializer(self, array: Array, name: str) -> ir.Value:
        is_shared = name == "constant" and array.nbytes <= _SHARED_BYTES
        key = (array.dtype.name, array.shape, array.tobytes()) if is_shared else object()
        if key not in self._initializers:
            name = self._value_names.fresh(name)
            self._initializers[key] = ir.Value(name=name, const_value=ir.Tensor(array, name=name))
        return self._initializers[key]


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


def _typed(value: ir.Value, type: Type) -> ir.Value:
    assert isinstance(type, Tensor | TensorArray)
    tensor = ir.TensorType(ir.DataType(DTYPES[type.dtype].onnx_code))
    if isinstance(type, TensorArray):
        value.type = ir.SequenceType(tensor)
    else:
        value.type = tensor
        value.shape = ir.Shape([size if is_static(size) else None for size in type.shape])
    return value
