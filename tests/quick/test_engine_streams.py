"""The transformers, on a stream that an engine made."""

from families import FAMILIES
from helpers import HELLO, TOOLS, calls, collect

from unbraid import ParseResult, parse_tool_calls, split_thinking
from unbraid.testing import ReplayEngine


async def test_an_engines_stream_is_read_in_its_own_syntax_by_default():
    value = "<parameter=leaf>\nmint\n</parameter>"
    output = f"<tool_call>\n<function=brew>\n{value}\n</function>\n</tool_call>"
    engine = ReplayEngine([output], chat_template=FAMILIES["tagged parameters"])
    stream = split_thinking(engine.generate(HELLO, tools=TOOLS), engine.preset.thinking_tags)
    result = ParseResult.from_events(await collect(parse_tool_calls(stream)))
    assert (calls(result), result.content) == ([("brew", {"leaf": "mint"})], "")


async def test_copied_markers_are_restored_through_a_generator_of_the_users():
    async def passed_on(stream):
        async for event in stream:
            yield event

    engine = ReplayEngine(["It is <\u2060|end|>."])
    stream = passed_on(engine.generate([{"role": "user", "content": "Say <|end|>"}]))
    events = await collect(parse_tool_calls(split_thinking(stream)))
    assert ParseResult.from_events(events).content == "It is <|end|>."
