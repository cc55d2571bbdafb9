"""What every engine must do, on the real starter model. Each check gets `open_engine(**options)`.

tests/engines runs these over llama-server, and tests/browser runs them over wllama.
"""

import asyncio
import json
from copy import deepcopy
from dataclasses import dataclass
from typing import Annotated, Literal

from families import FAMILIES, PLAIN, template
from helpers import TOOLS, calls, collect
from schemas import record

from unbraid import (
    Chat,
    ParseResult,
    Tool,
    choose,
    extract,
    parse,
    parse_tool_calls,
    split_thinking,
)
from unbraid._tools.checks import Check

THINKER = FAMILIES["tagged JSON"]
STORY = "Write a very long story about a fox."
CHECKS = {}


def check(function):
    CHECKS[function.__name__] = function
    return function


def ask(text):
    return [{"role": "user", "content": text}]


def exactly(text):
    return f"root ::= {json.dumps(text, ensure_ascii=False)}"


async def run(engine, text, **options):
    *tokens, end = await collect(engine.generate(ask(text), **options))
    assert all(token.kind == "token" for token in tokens)
    return "".join(token.text for token in tokens), end


def weather(city: str, days: Annotated[int, {"minimum": 1, "maximum": 7}]) -> str:
    """Look up the weather."""
    return f"Rain in {city}."


@check
async def answers_and_reports_usage(open_engine):
    engine = await open_engine(chat_template=PLAIN)
    text, usage = await run(engine, "What is the capital of France?", temperature=0, max_tokens=10)
    assert "Paris" in text
    assert (usage.kind, usage.output_tokens <= 10, usage.prompt_tokens) == ("usage", True, 16)
    _, again = await run(engine, "What is the capital of France?", max_tokens=1)
    assert (again.finish_reason, again.cached_tokens) == ("length", 15)


@check
async def every_sampling_option_has_an_effect(open_engine):
    engine = await open_engine(chat_template=PLAIN)

    async def say(**options):
        loose = {"temperature": 3, "top_k": 0, "top_p": 1, "min_p": 0, "seed": 1, "max_tokens": 6}
        return (await run(engine, "Say: one one one one one one", **loose | options))[0]

    await say()  # Every run below then starts from the same cache.
    greedy, wild = await say(temperature=0), await say()
    assert greedy != wild == await say() != await say(seed=2)
    for narrowed in ({"top_k": 1}, {"top_p": 0.0001}, {"min_p": 1}):
        assert await say(**narrowed) == greedy
    assert await say(temperature=0, repeat_penalty=9) != greedy
    assert await say(temperature=0, presence_penalty=9) != greedy
    assert await say(temperature=0, frequency_penalty=9) != greedy
    assert await say(grammar=exactly("ab STOP cd"), stop="STOP", max_tokens=20) == "ab "


@check
async def a_forced_stream_is_separated(open_engine):
    engine = await open_engine(chat_template=THINKER)
    output = '<think>Hm 🦊</think>Hi<tool_call>{"name":"rest","arguments":{}}</tool_call>'
    stream = engine.generate(ask("Hi"), tools=TOOLS[2:], grammar=exactly(output))
    events = await collect(parse_tool_calls(split_thinking(stream, engine.preset.thinking_tags)))
    result = ParseResult.from_events(events)
    assert (result.reasoning_content, result.content) == ("Hm 🦊", "Hi")
    assert (calls(result), events[-1].kind) == ([("rest", {})], "usage")


@check
async def control_tokens_reach_the_stream_only_from_the_model(open_engine):
    # <filename> and <gh_stars> are the starter's control tokens 6 and 7.
    marked = template("", thought="<filename>{{ m.reasoning_content }}<gh_stars>")
    engine = await open_engine(chat_template=marked)
    text, _ = await run(engine, "Hi", grammar='root ::= <[6]> "a" <[7]> "b"')
    assert parse(text, engine) == ParseResult("b", "a")
    _, plain = await run(engine, "x", max_tokens=1)
    for token in ("<|im_end|>", "<issue_start>"):
        _, spelled = await run(engine, token, max_tokens=1)
        assert spelled.prompt_tokens > plain.prompt_tokens + 2


@check
async def errors_leave_the_engine_usable(open_engine):
    engine = await open_engine(chat_template=PLAIN)
    _, error = await run(engine, "word " * 9000)
    assert (error.kind, error.recoverable, "too long" in error.message) == ("error", True, True)
    _, error = await run(engine, "Hi", grammar="root ::= (")
    assert (error.recoverable, "grammar" in error.message) == (True, True)
    assert (await run(engine, "Hi", grammar=exactly("ok")))[0] == "ok"


@check
async def leaving_or_cancelling_stops_the_work(open_engine):
    engine = await open_engine(chat_template=PLAIN)
    endless = engine.generate(ask(STORY), grammar='root ::= "a " root')
    async for _ in endless:
        break
    response = engine.respond(ask("fox " * 300), grammar='root ::= "a " root', report_reading=True)
    assert (await anext(response)).kind == "reading"
    reading = asyncio.ensure_future(response)
    await asyncio.sleep(0)
    reading.cancel()
    assert (await run(engine, "Hi", grammar=exactly("ok")))[0] == "ok"
    assert response.result.finish_reason == "cancelled"


@check
async def overlapping_calls_queue(open_engine):
    engine = await open_engine(chat_template=PLAIN)
    runs = [run(engine, "Hi", grammar=exactly(word)) for word in ("one two", "three four")]
    assert [text for text, _ in await asyncio.gather(*runs)] == ["one two", "three four"]


@check
async def a_warm_chat_reads_only_the_new_message(open_engine):
    chat = Chat(await open_engine(chat_template=THINKER), system="You are brief and kind.")
    for text in ("Hi", "Bye"):
        await chat.warm()
        usage = (await collect(chat.send(text, max_tokens=6)))[-1]
        assert usage.prompt_tokens - usage.cached_tokens <= 10 < usage.cached_tokens


@check
async def a_thinking_budget_closes_the_reasoning(open_engine):
    chat = Chat(await open_engine(chat_template=FAMILIES["open reasoning"]))
    events = await collect(chat.send(STORY, thinking_budget=4, max_tokens=12, temperature=0))
    result = ParseResult.from_events(events)
    assert 0 < sum(event.kind == "thinking" for event in events) <= 4
    assert result.content.strip()
    assert events[-1].output_tokens <= 12


@check
async def forced_calls_are_valid(open_engine):
    def weather(city: str, when: Literal["today", "tomorrow"]):
        """Look up the weather."""
        # It has no number, since the starter may insist on one that is out of range.

    # The starter has never seen a raw string's closing tag, so there it gets a choice of cities.
    listed = deepcopy(Tool(weather).definition)
    listed["function"]["parameters"]["properties"]["city"]["enum"] = ["Lima", "Oslo"]
    for source, tool in (
        (PLAIN, weather),
        (THINKER, weather),
        (FAMILIES["tagged parameters"], listed),
    ):
        chat = Chat(await open_engine(chat_template=source), tools=[tool], auto_warm=False)
        options = {"tool_choice": "required", "max_steps": 1, "thinking_budget": 3}
        options |= {"max_tokens": 200, "temperature": 0}
        reply = await chat.send("Rain in Oslo tomorrow?", **options)
        (call,) = reply.tool_calls
        assert (call.name, Tool(weather).problem(call.args)) == ("weather", "")
        assert (reply.invalid_calls, reply.content) == ([], "")


@check
async def a_structured_answer_follows_free_reasoning(open_engine):
    @dataclass
    class Pet:
        kind: Literal["cat", "dog"]
        is_tame: bool

    chat = Chat(await open_engine(chat_template=FAMILIES["open reasoning"]), auto_warm=False)
    reply = await chat.send("Describe a dog as JSON.", schema=Pet, thinking_budget=3, temperature=0)
    assert isinstance(reply.value, Pet)
    assert reply.reasoning_content


@check
async def a_value_that_repeats_itself_is_cut_off_and_not_closed(open_engine):
    def write(text: str):
        """Write a file."""

    engine, text = await open_engine(chat_template=THINKER), "0,0,0\n" * 20 + "END"
    question = ask(f"Call write with this text: {json.dumps(text)}")
    options = {"temperature": 0, "max_tokens": 100, "enable_thinking": False}
    response = engine.respond(question, tools=[write], tool_choice="write", **options)
    reply = await response
    assert response.raw.count("0,0,0") > 12
    assert (reply.tool_calls, len(reply.invalid_calls), reply.finish_reason) == ([], 1, "length")


@check
async def schemas_that_llama_cpp_mishandles_constrain_all_the_same(open_engine):
    engine = await open_engine()
    digits = {"type": "string", "pattern": r"^\d{5}$", "maxLength": 5000}
    for schema in (
        record(zip=digits, again={"$ref": "#/properties/zip"}),
        record(url={"type": "string", "pattern": "^https?://", "maxLength": 5000}),
        record(answer={"type": "array", "items": True}),
    ):
        question = ask("Give the zip code and the web address of Boston's library, as JSON.")
        reply = await engine.respond(question, schema=schema, temperature=0, max_tokens=120)
        assert Check(schema).problem(reply.value) == ""


@check
async def every_key_is_written_once_however_many_there_are(open_engine):
    schema = record(**{letter: {"type": "boolean"} for letter in "abcdefghijkl"})
    engine = await open_engine()
    reply = await engine.respond(ask("Answer in JSON."), schema=schema, temperature=0)
    members = json.loads(reply.content, object_pairs_hook=list)
    assert sorted(key for key, _ in members) == schema["required"]


@check
async def penalties_leave_a_structured_answer_alone(open_engine):
    engine = await open_engine()
    question, options = ask('Repeat this: "one two three"'), {"schema": str, "temperature": 0}
    plain = await engine.respond(question, max_tokens=40, **options)
    penalised = await engine.respond(question, max_tokens=40, repeat_penalty=9, **options)
    assert plain.value == penalised.value


@check
async def tokens_are_counted_exactly_and_the_cache_stays(open_engine):
    engine = await open_engine(chat_template=PLAIN)
    text = "你好, a fox. " * 5
    _, usage = await run(engine, text, max_tokens=1)
    assert await engine.queue.count_tokens(engine.prompt(ask(text)).text) == usage.prompt_tokens
    assert await engine.queue.count_tokens(" fox" * 9000) == 9000
    _, again = await run(engine, text, max_tokens=1)
    assert again.cached_tokens == usage.prompt_tokens - 1


@check
async def another_generation_may_be_awaited_inside_a_loop(open_engine):
    engine, inner = await open_engine(chat_template=PLAIN), []
    async for _ in engine.generate(ask("Hi"), grammar=exactly("one two")):
        inner = inner or await run(engine, "Hi", grammar=exactly("ok"))
    assert inner[0] == "ok"


@check
async def text_is_continued_with_its_logprobs_and_its_reading_is_reported(open_engine):
    engine, options = await open_engine(chat_template=PLAIN), {"temperature": 0, "max_tokens": 1}
    token, _ = await collect(engine.complete("The capital of France is the city of", **options))
    assert token.text == " Paris"
    start = {"role": "assistant", "content": "The capital of Italy is"}
    messages = [*ask("What is the capital of Italy?"), start]
    options |= {"continue_final_message": True, "logprobs": 3, "report_reading": True}
    *readings, logprob, token, usage = await collect(engine.respond(messages, **options))
    assert readings[-1].done == readings[-1].total == usage.prompt_tokens - usage.cached_tokens
    assert (logprob.text, logprob.bytes, token.text) == (" Rome", b" Rome", " Rome")
    assert logprob.logprob == logprob.top[0].logprob > logprob.top[2].logprob


@check
async def records_and_labels_come_from_many_texts(open_engine):
    @dataclass
    class Person:
        name: str
        age: int

    engine = await open_engine()
    texts = ["Maria is 31 years old.", "word " * 9000, "My name is Tom, and my age is 8."]
    first, failure, last = await extract(engine, texts, Person)
    assert (first, last, "too long" in str(failure)) == (
        Person("Maria", 31),
        Person("Tom", 8),
        True,
    )
    for labels in (["New York", "New Delhi", "Paris"], ["New York", "New Delhi", "\U0001f5fc"]):
        chances = await choose(engine, "New Delhi, India", labels, instructions="Which city is it?")
        assert (sorted(chances), round(sum(chances.values()), 9)) == (sorted(labels), 1)
        if "Paris" in labels:
            assert chances["New Delhi"] > chances["New York"] > 0


@check
async def closing_ends_a_generation_with_an_error(open_engine):
    engine = await open_engine(chat_template=PLAIN)
    events = []
    async for event in engine.generate(ask(STORY), grammar='root ::= "a " root'):
        events.append(event)
        await engine.close()
    assert (events[-1].kind, events[-1].recoverable) == ("error", False)
    assert "closed" in (await run(engine, "Hi"))[1].message


async def verify(name, open_one):
    """Run a check. Only its latest engine is open at any time."""
    opened = []

    async def open_engine(**options):
        if opened:
            await opened.pop().close()
        opened.append(await open_one(**options))
        return opened[0]

    try:
        await asyncio.wait_for(CHECKS[name](open_engine), 240)
    finally:
        for engine in opened:
            await engine.close()
