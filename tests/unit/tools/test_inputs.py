import html
import os

import numpy as np
import pytest
from PIL import Image

import xpir
from xpir.tools import opt, run, tune

COLOURS = {"b/dog.PNG": (0, 51, 255), "cat.bmp": (255, 102, 0)}
CONFIG = "Preprocess:\n- {type: Resize, target_size: [4, 6], keep_ratio: false}\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A model that gives the mean of each channel, and a folder as people have them."""
    monkeypatch.chdir(tmp_path)
    builder = xpir.Builder()
    x = builder.input("x", [-1, 3, -1, -1], "float32")
    weights = builder.parameter("w", np.eye(3, dtype=np.float32).reshape(3, 3, 1, 1))
    builder.output("y", builder.mean(builder.conv2d(x, weights), axis=(2, 3)))
    builder.program().save("model.json")
    (photos := tmp_path / "photos" / "b").mkdir(parents=True)
    for side, (name, colour) in enumerate(COLOURS.items(), 8):
        Image.new("RGB", (side, 5), colour).save(photos.parent / name)
    for name in (".DS_Store", "._cat.png", "Thumbs.db", "labels.txt"):
        (photos.parent / name).write_text("other")
    return tmp_path


def test_each_picture_of_a_folder_is_run(capsys):
    assert run.main(["--inputs", "photos", "model.json", "--std", "2", "--outputs", "y.npz"]) == 0
    assert capsys.readouterr().err.splitlines() == [
        "xpir-run: 2 pictures: RGB; their own size; (pixel / 255 - 0) / 2; NCHW as 'x'",
        f"xpir-run: left out, as no samples: photos{os.sep}labels.txt",
    ]
    with np.load("y.npz") as saved:
        assert list(saved) == [f"{name}/y" for name in COLOURS]
        assert np.allclose([y[0] * 510 for y in saved.values()], list(COLOURS.values()))


def test_the_file_beside_the_model_is_the_default(folder, capsys):
    (folder / "infer_cfg.yml").write_text(CONFIG)
    assert run.main(["model.json", "--inputs", "photos/cat.bmp", "--bgr"]) == 0
    out, err = capsys.readouterr()
    assert "by infer_cfg.yml and the flags: BGR; resize to 4x6 (bilinear); NCHW" in err
    assert out == "y: float32[1, 3] = [[0, 102, 255]]\n"
    assert run.main(["model.json", "--inputs", "photos/cat.bmp", "--preprocess", "none"]) == 0
    assert capsys.readouterr().out == "y: float32[1, 3] = [[1, 0.4, 0]]\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--inputs photos broken.heic --outputs y.npz", "broken.heic is not a picture"),
        ("--inputs empty", "empty holds no pictures"),
        ("--inputs photos --mean 127.5", "divide it and --std by 255"),
        ("--inputs photos --preprocess gone.yml", "gone.yml"),
        ("--inputs photos --outputs photos/cat.bmp", "would replace an input"),
        ("--resize 4x4", "--resize is for pictures"),
    ],
)
def test_bad_inputs_are_named(folder, capsys, arguments, message):
    (folder / "broken.heic").write_text("other")
    (folder / "empty").mkdir()
    assert run.main(["model.json", *arguments.split()]) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert not (folder / "y.npz").exists()


def test_passes_are_verified_on_each_picture(capsys):
    verify = ["--verify-numerics", "--inputs", "photos", "model.json", "-p"]
    assert opt.main([*verify, "cse"]) == 0
    assert "cse: the results agree" in capsys.readouterr().err
    assert opt.main([*verify, "auto-cast{dtype=bfloat16}", "--tolerance", "3e-4"]) == 1
    assert "cat.bmp: auto-cast changed" in capsys.readouterr().err


def test_the_report_shows_the_worst_pictures_with_their_names_as_text(folder, capsys):
    name = "a'&lt;.png" if os.name == "nt" else "<script>&.png"
    Image.new("RGB", (7, 7), (1, 2, 3)).save(folder / "photos" / name)
    arguments = ["model.json", "--inputs", "photos", "--aggregate", "mean", "--report", "r.html"]
    tune.main([*arguments, "--dtype", "bfloat16", "--budget", "0.1"])
    assert "mean error" in capsys.readouterr().out
    page = (folder / "r.html").read_text("utf-8")
    assert "<script" not in page
    assert f"{html.escape(name, quote=False)}</span>" in page
    assert page.count('<img src="data:image/jpeg;base64,') == 3


def test_a_metric_comes_from_a_loaded_file(folder, capsys):
    (folder / "m.py").write_text(
        "def counted(outputs, references):\n"
        "    return 0.004 * float((outputs[0] != references[0]).any())\n"
        "def broken(outputs):\n"
        "    return 0\n"
    )
    arguments = ["model.json", "--inputs", "photos", "--load", "m.py", "--budget", "1", "--metric"]
    assert tune.main([*arguments, "counted"]) == 0
    assert "error is 0.004" in capsys.readouterr().out
    for name, message in {"broken": "failed with TypeError", "count": "mean 'counted'"}.items():
        assert tune.main([*arguments, name]) == 1
        assert message in capsys.readouterr().err
