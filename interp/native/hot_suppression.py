"""Suppresses boxes on numpy, until that is compiled."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from xpir.dialects.core.types import Array
from xpir.interp.boxes import suppress
from xpir.interp.native.policy import Jit

if TYPE_CHECKING:
    from xpir.interp.native.suppression import CompiledSuppression


class HotSuppression:
    def __init__(self, jit: Jit) -> None:
        self._jit, self._next_try = jit, 0
        self._compiled: CompiledSuppression | None = None

    def __call__(
        self, boxes: Array, threshold: float, pixel: int, eta: float = 1.0, most: int = 0
    ) -> Array:
        if self._compiled is None and self._jit.runs >= self._next_try:
            from xpir.interp.native.suppression import CompiledSuppression

            self._next_try = self._jit.runs + 1
            self._compiled = self._jit.load(CompiledSuppression, [])
        suits = boxes.dtype == np.float32 and boxes.shape[1] == 4 and len(boxes)
        return ((suits and self._compiled) or suppress)(boxes, threshold, pixel, eta, most)
