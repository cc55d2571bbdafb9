"""What the tests share: formats, and readings that must agree however the text is cut."""

import json
import random

from families import FAMILIES

from unbraid import Parser, ParseResult, format_chat, parse

HELLO = [{"role": "user", "content": "Hello"}]


def tool(tool_name, *required, **properties):
    properties = {k: {"type": v} if isinstance(v, str | list) else v for k, v in properties.items()}
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    return {"type": "function", "function": {"name": tool_name, "parameters": parameters}}


TOOLS = [
    tool("brew", "leaf", leaf="string", cups="integer", hot="boolean"),
    tool("jot", "text", text="string", body="string"),
    tool("rest"),
]


def format_for(family, tools=TOOLS, **options):
    return format_chat(FAMILIES.get(family, family), HELLO, tools=tools, **options).format


def cut_up(text, seed):
    rng = random.Random(seed)
    cuts = sorted(rng.randint(0, len(text)) for _ in range(len(text) // 5 + 1))
    return [text[a:b] for a, b in zip([0, *cuts], [*cuts, len(text)], strict=True)]


def stream(chunks, format, reason="stop"):
    parser = Parser(format)
    return [event for chunk in chunks for event in parser.feed(chunk)] + parser.close(reason)


def read(output, format, reason="stop"):
    """The result, after checking that it is the same whole, by character and cut at random."""
    result = ParseResult.from_events(stream([output], format, reason))
    for chunks in (output, cut_up(output, 1), cut_up(output, 2)):
        assert ParseResult.from_events(stream(chunks, format, reason)) == result
    if reason == "stop":
        assert parse(output, format) == result
    return result


def calls(result):
    return [(call.name, call.args) for call in result.tool_calls]


def previews(events):
    """Each sound call's joined deltas, checking that its name came first and its call last."""
    started, joined = {}, []
    for event in events:
        if event.kind == "tool_call_start":
            started[event.id] = event.name, []
        elif event.kind == "tool_call_delta":
            started[event.id][1].append(event.text)
        elif event.kind == "tool_call" and not event.error:
            name, pieces = started.pop(event.id)
            assert name == event.name
            joined.append(json.loads("".join(pieces)))
    return joined


def finish(coroutine):
    """Run a coroutine that never really waits. Under Pyodide, a test cannot start a loop."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        return done.value
    raise AssertionError("it waited")


async def played(items):
    for item in items:
        yield item


async def collect(events):
    return [event async for event in events]


def call(name="brew", **args):
    """A call as the test engines' default template writes it."""
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': args})}\n</tool_call>"


def roles(chat):
    return [message["role"] for message in chat.messages]
