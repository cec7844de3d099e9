"""Weight files: tensors one after another, with no names."""

import hashlib
import math
import os
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from xpir.dialects.core.limits import MAX_RANK
from xpir.dialects.core.types import Array, numpy_dtype
from xpir.errors import XpirError
from xpir.formats import proto, sniffing

_INSPECTED = 1 << 20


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
    def available(count: int) -> int:
        if count > size - file.tell():
            raise EOFError
        return count

    def number(format: str) -> int:
        return struct.unpack(format, file.read(available(struct.calcsize(format))))[0]

    if number("<I") != 0:
        raise ValueError("no tensor begins")
    if (levels := number("<Q")) > MAX_RANK:
        raise ValueError("no tensor begins")
    for _ in range(levels):  # sequence offsets, which weights do not use
        file.seek(available(number("<Q")), os.SEEK_CUR)
    if number("<I") != 0:
        raise ValueError("no tensor begins")
    header = proto.decode("TensorDesc", file.read(available(number("<I"))))
    if not header.HasField("data_type") or header.data_type not in proto.DTYPES:
        raise ValueError("a tensor has an element type that xpir does not know")
    if len(header.dims) > MAX_RANK or any(dim < 0 for dim in header.dims):
        raise ValueError("a tensor has an impossible shape")
    dtype = numpy_dtype(proto.DTYPES[header.data_type])
    data = file.read(available(math.prod(header.dims) * dtype.itemsize))
    return np.frombuffer(data, dtype).reshape(header.dims)


def _bytes_of(array: Array) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def write_tensors(file: BinaryIO, arrays: Iterable[Array]) -> None:
    for array in arrays:
        code = proto.DTYPE_CODES[array.dtype.name]
        header = proto.message_class("TensorDesc")(data_type=code, dims=array.shape)
        encoded = header.SerializeToString()
        file.write(struct.pack("<IQII", 0, 0, 0, len(encoded)) + encoded)
        file.write(_bytes_of(array))


def digest(arrays: Iterable[Array]) -> str:
    """Identifies a sequence of tensors, however their file encodes them."""
    hash = hashlib.sha256()
    for array in arrays:
        hash.update(f"{array.dtype.name}{list(array.shape)}".encode())
        hash.update(_bytes_of(array))
    return f"sha256:{hash.hexdigest()}"
