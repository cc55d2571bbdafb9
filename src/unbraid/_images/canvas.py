"""Shrinks an image with the browser's own decoder, which costs a page no download."""

import struct
from base64 import b64decode, b64encode

from unbraid._browser import BridgeError, Job
from unbraid._images.headers import DAMAGED, JPEG_QUALITY, Header, ImageError

_EXIF = b"Exif\0\0"
_LONGEST_SEGMENT = 65_000


async def shrink_file(data: bytes, header: Header, side: int) -> bytes:
    """The image as a small, upright JPEG."""
    if not (chunk := header.exif):
        return await _redrawn(data, side)
    # Not every browser turns a WebP by its EXIF, but each turns a JPEG. So the EXIF moves there.
    jpeg = await _redrawn(data[: chunk.start] + b"JUNK" + data[chunk.start + 4 :], side)
    exif = _EXIF + data[chunk][8:_LONGEST_SEGMENT].removeprefix(_EXIF)
    segment = struct.pack(">HH", 0xFFE1, len(exif) + 2) + exif
    return await _redrawn(jpeg[:2] + segment + jpeg[2:], side)


async def _redrawn(data: bytes, side: int) -> bytes:
    options = {"data": b64encode(data).decode(), "side": side, "quality": JPEG_QUALITY}
    try:
        return b64decode(await Job("images.redraw", options).run())
    except BridgeError as error:
        is_damaged = error.code == "InvalidStateError"
        raise ImageError(DAMAGED if is_damaged else f"could not be read ({error})") from None
