"""The arrays that the commands read, make up, print and write."""

import math
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import IO, BinaryIO

import numpy as np

from xpir.dialects.analysis.queries import inputs, sequence_inputs
from xpir.dialects.core.types import (
    FLOATS,
    INEXACT,
    Array,
    Shape,
    check_size,
    is_static,
    numpy_dtype,
    tensor_of,
)
from xpir.dialects.pd_op.io import INNER_SUFFIX
from xpir.errors import XpirError, listing, suggestion
from xpir.formats import overwriting, sniffing
from xpir.program import Program

_PRINTED_IN_FULL = 32
_BEST_COMPRESSION = 1032
"""What deflate can reach."""


def read_feeds(path: Path, program: Program) -> dict[str, Array]:
    """An `.npz` of arrays by input name, or an `.npy` for a program with one input."""
    loaded = read_arrays(path)
    if isinstance(loaded, dict):
        return loaded
    if len(program.input_names) != 1:
        raise XpirError(f"{path} holds one array; give an .npz with {listing(program.input_names)}")
    return {program.input_names[0]: loaded}


def read_arrays(path: Path) -> Array | dict[str, Array]:
    """An `.npy` or an `.npz`, whatever its name. Unlike `numpy.load` it trusts no stated size."""
    overwriting.protect(path)
    try:
        data = path.read_bytes()
    except OSError as error:
        raise XpirError(f"cannot read {path}: {error.strerror or error}") from None
    try:
        if data.startswith(np.lib.format.MAGIC_PREFIX):
            return _read_array(BytesIO(data), len(data))
        with zipfile.ZipFile(BytesIO(data)) as archive:
            return {
                member.filename.removesuffix(".npy"): _read_array(
                    archive.open(member), min(member.file_size, len(data) * _BEST_COMPRESSION)
                )
                for member in archive.infolist()
            }
    except Exception as error:  # zipfile, its codecs and numpy raise a dozen kinds
        if data.startswith(b"version https://git-lfs"):
            sniffing.refuse_impostor(data, path)
        raise XpirError(
            f"{path} is cut short or not an .npz of plain arrays ({error}); "
            "save it with numpy.savez(path, name=array)"
        ) from None


def _read_array(file: IO[bytes], size: int) -> Array:
    npy = np.lib.format
    is_short = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0)(file)
    if dtype.kind not in "biufc":
        raise ValueError(f"an array holds {dtype.name}, not numbers")
    if math.prod(shape) * dtype.itemsize > size:
        raise ValueError(f"it is too small for an array of the shape {list(shape)}")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False).astype(dtype.newbyteorder("="), copy=False)


def parse_shapes(options: Sequence[str], program: Program) -> dict[str, Shape]:
    """Reads `NAME=1x3x64x64`. The name may be left out if there is one input."""
    shapes: dict[str, Shape] = {}
    names = program.input_names
    for option in options:
        name, _, text = option.rpartition("=")
        name = name or (names[0] if len(names) == 1 else "")
        if name not in names:
            raise XpirError(
                f"--shape {option} names no input{suggestion(name, names)}; "
                f"the inputs are {listing(names)}"
            )
        sizes = text.replace(",", "x").split("x")
        if not all(size.isdecimal() for size in sizes):
            raise XpirError(f"cannot read --shape {option}; write it like {name}=1x3x64x64")
        shapes[name] = tuple(map(int, sizes))
    return shapes


def random_feeds(
    program: Program, shapes: Mapping[str, Shape], dynamic_size: int, seed: int
) -> dict[str, Array]:
    """Floats lie in [0, 1); integers are 0 or 1, which index any table. A dynamic batch is 1."""
    rng, feeds = np.random.default_rng(seed), dict[str, Array]()
    for name, op in inputs(program.module).items():
        usual = (
            n if is_static(n) else dynamic_size if axis else 1
            for axis, n in enumerate(op.usual_shape)
        )
        shape, dtype = shapes.get(name, tuple(usual)), tensor_of(op.out).dtype
        check_size(shape)
        try:
            values = (
                rng.random(shape, np.float32) if dtype in INEXACT else rng.integers(0, 2, shape)
            )
            feeds[name] = np.asarray(values).astype(numpy_dtype(dtype))
        except MemoryError:
            raise XpirError(f"the input '{name}', {list(shape)}, does not fit in memory") from None
    for rows, offsets in sequence_inputs(program.module).items():
        # The rows are one sequence, or are shared evenly if the offsets have a stated length.
        count = max(len(feeds[offsets]), 2)
        end = len(feeds[rows]) - rows.endswith(INNER_SUFFIX)
        feeds[offsets] = np.linspace(0, end, count).astype(np.int64)
    return feeds


def unique_names(names: Sequence[str]) -> list[str]:
    """A value may be fetched twice, but an archive needs a name for each."""
    unique: list[str] = []
    for name in names:
        while name in unique:
            name += "'"
        unique.append(name)
    return unique


def write_npz(path: Path, arrays: Mapping[str, Array] | Iterable[tuple[str, Array]]) -> None:
    """Unlike `numpy.savez` it takes any name. The format lacks bfloat16, which goes as float32."""

    def write(file: BinaryIO) -> None:
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in arrays.items() if isinstance(arrays, Mapping) else arrays:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    stored = array.astype(np.float32) if array.dtype.name == "bfloat16" else array
                    np.lib.format.write_array(member, stored, allow_pickle=False)

    overwriting.write_beside_models({path: write})


def describe_array(name: str, array: Array) -> str:
    """One line: the values if they are few, else their range."""
    head = f"{name}: {array.dtype.name}{list(array.shape)}"
    if array.size <= _PRINTED_IN_FULL:
        values = array.astype(np.float64) if array.dtype.name in FLOATS else array
        return f"{head} = {_spell(values.tolist())}"
    if np.iscomplexobj(array):
        head, array = f"{head} magnitudes", np.abs(array)
    values = array.astype(np.float64)
    finite = values[np.isfinite(values)]
    parts = (
        [f"min {finite.min():.6g}, mean {finite.mean():.6g}, max {finite.max():.6g}"]
        if finite.size
        else []
    )
    if finite.size < values.size:
        parts.append(f"{values.size - finite.size} of {values.size} are inf or NaN")
    return f"{head} {', '.join(parts)}"


def _spell(values: object) -> str:
    if isinstance(values, list):
        return f"[{', '.join(map(_spell, values))}]"
    return f"{values:.6g}" if isinstance(values, float | complex) else str(values).lower()
