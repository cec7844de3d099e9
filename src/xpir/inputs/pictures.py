"""Picture files, as the pixels that a viewer shows."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from xpir.dialects.core.types import Array
from xpir.errors import XpirError
from xpir.formats import sniffing

_FORMATS = ("AVIF", "BMP", "GIF", "JPEG", "JPEG2000", "PNG", "PPM", "TIFF", "WEBP")
"""Pillow knows more, but hands some of those to other programs."""
_SUFFIXES = ".avif .bmp .gif .heic .heif .jfif .jp2 .jpeg .jpg .pgm .png .ppm .tif .tiff .webp"


def is_picture(path: Path) -> bool:
    """By its name, so that a broken picture is an error, or else by its content."""
    if path.suffix.lower() in _SUFFIXES.split():
        return True
    if not path.is_file():  # a pipe can be read only once
        return False
    try:
        with _open(path):
            return True
    except Exception:
        return False


def read_pixels(path: Path, grey: bool = False) -> Array:
    """Rows, columns and RGB or grey, in 8 bits."""
    return np.atleast_3d(np.asarray(_read(path).convert("L" if grey else "RGB")))


def thumbnail(path: Path, side: int) -> bytes:
    """A JPEG that fits in a square."""
    image, file = _read(path).convert("RGB"), io.BytesIO()
    image.thumbnail((side, side))
    image.save(file, "JPEG", quality=85, comment=b"")
    return file.getvalue()


def _open(path: Path) -> Image.Image:
    Image.init()
    return Image.open(path, formats=[name for name in _FORMATS if name in Image.OPEN])


def _read(path: Path) -> Image.Image:
    """The first frame, upright, in 8 bits, and on white where it is transparent."""
    try:
        with _open(path) as opened:
            image = ImageOps.exif_transpose(opened)
    except Image.UnidentifiedImageError:
        if path.is_file() and path.stat().st_size < 1024:
            sniffing.refuse_impostor(path.read_bytes(), path)
        raise XpirError(
            f"{path} is not a picture that xpir can read; save it as PNG or JPEG, or leave it out"
        ) from None
    except Exception as error:  # Pillow's decoders raise many kinds
        cause = getattr(error, "strerror", None) or error
        raise XpirError(f"cannot read the picture {path}: {cause}") from None
    assert image is not None
    if image.mode.startswith(("I", "F")):
        image = _from_16_bits(image, path)
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(white, image.convert("RGBA"))
    return image


def _from_16_bits(image: Image.Image, path: Path) -> Image.Image:
    """Pillow's own conversion clips at 255 and does not scale."""
    values = np.asarray(image)
    if image.mode == "F" or values.min() < 0 or values.max() > 65535:
        raise XpirError(
            f"{path} has 32-bit pixels, whose range is unknown; save it in 8 or 16 bits"
        )
    if (clear := image.info.get("transparency")) is not None:
        values = np.where(values == clear, 65535, values)
    return Image.fromarray(np.rint(values / 257).astype(np.uint8))
