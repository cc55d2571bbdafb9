"""The OpenAI client honours or refuses each parameter, and stops the model when it is left."""

import asyncio
import subprocess
import sys
from types import SimpleNamespace

import openai
import pytest
from helpers import HELLO, TOOLS, collect
from openai.types import completion_create_params as text_params
from openai.types.chat import completion_create_params as chat_params
from openai_checks import answering, refusal, whole

from unbraid import Engine, Preset, Usage, UsageError
from unbraid._backends.llama import LlamaBackend
from unbraid._backends.protocol import ModelInfo
from unbraid._decoding.requests import Chunk
from unbraid.openai import client
from unbraid.testing import TEMPLATE, ScriptedEngine

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # The SDK says so of text completions.


class Model:
    """A backend that notes its requests. One that stalls writes a word, and then never ends."""

    def __init__(self, stalls=False, **info):
        self.requests, self.stalls = [], stalls
        self.has_stalled, self.has_stopped = asyncio.Event(), asyncio.Event()
        self.client = client(Engine(self, ModelInfo(TEMPLATE, 4096, **info), Preset("model")))

    async def complete(self, request):
        self.requests.append(request)
        try:
            yield Chunk("Word", Usage(finish_reason=""))
            if self.stalls:
                self.has_stalled.set()
                await asyncio.Future()
            yield Chunk("", Usage())
        finally:
            self.has_stopped.set()

    def ask(self, **request):
        return self.client.chat.completions.create(model="any", messages=HELLO, **request)


def allowed(mode, name):
    tools = [{"type": "function", "function": {"name": name}}]
    return {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": tools}}


def picture(url):
    return saying(role="user", content=[{"type": "image_url", "image_url": {"url": url}}])


def saying(**message):
    return {"messages": [*HELLO, message]}


PICTURE = "data:image/png;base64,VGVh"
SAMPLING = {"temperature": 0.5, "top_p": 0.25, "presence_penalty": 1, "frequency_penalty": -0.5}
SAMPLING |= {"max_tokens": 7, "seed": 3, "top_k": 5, "min_p": 0.125, "repeat_penalty": 1.5}
HARMLESS = {
    "logit_bias": {},
    "metadata": {"team": "tea"},
    "modalities": ["text"],
    "prompt_cache_key": "key",
    "prompt_cache_retention": "in_memory",
    "safety_identifier": "hash",
    "service_tier": "auto",
    "store": False,
    "user": "someone",
    "verbosity": "medium",
}
UNSUPPORTED = [
    ("audio", {"audio": {"voice": "alloy", "format": "wav"}}),
    ("function_call", {"function_call": "auto"}),
    ("functions", {"functions": [{"name": "brew"}]}),
    ("logit_bias", {"logit_bias": {"50256": -100}}),
    ("modalities", {"modalities": ["text", "audio"]}),
    ("moderation", {"moderation": {"model": "any"}}),
    ("prediction", {"prediction": {"type": "content", "content": "Hi"}}),
    ("prompt_cache_options", {"prompt_cache_options": {"mode": "explicit"}}),
    ("prompt_cache_retention", {"prompt_cache_retention": "24h"}),
    ("service_tier", {"service_tier": "priority"}),
    ("store", {"store": True}),
    ("verbosity", {"verbosity": "low"}),
    ("web_search_options", {"web_search_options": {}}),
    ("tools[0].type", {"tools": [{"type": "custom", "custom": {"name": "sql"}}]}),
    ("messages[1].audio", saying(role="assistant", audio={"id": "a"})),
    ("messages[1].function_call", saying(role="assistant", function_call={"name": "brew"})),
]
WRONG = [
    ("colour", {"colour": "red"}),
    ("model", {"model": None}),
    ("messages", {"messages": []}),
    ("messages", {"messages": "Hello"}),
    ("messages", {"messages": ["Hello"]}),
    ("messages", saying(role="function", content="3")),
    ("messages", saying(role="user", content=[{"type": "input_audio", "input_audio": {}}])),
    ("messages", saying(role="user", content=[{"type": "file", "file": {"file_id": "f"}}])),
    ("messages", picture(PICTURE)),  # This model cannot see.
    ("n", {"n": 0}),
    ("n", {"n": 10**9}),
    ("n", {"n": True}),
    ("seed", {"seed": "one"}),
    ("stop", {"stop": [""]}),
    ("stop", {"stop": 3}),
    ("temperature", {"temperature": -1}),
    ("top_p", {"top_p": "high"}),
    ("max_tokens", {"max_tokens": 0}),
    ("max_completion_tokens", {"max_completion_tokens": 0}),
    ("logprobs", {"top_logprobs": 3}),
    ("top_logprobs", {"logprobs": True, "top_logprobs": 21}),
    ("reasoning_effort", {"reasoning_effort": "some"}),
    ("thinking_budget", {"thinking_budget": -1}),
    ("stream_options.colour", {"stream_options": {"colour": "red"}}),
    ("tools", {"tools": TOOLS * 2}),
    ("tools", {"tools": [{"type": "function", "function": {}}]}),
    ("tools[0]", {"tools": ["brew"]}),
    ("tool_choice", {"tool_choice": "required"}),
    ("tool_choice", {"tools": TOOLS, "tool_choice": "any"}),
    ("tool_choice", {"tools": TOOLS, "tool_choice": {"function": {"name": "boil"}}}),
    ("tool_choice", {"tools": TOOLS, "tool_choice": allowed("auto", "boil")}),
    ("tool_choice.allowed_tools.mode", {"tools": TOOLS, "tool_choice": allowed("all", "brew")}),
    ("response_format.type", {"response_format": {"type": "yaml"}}),
    ("response_format.json_schema", {"response_format": {"type": "json_schema"}}),
    ("response_format.schema", {"response_format": {"type": "json_object", "schema": {}}}),
    ("response_format.json_schema.type", {"response_format": answering(type="object")}),
    ("response_format", {"response_format": answering(schema={"type": "colour"})}),
]


async def test_sampling_options_reach_the_model():
    model = Model()
    await model.ask(extra_body=SAMPLING)
    await model.client.completions.create(model="any", prompt="One", extra_body=SAMPLING)
    assert [request.sampling for request in model.requests] == [SAMPLING] * 2


@pytest.mark.parametrize("seed", [0, -1, 2**63 - 1])
async def test_each_choice_has_a_seed_of_its_own(seed):
    model = Model()
    for _ in range(2):
        await model.ask(n=3, seed=seed)
    seeds = [request.sampling["seed"] for request in model.requests]
    assert len(set(seeds)) == 3 and seeds[:3] == seeds[3:]


async def test_what_asks_for_nothing_changes_nothing():
    model = Model()
    await model.ask()
    await model.ask(**HARMLESS)
    await model.ask(tools=[], temperature=None, stop=None, n=None, audio=None, logprobs=False)
    assert model.requests == [model.requests[0]] * 3


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("param", "fields"), UNSUPPORTED + WRONG)
async def test_a_refusal_names_its_parameter_and_costs_no_generation(param, fields, stream):
    model = Model()
    error = await refusal(model.ask(stream=stream, extra_body=fields))
    assert (error.param, error.type, model.requests) == (param, "invalid_request_error", [])
    assert (error.code == "unsupported_parameter") == ((param, fields) in UNSUPPORTED)


@pytest.mark.parametrize(
    ("param", "fields"),
    [
        ("prompt", {"prompt": [1, 2]}),
        ("prompt", {"prompt": []}),
        ("prompt", {"prompt": ""}),
        ("suffix", {"suffix": "end"}),
        ("best_of", {"best_of": 2}),
        ("echo", {"echo": True, "logprobs": 0}),
        ("stream", {"stream_options": {"include_usage": True}}),
    ],
)
async def test_refusals_of_text_completions(param, fields):
    request = Model().client.completions.create(model="any", **{"prompt": "One"} | fields)
    assert (await refusal(request)).param == param


@pytest.mark.parametrize("params", [chat_params, text_params])
async def test_no_parameter_of_the_sdk_is_passed_over(params):
    """But for the labels, a value that makes no sense is refused. So each of them is read."""
    labels = {"user", "metadata", "prompt_cache_key", "safety_identifier"}
    made = Model().client
    is_chat = params is chat_params
    create = made.chat.completions.create if is_chat else made.completions.create
    request = {"model": "any"} | ({"messages": HELLO} if is_chat else {"prompt": "One"})
    for name in params.CompletionCreateParamsStreaming.__annotations__.keys() - labels:
        error = await refusal(create(**request, extra_body={name: {"nonsense": 1}}))
        assert error.param.startswith(name)


@pytest.mark.parametrize("stream", [False, True])
async def test_a_prompt_that_is_too_long(stream):
    create = client(ScriptedEngine(["Hi"], context=64)).chat.completions.create
    messages = [{"role": "user", "content": "word " * 99}]
    error = await refusal(create(model="any", messages=messages, stream=stream))
    assert (error.code, error.param) == ("context_length_exceeded", "messages")


async def test_an_image_reaches_the_prompt_and_a_remote_one_is_refused():
    model = Model(supports_images=True)
    await model.ask(extra_body=picture(PICTURE))
    assert list(model.requests[0].prompt.images) == [PICTURE]
    error = await refusal(model.ask(extra_body=picture("https://elsewhere.invalid/tea.png")))
    assert error.param == "messages" and "fetch_image" in error.message


async def test_an_image_that_cannot_be_decoded_is_the_requests_fault():
    info = ModelInfo(TEMPLATE, 4096, supports_images=True)
    unused_transport = SimpleNamespace(chunks=None)
    made = client(Engine(LlamaBackend(unused_transport, info), info, Preset("model")))
    assert (await refusal(whole(made, **picture(PICTURE)))).code == "invalid_image"


async def test_other_endpoints_say_what_there_is():
    made = Model().client
    for request in (
        made.responses.create(model="any", input="Hello"),
        made.images.generate(prompt="Tea"),
        made.files.create(file=b"tea", purpose="batch"),
        made.chat.completions.retrieve("chatcmpl-1"),
    ):
        assert "chat.completions.create" in (await refusal(request, openai.NotFoundError)).message


async def test_closing_a_stream_stops_the_model_even_before_it_is_read():
    model = Model(stalls=True)
    await (await model.ask(stream=True, n=2)).close()
    assert model.has_stopped.is_set() and len(model.requests) == 1


async def test_closing_the_client_stops_its_streams():
    model = Model(stalls=True)
    async with model.client:
        stream = await model.ask(stream=True)
    assert model.has_stopped.is_set() and [chunk async for chunk in stream] == []


async def test_leaving_a_streams_block_stops_the_model():
    model = Model(stalls=True)
    async with await model.ask(stream=True) as stream:
        async for chunk in stream:
            if chunk.choices[0].delta.content:
                break
        assert not model.has_stopped.is_set()
    assert model.has_stopped.is_set()


async def test_a_bare_break_stops_the_model():
    model = Model(stalls=True)
    stream = await model.client.with_options(timeout=None).chat.completions.create(
        model="any", messages=HELLO, stream=True
    )
    async for _ in stream:
        break
    await model.has_stopped.wait()
    with pytest.raises(UsageError, match="loop over it was left"):
        await collect(stream)


async def test_a_second_loop_may_go_straight_on_from_a_break():
    text = "One two three four five six."
    completions = client(ScriptedEngine([text])).chat.completions
    stream = await completions.create(model="any", messages=HELLO, stream=True)
    async for _ in stream:
        break
    assert "".join([chunk.choices[0].delta.content or "" async for chunk in stream]) == text


async def test_a_stream_can_be_closed_while_another_task_reads_it():
    model = Model(stalls=True)
    stream = await model.ask(stream=True)
    assert [(await anext(stream)).choices[0].delta.content for _ in range(2)] == [None, "Word"]
    reading = asyncio.ensure_future(anext(stream, "ended"))
    await asyncio.sleep(0)  # The reader runs up to its wait.
    await stream.close()
    assert model.has_stopped.is_set() and await reading == "ended"


@pytest.mark.parametrize("stream", [False, True])
async def test_cancelling_stops_the_model_and_frees_the_engine(stream):
    model = Model(stalls=True)

    async def read():
        async for _ in await model.ask(stream=stream):
            pass

    reading = asyncio.ensure_future(read())
    await model.has_stalled.wait()
    reading.cancel()
    await asyncio.wait([reading])
    await model.has_stopped.wait()
    model.stalls = False
    assert reading.cancelled() and (await model.ask()).choices[0].message.content == "Word"


@pytest.mark.parametrize("stream", [False, True])
async def test_a_timeout_stops_the_model(stream):
    model = Model(stalls=True)
    with pytest.raises(openai.APITimeoutError):
        async for _ in await model.ask(stream=stream, timeout=0.05):
            pass
    model.stalls = False
    assert (await model.ask()).choices[0].message.content == "Word"


async def test_requests_may_overlap_and_a_stream_that_is_not_read_holds_nobody_up():
    made = client(ScriptedEngine(["First of all.", "Second.", "Third."]))
    stream = await made.chat.completions.create(model="any", messages=HELLO, stream=True)
    replies = await asyncio.gather(whole(made, HELLO), whole(made, HELLO))
    assert {reply.choices[0].message.content for reply in replies} == {"Second.", "Third."}
    assert "".join([one.choices[0].delta.content or "" async for one in stream]) == "First of all."


async def test_nothing_leaves_the_process_whatever_the_environment_says(monkeypatch):
    def refuse(*_):
        raise AssertionError("A socket was opened.")

    for name in ("OPENAI_BASE_URL", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, "http://elsewhere.invalid")
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    monkeypatch.setattr("socket.socket.connect", refuse)
    monkeypatch.setattr("socket.getaddrinfo", refuse)
    engine = ScriptedEngine(["One.", "Two.", "Three."])
    async with client(engine) as made:
        assert isinstance(made, openai.AsyncOpenAI) and made.api_key != "secret"
        for one in (made, made.with_options(base_url="https://elsewhere.invalid/v1")):
            await whole(one, HELLO)
    assert (await engine.respond(HELLO)).content == "Three."


def test_what_is_not_an_engine_is_refused():
    with pytest.raises(UsageError, match=r"await load.*got str"):
        client("smollm2_135m")
    with pytest.raises(UsageError, match="got NoneType"):
        client()
    with pytest.raises(UsageError, match=r"load_embedder.*got str"):
        client(embedder="minilm")


async def test_embeddings_need_an_embedder():
    request = Model().client.embeddings.create(model="any", input="Tea")
    assert "embedder=" in (await refusal(request, openai.NotFoundError)).message


def test_openai_is_optional():
    program = """import sys
sys.modules["openai"] = None
import unbraid.testing
unbraid.openai.client(unbraid.testing.ScriptedEngine([]))"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "ImportError: unbraid.openai needs" in ran.stderr
