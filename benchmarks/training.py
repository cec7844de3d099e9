"""A float32 training step against Paddle's Executor on the same program, and recompute's saving."""

import tempfile
import tracemalloc
from pathlib import Path

import harness
import numpy as np

import xpir
from xpir.builder import Value

TRAIN = "append-backward,append-optimizer{kind=adam lr=0.001}"
Feeds = dict[str, np.ndarray]


def classify(b: xpir.Builder, features: Value, x: Value) -> tuple[xpir.Program, Feeds]:
    batch, rng = x.shape[0], np.random.default_rng(0)
    label = b.input("label", [batch, 1], "int64")
    _, losses = b.op("cross_entropy_with_softmax", b.linear(features, 10), label)
    b.output("loss", b.mean(losses, []))
    return b.program(), {
        "x": rng.random(x.shape, "float32"),
        "label": rng.integers(0, 10, label.shape),
    }


def cnn() -> tuple[xpir.Program, Feeds]:
    """Three blocks of convolution, batch norm, relu and pooling, on 16 images of 32x32."""
    b = xpir.Builder()
    h = x = b.input("x", [16, 3, 32, 32])
    for index, width in enumerate((16, 32, 64)):
        filter = b.parameter(f"conv{index}", (width, h.shape[1], 3, 3), "kaiming")
        norm = [
            b.parameter(f"norm{index}.{name}", (width,), init, trainable=name in ("scale", "bias"))
            for name, init in {
                "mean": "zeros",
                "variance": "ones",
                "scale": "ones",
                "bias": "zeros",
            }.items()
        ]
        h = b.relu(b.batch_norm(b.conv2d(h, filter, paddings=(1, 1)), *norm))
        h = b.pool2d(h, (2, 2), strides=(2, 2), pooling_type="max")
    return classify(b, b.flatten(h, stop_axis=3), x)


def encoder_layer(b: xpir.Builder, x: Value, name: str, heads: int = 4) -> Value:
    width = x.shape[-1]

    def split_heads(value: Value) -> Value:
        return b.transpose(b.reshape(value, (0, 0, heads, -1)), perm=(0, 2, 1, 3))

    def normalise(value: Value, which: str) -> Value:
        scale = b.parameter(f"{name}.{which}.scale", (width,), "ones")
        bias = b.parameter(f"{name}.{which}.bias", (width,), "zeros")
        return b.layer_norm(value, scale, bias, begin_norm_axis=2)

    query, key, value = (split_heads(b.linear(x, width)) for _ in range(3))
    attention = b.softmax(b.matmul(query, key, transpose_y=True) * (width // heads) ** -0.5)
    mixed = b.reshape(b.transpose(attention @ value, perm=(0, 2, 1, 3)), (0, 0, width))
    x = normalise(x + b.linear(mixed, width), "attention")
    return normalise(x + b.linear(b.gelu(b.linear(x, 4 * width)), width), "feedforward")


def encoder(layers: int, batch: int = 8) -> tuple[xpir.Program, Feeds]:
    """A transformer encoder of width 128, on sequences of 128 tokens."""
    b = xpir.Builder()
    h = x = b.input("x", [batch, 128, 128])
    for index in range(layers):
        with b.recompute():
            h = encoder_layer(b, h, f"layer{index}")
    return classify(b, b.mean(h, [1]), x)


def peak_of_one_run(program: xpir.Program, feeds: Feeds) -> int:
    """The bytes allocated during a run, at their highest. The weights are there before it."""
    executor = xpir.Executor(program)
    tracemalloc.start()
    executor.run(feeds)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main() -> None:
    args = harness.parser(__doc__).parse_args()
    harness.print_header("training step", "Paddle", "time", "peak memory")
    for name, (program, feeds) in {"CNN": cnn(), "4-layer encoder": encoder(4)}.items():
        with tempfile.TemporaryDirectory() as scratch:
            program.apply(TRAIN).save(model := Path(scratch, "model.json"))
            np.savez(inputs := Path(scratch, "inputs.npz"), **feeds)
            run = (model, "--inputs", inputs, "--runs", 8)
            paddle, ours = harness.measure(
                [harness.in_paddle(args, *run), harness.in_xpir(*run)], args.rounds
            )
        ratios = [f"{ours.run / paddle.run:.2f}x", f"{ours.memory / paddle.memory:.2f}x"]
        harness.print_row([name, f"{paddle.run * 1e3:.0f} ms", *ratios])

    harness.print_header("peak activations", "all kept", "recompute per layer")
    program, feeds = encoder(12)
    kept, recomputed = (
        peak_of_one_run(program.apply(passes), feeds)
        for passes in ("append-backward", "append-backward,recompute")
    )
    harness.print_row(["12-layer encoder", f"{kept / 2**20:.0f} MiB", f"{recomputed / kept:.2f}x"])


if __name__ == "__main__":
    main()
