"""An ONNX model as bytes, with its weights in a second file if protobuf cannot hold them."""

from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO, NamedTuple

import onnx

from xpir.dialects.core.dtypes import DTYPES
from xpir.dialects.core.types import Array
from xpir.formats.atomic import Files

MAX_INLINE_BYTES = 2**31 - 2**26
"""Protobuf's limit, less room for the graph."""
_SMALL_BYTES = 1024
"""Shapes and other small tensors stay in the graph, where shape inference reads them."""
_ALIGNMENT = 1 << 16
"""Engines can map a tensor into memory only from a multiple of this."""


class OnnxModel(NamedTuple):
    proto: onnx.ModelProto
    initializers: Mapping[str, Array]
    """They are not yet in `proto`, which may be unable to hold them."""


def files_of(model: OnnxModel, path: Path) -> Files:
    """Adds the initializers to the proto, each with its bytes or with their place."""
    proto, initializers = model
    fits = sum(array.nbytes for array in initializers.values()) <= MAX_INLINE_BYTES
    data, end = path.with_name(f"{path.name}.data"), 0
    placed: dict[int, Array] = {}
    for name, array in initializers.items():
        code = DTYPES[array.dtype.name].onnx_code
        tensor = proto.graph.initializer.add(name=name, dims=array.shape, data_type=code)
        if fits or array.nbytes <= _SMALL_BYTES:
            tensor.raw_data = _little_endian(array)
            continue
        offset = end + -end % _ALIGNMENT if array.nbytes >= _ALIGNMENT else end
        placed[offset], end = array, offset + array.nbytes
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, value in {"location": data.name, "offset": offset, "length": array.nbytes}.items():
            tensor.external_data.add(key=key, value=str(value))

    def write(file: BinaryIO) -> None:
        for offset, array in placed.items():
            file.write(bytes(offset - file.tell()))
            file.write(_little_endian(array))

    graph = proto.SerializeToString(deterministic=True)
    return {path: graph} if fits else {data: write, path: graph}


def _little_endian(array: Array) -> bytes:
    return array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
