"""Reads an image's size without decoding it, and holds the limits.

A browser can only learn the size by decoding, and a small file can stand for gigabytes of pixels.
"""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass

MAX_BYTES = 50_000_000
MAX_PIXELS = 80_000_000
LONGEST_SIDE = 1024
"""What an image is shrunk to, unless a model's preset says less."""
JPEG_QUALITY = 92
_JPEG_SEGMENT = re.compile(rb"\xff([^\x00\x01\xd0-\xd9\xff])")
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_MAX_CHUNKS = 100_000


class ImageError(ValueError):
    """What is wrong with an image, in words that follow its name."""


DAMAGED = "is damaged or cut short, and cannot be decoded. Save or copy it again"


@dataclass(frozen=True)
class Header:
    """What a file says of itself."""

    width: int
    height: int
    exif: slice | None = None
    """Where a WebP's EXIF chunk is, with its own heading."""


def check_bytes(size: int) -> None:
    """Refuse a file that is past the limit."""
    if size > MAX_BYTES:
        raise ImageError(f"is too large: the limit is {MAX_BYTES / 1e6:.0f} MB. Shrink it")


def check_pixels(width: int, height: int) -> None:
    """Refuse a size that is past the limit, or empty."""
    if not (width and height):
        raise ImageError("has no pixels")
    if width * height > MAX_PIXELS:
        raise ImageError(
            f"is too large: it has {width:,} by {height:,} pixels, and the limit is "
            f"{MAX_PIXELS / 1e6:.0f} million. Shrink it"
        )


def read_header(data: bytes) -> Header:
    """The header of a JPEG, PNG, WebP or GIF that is within the limits."""
    check_bytes(len(data))
    try:
        header = _header(data)
    except struct.error:
        raise ImageError(DAMAGED) from None
    check_pixels(header.width, header.height)
    return header


def _header(data: bytes) -> Header:
    if data.startswith(b"\xff\xd8"):
        return _jpeg(data)
    if data.startswith(b"\x89PNG"):
        return Header(*struct.unpack_from(">II", data, 16))
    if data.startswith(b"GIF8"):
        return Header(*struct.unpack_from("<HH", data, 6))
    if data.startswith(b"RIFF") and data[8:12] == b"WEBP":
        return _webp(data)
    if data[4:8] == b"ftyp":
        raise ImageError("is HEIC, AVIF or a video, which cannot be read. Export it as a JPEG")
    start = f"it starts with {data[:12]!r}" if data else "it is empty"
    raise ImageError(f"is not a JPEG, PNG, WebP or GIF file: {start}")


def _jpeg(data: bytes) -> Header:
    position = 2
    for _ in range(_MAX_CHUNKS):
        if not (segment := _JPEG_SEGMENT.search(data, position)):
            break
        if ord(segment[1]) in _JPEG_FRAMES:
            height, width = struct.unpack_from(">HH", data, segment.end() + 3)
            return Header(width, height)
        position = segment.end() + struct.unpack_from(">H", data, segment.end())[0]
    raise ImageError(DAMAGED)


def _webp(data: bytes) -> Header:
    if data[12:16] == b"VP8 ":
        return Header(*(side & 0x3FFF for side in struct.unpack_from("<HH", data, 26)))
    if data[12:16] == b"VP8L":
        (bits,) = struct.unpack_from("<I", data, 21)
        return Header((bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1)
    sides = struct.unpack_from("3s3s", data, 24)
    width, height = (int.from_bytes(side, "little") + 1 for side in sides)
    exif = next((chunk for chunk in _chunks(data) if data.startswith(b"EXIF", chunk.start)), None)
    return Header(width, height, exif)


def _chunks(data: bytes) -> Iterator[slice]:
    position = 12
    for _ in range(_MAX_CHUNKS):
        if position + 8 > len(data):
            return
        (size,) = struct.unpack_from("<I", data, position + 4)
        yield slice(position, position + 8 + size)
        position += 8 + size + size % 2
