"""Time and peak memory of inference, as ratios to Paddle's Executor in float32."""

from pathlib import Path

import harness

from xpir.formats.folder import find_program


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="model folders, each with inputs.npz")
    args = parser.parse_args()
    harness.print_header(
        "model", "Paddle", "float32", "O2 float16", "peak memory", "O2 peak memory", "first result"
    )
    for folder in args.models:
        model, inputs = find_program(folder), ("--inputs", folder / "inputs.npz")
        jobs = [
            harness.in_paddle(args, model, *inputs),
            harness.in_xpir(model, *inputs),
            harness.in_xpir(model, *inputs, "--passes", "auto-cast{level=O2 dtype=float16}"),
        ]
        paddle, wide, low = harness.measure(jobs, args.rounds)
        ratios = [
            *(cost.run / paddle.run for cost in (wide, low)),
            *(cost.memory / paddle.memory for cost in (wide, low)),
            wide.start / paddle.start,
        ]
        baseline = (
            f"{paddle.run * 1e3:.1f} ms, {paddle.memory / 2**20:.0f} MiB, {paddle.start:.1f} s"
        )
        harness.print_row([folder.name, baseline, *(f"{ratio:.2f}x" for ratio in ratios)])


if __name__ == "__main__":
    main()
