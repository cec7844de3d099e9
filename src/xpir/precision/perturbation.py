"""Variations of a sample. They stand in for unseen inputs when there are few real ones."""

import math

import numpy as np
from numpy.typing import ArrayLike

from xpir.dialects.core.types import Array
from xpir.precision.samples import Feeds

_LEAST_LEVELS = 12
"""With fewer distinct values than this, an input is taken for a mask, a size or a setting."""
_LEAST_SIDE = 8


def can_perturb(feeds: Feeds) -> bool:
    return any(_is_signal(np.asarray(value)) for value in feeds.values())


def perturbed(feeds: Feeds, rng: np.random.Generator) -> dict[str, ArrayLike]:
    """Each signal gets another contrast and some noise, and a picture is moved too."""
    arrays = {name: np.asarray(value) for name, value in feeds.items()}
    return dict(feeds) | {
        name: _varied(array, rng) for name, array in arrays.items() if _is_signal(array)
    }


def _is_picture(array: Array) -> bool:
    return array.ndim == 4 and sum(size >= _LEAST_SIDE for size in array.shape[1:]) >= 2


def _is_signal(array: Array) -> bool:
    if array.dtype.kind != "f" or not np.isfinite(array).all():
        return False
    counts_things = not _is_picture(array) and not np.any(array % 1)
    return not counts_things and np.unique(array).size >= _LEAST_LEVELS


def _moved(values: Array, axis: int, rng: np.random.Generator) -> Array:
    """Stretches and shifts along an axis, repeating the edge, and sometimes mirrors."""
    size = values.shape[axis]
    stretch = math.exp(rng.uniform(-0.3, 0.3)) * (-1 if rng.random() < 0.15 else 1)
    middle = size * rng.uniform(0.35, 0.65)
    places = (middle + (np.arange(size) - size / 2) * stretch).clip(0, size - 1)
    before, after = (values.take(end(places).astype(int), axis) for end in (np.floor, np.ceil))
    part = np.expand_dims(places % 1, tuple(range(1, values.ndim - axis)))
    return before + (after - before) * part


def _varied(array: Array, rng: np.random.Generator) -> Array:
    """The values stay in the sample's range, and padding stays zero."""
    values = array.astype(np.float64)
    if _is_picture(array):
        for axis, size in enumerate(array.shape[1:], 1):
            if size >= _LEAST_SIDE:
                values = _moved(values, axis, rng)
    middle, spread = values.mean(), values.std()
    noise = rng.normal(0, spread * math.exp(rng.uniform(-6, -2.5)), values.shape)
    varied = middle + (values - middle) * rng.uniform(0.7, 1.15) + noise
    return np.where(values == 0, 0, varied.clip(array.min(), array.max())).astype(array.dtype)
