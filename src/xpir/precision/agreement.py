"""Errors as a task counts them: the share of answers that differ from those of float32."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from xpir.dialects.core.types import Array
from xpir.errors import XpirError, listing

_BLANK = 0
"""CTC's blank class, as PaddleOCR numbers it."""
_LEAST_AREA = 0.01
"""A mask counts as covering this share of its picture, so that a speck is no total loss."""
_CONFIDENT, _SCORE_SLACK, _LEAST_OVERLAP = 0.5, 0.1, 0.5


def top1(outputs: Sequence[Array], references: Sequence[Array]) -> float:
    """The share of rows whose best class changes."""

    def error(got: Array, want: Array) -> float:
        return float(np.mean(_classes(got) != _classes(want))) if want.size else 0.0

    scores = [i for i, a in enumerate(references) if _has_classes(a)]
    labels = [i for i, a in enumerate(references) if _is_integer(a)]
    chosen = _distributions(references, scores) or scores or labels
    return _worst(error, outputs, references, chosen, "top1", "class scores or labels")


def ctc(outputs: Sequence[Array], references: Sequence[Array]) -> float:
    """The share of lines whose text changes."""

    def error(got: Array, want: Array) -> float:
        lines = zip(_classes(got), _classes(want), strict=True)
        return sum(_text(ours) != _text(theirs) for ours, theirs in lines) / max(len(want), 1)

    scores = [i for i, a in enumerate(references) if a.ndim == 3 and _has_classes(a)]
    chosen = _distributions(references, scores) or scores
    return _worst(error, outputs, references, chosen, "ctc", "scores as [lines, steps, classes]")


def mask(outputs: Sequence[Array], references: Sequence[Array]) -> float:
    """1 minus the intersection over union of the masks."""

    def error(got: Array, want: Array) -> float:
        if _is_integer(want) or (want.ndim == 4 and _has_classes(want)):
            ours, theirs = _classes(got), _classes(want)
        else:
            is_probability = want.min(initial=0) >= 0 and want.max(initial=0) <= 1
            threshold = 0.5 if is_probability else 0.0
            ours, theirs = got > threshold, want > threshold
        union = np.count_nonzero((ours != 0) | (theirs != 0))
        return np.count_nonzero(ours != theirs) / max(union, _LEAST_AREA * theirs.size, 1)

    maps = [i for i, a in enumerate(references) if a.ndim in (3, 4)]
    chosen = _distributions(references, [i for i in maps if references[i].ndim == 4]) or maps
    return _worst(error, outputs, references, chosen, "mask", "a map of 3 or 4 axes")


def boxes(outputs: Sequence[Array], references: Sequence[Array]) -> float:
    """The share of confident boxes that come or go."""
    ours, theirs = _detections(outputs), _detections(references)
    if not np.isfinite(ours).all():
        return math.inf
    confident = np.count_nonzero(np.concatenate([ours, theirs])[:, 2] >= _CONFIDENT)
    return (_unmatched(ours, theirs) + _unmatched(theirs, ours)) / max(confident, 1)


def _worst(
    error: Callable[[Array, Array], float],
    outputs: Sequence[Array],
    references: Sequence[Array],
    chosen: Sequence[int],
    name: str,
    needs: str,
) -> float:
    if not chosen:
        raise _unfit(name, needs, references)
    pairs = [(outputs[index], references[index]) for index in chosen]
    if not all(np.isfinite(got).all() for got, _ in pairs):
        return math.inf
    return max(error(got, want) if got.shape == want.shape else 1.0 for got, want in pairs)


def _unfit(name: str, needs: str, outputs: Sequence[Array]) -> XpirError:
    found = listing(f"{array.dtype.name}{list(array.shape)}" for array in outputs)
    return XpirError(
        f"the metric '{name}' needs an output with {needs}, but the model gives {found}; "
        "choose another metric"
    )


def _is_integer(array: Array) -> bool:
    return array.dtype.kind in "biu"


def _class_axis(array: Array) -> int:
    return 1 if array.ndim > 3 else -1


def _has_classes(array: Array) -> bool:
    return not _is_integer(array) and array.ndim > 0 and array.shape[_class_axis(array)] > 1


def _classes(array: Array) -> Array:
    return array if _is_integer(array) else array.argmax(_class_axis(array))


def _distributions(arrays: Sequence[Array], among: Sequence[int]) -> list[int]:
    """The outputs of a softmax, which are the answer where a model has other heads too."""
    return [
        index
        for index in among
        if _has_classes(array := arrays[index])
        and np.allclose(array.sum(_class_axis(array), np.float64), 1, atol=1e-3)
    ]


def _text(steps: Array) -> list[int]:
    is_new = np.diff(steps, prepend=_BLANK) != 0
    return steps[is_new & (steps != _BLANK)].tolist()


def _detections(outputs: Sequence[Array]) -> Array:
    """Rows of picture, class, score and corners, from the outputs of a detector."""
    tables = [a for a in outputs if a.ndim == 2 and a.shape[1] == 6 and not _is_integer(a)]
    if not tables:
        if any(a.size == 1 and a.item() == -1 for a in outputs):  # older files' "nothing found"
            return np.empty((0, 7))
        raise _unfit("boxes", "rows of class, score and four corners", outputs)
    rows = tables[0].astype(np.float64)
    counts = [a for a in outputs if a.ndim == 1 and _is_integer(a) and a.sum() == len(rows)]
    pictures = np.repeat(np.arange(len(counts[0])), counts[0]) if counts else np.zeros(len(rows))
    return np.column_stack([pictures, rows])[rows[:, 0] != -1]


def _unmatched(rows: Array, others: Array) -> int:
    """How many confident rows lack a partner. One that is nearly confident will do."""
    from scipy.optimize import linear_sum_assignment  # slow to import, and seldom needed

    a = rows[rows[:, 2] >= _CONFIDENT, None]
    b = others[None, others[:, 2] >= _CONFIDENT - _SCORE_SLACK]
    sides = np.minimum(a[..., 5:], b[..., 5:]) - np.maximum(a[..., 3:5], b[..., 3:5])
    shared = sides.clip(0).prod(-1)
    union = sum((each[..., 5:] - each[..., 3:5]).clip(0).prod(-1) for each in (a, b)) - shared
    fits = (a[..., :2] == b[..., :2]).all(-1) & (shared >= _LEAST_OVERLAP * union)
    return len(a) - int(fits[linear_sum_assignment(fits, maximize=True)].sum())
