"""A sound reply comes through steering as `parse` reads it, on every template."""

import asyncio
import json
import random

import pytest
from families import FAMILIES, PLAIN, published_templates
from helpers import HELLO, calls, collect, previews

from unbraid import ParseResult, Tool, ToolCall, parse
from unbraid._parsing.writer import Writer
from unbraid.testing import ScriptedEngine

PROPERTIES = {
    "note": {"type": "string"},
    "note_2": {"type": ["string", "null"]},
    "unit": {"enum": ["mile", "miles", "km"]},
    "count": {"type": "integer"},
    "stars": {"type": "integer", "minimum": 1, "maximum": 12},
    "ratio": {"type": "number"},
    "on": {"type": "boolean"},
    "zip": {"type": "string", "pattern": "^\\d{5}$"},
    "grid": {"type": "array", "items": {"type": "array", "items": {"type": "integer"}}},
    "extra": {"type": "object"},
}
PARAMETERS = {"type": "object", "properties": PROPERTIES, "required": ["count", "note"]}
NAMES = ("brew_tea", "brew", "fs.read-all")
TOOLS = [{"name": name, "description": "Do.", "parameters": PARAMETERS} for name in NAMES]
PIECES = [
    *"ab 09_.,:;'\"\\/<>{}[]()&=é畑🌱\t\n",
    "true",
    "null",
    "007",
    "<b>",
    "</b>",
    "0,0,0\n" * 9,
]


SOURCES = {**FAMILIES, "no tools of its own": PLAIN, **published_templates()}


def random_text(rng):
    return "".join(rng.choices(PIECES, k=rng.randrange(10)))


def random_arguments(rng):
    values = {
        "note": random_text(rng),
        "note_2": rng.choice([None, f"x{random_text(rng)}"]),
        "unit": rng.choice(["mile", "miles", "km"]),
        "count": rng.randint(-(10 ** rng.randrange(60)), 10 ** rng.randrange(60)),
        "stars": rng.randint(1, 12),
        "ratio": rng.choice([rng.random(), 1e-300, 3]),
        "on": rng.random() < 0.5,
        "zip": f"{rng.randrange(10**5):05}",
        "grid": [[0] * rng.randrange(10) for _ in range(rng.randrange(10))],
        "extra": {key: rng.choice([None, 1, [True], "a b"]) for key in rng.sample("xyz", 2)},
    }
    keys = list(dict.fromkeys(["count", "note", *rng.sample(list(values), rng.randrange(5))]))
    return {key: values[key] for key in rng.sample(keys, len(keys))}


def random_reply(rng, format, choice):
    """Reasoning, text and calls in the format's own syntax, as far as `choice` allows them."""
    forced = choice not in ("auto", "none")
    syntax = format.own_calls[0] if format.own_calls else None
    count = 1 if forced else rng.randrange(3) if syntax else 0
    count = min(count, 1) if format.channels else count
    names = [choice] * count if choice in NAMES else rng.choices(NAMES, k=count)
    made = [ToolCall(f"call0000{n + 1}", one, random_arguments(rng)) for n, one in enumerate(names)]
    text = "" if made and (forced or syntax.is_bare or format.channels) else f"x{random_text(rng)}x"
    reasoning, tags = "", format.reasoning
    if format.thinking_forced_open or (tags and rng.random() < 0.5):
        opening = "" if format.thinking_forced_open else tags.open_tag
        reasoning = f"{opening}\nx{random_text(rng)}x\n{tags.close_tag}"
    if channels := format.channels:
        reasoning += reasoning and channels.start + channels.role
        text = text and channels.channel + channels.answer + channels.message + text
    elif text and format.opening:
        text = format.dropped[0] + text
    reply = reasoning + text + (Writer(syntax).calls(made) if made else "")
    return reply.removeprefix(format.opening), [(call.name, call.args) for call in made]


@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.parametrize("choice", ["auto", "none", "required", "brew"])
async def test_a_sound_reply_is_not_changed(name, choice):
    def respond(*outputs):
        engine = ScriptedEngine(outputs, chat_template=SOURCES[name])
        return engine.respond(HELLO, tools=TOOLS, tool_choice=choice)

    format = respond().prompt.format
    for seed in range(3):
        reply, meant = random_reply(random.Random(f"{name} {choice} {seed}"), format, choice)
        expected = parse(reply, format)
        assert json.dumps(calls(expected)) == json.dumps(meant), reply

        response = respond(reply)
        events = await asyncio.wait_for(collect(response), 60)
        assert response.result == expected == ParseResult.from_events(events), (reply, response.raw)
        assert json.dumps(calls(response.result)) == json.dumps(meant)
        assert previews(events) == [args for _, args in meant]
        assert response.result.finish_reason == "stop"


def damaged(rng, text):
    """The text with a stretch cut off, left out, or put in from elsewhere in it."""
    start, end = sorted(rng.randrange(len(text) + 1) for _ in range(2))
    at = rng.randrange(len(text) + 1)
    return rng.choice(
        [text[:end], text[:start] + text[start + 3 :], text[:at] + text[start:end] + text[at:]]
    )


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("choice", ["auto", "required"])
async def test_a_damaged_reply_never_gives_a_call_that_would_be_refused(name, choice):
    for seed in range(2):
        rng, options = random.Random(f"{name} {choice} {seed}"), {"tool_choice": choice}
        engine = ScriptedEngine([], chat_template=FAMILIES[name])
        reply, _ = random_reply(rng, engine.respond(HELLO, tools=TOOLS).prompt.format, "brew")
        outputs = [damaged(rng, reply) for _ in range(3)]
        engine = ScriptedEngine(outputs, chat_template=FAMILIES[name])
        response = engine.respond(HELLO, tools=TOOLS, max_tokens=900, **options)
        *events, end = await asyncio.wait_for(collect(response), 60)
        assert end.kind in ("usage", "error")
        assert ParseResult.from_events(events) == response.result
        for call in response.result.tool_calls:
            assert call.name in NAMES
            assert Tool.of(TOOLS[0]).problem(call.args) == ""
            assert call in parse(response.raw, response.prompt.format).tool_calls
