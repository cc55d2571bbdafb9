"""Models whose tools are explained in the prompt, and the question whether to call one."""

import math
from dataclasses import replace

import pytest
from families import PLAIN
from helpers import HELLO, TOOLS, call, calls, tool

from unbraid import Chat, Logprob, format_chat
from unbraid._templates.guides import guide_for
from unbraid.testing import ScriptedEngine

SMOL = "{# named SmolLM, trained by Hugging Face<|im_end|> #}" + PLAIN


def smol(*outputs, size=1.7e9):
    engine = ScriptedEngine(outputs, chat_template=SMOL)
    engine._guide = guide_for(SMOL, size)
    return engine


def array(*blocks):
    objects = (one.removeprefix("<tool_call>\n").removesuffix("\n</tool_call>") for one in blocks)
    return f"<tool_call>[{', '.join(objects)}]</tool_call>"


def test_a_guide_goes_by_the_template_and_the_size():
    usual = guide_for(PLAIN, 1.7e9)
    assert usual == guide_for(SMOL, 135e6) == guide_for(SMOL)
    assert len({usual, guide_for(SMOL, 360e6), guide_for(SMOL, 1.7e9)}) == 3


def test_a_model_with_coarse_weights_needs_lower_odds():
    unknown, coarse, fine = (guide_for(SMOL, 1.7e9, size) for size in (0, 1.06e9, 1.82e9))
    assert coarse.least_log_odds < fine.least_log_odds == unknown.least_log_odds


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


@pytest.mark.parametrize(("margin", "count"), [(0.2, 1), (-0.2, 0)])
async def test_the_odds_decide_and_a_model_that_has_declined_starts_no_call(margin, count):
    engine = smol(array(call(leaf="mint")))
    backend, half = engine.queue.backend, (engine._guide.least_log_odds + margin) / 2
    complete, doubt = backend.complete, math.exp(-half)

    async def with_probabilities(request):
        listed = {'{"': 1, "]": doubt} if request.written else {"<": 1, "The": doubt}
        async for chunk in complete(request):
            top = tuple(Logprob(text, math.log(chance)) for text, chance in listed.items())
            yield replace(chunk, logprob=replace(top[0], top=top)) if request.logprobs else chunk

    backend.complete = with_probabilities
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
    complete = engine.queue.backend.complete
    table = {"[": {"get": 0.7, "find_order": 0.3}, "[get": {"_order": 0.99, "_weather": 0.01}}

    async def with_probabilities(request):
        listed = table.get(request.written, {}) if request.logprobs else {}
        top = tuple(Logprob(text, math.log(one), text.encode()) for text, one in listed.items())
        async for chunk in complete(request):
            yield replace(chunk, logprob=replace(top[-1], top=top)) if top else chunk

    engine.queue.backend.complete = with_probabilities
    reply = await engine.respond(
        HELLO, tools=[tool("get_weather"), tool("find_order", id="string")]
    )
    assert calls(reply) == [("find_order", {"id": "7"})]
