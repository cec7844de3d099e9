"""Loop nests over the rows of contiguous matrices: norms, their gradients, and optimizers.

Each follows its numpy kernel. A sum down the columns is kept for each task, whose rows are fixed by
the sizes alone, so the number of threads changes no bit.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from operator import add

from xpir.interp.native.codegen.builder import Function, Pointer, ceil_div
from xpir.interp.native.codegen.registers import Index, Register, Variable
from xpir.interp.native.codegen.sizes import given


@dataclass(frozen=True)
class Span:
    """A vector's worth of a row. Indexing it by a pointer to a row reads or writes that part."""

    start: Register
    count: Index

    def __getitem__(self, row: Pointer) -> Register:
        return (row + self.start).load(self.count)

    def __setitem__(self, row: Pointer, value: Register) -> None:
        (row + self.start).store(value, self.count)


@dataclass(frozen=True)
class Row:
    f: Function
    length: Register
    numbers: Pointer

    def spans(self) -> Iterator[Span]:
        return (Span(*each) for each in self.f.spans(self.length, self.f.target.lanes))

    def number(self, position: int) -> Register:
        return self.one(self.numbers + position)

    def one(self, place: Pointer) -> Register:
        return place.broadcast(self.f.target.lanes)

    def total(self, term: Callable[[Span], Register]) -> Register:
        """Lanes past the row's end read as 0, and their terms must be 0."""
        total = Variable(self.f.full(self.f.target.lanes, 0))
        for span in self.spans():
            total.set(total.get() + term(span))
        return total.get().across_lanes(add)

    def mean(self, term: Callable[[Span], Register]) -> Register:
        return self.total(term) / self.f.as_floats(self.length, self.f.target.lanes)


@dataclass(frozen=True)
class ByRows:
    """`body` takes a `Row`, and a pointer into each array.

    The last array holds numbers. The last row may be short.
    """

    body: Callable[..., None]
    kinds: str
    """For each other array: "m" for a matrix, "c" for a value a column, "r" for a value a row, and
    "s", "l" or "h" for each task's sums, lows or highs of the columns. A capital marks a result."""

    def __repr__(self) -> str:
        return f"ByRows({self.body.__name__}, {self.kinds})"

    def emit(self, f: Function) -> None:
        size, width, height = map(f.index, islice(given(), 3))
        rows = f.index(ceil_div(size, width))
        for task in f.tasks(ceil_div(rows, height)):
            for row in f.range(task * height, ((task + 1) * height).at_most(rows)):
                offsets = {"m": row * width, "c": 0, "r": row} | dict.fromkeys("slh", task * width)
                places = [f.array(n) + offsets[kind] for n, kind in enumerate(self.kinds.lower())]
                length = (size - row * width).at_most(width)
                self.body(Row(f, length, f.array(len(places))), *places)


def column_sums(row: Row, x: Pointer, sums: Pointer) -> None:
    for at in row.spans():
        at[sums] += at[x]


def centred_squares(row: Row, x: Pointer, mean: Pointer, sums: Pointer) -> None:
    for at in row.spans():
        centred = at[x] - at[mean]
        at[sums] += centred * centred


def normalise(
    row: Row, x: Pointer, mean: Pointer, factor: Pointer, shift: Pointer, out: Pointer
) -> None:
    for at in row.spans():
        at[out] = (at[x] - at[mean]) * at[factor] + at[shift]


def batch_norm_sums(
    row: Row, x: Pointer, g: Pointer, mean: Pointer, products: Pointer, sums: Pointer
) -> None:
    for at in row.spans():
        at[products] += at[g] * (at[x] - at[mean])
        at[sums] += at[g]


def batch_norm_grad(row: Row, x: Pointer, g: Pointer, *others: Pointer) -> None:
    mean, slope, offset, factor, out = others
    for at in row.spans():
        at[out] = (at[g] - ((at[x] - at[mean]) * at[slope] + at[offset])) * at[factor]


def layer_norm(row: Row, x: Pointer, scale: Pointer, bias: Pointer, *results: Pointer) -> None:
    out, means, variances = results
    mean = row.mean(lambda at: at[x])
    for at in row.spans():
        at[out] = at[x] - mean
    variance = row.mean(lambda at: at[out] * at[out])
    inverse = 1 / (variance + row.number(0)).intrinsic("sqrt")
    for at in row.spans():
        at[out] = at[out] * inverse * at[scale] + at[bias]
    means.store(mean, 1)
    variances.store(variance, 1)


def layer_norm_grad(row: Row, x: Pointer, g: Pointer, scale: Pointer, *others: Pointer) -> None:
    means, variances, out, scale_sums, bias_sums = others
    mean, inverse = row.one(means), 1 / (row.one(variances) + row.number(0)).intrinsic("sqrt")
    for at in row.spans():
        at[out] = normalised = (at[x] - mean) * inverse
        at[scale_sums] += at[g] * normalised
        at[bias_sums] += at[g]
    slope = row.mean(lambda at: at[g] * at[scale] * at[out])
    offset = row.mean(lambda at: at[g] * at[scale])
    for at in row.spans():
        at[out] = (at[g] * at[scale] - (at[out] * slope + offset)) * inverse


def softmax_grad(row: Row, probabilities: Pointer, g: Pointer, out: Pointer) -> None:
    expected = row.total(lambda at: at[g] * at[probabilities])
    for at in row.spans():
        at[out] = (at[g] - expected) * at[probabilities]


def relu_grad(row: Row, activations: Pointer, g: Pointer, out: Pointer) -> None:
    for at in row.spans():
        gradient = at[g]
        at[out] = gradient.like(0).where(at[activations] > 0, 1) * gradient


def adam(row: Row, weights: Pointer, g: Pointer, mean: Pointer, *others: Pointer) -> None:
    square, new_weights, new_mean, new_square = others
    decay, beta1, rest1, beta2, rest2, epsilon, rate = map(row.number, range(7))
    for at in row.spans():
        at[new_mean] = first = at[mean] * beta1 + at[g] * rest1
        at[new_square] = second = at[square] * beta2 + at[g] * at[g] * rest2
        at[new_weights] = at[weights] * decay - first / (second.intrinsic("sqrt") + epsilon) * rate


def momentum(row: Row, weights: Pointer, g: Pointer, velocity: Pointer, *others: Pointer) -> None:
    new_weights, new_velocity = others
    mu, rate, nesterov = map(row.number, range(3))
    for at in row.spans():
        at[new_velocity] = moved = at[velocity] * mu + at[g]
        at[new_weights] = at[weights] - moved.where(nesterov > 0, at[g] + mu * moved) * rate
