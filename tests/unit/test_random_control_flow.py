"""Random branches, loops and arrays that share their values in every way."""

import itertools
import os
import random

import numpy as np
import pytest
from gradient_cases import check
from support import run_onnx

import xpir

SEEDS = range(int(os.environ.get("XPIR_RANDOM_PROGRAMS", "8")))
PASSES = "canonicalize,cse,fold-constants,remove-identities,dce,simplify"
TENSOR = "tensor<2x3xf64>"
ARRAY = f"!pd_op.array<{TENSOR}>"


class Generator:
    """Its tensors have one type, so any may stand for any other. No array is empty."""

    def __init__(self, seed):
        self.random, self.names, self.lines = random.Random(seed), itertools.count(), []
        x, w = (self.op("data", f'name = "{n}", shape = [2, 3], dtype = f64') for n in "xw")
        self.counts = [self.op("full", f"shape = [1], value = {n}, dtype = i64") for n in range(3)]
        self.counts.append(self.op("data", 'name = "n", shape = [1], dtype = i64'))
        first = self.op("array_write_", self.op("create_array", "dtype = f64"), x, self.counts[0])
        half = self.op("full", "shape = [2, 3], value = 0.5, dtype = f64")
        scope = self.block({TENSOR: [x, w, half], ARRAY: [first]}, 8, 2)
        joined, _ = self.results(2, f"pd_op.array_to_tensor({scope[ARRAY][-1]})")
        total = self.op("sum", self.op("sin", joined), self.op("full_int_array", "value = [0]"))
        for value in (scope[TENSOR][-1], *self.random.sample(scope[TENSOR], 2)):
            total = self.op("add", total, self.op("cos", value))
        self.op("fetch", total, 'name = "loss", col = 0')
        self.op("fetch", self.random.choice(scope[TENSOR][2:]), 'name = "other", col = 1')

    def fresh(self, count):
        return [f"%v{next(self.names)}" for _ in range(count)]

    def results(self, count, text):
        names = self.fresh(count)
        self.lines.append(f"{', '.join(names)} = {text}")
        return names

    def op(self, name, *arguments):
        return self.results(1, f"pd_op.{name}({', '.join(arguments)})")[0]

    def block(self, outer, steps, depth):
        scope, pick = {type: list(values) for type, values in outer.items()}, self.random.choice
        for _ in range(steps):
            x, y, array = pick(scope[TENSOR][-3:]), pick(scope[TENSOR]), pick(scope[ARRAY])
            match self.random.randrange(7 if depth else 4):
                case 0:
                    scope[TENSOR].append(self.op(pick(["sin", "tanh", "assign"]), x))
                case 1:
                    scope[TENSOR].append(self.op(pick(["add", "multiply", "subtract"]), x, y))
                case 2:
                    place = pick([self.counts[0], self.op("array_length", array)])
                    scope[ARRAY].append(self.op("array_write_", array, x, place))
                case 3:
                    scope[TENSOR].append(self.op("array_read", array, self.counts[0]))
                case kind:
                    types = [pick([TENSOR, TENSOR, ARRAY]) for _ in range(pick([1, 2, 3]))]
                    region = self.branch if kind == 4 else self.loop
                    for type, value in zip(types, region(scope, types, depth - 1), strict=True):
                        scope[type].append(value)
        return scope

    def finish(self, scope, types, depth, *first):
        scope = self.block(scope, 3, depth)
        values = [*first, *(self.random.choice(scope[type][-4:]) for type in types)]
        self.lines.append(f"pd_op.yield({', '.join(values)})")

    def branch(self, scope, types, depth):
        cond = self.op("less_than", *self.random.sample(self.counts, 2))
        results = self.results(len(types), f"pd_op.if({cond}) then {{")
        for closing in ("} otherwise {", "}"):
            self.finish(scope, types, depth)
            self.lines.append(closing)
        return results

    def loop(self, scope, types, depth):
        zero, limit = self.counts[0], self.random.choice(self.counts)
        initial = [self.op("less_than", zero, limit), zero]
        initial += [self.random.choice(scope[type]) for type in types]
        _, *results = self.results(len(types) + 1, f"pd_op.while({', '.join(initial)}) body {{")
        index, *carried = self.fresh(len(types) + 1)
        pairs = list(zip(carried, types, strict=True))
        self.lines.append(f"^bb0({index}: tensor<1xi64>, {', '.join(map(': '.join, pairs))}):")
        inner = {key: scope[key] + [name for name, type in pairs if type == key] for key in scope}
        step = self.op("increment", index)
        self.finish(inner, types, depth, self.op("less_than", step, limit), step)
        self.lines.append("}")
        return results


def drawn(seed):
    rng = np.random.default_rng(seed)
    feeds = {"x": rng.uniform(-1, 1, (2, 3)), "w": rng.uniform(-1, 1, (2, 3)), "n": np.array([3])}
    return xpir.parse("\n".join(Generator(seed).lines)), feeds


@pytest.mark.parametrize("seed", SEEDS)
def test_passes_and_formats_keep_the_results(tmp_path, seed):
    program, feeds = drawn(seed)
    expected = xpir.Executor(program).run(feeds)
    for source, suffix in itertools.product(
        (program, program.apply(PASSES)), ("mlir", "json", "pdmodel")
    ):
        source.save(path := tmp_path / f"model.{suffix}")
        for ours, theirs in zip(xpir.Executor(xpir.load(path)).run(feeds), expected, strict=True):
            np.testing.assert_array_equal(ours, theirs, err_msg=suffix, strict=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_gradients_match_finite_differences(seed):
    check(*drawn(seed), ["x", "w"], np.random.default_rng(seed))


@pytest.mark.parametrize("seed", SEEDS)
def test_amp_takes_the_step_that_float32_takes(seed):
    _, feeds = drawn(seed)
    x, w = (feeds[name].astype("float32") for name in "xw")
    lines = Generator(seed).lines
    lines[1] = f'%v1 = pd_builtin.parameter(parameter_name = "w") : {TENSOR}'
    lines[-2:] = [
        f"%both = pd_op.multiply({lines[-3].split()[0]}, %v1)",
        'pd_op.fetch(%both, name = "loss", col = 0)',
    ]
    program = xpir.parse("\n".join(lines).replace("f64", "f32"), {"w": w})
    training = program.apply("append-backward,append-optimizer{kind=sgd lr=1}")

    def step(pipeline):
        executor = xpir.Executor(training.apply(pipeline))
        executor.run({"x": x, "n": feeds["n"]})
        return executor.parameters["w"].astype("float32") - w

    expected = step("")
    size = abs(expected).max()
    np.testing.assert_allclose(step("amp{level=O0 loss_scale=8}"), expected, atol=1e-5 * size)
    np.testing.assert_allclose(step("amp{level=O2 loss_scale=8}"), expected, atol=0.1 * size)


@pytest.mark.parametrize("seed", SEEDS)
def test_onnx_runtime_agrees(tmp_path, seed):
    program, feeds = drawn(seed)
    exported = run_onnx(program, feeds, tmp_path, opset=13 + seed % 11)
    for ours, theirs in zip(exported, xpir.Executor(program).run(feeds), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5, strict=True)
