"""How far one result lies from another."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import chain, repeat
from typing import Any, Literal, TypeAlias

import numpy as np
from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.analysis import queries
from xpir.dialects.core.op import constant_value
from xpir.dialects.core.types import Array, tensor_of
from xpir.errors import XpirError, listing, suggestion
from xpir.interp.kernels.complex import as_real
from xpir.interp.tensor_array import Tensors
from xpir.precision import agreement
from xpir.program import Program

Metric: TypeAlias = Callable[[Sequence[Array], Sequence[Array]], float]
"""From one sample's outputs and their float32 references to an error; less is better."""

Aggregate: TypeAlias = Literal["worst", "mean"]
"""Which figure of the samples' errors a budget bounds."""

TASK_METRICS: dict[str, Metric] = {
    "top1": agreement.top1,
    "ctc": agreement.ctc,
    "mask": agreement.mask,
    "boxes": agreement.boxes,
}
METRIC_NAMES = ("l2", *TASK_METRICS)

_TINY = 1e-30


def aggregated(errors: Sequence[float], aggregate: Aggregate) -> float:
    if aggregate not in ("worst", "mean"):
        raise XpirError(f"the aggregate must be 'worst' or 'mean', not {aggregate!r}")
    return max(errors) if aggregate == "worst" else math.fsum(errors) / len(errors)


def resolve_metric(
    metric: str | Metric | None,
    references: Sequence[Sequence[Array]],
    program: Program | None = None,
) -> Metric:
    """The function that a name stands for, fitted to a model's float32 outputs."""
    if metric is None or metric == "l2":
        return RelativeL2.fitted_to(references, program)
    if not isinstance(metric, str):
        return metric
    if metric not in TASK_METRICS:
        raise XpirError(
            f"there is no metric '{metric}'{suggestion(metric, METRIC_NAMES)}; "
            f"choose from {listing(METRIC_NAMES)}"
        )
    TASK_METRICS[metric](references[0], references[0])  # it refuses outputs of another kind
    return TASK_METRICS[metric]


def describe_metric(metric: Metric) -> str:
    """A sentence for a report."""
    if is_discrete(metric):
        return str(metric.__doc__)
    if isinstance(metric, RelativeL2) or metric is output_error:
        return "The relative L2 error of the outputs."
    return f"The error by {getattr(metric, '__name__', 'the given metric')}."


def is_discrete(metric: Metric) -> bool:
    """Whether it counts changed answers, so that it is 0 for most small errors."""
    return metric in TASK_METRICS.values()


@dataclass(frozen=True)
class RelativeL2:
    """`output_error`, but a near-empty output is measured against the size of a usual one.

    The map of a page without text is all but zero, and would make a large share of any error.
    """

    floors: tuple[float, ...]
    """For each output, the least root mean square that an error is divided by."""

    @classmethod
    def fitted_to(
        cls, references: Iterable[Sequence[Array]], program: Program | None
    ) -> "RelativeL2":
        sizes = [
            [(_root_mean_square(a), _is_probability(a), _is_distribution(a)) for a in each]
            for each in references
        ]
        floors: list[float] = []
        for output in zip(*sizes, strict=True):
            means, are_probabilities, are_distributions = zip(*output, strict=True)
            # Probabilities are bounded, so no outlier can raise their floor over the other samples.
            usual = max(means) if all(are_probabilities) else float(np.median(means)) / 5
            # A flat distribution over many classes has a small norm, but it is not empty.
            floors.append(0.0 if all(are_distributions) else usual / 20)
        for index, (_, value) in enumerate(queries.outputs(program.module) if program else []):
            if _is_sigmoid_map(value):  # its scale is known, even if every sample is blank
                floors[index] = max(floors[index], 0.01)
        return cls(tuple(floors))

    def __call__(self, outputs: Sequence[Array], references: Sequence[Array]) -> float:
        floors = chain(self.floors, repeat(0.0))
        return max(map(relative_error, outputs, references, floors), default=0.0)


def _is_sigmoid_map(value: SSAValue) -> bool:
    while isinstance(op := value.owner, pd_op.ScaleOp | pd_op.AssignOp):
        if isinstance(op, pd_op.ScaleOp) and (
            op.bias or list(constant_value(op.scale) or ()) != [1]
        ):
            return False
        value = op.operands[0]
    return isinstance(op, pd_op.SigmoidOp) and len(tensor_of(value).shape) > 2


def _root_mean_square(array: Array) -> float:
    array = in_parts(array)
    return norm(array) / math.sqrt(max(array.size, 1))


def _is_probability(array: Array) -> bool:
    array = in_parts(array)
    return bool(array.min(initial=0) >= 0 and array.max(initial=0) <= 1)


def _is_distribution(array: Array) -> bool:
    """Whether it adds up to 1 along some axis, as a softmax does."""
    sums = (array.sum(axis, np.float64) for axis in range(array.ndim))
    is_real = is_float(array) and not np.iscomplexobj(array)
    return is_real and _is_probability(array) and any(np.allclose(s, 1, atol=0.01) for s in sums)


def output_error(outputs: Sequence[Array], references: Sequence[Array]) -> float:
    """The largest `relative_error` over the outputs."""
    return max(map(relative_error, outputs, references), default=0.0)


def relative_error(got: Array, want: Array, floor: float = 0.0) -> float:
    """The relative L2 error of floats, and for integers the share of elements that differ.

    Where the lengths differ, rows are paired up first, and a row with no partner is all error.
    `want` counts as having a root mean square of at least `floor`.
    """
    got, want = in_parts(got), in_parts(want)
    if got.shape != want.shape:
        return _unequal_lengths_error(got, want)
    if not is_float(want):
        return float(np.count_nonzero(got != want)) / max(want.size, 1)
    return distance(got, want) / max(norm(want), floor * math.sqrt(want.size), _TINY)


def is_float(array: Array) -> bool:
    return array.dtype.kind not in "biu"


def in_parts(array: Array) -> Array:
    """Complex numbers are measured as pairs of real ones."""
    return as_real(array) if np.iscomplexobj(array) else array


def arrays_in(value: Any) -> list[Array]:
    """The real arrays of a tensor, of a vector, or of several of either."""
    if isinstance(value, np.ndarray):
        return [in_parts(value)]
    is_vector = isinstance(value, list | tuple | Tensors)
    return [array for item in value for array in arrays_in(item)] if is_vector else []


def norm(array: Array) -> float:
    """The L2 norm of the finite elements."""
    length = _length(array)
    return length if math.isfinite(length) else _length(array[np.isfinite(array)])


def distance(a: Array, b: Array) -> float:
    """The L2 norm of the difference. It is inf where only one of the two is finite."""
    a, b = _computable(a), _computable(b)
    with np.errstate(all="ignore"):
        if math.isfinite(length := _length(a - b)):
            return length
        differs = (a != b) & ~(np.isnan(a) & np.isnan(b))
        length = _length(a[differs].astype(np.float64) - b[differs])
    return length if math.isfinite(length) else math.inf


def peak(array: Array) -> float:
    """The largest finite magnitude."""
    largest = max(float(array.max(initial=0)), -float(array.min(initial=0)))
    return largest if math.isfinite(largest) else peak(array[np.isfinite(array)])


def all_finite(value: Any) -> bool:
    return all(np.isfinite(array).all() for array in arrays_in(value) if is_float(array))


def _computable(array: Array) -> Array:
    return array if array.dtype in (np.float32, np.float64) else array.astype(np.float64)


def _length(array: Array) -> float:
    flat = _computable(np.asarray(array)).ravel("K")
    with np.errstate(all="ignore"):
        squares = float(flat @ flat)
        if not _TINY < squares < math.inf and flat.any():  # the squares left float32's range
            squares = float(np.einsum("i,i", flat, flat, dtype=np.float64))
    return math.sqrt(squares)


def _unequal_lengths_error(got: Array, want: Array) -> float:
    if got.ndim != want.ndim or not all_finite(got):
        return math.inf
    if not (got.size and want.size):
        return 1.0
    axes = [axis for axis in range(want.ndim) if got.shape[axis] != want.shape[axis]]
    if len(axes) > 1:
        return math.inf
    ours, theirs = (np.moveaxis(a, axes[0], 0).reshape(a.shape[axes[0]], -1) for a in (got, want))
    if not is_float(want):
        rows = ([row.tobytes() for row in side] for side in (ours, theirs))
        return 1 - SequenceMatcher(None, *rows, autojunk=False).ratio()

    from scipy.optimize import linear_sum_assignment  # slow to import, and seldom needed
    from scipy.spatial.distance import cdist

    ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
    squares = cdist(ours, theirs, "sqeuclidean")
    left, right = linear_sum_assignment(squares)
    alone = np.concatenate([np.delete(ours, left, 0), np.delete(theirs, right, 0)])
    return math.sqrt(squares[left, right].sum() + norm(alone) ** 2) / max(norm(theirs), _TINY)
