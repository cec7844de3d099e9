import numpy as np
import pytest
from PIL import Image

import xpir
from xpir.inputs.configs import read_config
from xpir.inputs.feeding import PictureFeeder

COLOUR = np.array([255, 102, 0])
IMAGENET = "{mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225], scale: 1./255., order: hwc}"
BGR = "DecodeImage: {channel_first: false, img_mode: BGR}"


def ops(*steps, name=None):
    head = f"Global: {{model_name: {name}}}\n" if name else ""
    return head + "PreProcess:\n  transform_ops:\n" + "".join(f"  - {step}\n" for step in steps)


def detection(*steps):
    return "Preprocess:\n" + "".join(f"- {{type: {step}}}\n" for step in steps)


@pytest.fixture
def feed(tmp_path):
    def feed(config, size=(100, 200), encoding="utf-8", **flags):
        builder = xpir.Builder()
        builder.output("y", builder.input("x", [-1, 3, -1, -1], "float32"))
        for name in ("im_shape", "scale_factor"):
            builder.input(name, [-1, 2], "float32")
        (tmp_path / "inference.yml").write_text(config, encoding)
        Image.new("RGB", size[::-1], tuple(COLOUR)).save(tmp_path / "a.png")
        feeder = PictureFeeder(builder.program(), read_config(tmp_path / "inference.yml"), **flags)
        return {name: array[0] for name, array in feeder(tmp_path / "a.png").items()}

    return feed


@pytest.mark.parametrize(
    ("config", "size"),
    [
        (ops("DetResizeForTest: {resize_long: 960}", name="PP-OCRv5_mobile_det"), (96, 192)),
        (ops("DetResizeForTest: {resize_long: 128}", name="PP-OCRv4_server_det"), (64, 128)),
        (ops("DetResizeForTest: null", name="PP-OCRv6_small_det"), (736, 1472)),
        (ops("DetResizeForTest: {resize_long: 300}"), (256, 384)),
        (ops("DetResizeForTest: {image_shape: [64, 32]}"), (64, 32)),
        (ops("RecResizeImg: {image_shape: [3, 48, 64]}"), (48, 96)),
        (ops("ClsResizeImg: {image_shape: [3, 48, 64]}"), (48, 64)),
        (ops("ResizeImage: {size: [160, 80], backend: pil, interpolation: bicubic}"), (80, 160)),
        (ops("ResizeImage: {resize_short: 32}"), (32, 64)),
        (ops("ResizeImage: {resize_short: 32}", "CropImage: {size: 24}", "ToCHWImage:"), (24, 24)),
        (ops("ResizeTableImage: {max_len: 50}", "PaddingTableImage: {size: [50, 50]}"), (50, 50)),
        (detection("Resize, target_size: [80, 60], keep_ratio: false, interp: 2"), (80, 60)),
        (detection("LetterBoxResize, target_size: [64, 64]"), (64, 64)),
        (detection("Resize, target_size: 64", "Pad, size: [64, 64]"), (64, 64)),
    ],
)
def test_sizes(feed, config, size):
    assert feed(config)["x"].shape == (3, *size)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_paddleocr_normalizes_blue_first(feed, encoding):
    config = ops(BGR, "DetLabelEncode: null", f"NormalizeImage: {IMAGENET}", "KeepKeys: {a: 中}")
    expected = (COLOUR[::-1] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    assert np.allclose(feed(config, encoding=encoding)["x"][:, 0, 0], expected)


def test_a_line_of_text_is_padded_after_it_is_normalized(feed):
    x = feed(ops(BGR, "RecResizeImg: {image_shape: [3, 48, 320]}"))["x"]
    assert x.shape == (3, 48, 320)
    assert np.allclose(x[:, 0, 95], [-1, -0.2, 1])
    assert not x[..., 96:].any()


def test_a_detector_is_told_the_size_without_padding_and_the_scale(feed):
    normalize = "NormalizeImage, is_scale: true, mean: [9, 9, 9], norm_type: none"
    feeds = feed(
        detection("Resize, target_size: [50, 80]", normalize, "Permute", "PadStride, stride: 32")
    )
    assert feeds["x"].shape == (3, 64, 96)
    assert np.allclose(feeds["x"][:, 0, 0], COLOUR / 255)
    assert feeds["im_shape"].tolist() == [40, 80]
    assert np.allclose(feeds["scale_factor"], [0.4, 0.4])


def test_flags_replace_their_part_of_the_file(feed):
    normalize = "NormalizeImage, is_scale: false, mean: [123, 117, 104], std: [51, 51, 51]"
    feeds = feed(
        detection("LetterBoxResize, target_size: 64", normalize), mean=[0.4], resize=(10, 50)
    )
    assert np.allclose(feeds["x"], np.full((3, 10, 50), np.reshape([3, 0, -2], (3, 1, 1))))
    assert np.allclose(feeds["scale_factor"], [0.1, 0.25])


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (detection("WarpAffine"), "does not know the step 'WarpAffine'"),
        (detection("Permute, to_bgr: true"), "does not know the option 'to_bgr' of 'Permute'"),
        (detection("Resize"), "'Resize' lacks 'target_size'"),
        (detection("Resize, target_size: [-1, 4]"), "-1 is not a size"),
        (detection("Resize, target_size: 900000"), "past the limit"),
        (ops("NormalizeImage: {scale: exit()}"), "cannot read the step 'NormalizeImage'"),
        (ops("NormalizeImage: {std: [0, 1, 1]}"), "a std other than 0"),
        (ops("NormalizeImage: {mean: []}"), "the mean has 0 values"),
        (ops("CropImage: {size: 150}"), r"a\.png: it is 100x200, too small"),
        ("a: [\n", r"inference\.yml:2: this is not YAML"),
        ("", "no list Preprocess"),
    ],
)
def test_what_xpir_cannot_follow_is_named(feed, config, message):
    with pytest.raises(xpir.XpirError, match=message):
        feed(config)
