"""Each formula, read from each format that has its op.

recorded.json holds what Paddle 2.6.2 computed on a CPU, or 3.3.1 or 1.8.5 for an op that 2.6
lacks: the outputs with their LoDs, and the gradients of `sin(first output).sum()`.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from one_op_files import Json, flat, legacy_program, run_json, run_legacy
from support import run_onnx

import xpir
from xpir.dialects import pd_op
from xpir.dialects.analysis.unsupported import unsupported_ops
from xpir.formats.program_desc import LegacyBlock, LegacyOp, LegacyProgram, Variable
from xpir.lowering.formulas.registry import all_formulas
from xpir.lowering.legacy.importer import translate
from xpir.lowering.pir.signatures import signatures_of

RECORDED = json.loads(Path(__file__).with_name("recorded.json").read_text("utf-8"))


def decoded(entry):
    if isinstance(entry, list):
        return [decoded(each) for each in entry]
    values = entry and np.array(entry["values"], entry["dtype"])
    return (values, np.array(entry["offsets"])) if entry and "offsets" in entry else values


def recorded_legacy_program(case):
    inputs = {slot: decoded(entry) for slot, entry in case["inputs"].items()}
    outputs = {slot: len(flat([entry])) for slot, entry in case["outputs"].items()}
    return legacy_program(
        case["legacy"], inputs, case["attributes"], outputs, case["differentiated"]
    )


def recorded_results(case):
    results = flat(decoded([*case["outputs"].values(), *case["gradients"]]))
    return [each[0] if isinstance(each, tuple) else each for each in results]


def assert_close(got, expected):
    for x, y in zip(got, expected, strict=True):
        x = np.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x
        np.testing.assert_allclose(x, y, rtol=1e-4, atol=1e-4, strict=True)


def cases(format):
    return [pytest.param(case, id=case[format]) for case in RECORDED if format in case]


@pytest.mark.parametrize("case", cases("legacy"))
def test_a_legacy_op_gives_paddles_values(case):
    program, feeds = recorded_legacy_program(case)
    assert_close(xpir.Executor(program).run(feeds), recorded_results(case))


def cases_of(*names):
    """The first for each legacy op."""
    return [next(case for case in cases("legacy") if case.id == name) for name in names]


@pytest.mark.parametrize(
    "case", [c for c in cases("legacy") if "offsets" in str(c.values[0]["outputs"])]
)
def test_an_output_has_paddles_lod(case):
    program, feeds = recorded_legacy_program(case)
    fetches = [op for op in program.module.ops if isinstance(op, pd_op.FetchOp)]
    outputs = enumerate(case["outputs"].values())
    expected = {col: entry["offsets"] for col, entry in outputs if "offsets" in entry}
    for col in expected:
        fetches[col].operands[0] = fetches[col].x.owner.offsets
        fetches[col].refresh_types()
    results = xpir.Executor(program).run(feeds)
    assert {col: results[col].tolist() for col in expected} == expected


@pytest.mark.parametrize("case", cases_of("rpn_target_assign", "deformable_psroi_pooling", "nce"))
def test_auto_cast_leaves_an_op_without_a_16_bit_kernel_alone(case):
    program, feeds = recorded_legacy_program(case)
    low = program.apply("auto-cast{level=O2 dtype=bfloat16 promote=false block=cos}")
    assert_close(xpir.Executor(low).run(feeds), recorded_results(case))


@pytest.mark.parametrize("case", cases_of("bipartite_match", "hash", "chunk_eval"))
def test_onnx_runtime_gives_paddles_values(case, tmp_path):
    program, feeds = recorded_legacy_program(case)
    assert_close(run_onnx(program, feeds, tmp_path), recorded_results(case))


@pytest.mark.parametrize("case", cases("json"))
def test_a_json_op_gives_paddles_values(case):
    file, name, attributes = Json(), case["json"], case["attributes"]
    inputs = decoded(list(case["inputs"].values()))
    operands, results = file.call(name, [*map(file.fed, inputs)], attributes)
    fetched = list(results.values())[: len(case["outputs"])]
    expected = decoded(list(case["outputs"].values()))
    if case["differentiated"] and signatures_of(f"pd_op.{name}_grad"):
        seed = {f"{next(iter(results))}_grad": file.op("1.cos", fetched[0])[0]}
        _, gradients = file.call(f"{name}_grad", operands | results | seed, attributes)
        for slot, own, given in zip(case["inputs"], operands, inputs, strict=True):
            if slot in case["differentiated"]:
                id = gradients[f"{own}_grad"]
                is_vector = isinstance(given, list)
                fetched += file.op("0.split", id, results=len(given)) if is_vector else [id]
        expected += decoded(case["gradients"])
    assert_close(file.run(fetched), expected)


def test_every_name_is_one_of_paddles():
    names = [f"pd_op.{name}" for formula in all_formulas() for name in formula.json_names]
    assert [n for n in names if not (signatures_of(n) or signatures_of(n + "_"))] == []


MANY = np.ones(20_000, np.float32)


@pytest.mark.parametrize(
    ("name", "operands", "attributes", "mean", "variance"),
    [
        ("exponential_", [MANY], {"lam": 2.0}, 0.5, 0.25),
        ("standard_gamma", [MANY * 0.5], {}, 0.5, 0.5),
        ("standard_gamma", [MANY * 7], {}, 7, 7),
        ("binomial", [MANY * 1000, MANY * 0.2], {}, 200, 160),
        ("binomial", [MANY * 2, MANY * 0.5], {}, 1, 0.5),
        ("binomial", [MANY * 9, MANY], {}, 9, 0),
        ("dirichlet", [MANY[:, None] * np.float32([1, 3])], {}, [0.25, 0.75], 3 / 80),
        ("random", [MANY], {"from": 2, "to": 5}, 3, 2 / 3),
        ("gumbel_softmax", [MANY[:, None] * np.log(np.float32([1, 3]))], {"hard": True},
         [0.25, 0.75], 3 / 16),
    ],
)  # fmt: skip
def test_draws_have_their_distribution(name, operands, attributes, mean, variance):
    (draws,) = run_json(name, *operands, **attributes)
    np.testing.assert_allclose(draws.mean(0), mean, rtol=0.04)
    np.testing.assert_allclose(draws.var(0), variance, rtol=0.08)


def test_an_op_in_place_changes_its_operand():
    file = Json()
    x = file.fed(np.zeros((2, 2), np.float32))
    file.call("fill_diagonal_", [x], {"value": 3.0})
    assert file.run([x])[0].tolist() == [[3, 0], [0, 3]]


def test_shuffling_moves_every_row():
    x = np.arange(12, dtype=np.float32).reshape(6, 2)
    out, places, seed = run_json("shuffle_batch", x, np.array([3]))
    assert (out[places] == x).all()
    assert (places != np.arange(6)).all()
    assert seed.tolist() == [3 * 16807]


def test_dropout_along_an_axis_drops_whole_rows():
    attributes = {"axis": [0], "dropout_implementation": "upscale_in_train"}
    (out,) = run_legacy("dropout_nd", "Out", attributes, X=np.ones((40, 2), np.float32))
    assert set(map(tuple, out.tolist())) == {(0, 0), (2, 2)}


def test_the_rows_of_a_sparse_gradient():
    dense = np.float32([[0, 0], [3, 0], [0, 0], [1, 2]])
    (merged,) = run_legacy("merge_selected_rows", "Out", {}, X=dense)
    (rows,) = run_legacy("get_tensor_from_selected_rows", "Out", {}, X=merged)
    assert rows.tolist() == [[3, 0], [1, 2]]


def test_data_norm_leaves_out_slots_without_shows():
    x, twos = np.float32([[0, 5, 1, 7], [3, 4, 0, 9]]), np.full(4, 2, np.float32)
    given = {"X": x, "BatchSize": twos, "BatchSum": twos, "BatchSquareSum": twos * 4}
    (y,) = run_legacy("data_norm", "Y", {"slot_dim": 2}, **given)
    assert y.tolist() == [[0, 0, 0, 3], [1, 1.5, 0, 0]]
    given = {"X": x, "Means": twos, "Scales": twos, "Y@GRAD": x}
    outputs = "X@GRAD BatchSize@GRAD BatchSum@GRAD BatchSquareSum@GRAD"
    gradient, *statistics = run_legacy("data_norm_grad", outputs, {"epsilon": 0.5}, **given)
    assert (gradient == x * 2).all()
    assert np.array(statistics).tolist() == [[2] * 4, [3, 9, 1, 16], [6, 14, 6, 75]]


X = np.float32([[1, 5], [4, 2]])
LOG_ODDS = 2 * (np.cos(np.arccos(0.5) + 0.25) - 0.1)
WINDOW = {"strides": [1, 1], "paddings": [0, 0], "dilations": [1, 1], "groups": 1}
WINDOW |= {"padding_algorithm": "EXPLICIT", "data_format": "NCHW"}


@pytest.mark.parametrize(
    ("name", "operands", "attributes", "expected"),
    [
        ("batch_fc", [X[None], X[None], X[:1]], {}, [[X @ X + X[0]]]),
        ("legacy_matmul", [X, X], {"transpose_x": True, "transpose_y": False, "alpha": 2.0},
         [2 * X.T @ X]),
        ("max_with_index", [X], {"dim": 1, "keepdim": False, "flatten": False}, [[5, 4], [1, 0]]),
        ("min_with_index", [X], {"dim": 0, "keepdim": True, "flatten": True}, [[[1]], [[0]]]),
        ("shape_broadcast", [np.array([3, 1]), np.array([2, 1, 4])], {}, [[2, 3, 4]]),
        ("legacy_reshape", [X, np.array([4])], {}, [X.ravel()]),
        ("view_shape", [X], {"dims": [4]}, [X.ravel()]),
        ("index_select_strided", [X], {"index": 1, "axis": 1}, [X[:, 1]]),
        ("lookup_table", [X, np.array([[1], [0]])], {"padding_idx": 0}, [[X[1], [0, 0]]]),
        ("copy_to", [X], {}, [X]),
        ("zeros", [], {"shape": [2], "dtype": "float32"}, [[0, 0]]),
        ("ones", [], {"shape": [2], "dtype": "float32"}, [[1, 1]]),
        ("zeros_like", [X], {"dtype": None}, [X * 0]),
        ("ones_like", [X], {"dtype": "int64"}, [X**0]),
        ("depthwise_conv2d_bias", [X[None, None], X[None, None], X[0, :1]], WINDOW, [[[[[47]]]]]),
        ("margin_cross_entropy", [np.float32([[0.5, 0]]), np.array([0])],
         {"margin2": 0.25, "margin3": 0.1, "scale": 2.0},
         [1 / (1 + np.exp([[-LOG_ODDS, LOG_ODDS]])), [[np.log1p(np.exp(-LOG_ODDS))]]]),
    ],
)  # fmt: skip
def test_ops_that_paddle_cannot_record_on_a_cpu(name, operands, attributes, expected):
    for got, want in zip(run_json(name, *operands, **attributes), expected, strict=True):
        assert got.shape == np.shape(want)
        np.testing.assert_allclose(got, want, rtol=1e-5)


def test_a_form_that_no_formula_covers_stays_opaque():
    file, label = Json(), np.array([0, 1])
    _, results = file.call("margin_cross_entropy", [*map(file.fed, (X, label))], {"nranks": 2})
    assert list(unsupported_ops(file.program(results.values()).module)) == [
        "pd_op.margin_cross_entropy"
    ]
    inputs = {"Logits": X, "Label": label}
    program, _ = legacy_program("margin_cross_entropy", inputs, {"nranks": 2}, ["Loss"])
    assert list(unsupported_ops(program.module)) == ["margin_cross_entropy"]


def test_the_gradients_of_an_array_are_cut_out_and_added():
    file = Json()
    (array,) = file.op("1.create_array", dtype="float32")
    for index in range(2):
        file.op("1.array_write_", array, file.fed(X[index]), file.fed(np.array([index])))
    (first,) = file.op("1.tensor_to_array", array, file.fed(X), axis=1, use_stack=True)
    (second,) = file.op("1.tensor_to_array", array, file.fed(X.ravel()), axis=0, use_stack=False)
    (total,) = file.op("1.add_n_array", *file.op("0.combine", first, second))
    stacked, _ = file.op("1.array_to_tensor", total, results=2, use_stack=True)
    assert file.run([stacked])[0].tolist() == (X.T + X).tolist()


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@pytest.mark.parametrize(
    ("name", "result", "curvature"),
    [
        ("acos", "x_grad", lambda x: -x / (1 - x * x) ** 1.5),
        ("silu", "x_grad", lambda x: sigmoid(x) * sigmoid(-x) * (2 + x * (1 - 2 * sigmoid(x)))),
        ("exp", "out_grad", np.ones_like),
    ],
)
def test_a_gradient_op_without_a_class_differentiates_its_forward_op(name, result, curvature):
    file, x = Json(), X / 10
    known, out = file.call(name, [file.fed(x)], {})
    g, h = file.fed(X), file.fed(X + 1)
    file.call(f"{name}_grad", known | out | {"out_grad": g}, {})
    given = known | out | {"grad_out": g, "grad_x_grad": h}
    _, gradients = file.call(f"{name}_double_grad", given, {})
    np.testing.assert_allclose(file.run([gradients[result]])[0], curvature(x) * X * (X + 1), 1e-5)


def test_a_metric_whose_state_keeps_a_lod_between_runs_stays_opaque():
    boxes = {"DetectRes": ["found"], "Label": ["true"]}
    state = {
        "HasState": ["has"],
        "PosCount": ["count"],
        "TruePos": ["hits"],
        "FalsePos": ["alarms"],
    }
    op = LegacyOp("detection_map", boxes | state, {"MAP": ["map"]}, {"class_num": 2})
    op.attribute_types = {"class_num": "INT"}
    variables = [Variable("map"), *(Variable(n, persistable=True) for (n,) in state.values())]
    for (name,) in boxes.values():
        variables.append(Variable(name, shape=(-1, 6), lod_level=1, need_check_feed=True))
    module = translate(LegacyProgram([LegacyBlock({v.name: v for v in variables}, [op])]), {})
    assert list(unsupported_ops(module)) == ["detection_map"]


def test_the_third_gradient_of_a_product_is_summed_where_it_broadcasts():
    x, y, g, hx, hy, a, b, c = (X[1] + k if k in (1, 4, 6) else X * k + 1 for k in range(8))
    got = run_json("multiply_triple_grad", x, y, g, hx, hy, a, b, c)
    expected = hy * c, (hx * c).sum(0), a * hy + hx * b, b * g + y * c, (a * g + x * c).sum(0)
    assert_close(got, expected)
