"""Reading images on CPython, and their way through prompts, chats and saves."""

import asyncio
import io
import json
from pathlib import Path

import pytest
from families import FAMILIES
from hosts import static_host
from pictures import check_corner, corner, data_url, saved, sound_files, wrong_files
from PIL import Image

from unbraid import Chat, UsageError, fetch_image, format_chat
from unbraid._images.headers import MAX_BYTES
from unbraid._images.reading import read_image
from unbraid.testing import ScriptedEngine

MARKER = "<__media__>"
FILE = saved(corner((30, 20)), orientation=6)


def image(url):
    return {"type": "image_url", "image_url": {"url": url}}


def text(words):
    return {"type": "text", "text": words}


def user(*parts):
    return {"role": "user", "content": list(parts)}


async def test_files_as_they_are_really_saved():
    for name, (file, size) in sound_files().items():
        check_corner(await read_image(file, name), size, name)


async def test_each_form_of_an_image(tmp_path):
    (path := tmp_path / "photo.jpg").write_bytes(FILE)
    opened = Image.open(io.BytesIO(FILE))
    for form in (bytearray(FILE), data_url(FILE), data_url(FILE).rstrip("="), path, opened):
        check_corner(await read_image(form, "it"), (30, 20), type(form))
    assert opened.size == (20, 30)


async def test_a_wrong_image_is_named_and_the_history_is_kept(tmp_path):
    chat = Chat(ScriptedEngine(["Hi.", "Yes."]))
    await chat.send("Hello")
    before = chat.to_json()
    others = [
        (FILE + bytes(MAX_BYTES), "limit is 50 MB"),
        (Image.new("1", (10_000, 9000)), "limit is 80 million"),
        ("photo.jpg", "not a base64 data URL.*Path"),
        ("data:image/png;base64,a", "base64 is damaged"),
        (tmp_path / "missing.jpg", "cannot be opened"),
        (None, "must be bytes"),
    ]
    for wrong, cause in [*wrong_files(), *others]:
        with pytest.raises(UsageError, match=rf"images\[1\] .*{cause}"):
            await chat.send("What is this?", images=[FILE, wrong])
    for words, images, cause in (("What?", FILE, "must be a list"), (None, [FILE], "need a text")):
        with pytest.raises(UsageError, match=cause):
            chat.send(words, images=images)
    assert chat.to_json() == before
    assert (await chat.send("Still there?")).content == "Yes."


async def test_an_address_is_fetched_only_on_request(tmp_path):
    (tmp_path / "photo.jpg").write_bytes(FILE)
    engine = ScriptedEngine([])
    with static_host(tmp_path) as host:
        address = f"{host.url}photo.jpg"
        with pytest.raises(UsageError, match=r"images\[0\] is a remote address.*fetch_image"):
            await Chat(engine).send("What is this?", images=[address])
        with pytest.raises(UsageError, match=r"messages\[0\] has an image that is a remote"):
            engine.generate([user(image(address))])
        assert not host.requests
        check_corner(await fetch_image(address), (30, 20), address)
        with pytest.raises(UsageError, match="HTTP 404"):
            await fetch_image(f"{host.url}missing.jpg")


@pytest.mark.parametrize("family", FAMILIES)
def test_images_keep_their_places_and_typed_markers_stay_text(family):
    first, second, third = (data_url(bytes([number])) for number in range(3))
    messages = [
        {"role": "system", "content": MARKER},
        user(image(first), text("one"), image(second), text("<__med"), text("ia__>")),
        {"role": "assistant", "content": MARKER},
        user(text("two"), image(third)),
    ]
    prompt = format_chat(FAMILIES[family], messages)
    assert prompt.images == (first, second, third)
    assert prompt.text.count(MARKER) == 3
    assert f"{MARKER}one{MARKER}" in prompt.text and f"two{MARKER}" in prompt.text


def test_the_images_are_those_that_the_template_shows():
    first, second = data_url(b"1"), data_url(b"2")
    messages = [user(image(first)), {"role": "assistant", "content": "A"}, user(image(second))]
    assert format_chat("{{ messages[-1].content }}", messages).images == (second,)
    joining = "{{ messages[-1].content | replace('#', '') }}"
    with pytest.raises(UsageError, match="kept for images"):
        format_chat(joining, [user(image(first), text("<__me#dia__>"))])


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ({"role": "system", "content": [image(data_url(FILE))]}, "in a user's message"),
        (user({"type": "image_url"}), "image part without"),
        (user({"type": "input_audio"}), "only other type is image_url"),
        (user(image("file:///photo.jpg")), "not a base64 data URL"),
    ],
)
def test_a_wrong_part_is_named(message, cause):
    with pytest.raises(UsageError, match=cause):
        ScriptedEngine([]).prompt([message])


async def test_turns_keep_their_order_and_a_save_keeps_the_images():
    chat = Chat(ScriptedEngine([f"It says {MARKER}.", "No."]))
    await asyncio.gather(chat.send(f"Is {MARKER} in it?", images=[FILE]), chat.send("Is it blue?"))
    (shown, asked), answer, *_ = (message["content"] for message in chat.messages)
    check_corner(shown["image_url"]["url"], (30, 20), "the history's")
    assert (asked, answer) == (text(f"Is {MARKER} in it?"), f"It says {MARKER}.")
    assert json.loads(chat.to_json())["version"] == 2
    assert Chat.from_json(chat.engine, chat.to_json()).messages == chat.messages


def test_a_chat_without_images_stays_version_1():
    stored = (Path(__file__).parents[1] / "stored/chat-1.json").read_bytes()
    again = json.loads(Chat.from_json(ScriptedEngine([]), stored).to_json())
    assert (again["version"], again["messages"]) == (1, json.loads(stored)["messages"])


async def test_the_window_counts_images_and_drops_the_oldest():
    engine = ScriptedEngine(["Yes."] * 6, context=1024)

    async def count_tokens(text, images=()):
        return len(text) // 4 + 300 * len(images)

    engine.queue.backend.count_tokens = count_tokens
    chat = Chat(engine)
    for _ in range(6):
        await chat.send("This one?", images=[FILE])
    assert [prompt.count(MARKER) for prompt in engine.prompts] == [1, 2, 2, 2, 2, 2]
    assert len(chat.messages) == 12
