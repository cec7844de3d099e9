"""An executor folds and packs weights once, so it must know when their arrays change."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xxhash

from xpir.dialects.core.types import Array


def is_frozen(array: Array) -> bool:
    """Whether nothing can change it. A read-only flag is not enough, since it can be undone."""
    memory: Any = array
    while isinstance(memory, np.ndarray):
        memory = memory.base
    return isinstance(memory, bytes) and not array.flags.writeable


def frozen(array: Array) -> Array:
    """The array, or a copy of it, that nothing can change."""
    if is_frozen(array):
        return array
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def read_only(array: Array) -> Array:
    """A view, so that the owner's own array stays writable."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def fingerprints(arrays: Mapping[str, Array]) -> dict[str, Hashable]:
    return {
        name: xxhash.xxh3_64_intdigest(np.ravel(array, "K").view(np.uint8).data)
        for name, array in arrays.items()
    }
