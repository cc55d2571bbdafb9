"""Text, usage and logprobs through the OpenAI client, and its other endpoints."""

import json

import openai
import pytest
from helpers import HELLO, TOOLS
from openai.types import Completion, Model
from openai_checks import both_ways, chunks, event_data, refusal, valid, whole
from openai_scripts import GREEN, WRONG, answer, scripted, until_it_fails

import unbraid
from unbraid import Error, Usage
from unbraid.openai import client
from unbraid.testing import ReplayEngine, ScriptedEngine

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # The SDK says so of text completions.


async def test_an_answer_with_its_reasoning_and_usage():
    output = "<think>\nA greeting.\n</think>\nHei på deg! 🌧"
    reply = await both_ways(lambda: scripted(output), HELLO)
    direct = await ScriptedEngine([output]).respond(HELLO)
    (choice,) = reply.choices
    assert (choice.message.content, choice.finish_reason) == ("Hei på deg! 🌧", "stop")
    assert choice.message.reasoning_content == "A greeting."
    assert (reply.model, choice.logprobs, choice.message.tool_calls) == ("scripted", None, None)
    read, written = direct.usage.prompt_tokens, direct.usage.output_tokens
    usage = reply.usage
    assert (usage.prompt_tokens, usage.completion_tokens) == (read, written)
    assert usage.total_tokens == read + written


async def test_cached_tokens_are_reported():
    reply = await whole(client(ReplayEngine([["Hi", Usage(9, 6, 1)]])), HELLO)
    assert reply.usage.prompt_tokens_details.cached_tokens == 6


@pytest.mark.parametrize("offer", [{}, {"tools": TOOLS}])
async def test_text_is_streamed_as_it_comes_and_usage_only_if_asked(offer):
    sent = await chunks(scripted("One two three."), HELLO, **offer)
    texts = [chunk.choices[0].delta.content for chunk in sent]
    assert len(list(filter(None, texts))) > 2
    assert sent[0].choices[0].delta.role == "assistant"
    assert [chunk.usage for chunk in sent] == [None] * len(sent)


@pytest.mark.parametrize(
    ("limit", "content", "reason"),
    [
        ({"max_tokens": 2}, "One, two", "length"),
        ({"max_completion_tokens": 2}, "One, two", "length"),
        ({"max_completion_tokens": 9, "max_tokens": 1}, "One,", "length"),
        ({"stop": ", th"}, "One, two", "stop"),
        ({"stop": ["zebra", "two"]}, "One, ", "stop"),
        ({"stop": []}, "One, two, three.", "stop"),
    ],
)
async def test_limits(limit, content, reason):
    choice = await answer("One, two, three.", **limit)
    assert (choice.message.content.strip(), choice.finish_reason) == (content.strip(), reason)


async def test_several_choices_count_their_prompt_once():
    reply = await both_ways(lambda: scripted("Tea.", GREEN, "Milk."), HELLO, n=3, tools=TOOLS)
    assert [one.message.content for one in reply.choices] == ["Tea.", None, "Milk."]
    assert [one.finish_reason for one in reply.choices] == ["stop", "tool_calls", "stop"]
    single = await whole(scripted("Tea."), HELLO, tools=TOOLS)
    assert reply.usage.prompt_tokens == single.usage.prompt_tokens
    assert reply.usage.completion_tokens > 3 * single.usage.completion_tokens


async def test_a_failure_in_mid_reply_is_an_error():
    output = ["Well, ", GREEN[:-14], Error("The GPU was lost.")]
    create = client(ReplayEngine([output] * 2)).chat.completions.create
    request = {"model": "any", "messages": HELLO, "tools": TOOLS}
    error = await refusal(create(**request), openai.InternalServerError)
    assert (error.message, error.type) == ("The GPU was lost.", "server_error")
    deltas, streamed = await until_it_fails(create(**request, stream=True))
    assert streamed == error and not any(delta.tool_calls for delta in deltas)


async def test_logprobs_come_with_their_text():
    output = "<think>Hm.</think>Tea for två."
    choice = await answer(output, logprobs=True, top_logprobs=2)
    tokens = choice.logprobs.content
    assert "".join(one.token for one in tokens).endswith("Tea for två.")
    assert all(bytes(one.bytes).decode() == one.token for one in tokens)
    assert all(one.top_logprobs[0].token == one.token for one in tokens)
    for chunk in await chunks(scripted("Tea for two."), HELLO, logprobs=True):
        (piece,) = chunk.choices
        if piece.delta.content:
            (token,) = piece.logprobs.content
            assert (token.token, token.top_logprobs) == (piece.delta.content, [])


async def test_logprobs_are_those_of_the_attempt_that_stands():
    choice = await answer(f"No{WRONG}", "Water only.", tools=TOOLS, logprobs=True)
    assert "".join(one.token for one in choice.logprobs.content) == "Water only."
    assert choice.message.content == "Water only."


async def test_reasoning_effort_limits_the_reasoning():
    output = f"<think>\n{'Hmm, ' * 600}\n</think>\nYes."
    lengths = []
    for effort in ("none", "minimal", "low", "high"):
        message = (await whole(scripted(output), HELLO, reasoning_effort=effort)).choices[0].message
        lengths.append(len(message.model_extra.get("reasoning_content", "")))
    assert lengths == sorted(set(lengths)) and lengths[0] < 10 and lengths[-1] >= 2999


async def test_a_last_message_can_be_continued():
    engine = ScriptedEngine([" and milk."])
    messages = [*HELLO, {"role": "assistant", "content": "Tea"}]
    reply = await whole(client(engine), messages, extra_body={"continue_final_message": True})
    assert reply.choices[0].message.content == " and milk." and engine.prompts[0].endswith("Tea")


async def test_an_earlier_refusal_is_part_of_the_history():
    engine = ScriptedEngine(["Yes."])
    part = {"type": "refusal", "refusal": "Still no."}
    refusals = [{"role": "assistant", "refusal": "No."}, {"role": "assistant", "content": [part]}]
    await whole(client(engine), [*HELLO, refusals[0], *HELLO, refusals[1], *HELLO])
    assert "No." in engine.prompts[0] and "Still no." in engine.prompts[0]


async def test_text_completions():
    engine = ScriptedEngine([" two", " 2", " b", " B" * 99])
    create = client(engine).completions.with_raw_response.create
    sent = await create(model="any", prompt=["Say one", "Say a"], n=2, echo=True)
    reply = valid(Completion, sent.text)
    assert engine.prompts == ["Say one", "Say one", "Say a", "Say a"]
    texts = ["Say one two", "Say one 2", "Say a b", "Say a" + " B" * 32]  # 16 tokens by default.
    assert [(one.index, one.text) for one in reply.choices] == list(enumerate(texts))
    assert [one.finish_reason for one in reply.choices] == ["stop"] * 3 + ["length"]
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (2, 19)


async def test_a_text_completion_streams_what_it_gives_whole():
    completions, request = scripted(*[" and two more"] * 2).completions, {"prompt": "One"}
    sent = await completions.with_raw_response.create(model="any", logprobs=1, **request)
    (choice,) = valid(Completion, sent.text).choices
    assert choice.logprobs.tokens == [" and", " two", " mor", "e"]
    assert choice.logprobs.text_offset == [3, 7, 11, 15]
    *pieces, last = await event_data(completions, **request)
    # The schema has no type for a chunk: the SDK uses that of a whole, with no finish reason yet.
    assert "".join(json.loads(one)["choices"][0]["text"] for one in pieces) == choice.text
    assert valid(Completion, last).choices[0].finish_reason == "stop"


async def test_models():
    models = unbraid.openai.client(ScriptedEngine([])).models
    (listed,) = (await models.with_raw_response.list()).http_response.json()["data"]
    assert valid(Model, json.dumps(listed)).id == "scripted"
    assert [one async for one in models.list()] == [await models.retrieve("scripted")]
    assert (await refusal(models.retrieve("a/b"), openai.NotFoundError)).code == "model_not_found"
