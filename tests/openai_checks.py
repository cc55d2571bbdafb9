"""Holds the OpenAI client's responses to OpenAI's schema, and streams to whole replies.

The schema is the `openai` package's response types, which OpenAI generates from its specification.
They are applied to the bytes of each response, strictly, since the SDK itself checks nothing.
"""

import json

import openai
import pydantic
import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types import ErrorObject
from openai.types.chat import ChatCompletion, ChatCompletionChunk

ADDED_FIELDS = {"reasoning_content", "invalid_calls"}


def valid(kind, text):
    """The value of some JSON, which must need no conversion and have no field but the schema's."""
    value = kind.model_validate_json(text, strict=True)
    assert set(_unknown_fields(value)) <= ADDED_FIELDS
    return value


def _unknown_fields(value):
    if isinstance(value, pydantic.BaseModel):
        yield from value.model_extra
        value = [field for _, field in value]
    for item in value if isinstance(value, list) else ():
        yield from _unknown_fields(item)


def answering(**json_schema):
    return {"type": "json_schema", "json_schema": {"name": "answer", **json_schema}}


async def whole(client, messages, **request):
    create = client.chat.completions.with_raw_response.create
    return valid(ChatCompletion, (await create(model="any", messages=messages, **request)).text)


async def event_data(resource, **request):
    """The text of each server-sent event, but for the one that has to end them."""
    async with resource.with_streaming_response.create(model="any", stream=True, **request) as sent:
        assert sent.headers["content-type"] == "text/event-stream"
        *events, last = [line.removeprefix("data: ") async for line in sent.iter_lines() if line]
    assert last == "[DONE]"
    return events


async def chunks(client, messages, **request):
    events = await event_data(client.chat.completions, messages=messages, **request)
    return [valid(ChatCompletionChunk, event) for event in events]


def gathered(chunks):
    """What the SDK's own accumulator makes of a stream."""
    state = ChatCompletionStreamState()
    for chunk in chunks:
        state.handle_chunk(chunk)
    return state.current_completion_snapshot


def calls_in(message):
    return [
        (call.function.name, json.loads(call.function.arguments))
        for call in message.tool_calls or ()
    ]


def _told(choice):
    message = choice.message
    calls = [(one.function.name, one.function.arguments) for one in message.tool_calls or ()]
    tokens = [one.token for one in choice.logprobs.content] if choice.logprobs else []
    texts = message.role, message.content or "", message.model_extra
    return choice.index, choice.finish_reason, texts, calls, tokens


async def both_ways(new_client, messages, **request):
    """A whole reply, after checking that a stream of it says the same."""
    reply = await whole(new_client(), messages, **request)
    options = {"stream_options": {"include_usage": True}}
    sent = await chunks(new_client(), messages, **request, **options)
    assert len({(chunk.id, chunk.created, chunk.model) for chunk in sent}) == 1
    streamed = gathered(sent)
    assert list(map(_told, streamed.choices)) == list(map(_told, reply.choices))
    counts = {"prompt_tokens", "completion_tokens", "total_tokens"}
    assert streamed.usage.model_dump(include=counts) == reply.usage.model_dump(include=counts)
    return reply


async def refusal(request, kind=openai.BadRequestError):
    """The error that a request raises, which must be in OpenAI's shape."""
    with pytest.raises(kind) as raised:
        await request
    assert set(raised.value.body) == {"message", "type", "param", "code"}
    return valid(ErrorObject, json.dumps(raised.value.body))
