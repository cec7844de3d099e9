"""Non-maximum suppression as one loop nest. It gives the bits of `boxes.suppress`."""

import math
from dataclasses import dataclass

import numpy as np

from xpir.dialects.core.types import Array
from xpir.interp.boxes import fields_of
from xpir.interp.native.codegen.builder import Function, Pointer
from xpir.interp.native.codegen.compiler import Library
from xpir.interp.native.codegen.registers import Register, Variable
from xpir.interp.native.codegen.sizes import Given
from xpir.interp.native.nests import formulas
from xpir.interp.native.routines import NestCall

_COUNT, _MOST = Given((0,)), Given((1,))
_FIELDS, _SETTINGS, _IS_KEPT = range(3)


def _overlap(a: list[Register], b: list[Register], pixel: Register) -> Register:
    width, height = (
        -formulas.maximum(-a[n + 2], -b[n + 2]) - formulas.maximum(a[n], b[n]) + pixel
        for n in (0, 1)
    )
    shared = width * height
    apart = (b[0] > a[2]) | (b[2] < a[0]) | (b[1] > a[3]) | (b[3] < a[1])
    return (shared / (a[4] + b[4] - shared)).where(apart, 0)


@dataclass(frozen=True)
class Suppression:
    """It moves the fields of each box that it keeps to the front, over those already seen."""

    def emit(self, f: Function) -> None:
        lanes, count, fields = f.target.lanes, f.index(_COUNT), f.array(_FIELDS)
        rows: list[Pointer] = [fields + count * n for n in range(5)]
        threshold, pixel, eta = ((f.array(_SETTINGS) + n).broadcast(lanes) for n in range(3))
        limit, kept = Variable(threshold), Variable(f.index(0))
        for number in f.range(0, count):
            with f.when(kept.get() < f.index(_MOST)):
                box, worst = (
                    [(row + number).broadcast(lanes) for row in rows],
                    Variable(f.full(lanes, -math.inf)),
                )
                for start, width in f.spans(kept.get(), lanes):
                    overlap = _overlap([(row + start).load(width) for row in rows], box, pixel)
                    is_box = (f.array(_SETTINGS) + 3).load(width) > 0
                    worst.set(worst.get().where(is_box, formulas.maximum(worst.get(), overlap)))
                top = worst.get().across_lanes(formulas.maximum)
                loses = (top > limit.get()) | top.is_nan() | limit.get().is_nan()
                with f.when(~loses.any()):
                    for row, field in zip(rows, box, strict=True):
                        (row + kept.get()).store(field, 1)
                    (f.array(_IS_KEPT) + number).store(f.full(lanes, 1), 1)
                    kept.set(kept.get() + 1)
                    limit.set(limit.get().where((eta < 1) & (limit.get() > 0.5), limit.get() * eta))


class CompiledSuppression:
    """Takes float32 boxes of four coordinates, and at least one."""

    def __init__(self, library: Library, compile: bool) -> None:
        self._call = NestCall(Suppression(), library, None, compile)
        self._ones = [1.0] * library.target.lanes
        """They follow the settings, and tell the lanes that hold a box from those past the end."""

    def __call__(self, boxes: Array, threshold: float, pixel: int, eta: float, most: int) -> Array:
        settings = np.array([threshold, pixel, eta, *self._ones], np.float32)
        arrays = fields_of(boxes, pixel), settings, np.zeros(len(boxes), np.float32)
        sizes = len(boxes), most if most > 0 else len(boxes)
        self._call(arrays, sizes)
        return arrays[_IS_KEPT].nonzero()[0]
