"""The steps of an LSTM, GRU or plain recurrent layer, as one loop nest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array
from xpir.interp.buffers import aligned_empty
from xpir.interp.native.codegen.builder import Function, Pointer
from xpir.interp.native.codegen.compiler import Library
from xpir.interp.native.codegen.registers import Index, Register
from xpir.interp.native.codegen.sizes import Given, Walk
from xpir.interp.native.nests import formulas
from xpir.interp.native.nests.epilogue import Epilogue, Source, Stage
from xpir.interp.native.nests.product import Product
from xpir.interp.native.nests.tile import packed, tile_shape
from xpir.interp.native.routines import NestCall
from xpir.interp.native.thread_pool import Team

_STEPS, _BATCH, _FIRST, _DIRECTION = (Given((entry,)) for entry in range(4))
_ROWS = Given((0,))
_FROM_HIDDEN, _HIDDEN, _WEIGHTS, _BIAS, _FROM_INPUT, _MEMORY, _VALID, _OUT = range(8)
_HEIGHT = 3
"""Batches are often small, so the product's tile is low."""


@dataclass(frozen=True)
class Recurrence:
    """One direction of one layer. It updates the state in place."""

    mode: str
    size: int
    product: Product
    """From the hidden state to its share of the gates."""

    def emit(self, f: Function) -> None:
        batch, columns = f.index(_BATCH), f.size(self.product.columns)
        for count in f.range(0, f.size(_STEPS)):
            above = (count * f.size(_DIRECTION) + f.size(_FIRST)) * batch
            self.product.emit(f)
            for row in f.range(0, batch):
                from_input = f.array(_FROM_INPUT) + (above + row) * columns
                from_hidden = f.array(_FROM_HIDDEN) + row * columns
                for start, width in f.spans(self.size, f.target.lanes):
                    inputs, hidden, biases = (
                        self._gates(gates + start, width)
                        for gates in (from_input, from_hidden, f.array(_BIAS))
                    )
                    hidden = [share + bias for share, bias in zip(hidden, biases, strict=True)]
                    places = [
                        f.array(each) + row * self.size + start for each in (_HIDDEN, _MEMORY)
                    ]
                    old = [place.load(width) for place in places]
                    new = self._cell(inputs, hidden, *old)
                    has_ended = (f.array(_VALID) + (above + row)).broadcast(width) < 0.5
                    for place, value, kept in zip(places, new, old, strict=False):
                        place.store(value.where(has_ended, kept), width)
                    out = f.array(_OUT) + (above + row) * self.size + start
                    out.store(new[0].where(has_ended, 0), width)

    def _gates(self, first: Pointer, count: Index) -> list[Register]:
        assert isinstance(self.product.columns, int)
        return [(first + start).load(count) for start in range(0, self.product.columns, self.size)]

    def _cell(
        self, inputs: list[Register], hidden: list[Register], state: Register, memory: Register
    ) -> list[Register]:
        gates = [first + second for first, second in zip(inputs, hidden, strict=True)]
        sigmoid, tanh = formulas.sigmoid, formulas.tanh
        if self.mode == "LSTM":
            memory = sigmoid(gates[1]) * memory + sigmoid(gates[0]) * tanh(gates[2])
            return [sigmoid(gates[3]) * tanh(memory), memory]
        if self.mode == "GRU":
            candidate = tanh(inputs[2] + sigmoid(gates[0]) * hidden[2])
            return [(state - candidate) * sigmoid(gates[1]) + candidate]
        return [tanh(gates[0]) if self.mode == "RNN_TANH" else gates[0].at_least(0)]


class CompiledSteps:
    """Does what `Layers.run_steps` does, for float32 arrays that are not empty."""

    def __init__(self, mode: str, shape: tuple[int, ...], library: Library, compile: bool) -> None:
        """`shape` is the hidden weight's."""
        self.shape = columns, size = shape
        self._width = width = 3 * library.target.lanes
        product = _product(Epilogue(columns, ()), _BATCH, size, _HEIGHT, width, tiles_per_task=32)
        self._call = NestCall(Recurrence(mode, size, product), library, None, compile)

    def pack(self, weight: Array) -> Array:
        return packed(weight.T[None], self._width)

    def __call__(
        self,
        projected: Array,
        state: Sequence[Array],
        packed_weight: Array,
        bias: Array | int,
        valid: Array | None,
        backwards: bool,
    ) -> tuple[Array, Sequence[Array]]:
        (steps, batch, _), (columns, size) = projected.shape, self.shape
        state = [_filled((batch, size), each) for each in state]
        out = np.empty((steps, batch, size), np.float32)
        arrays = (
            np.empty((batch, columns), np.float32),
            state[0],
            packed_weight,
            _filled((columns,), bias),
            np.ascontiguousarray(projected),
            state[-1],
            _filled((steps, batch, 1), 1 if valid is None else valid),
            out,
        )
        sizes = (steps, batch, *((steps - 1, -1) if backwards else (0, 1)))
        self._call(arrays, sizes)
        return out, state


class CompiledProjection:
    """`x @ weight.T + bias`, for float32 rows. BLAS's threads would compete with the team's."""

    def __init__(
        self, weight: Array, bias: Array | int, team: Team | None, library: Library, compile: bool
    ) -> None:
        columns, depth = weight.shape
        height, width = tile_shape(library.target, columns)
        sums = Source(0, Walk.of([_ROWS], [columns]), has_channels=True)
        add_bias = Stage(pd_op.AddOp, (sums, Source(3, Walk(), has_channels=True)))
        epilogue = Epilogue(columns, (add_bias,))
        nest = _product(epilogue, _ROWS, depth, height, width, tiles_per_task=8)
        self._call, self._columns = NestCall(nest, library, team, compile), columns
        self._weights = packed(weight.T[None], width), _filled((columns,), bias)

    def __call__(self, x: Array) -> Array:
        out = aligned_empty((len(x), self._columns))
        arrays = (out, np.ascontiguousarray(x), *self._weights)
        self._call(arrays, [len(x)], x.size * self._columns)
        return out


def _product(
    epilogue: Epilogue, rows: Given, depth: int, height: int, width: int, tiles_per_task: int
) -> Product:
    """Contiguous rows times a packed matrix."""
    return Product(
        epilogue,
        x_rows=Walk.of([rows], [depth]),
        x_depth=Walk.of([depth], [1]),
        columns=epilogue.channels,
        y_block_stride=depth * width,
        y_depth_stride=width,
        height=height,
        width=width,
        rows_per_task=tiles_per_task * height,
    )


def _filled(shape: tuple[int, ...], values: Array | int) -> Array:
    array = np.empty(shape, np.float32)
    array[...] = values
    return array
