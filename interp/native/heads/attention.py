"""The ops from attention's first product to its second, as the head of one kernel."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np
from xdsl.ir import SSAValue

from xpir.dialects import pd_op
from xpir.dialects.analysis.fusible import data_of
from xpir.dialects.core.op import PdOp
from xpir.dialects.core.types import Array, is_static, tensor_of
from xpir.interp.native.codegen.scratch import ALLOCATOR
from xpir.interp.native.codegen.sizes import Given, Size, Walk, given, product
from xpir.interp.native.heads.selection import (
    Argument,
    Fit,
    Head,
    Site,
    copy_in_order,
    expect,
    operands_of,
    result_sizes,
    stage_of,
    steps,
)
from xpir.interp.native.nests.attention import Attention, Matrices
from xpir.interp.native.nests.epilogue import Epilogue, Source, Stage
from xpir.interp.native.nests.tile import tile_shape


def attention(ops: Sequence[PdOp], site: Site) -> Head:
    first, *between, last = ops
    assert isinstance(first, pd_op.MatmulOp) and isinstance(last, pd_op.MatmulOp)
    order = tuple(range(rank := tensor_of(last.out).rank))
    sizes, entries = result_sizes(last, order), given(rank)
    depth, length = next(entries), next(entries)
    queries, keys, values = (_matrices(array, sizes, entries) for array in (1, 2, 3))

    inner = {op.results[0] for op in ops}
    masks = list(dict.fromkeys(v for op in between for v in data_of(op) if v not in inner))
    stages = _ScoreStages([*sizes[:-1], length], masks, entries)
    split = [type(op) for op in between].index(pd_op.SoftmaxOp)
    after_scores = stages.epilogue(first, between[:split])
    after_softmax = stages.epilogue(between[split], between[split + 1 :])
    flips = (first.transpose_x, first.transpose_y, last.transpose_y)
    spans_keys = list(map(_spans_keys, masks))

    def fit(*operands: Array) -> Fit:
        q, k, v = (x.mT if flip else x for x, flip in zip(operands, flips, strict=False))
        (rows, depth), (length, columns) = q.shape[-2:], v.shape[-2:]
        expect(k.shape[-2:] == (depth, length))
        batch = q.shape[:-2]
        if not batch == k.shape[:-2] == v.shape[:-2]:
            batch = np.broadcast_shapes(batch, k.shape[:-2], v.shape[:-2])
        numbers, arrays = [depth, length], list(operands[:3])
        for matrices in (q, k, v):
            numbers += _strides(matrices, (*batch, *matrices.shape[-2:]))
        for mask, is_whole in zip(operands[3:], spans_keys, strict=True):
            if is_whole and (mask.shape[-1] != length or mask.strides[-1] != mask.itemsize):
                mask = np.broadcast_to(mask, (*mask.shape[:-1], length))
                mask = copy_in_order(mask, range(mask.ndim))
            numbers += _strides(mask, (*batch, rows, length))[:-1]
            arrays.append(mask)
        return Fit((*batch, rows, columns), arrays, numbers, 2 * length)

    doubt, (height, width) = np.zeros(1, np.float32), tile_shape(site.target, length)
    weights = [*stages.scalars, Argument.holding(ALLOCATOR), Argument.holding(doubt)]
    inputs = [first.x, first.y, last.y, *masks]
    nest = partial(
        Attention,
        after_scores=after_scores,
        after_softmax=after_softmax,
        queries=queries,
        keys=keys,
        values=values,
        rows=sizes[-2],
        depth=depth,
        height=height,
        width=width,
        allocator=1 + len(inputs) + len(stages.scalars),
    )
    return Head(nest, sizes, order, fit, inputs, weights, doubt=doubt)


def _matrices(array: int, sizes: Sequence[Size], entries: Iterator[Given]) -> Matrices:
    *batch, down, across = islice(entries, len(sizes))
    return Matrices(array, Walk.of(sizes[:-2], batch), down, across)


def _spans_keys(mask: SSAValue) -> bool:
    return any(not is_static(size) or size != 1 for size in tensor_of(mask).shape[-1:])


def _strides(array: Array, shape: tuple[int, ...]) -> list[int]:
    """In elements, as `array` is broadcast to `shape`."""
    missing = len(shape) - array.ndim
    expect(missing >= 0)
    strides = [0] * missing
    for size, wanted, step in zip(array.shape, shape[missing:], steps(array), strict=True):
        expect(size in (1, wanted))
        strides.append(step if size == wanted else 0)
    return strides


class _ScoreStages:
    """Makes the epilogues that work on the scores. They read masks through their strides."""

    def __init__(
        self, sizes: Sequence[Size], masks: Sequence[SSAValue], entries: Iterator[Given]
    ) -> None:
        self.scalars: list[Argument] = []
        """The arrays that follow the masks."""
        self._sizes, self._sources = sizes, dict[SSAValue, Source]()
        for array, mask in enumerate(masks, 4):
            rows = Walk.of(sizes[:-1], list(islice(entries, len(sizes) - 1)))
            self._sources[mask] = Source(array, rows, _spans_keys(mask))

    def epilogue(self, first: PdOp, others: Sequence[PdOp]) -> Epilogue:
        *rows, length = self._sizes
        scores = Source(0, Walk.of([product(rows)], [length]), has_channels=True)
        rounding = stage_of(first, [scores], pd_op.CastOp)
        stages: list[Stage] = [rounding] if rounding.round_to else []
        known: dict[SSAValue, Source | int] = {**self._sources}
        known[first.results[0]] = 0 if stages else scores
        for op in others:
            operands = [
                self._scalar(each) if isinstance(each, Argument) else known[each]
                for each in operands_of(op)
            ]
            known[op.results[0]] = len(stages)
            stages.append(stage_of(op, operands, type(op)))
        return Epilogue(length, tuple(stages), line=rows[-1])

    def _scalar(self, argument: Argument) -> Source:
        self.scalars.append(argument)
        return Source(3 + len(self._sources) + len(self.scalars), Walk(), has_channels=False)
