"""Data URLs, which is how a message holds an image."""

import binascii
import re
from base64 import b64decode, b64encode

from unbraid._images.headers import ImageError, check_bytes

_START = re.compile(r"data:[^,]{0,200};base64,", re.IGNORECASE)
_REMOTE = re.compile(r"\s*https?://", re.IGNORECASE)


def is_remote(address: str) -> bool:
    """Whether it is an address on the web."""
    return bool(_REMOTE.match(address))


def check_url(url: str) -> None:
    """Refuse all but a data URL that is within the limit. The URL is not decoded."""
    if is_remote(url):
        raise ImageError(
            "is a remote address, which is not fetched unless you ask. "
            "Pass `await unbraid.fetch_image(address)` in its place"
        )
    if not (start := _START.match(url)):
        raise ImageError(
            f"is the text {url[:40]!r}, and not a base64 data URL. "
            "For a file on disk, pass its bytes or a pathlib.Path as one of images="
        )
    check_bytes((len(url) - start.end()) * 3 // 4 - url[-2:].count("="))


def bytes_of(url: str) -> bytes:
    """The file in a data URL."""
    check_url(url)
    try:
        return b64decode(url.partition(",")[2] + "==")
    except (binascii.Error, ValueError):
        raise ImageError("is a data URL whose base64 is damaged") from None


def jpeg_url(jpeg: bytes) -> str:
    """The data URL of a JPEG."""
    return f"data:image/jpeg;base64,{b64encode(jpeg).decode()}"
