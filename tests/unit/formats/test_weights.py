"""Whatever is edited, moved or saved, a parameter gets its own tensor or there is an error."""

import shutil

import numpy as np
import pytest
from google.protobuf import text_format

import xpir
from xpir.formats import proto, weights

TEXT = """
%a = pd_builtin.parameter(parameter_name = "a") : tensor<2xf32>
%b = pd_builtin.parameter(parameter_name = "fc/b") : tensor<2xf32>
pd_op.fetch(%b, name = "y", col = 0)
"""
A, B = np.float32([1, 2]), np.float32([3, 4])
STORED = (
    "persistable: true type { type: LOD_TENSOR lod_tensor { tensor { data_type: FP32 dims: 2 } } }"
)
LEGACY = f"""blocks {{
    vars {{ name: "fc/b" {STORED} }}
    vars {{ name: "a" {STORED} }}
    ops {{ type: "fetch" inputs {{ parameter: "X" arguments: "fc/b" }} }}
}}"""


def program(a=A, b=B):
    return xpir.parse(TEXT, {"a": a, "fc/b": b})


def result(path):
    return xpir.Executor(xpir.load(path)).run()[0].tolist()


def write_weights(path, *arrays):
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        weights.write_tensors(file, arrays)


def write_legacy(path, text=LEGACY):
    message = text_format.Parse(text, proto.message_class("ProgramDesc")())
    path.write_bytes(message.SerializeToString())


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def text(tmp_path):
    program().save(tmp_path / "model.mlir")
    return tmp_path / "model.mlir"


@pytest.mark.parametrize("program_name", ["net.pdmodel", "__model__", "model"])
@pytest.mark.parametrize("weights_name", ["net.pdiparams", "params", "__params__", None])
def test_every_legacy_layout(tmp_path, program_name, weights_name):
    write_legacy(tmp_path / program_name)
    (tmp_path / "config.json").write_text('{"classes": 2}')
    if weights_name:
        write_weights(tmp_path / weights_name, A, B)
    else:
        write_weights(tmp_path / "a", A)
        write_weights(tmp_path / "fc/b", B)
    assert result(tmp_path) == result(tmp_path / program_name) == [3, 4]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ([A], "it has 1 tensors, not 2"),
        ([A, B, B], "it has 3 tensors, not 2"),
        ([A, B[:1].repeat(3)], r"'fc/b' is \[3\], not \[2\]"),
    ],
)
@pytest.mark.parametrize("suffix", [".json", ".pdmodel"])
def test_weights_of_another_program(tmp_path, suffix, arrays, message):
    path = tmp_path / f"model{suffix}"
    program().save(path) if suffix == ".json" else write_legacy(path)
    write_weights(tmp_path / "model.pdiparams", *arrays)
    with pytest.raises(xpir.XpirError, match=message):
        xpir.load(path)


def test_weights_of_another_type(tmp_path):
    program().save(tmp_path / "model.json")
    write_legacy(tmp_path / "model.pdmodel")
    write_weights(tmp_path / "model.pdiparams", A, B.astype("float64"))
    with pytest.raises(xpir.XpirError, match=r"'fc/b' is tensor<2xf32>.*float64"):
        xpir.load(tmp_path / "model.json")
    with pytest.warns(xpir.XpirWarning, match="'fc/b' is stored as float64 but declared float32"):
        assert result(tmp_path / "model.pdmodel") == [3, 4]


@pytest.mark.parametrize("name", ["model.pdmodel", "model.pdiparams"])
def test_no_cut_through_a_file_goes_unnoticed(tmp_path, name):
    write_legacy(tmp_path / "model.pdmodel")
    write_weights(tmp_path / "model.pdiparams", A, B)
    whole = (tmp_path / name).read_bytes()
    for length in range(len(whole)):
        (tmp_path / name).write_bytes(whole[:length])
        with pytest.raises(xpir.XpirError, match=name):
            xpir.load(tmp_path / "model.pdmodel")


def test_a_parameter_name_does_not_reach_outside_the_folder(tmp_path):
    write_weights(tmp_path / "secret", B)
    write_weights(tmp_path / "net/a", A)
    write_legacy(tmp_path / "net/__model__", LEGACY.replace("fc/b", "../secret"))
    with pytest.raises(xpir.XpirError, match="outside the model's folder"):
        result(tmp_path / "net")


def test_removing_a_parameter_from_the_text_does_not_shift_the_others(text):
    lines = text.read_text().splitlines()
    text.write_text("\n".join(line for line in lines if 'parameter_name = "a"' not in line))
    assert result(text) == [3, 4]


def test_a_renamed_parameter_is_an_error(text):
    edit(text, 'parameter_name = "fc/b"', 'parameter_name = "fc/B"')
    with pytest.raises(xpir.XpirError, match=r"'fc/B'.*did you mean 'fc/b'"):
        xpir.load(text)


def test_an_edited_manifest_is_an_error(text):
    edit(text, '["a", "fc/b"]', '["fc/b", "a"]')
    with pytest.raises(xpir.XpirError, match="was edited"):
        xpir.load(text)


def test_stale_weights_are_an_error(text):
    write_weights(text.with_suffix(".pdiparams"), B, A)
    with pytest.raises(xpir.XpirError, match="not the weights file"):
        xpir.load(text)


def test_text_without_a_manifest_binds_nothing(text):
    text.write_text(TEXT)
    with pytest.raises(xpir.XpirError, match="names no weights file"):
        result(text)


def test_a_copy_of_the_text_finds_and_protects_the_weights(text):
    copy = shutil.copy(text, text.with_name("edited.mlir"))
    assert result(copy) == [3, 4]
    with pytest.raises(xpir.XpirError, match=r"the weights of edited\.mlir"):
        program(b=A).save(text)


def test_text_is_rewritten_without_its_weights_and_finds_them_again(text, tmp_path_factory):
    alone = shutil.copy(text, tmp_path_factory.mktemp("alone"))
    with pytest.warns(xpir.XpirWarning, match="without weights"):
        xpir.load(alone).apply("dce").save(text.with_name("small.mlir"))
    assert result(text.with_name("small.mlir")) == [3, 4]


@pytest.mark.parametrize("suffix", [".json", ".mlir"])
def test_siblings_share_weights_and_none_may_change_them(tmp_path, suffix):
    write_legacy(tmp_path / "model.pdmodel")
    write_weights(tmp_path / "model.pdiparams", A, B)
    loaded = xpir.load(tmp_path)
    loaded.save(tmp_path / f"model{suffix}")
    assert result(tmp_path / f"model{suffix}") == [3, 4]
    before = contents(tmp_path)
    with pytest.raises(xpir.XpirError, match=r"the weights of model\.pdmodel"):
        loaded.apply("dce").save(tmp_path / f"model{suffix}")
    assert contents(tmp_path) == before


def test_a_program_may_replace_its_own_weights(text):
    program(b=A).save(text)
    assert result(text) == [1, 2]


def test_a_save_that_fails_leaves_everything_as_it_was(text, monkeypatch):
    def fill_the_disk(file, arrays):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    before = contents(text.parent)
    monkeypatch.setattr(weights, "write_tensors", fill_the_disk)
    with pytest.raises(xpir.XpirError, match="No space left"):
        program(b=A).save(text)
    assert contents(text.parent) == before


def test_a_newer_format_is_refused(text):
    edit(text, "xpir.format = 1", "xpir.format = 2")
    with pytest.raises(xpir.XpirError, match="upgrade"):
        xpir.load(text)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_compressed_weights_are_half_the_size_and_widened_on_use(tmp_path, dtype):
    program(b=np.float32([1 + 2**-12, 3])).apply(f"compress-weights{{dtype={dtype}}}").save(
        tmp_path / "m.json"
    )
    assert [array.dtype.name for array in xpir.load(tmp_path).parameters.values()] == [dtype] * 2
    (y,) = xpir.Executor(xpir.load(tmp_path)).run()
    assert (y.dtype, y.tolist()) == (np.float32, [1, 3])


def test_a_weight_that_would_overflow_is_named_and_left_alone():
    with pytest.warns(xpir.XpirWarning, match="stay float32: fc/b$"):
        compressed = program(b=np.float32([7e4, 1])).apply("compress-weights")
    assert compressed.parameters["a"].dtype == np.float16
    assert xpir.Executor(compressed).run()[0].tolist() == [7e4, 1]
