"""Shrinks an image with Pillow: a file on CPython, and a PIL image anywhere."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image, ImageOps

from unbraid._images.headers import DAMAGED, JPEG_QUALITY, ImageError, check_pixels


def shrink_file(data: bytes, side: int) -> bytes:
    """The image as a small, upright JPEG."""
    with _decoding():
        image = Image.open(io.BytesIO(data))
        image.draft(None, (side, side))  # A JPEG can be decoded at a fraction of its size.
    return shrink(image, side)


def shrink(image: Image.Image, side: int) -> bytes:
    """A PIL image as a small, upright JPEG. The image itself is not changed."""
    check_pixels(*image.size)
    with _decoding():
        image = ImageOps.exif_transpose(image)
        if image.mode.startswith("I;16"):  # Converting it would clip all but the darkest values.
            image = image.convert("I").point(lambda value: value / 256)
        image = image.convert("RGBA")
    image.thumbnail((side, side), Image.Resampling.LANCZOS)
    page, file = Image.new("RGB", image.size, "white"), io.BytesIO()
    page.paste(image, mask=image)
    page.save(file, "JPEG", quality=JPEG_QUALITY)
    return file.getvalue()


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except (OSError, SyntaxError, ValueError, struct.error, Image.DecompressionBombError):
        raise ImageError(DAMAGED) from None
