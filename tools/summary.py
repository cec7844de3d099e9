"""`xpir-opt --summary`: what a model is, on one screen."""

import math
from collections import Counter
from collections.abc import Iterable

from xpir.dialects.analysis.queries import inputs, outputs, parameter_types
from xpir.dialects.analysis.unsupported import unsupported_ops
from xpir.dialects.core.types import is_static, numpy_dtype
from xpir.dialects.pd_kernel import KernelOp
from xpir.program import Program, lacks_weights


def summarise(program: Program, format: str) -> str:
    module = program.module
    ops = Counter(
        op.op_name.data if isinstance(op, KernelOp) else op.name
        for op in module.walk()
        if op is not module
    )
    tensors, sizes = Counter[str](), Counter[str]()
    for type in parameter_types(module).values():
        count = math.prod(type.shape)
        tensors[type.dtype] += 1
        sizes[type.dtype] += count * numpy_dtype(type.dtype).itemsize if is_static(count) else 0
    sections = {
        "format": [format],
        "inputs": _table((name, op.out.type) for name, op in inputs(module).items()),
        "outputs": _table((name, value.type) for name, value in outputs(module)),
        "ops": _table([*ops.most_common(), ("total", ops.total())]),
        "parameters": _table(
            (dtype, f"{size:,} bytes in {tensors[dtype]} tensors")
            for dtype, size in sizes.most_common()
        )
        + ["the weights were not found"] * lacks_weights(program),
        "unsupported": _table((name, len(ops)) for name, ops in unsupported_ops(module).items()),
    }
    return "".join(
        f"{'' if index else title:<13}{line}\n"
        for title, lines in sections.items()
        for index, line in enumerate(lines or ["none"])
    )


def _table(rows: Iterable[tuple[str, object]]) -> list[str]:
    rows = list(rows)
    width = max((len(name) for name, _ in rows), default=0)
    return [f"{name:<{width}}  {value}" for name, value in rows]
