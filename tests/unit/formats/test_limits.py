"""A model file is untrusted: what it states is checked before it is acted on."""

import struct
import subprocess
import sys
import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest
from support import ROOT, run, run_op

import xpir
from xpir.dialects import pd_op
from xpir.dialects.core.limits import MAX_FILE_BYTES, MAX_NESTING, MAX_OPS
from xpir.formats import proto, weights

X = '%x = pd_op.data(name = "x", shape = [-1])\n'
AXIS = "%axis = pd_op.full(shape = [], value = 0, dtype = i32)\n"
ALIASES = '#a0 = "text"\n' + "".join(f"#a{n + 1} = [#a{n}, #a{n}]\n" for n in range(40))


@contextmanager
def refused_unallocated(message):
    tracemalloc.start()
    try:
        with pytest.raises(xpir.XpirError, match=message):
            yield
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("text", "what"),
    [
        ("%a = pd_op.full(shape = [1000000, 1000000], value = 0)", "elements"),
        ("%a = pd_op.full(shape = [0, 4611686018427387904], value = 0)", "elements"),
        (f"%a = pd_op.full(shape = {[1] * 33}, value = 0)", "axes"),
        ('%a = pd_builtin.parameter(parameter_name = "a") : tensor<99999999999xf32>', "elements"),
        (
            "%a = pd_op.full(shape = [1000], value = 0)\n"
            "%n = pd_op.full_int_array(value = [2000000000])\n%b = pd_op.tile(%a, %n)",
            "elements",
        ),
        (X + AXIS + "%a = pd_op.split_with_num(%x, %axis, num = 2000000000)", "tensors"),
        (X + "%a = pd_op.unstack(%x, num = 2000000000)", "tensors"),
        ("%a = pd_op.full(shape = [2000000000], value = 0)\n%b = pd_op.unbind(%a)", "tensors"),
        (
            X + "%n = pd_op.full(shape = [2000000000], value = 1, dtype = i64)\n"
            "%a = pd_op.reshape(%x, %n)",
            "numbers",
        ),
        ("builtin.module attributes {a = dense<0> : tensor<2000000000xi8>} {}", "elements"),
        ("builtin.module attributes {a = 1 : i16000000000} {}", "bits"),
        (ALIASES, "characters"),
    ],
)
def test_a_few_characters_cannot_ask_for_gigabytes(text, what):
    with refused_unallocated(f"more than [0-9,]+ {what}"):
        xpir.parse(text)


def test_a_large_constant_is_not_made_before_it_is_needed():
    text = """
    %no = pd_op.full(shape = [], value = 0, dtype = i1)
    %y = pd_op.if(%no) then {
      %large = pd_op.full(shape = [100000000], value = 1)
      %mean = pd_op.mean_all(%large)
      pd_op.yield(%mean)
    } otherwise {
      %two = pd_op.full(shape = [], value = 2)
      pd_op.yield(%two)
    }
    pd_op.fetch(%y, name = "y", col = 0)
    """
    tracemalloc.start()
    (y,), peak = run(text, passes="fold-constants"), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert y == 2
    assert peak < 50e6


def test_weights_that_claim_to_be_larger_than_their_file(tmp_path):
    header = proto.message_class("TensorDesc")(data_type=5, dims=[2**30]).SerializeToString()
    (path := tmp_path / "w").write_bytes(struct.pack("<IQII", 0, 0, 0, len(header)) + header)
    with refused_unallocated("cut short"):
        list(weights.read_tensors(path))


@pytest.mark.parametrize(
    ("suffix", "start", "op", "end"),
    [
        (".mlir", b"", b"pd_op.create_array()\n", b""),
        (".json", b'{"base_code": {}, "ops": [', b'{"O": []},', b"{}]}"),
        (".pbtxt", b"blocks {", b"ops {}\n", b"}"),
        (".pdmodel", b"\n\xc2\x84\x3d", b"\x22\x00", b""),
    ],
)
def test_too_many_ops(tmp_path, suffix, start, op, end):
    (path := tmp_path / f"model{suffix}").write_bytes(start + op * (MAX_OPS + 1) + end)
    with pytest.raises(xpir.XpirError, match="more than 500,000 ops"):
        xpir.load(path)


def test_too_large_a_file(tmp_path):
    with (tmp_path / "model.mlir").open("wb") as file:
        file.write(b"// " * 2000)
        file.truncate(MAX_FILE_BYTES + 1)  # sparse
    with refused_unallocated("bytes, which is xpir's limit"):
        xpir.load(tmp_path)


def nested(depth):
    lines = ['%c = pd_op.data(name = "c", shape = [], dtype = i1)']
    lines += ['%x = pd_op.data(name = "x", shape = [2])']
    lines += [f"%y{n} = pd_op.if(%c) then {{" for n in range(depth)]
    lines += [f"%y{depth} = pd_op.abs(%x)"]
    lines += [f"pd_op.yield(%y{n}) }} otherwise {{ pd_op.yield(%x) }}" for n in range(depth, 0, -1)]
    return "\n".join([*lines, 'pd_op.fetch(%y0, name = "y", col = 0)'])


@pytest.mark.parametrize("suffix", [".mlir", ".json", ".pdmodel"])
def test_the_deepest_nesting_works(tmp_path, suffix):
    xpir.parse(nested(MAX_NESTING)).apply("cse,canonicalize").save(tmp_path / f"model{suffix}")
    feeds = {"c": np.array(True), "x": np.float32([-1, 2])}
    assert xpir.Executor(xpir.load(tmp_path)).run(feeds)[0].tolist() == [1, 2]


@pytest.mark.parametrize(
    "text",
    [
        nested(MAX_NESTING + 1),
        "builtin.module {" * 10_000,
        "%a = pd_op.full(shape = " + "[" * 10_000,
        '{"base_code": ' + "[" * 100_000,
    ],
    ids=["branches", "modules", "lists", "json"],
)
def test_deeper_nesting_is_refused(text):
    with pytest.raises(xpir.XpirError, match=r"nested|recursion depth"):
        xpir.parse(text)


def test_a_string_that_never_ends():
    with pytest.raises(xpir.XpirError, match=r":1:24: .* closing string"):
        xpir.parse('%x = pd_op.data(name = "' + "x" * 1000)


def test_a_size_that_is_reached_by_countless_paths():
    lines = [X, AXIS, *(f"%v{n} = pd_op.full_int_array(value = [{n}])" for n in (0, 1))]
    for n in range(1, 6):
        lines += [
            f"%all{n} = pd_builtin.combine({', '.join([f'%v{n}'] * 60)})",
            f"%row{n} = pd_op.concat(%all{n}, %axis)",
            f"%v{n + 1} = pd_op.slice(%row{n}, %v0, %v1, axes = [0])",
        ]
    lines += ["%y = pd_op.reshape(%x, %v6)", 'pd_op.fetch(%y, name = "y", col = 0)']
    assert run("\n".join(lines), x=np.float32([7]))[0].tolist() == [7]


@pytest.mark.parametrize("op", ["trace", "diagonal", "diag"])
def test_the_offset_that_numpy_cannot_negate(op):
    with pytest.raises(xpir.XpirError, match="'offset' is out of range"):
        xpir.parse(
            f"%x = pd_op.full(shape = [2, 2], value = 1) pd_op.{op}(%x, offset = {-(2**31)})"
        )


def test_the_bin_that_numpy_cannot_count_to():
    with pytest.raises(xpir.XpirError, match=r"pd_op\.bincount: .* elements"):
        run_op(pd_op.BincountOp, np.int64([0, 2**63 - 1]), minlength=0)


def test_a_legacy_block_that_holds_itself():
    branch = """ops {
        type: "conditional_block" inputs { parameter: "Cond" arguments: "c" }
        attrs { name: "sub_block" type: BLOCK block_idx: 1 }
        attrs { name: "is_scalar_condition" type: BOOLEAN b: true } }"""
    type = "type { lod_tensor { tensor { data_type: BOOL dims: 1 } } }"
    feed = f'vars {{ name: "c" need_check_feed: true {type} }}'
    with pytest.raises(xpir.XpirError, match="nested more than 60 deep"):
        xpir.parse(f"blocks {{ {feed} {branch} }} blocks {{ {branch} }}")


def test_an_endless_loop_can_be_bounded():
    program = xpir.parse("""
    %yes = pd_op.full(shape = [], value = 1, dtype = i1)
    %end = pd_op.while(%yes, %yes) body {
    ^bb0(%again: tensor<i1>):
      pd_op.yield(%again, %again)
    }
    pd_op.fetch(%end, name = "end", col = 0)
    """)
    with pytest.raises(xpir.XpirError, match=r"pd_op\.while .* 100 iterations"):
        xpir.Executor(program, max_iterations=100).run()


@pytest.mark.parametrize("name", ["../private/w", "{}/private/w", "link", "linked_folder/w", "w\0"])
def test_a_parameter_is_never_read_from_outside_the_folder(tmp_path, name):
    for folder in ("private", "net"):
        (tmp_path / folder).mkdir()
    with (tmp_path / "private/w").open("wb") as file:
        weights.write_tensors(file, [np.float32([7])])
    (tmp_path / "net/link").symlink_to("../private/w")
    (tmp_path / "net/linked_folder").symlink_to("../private")
    b = xpir.Builder()
    b.output("y", b.abs(b.parameter(name.format(tmp_path), np.float32([1]))))
    b.program().save(tmp_path / "net/model.json")
    (tmp_path / "net/model.pdiparams").unlink()
    with pytest.raises(xpir.XpirError, match="outside the model's folder"):
        xpir.Executor(xpir.load(tmp_path / "net"))


@pytest.mark.skipif(sys.platform == "win32", reason="it needs resource limits")
def test_a_share_of_the_fuzzing():
    command = [sys.executable, ROOT / "tests/fuzzing.py", "--count", "1100"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert all("refused" in line and "worked" in line for line in done.stdout.splitlines())
