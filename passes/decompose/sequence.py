"""Decompositions of the ops on variable-length sequences."""

from functools import reduce

from xpir.dialects import pd_op
from xpir.dialects.core.expression import Expr, Size
from xpir.passes.decompose.common import plus
from xpir.passes.decompose.loops import State, Step
from xpir.passes.decompose.ragged import (
    Ragged,
    for_rows,
    history,
    lengths_of,
    offsets_of,
    with_spare_row,
)
from xpir.passes.decompose.registry import decomposition


@decomposition(pd_op.LodResetOp, exact=True)
def lod_reset(x: Expr, offsets: Expr, outer_offsets: Expr | None) -> Expr:
    return x


def _rows_of_maxima(x: Expr, ragged: Ragged) -> Expr:
    """Short sequences are padded with their first row, which `argmax` then prefers."""
    starts, steps = ragged.starts[:, None], x.ops.iota(ragged.longest.maximum(1))
    rows = starts + (steps < ragged.lengths[:, None]).where(steps, 0)
    return x.take(rows, 0).argmax(1) + for_rows(ragged.starts, x.rank)


@decomposition(pd_op.SequencePoolOp)
def sequence_pool(
    x: Expr, offsets: Expr, *, pooltype: str, pad_value: float, wanted: tuple[bool, ...]
) -> tuple[Expr, Expr | None]:
    ragged = Ragged(offsets, x.size(0))
    lengths, spared = for_rows(ragged.lengths, x.rank), with_spare_row(x)
    rows = _rows_of_maxima(spared, ragged) if pooltype == "MAX" or wanted[1] else None
    if pooltype == "MAX":
        out = spared.take_along_axis(rows, axis=0)
    elif pooltype == "FIRST":
        out = spared.gather(ragged.starts, 0)
    elif pooltype == "LAST":
        out = spared.gather((ragged.ends - 1).maximum(0), 0)
    else:
        out, divisor = ragged.sums(x), lengths.maximum(1).astype(x.dtype)
        if pooltype != "SUM":
            out = out / (divisor.sqrt() if pooltype == "SQRT" else divisor)
    return (lengths > 0).where(out, pad_value), rows and (lengths > 0).where(rows, -1)


@decomposition(pd_op.SequenceSoftmaxOp)
def sequence_softmax(x: Expr, offsets: Expr) -> Expr:
    ragged = Ragged(offsets, x.size(0))
    powers = (x - ragged.spread(x.sequence_pool(offsets, pooltype="MAX"))).exp()
    return powers / ragged.spread(ragged.sums(powers))


@decomposition(pd_op.SequenceReverseOp, exact=True)
def sequence_reverse(x: Expr, offsets: Expr) -> Expr:
    ragged = Ragged(offsets, x.size(0))
    return x.gather(ragged.spread(ragged.starts) + ragged.steps_left, 0)


def _windows(x: Expr, offsets: Expr, start: int, length: Size, border: Expr | None = None) -> Expr:
    """The context of each row, as [rows, length, ...], with zeros or a `border` outside."""
    ragged, shifts = Ragged(offsets, x.size(0)), x.ops.iota(length) + start
    before, after = ragged.steps[:, None] + shifts, shifts - ragged.steps_left[:, None]
    inside = x.ops.iota(ragged.rows)[:, None] + shifts
    if border is None:
        rows = ((before >= 0) & (after <= 0)).where(inside, x.ops.tensor(ragged.rows))
        return with_spare_row(x).take(rows, 0)
    middle = ragged.rows + max(-start, 0)
    rows = (before < 0).where(before + middle, (after > 0).where(after + middle - 1, inside))
    return x.ops.concat([x, border], 0).take(rows, 0)


@decomposition(pd_op.SequenceConvOp)
def sequence_conv(
    x: Expr, offsets: Expr, filter: Expr, border: Expr | None, *, op: pd_op.SequenceConvOp
) -> Expr:
    windows = _windows(x, offsets, op.context_start, op.context_length, border)
    return windows.merge_axes(1, 3) @ filter


@decomposition(pd_op.RowConvOp)
def row_conv(x: Expr, offsets: Expr, filter: Expr) -> Expr:
    return (_windows(x, offsets, 0, filter.size(0)) * filter).sum([1])


@decomposition(pd_op.SequenceEnumerateOp, exact=True)
def sequence_enumerate(x: Expr, offsets: Expr, *, win_size: int, pad_value: int) -> Expr:
    border = x.ops.filled([win_size], pad_value, x.dtype)
    return _windows(x.ravel(), offsets, 0, win_size, border)


def _filtered(x: Expr, offsets: Expr, kept: Expr) -> tuple[Expr, Expr]:
    return x.gather_nd(kept.nonzero()), offsets_of(kept.astype("int64")).gather(offsets, 0)


@decomposition(pd_op.SequenceEraseOp, exact=True)
def sequence_erase(x: Expr, offsets: Expr, *, tokens: tuple[int, ...]) -> tuple[Expr, Expr]:
    if not tokens:
        return x, offsets
    return _filtered(x, offsets, x.not_equal(x.ops.literal(tokens, x.dtype)).all(axis=[1]))


@decomposition(pd_op.SequenceCtcAlignOp, exact=True)
def sequence_ctc_align(
    x: Expr, offsets: Expr, *, blank: int, merge_repeated: bool
) -> tuple[Expr, Expr]:
    ids, marker = x.ravel(), x.ops.filled([1], -1, x.dtype)
    kept = ids.not_equal(blank)
    if merge_repeated:
        kept &= ids.not_equal(_windows(ids, offsets, -1, 1, marker).ravel())
    out, new_offsets = _filtered(ids, offsets, kept)
    return x.ops.concat([out, marker], 0)[: new_offsets[-1].maximum(1)][:, None], new_offsets


def pieces(x: Expr, starts: Expr, lengths: Expr) -> tuple[Expr, Expr]:
    """Ranges of rows, as sequences."""
    new = Ragged.of_lengths(lengths)
    return x.gather(new.spread(starts) + new.steps, 0), new.offsets


@decomposition(pd_op.SequenceExpandOp, exact=True)
def sequence_expand(x: Expr, offsets: Expr, ref_offsets: Expr) -> tuple[Expr, Expr]:
    copies = Ragged(ref_offsets, ref_offsets[-1])
    return pieces(x, copies.spread(offsets[:-1]), copies.spread(lengths_of(offsets)))


@decomposition(pd_op.SequenceExpandAsOp, exact=True)
def sequence_expand_as(x: Expr, ref_offsets: Expr) -> Expr:
    return Ragged(ref_offsets, ref_offsets[-1]).spread(x)


@decomposition(pd_op.SequenceConcatOp, exact=True)
def sequence_concat(x: list[Expr], offsets: list[Expr]) -> tuple[Expr, Expr]:
    ops, starts = x[0].ops, list[Expr]()
    earlier: Size = 0
    for part, own in zip(x, offsets, strict=True):
        starts.append(own[:-1] + earlier)
        earlier += part.size(0)
    lengths = ops.stack([lengths_of(own) for own in offsets], axis=1)
    out, _ = pieces(ops.concat(x, 0), ops.stack(starts, axis=1).ravel(), lengths.ravel())
    return out, reduce(Expr.__add__, offsets)


@decomposition(pd_op.SequenceSliceOp, exact=True)
def sequence_slice(x: Expr, offsets: Expr, start: Expr, length: Expr) -> tuple[Expr, Expr]:
    return pieces(x, offsets[:-1] + start.ravel(), length.ravel())


@decomposition(pd_op.SequenceReshapeOp, exact=True)
def sequence_reshape(x: Expr, offsets: Expr, *, new_dim: int) -> tuple[Expr, Expr]:
    return x.reshape([-1, new_dim]), offsets * x.size(1) // new_dim


@decomposition(pd_op.SequencePadOp, exact=True)
def sequence_pad(
    x: Expr, offsets: Expr, pad_value: Expr, *, padded_length: int
) -> tuple[Expr, Expr]:
    ragged = Ragged(offsets, x.size(0))
    steps = x.ops.iota(ragged.longest if padded_length < 0 else padded_length)
    inside = steps < ragged.lengths[:, None]
    rows = inside.where(ragged.starts[:, None] + steps, x.ops.tensor(ragged.rows))
    filler = pad_value.expand([1, *x.sizes()[1:]])
    return x.ops.concat([x, filler], 0).take(rows, 0), ragged.lengths


@decomposition(pd_op.SequenceUnpadOp, exact=True)
def sequence_unpad(x: Expr, length: Expr) -> tuple[Expr, Expr]:
    rows = for_rows(x, max(x.rank, 3)).merge_axes(0, 2)
    return pieces(rows, x.ops.iota(x.size(0)) * x.size(1), length)


def _initial(given: Expr | None, x: Expr, offsets: Expr, size: Size) -> Expr:
    return given or x.ops.filled([offsets.size(0) - 1, size], 0, x.dtype)


def recur(
    cell: Step, x: Expr, offsets: Expr, is_reverse: bool, *state: Expr, kept: int = 1
) -> State:
    """The first `kept` states after each row, from `cell(rows, *state)`."""
    ragged, spared = Ragged(offsets, x.size(0)), with_spare_row(x)
    firsts, lengths = ragged.ends - 1 if is_reverse else ragged.starts, ragged.lengths

    def step(index: Expr, *now: Expr) -> State:
        running = lengths > index
        rows = running.where(firsts - index if is_reverse else firsts + index, 0)
        pairs = zip(cell(spared.gather(rows, 0), *now), now, strict=True)
        return [running[:, None].where(new, old) for new, old in pairs]

    times = (ragged.steps_left if is_reverse else ragged.steps) + 1
    places = times * ragged.count + ragged.owners
    return [
        each.merge_axes(0, 2).gather(places, 0)
        for each in history(ragged.longest, step, *state, kept=kept)
    ]


@decomposition(pd_op.GruOp)
def gru(
    x: Expr, offsets: Expr, weight: Expr, bias: Expr | None, h0: Expr | None, *, op: pd_op.GruOp
) -> Expr:
    options = {
        "activation": pd_op.ACTIVATIONS.index(op.activation),
        "gate_activation": pd_op.ACTIVATIONS.index(op.gate_activation),
        "origin_mode": op.origin_mode,
    }

    def cell(rows: Expr, hidden: Expr) -> State:
        return x.ops.op(pd_op.GruUnitOp, rows, hidden, weight, **options)[2:]

    initial = _initial(h0, x, offsets, weight.size(0))
    return recur(cell, plus(x, bias), offsets, op.is_reverse, initial)[0]


def activated(x: Expr, activation: str) -> Expr:
    return x if activation == "identity" else x.ops.op(activation, x)[0]


def _clipped(x: Expr, limit: float) -> Expr:
    return x.clip(-limit, limit) if limit > 0 else x


@decomposition(pd_op.LstmOp)
def lstm(
    x: Expr,
    offsets: Expr,
    weight: Expr,
    bias: Expr,
    h0: Expr | None,
    c0: Expr | None,
    proj_weight: Expr | None,
    *,
    op: pd_op.LstmOp,
    wanted: tuple[bool, ...],
) -> tuple[Expr, ...]:
    size = weight.size(1) // 4
    peepholes = bias[:, size * 4 :].split_with_num(1, num=3) if op.use_peepholes else []

    def cell(rows: Expr, hidden: Expr, memory: Expr) -> State:
        candidate, *gates = (rows + hidden @ weight).split_with_num(1, num=4)

        def gate(index: int, seen: Expr) -> Expr:
            total = gates[index] + seen * peepholes[index] if peepholes else gates[index]
            return activated(total, op.gate_activation)

        added = activated(candidate, op.candidate_activation) * gate(0, memory)
        memory = _clipped(added + memory * gate(1, memory), op.cell_clip)
        hidden = gate(2, memory) * activated(memory, op.cell_activation)
        if proj_weight:
            hidden = _clipped(activated(hidden @ proj_weight, op.proj_activation), op.proj_clip)
        return [hidden, memory]

    state = _initial(h0, x, offsets, weight.size(0)), _initial(c0, x, offsets, size)
    return tuple(
        recur(cell, x + bias[:, : size * 4], offsets, op.is_reverse, *state, kept=1 + wanted[1])
    )
