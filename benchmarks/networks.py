"""Two standard networks with made-up weights, for batches of one."""

import itertools
import math

import numpy as np

import xpir
from xpir.builder import Value
from xpir.dialects import pd_op
from xpir.dialects.core.types import tensor_of


def resnet18() -> xpir.Program:
    b, rng = xpir.Builder(), np.random.default_rng(0)
    layers = itertools.count()

    def conv(x: Value, channels: int, size: int, stride: int) -> Value:
        with b.name_scope(name := f"conv{next(layers)}"):
            filter = b.parameter(name, (channels, x.shape[1], size, size), "kaiming")
            x = b.conv2d(x, filter, strides=(stride, stride), paddings=(size // 2, size // 2))
            ranges = {"mean": (0, 0.1), "variance": (1, 2), "scale": (0.5, 1), "bias": (0, 0.1)}
            norm = (
                b.parameter(f"{name}.{part}", rng.uniform(*span, channels).astype("float32"))
                for part, span in ranges.items()
            )
            return b.batch_norm(x, *norm, is_test=True)

    x = b.relu(conv(b.input("image", [1, 3, 224, 224]), 64, 7, 2))
    x = b.pool2d(x, [3, 3], strides=(2, 2), paddings=(1, 1), pooling_type="max")
    for channels in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = channels // x.shape[1]
        shortcut = x if stride == 1 else conv(x, channels, 1, stride)
        x = b.relu(conv(b.relu(conv(x, channels, 3, stride)), channels, 3, 1) + shortcut)
    x = b.pool2d(x, [1, 1], adaptive=True, pooling_type="avg")
    b.output("logits", b.linear(b.flatten(x, start_axis=1, stop_axis=3), 1000))
    return b.program()


def encoder(layers: int = 4, tokens: int = 128, width: int = 256, heads: int = 4) -> xpir.Program:
    b = xpir.Builder()

    def split_heads(x: Value) -> Value:
        return b.transpose(b.reshape(x, [1, tokens, heads, -1]), perm=[0, 2, 1, 3])

    def norm(x: Value, name: str) -> Value:
        scale = b.parameter(f"{name}.scale", (width,), "ones")
        bias = b.parameter(f"{name}.bias", (width,), "zeros")
        return b.layer_norm(x, scale, bias, begin_norm_axis=2)

    x = b.input("tokens", [1, tokens, width])
    for layer in range(layers):
        q, k, v = (split_heads(b.linear(x, width)) for _ in range(3))
        weights = b.softmax(b.matmul(q * (width / heads) ** -0.5, k, transpose_y=True))
        mixed = b.reshape(b.transpose(weights @ v, perm=[0, 2, 1, 3]), [1, tokens, width])
        x = norm(x + b.linear(mixed, width), f"attention{layer}")
        x = norm(x + b.linear(b.gelu(b.linear(x, 4 * width)), width), f"feed_forward{layer}")
    b.output("encoded", x)
    return b.program()


def flops(program: xpir.Program) -> int:
    """Two for each multiply-add of the convolutions and matrix products. Shapes must be static."""
    total = 0
    for op in program.module.ops:
        if isinstance(op, pd_op.ConvOp):
            total += math.prod(tensor_of(op.out).shape + tensor_of(op.filter).shape[1:])
        elif isinstance(op, pd_op.MatmulOp):
            total += math.prod(tensor_of(op.out).shape) * tensor_of(op.x).shape[-1]
    return 2 * total
