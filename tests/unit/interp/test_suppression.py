"""Compiled non-maximum suppression keeps the very boxes that numpy's does."""

import numpy as np
import pytest

import xpir
from xpir.interp import boxes
from xpir.interp.native.codegen import compiler
from xpir.interp.native.nests.suppression import CompiledSuppression


def drawn_boxes(draw, count):
    """On a coarse grid, so that some touch, coincide, are empty or are inside out."""
    corners = draw.integers(0, 12, (count, 2))
    return np.float32(np.hstack([corners, corners + draw.integers(-1, 9, (count, 2))]))


@pytest.mark.parametrize("wild", [None, np.nan, np.inf])
def test_it_keeps_what_numpy_keeps(wild):
    compiled = CompiledSuppression(compiler.Library(compiler.host()), True)
    draw = np.random.default_rng(0)
    for count in [1, 2, 7, 8, 9, 17, 40, 300] * 6:
        given = drawn_boxes(draw, count)
        if wild:
            given.ravel()[draw.integers(given.size, size=2)] = wild
        choices = [-1, 0, 0.25, 0.5, 0.9], [0, 1], [1, 0.9], [-1, 0, 5]
        settings = [draw.choice(each).item() for each in choices]
        with np.errstate(all="ignore"):
            assert compiled(given, *settings).tolist() == boxes.suppress(given, *settings).tolist()


def test_an_executor_uses_it(monkeypatch):
    b, given = xpir.Builder(), {"boxes": drawn_boxes(np.random.default_rng(0), 50)}
    b.output("kept", b.nms(b.input("boxes", [-1, 4]), threshold=0.3))
    (want,) = xpir.Executor(b.program(), kernels="numpy").run(given)
    monkeypatch.setattr(boxes, "_overlaps", None)
    (got,) = xpir.Executor(b.program(), kernels="compiled").run(given)
    assert 0 < len(want) < 50
    assert got.tolist() == want.tolist()
