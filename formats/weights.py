"""Weight files: tensors one after another, with no names."""

import hashlib
import math
import os
import struct
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from xpir.dialects.core.limits import MAX_RANK
from xpir.dialects.core.types import Array, DType, Shape, dtype_of, numpy_dtype
from xpir.errors import XpirError
from xpir.formats import proto, sniffing

_INSPECTED = 1 << 20
_LONGEST_HEADER = 1 << 12


def read_tensors(path: Path) -> Iterator[Array]:
    """The file's tensors, read-only, one at a time."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        while (start := file.tell()) < size:
            try:
                yield _read_tensor(file, size)
            except (EOFError, ValueError) as error:
                file.seek(0)
                sniffing.refuse_impostor(head := file.read(_INSPECTED), path)
                sniffing.refuse_if_converted(head, path)
                if isinstance(error, EOFError):
                    raise XpirError(
                        f"{path} is cut short in the tensor at byte {start}; get a fresh copy of it"
                    ) from None
                raise XpirError(
                    f"{path} is damaged or not a Paddle weights file: at byte {start}, {error}"
                ) from None


def _read_tensor(file: BinaryIO, size: int) -> Array:
    if _read(file, 4, size) != bytes(4) or (levels := _read_count(file, size)) > MAX_RANK:
        raise ValueError("no tensor begins")
    for _ in range(levels):  # sequence offsets, which weights do not use
        _read(file, _read_count(file, size), size)
    version, length = struct.unpack("<II", _read(file, 8, size))
    if version != 0:
        raise ValueError("no tensor begins")
    if length > _LONGEST_HEADER:
        raise ValueError("a tensor has an impossible shape")
    dtype, shape = _decode_header(_read(file, length, size))
    return np.frombuffer(_read(file, math.prod(shape) * dtype.itemsize, size), dtype).reshape(shape)


def _read(file: BinaryIO, count: int, size: int) -> bytes:
    """A damaged count must not ask for more memory than the file has bytes."""
    if count > size or len(data := file.read(count)) < count:
        raise EOFError
    return data


def _read_count(file: BinaryIO, size: int) -> int:
    return int.from_bytes(_read(file, 8, size), "little")


@lru_cache(maxsize=256)
def _decode_header(data: bytes) -> tuple[np.dtype[Any], Shape]:
    header = proto.decode("TensorDesc", data)
    if not header.HasField("data_type") or header.data_type not in proto.DTYPES:
        raise ValueError("a tensor has an element type that xpir does not know")
    if len(header.dims) > MAX_RANK or any(dim < 0 for dim in header.dims):
        raise ValueError("a tensor has an impossible shape")
    return numpy_dtype(proto.DTYPES[header.data_type]), tuple(header.dims)


@lru_cache(maxsize=256)
def _encode_header(dtype: DType, shape: Shape) -> bytes:
    encoded = proto.encode("TensorDesc", data_type=proto.DTYPE_CODES[dtype], dims=shape)
    return struct.pack("<IQII", 0, 0, 0, len(encoded)) + encoded


def _bytes_of(array: Array) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def write_tensors(file: BinaryIO, arrays: Iterable[Array]) -> None:
    for array in arrays:
        file.write(_encode_header(dtype_of(array), array.shape))
        file.write(_bytes_of(array))


def digest(arrays: Iterable[Array]) -> str:
    """Identifies a sequence of tensors, however their file encodes them."""
    hash = hashlib.sha256()
    for array in arrays:
        hash.update(f"{dtype_of(array)}{list(array.shape)}".encode())
        hash.update(_bytes_of(array))
    return f"sha256:{hash.hexdigest()}"
