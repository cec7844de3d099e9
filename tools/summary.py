"""`xpir-opt --summary`: what a model is, on one screen."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from xpir.dialects.analysis.queries import inputs, outputs, parameter_types
from xpir.dialects.analysis.unsupported import unsupported_ops
from xpir.dialects.core.types import is_static, numpy_dtype
from xpir.dialects.pd_kernel import KernelOp
from xpir.formats import pir_text, proto, registry
from xpir.formats.registry import Format
from xpir.program import Program, lacks_weights


def describe_format(data: bytes, name: str) -> str:
    """The format and version of a file that has been read without error."""
    match registry.format_of(data, Path(name)):
        case Format.JSON:
            return f"PIR JSON, version {json.loads(data)['base_code']['version']}"
        case Format.MLIR if pir_text.is_printed(data):
            return "Paddle's printed text"
        case Format.MLIR:
            stated = re.search(rb"xpir\.format = (\d+)", data)
            return "MLIR text" + (f", format {int(stated[1])}" if stated else "")
        case Format.LEGACY_TEXT:
            return "legacy ProgramDesc, as protobuf text"
        case Format.LEGACY:
            version = proto.decode("ProgramDesc", data).version.version
            release = f"{version // 10**6}.{version // 1000 % 1000}.{version % 1000}"
            return "legacy ProgramDesc, " + (
                f"saved by Paddle {release}" if version else "no version"
            )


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
