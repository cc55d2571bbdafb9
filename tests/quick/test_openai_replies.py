"""What the OpenAI client answers, streamed and whole."""

import json
import random
from typing import Literal

import openai
import pydantic
import pytest
from families import FAMILIES
from helpers import HELLO, TOOLS, format_for, tool
from openai.types import Completion, Model
from openai_checks import answering, both_ways, calls_in, chunks, event_data, refusal, valid, whole

import unbraid
from unbraid import Engine, Error, Preset, ToolCall, Usage
from unbraid._backends.protocol import ModelInfo
from unbraid._decoding.requests import Chunk
from unbraid._parsing.writer import Writer
from unbraid.openai import client
from unbraid.testing import TEMPLATE, ReplayEngine, ScriptedEngine

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # The SDK says so of text completions.


class Rating(pydantic.BaseModel):
    stars: int = pydantic.Field(ge=1, le=5)
    why: str


RATING = answering(schema=Rating.model_json_schema())
GOOD_RATING, BAD_RATING = (json.dumps({"stars": stars, "why": "Fine tea."}) for stars in (4, 12))


def call(name, **args):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': args})}\n</tool_call>"


GREEN, MINT, WRONG = call("brew", leaf="green"), call("brew", leaf="mint"), call("brew", leaf=7)


def scripted(*outputs, **options):
    return client(ScriptedEngine(outputs, **options))


async def answer(*outputs, **request):
    (choice,) = (await both_ways(lambda: scripted(*outputs), HELLO, **request)).choices
    return choice


async def until_it_fails(stream):
    """The deltas that a stream gave before its error, none of which may end the reply."""
    choices = []

    async def read():
        async for chunk in await stream:
            choices.extend(chunk.choices)

    error = await refusal(read(), openai.APIError)
    assert not any(choice.finish_reason for choice in choices)
    return [choice.delta for choice in choices], error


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


@pytest.mark.parametrize(
    ("options", "leaves"),
    [
        ({}, ["green", "mint"]),
        ({"parallel_tool_calls": False}, ["green"]),
        ({"tool_choice": "required"}, ["green", "mint"]),
        ({"tool_choice": "required", "parallel_tool_calls": False}, ["green"]),
        ({"tool_choice": {"type": "function", "function": {"name": "brew"}}}, ["green"]),
    ],
)
async def test_parallel_calls(options, leaves):
    choice = await answer(f"{GREEN}\n{MINT}", tools=TOOLS, **options)
    assert calls_in(choice.message) == [("brew", {"leaf": leaf}) for leaf in leaves]
    assert len({one.id for one in choice.message.tool_calls}) == len(leaves)
    assert (choice.finish_reason, choice.message.content) == ("tool_calls", None)


async def test_tool_choice_narrows_what_may_be_called():
    choice = await answer(GREEN, tools=TOOLS, tool_choice="none")
    assert (choice.message.tool_calls, choice.finish_reason) == (None, "stop")
    only = {"mode": "required", "tools": [{"type": "function", "function": {"name": "rest"}}]}
    allowed = {"type": "allowed_tools", "allowed_tools": only}
    choice = await answer(GREEN, tools=TOOLS, tool_choice=allowed)
    assert calls_in(choice.message) == [("rest", {})]


@pytest.mark.parametrize("family", ["tagged JSON", "tagged parameters"])
async def test_the_usual_tool_loop(family):
    meant = ToolCall("call00001", "brew", {"leaf": 'Earl "Grey"', "cups": 2})
    outputs = [Writer(format_for(family).calls).calls([meant]), "It is ready."]
    engine = ScriptedEngine(outputs, chat_template=FAMILIES[family])
    create, messages = client(engine).chat.completions.create, list(HELLO)
    message = (await create(model="gpt", messages=messages, tools=TOOLS)).choices[0].message
    assert calls_in(message) == [("brew", meant.args)]
    result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "Steeped."}
    reply = await create(model="gpt", messages=[*messages, message, result], tools=TOOLS)
    assert reply.choices[0].message.content == "It is ready."
    assert "Earl" in engine.prompts[1] and "Steeped." in engine.prompts[1]


async def test_no_two_calls_share_an_id():
    made = scripted(GREEN, GREEN)
    replies = [await whole(made, HELLO, tools=TOOLS) for _ in range(2)]
    assert len({reply.choices[0].message.tool_calls[0].id for reply in replies}) == 2


async def test_a_model_without_tools_is_told_to_go_on_when_it_has_to_call_one():
    plain = "{% for one in messages %}<|{{ one.role }}|>{{ one.content }}<|end|>{% endfor %}"
    template = plain + "{% if add_generation_prompt %}<|assistant|>{% endif %}"
    engine = ScriptedEngine([GREEN] * 3 + ["Done."], chat_template=template)
    messages = list(HELLO)
    for tool_choice in ("required", "required", "required", "auto"):
        reply = await whole(client(engine), messages, tools=TOOLS, tool_choice=tool_choice)
        message = reply.choices[0].message
        messages.append(message)
        for made in message.tool_calls or ():
            messages.append({"role": "tool", "tool_call_id": made.id, "content": "Steeped."})
    assert [prompt.count("Do not repeat") for prompt in engine.prompts] == [0, 1, 1, 0]
    assert [prompt.count("in plain words") for prompt in engine.prompts] == [0, 0, 1, 3]


async def test_a_number_in_a_call_keeps_its_digits():
    output = (
        '<tool_call>{"name": "pay", "arguments": {"sum": 0.12345678901234567890123}}</tool_call>'
    )
    choice = await answer(output, tools=[tool("pay", "sum", sum="number")])
    assert "0.12345678901234567890123" in choice.message.tool_calls[0].function.arguments


async def test_a_withdrawn_call_is_never_sent():
    choice = await answer(WRONG, call("boil"), GREEN, tools=TOOLS)
    assert calls_in(choice.message) == [("brew", {"leaf": "green"})]
    assert (choice.finish_reason, choice.message.model_extra) == ("tool_calls", {})


@pytest.mark.parametrize(
    ("words", "content"),
    [
        (["I will brew.", "I will brew."], "I will brew."),
        (["I will brew.", "I will brew. Again."], "I will brew. Again."),
        (["I will brew.", ""], "I will brew."),
        (["I will brew.", "I will try again."], "I will brew.\n\nI will try again."),
        (["One.", "", "One. Two."], "One. Two."),
    ],
)
async def test_the_words_of_a_refused_attempt_stay_and_are_not_repeated(words, content):
    calls = [call("boil")] * (len(words) - 1) + [GREEN]
    outputs = [f"<think>{text}</think>{text}{one}" for text, one in zip(words, calls, strict=True)]
    message = (await answer(*outputs, tools=TOOLS)).message
    assert (message.content, message.reasoning_content) == (content, content)
    assert calls_in(message) == [("brew", {"leaf": "green"})]


async def test_a_call_that_stays_wrong_is_an_error():
    tools = [tool("brew", "leaf", leaf={"not": {"const": 7}})]  # This is checked, not constrained.
    request = {"model": "any", "messages": HELLO, "tools": tools}
    create = scripted(*[WRONG] * 6).chat.completions.create
    error = await refusal(create(**request), openai.InternalServerError)
    assert error.code == "invalid_tool_call" and "leaf" in error.message
    deltas, streamed = await until_it_fails(create(**request, stream=True))
    assert streamed == error and not any(delta.tool_calls for delta in deltas)


async def test_a_wrong_call_after_a_sound_one_is_kept_apart():
    choice = await answer(f"{GREEN}\n{WRONG}\n{MINT}", tools=TOOLS)
    assert [args["leaf"] for _, args in calls_in(choice.message)] == ["green", "mint"]
    (invalid,) = choice.message.invalid_calls
    assert "leaf" in invalid["error"] and "7" in invalid["raw"]


@pytest.mark.parametrize("tool_choice", ["auto", "required"])
async def test_a_call_that_is_cut_off_anywhere_is_not_among_the_calls(tool_choice):
    meant = [("brew", {"leaf": "black"}), ("brew", {"leaf": "a", "cups": 12})]
    output = "\n".join(call(name, **args) for name, args in meant)
    seen = set()
    for limit in range(1, len(output) // 4 + 4):
        choice = await answer(output, tools=TOOLS, tool_choice=tool_choice, max_tokens=limit)
        calls = calls_in(choice.message)
        assert calls == meant[: len(calls)]
        assert choice.finish_reason == "length" or calls == meant
        seen.add((len(calls), "invalid_calls" in choice.message.model_extra))
    assert seen >= {(0, True), (1, True), (2, False)}


@pytest.mark.parametrize("seed", range(25))
async def test_any_script_gives_the_engines_own_calls_both_ways(seed):
    rng = random.Random(seed)
    parts = ["Well. ", "<think>Hm.</think>", GREEN, MINT, WRONG, WRONG, call("boil"), GREEN[:40]]
    outputs = ["".join(rng.choices(parts, k=rng.randint(1, 3))) for _ in range(3)]
    options = {"tools": TOOLS, "max_tokens": rng.choice([15, 40, 400])}
    direct = await ScriptedEngine(outputs).respond(HELLO, **options)
    if direct.invalid_calls and not direct.tool_calls and direct.finish_reason == "stop":
        await refusal(whole(scripted(*outputs), HELLO, **options), openai.InternalServerError)
        return
    choice = await answer(*outputs, **options)
    assert calls_in(choice.message) == [(one.name, one.args) for one in direct.tool_calls]
    assert direct.content in (choice.message.content or "")
    assert (choice.finish_reason == "length") == (direct.finish_reason == "length")


async def test_a_refused_answer_is_never_sent():
    choice = await answer(BAD_RATING, GOOD_RATING, response_format=RATING)
    assert (choice.message.content, choice.finish_reason) == (GOOD_RATING, "stop")


class Cup(pydantic.BaseModel):
    leaf: Literal["green", "mint"]
    notes: list[str] | None
    litres: float
    is_hot: bool
    refill: "Cup | None"


CUP = '{"leaf": "mint", "notes": ["Fresh."], "litres": 0.25, "is_hot": true, "refill": null}'


@pytest.mark.parametrize(
    ("wanted", "output", "is_early"),
    [
        ({"type": "json_object"}, CUP, True),
        (answering(schema=Cup.model_json_schema()), CUP, True),
        (RATING, GOOD_RATING, False),
        (answering(schema={"items": {"type": ["integer", "null"]}}), "[10, 20, 30]", False),
        (answering(schema={"items": {"enum": [10, 20]}}), "[10, 20, 10]", False),
        (
            answering(schema={"anyOf": [{"type": "string", "format": "date"}]}),
            '"2027-01-31"',
            False,
        ),
    ],
)
async def test_an_answer_is_streamed_unless_it_could_be_refused(wanted, output, is_early):
    sent = await chunks(scripted(output), HELLO, response_format=wanted)
    texts = [text for chunk in sent if (text := chunk.choices[0].delta.content)]
    assert ("".join(texts), len(texts) > 1) == (output, is_early)


@pytest.mark.parametrize("seed", range(20))
async def test_whatever_a_model_means_a_streamed_answer_is_not_withdrawn(seed):
    rng = random.Random(seed)
    output = CUP
    for _ in range(3):
        at = rng.randrange(len(output))
        wrong = rng.choice(['"', "7", "}", ', "leaf": "green"', "null", "\\", "<think>"])
        output = output[:at] + wrong + output[at + rng.randrange(6) :]
    wanted = answering(schema=Cup.model_json_schema())
    choice = await answer(output, response_format=wanted, max_tokens=150)
    if choice.finish_reason != "length":
        assert Cup.model_validate_json(choice.message.content, strict=True)


async def test_a_refused_call_may_be_followed_by_a_streamed_answer():
    tools = [tool("brew", "leaf", leaf={"not": {"const": 7}})]
    choice = await answer(WRONG, CUP, tools=tools, response_format={"type": "json_object"})
    assert (choice.message.content, choice.message.tool_calls) == (CUP, None)


async def test_json_mode_and_text_mode():
    choice = await answer('Sure: {"tea": true}', response_format={"type": "json_object"})
    assert json.loads(choice.message.content) == {"tea": True}
    assert (await answer("Sure.", response_format={"type": "text"})).message.content == "Sure."


async def test_parse_and_the_stream_helper_give_objects():
    request = {"model": "any", "messages": HELLO, "response_format": Rating}
    completions = scripted(*[BAD_RATING, GOOD_RATING] * 2).chat.completions
    parsed = await completions.parse(**request)
    async with completions.stream(**request) as stream:
        streamed = await stream.get_final_completion()
    for reply in (parsed, streamed):
        assert reply.choices[0].message.parsed == Rating(stars=4, why="Fine tea.")


async def test_parse_gives_a_calls_arguments_as_an_object():
    parse = scripted(call("Rating", stars=3, why="Thin.")).chat.completions.parse
    reply = await parse(model="any", messages=HELLO, tools=[openai.pydantic_function_tool(Rating)])
    (made,) = reply.choices[0].message.tool_calls
    assert made.function.parsed_arguments == Rating(stars=3, why="Thin.")


async def test_an_answer_that_is_cut_off_ends_with_length():
    reply = await both_ways(
        lambda: scripted(GOOD_RATING), HELLO, response_format=RATING, max_tokens=4
    )
    (choice,) = reply.choices
    assert (choice.finish_reason, reply.usage.completion_tokens) == ("length", 4)
    assert choice.message.content and GOOD_RATING.startswith(choice.message.content)
    parse = scripted(GOOD_RATING).chat.completions.parse
    with pytest.raises(openai.LengthFinishReasonError):
        await parse(model="any", messages=HELLO, response_format=Rating, max_tokens=4)


async def test_an_answer_that_stays_wrong_is_an_error():
    schema = {"type": "object", "required": ["stars"], "properties": {"stars": {"not": {}}}}
    wanted = answering(schema=schema)
    create = scripted(*['{"stars": 1}'] * 3).chat.completions.create
    stream = create(model="any", messages=HELLO, response_format=wanted, stream=True)
    deltas, error = await until_it_fails(stream)
    assert "schema" in error.message and not any(delta.content for delta in deltas)


async def test_a_streamed_answer_that_breaks_its_constraint_is_an_error():
    class IgnoresGrammars:
        async def complete(self, request):
            meant = CUP if "does not fit" in request.text else "Tea, I think."
            yield Chunk(meant.removeprefix(request.written), Usage())

    engine = Engine(IgnoresGrammars(), ModelInfo(TEMPLATE, 4096), Preset("model"))
    create = client(engine).chat.completions.create
    request = {"model": "any", "messages": HELLO, "response_format": {"type": "json_object"}}
    assert (await create(**request)).choices[0].message.content == CUP
    _, error = await until_it_fails(create(**request, stream=True))
    assert "schema" in error.message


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
