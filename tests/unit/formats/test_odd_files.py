"""Files as people really have them: each works, or gets a message that names the cause."""

import codecs
import json
import pickle
import shutil
import tarfile
import zipfile
from io import BytesIO

import numpy as np
import pytest
from support import ROOT

import xpir
from xpir.tools import arrays, run

STORED = ROOT / "tests/stored"
X, Y = np.float32([[1, 0, 0], [0, 1, 1]]), [[1 + 2**-12, 0], [8 + 2**-12, 2]]
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a21\nsize 12345\n"
CHECKPOINT = pickle.dumps({"w": np.ones(3)}, protocol=4)

SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "padded": lambda text: ("\n \n" + text.replace("\n", " \t\n") + "\n\n").encode(),
}


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "我的 模型 (copy 2) [old]").mkdir()
    return path


def saved(folder, suffix):
    xpir.load(STORED / "model.mlir").save(path := folder / f"net v1.2{suffix}")
    return path


def result(path):
    return xpir.Executor(xpir.load(path)).run({"x": X})[0].tolist()


@pytest.mark.parametrize("encode", SAVED_AS.values(), ids=SAVED_AS)
@pytest.mark.parametrize(("suffix", "comment"), [(".mlir", "//"), (".pbtxt", "#"), (".json", "")])
def test_text_as_editors_save_it(folder, suffix, comment, encode):
    text = (path := saved(folder, suffix)).read_text("utf-8")
    if suffix == ".json":
        text = json.dumps(json.loads(text), indent=2, sort_keys=True, ensure_ascii=False)
    path.write_bytes(encode(f"{comment} 注释\n{text}" if comment else text))
    assert result(path) == result(folder) == Y


@pytest.mark.parametrize("encode", SAVED_AS.values(), ids=SAVED_AS)
@pytest.mark.parametrize(
    ("name", "option"), [("plan", "shard{plan"), ("recipe", "auto-cast{recipe")]
)
def test_plans_and_recipes_as_editors_save_them(folder, name, option, encode):
    original, program = STORED / f"{name}.json", xpir.load(STORED / "model.mlir")
    text = json.dumps(json.loads(original.read_bytes()), indent=4, sort_keys=True)
    (copy := folder / original.name).write_bytes(encode(text))
    first, second = (str(program.apply(f'{option}="{file}"}}')) for file in (original, copy))
    assert first == second != str(program)


def test_text_in_a_local_encoding(folder):
    path = saved(folder, ".mlir")
    path.write_bytes(path.read_text("utf-8").encode("gbk"))
    with pytest.raises(xpir.XpirError, match=r"\.mlir:4: .* save the file as UTF-8"):
        xpir.load(path)


@pytest.mark.parametrize("suffix", [".mlir", ".json", ".pdmodel"])
def test_a_prefix_a_folder_capitals_and_the_weights(folder, suffix):
    path = saved(folder, suffix)
    assert result(folder / "net v1.2") == result(f"{folder}/") == Y
    assert result(path.rename(path.with_suffix(suffix.upper()))) == result(folder) == Y
    with pytest.raises(xpir.XpirError, match="holds weights; give the program"):
        xpir.load(path.with_suffix(".pdiparams"))
    with pytest.raises(xpir.XpirError, match=r"holds no Paddle program.*try .*我的 模型"):
        xpir.load(folder.parent)


def archive():
    with tarfile.open(fileobj=(file := BytesIO()), mode="w") as tar:
        tar.add(STORED, "model")
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (LFS_POINTER, "git lfs pull"),
        (CHECKPOINT, r"\.pdparams checkpoint.*paddle\.jit\.save"),
        (archive(), "is an archive"),
        (b"\n<!DOCTYPE html><title>404</title>", "is a web page"),
    ],
    ids=["lfs", "checkpoint", "archive", "page"],
)
@pytest.mark.parametrize("replaced", [".pdmodel", ".pdiparams"])
def test_another_kind_of_file(folder, replaced, data, message):
    saved(folder, ".pdmodel").with_suffix(replaced).write_bytes(data)
    with pytest.raises(xpir.XpirError, match=rf"\{replaced} .*{message}"):
        xpir.load(folder)


@pytest.mark.parametrize("damaged", [".pdmodel", ".pdiparams"])
def test_binary_files_whose_line_ends_were_converted(tmp_path, damaged):
    b = xpir.Builder()
    b.output("y", b.linear(b.input("x", [1, 10]), 10))
    b.program().save(tmp_path / "net.pdmodel")
    path = tmp_path / f"net{damaged}"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    with pytest.raises(xpir.XpirError, match=rf"\{damaged} is damaged: its line ends"):
        xpir.load(tmp_path / "net")


def test_a_checkpoint_alone_or_beside_a_program(folder):
    (folder / "net v1.2.pdparams").write_bytes(CHECKPOINT)
    for path in (folder, folder / "net v1.2"):
        with pytest.raises(xpir.XpirError, match="is a checkpoint, with no program"):
            xpir.load(path)
    saved(folder, ".json").with_suffix(".pdiparams").unlink()
    with pytest.raises(xpir.XpirError, match="is a pickled checkpoint"):
        result(folder)


@pytest.mark.parametrize(
    "save",
    [
        lambda file: np.save(file, X),
        lambda file: np.save(file, np.asfortranarray(X).astype(">f4")),
        lambda file: np.savez(file, x=X),
        lambda file: np.savez_compressed(file, x=X),
    ],
)
def test_inputs_as_numpy_saves_them(folder, save):
    with (inputs := folder / "输入").open("wb") as file:
        save(file)
    argv = [STORED / "model.mlir", "--inputs", inputs, "--outputs", folder / "y.npz"]
    assert run.main(list(map(str, argv))) == 0
    assert np.load(folder / "y.npz")["y"].tolist() == Y


@pytest.mark.parametrize(("given", "wanted"), [("float64", "float32"), ("int32", "int64")])
def test_inputs_of_another_width(given, wanted):
    b = xpir.Builder()
    b.output("y", b.abs(b.input("x", [2], wanted)))
    with pytest.raises(xpir.XpirError, match=rf"is {given}.*astype\('{wanted}'\)"):
        xpir.Executor(b.program()).run({"x": np.ones(2, given)})


def test_inputs_that_are_not_arrays_of_numbers(folder):
    np.save(folder / "dict.npy", np.array({"x": X}))
    with pytest.raises(xpir.XpirError, match="holds object, not numbers"):
        arrays.read_arrays(folder / "dict.npy")
    np.savez(folder / "x.npz", x=X)
    with pytest.raises(xpir.XpirError, match="give it as --inputs"):
        xpir.load(folder / "x.npz")


def test_an_array_that_claims_to_be_larger_than_its_file(folder):
    header = {"descr": "<f4", "fortran_order": False, "shape": (2**40,)}
    with zipfile.ZipFile(folder / "x.npz", "w") as archive, archive.open("x.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(xpir.XpirError, match="too small for an array"):
        arrays.read_arrays(folder / "x.npz")


def test_a_model_in_a_download_cache(folder):
    shutil.copytree(STORED, blobs := folder.parent / "blobs")
    for name in ("model.mlir", "model.pdiparams"):
        (folder / name).symlink_to(blobs / name)
    assert result(folder) == Y
