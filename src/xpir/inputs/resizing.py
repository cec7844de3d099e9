"""Resizes as OpenCV does, since deployed models get its pixels. Pillow smooths when it shrinks."""

import math

import numpy as np
from PIL import Image

from xpir.dialects.core.types import Array

OPENCV_METHODS = ("nearest", "bilinear", "bicubic", "area", "lanczos")
"""In the order of OpenCV's numbers for them."""
PILLOW_METHODS = {f"Pillow's {each.name.lower()}": each for each in Image.Resampling}


def resize(pixels: Array, height: int, width: int, method: str) -> Array:
    """`pixels` has rows, columns and channels. Bytes are rounded to bytes again."""
    if pixels.shape[:2] == (height, width):
        return pixels
    if method in PILLOW_METHODS:
        source = pixels if pixels.dtype == np.uint8 else pixels.astype(np.float32)
        planes = (Image.fromarray(plane) for plane in np.moveaxis(source, 2, 0))
        images = (each.resize((width, height), PILLOW_METHODS[method]) for each in planes)
        return np.dstack([np.asarray(image) for image in images])
    rows = _resize_rows(pixels, height, method)
    resized = _resize_rows(rows.swapaxes(0, 1), width, method).swapaxes(0, 1)
    return np.rint(resized).clip(0, 255).astype(np.uint8) if pixels.dtype == np.uint8 else resized


def _resize_rows(pixels: Array, count: int, method: str) -> Array:
    taps, weights = _taps(len(pixels), count, method)
    taps = taps.clip(0, len(pixels) - 1).astype(np.intp)
    weights = (weights / weights.sum(1, keepdims=True)).astype(np.float32)
    resized = np.zeros((count, *pixels.shape[1:]), np.float32)
    for rows, weight in zip(taps.T, weights.T, strict=True):
        resized += pixels[rows] * weight[:, None, None]
    return resized


def _taps(old: int, new: int, method: str) -> tuple[Array, Array]:
    """For each new row, the old rows that it is made of, and their weights."""
    step = 1 / (new / old)
    starts = np.arange(new)[:, None] * step
    if method == "nearest":
        return np.floor(starts), np.ones_like(starts)
    if method == "area":
        taps = np.floor(starts) + np.arange(math.ceil(step) + 1)
        return taps, (np.minimum(taps + 1, starts + step) - np.maximum(taps, starts)).clip(0)
    reach = {"bilinear": 1, "bicubic": 2, "lanczos": 4}[method]
    centres = starts + step / 2 - 0.5
    taps = np.floor(centres) + np.arange(1 - reach, 1 + reach)
    x = np.abs(taps - centres)
    if method == "bilinear":
        return taps, 1 - x
    if method == "lanczos":
        return taps, np.sinc(x) * np.sinc(x / reach)
    a = -0.75
    return taps, np.where(x <= 1, ((a + 2) * x - a - 3) * x * x + 1, a * (x - 1) * (x - 2) ** 2)
