"""Files hold linear algebra and complex literals as their release of Paddle computed them."""

import json

import numpy as np
import pytest

import xpir

PROGRAM = """
%x = pd_op.data(name = "x", shape = [3, 2])
%y = pd_op.data(name = "y", shape = [3, 1])
%rcond = pd_op.full(shape = [1], value = 0.0001)
%fit, %residuals, %found, %values = pd_op.lstsq(%x, %y, %rcond, driver = "gelsy")
%rank = pd_op.matrix_rank(%x)
%packed, %pivots, %info = pd_op.lu(%x)
pd_op.fetch(%residuals, name = "residuals", col = 0)
pd_op.fetch(%rank, name = "rank", col = 1)
pd_op.fetch(%info, name = "info", col = 2)
"""
FEEDS = {"x": np.float32([[1, 0], [0, 1], [0, 0]]), "y": np.float32([[1], [2], [3]])}


def edited(text, path, edit):
    """The program, after a change to its JSON."""
    xpir.parse(text).save(path)
    document = json.loads(path.read_text())
    edit(document, document["program"]["regions"][0]["blocks"][0]["ops"])
    path.write_text(json.dumps(document))
    return xpir.load(path)


def only(ops, name):
    (op,) = (op for op in ops if op["#"] == f"1.{name}")
    return op


@pytest.mark.parametrize(
    ("version", "residuals", "rank_type"), [(1, [9], "int32"), (2, [9], "int64"), (3, [], "int64")]
)
def test_results_are_those_of_the_release_that_wrote_the_file(
    version, residuals, rank_type, tmp_path
):
    def as_paddle_wrote_it(document, ops):
        document["base_code"]["version"] = version
        fetch = next(op for op in ops if op["#"] == "1.fetch")
        fetch["I"][0]["%"] = only(ops, "lstsq")["O"][1]["%"]

    text = PROGRAM.replace("fetch(%residuals", "fetch(%fit")
    results = xpir.Executor(edited(text, tmp_path / "m.json", as_paddle_wrote_it)).run(FEEDS)
    assert results[0].tolist() == pytest.approx(residuals)
    assert (results[1].item(), results[1].dtype) == (2, rank_type)


@pytest.mark.parametrize(("name", "release"), [("m.pdmodel", None), ("m.json", "3.0")])
def test_a_file_for_an_older_release_gives_the_same_results(name, release, tmp_path):
    options = {"paddle_version": release} if release else {}
    xpir.parse(PROGRAM).save(tmp_path / name, **options)
    results = xpir.Executor(xpir.load(tmp_path / name)).run(FEEDS)
    assert [(each.shape, each.dtype.name) for each in results] == [
        ((0,), "float32"),
        ((), "int64"),
        ((), "int32"),
    ]


def test_complex_literals(tmp_path):
    text = """
    %z = pd_op.assign_value(shape = [2], values = [0.0, 0.0], dtype = complex64)
    %zero = pd_op.full_int_array(value = [0])
    %one = pd_op.full_int_array(value = [1])
    %set = pd_op.set_value(%z, %zero, %one, %one, axes = [0], values = [0.0])
    pd_op.fetch(%set, name = "set", col = 0)
    """

    def make_complex(_, ops):
        for name, parts in (("assign_value", [[1, 2], [3, -4]]), ("set_value", [[0, 5]])):
            (values,) = (each for each in only(ops, name)["A"] if each["N"] == "values")
            values["AT"]["D"] = [{"#": "0.a_c128", "D": pair} for pair in parts]

    (out,) = xpir.Executor(edited(text, tmp_path / "m.json", make_complex)).run({})
    assert (out.tolist(), out.dtype) == ([5j, 3 - 4j], "complex64")


def test_complex_numbers_are_refused_where_a_release_has_no_kernel(tmp_path):
    program = xpir.parse("""
    %z = pd_op.data(name = "z", shape = [2, 2], dtype = complex64)
    %u, %s, %vh = pd_op.svd(%z)
    pd_op.fetch(%s, name = "s", col = 0)
    """)
    program.save(tmp_path / "m.json", paddle_version="3.1")
    with pytest.raises(xpir.XpirError, match="takes no complex numbers"):
        program.save(tmp_path / "m.json", paddle_version="3.0")


@pytest.mark.parametrize("name", ["m.json", "m.pdmodel"])
def test_no_einsum_is_written_with_three_operands(name, tmp_path):
    xpir.parse("""
    %x = pd_op.data(name = "x", shape = [2, 2])
    %factors = pd_builtin.combine(%x, %x, %x)
    %cube, %cache, %shapes = pd_op.einsum(%factors, equation = "ij,jk,kl->il")
    pd_op.fetch(%cube, name = "cube", col = 0)
    """).save(tmp_path / name)
    written = xpir.load(tmp_path / name)
    assert "ij,jk,kl" not in str(written)
    (cube,) = xpir.Executor(written).run({"x": np.float32([[1, 1], [0, 1]])})
    assert cube.tolist() == [[1, 3], [0, 1]]


@pytest.mark.parametrize(
    ("name", "release", "axis", "is_written"),
    [
        ("m.pdmodel", {}, 1, False),
        ("m.pdmodel", {}, 0, True),
        ("m.json", {"paddle_version": "3.0"}, -1, False),
        ("m.json", {"paddle_version": "3.1"}, 1, True),
    ],
)
def test_gather_grad_is_written_only_where_paddle_gets_it_right(
    name, release, axis, is_written, tmp_path
):
    b = xpir.Builder()
    x, index = b.input("x", [2, 2]), b.input("index", [2], "int64")
    b.output("y", b.gather_grad(x, index, x, axis))
    b.program().save(tmp_path / name, **release)
    assert (b"gather_grad" in (tmp_path / name).read_bytes()) == is_written
    feeds = {"x": np.float32([[1, 2], [3, 4]]), "index": np.array([1, 0])}
    (y,) = xpir.Executor(xpir.load(tmp_path / name)).run(feeds)
    assert (y == np.flip(feeds["x"], axis)).all()
