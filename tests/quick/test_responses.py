"""What llama.cpp may send back, sound or not."""

import httpx
import pytest
from helpers import HELLO, collect

from unbraid import Engine, Error, Preset, Token, Usage
from unbraid._backends.llama import LlamaBackend
from unbraid._backends.protocol import ModelInfo
from unbraid._backends.server import Server
from unbraid.testing import TEMPLATE


class Canned:
    """A transport that answers each request with the next list of chunks."""

    def __init__(self, responses):
        self.responses = iter(responses)

    async def chunks(self, body):
        for chunk in next(self.responses):
            yield chunk


def answering(*responses):
    info = ModelInfo(TEMPLATE, 4096)
    return Engine(LlamaBackend(Canned(responses), info), info, Preset("canned"))


def saying(text):
    return [
        {"choices": [{"text": text}]},
        {"choices": [{"finish_reason": "stop"}], "timings": None},
    ]


@pytest.mark.parametrize("error", ["boom", {"message": "boom"}])
async def test_an_error_in_either_shape_is_an_error_event(error):
    assert await collect(answering([{"error": error}]).generate(HELLO)) == [Error("boom", True)]


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (500, '{"error": "boom"}'),
        (200, '{"error": "boom"}'),
        (200, 'data:{"error": "boom"}\r\n\r\n'),
        (200, 'error: {"message": "boom"}\n\n'),
    ],
)
async def test_a_servers_error_keeps_its_cause_however_it_is_sent(status, body):
    server, info = Server("http://server.invalid", None), ModelInfo(TEMPLATE, 4096)
    transport = httpx.MockTransport(lambda request: httpx.Response(status, text=body))
    server._http._client = httpx.AsyncClient(transport=transport)
    async with Engine(LlamaBackend(server, info), info, Preset("canned")) as engine:
        (error,) = await collect(engine.generate(HELLO))
    assert "boom" in error.message


async def test_timings_may_be_null():
    assert await collect(answering(saying("Hi")).generate(HELLO)) == [Token("Hi"), Usage()]


@pytest.mark.parametrize("chunk", [{"choices": [1]}, {"choices": [{"text": 1}]}, {"timings": "x"}])
async def test_a_chunk_of_another_shape_is_an_error_event(chunk):
    (error,) = await collect(answering([chunk]).generate(HELLO))
    assert "not llama.cpp's" in error.message


async def test_a_server_that_ignores_grammars_gives_no_wrong_value():
    engine = answering(*[saying("Seven."), saying("")] * 3)
    events = await collect(engine.respond(HELLO, schema=int, enable_thinking=False))
    assert [event.kind for event in events].count("retry") == 2
    assert "does not fit the schema" in events[-1].message
