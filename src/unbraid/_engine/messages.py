"""Makes a user's message out of a text and images."""

from collections.abc import Sequence
from typing import Any

from unbraid._engine.engine import Engine
from unbraid._errors import LoadError, UsageError
from unbraid._events import Error, Message
from unbraid._templates.images import IMAGE_MARKER

Part = dict[str, Any]


def checked_images(images: Any) -> list[Any]:
    """The images of a list or a `FileList`. A file input's list changes, so it is copied."""
    if images is None:
        return []
    if not (isinstance(images, list | tuple) or hasattr(images, "length")):
        raise UsageError(f"images must be a list; got {type(images).__name__}.")
    return list(images)


async def image_parts(engine: Engine, images: Sequence[Any]) -> list[Part]:
    """OpenAI's part for each image, which is upright and small. The engine is then ready to see."""
    if not images:
        return []
    from unbraid._images.reading import read_image

    engine.check_sees()
    urls = [await read_image(image, f"images[{index}]") for index, image in enumerate(images)]
    # Counting fetches the projector, so a failure comes before the images are in any history.
    if isinstance(count := await engine.queue.count_tokens(IMAGE_MARKER, urls[:1]), Error):
        raise LoadError(count.message)
    return [{"type": "image_url", "image_url": {"url": url}} for url in urls]


def user_message(text: str, parts: Sequence[Part]) -> Message:
    """The message. Images go first, so that they stay cached when only the text changes."""
    return {"role": "user", "content": [*parts, {"type": "text", "text": text}] if parts else text}
