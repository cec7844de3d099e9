"""An ONNX model as bytes, with its weights in a second file if protobuf cannot hold them."""

from pathlib import Path
from typing import BinaryIO

import onnx_ir as ir

from xpir.formats.atomic import Files

MAX_INLINE_BYTES = 2**31 - 2**26
"""Protobuf's limit, less room for the graph."""
_SMALL_BYTES = 1024
"""Shapes and other small tensors stay in the graph, where shape inference reads them."""
_ALIGNMENT = 1 << 16
"""Engines can map a tensor into memory only from a multiple of this."""


def files_of(model: ir.Model, path: Path) -> Files:
    values = list(model.graph.initializers.values())
    tensors = [value.const_value for value in values if value.const_value is not None]
    if sum(tensor.nbytes for tensor in tensors) <= MAX_INLINE_BYTES:
        return {path: _serialized(model)}
    data, end = path.with_name(f"{path.name}.data"), 0
    placed: dict[int, ir.TensorProtocol] = {}
    for value, tensor in zip(values, tensors, strict=True):
        if tensor.nbytes > _SMALL_BYTES:
            offset = end + -end % _ALIGNMENT if tensor.nbytes >= _ALIGNMENT else end
            placed[offset], end = tensor, offset + tensor.nbytes
            shape, name = ir.Shape(tensor.shape), value.name or ""
            value.const_value = ir.ExternalTensor(
                data.name, offset, tensor.nbytes, tensor.dtype, shape=shape, name=name
            )

    def write(file: BinaryIO) -> None:
        for offset, tensor in placed.items():
            file.write(bytes(offset - file.tell()))
            file.write(tensor.tobytes())

    return {data: write, path: _serialized(model)}


def _serialized(model: ir.Model) -> bytes:
    return ir.to_proto(model).SerializeToString(deterministic=True)
