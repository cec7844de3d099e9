"""ONNX Runtime gives the transformer ops' results, by their parts and by opset 23's operators."""

import numpy as np
import onnx
import onnxruntime
import pytest
from transformer_cases import CASES, Case

import xpir
from xpir.lowering.onnx.graph import OPSETS


def run(program, feeds, path, opset):
    program.save(path, opset=opset)
    session = onnxruntime.InferenceSession(path)
    return session.run(None, {each.name: feeds[each.name] for each in session.get_inputs()})[0]


def operators(path):
    return {node.op_type for node in onnx.load(path).graph.node}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_results(case, tmp_path):
    has_operator = case.name == "flash_attn" or "rms_norm" in case.name
    opset, dynamic = (23, (0,)) if has_operator else (17, (0, 1))
    out = run(*case.program(dynamic=dynamic), tmp_path / "m.onnx", opset)
    np.testing.assert_allclose(out, case.expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "operator"), [("flash_attn", "Attention"), ("rms_norm", "RMSNormalization")]
)
def test_float16_operators(name, operator, tmp_path):
    case, path = next(case for case in CASES if case.name == name), tmp_path / "m.onnx"
    np.testing.assert_allclose(run(*case.program("float16"), path, 23), case.expected, atol=0.01)
    assert operator in operators(path)


@pytest.mark.parametrize("case", [case for case in CASES if "sin" in case.fields])
def test_rotary_embedding_with_constant_tables(case, tmp_path):
    b, fields, path = xpir.Builder(), dict(case.fields), tmp_path / "m.onnx"
    fields |= {name: b.constant(fields[name]) for name in ("sin", "cos")}
    fields["q"] = b.input("q", [-1, -1, 2, 4])
    fields["position_ids"] = b.input("position_ids", [-1, -1], "int64")
    b.output("out", b.op(case.name, **fields)[0])
    np.testing.assert_allclose(run(b.program(), case.fields, path, 23), case.expected, atol=1e-5)
    assert "RotaryEmbedding" in operators(path)


@pytest.mark.parametrize("opset", OPSETS)
def test_top_p_without_a_seed_draws_at_every_opset(opset, tmp_path):
    x = np.tile(np.float32([0.3, 0.2, 0.5]), (2000, 1))
    case = Case("top_p_sampling", x, {"x": x, "ps": np.full(2000, 0.8, "float32")})
    drawn = run(*case.program(), tmp_path / "m.onnx", opset)
    np.testing.assert_allclose((drawn == x).mean(0), [3 / 8, 0, 5 / 8], atol=0.06)
