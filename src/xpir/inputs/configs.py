"""Reads the preprocessing that PaddleOCR, PaddleClas, PaddleDetection and PaddleX export.

A step is a function here, and its parameters are the options that it knows.
"""

import inspect
import math
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from xpir.errors import XpirError, blaming, listing, suggestion
from xpir.formats import overwriting, sniffing, text
from xpir.inputs.resizing import OPENCV_METHODS, PILLOW_METHODS
from xpir.inputs.steps import Crop, Normalize, Pad, PadToMultiple, Preprocessing, Resize, Size, Step

_NAMES = ("inference.yml", "infer_cfg.yml", "inference.yaml", "infer_cfg.yaml")
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
"""ImageNet's, which all four projects default to."""
_TO_UNIT = Normalize((0.5,), (0.5,))
_WIDEST_LINE, _LONGEST_PAGE = 3200, 4000
"""PaddleX's limits."""
_SHRINKING_DETECTORS = re.compile(r"PP-OCRv[345]_(mobile|server)_det")
_WITHOUT_EFFECT = re.compile(r"KeepKeys|ToCHWImage|\w+(Label|Box)Encode")
"""These steps concern labels, or the layout, which follows the model."""
_ADVICE = "correct the file, or pass --preprocess none with --resize, --mean and --std"


def config_beside(model: Path) -> Path | None:
    return next((path for name in _NAMES if (path := model.with_name(name)).is_file()), None)


def read_config(path: Path) -> Preprocessing:
    config, steps, bgr = _parse(path), list[Step](), False
    with blaming(path):
        for name, options in _listed_steps(config):
            if name == "DecodeImage":
                bgr = _build(name, _is_bgr, options)
            elif name == "Permute":
                _build(name, lambda: None, options)
            elif not _WITHOUT_EFFECT.fullmatch(name):
                known = _DETECTION_STEPS if "Preprocess" in config else _TRANSFORM_OPS
                if name not in known:
                    hint = suggestion(name, known)
                    raise XpirError(f"xpir does not know the step '{name}'{hint}; {_ADVICE}")
                if name == "DetResizeForTest":
                    options = _with_paddlex_limits(options, config)
                steps += _build(name, known[name], options)
    return Preprocessing(steps, bgr)


def _parse(path: Path) -> Mapping[str, Any]:
    overwriting.protect(path)
    data = path.read_bytes()
    if data.startswith(b"version https://git-lfs"):
        sniffing.refuse_impostor(data, path)
    try:
        # This loader builds only text, lists and mappings, whatever tags the exporter has left.
        config = yaml.load(text.decode(data, str(path)), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}:{mark.line + 1}" if mark else path
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise XpirError(f"{place}: this is not YAML: {problem}") from None
    return {key.strip(): part for key, part in config.items()} if isinstance(config, dict) else {}


def _listed_steps(config: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    match config:
        case {"Preprocess": list(entries)} | {"PreProcess": {"transform_ops": list(entries)}}:
            pass
        case _:
            raise XpirError(f"it has no list Preprocess or PreProcess.transform_ops; {_ADVICE}")
    for number, entry in enumerate(entries, 1):
        if not isinstance(entry, dict) or not (
            isinstance(entry.get("type"), str) or len(entry) == 1
        ):
            raise XpirError(f"step {number} is not a name with its options; {_ADVICE}")
        if "type" in entry:
            name, options = str(entry["type"]), {k: v for k, v in entry.items() if k != "type"}
        else:
            ((name, options),) = entry.items()
        if not (isinstance(options, dict) or _is_null(options)):
            raise XpirError(f"the options of the step '{name}' have no names; {_ADVICE}")
        options = options if isinstance(options, dict) else {}
        yield name, {key: value for key, value in options.items() if not _is_null(value)}


def _build(name: str, function: Callable[..., Any], options: Mapping[str, Any]) -> Any:
    parameters = inspect.signature(function).parameters
    for option in sorted(options.keys() - parameters.keys()):
        hint = suggestion(option, parameters)
        raise XpirError(f"xpir does not know the option '{option}' of '{name}'{hint}; {_ADVICE}")
    for option, parameter in parameters.items():
        if parameter.default is parameter.empty and option not in options:
            raise XpirError(f"the step '{name}' lacks '{option}'; {_ADVICE}")
    try:
        return function(**options)
    except (ArithmeticError, TypeError, ValueError) as error:
        raise XpirError(f"cannot read the step '{name}': {error}; {_ADVICE}") from None


def _is_null(value: Any) -> bool:
    return value in ("", "~", "null", "Null", "NULL")


def _choice(value: Any, *known: str) -> str:
    if not isinstance(value, str) or value.lower() not in known:
        shown = repr(value) if isinstance(value, str) else "a list or mapping"
        raise ValueError(f"{shown} is not one of {listing(known)}")
    return value.lower()


def _flag(value: Any) -> bool:
    return _choice(value, "true", "false", "yes", "no", "1", "0") in ("true", "yes", "1")


def _length(value: Any) -> int:
    if not 0 < float(value) < 2**31 or not float(value).is_integer():
        raise ValueError(f"{value} is not a size in pixels")
    return int(float(value))


def _size(value: Any) -> Size:
    sides = [value, value] if isinstance(value, str) else list(value)
    if len(sides) != 2:
        raise ValueError(f"a size has 2 sides, not {len(sides)}")
    return _length(sides[0]), _length(sides[1])


def _floats(value: Any) -> tuple[float, ...]:
    return tuple(map(float, [value] if isinstance(value, str) else value))


def _is_bgr(
    img_mode: str = "RGB",
    to_rgb: str = "true",
    channel_first: Any = None,
    to_np: Any = None,
    backend: Any = None,
    ignore_orientation: Any = None,
) -> bool:
    return _choice(img_mode, "rgb", "bgr") == "bgr" or not _flag(to_rgb)


def _scaled(text: str, ratio: Callable[[int, int], float], method: str = "bilinear") -> Resize:
    return Resize(text, lambda h, w: (h * ratio(h, w), w * ratio(h, w)), method)


# PaddleClas and PaddleOCR


def _normalize_image(
    scale: str = "1/255",
    mean: Any = _MEAN,
    std: Any = _STD,
    order: Any = None,
    channel_num: Any = None,
    output_fp16: Any = None,
) -> list[Step]:
    numerator, _, denominator = str.partition(scale, "/")  # Paddle evaluates it as Python
    divisor = float(denominator or 1) / float(numerator)
    if not 0 < divisor < math.inf:
        raise ValueError(f"the scale {scale} is not a number above 0")
    return [Normalize(_floats(mean), _floats(std), divisor)]


def _resize_image(
    size: Any = None,
    resize_short: Any = None,
    interpolation: str = "bilinear",
    backend: str = "cv2",
    return_numpy: Any = None,
) -> list[Step]:
    name = _choice(interpolation, *OPENCV_METHODS, "linear", "cubic", "lanczos4", "box", "hamming")
    method = {"linear": "bilinear", "cubic": "bicubic", "lanczos4": "lanczos"}.get(name, name)
    if _choice(backend, "cv2", "pil") == "pil":
        method = f"Pillow's {method}"
    if method not in (*OPENCV_METHODS, *PILLOW_METHODS):
        raise ValueError(f"{backend} has no interpolation '{name}'")
    if resize_short is not None:
        side = _length(resize_short)
        return [_scaled(f"the short side to {side}", lambda h, w: side / min(h, w), method)]
    if size is None:
        raise ValueError("it has neither size nor resize_short")
    width, height = _size(size)
    return [Resize.to((height, width), method)]


def _crop_image(size: Any = "224") -> list[Step]:
    width, height = _size(size)
    return [Crop((height, width))]


def _with_paddlex_limits(options: dict[str, Any], config: Mapping[str, Any]) -> dict[str, Any]:
    """PaddleX, which runs the files that name their model, reads `resize_long` as a limit."""
    match config:
        case {"Global": {"model_name": str(name)}}:
            side, kind = ("960", "max") if _SHRINKING_DETECTORS.fullmatch(name) else ("736", "min")
            limits = {"limit_side_len": options.get("resize_long", side), "limit_type": kind}
            return limits | options
        case _:
            return options


def _det_resize_for_test(
    image_shape: Any = None,
    keep_ratio: str = "false",
    limit_side_len: Any = None,
    limit_type: str = "min",
    resize_long: Any = None,
    max_side_limit: Any = _LONGEST_PAGE,
) -> list[Step]:
    if image_shape is not None:
        height, width = _size(image_shape)
        if not _flag(keep_ratio):
            return [Resize.to((height, width))]
        text = f"the height to {height}, and the width to a multiple of 32"
        return [Resize(text, lambda h, w: (height, math.ceil(w * height / h / 32) * 32))]
    if limit_side_len is None and resize_long is not None:
        long = _length(resize_long)

        def rounded_up(h: int, w: int) -> Size:
            h, w = (math.ceil(int(side * (long / max(h, w))) / 128) * 128 for side in (h, w))
            return h, w

        return [Resize(f"the long side to {long}, then both up to multiples of 128", rounded_up)]
    limit, longest = _length(limit_side_len or 736), _length(max_side_limit)
    text, ratio = {
        "min": ("the short side to at least", lambda h, w: max(limit / min(h, w), 1)),
        "max": ("the long side to at most", lambda h, w: min(limit / max(h, w), 1)),
        "resize_long": ("the long side to", lambda h, w: limit / max(h, w)),
    }[_choice(limit_type, "min", "max", "resize_long")]

    def rounded(h: int, w: int) -> Size:
        factor = min(ratio(h, w), longest / max(h, w))
        h, w = (max(round(int(side * factor) / 32), 1) * 32 for side in (h, w))
        return h, w

    return [Resize(f"{text} {limit}, then both to multiples of 32", rounded)]


def _rec_resize_img(
    image_shape: Any,
    padding: str = "true",
    infer_mode: Any = None,
    eval_mode: Any = None,
    character_dict_path: Any = None,
) -> list[Step]:
    height, width = _size(image_shape[1:])
    if not _flag(padding):
        return [Resize.to((height, width)), _TO_UNIT]

    def size_for(h: int, w: int) -> Size:
        room = int(height * max(width / height, w / h))
        return height, min(math.ceil(height * (w / h)), room, _WIDEST_LINE)

    return [Resize(f"the height to {height}", size_for), _TO_UNIT, Pad((height, width))]


def _cls_resize_img(image_shape: Any) -> list[Step]:
    height, width = _size(image_shape[1:])
    text = f"the height to {height}, and the width to at most {width}"
    resize = Resize(text, lambda h, w: (height, min(math.ceil(height * (w / h)), width)))
    return [resize, _TO_UNIT, Pad((height, width))]


def _resize_table_image(
    max_len: Any = "488", resize_bboxes: Any = None, infer_mode: Any = None
) -> list[Step]:
    side = _length(max_len)
    return [_scaled(f"the long side to {side}", lambda h, w: side / max(h, w))]


def _padding_table_image(size: Any, pad_value: Any = "0") -> list[Step]:
    return [Pad(_size(size), _floats(pad_value))]


_TRANSFORM_OPS: dict[str, Callable[..., list[Step]]] = {
    "ClsResizeImg": _cls_resize_img,
    "CropImage": _crop_image,
    "DetResizeForTest": _det_resize_for_test,
    "NormalizeImage": _normalize_image,
    "PaddingTableImage": _padding_table_image,
    "RecResizeImg": _rec_resize_img,
    "ResizeImage": _resize_image,
    "ResizeTableImage": _resize_table_image,
}


# PaddleDetection


def _resize(target_size: Any, keep_ratio: str = "true", interp: str = "1") -> list[Step]:
    size, method = _size(target_size), OPENCV_METHODS[int(_choice(interp, *"01234"))]
    if not _flag(keep_ratio):
        return [Resize.to(size, method)]
    short, long = sorted(size)

    def ratio(h: int, w: int) -> float:
        fits = round(short / min(h, w) * max(h, w)) <= long
        return short / min(h, w) if fits else long / max(h, w)

    return [_scaled(f"the short side to {short}, and the long to at most {long}", ratio, method)]


def _letter_box_resize(target_size: Any) -> list[Step]:
    height, width = _size(target_size)
    resize = _scaled(f"to fit {height}x{width}", lambda h, w: min(height / h, width / w), "area")
    return [resize, Pad((height, width), (128.0,), "centre")]


def _normalize_detection(
    mean: Any = _MEAN, std: Any = _STD, is_scale: str = "true", norm_type: str = "mean_std"
) -> list[Step]:
    divisor = 255.0 if _flag(is_scale) else 1.0
    if _choice(norm_type, "mean_std", "none") == "none":
        return [Normalize(divisor=divisor)]
    return [Normalize(_floats(mean), _floats(std), divisor)]


def _pad(size: Any, fill_value: Any = "114") -> list[Step]:
    return [Pad(_size(size), _floats(fill_value))]


def _pad_stride(stride: Any = "0") -> list[Step]:
    return [PadToMultiple(_length(stride))] if int(stride) > 0 else []


_DETECTION_STEPS: dict[str, Callable[..., list[Step]]] = {
    "LetterBoxResize": _letter_box_resize,
    "NormalizeImage": _normalize_detection,
    "Pad": _pad,
    "PadStride": _pad_stride,
    "Resize": _resize,
}
