"""Small networks for the tests of training."""

import numpy as np

import xpir

KINDS = ["sgd", "momentum", "adam", "adamw", "adadelta"]


def mlp():
    """It has a batch norm, so weights of both types at O2, and state beside the optimizer's."""
    b = xpir.Builder()
    h = b.linear(b.input("x", [8, 4]), 6)
    mean = b.parameter("mean", np.zeros(6, "float32"), trainable=False)
    variance = b.parameter("variance", np.ones(6, "float32"), trainable=False)
    gain = b.parameter("gain", np.ones(6, "float32"))
    h = b.op("batch_norm", h, mean, variance, gain)[0]
    error = b.linear(b.tanh(h), 1) - b.input("y", [8, 1])
    b.output("loss", b.mean(error * error, []))
    return b.program()


def batch(seed):
    x = np.random.default_rng(seed).standard_normal((8, 4), "float32")
    return {"x": x, "y": x[:, :1] - x[:, 1:2]}


def trainer(kind, options="", then=""):
    return mlp().apply(f"append-backward,append-optimizer{{kind={kind} {options}}}", then)


def encoder(layers, tokens=8, width=8, dropout=0.0):
    """A transformer encoder with a region to recompute for each layer."""
    b = xpir.Builder()
    x = b.input("x", [2, tokens, width])

    def drop(value):
        return b.op("dropout", value, p=dropout, mode="upscale_in_train")[0] if dropout else value

    for layer in range(layers):
        with b.name_scope(f"layer_{layer}"), b.recompute():
            q, k, v = (b.linear(x, width) for _ in range(3))
            weights = drop(b.softmax(b.matmul(q, k, transpose_y=True) * width**-0.5))
            x = b.layer_norm(x + b.linear(weights @ v, width), begin_norm_axis=2)
            hidden = drop(b.gelu(b.linear(x, 4 * width)))
            x = b.layer_norm(x + b.linear(hidden, width), begin_norm_axis=2)
    b.output("loss", b.mean(b.tanh(b.linear(x, 1)), []))
    feeds = {"x": np.random.default_rng(0).standard_normal((2, tokens, width), "float32")}
    return b.program(), feeds
