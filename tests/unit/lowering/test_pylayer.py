"""A pylayer runs forward, and nothing differentiates it, as its gradient is not in the file."""

import json

import numpy as np
import pytest

import xpir

WEIGHTS = {"w": np.float32([2, -3])}
FORWARD = {"relu": [2, 0], "sign": [1, -1]}


def from_json(tmp_path, forward):
    """Wraps the one op of a saved program in a pylayer, as Paddle 3 writes it."""
    b = xpir.Builder()
    b.output("y", b.mean(b.op(forward, b.parameter("w", WEIGHTS["w"]))[0], []))
    b.program().save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    ops = document["program"]["regions"][0]["blocks"][0]["ops"]
    [place] = [index for index, op in enumerate(ops) if op["#"] == f"1.{forward}"]
    inner = ops[place] | {"O": [ops[place]["O"][0] | {"%": 99}]}
    block = {
        "#": "block_1",
        "args": [],
        "ops": [inner, {"#": "2.yield", "I": [{"%": 99}], "O": []}],
    }
    ops[place] = ops[place] | {"#": "1.pylayer", "I": [], "regions": [{"blocks": [block]}]}
    path.write_text(json.dumps(document))
    return xpir.load(path)


def from_legacy(tmp_path, forward):
    tensor = "type { type: LOD_TENSOR lod_tensor { tensor { data_type: FP32 dims: 2 } } }"
    (path := tmp_path / "model.pbtxt").write_text(f"""
    blocks {{
      vars {{ name: "w" {tensor} persistable: true }} vars {{ name: "h" {tensor} }}
      vars {{ name: "y" {tensor} }}
      ops {{
        type: "pylayer" attrs {{ name: "blocks" type: BLOCKS blocks_idx: 1 }}
        inputs {{ parameter: "Input" arguments: "w" }} outputs {{ parameter: "Out" arguments: "h" }}
      }}
      ops {{
        type: "mean"
        inputs {{ parameter: "X" arguments: "h" }} outputs {{ parameter: "Out" arguments: "y" }}
      }}
      ops {{
        type: "fetch" attrs {{ name: "col" type: INT i: 0 }}
        inputs {{ parameter: "X" arguments: "y" }} outputs {{ parameter: "Out" arguments: "fetch" }}
      }}
    }}
    blocks {{
      idx: 1 vars {{ name: "inner" {tensor} stop_gradient: true }}
      ops {{
        type: "{forward}"
        inputs {{ parameter: "X" arguments: "w" }} outputs {{ parameter: "Out" arguments: "inner" }}
      }}
      ops {{
        type: "assign"
        inputs {{ parameter: "X" arguments: "inner" }} outputs {{ parameter: "Out" arguments: "h" }}
      }}
    }}""")
    return xpir.Program(xpir.load(path).module, WEIGHTS)


@pytest.mark.parametrize("suffix", [".mlir", ".json", ".pdmodel"])
@pytest.mark.parametrize("forward", FORWARD)
@pytest.mark.parametrize("read", [from_json, from_legacy])
def test_the_refusal_survives_passes_and_saving(read, forward, suffix, tmp_path):
    program = read(tmp_path, forward)
    program.apply("canonicalize,fold-constants,cse,dce,decompose,auto-cast").save(
        saved := tmp_path / f"s{suffix}"
    )
    for each in (program, xpir.load(saved)):
        assert xpir.Executor(each).run({})[0] == np.mean(FORWARD[forward])
        with pytest.raises(xpir.XpirError, match="pylayer, whose gradient is not in the file"):
            each.apply("append-backward")


def test_one_that_no_weight_feeds_is_no_obstacle():
    text = """
    %x = pd_op.data(name = "x", shape = [2]) {stop_gradient}
    %h = pd_op.assign(%x) {custom_gradient}
    %w = pd_builtin.parameter(parameter_name = "w") : tensor<2xf32>
    %loss = pd_op.dot(%h, %w)
    pd_op.fetch(%loss, name = "loss", col = 0)
    """
    program = xpir.parse(text, WEIGHTS).apply("append-backward{wrt=w}")
    assert xpir.Executor(program).run({"x": np.float32([5, 7])})[1].tolist() == [5, 7]
