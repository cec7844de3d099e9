import numpy as np
import pytest
from PIL import Image

import xpir
from xpir.inputs import files
from xpir.inputs.feeding import PictureFeeder
from xpir.inputs.pictures import read_pixels
from xpir.inputs.resizing import resize

PIXELS = np.arange(72, dtype=np.uint8).reshape(4, 6, 3) * 3
GREY = PIXELS[..., 0]


def model(shape, dtype):
    builder = xpir.Builder()
    builder.output("y", builder.input("x", shape, dtype))
    return builder.program()


@pytest.fixture
def picture(tmp_path):
    Image.fromarray(PIXELS).save(path := tmp_path / "a.png")
    return path


def turned(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PIXELS)).save(path, exif=exif)


@pytest.mark.parametrize(
    ("name", "save", "expected"),
    [
        ("turned.png", turned, PIXELS),
        ("turned.tiff", turned, PIXELS),
        ("opaque.png", Image.fromarray(PIXELS).convert("RGBA").save, PIXELS),
        ("palette.png", Image.fromarray(PIXELS).quantize().save, PIXELS),
        ("cmyk.tif", Image.fromarray(PIXELS).convert("CMYK").save, PIXELS),
        ("grey.png", Image.fromarray(GREY).save, GREY[..., None]),
        ("deep.png", Image.fromarray(GREY.astype(np.uint16) * 257).save, GREY[..., None]),
        ("deep.tif", Image.fromarray(GREY.astype(">u2") * np.uint16(257)).save, GREY[..., None]),
        ("clear.png", Image.new("RGBA", (6, 4)).save, 255),
        ("half.png", Image.new("LA", (6, 4), (0, 51)).save, 204),
        ("clear.gif", lambda path: Image.new("P", (6, 4)).save(path, transparency=0), 255),
    ],
)
def test_a_picture_is_read_as_a_viewer_shows_it(tmp_path, name, save, expected):
    save(tmp_path / name)
    assert np.array_equal(read_pixels(tmp_path / name), np.broadcast_to(expected, (4, 6, 3)))


def test_a_bad_picture_is_named(picture):
    picture.write_bytes(picture.read_bytes()[:50])
    with pytest.raises(xpir.XpirError, match=r"cannot read the picture .*a\.png"):
        read_pixels(picture)
    Image.new("F", (2, 2)).save(floats := picture.with_name("f.tif"))
    with pytest.raises(xpir.XpirError, match=r"f\.tif has 32-bit pixels"):
        read_pixels(floats)


@pytest.mark.parametrize(
    ("shape", "dtype", "expected"),
    [
        ([-1, 3, -1, -1], "float32", PIXELS.transpose(2, 0, 1)[None] / 255),
        ([-1, -1, -1, 3], "float64", PIXELS[None] / 255),
        ([2, 4, 6, 3], "uint8", [PIXELS, PIXELS]),
        ([3, 4, 6], "float32", PIXELS.transpose(2, 0, 1) / 255),
        ([1, 1, 4, 6], "uint8", [[np.rint(PIXELS @ [0.299, 0.587, 0.114])]]),
        ([-1, 2, -1, 3], "uint8", [np.rint(PIXELS.reshape(2, 2, 3, 2, 3).mean((1, 3)))]),
    ],
)
def test_layout_channels_size_and_type_follow_the_input(picture, shape, dtype, expected):
    fed = PictureFeeder(model(shape, dtype))(picture)["x"]
    np.testing.assert_array_equal(fed, np.array(expected, dtype), strict=True)


def test_mean_and_std_go_by_the_channels_as_fed(picture):
    feeder = PictureFeeder(model([1, 4, 6, 3], "float64"), mean=[0, 0.5, 1], std=[2], bgr=True)
    assert np.allclose(feeder(picture)["x"], (PIXELS[..., ::-1] / 255 - [0, 0.5, 1]) / 2)
    assert "BGR; resize to 4x6 (bilinear); (pixel / 255 - [0, 0.5, 1]) / 2; NHWC" in str(feeder)


@pytest.mark.parametrize(
    ("method", "shrunk", "grown"),
    [
        ("nearest", [0.0, 20.0, 10.0], [0.0, 0.0, 90.0, 90.0, 20.0]),
        ("bilinear", [60.0, 200.0, 123.33], [0.0, 36.0, 90.0, 48.0, 20.0]),
        ("bicubic", [69.44, 200.0, 125.37], [-8.64, 39.96, 90.0, 53.64, 13.28]),
        ("area", [41.43, 94.29, 134.29], [0.0, 30.0, 90.0, 43.33, 20.0]),
        ("lanczos", [82.3, 200.0, 136.43], [-11.34, 41.62, 90.0, 55.98, 9.94]),
    ],
)
def test_resizing_gives_the_values_of_opencv(method, shrunk, grown):
    row = np.array([0, 90, 20, 200, 10, 60, 250], np.float32).reshape(1, 7, 1)
    assert np.allclose(resize(row, 1, 3, method).ravel(), shrunk, atol=0.01)
    assert np.allclose(resize(row[:, :3], 1, 5, method).ravel(), grown, atol=0.01)


def test_samples_beyond_the_cache_are_read_at_each_use(monkeypatch):
    monkeypatch.setattr(files, "_CACHE_BYTES", 16)
    reads = []

    def read(file):
        reads.append(file.name)
        return {"x": np.zeros(1)}

    samples = files.SampleFiles([files.SampleFile(name, None, False) for name in "abcd"], read)
    rest = samples[1:]
    assert not reads
    assert files.name_of(rest[1:], 1) == "d"
    assert len([*rest, *rest]) == 6
    assert "".join(reads) == "bcdd"
