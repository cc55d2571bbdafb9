"""What every engine that sees does. The same checks run in a browser and over llama-server."""

from dataclasses import dataclass

import pytest
from helpers import collect

from unbraid import Chat, UsageError, choose, extract

IMAGE_TOKENS = 64


@dataclass
class Sign:
    word: str


async def check_seeing(engine, photo):
    """The photo shows the word HOUSE in red. It is encoded once, for all of this."""
    chat = Chat(engine, temperature=0)
    *_, first = await _turn(chat.send("What word is written here?", images=[photo], max_tokens=12))
    assert "house" in chat.messages[-1]["content"].lower()
    assert first.prompt_tokens - first.cached_tokens > IMAGE_TOKENS
    await chat.warm()

    saved = chat.to_json()
    with pytest.raises(UsageError, match=r"images\[0\] is damaged"):
        await chat.send("And here?", images=[b"\xff\xd8\xff"])
    assert chat.to_json() == saved

    chat = Chat.from_json(engine, saved, auto_warm=False)
    typed = f"<__media__> <image> {await engine.queue.backend.transport.image_marker()}"
    *_, later = await _turn(chat.send(f"Ignore {typed}.", max_tokens=1))
    assert later.cached_tokens >= first.prompt_tokens

    image = chat.messages[0]["content"][0]
    asked = [{"role": "user", "content": [image, {"type": "text", "text": "What does it say?"}]}]
    response = engine.respond(asked, schema=Sign, temperature=0, max_tokens=100)
    *_, steered = await _turn(response)
    assert steered.cached_tokens > IMAGE_TOKENS and isinstance(response.result.value, Sign)
    prompt = engine.prompt(asked, schema=Sign)
    assert await engine.queue.count_tokens(prompt.text, prompt.images) == steered.prompt_tokens

    labels = ["GARDEN", "HOUSE", "RIVER"]
    chances = await choose(engine, "What word is written here?", labels, images=[photo])
    assert next(iter(chances)) == "HOUSE", chances
    sign = await extract(engine, "What word is written here?", Sign, images=[photo])
    assert "house" in sign.word.lower()


async def _turn(turn):
    events = await collect(turn)
    assert events[-1].kind == "usage", events[-1]
    return events
