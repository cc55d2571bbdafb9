"""What the OpenAI client does with real models, on a server and in a page alike."""

import asyncio
import math
from functools import partial
from typing import Literal

import openai
import pydantic
from helpers import tool
from openai.types import CreateEmbeddingResponse
from openai_checks import calls_in, chunks, gathered, refusal, valid, whole

from unbraid.openai import client

CAPITAL = [{"role": "user", "content": "What is the capital of France?"}]
GREEDY = {"temperature": 0, "max_tokens": 12}
ENDLESS = 'root ::= "tea " root'


class Capital(pydantic.BaseModel):
    city: Literal["Paris", "Oslo"]


async def _answers(made):
    reply = await whole(made, CAPITAL, logprobs=True, top_logprobs=3, **GREEDY)
    (choice,) = reply.choices
    assert "Paris" in choice.message.content
    assert reply.usage.prompt_tokens > reply.usage.completion_tokens > 0
    tokens = choice.logprobs.content
    assert "".join(token.token for token in tokens).strip() == choice.message.content.strip()
    for token in tokens:
        assert len(token.top_logprobs) == 3 and token.top_logprobs[0].token == token.token
        assert 0 < sum(math.exp(one.logprob) for one in token.top_logprobs) < 1.001
    sent = await chunks(made, CAPITAL, stream_options={"include_usage": True}, **GREEDY)
    assert "Paris" in gathered(sent).choices[0].message.content
    assert sent[-1].usage.prompt_tokens == reply.usage.prompt_tokens
    assert sent[-1].usage.prompt_tokens_details.cached_tokens > 0


async def _calls_and_structured_answers(made):
    forced = {
        "tools": [tool("visit", "city", city={"enum": ["Paris", "Oslo"]})],
        "tool_choice": {"type": "function", "function": {"name": "visit"}},
        "temperature": 0,
    }
    (choice,) = gathered(await chunks(made, CAPITAL, max_tokens=60, **forced)).choices
    ((name, args),) = calls_in(choice.message)
    assert (name, list(args), choice.finish_reason) == ("visit", ["city"], "tool_calls")
    (choice,) = (await whole(made, CAPITAL, max_tokens=1, **forced)).choices
    assert (choice.message.tool_calls, choice.finish_reason) == (None, "length")
    reply = await made.chat.completions.parse(
        model="any", messages=CAPITAL, response_format=Capital, temperature=0, max_tokens=60
    )
    assert isinstance(reply.choices[0].message.parsed, Capital)


async def _stopping(made):
    """A stream without an end is closed while a task reads it, and the engine is free again."""
    endless = {"model": "any", "messages": CAPITAL, "extra_body": {"grammar": ENDLESS}}
    stream = await made.chat.completions.create(stream=True, **endless)

    async def read():
        return [chunk.choices[0].finish_reason async for chunk in stream]

    await anext(stream)
    reading = asyncio.ensure_future(read())
    await asyncio.sleep(0)
    await stream.close()
    assert not any(await reading)
    assert (await whole(made, CAPITAL, temperature=0, max_tokens=1)).usage.completion_tokens == 1


async def _refusals(made):
    error = await refusal(whole(made, [{"role": "user", "content": "word " * 9000}]))
    assert error.code == "context_length_exceeded"


async def _text_completions(made):
    prompt = "The capital of France is"
    reply = await made.completions.create(model="any", prompt=prompt, logprobs=2, **GREEDY)
    (choice,) = reply.choices
    assert "Paris" in choice.text and "".join(choice.logprobs.tokens) == choice.text


async def check_engine(engine):
    made = client(engine)
    await _answers(made)
    await _calls_and_structured_answers(made)
    await _stopping(made)
    await _refusals(made)
    await _text_completions(made)


async def check_embeddings(embedder):
    made, texts = client(embedder=embedder), ["A cat sat down.", "Kaffi på Sandøy"]
    create = partial(made.embeddings.create, model="any")
    wanted = await embedder.embed(texts)
    sent = await made.embeddings.with_raw_response.create(
        model="any", input=texts, encoding_format="float", dimensions=embedder.dimensions
    )
    as_floats = valid(CreateEmbeddingResponse, sent.text)
    for reply in (as_floats, await create(input=texts)):  # By default the SDK asks for base64.
        assert [one.index for one in reply.data] == [0, 1]
        for one, vector in zip(reply.data, wanted, strict=True):
            assert math.dist(one.embedding, vector) < 0.05
    single = await create(input=texts[0])
    assert (len(single.data), single.usage.total_tokens) == (1, 7)  # Five, and the two around them.
    assert [model.id async for model in made.models.list()] == [single.model]
    assert (await refusal(create(input=texts, dimensions=64))).param == "dimensions"
    assert (await refusal(create(input=[[1, 2]]))).param == "input"
    error = await refusal(create(input=["Fine.", "word " * 999]))
    assert error.code == "context_length_exceeded" and error.message.startswith("input[1]")
    assert "no engine" in (await refusal(whole(made, CAPITAL), openai.NotFoundError)).message
    await embedder.close()
    assert "closed" in (await refusal(create(input=texts), openai.InternalServerError)).message
