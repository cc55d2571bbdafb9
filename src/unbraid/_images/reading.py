"""Takes an image in any form that a caller may have it in."""

import asyncio
from pathlib import Path
from typing import Any

from unbraid import _browser as browser
from unbraid._errors import UsageError
from unbraid._images import canvas
from unbraid._images.headers import LONGEST_SIDE, MAX_BYTES, ImageError, check_bytes, read_header
from unbraid._images.urls import bytes_of, is_remote, jpeg_url

_SILENT_SECONDS = 30


async def read_image(image: Any, name: str = "The image", side: int = LONGEST_SIDE) -> str:
    """Give an image as the data URL of an upright JPEG, without the file's metadata.

    Its longer side has at most `side` pixels. An error calls the image `name`.
    """
    try:
        return jpeg_url(await _shrunk(image, side))
    except ImageError as error:
        raise UsageError(f"{name} {error}.") from None


async def fetch_image(address: str) -> str:
    """Download an image, and give it as a data URL for `images=` or a message."""
    if not isinstance(address, str) or not (browser.IN_BROWSER or is_remote(address)):
        raise UsageError(f"fetch_image takes an http or https address; got {address!r:.80}.")
    data = await (_fetched_in_browser if browser.IN_BROWSER else _fetched_with_httpx)(address)
    return await read_image(data, address)


async def _shrunk(image: Any, side: int) -> bytes:
    if hasattr(image, "getbands"):
        from unbraid._images.pillow import shrink

        return shrink(image, side)
    data = await _bytes(image)
    header = read_header(data)
    if browser.IN_BROWSER:
        return await canvas.shrink_file(data, header, side)
    from unbraid._images.pillow import shrink_file

    return await asyncio.to_thread(shrink_file, data, side)


async def _bytes(image: Any) -> bytes:
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if isinstance(image, str):
        return bytes_of(image)
    if isinstance(image, Path):
        try:
            with image.open("rb") as file:
                return file.read(MAX_BYTES + 1)
        except OSError as error:
            raise ImageError(f"cannot be opened ({error})") from None
    if hasattr(image, "arrayBuffer") and hasattr(image, "size"):
        check_bytes(image.size)
        try:
            return await browser.first_bytes(image, image.size)
        except Exception as error:  # The file was moved or changed after it was picked.
            raise ImageError(f"cannot be opened ({error})") from None
    kind = type(image).__name__
    raise ImageError(f"must be bytes, a picked file, a data URL, a Path or a PIL image; got {kind}")


async def _fetched_in_browser(address: str) -> bytes:
    options = {"url": browser.absolute(address), "most": MAX_BYTES, "seconds": _SILENT_SECONDS}
    job = browser.Job("images.download", options)
    try:
        await job.run()
    except browser.BridgeError as error:
        raise _not_fetched(address, f"{error}; its server must allow CORS") from None
    return await browser.first_bytes(job.handle, MAX_BYTES + 1)


async def _fetched_with_httpx(address: str) -> bytes:
    import httpx

    data = bytearray()
    try:
        async with (
            httpx.AsyncClient(follow_redirects=True, timeout=_SILENT_SECONDS) as client,
            client.stream("GET", address) as response,
        ):
            if not response.is_success:
                raise _not_fetched(address, f"HTTP {response.status_code}")
            async for piece in response.aiter_bytes():
                data += piece
                if len(data) > MAX_BYTES:
                    break
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise _not_fetched(address, str(error) or type(error).__name__) from None
    return bytes(data)


def _not_fetched(address: str, cause: str) -> UsageError:
    return UsageError(f"{address} could not be fetched ({cause}). Check the address.")
