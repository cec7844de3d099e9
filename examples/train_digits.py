"""Trains a small CNN on scikit-learn's digits in float32 and in three kinds of mixed precision.

pip install '.[examples]'
python examples/train_digits.py --plot losses.png
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from tqdm import trange

import xpir
from xpir.builder import Value

OPTIMIZER = "append-backward,append-optimizer{kind=adam lr=0.003}"
PRECISIONS = {
    "float32": "",
    "O1 float16": "amp{level=O1 dtype=float16}",
    "O2 float16": "amp{level=O2 dtype=float16}",
    "O2 bfloat16": "amp{level=O2 dtype=bfloat16}",
}
Data = dict[str, np.ndarray]


def network(b: xpir.Builder) -> Value:
    h = b.input("image", [-1, 1, 8, 8])
    for index, width in enumerate((8, 16)):
        with b.name_scope(f"block{index}"):
            filter = b.parameter(f"conv{index}.w_0", (width, h.shape[1], 3, 3), "kaiming")
            h = b.relu(b.conv2d(h, filter, paddings=(1, 1)))
    with b.name_scope("head"):
        h = b.pool2d(h, (2, 2), strides=(2, 2), pooling_type="max")
        return b.linear(b.flatten(h, stop_axis=3), 10)


def loss_program() -> xpir.Program:
    b = xpir.Builder()
    _, losses = b.op("cross_entropy_with_softmax", network(b), b.input("label", [-1, 1], "int64"))
    b.output("loss", b.mean(losses, []))
    return b.program()


def classifier(trained: dict[str, np.ndarray]) -> xpir.Program:
    b = xpir.Builder()
    b.output("probabilities", b.softmax(network(b)))
    program = b.program()
    return xpir.Program(
        program.module, {name: trained[name].astype("float32") for name in program.parameters}
    )


def split_digits() -> tuple[Data, Data]:
    digits = load_digits()
    data = {
        "image": (digits.images[:, None] / 16).astype("float32"),
        "label": digits.target[:, None].astype("int64"),
    }
    order = np.random.default_rng(0).permutation(len(digits.target))
    return take(data, order[500:]), take(data, order[:500])


def take(data: Data, rows: np.ndarray) -> Data:
    return {name: array[rows] for name, array in data.items()}


def train(name: str, data: Data, steps: int) -> tuple[xpir.Program, list[float]]:
    executor = xpir.Executor(loss_program().apply(OPTIMIZER, PRECISIONS[name]))
    rng, losses = np.random.default_rng(1), []
    for _ in (bar := trange(steps, desc=f"{name:<12}")):
        (loss,) = executor.run(take(data, rng.integers(0, len(data["label"]), 64)))
        losses.append(float(loss))
        bar.set_postfix(loss=f"{losses[-1]:.3f}", refresh=False)
    return classifier(executor.parameters), losses


def accuracy(program: xpir.Program, data: Data) -> float:
    (probabilities,) = xpir.Executor(program).run({"image": data["image"]})
    return float(np.mean(probabilities.argmax(1) == data["label"][:, 0]))


def underflow(trained: xpir.Program, data: Data, scale: float) -> float:
    """The share of the images' gradients that float16 flushes to zero, with the loss so scaled."""
    program = xpir.Program(loss_program().module, trained.parameters)
    exact, low = (
        xpir.Function(program.apply(passes), wrt=["image"]).vjp(data)[1](scale)["image"]
        for passes in ("", "auto-cast{level=O1 dtype=float16}")
    )
    return float(np.mean(low[exact != 0] == 0))


def plot(curves: dict[str, list[float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots(
        subplot_kw={"xlabel": "step", "ylabel": "loss, mean of 20 steps", "yscale": "log"}
    )
    for (name, losses), style in zip(curves.items(), ("-", "--", "-.", ":"), strict=True):
        axes.plot(np.convolve(losses, np.ones(20) / 20, "valid"), style, label=name)
    axes.legend()
    figure.savefig(path, dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument(
        "--plot", type=Path, default=Path("losses.png"), help="where the loss plot goes"
    )
    parser.add_argument(
        "--save", type=Path, metavar="FOLDER", help="save the float32 model, with a few inputs"
    )
    args = parser.parse_args()

    training, held_out = split_digits()
    runs = {name: train(name, training, args.steps) for name in PRECISIONS}
    for name, (program, _) in runs.items():
        print(f"{name:<12} {accuracy(program, held_out):.1%} of the held-out digits are right")
    trained = runs["float32"][0]
    for scale in (1.0, 32768.0):
        share = underflow(trained, training, scale)
        print(
            f"loss scale {scale:>5.0f}: {share:.1%} of the input's gradients underflow in float16"
        )
    plot({name: losses for name, (_, losses) in runs.items()}, args.plot)
    if args.save:
        args.save.mkdir(parents=True, exist_ok=True)
        trained.save(args.save / "model.json")
        np.savez_compressed(args.save / "inputs.npz", image=held_out["image"][:16])


if __name__ == "__main__":
    main()
