"""Keeps signed weights clear of a fault of x86 processors without VNNI.

Their kernels add each two neighbouring products of an unsigned input and a signed weight in 16
bits, which saturate. That cannot happen if the sum of no two such weights passes `PAIR_TOP`.
"""

import numpy as np

from xpir.dialects import pd_op
from xpir.dialects.core.types import Array
from xpir.passes.quantize.layers import Linear

PAIR_TOP = 128


def partners(op: Linear, weight: Array) -> Array:
    """For each element of the weight, the one whose product is added to its own, or else 0."""
    if isinstance(op, pd_op.MatmulOp):
        if op.transpose_y or weight.ndim < 2:
            return _swapped_pairs(weight)
        return _swapped_pairs(weight.swapaxes(-1, -2)).swapaxes(-1, -2)
    # Depthwise kernels widen first, and transposed convolutions have no integer kernel.
    if not isinstance(op, pd_op.ConvOp) or weight.shape[:2] == (op.groups, 1):
        return np.zeros_like(weight)
    channels_last = np.moveaxis(weight, 1, -1)
    rows = _swapped_pairs(channels_last.reshape(len(weight), -1))
    return np.moveaxis(rows.reshape(channels_last.shape), -1, 1)


def saturates(op: Linear, levels: Array) -> bool:
    levels = levels.astype(np.float32)
    return bool((np.abs(levels + partners(op, levels)) > PAIR_TOP).any())


def _swapped_pairs(rows: Array) -> Array:
    swapped, end = np.zeros_like(rows), rows.shape[-1] // 2 * 2
    swapped[..., 0:end:2], swapped[..., 1:end:2] = rows[..., 1:end:2], rows[..., 0:end:2]
    return swapped
