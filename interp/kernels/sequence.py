"""The sequence ops that must check their values, or that text models spend their time in."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array
from xpir.interp.offsets import checked_lengths
from xpir.interp.registry import kernel


@kernel(pd_op.LodResetOp, exact=True)
def lod_reset(x: Array, offsets: Array, outer_offsets: Array | None) -> Array:
    checked_lengths(x, offsets)
    return x


_POOLS: dict[str, Callable[[Array], Array]] = {
    "AVERAGE": lambda rows: rows.mean(0),
    "SUM": lambda rows: rows.sum(0),
    "SQRT": lambda rows: rows.sum(0) / len(rows) ** 0.5,
    "MAX": lambda rows: rows.max(0),
    "FIRST": lambda rows: rows[0],
    "LAST": lambda rows: rows[-1],
}


@kernel(pd_op.SequencePoolOp, fresh=True)
def sequence_pool(
    x: Array, offsets: Array, *, pooltype: str, pad_value: float, wanted: tuple[bool, ...]
) -> tuple[Array, Array | None]:
    shape = (len(checked_lengths(x, offsets)), *x.shape[1:])
    out = np.full(shape, pad_value, x.dtype)
    places = np.full(shape, -1, np.int32) if wanted[1] else None
    for index, (start, end) in enumerate(pairwise(offsets.tolist())):
        if start < end:
            out[index] = _POOLS[pooltype](x[start:end])
            if places is not None:
                places[index] = start + x[start:end].argmax(0)
    return out, places


@kernel(pd_op.SequencePadOp, exact=True, fresh=True)
def sequence_pad(
    x: Array, offsets: Array, pad_value: Array, *, padded_length: int
) -> tuple[Array, Array]:
    lengths = checked_lengths(x, offsets)
    longest = lengths.max(initial=0)
    if 0 <= padded_length < longest:
        raise ValueError(f"a sequence has {longest} rows, but 'padded_length' is {padded_length}")
    inside = np.arange(max(longest, padded_length)) < lengths[:, None]
    out = np.full((*inside.shape, *x.shape[1:]), pad_value, x.dtype)
    out[inside] = x
    return out, lengths


def _pieces(x: Array, starts: Array, lengths: Array) -> tuple[Array, Array]:
    offsets = np.concatenate([[0], lengths.cumsum()])
    return x[np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)], offsets


@kernel(pd_op.SequenceUnpadOp, exact=True, fresh=True)
def sequence_unpad(x: Array, length: Array) -> tuple[Array, Array]:
    count, steps, *row = x.shape
    if len(length) != count or not ((length >= 0) & (length <= steps)).all():
        raise ValueError(f"it needs {count} lengths from 0 to {steps}")
    return _pieces(x.reshape(count * steps, *row or [1]), np.arange(count) * steps, length)


@kernel(pd_op.SequenceSliceOp, exact=True, fresh=True)
def sequence_slice(x: Array, offsets: Array, start: Array, length: Array) -> tuple[Array, Array]:
    lengths = checked_lengths(x, offsets)
    start, length = start.reshape(lengths.shape), length.reshape(lengths.shape)
    if not ((start >= 0) & (length >= 0) & (start + length <= lengths)).all():
        raise ValueError("a slice does not lie within its sequence")
    return _pieces(x, offsets[:-1] + start, length)


@kernel(pd_op.SequenceReshapeOp, exact=True)
def sequence_reshape(x: Array, offsets: Array, *, new_dim: int) -> tuple[Array, Array]:
    if (checked_lengths(x, offsets) * x.shape[1] % new_dim).any():
        raise ValueError(f"the elements of a sequence do not make whole rows of {new_dim}")
    return x.reshape(-1, new_dim), offsets * x.shape[1] // new_dim


_ONE = np.ones((), np.float32)
"""A 0-d array is the cheapest scalar to pass to a ufunc."""


def _sigmoid(x: Array) -> Array:
    x = np.exp(-x)
    x += _ONE
    return np.reciprocal(x, out=x)


_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda x: x,
    "sigmoid": _sigmoid,
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
}


def _clipped(x: Array, limit: float) -> Array:
    return x.clip(-limit, limit) if limit > 0 else x


@kernel(pd_op.LstmOp, fresh=True)
def lstm(
    x: Array,
    offsets: Array,
    weight: Array,
    bias: Array,
    h0: Array | None,
    c0: Array | None,
    proj_weight: Array | None,
    *,
    op: pd_op.LstmOp,
    wanted: tuple[bool, ...],
) -> tuple[Array, Array | None]:
    """The longest sequences come first, so those that still run are a prefix of the batch.

    The batch is the last axis, which makes each gate one block of memory.
    """
    lengths, size = checked_lengths(x, offsets), weight.shape[1] // 4
    if any(state is not None and len(state) != len(lengths) for state in (h0, c0)):
        raise ValueError("the initial states do not fit the sequences")
    order = np.argsort(-lengths, kind="stable")
    running = np.searchsorted(-lengths[order], -np.arange(lengths.max(initial=0)))
    steps, sequences = np.nonzero(np.arange(len(running))[:, None] < lengths[order])
    starts = (offsets[1:] - 1 if op.is_reverse else offsets[:-1])[order][sequences]
    rows = starts - steps if op.is_reverse else starts + steps
    hidden = np.zeros((len(weight), len(order)), x.dtype) if h0 is None else h0[order].T
    memory = np.zeros((size, len(order)), x.dtype) if c0 is None else c0[order].T
    hiddens, memories = [hidden[:, :0]], [memory[:, :0]]
    biases = bias.reshape(-1, size, 1)
    inputs, peepholes = (x[rows] + biases[:4].ravel()).T, biases[4:]
    gate, cell = _ACTIVATIONS[op.gate_activation], _ACTIVATIONS[op.cell_activation]
    candidate, limit = _ACTIVATIONS[op.candidate_activation], op.cell_clip
    early, late = (peepholes[:2], peepholes[2]) if op.use_peepholes else (None, None)
    start, weight = 0, weight.T
    for count in running.tolist():
        if count < hidden.shape[1]:
            hidden, memory = hidden[:, :count], memory[:, :count]
        totals = weight.dot(hidden)
        totals += inputs[:, start : (start := start + count)]
        totals = totals.reshape(4, size, count)
        gates = gate(totals[1:3] if early is None else totals[1:3] + early * memory)
        memory = _clipped(gates[0] * candidate(totals[0]) + gates[1] * memory, limit)
        hidden = gate(totals[3] if late is None else totals[3] + late * memory) * cell(memory)
        if proj_weight is not None:
            hidden = _ACTIVATIONS[op.proj_activation](proj_weight.T @ hidden)
            hidden = _clipped(hidden, op.proj_clip)
        hiddens.append(hidden)
        if wanted[1]:
            memories.append(memory)
    back = rows.argsort()
    return np.hstack(hiddens).T[back], np.hstack(memories).T[back] if wanted[1] else None
