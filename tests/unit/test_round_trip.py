"""A random turn that a template writes is read back exactly."""

import json
import os
import re
from dataclasses import replace

import pytest
from families import FAMILIES, published_templates
from helpers import HELLO, calls, cut_up, previews, stream, tool
from hypothesis import given, settings
from hypothesis import strategies as st

from unbraid import ParseResult, TemplateError, ToolCall, format_chat

TYPES = {"note": "string", "count": "integer", "ratio": "number", "on": "boolean"}
TYPES |= {"tags": "array", "extra": "object"}
TOOLS = [tool(name, **TYPES) for name in ("brew", "brew_tea", "fs.read-all")]

PIECES = [*"ab 09_.,:;'\"\\/<>{}[]()&=é畑🌱\t", "\n", "true", "null", "007", "<b>", "</b>"]
TEXT = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
PROSE = TEXT.map(lambda text: f"x{text}x")
LEAF = st.one_of(TEXT, st.integers(), st.booleans(), st.none())
VALUES = {
    "note": TEXT,
    "count": st.integers(-(10**30), 10**30),
    "ratio": st.floats(allow_nan=False, allow_infinity=False),
    "on": st.booleans(),
    "tags": st.lists(LEAF, max_size=3),
    "extra": st.dictionaries(st.sampled_from(["k", "k_2"]), LEAF | st.lists(LEAF, max_size=2)),
}
CALL = st.tuples(
    st.sampled_from([one["function"]["name"] for one in TOOLS]),
    st.fixed_dictionaries({}, optional=VALUES),
)
TURN = st.tuples(st.just("") | PROSE, st.just("") | PROSE, st.lists(CALL, max_size=3))


def renamed(source):
    """The template with the words in its markers spelled backwards, so that no name helps."""
    tags = r"<[|｜/]*[A-Za-z][\w:▁｜|]*(?=[>=]| name=)|\[/?[A-Z_]{4,}\]"
    return re.sub(tags, lambda tag: re.sub("[A-Za-z]+", lambda w: w[0][::-1], tag[0]), source)


def render(source, messages, **options):
    return format_chat(source, messages, tools=TOOLS, bos_token="<s>", eos_token="</s>", **options)


def written(source, message):
    """What the template writes for a reply, and the format of the prompt that it follows."""
    for thinking in (True, False):
        prompt = render(source, HELLO, enable_thinking=thinking)
        whole = render(
            source, [*HELLO, message], enable_thinking=thinking, add_generation_prompt=False
        ).text
        if whole.startswith(prompt.text):
            start = len(prompt.text)
            break
    else:  # The prompt ends with something that finished turns lack.
        answer = [*HELLO, {"role": "assistant", "content": "\0"}]
        before = render(source, answer, enable_thinking=False, add_generation_prompt=False).text
        start = len(os.path.commonprefix([before, whole]))
        start -= len(re.search(r"(<[^<>]*)?$", whole[:start])[0])
        opened = prompt.thinking_forced_open and prompt.format.reasoning.close_tag in whole[start:]
        prompt = replace(prompt, format=replace(prompt.format, thinking_forced_open=opened))
    call = re.compile("brew|fs.read").search(whole, start)
    stops = list(prompt.format.stop)
    if call and stops:  # A template may leave the stop out after calls, and open the next message.
        stops += re.findall(rf"{re.escape(stops[0])}(<[^<>]+>)", prompt.text)[:1]
    ends = [whole.find(stop, call.end() if call else start) for stop in stops]
    return whole[start : min((end for end in ends if end >= 0), default=None)], prompt.format


def writes_calls_whole(source):
    """A few templates write no calls, write null as nothing, or fail when they are given tools."""
    made = (ToolCall("call00001", "brew", {"tags": [item]}) for item in (None, ""))
    replies = (ParseResult(tool_calls=[call]).to_message() for call in made)
    try:
        with_null, with_nothing = (render(source, [*HELLO, reply]) for reply in replies)
    except TemplateError:
        return False
    return with_null.format.calls is not None and with_null.text != with_nothing.text


SOURCES = FAMILIES | {
    name: source for name, source in published_templates().items() if writes_calls_whole(source)
}


@pytest.mark.parametrize("rename", [str, renamed])
@pytest.mark.parametrize("name", SOURCES)
@settings(max_examples=25, derandomize=True, deadline=None, database=None, phases=["generate"])
@given(turn=TURN, seed=st.integers(0, 99))
def test_a_written_turn_is_read_back(name, rename, turn, seed):
    source = rename(SOURCES[name])
    reasoning, content, wanted = turn
    format = render(source, HELLO).format
    three = [ToolCall(f"call0000{n}", "brew", {}) for n in range(3)]
    wanted = wanted[: written(source, ParseResult(tool_calls=three).to_message())[0].count("brew")]
    content = "" if wanted and format.calls.is_bare else content or "x" * (not wanted)
    made = [ToolCall(f"call0000{n}", *call) for n, call in enumerate(wanted)]

    def output_of(content, reasoning):
        return written(source, ParseResult(content, reasoning, made).to_message())

    # Some templates leave out reasoning, or the answer beside a call.
    content = content if "Zebra" in output_of("Zebra", reasoning)[0] else ""
    reasoning = reasoning if "Zebra" in output_of(content, "Zebra")[0] else ""
    output, format = output_of(content, reasoning)
    events = stream(cut_up(output, seed), format)
    result = ParseResult.from_events(events)

    assert not result.invalid_calls
    assert json.dumps(calls(result), sort_keys=True) == json.dumps(wanted, sort_keys=True)
    assert previews(events) == [args for _, args in wanted]
    assert result.reasoning_content == reasoning
    assert result.content.rstrip("\n") == content
