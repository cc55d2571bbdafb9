"""Images, against a real llama-server."""

import pytest
from helpers import collect
from image_checks import check_seeing
from llama_server import llama_server
from pictures import data_url, saved, word

from unbraid import Chat, UsageError, connect
from unbraid._site import models

PHOTO = saved(word("HOUSE", (4000, 3000), "red"), "WEBP", orientation=6, method=0)


@pytest.fixture(scope="module")
def seeing_url():
    model = models.obtain("smolvlm_256m")
    with llama_server(*model.files, "--mmproj", *model.projector) as (url, _):
        yield url


def asking(url):
    parts = [{"type": "text", "text": "What word is written here?"}]
    return [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}, *parts]}]


async def test_a_photo_and_further_questions(seeing_url):
    async with await connect(seeing_url) as engine:
        await check_seeing(engine, PHOTO)


async def test_a_damaged_image_part_ends_the_stream(seeing_url):
    async with await connect(seeing_url) as engine:
        (refusal,) = await collect(engine.generate(asking(data_url(PHOTO[:999]))))
        assert refusal.recoverable and "Image 1 of the prompt is damaged" in refusal.message


async def test_a_server_without_a_projector(server_url):
    async with await connect(server_url) as engine:
        for history, images in (([], [PHOTO]), (asking(data_url(PHOTO)), [])):
            history += [{"role": "assistant", "content": "Hi."}]
            chat = Chat(engine, messages=history)
            with pytest.raises(UsageError, match=r"cannot see images.*--mmproj"):
                await chat.send("What is this?", images=images)
            assert chat.messages == history
