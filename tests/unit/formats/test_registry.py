"""A format is one registered object, which loading, saving and the commands all go through."""

import numpy as np
import pytest
from support import ROOT

import xpir
from xpir.formats import registry, stored_weights, weights
from xpir.tools import opt

MODEL = ROOT / "tests/stored/model.mlir"


class Listing(registry.Format):
    title = "a listing"
    suffix = ".listing"
    readable = False
    options = (registry.SaveOption("width", int, "N"),)

    def write(self, contents, path, width=1):
        def write_count(file):
            if width < 0:
                raise OSError(28, "No space left on device")
            file.write(bytes([len(contents.weights)]))

        return {path: "-" * width, path.with_suffix(".data"): write_count}


@pytest.fixture
def listing(monkeypatch, tmp_path):
    monkeypatch.setattr(registry, "FORMATS", [*registry.FORMATS])
    registry.register(Listing)
    return tmp_path / "m.listing"


def test_a_format_that_is_only_written(listing):
    assert opt.main([str(MODEL), "-o", str(listing), "--width", "3"]) == 0
    program = xpir.load(MODEL)
    written = {"m.listing": b"---", "m.data": bytes([len(program.parameters)])}
    with pytest.raises(xpir.XpirError, match="No space left"):
        program.save(listing, width=-1)
    assert {path.name: path.read_bytes() for path in listing.parent.iterdir()} == written
    with pytest.raises(xpir.XpirError, match="is a listing, which xpir only writes"):
        xpir.load(listing)
    program.save(listing.with_suffix(".json"))
    assert xpir.load(listing.parent).output_names == program.output_names


@pytest.mark.parametrize(
    ("suffix", "options", "message"),
    [
        (".json", {"width": 2}, r"'width' is for \.listing; leave it out for m\.json"),
        (".listing", {"paddle_version": "3.0"}, r"'paddle_version' is for \.json"),
        (".listing", {"widht": 2}, r"no option 'widht' \(did you mean 'width'\?\)"),
    ],
)
def test_an_option_belongs_to_its_format(listing, suffix, options, message):
    with pytest.raises(xpir.XpirError, match=message):
        xpir.load(MODEL).save(listing.with_suffix(suffix), **options)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_every_flag_reads_the_same_text(tmp_path, capsys, encoding):
    printed = (ROOT / "tests/lit/tools/inputs/printed.txt").read_text("utf-8")
    stored = MODEL.read_text("utf-8")
    for text, flag, expected in [
        (stored, "--summary", "MLIR text, format 1"),
        (printed, "--summary", "Paddle's printed text"),
        (f"{stored}// -----\n{stored}", "--split-input-file", "\n// -----\n"),
    ]:
        (path := tmp_path / "text").write_text(text, encoding, newline="\r\n")
        assert opt.main([str(path), flag]) == 0
        assert expected in capsys.readouterr().out


def test_stored_weights_may_differ_in_axes_of_size_1(tmp_path):
    with (tmp_path / "m.pdiparams").open("wb") as file:
        weights.write_tensors(file, [np.ones((1, 4), np.float32)])
    assert stored_weights.by_order({"scale": (4,)}, tmp_path / "m.pdmodel")["scale"].shape == (1, 4)
    with pytest.raises(xpir.XpirError, match=r"is \[1, 4\], not \[2, 2\]"):
        stored_weights.by_order({"scale": (2, 2)}, tmp_path / "m.pdmodel")
