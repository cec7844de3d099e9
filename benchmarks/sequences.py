"""Time of a model on variable-length sequences of words, as a ratio to Paddle 2.6's Executor."""

import tempfile
from pathlib import Path

import harness
import numpy as np

import xpir
from xpir.formats.folder import find_program

BATCHES = ((64, 100), (640, 100), (64, 1000))
"""The number of sequences, and their mean length."""
VOCABULARY = 1000


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("model", type=Path, help="a legacy model whose one input is word ids")
    args = parser.parse_args()
    model, rng = find_program(args.model), np.random.default_rng(0)
    words, offsets = xpir.load(model).input_names
    harness.print_header("sequences", "mean length", "Paddle", "xpir", "ratio", "xpir per word")
    for count, mean in BATCHES:
        ends = rng.integers(mean * 4 // 5, mean * 6 // 5, count, endpoint=True).cumsum()
        feeds = {words: rng.integers(VOCABULARY, size=(ends[-1], 1)), offsets: np.append(0, ends)}
        with tempfile.NamedTemporaryFile(suffix=".npz") as file:
            np.savez(file.name, **feeds)
            inputs = ("--inputs", file.name)
            jobs = [harness.in_paddle(args, model, *inputs), harness.in_xpir(model, *inputs)]
            paddle, ours = (cost.run for cost in harness.measure(jobs, args.rounds))
        times = (f"{seconds * 1e3:.1f} ms" for seconds in (paddle, ours))
        per_word = f"{ours / ends[-1] * 1e6:.2f} µs"
        harness.print_row([count, mean, *times, f"{ours / paddle:.2f}x", per_word])


if __name__ == "__main__":
    main()
