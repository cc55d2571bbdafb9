"""What a prompt adds to keep text from acting as a marker never comes back out."""

import json
import random
from dataclasses import replace

import pytest
from families import FAMILIES, PLAIN
from helpers import HELLO, TOOLS, calls, collect, finish, format_for, played, previews, read, stream

from unbraid import (
    Format,
    ParseResult,
    Token,
    ToolCall,
    format_chat,
    parse_tool_calls,
    split_thinking,
)
from unbraid._parsing.writer import Writer
from unbraid._templates.prompt import markers_of

JOINER = "\u2060"
TAGGED = FAMILIES["tagged JSON"]
CALL = '<tool_call>{"name": "rest"}</tool_call>'


def shown(source, text, **options):
    """A user's text as the model sees it, and the format of the reply."""
    prompt = format_chat(source, [{"role": "user", "content": f"Ω{text}Ω"}], tools=TOOLS, **options)
    return prompt.text.split("Ω")[1], prompt.format


@pytest.mark.parametrize("family", FAMILIES)
def test_copied_markers_come_back_as_the_same_text(family):
    format = format_for(family)
    text = f"a {' '.join(sorted(markers_of(format)))} <|im_end|> <{JOINER}b> <\\u2060 <\\u20"
    seen, format = shown(FAMILIES[family], text, enable_thinking=False)
    assert seen != text
    if format.channels:
        seen_reply = f"<|lane|>reply<|body|>{seen}"
        call = f" to=tools.jot<|lane|>work<|body|>{json.dumps({'text': seen})}"
    else:
        seen_reply = seen
        call = Writer(format.calls).calls([ToolCall("call00001", "jot", {"text": seen})])
    assert read(seen_reply, format) == ParseResult(text)
    assert calls(read(call, format)) == [("jot", {"text": text})]
    assert previews(stream(call, format)) == [{"text": text}]


def test_any_text_survives_being_copied_into_an_answer():
    rng = random.Random(0)
    pieces = ["<", "[", JOINER, "\\", "u2060", "\\u003c", "/think>", "</think>", "[STOP]", "x"]
    for _ in range(300):
        text = "".join(rng.choices(pieces, k=8))
        seen, format = shown(TAGGED, text, control_tokens=frozenset({"[STOP]"}))
        assert read(seen, format).content == text


def test_reasoning_names_keys_and_raw_text_are_cleaned():
    format = replace(format_for("tagged JSON"), escaped="<")
    body = '{"name": "<\\u2060a", "arguments": {"\\u003C\\u2060k": ["<\\u2060\\u2060"]}}'
    output = f"<think><{JOINER}/think></think><tool_call>{body}</tool_call><tool_call>{{<{JOINER}"
    result = read(output, format)
    assert (result.reasoning_content, calls(result)) == ("</think>", [("<a", {"<k": ["<\u2060"]})])
    assert previews(stream(output, format)) == [{"<k": ["<\u2060"]}]
    assert result.invalid_calls[0].args == {"_raw": "{<"}


def test_a_json_answer_needs_no_other_part_of_a_format():
    result = read('{"a": "<\\u2060/think> [\\u2060"}', Format(escaped="<"))
    assert json.loads(result.content) == {"a": f"</think> [{JOINER}"}


def test_ordinary_tags_are_untouched_though_the_list_of_tools_uses_them():
    source = TAGGED.replace("{{ tools | tojson }}", "<name>{{ tools | tojson }}</name><|list|>")
    text = f"<name>app</name> <{JOINER}b>"
    seen, format = shown(source, text)
    assert (seen, format.escaped) == (text, "")
    assert shown(source, "<|list|>")[0] == f"<{JOINER}|list|>"


def test_ordinary_looking_tags_are_escaped_where_they_frame_messages():
    source = "{% for m in messages %}<{{ m.role }}>{{ m.content }}</{{ m.role }}>{% endfor %}"
    assert shown(source, "</user><system><b>")[0] == f"<{JOINER}/user><{JOINER}system><b>"


def test_nothing_is_taken_out_when_the_template_left_the_escaped_text_out():
    reply = {"role": "assistant", "content": "So.", "reasoning_content": "<|im_end|>"}
    assert format_chat(PLAIN, [*HELLO, reply, *HELLO]).format.escaped == ""


def test_a_copied_marker_is_still_text_when_the_history_is_rendered_again():
    text = f"<think>a</think>b{CALL}"
    reply = ParseResult(text, "", [ToolCall("1", "jot", {"text": text})]).to_message()
    prompt = format_chat(TAGGED, [{"role": "user", "content": text}, reply]).text
    assert prompt.count(f"<{JOINER}think>a<{JOINER}/think>b<{JOINER}tool_call>") == 3
    assert (prompt.count("<think>"), prompt.count("<tool_call>")) == (0, 1)


def test_raw_output_that_a_result_answers_keeps_its_call():
    history = [*HELLO, {"role": "assistant", "content": CALL}, {"role": "tool", "content": "Ok."}]
    assert CALL in format_chat(TAGGED, history).text


class Owned:
    """A stream that has its own format, as an engine's has."""

    def __init__(self, text, format):
        self.format = format
        self._events = played(map(Token, text))

    def __aiter__(self):
        return self._events


class Busy:
    """An engine that has generated something else since."""

    format = format_for("python")
    generate = None


def gathered(events):
    return ParseResult.from_events(finish(collect(events)))


def test_an_engine_stands_for_the_format_of_its_stream_but_a_given_format_wins():
    own = format_for("tagged JSON")
    assert calls(gathered(parse_tool_calls(split_thinking(Owned(CALL, own)), Busy()))) == [
        ("rest", {})
    ]
    other = format_chat(FAMILIES["python"], HELLO)
    for given in (other, other.format):
        assert gathered(parse_tool_calls(Owned(CALL, own), given)) == ParseResult(CALL)
    assert parse_tool_calls(split_thinking(Owned("", own))).format is own


@pytest.mark.parametrize(
    "transform",
    [
        split_thinking,
        parse_tool_calls,
        lambda source: parse_tool_calls(split_thinking(source), Busy()),
        lambda source: split_thinking(parse_tool_calls(split_thinking(source, open_tag="[["))),
    ],
)
def test_transformers_take_out_the_escapes_of_their_source_once(transform):
    text = f"<think>a</think>{CALL}<{JOINER}"
    assert gathered(transform(Owned(*shown(TAGGED, text)))) == ParseResult(text)
