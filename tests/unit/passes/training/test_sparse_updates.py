"""Adam on a sparse embedding's gradient, against a row-by-row account of Paddle's kernel."""

import numpy as np
import pytest

import xpir

TABLE = np.linspace(-1, 1, 10, dtype=np.float32).reshape(5, 2)
IDS = np.int64([[0, 3, 3], [1, 0, 4], [3, 2, 1], [4, 4, 0]])
GRADIENTS = np.random.default_rng(0).normal(size=(4, 3, 2)).astype(np.float32)
GRADIENTS[1, 1] = 0  # row 0 is named, and so moves on, though its gradient is zero
RATE, BETAS = 0.1, np.float64([0.9, 0.999])
STATE = {
    "w": TABLE,
    "m1": np.zeros_like(TABLE),
    "m2": np.zeros_like(TABLE),
    "p1": np.float32(BETAS[:1]),
    "p2": np.float32(BETAS[1:]),
    "rate": np.float32([RATE]),
}


def expected(sparse, lazy, decay=0.0):
    table, mean, square = TABLE.astype(np.float64), *np.zeros((2, *TABLE.shape))
    for step, (ids, rows) in enumerate(zip(IDS, GRADIENTS, strict=True), 1):
        np.add.at(gradient := np.zeros_like(table), ids, rows)
        first, second = 1 - BETAS ** (step + sparse)
        table *= 1 - RATE * decay
        for row in set(ids) if sparse and lazy else range(len(table)):
            mean[row] += (gradient[row] - mean[row]) * (1 - BETAS[0])
            square[row] += (gradient[row] ** 2 - square[row]) * (1 - BETAS[1])
            table[row] -= RATE * mean[row] / first / (np.sqrt(square[row] / second) + 1e-8)
    return table


def trained(program):
    executor = xpir.Executor(program)
    for ids, rows in zip(IDS, GRADIENTS, strict=True):
        executor.run({"ids": ids, "g": rows})
    return executor.parameters["w"]


def legacy_text(sparse, lazy):
    def variable(name, shape, dtype="FP32", flag=""):
        tensor = f"lod_tensor {{ tensor {{ data_type: {dtype} dims: {list(shape)} }} }}"
        return f'vars {{ name: "{name}" type {{ type: LOD_TENSOR {tensor} }} {flag} }}'

    def op(type, inputs, outputs, flag, value):
        slots = [
            f'{side} {{ parameter: "{slot}" arguments: "{name}" }}'
            for side, names in (("inputs", inputs), ("outputs", outputs))
            for slot, name in names.items()
        ]
        attribute = f'attrs {{ name: "{flag}" type: BOOLEAN b: {str(value).lower()} }}'
        return f'ops {{ type: "{type}" {" ".join(slots)} {attribute} }}'

    lookup = {"W": "w", "Ids": "ids"}
    state = {"Param": "w", "Moment1": "m1", "Moment2": "m2", "Beta1Pow": "p1", "Beta2Pow": "p2"}
    read, written = {"Grad": "dw", "LearningRate": "rate"}, {f"{k}Out": v for k, v in state.items()}
    lines = [
        *(variable(name, array.shape, flag="persistable: true") for name, array in STATE.items()),
        variable("ids", [3], "INT64", "need_check_feed: true"),
        variable("g", [3, 2], flag="need_check_feed: true"),
        variable("y", [3, 2]),
        'vars { name: "dw" type { type: SELECTED_ROWS } }' if sparse else variable("dw", [5, 2]),
        op("lookup_table_v2", lookup, {"Out": "y"}, "is_sparse", sparse),
        op(
            "lookup_table_v2_grad",
            lookup | {"Out@GRAD": "g"},
            {"W@GRAD": "dw"},
            "is_sparse",
            sparse,
        ),
        op("adam", state | read, written, "lazy_mode", lazy),
    ]
    return "blocks { " + "\n".join(lines) + " }"


@pytest.mark.parametrize("suffix", [".mlir", ".json", ".pdmodel"])
@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("sparse", [False, True])
def test_a_legacy_step_is_paddles_and_stays_so_when_saved(sparse, lazy, suffix, tmp_path):
    (tmp_path / "model.pbtxt").write_text(legacy_text(sparse, lazy))
    program = xpir.Program(xpir.load(tmp_path / "model.pbtxt").module, STATE)
    np.testing.assert_allclose(trained(program), expected(sparse, lazy), atol=1e-5)
    program.save(saved := tmp_path / f"saved{suffix}")
    np.testing.assert_allclose(trained(xpir.load(saved)), expected(sparse, lazy), atol=1e-5)


@pytest.mark.parametrize("sparse", [False, True])
def test_lazy_mode_in_text_still_decays_every_row(sparse):
    reads = "\n".join(
        f'%{name} = pd_builtin.parameter(parameter_name = "{name}") : '
        f"tensor<{'x'.join(map(str, array.shape))}xf32>"
        for name, array in STATE.items()
    )
    stores = "\n".join(
        f'pd_builtin.set_parameter(%new_{name}, parameter_name = "{name}")' for name in [*STATE][:5]
    )
    text = f"""{reads}
    %ids = pd_op.data(name = "ids", shape = [3], dtype = i64)
    %g = pd_op.data(name = "g", shape = [3, 2])
    %y = pd_op.embedding(%ids, %w, sparse = {str(sparse).lower()})
    %dw = pd_op.embedding_grad(%ids, %w, %g)
    %b1 = pd_op.full(shape = [1], value = 0.9)
    %b2 = pd_op.full(shape = [1], value = 0.999)
    %epsilon = pd_op.full(shape = [1], value = 1.0e-8)
    %new_w, %new_m1, %new_m2, %most, %new_p1, %new_p2, %master = pd_op.adamw_(
      %w, %dw, %rate, %m1, %m2, %p1, %p2, %b1, %b2, %epsilon,
      lazy_mode = true, with_decay = true, coeff = 0.5)
    {stores}"""
    got = trained(xpir.parse(text, STATE))
    np.testing.assert_allclose(got, expected(sparse, True, decay=0.5), atol=1e-5)
