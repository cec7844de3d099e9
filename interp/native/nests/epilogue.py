"""The elementwise ops that finish a kernel's result, a patch at a time while it is in the cache."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import DType
from xpir.interp.native.codegen.builder import Function, Pointer, ceil_div, lanes_for
from xpir.interp.native.codegen.registers import Index, Register, Variable
from xpir.interp.native.codegen.sizes import Holder, Size, Walk
from xpir.interp.native.nests import formulas

INTERLEAVED = 4
"""An epilogue is one long dependency chain, so it works on this many vectors at once."""
_MOST_IN_REGISTERS = 12
"""Stages."""


@dataclass(frozen=True)
class Source:
    """An array that the epilogue reads, broadcast to the result."""

    array: int
    rows: Walk
    has_channels: bool

    def load(self, row: Pointer, channel: Register, count: Index) -> Register:
        return (row + channel).load(count) if self.has_channels else row.broadcast(count)


@dataclass(frozen=True)
class Switch:
    """An entry of an int64 array. Its stage runs if that is positive."""

    array: int
    entry: int
    passes_on: int = 0
    """The operand that is the stage's value otherwise."""
    alarm: int | None = None
    """An array of a limit and a flag. With a negative entry, NaN or a larger value sets it."""


@dataclass(frozen=True)
class Stage:
    """One original op. Its operands are sources, or the numbers of earlier stages."""

    op: type[PdOp] | None
    """None for a multiply-add, which stands for a run of ops."""
    operands: tuple[Source | int, ...]
    attributes: tuple[tuple[str, Any], ...] = ()
    round_to: DType | None = None
    reads_float32: bool = True
    switch: Switch | None = None


@dataclass(frozen=True)
class Epilogue:
    channels: Size
    stages: tuple[Stage, ...]
    line: Size | None = None
    """Within each run of this many rows, every source moves by even steps. None stands for all."""

    def general(self, hold: Holder) -> "Epilogue":
        sources = {each: replace(each, rows=hold.walk(each.rows)) for each in self._sources()}
        stages = tuple(
            replace(
                stage,
                operands=tuple(n if isinstance(n, int) else sources[n] for n in stage.operands),
            )
            for stage in self.stages
        )
        return Epilogue(hold.row(self.channels), stages, self.line)

    def emit(self, f: Function, first: Register, end: Register, start: Index, width: Index) -> None:
        """Finishes `width` channels from `start`, in the rows from `first` to `end`."""
        if not self.stages:
            return
        if self.line is None:
            self._even_rows(f, first, end, start, width)
            return
        length = f.index(self.line)
        for line in f.range(first // length, ceil_div(end, length)):
            top, bottom = (line * length).at_least(first), ((line + 1) * length).at_most(end)
            self._even_rows(f, top, bottom, start, width)

    @property
    def suits_registers(self) -> bool:
        """Whether `finished` can serve. It is faster, but repeats its code for each register."""
        is_short = len(self.stages) <= _MOST_IN_REGISTERS
        return is_short and self.line is None and not any(stage.switch for stage in self.stages)

    def finished(
        self,
        f: Function,
        rows: Sequence[Register],
        vectors: Sequence[tuple[Register, Index]],
        sums: Sequence[Register],
    ) -> Sequence[Register]:
        """In place of `emit`, for a tile that is still in registers, row by row.

        `vectors` has the first channel and the count of each register along a row.
        """

        def loaded(source: Source, row: Register) -> list[Register]:
            top = f.array(source.array) + f.offset(source.rows, row)
            return [source.load(top, channel, count) for channel, count in vectors]

        values: dict[Source | int, Sequence[Register]] = {}
        for source in self._sources():
            if source.array == 0:
                values[source] = sums
            elif source.rows.step == 0:
                values[source] = loaded(source, rows[0]) * len(rows)
            else:
                values[source] = [value for row in rows for value in loaded(source, row)]
        for number, stage in enumerate(self.stages):
            operands = zip(*(values[each] for each in stage.operands), strict=True)
            values[number] = sums = [_formula(f, stage, list(each)) for each in operands]
        return sums

    def _sources(self) -> list[Source]:
        operands = (operand for stage in self.stages for operand in stage.operands)
        return list(dict.fromkeys(each for each in operands if isinstance(each, Source)))

    def _even_rows(
        self, f: Function, first: Register, end: Register, start: Index, width: Index
    ) -> None:
        room = INTERLEAVED * f.target.lanes
        if (
            isinstance(width, int)
            and width == self.channels
            and (together := room // width) > 1
            and all(source.has_channels or source.rows.step == 0 for source in self._sources())
        ):
            whole = end - (end - first) % together
            self._finish(f, first, whole, f.index(0), width, together)
            first = whole
        for offset, count in f.spans(width, room):
            self._finish(f, first, end, offset + start, count)

    def _finish(
        self,
        f: Function,
        first: Register,
        end: Register,
        channel: Register,
        count: Index,
        together: int = 1,
    ) -> None:
        """Takes `together` rows at a time, as one long vector."""
        with f.when(first < end):  # past the end, a source may have no row to read
            tops = {s: f.array(s.array) + f.offset(s.rows, first) for s in self._sources()}
            fixed = {s: s.load(top, channel, count) for s, top in tops.items() if s.rows.step == 0}
            if isinstance(count, int) and together > 1:
                repeated = [lane % count for lane in range(lanes_for(count * together))]
                fixed = {source: value.shuffle(repeated) for source, value in fixed.items()}
                count *= together
            out = f.array(0) + first * f.size(self.channels) + channel
            for row in f.range(0, end - first, together):
                values: dict[Source | int, Register] = {
                    s: fixed.get(s) or s.load(top + row * f.size(s.rows.step), channel, count)
                    for s, top in tops.items()
                }
                for number, stage in enumerate(self.stages):
                    values[number] = _compute(f, stage, [values[each] for each in stage.operands])
                (out + row * f.size(self.channels)).store(values[len(self.stages) - 1], count)


def _compute(f: Function, stage: Stage, operands: list[Register]) -> Register:
    if not (switch := stage.switch):
        return _formula(f, stage, operands)
    value = Variable(given := operands[switch.passes_on])
    setting = f.array(switch.array).index_at(f.index(switch.entry))
    with f.when(setting > 0):
        value.set(_formula(f, stage, operands))
    if switch.alarm is not None:
        with f.when(setting < 0):
            _check_limit(f, given, f.array(switch.alarm))
    return value.get()


def _check_limit(f: Function, value: Register, alarm: Pointer) -> None:
    with f.when(abs(value).compare("ugt", alarm.broadcast(value.lanes)).any()):
        (alarm + 1).store(f.full(1, 1), 1)


def _formula(f: Function, stage: Stage, operands: list[Register]) -> Register:
    formula = formulas.FORMULAS[stage.op] if stage.op else Register.multiply_add
    value = formula(*operands, **dict(stage.attributes))
    if stage.round_to:
        return formulas.round_to(stage.round_to, value, f.target, stage.reads_float32)
    return value
