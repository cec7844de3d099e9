"""cuDNN's LSTM, which Paddle had before `rnn`."""

import math
from typing import Any

from xpir.dialects.core.expression import Expr
from xpir.lowering.formulas.registry import formula, refuse_unless


def _unpacked(flat: Expr, features: int, size: int, layers: int, directions: int) -> list[Expr]:
    """cuDNN keeps the weights end to end, in the order in which `rnn` lists them."""
    refuse_unless(features > 0, "its input must state its number of features")
    widths = [features] * directions + [size * directions] * (directions * (layers - 1))
    shapes = [[4 * size, n] for width in widths for n in (width, size)]
    shapes += [[4 * size]] * len(shapes)
    parts = flat.split([math.prod(shape) for shape in shapes], 0)
    return [part.reshape_to(shape) for part, shape in zip(parts, shapes, strict=True)]


@formula("cudnn_lstm")
def cudnn_lstm(
    x: Expr,
    h0: Expr,
    c0: Expr,
    flat: Expr | None,
    weights: list[Expr] | None,
    lengths: Expr | None,
    *,
    hidden_size: int = 100,
    num_layers: int = 1,
    is_bidirec: bool = False,
    dropout_prob: float = 0,
    is_test: bool = False,
    seed: int = 0,
) -> tuple[Expr, ...]:
    if flat and not weights:
        weights = _unpacked(flat.ravel(), x.shape[2], hidden_size, num_layers, 1 + is_bidirec)
    refuse_unless(weights, "it has no weights")
    settings: dict[str, Any] = {"hidden_size": hidden_size, "num_layers": num_layers}
    settings |= {"is_bidirec": is_bidirec, "dropout_prob": dropout_prob, "is_test": is_test}
    settings |= {"mode": "LSTM", "input_size": x.shape[2], "seed": max(seed, 0)}
    out, scratch, state, reserve = x.ops.op("rnn", x, [h0, c0], weights, lengths, **settings)
    return out, *state, reserve, scratch
