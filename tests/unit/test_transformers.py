"""`split_thinking` and `parse_tool_calls`."""

import pytest
from helpers import calls, collect, cut_up, finish, format_for, played

from unbraid import (
    Error,
    ParseResult,
    Thinking,
    ThinkingTags,
    Token,
    Usage,
    parse_tool_calls,
    split_thinking,
)

CALL = (
    '<tool_call>{"name": "jot", "arguments": {"text": "<think>a</think></tool_call>"}}</tool_call>'
)
JOT = ("jot", {"text": "<think>a</think></tool_call>"})


def run(transform, chunks, *ends):
    return finish(collect(transform(played([*map(Token, chunks), *ends]))))


async def relay(events):
    async for event in events:
        yield event


@pytest.mark.parametrize(
    "transform",
    [
        lambda source: parse_tool_calls(split_thinking(source)),
        lambda source: split_thinking(parse_tool_calls(source)),
        lambda source: parse_tool_calls(relay(split_thinking(source))),
        lambda source: split_thinking(relay(parse_tool_calls(source))),
    ],
)
def test_order_and_chunking_do_not_matter(transform):
    text = f"<think>\nTry {CALL}.\n</think>\n\nOne {CALL}\n{CALL} <think>more</think>two\n"
    for chunks in ([text], text, cut_up(text, 3)):
        result = ParseResult.from_events(run(transform, chunks, Usage()))
        assert result.reasoning_content == f"\nTry {CALL}.\nmore"
        assert (result.content.split(), calls(result)) == (["One", "two"], [JOT, JOT])
        assert result.content.startswith("\n\nOne ")


def test_each_leaves_the_other_strand_alone():
    text = f" <think>\nWhy.\n</think>\n{CALL}\n"
    split = ParseResult.from_events(run(split_thinking, text))
    assert (split.reasoning_content, split.content) == ("\nWhy.\n", f" \n{CALL}\n")
    parsed = ParseResult.from_events(run(parse_tool_calls, text))
    assert (parsed.content, calls(parsed)) == (" <think>\nWhy.\n</think>\n\n", [JOT])


@pytest.mark.parametrize("calls_first", [False, True])
def test_custom_tags_an_open_start_and_stripped_tokens(calls_first):
    def transform(source):
        tags = ThinkingTags("[[", "]]", strip_tokens=["<end>"])
        source = parse_tool_calls(source) if calls_first else source
        return split_thinking(source, tags, implicit_open=True)

    result = ParseResult.from_events(run(transform, f"a<end>{CALL}.]]b<end>c"))
    assert result == ParseResult("bc", f"a<end>{CALL}.")


@pytest.mark.parametrize("end", [Usage(finish_reason="length"), Error("Lost.", True)])
def test_the_end_passes_on_last_after_what_was_held(end):
    events = run(lambda source: parse_tool_calls(split_thinking(source)), ["a</thi"], end)
    assert events == [Token("a"), Token("</thi"), end]
    assert events[-1] is end


def test_a_malformed_call_keeps_its_text_and_gets_a_local_id():
    (call,) = run(
        lambda source: parse_tool_calls(source, generate_id=lambda: "mine"),
        ["<tool_call>oops</tool_call>"],
    )
    assert (call.id, call.args) == ("mine", {"_raw": "oops"})
    assert call.error


def test_a_format_brings_its_own_reasoning():
    format = format_for("quote markers")
    text = "<|aside>thought\nWhy.\n<aside|><|go>call:rest{}<go|>"
    assert run(split_thinking, [text]) == [Token(text)]
    events = run(lambda source: parse_tool_calls(split_thinking(source), format), [text])
    assert (events[0], events[-1].name) == (Thinking("Why."), "rest")


@pytest.mark.parametrize("fields", [{"open_tag": ""}, {"close_tag": ""}, {"strip_tokens": [""]}])
def test_empty_tags_are_refused(fields):
    with pytest.raises(ValueError, match=next(iter(fields))):
        split_thinking(played([]), **fields)


@pytest.mark.parametrize("reads", [0, 1])
def test_closing_the_outer_stream_closes_the_inner(reads):
    source = played([Token("a"), Token("b")])
    outer = parse_tool_calls(split_thinking(source))
    for _ in range(reads):
        finish(anext(outer))
    finish(outer.aclose())
    assert source.ag_frame is None


def test_events_work_with_match():
    match Token("a"):
        case Thinking():
            raise AssertionError
        case Token(text):
            assert (text, Token.kind) == ("a", "token")
