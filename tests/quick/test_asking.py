"""Models whose tools are explained in the prompt, and the question whether to call one."""

import math
from dataclasses import replace

import pytest
from families import PLAIN
from helpers import HELLO, TOOLS, call, calls, tool

from unbraid import Chat, Logprob, ParseResult, ToolCall, ToolResult, Usage, format_chat, parse
from unbraid._decoding.requests import Chunk
from unbraid._templates.guides import guide_for
from unbraid.testing import ScriptedEngine

SMOL = "{# named SmolLM, trained by Hugging Face<|im_end|> #}" + PLAIN


def smol(*outputs, size=1.7e9, **options):
    engine = ScriptedEngine(outputs, chat_template=SMOL, **options)
    engine._guide = guide_for(SMOL, size)
    return engine


def with_chances(engine, chances_for):
    """Answer each request for the likeliest next tokens with those of `chances_for(request)`."""
    complete = engine.queue.backend.complete

    async def changed(request):
        listed = chances_for(request) if request.logprobs else {}
        top = tuple(Logprob(text, math.log(one), text.encode()) for text, one in listed.items())
        async for chunk in complete(request):
            yield replace(chunk, logprob=replace(top[-1], top=top)) if top else chunk

    engine.queue.backend.complete = changed


def with_odds(engine, log_odds):
    """Give the 1.7B model these log odds of a call, half from each of its two requests."""
    doubt = math.exp(-log_odds / 2)
    start, inside = {"<": 1, "The": doubt}, {'{"': 1, "]": doubt}
    with_chances(engine, lambda request: inside if request.written else start)


def with_drafts(engine, *drafts):
    """Have the model write these drafts. Each is its tokens between bars, and one's logprob."""
    complete, left = engine.queue.backend.complete, list(drafts)

    async def changed(request):
        if request.logprobs != 0:
            async for chunk in complete(request):
                yield chunk
            return
        text, logprob = left.pop(0)
        for count, piece in enumerate(text.split("|"), 1):
            yield Chunk(
                piece, Usage(output_tokens=count, finish_reason=""), Logprob(piece, logprob)
            )
        yield Chunk("", Usage(finish_reason="length"))

    engine.queue.backend.complete = changed


def array(*blocks):
    objects = (one.removeprefix("<tool_call>\n").removesuffix("\n</tool_call>") for one in blocks)
    return f"<tool_call>[{', '.join(objects)}]</tool_call>"


def test_a_guide_goes_by_the_template_and_the_size():
    usual = guide_for(PLAIN, 1.7e9)
    assert usual == guide_for(SMOL, 135e6) == guide_for(SMOL)
    assert len({usual, guide_for(SMOL, 360e6), guide_for(SMOL, 1.7e9)}) == 3


def test_a_model_with_coarse_weights_needs_lower_odds():
    unknown, coarse, fine = (guide_for(SMOL, 1.7e9, size) for size in (0, 1.06e9, 1.82e9))
    assert coarse.thresholds.call < fine.thresholds.call == unknown.thresholds.call


@pytest.mark.parametrize("size", [0, 360e6, 1.7e9])
def test_every_part_of_a_schema_is_shown(size):
    unit = {"type": "string", "enum": ["mile"], "description": "Which."}
    parameters = {"properties": {"unit": unit, "at": {"$ref": "#/$defs/P"}}, "required": ["at"]}
    parameters["$defs"] = {"P": {"properties": {"latitude": {"maximum": 90}}}}
    tool = {"name": "go", "description": "Travel.", "parameters": parameters}
    text = format_chat(SMOL, HELLO, tools=[tool], prompted_tools=guide_for(SMOL, size)).text
    assert all(word in text for word in ("go", "Travel.", "mile", "Which.", "latitude", "90"))


async def test_a_model_that_means_to_call_makes_all_of_its_calls():
    engine = smol(array(call(leaf="mint"), call("rest"), call(leaf="sage", cups=2)))
    assert calls(await engine.respond(HELLO, tools=TOOLS)) == [
        ("brew", {"leaf": "mint"}),
        ("rest", {}),
        ("brew", {"leaf": "sage", "cups": 2}),
    ]


async def test_a_model_that_declines_answers_in_words_on_the_cached_prompt():
    engine = smol("<b>Hi</b> there.", "Never asked for.")
    chat = Chat(engine, tools=TOOLS)
    turn = chat.send("Hello")
    assert (await turn).content == "<b>Hi</b> there."
    assert turn.prompt.text.startswith(engine.prompts[0].removesuffix("assistant\n"))
    assert [message["content"] for message in chat.messages] == ["Hello", "<b>Hi</b> there."]


async def test_a_result_is_followed_by_an_answer_or_a_structured_one():
    def brew(leaf: str):
        return 7

    for output, options in (("Seven.", {}), ("7", {"schema": int})):
        chat = Chat(smol(array(call(leaf="mint")), output), tools=[brew])
        assert (await chat.send("Tea?", **options)).content == output
        assert chat.messages[2]["content"] == "7"


def with_results(*results):
    """A turn in which tea was brewed once for each result. The results come in reverse order."""
    made = [ToolCall(f"c{n}", "brew", {"cups": n}) for n, _ in enumerate(results)]
    answers = [ToolResult(f"c{n}", "brew", one).to_message() for n, one in enumerate(results)]
    return [*HELLO, ParseResult(tool_calls=made).to_message(), *reversed(answers)]


async def test_short_results_are_repeated_with_their_calls_and_the_users_message():
    response = smol("Done.").respond(with_results("Weak.", "Strong."), tools=TOOLS)
    assert (await response).content == "Done."
    follow_up = response.prompt.text.partition("Answer in plain words.")[2]
    assert "Hello" in follow_up and "brew (cups: 0): Weak.\nbrew (cups: 1): Strong." in follow_up


@pytest.mark.parametrize(("repeats", "context"), [(500, 4096), (200, 1024)])
async def test_a_result_is_shown_once_if_it_is_long_or_the_context_is_nearly_full(repeats, context):
    response = smol("Done.", context=context).respond(with_results("Weak. " * repeats), tools=TOOLS)
    assert (await response).content == "Done."
    assert response.prompt.text.count("Weak.") == repeats


@pytest.mark.parametrize(("margin", "count"), [(0.2, 1), (-0.2, 0)])
async def test_the_odds_decide_and_a_model_that_has_declined_starts_no_call(margin, count):
    engine = smol(array(call(leaf="mint")))
    with_odds(engine, engine._guide.thresholds.call + margin)
    with_drafts(engine, ("none", -9))
    reply = await engine.respond(HELLO, tools=TOOLS, max_tokens=30)
    assert (len(reply.tool_calls), reply.invalid_calls) == (count, [])
    assert not reply.content.startswith("<")


@pytest.mark.parametrize(
    ("name", "key"), [("brew", "leaf"), ("none_left", "from"), ("a.b-c", "x-id")]
)
async def test_a_model_that_learns_from_examples_calls_in_pythons_syntax(name, key):
    engine = smol(f'[{name}({key}="mint"), rest()]', size=360e6)
    tools = [tool(name, key, **{key: "string"}), tool("rest")]
    reply = await Chat(engine, system="Be kind.", tools=tools).send("Tea?", max_steps=1)
    assert calls(reply) == [(name, {key: "mint"}), ("rest", {})]
    decoy = "other" if name == "none_left" else "none"
    examples, _, conversation = engine.prompts[0].partition("Be kind.")
    assert f"[{decoy}()]" in examples
    assert f"{name}({key}): \n  - {key} (string)\nrest(): \n{decoy}(): " in conversation


async def test_the_decoy_is_never_a_call():
    reply = await smol("[none()]", size=360e6).respond(HELLO, tools=TOOLS, max_tokens=20)
    assert (reply.tool_calls, reply.invalid_calls) == ([], [])
    assert not reply.content.startswith("[")


async def test_the_tool_is_the_one_whose_whole_name_is_likeliest():
    engine = smol('[find_order(id="7")]', size=360e6)
    table = {"[": {"get": 0.7, "find_order": 0.3}, "[get": {"_order": 0.99, "_weather": 0.01}}
    with_chances(engine, lambda request: table.get(request.written, {}))
    reply = await engine.respond(
        HELLO, tools=[tool("get_weather"), tool("find_order", id="string")]
    )
    assert calls(reply) == [("find_order", {"id": "7"})]


@pytest.mark.parametrize(("blank_odds", "count"), [(-1, 1), (3, 0)])
async def test_tools_that_draw_a_call_for_a_blank_message_need_higher_odds(blank_odds, count):
    def chances(request):
        log_odds = blank_odds if "N/A" in request.prompt.text else 4
        return {"none": 0.01, "brew": 0.01 * math.exp(log_odds)}

    engine = smol('[brew(leaf="mint")]', size=360e6)
    with_chances(engine, chances)
    response = engine.respond(HELLO, tools=TOOLS, max_tokens=20)
    assert len((await response).tool_calls) == count
    assert "N/A" not in response.prompt.text


MINT = 'brew|", "arguments": {"leaf": "|mint|"}}]'


@pytest.mark.parametrize(
    ("log_odds", "draft", "request_text", "count"),
    [
        (12, (MINT, -0.01), "Any Mint?", 1),
        (12, (MINT, -0.3), "Any mint?", 0),  # It is unsure.
        (12, (MINT, -0.01), "Any tea?", 0),  # It made the value up.
        (12, (MINT.removesuffix('|"}}]'), -0.01), "Any mint?", 0),  # It never ends.
        (5, (MINT, -0.01), "Any mint?", 0),  # It is not even asked.
    ],
)
async def test_a_doubtful_call_is_made_if_the_model_is_sure_of_its_draft(
    log_odds, draft, request_text, count
):
    engine = smol(array(call(leaf="mint")))
    with_odds(engine, log_odds)
    with_drafts(engine, draft)
    reply = await Chat(engine, tools=TOOLS).send(request_text, max_steps=1, max_tokens=30)
    assert (calls(reply), reply.invalid_calls) == ([("brew", {"leaf": "mint"})] * count, [])


async def test_a_draft_that_is_dropped_takes_none_of_the_replys_tokens():
    engine = smol("One two.")
    with_odds(engine, 12)
    with_drafts(engine, (MINT, -0.01))
    reply = await engine.respond(HELLO, tools=TOOLS, max_tokens=4)
    assert (reply.content, reply.finish_reason) == ("One two.", "stop")


@pytest.mark.parametrize(
    ("last", "options", "leaves"),
    [
        (('(leaf="|thyme|")]', -1), {}, ["mint", "sage"]),  # It is unsure.
        (('(leaf="|mint|")]', 0), {}, ["mint", "sage"]),  # It repeats itself.
        (('(leaf="|clove|")]', 0), {}, ["mint", "sage"]),  # It made the value up.
        (('(leaf="sage", cups=|2|)]', 0), {}, ["mint", "sage"]),  # Only 20 was given.
        (('(leaf="|thy', 0), {}, ["mint", "sage"]),  # It runs out of tokens.
        (('(leaf="|thyme|")]', 0), {"parallel_calls": False}, ["mint"]),
    ],
)
async def test_a_list_is_reopened_while_another_call_is_due(last, options, leaves):
    engine = smol('[brew(leaf="mint")]', size=360e6)
    with_drafts(engine, ('(leaf="|sage|"),', -0.1), last)
    request = [{"role": "user", "content": "Brew mint and sage, but not thyme, by 20:00."}]
    response = engine.respond(request, tools=TOOLS, **options)
    events = [event async for event in response]
    made = [event for event in events if event.kind == "tool_call"]
    assert [one.args["leaf"] for one in made] == leaves
    assert len({one.id for one in made}) == len(leaves)
    assert events[-1].finish_reason == "stop"
    assert parse(response.raw, response.prompt.format).tool_calls == made
