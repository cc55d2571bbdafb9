"""Replies that the template does not show how to read, and that still have only one reading."""

import pytest
from families import EACH, FAMILIES, OBJECT, PLAIN, template
from helpers import calls, format_for, previews, read, stream, tool

from unbraid import Parser, ParseResult, ToolCallStart

BREW = '{"name": "brew", "arguments": {"leaf": "mint", "cups": 2}}'
WANTED = [("brew", {"leaf": "mint", "cups": 2})]
EXAMPLE = '{"name": NAME, "arguments": VALUES}'


@pytest.mark.parametrize("written", [OBJECT, ""], ids=["bare", "unwritten"])
@pytest.mark.parametrize("form", ["invoke[%s]", "<USE>[%s]</USE>", "<|use|>%s<|/use|>"])
def test_the_example_in_the_templates_instructions_gives_the_syntax(form, written):
    format = format_for(template(written).replace("Tools:", f"Write {form % EXAMPLE}. Tools:"))
    result = read(f"Well. {form % BREW}", format)
    assert (result.content.strip(), calls(result)) == ("Well.", WANTED)
    assert calls(read(BREW, format)) == WANTED
    assert read("I invoke[1] nothing.", format) == ParseResult("I invoke[1] nothing.")


@pytest.mark.parametrize(
    ("call", "output"),
    [
        (
            "<go>{{ name }}{{ '{' }}" + EACH + "{{ key }}:<q>{{ value }}<q>,{% endfor %}}</go>",
            "<go>f{text:<q>2<q>,n:<q>2<q>,on:<q>True<q>,tags:<q>['a']<q>,gap:<q>None<q>,m:3}</go>",
        ),
        (
            "<go>{{ name }}(" + EACH + '{{ key }}="{{ value }}", {% endfor %})</go>',
            """<go>f(text="2", n="2", on="True", tags="['a']", gap="None", m=3)</go>""",
        ),
    ],
)
def test_where_every_value_is_quoted_the_schema_gives_the_types(call, output):
    types = {"text": "string", "n": "integer", "on": "boolean", "tags": "array", "m": "integer"}
    format = format_for(template(call), [tool("f", gap=["string", "null"], **types)])
    args = {"text": "2", "n": 2, "on": True, "tags": ["a"], "gap": None, "m": 3}
    assert calls(read(output, format)) == [("f", args)]
    assert previews(stream(output, format)) == [args]


def test_a_common_wrapper_that_is_the_models_own_opener_is_previewed():
    format = format_for(template(OBJECT, "<tool_calls>[", ", ", "]</tool_calls>"))
    events = Parser(format).feed(f"<tool_calls>[{BREW[:-5]}")
    assert events[0] == ToolCallStart("call00001", "brew")


def test_where_quotes_mark_strings_a_quoted_number_stays_one():
    output = "<|go>call:brew{cups:<|q|>2<|q|>}<go|>"
    assert calls(read(output, format_for("quote markers"))) == [("brew", {"cups": "2"})]


@pytest.mark.parametrize(
    "shown",
    [
        "m.content.split('<said>')[-1].split('</said>')[0]",
        "m.content | replace('<said>', '') | replace('</said>', '')",
        "m.content.split('<said>')[1].split('</said>')[0] if '<said>' in m.content "
        "and '</said>' in m.content else m.content",
    ],
)
def test_a_wrapper_that_the_template_takes_off_earlier_answers_is_framing(shown):
    format = format_for(template("", answer="{{ " + shown + " }}"))
    output = "<think>Why.</think>\n<said>\nSo `<said>`.\n</said>"
    assert read(output, format) == ParseResult("So `<said>`.", "Why.")


@pytest.mark.parametrize("source", [PLAIN, "bare JSON", "tagged parameters"])
@pytest.mark.parametrize(
    "output",
    [
        f"<|python_start|>{BREW}<|python_end|>",
        '<|python_start|>[brew(leaf="mint", cups=2)]<|python_end|>',
        f"<|python_tag|>{BREW}",
        f"<|tool_call|>[{BREW}]<|/tool_call|>",
        f"<|tool_call|>{BREW}",
        f"<|action_start|><|plugin|>\n{BREW}<|action_end|>",
        f"<TOOLCALL>[{BREW}]</TOOLCALL>",
        f"<tool_calls>\n[{BREW}]\n</tool_calls>",
        f"<function_call> {BREW}",
        '<tool_call>brew(leaf="mint", cups=2)</tool_call>',
    ],
)
def test_a_familys_own_wrapper_that_no_template_writes(source, output):
    result = read(output, format_for(source))
    assert (result.content, calls(result)) == ("", WANTED)
    cut = read(output[: output.index("cups")], format_for(source), "length")
    assert (len(cut.invalid_calls), cut.tool_calls) == (1, [])


@pytest.mark.parametrize(
    "body",
    [
        'call:brew(leaf: "mint", cups: 2)',
        "call:brew(leaf=<|q|>mint<|q|>, cups=2)",
        "call:brew{leaf='mint',cups=2}",
        "call:brew({leaf:<|q|>mint<|q|>,cups:2})",
        ":brew{leaf:<|q|>mint<|q|>,cups:2}",
        "brew{leaf:<|q|>mint<|q|>,cups:2}",
    ],
)
def test_other_brackets_and_signs_around_arguments(body):
    result = read(f"<|go>{body}<go|><|go>call:rest()<go|>", format_for("quote markers"))
    assert (result.content, calls(result)) == ("", [*WANTED, ("rest", {})])


def test_a_value_without_its_key_is_still_a_guess():
    result = read('<|go>call:brew("mint")<go|><|go>call:rest{}<go|>', format_for("quote markers"))
    assert (len(result.invalid_calls), calls(result)) == (1, [("rest", {})])


CHANNELS = format_for(FAMILIES["channels"])
NOTES = "<|lane|>notes<|body|>Why.<|over|><|from|>bot"


@pytest.mark.parametrize(
    "header",
    [
        "<|lane|>work?<|lane|>work to=tools.brew <|as|>json<|body|>",
        "<|lane|>?? I should, maybe…<|over|><|from|>bot<|lane|>work to=tools.brew<|body|>",
        "<|lane|>work 2?<|from|>bot to=tools.brew<|lane|>work to=bot<|body|>",
        "?<|lane|>workto=tools.brew?<|body|>",
        "<|lane|>work to=tools.brew json",
    ],
)
def test_a_garbled_header_is_no_part_of_the_answer(header):
    result = read(NOTES + header + '{"leaf": "mint", "cups": 2}', CHANNELS)
    assert (result.reasoning_content, result.content, calls(result)) == ("Why.", "", WANTED)


@pytest.mark.parametrize(
    "output",
    [
        "<|lane|>notes?<|body|>Why.<|over|><|from|>bot<|lane|>reply:<|lane|>?<|body|>So, yes.",
        "<|lane|>notes<|body|>Why.<|over|><|from|>reply<|body|>So, yes.",
        NOTES + "<|lane|>reply So, yes.<|bye|>",
        NOTES + "<|lane|>work So, yes.",
        "<|lane|>notes Why.<|over|><|from|>bot<|lane|>reply<|body|>So, yes.",
    ],
)
def test_text_after_a_garbled_or_unfinished_header_is_kept(output):
    assert read(output, CHANNELS) == ParseResult("So, yes.", "Why.")


def test_a_header_marker_that_prose_mentions_is_text():
    text = "The <|lane|> token names one."
    assert read(f"<|lane|>reply<|body|>{text}<|bye|>", CHANNELS) == ParseResult(text)
