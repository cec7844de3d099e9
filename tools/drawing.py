"""`xpir-opt --print-dot`: the program as a Graphviz graph, with each op in its dtype's colour."""

from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from xpir.dialects import builtin, pd_op
from xpir.dialects.core.types import DType, InvalidOp, tensors_in, type_of
from xpir.dialects.pd_kernel import KernelOp

_COLOURS = {
    "float64": "#cc79a7",
    "float32": "#9fd0f0",
    "float16": "#f0b840",
    "bfloat16": "#70cfae",
    "bool": "#ffffff",
}
_OTHER_COLOUR = "#dddddd"


def to_dot(module: ModuleOp) -> str:
    drawing = _Drawing()
    nodes = list(drawing.block(module.body.block, "  "))
    legend = [f"    {_node(f'key_{d}', [d], d, 'box')}" for d in sorted(drawing.dtypes)]
    head = ["digraph program {", '  node [style=filled, fontname="Helvetica", fontsize=10];']
    key = ["  subgraph cluster_key {", '    label="dtype";', *legend, "  }"]
    return "\n".join([*head, *nodes, *drawing.edges, *key, "}", ""])


class _Drawing:
    def __init__(self) -> None:
        self.edges: list[str] = []
        self.dtypes: set[DType] = set()
        self._ids: dict[Operation | None, str] = {}

    def block(self, block: Block, indent: str) -> Iterator[str]:
        for op in block.ops:
            id = self._ids[op] = f"op{len(self._ids)}"
            values = [*op.results, *op.operands]
            dtype = next((dtype for value in values for dtype in _dtypes(value)), "")
            self.dtypes.update(filter(None, [dtype]))
            lines = [*_title(op), *(str(result.type) for result in op.results[:1])]
            is_end = isinstance(op, pd_op.DataOp | pd_op.FetchOp)
            shape = "ellipse" if is_end else "box" if op.operands else "note"
            yield indent + _node(id, lines, dtype, shape)
            for value in dict.fromkeys(op.operands):
                owner = value.owner
                source = owner.parent_op() if isinstance(owner, Block) else owner
                self.edges.append(f"  {self._ids[source]} -> {id};")
            for index, region in enumerate(op.regions):
                yield f"{indent}subgraph cluster_{id}_{index} {{"
                yield f"{indent}  label={_label([f'{lines[0]}, region {index}'])};"
                for inner in region.blocks:
                    yield from self.block(inner, indent + "  ")
                    if inner.last_op:
                        self.edges.append(f"  {self._ids[inner.last_op]} -> {id} [style=dashed];")
                yield indent + "}"


def _dtypes(value: SSAValue) -> list[DType]:
    try:
        return [tensor.dtype for tensor in tensors_in(type_of(value))]
    except InvalidOp:  # a type of another dialect
        return []


def _title(op: Operation) -> list[str]:
    match source := op.source if isinstance(op, KernelOp) else op:
        case pd_op.DataOp():
            return [source.input_name]
        case pd_op.FetchOp():
            return [source.output_name]
        case builtin.ParameterOp():
            return [source.parameter_name]
        case pd_op.OpaqueOp():
            return [source.op_name]
        case _:
            return [source.name.removeprefix("pd_op.")]


def _label(lines: list[str]) -> str:
    return '"' + "\\n".join(line.replace("\\", "\\\\").replace('"', '\\"') for line in lines) + '"'


def _node(id: str, lines: list[str], dtype: DType, shape: str) -> str:
    colour = _COLOURS.get(dtype, _OTHER_COLOUR)
    return f'{id} [label={_label(lines)}, shape={shape}, fillcolor="{colour}"];'
