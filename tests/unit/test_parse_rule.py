"""The parse rule, row by row. `read` checks every case whole, by character and cut at random."""

import pytest
from families import PLAIN, template
from helpers import calls, format_for, previews, read, stream, tool

from unbraid import Format, Parser, ParseResult, ThinkingTags, Token, UsageError, parse

JSON, TAGS = format_for("tagged JSON"), format_for("tagged parameters")
OPEN = format_for("open reasoning")
BREW = '<tool_call>\n{"name": "brew", "arguments": {"leaf": "mint"}}\n</tool_call>'
MINT = [("brew", {"leaf": "mint"})]


def tagged(name="jot", **values):
    body = "".join(f"<parameter={k}>\n{v}\n</parameter>\n" for k, v in values.items())
    return f"<tool_call>\n<function={name}>\n{body}</function>\n</tool_call>"


@pytest.mark.parametrize(
    ("output", "reasoning", "content"),
    [
        ("<think>\nWhy.\n</think>\n\nSo.", "Why.", "So."),
        (" <think>Why.</think>So.", "Why.", "So."),
        ("<think>Why.</think>\n\n    indented\n", "Why.", "    indented\n"),
        ("a <thin b </thi c <t", "", "a <thin b </thi c <t"),
        ("One\n<think>Why.</think>\nTwo", "Why.", "One\nTwo"),
        ("<think>a</think>x<think>b</think>y", "ab", "xy"),
        ("Stray</think> closer", "", "Stray closer"),
        ("Done.<|im_end|>", "", "Done."),
        ("<think>never closed", "never closed", ""),
        ("Use `<think>` or ``a ` </think>``.", "", "Use `<think>` or ``a ` </think>``."),
        (f"Like:\n```\n{BREW}\n```\nSee?", "", f"Like:\n```\n{BREW}\n```\nSee?"),
        (f"Like:\n~~~xml\n{BREW}\n~~~", "", f"Like:\n~~~xml\n{BREW}\n~~~"),
        (f"Like: ```xml\n{BREW}\n```", "", f"Like: ```xml\n{BREW}\n```"),
        ("<think>it`s odd</think>So.", "it`s odd", "So."),
        ("<think>\n```\n</think>\n```\nyes</think>So.", "```\n</think>\n```\nyes", "So."),
        ("<think>\n```py\nx = 1\n</think>\nSo.", "```py\nx = 1", "So."),
        ("The <tool_call> tag starts one.", "", "The <tool_call> tag starts one."),
        (f"<think>Try {BREW} no</think>So.", f"Try {BREW} no", "So."),
        (f"<think>Try {BREW} and then", f"Try {BREW} and then", ""),
    ],
)
def test_prose(output, reasoning, content):
    result = read(output, JSON)
    assert (result.reasoning_content, result.content) == (reasoning, content)
    assert not result.tool_calls + result.invalid_calls


@pytest.mark.parametrize("output", ["Why.</think>So.", "<think>\nWhy.</think>So."])
def test_the_prompt_can_open_reasoning(output):
    result = read(output, OPEN)
    assert (result.reasoning_content, result.content) == ("Why.", "So.")


def test_the_starting_state_follows_the_prompt_unless_overridden():
    assert read("So.", format_for("open reasoning", enable_thinking=False)).content == "So."
    assert parse("So.", OPEN, thinking_forced_open=False).content == "So."
    assert parse("Why.", JSON, thinking_forced_open=True).reasoning_content == "Why."


def test_reasoning_can_be_left_in_the_content():
    result = parse(f"<think>Try {BREW}</think>So.{BREW}", JSON, reasoning_format="none")
    assert (result.content, result.reasoning_content) == (f"<think>Try {BREW}</think>So.", "")
    assert calls(result) == MINT


def test_a_call_that_ends_open_reasoning_counts_only_on_a_normal_end():
    output = f"<think>Why.\n{BREW}\n"
    assert (calls(read(output, JSON)), read(output, JSON).reasoning_content) == (MINT, "Why.")
    assert calls(read(output, JSON, "length")) == []


def test_a_draft_broken_off_in_reasoning_does_not_swallow_the_real_call():
    draft = "<tool_call>\n<function=jot>\n<parameter=text>\nno, wait"
    result = read(f"<think>{draft}</think>\n{tagged(text='yes')}", TAGS)
    assert (result.reasoning_content, calls(result)) == (draft, [("jot", {"text": "yes"})])


@pytest.mark.parametrize(
    "output",
    [
        '<tool_call>{"arguments": {"leaf": "mint"}, "name": "brew"}</tool_call>',
        '<tool_call>{"name": "brew", "parameters": {"leaf": "mint",}}}</tool_call>',
        '<tool_call>{"name": "brew", "arguments": "{\\"leaf\\": \\"mint\\"}"}</tool_call>',
        "<tool_call>{'name': 'brew', 'arguments': {'leaf': 'mint'}}</tool_call>",
        '<tool_call>{"name": "brew", "arguments": {"leaf": "mint"}}',
        '<tool_call>{"name": "brew", "arguments": {"leaf": "mint"}}\n</tool_c',
        '{"name": "brew", "arguments": {"leaf": "mint"}}\n</tool_call>',
        '\n{"name": "brew", "arguments": {"leaf": "mint"}}',
        '```json\n{"name": "brew", "arguments": {"leaf": "mint"}}\n```\n',
        '<think></think>\n<tools>[{"name": "brew", "arguments": {"leaf": "mint"}}]</tools>',
    ],
)
def test_repairs_that_need_no_guess(output):
    result = read(output, JSON)
    assert (calls(result), result.content, result.invalid_calls) == (MINT, "", [])
    assert previews(stream(output, JSON)) == [{"leaf": "mint"}]


@pytest.mark.parametrize(
    "family", ["tagged JSON", "keys and values", "name then JSON", "quote markers", "python"]
)
@pytest.mark.parametrize(
    "sentence",
    [
        "It uses the {opener} tag.",
        'It writes "{opener}", and then the call.',
        "Calls go between {opener} and {closer} tags.",
        "Write {opener}...{closer} around it.",
    ],
)
def test_a_sentence_may_name_a_calls_markers(family, sentence):
    format = format_for(family)
    text = sentence.format(opener=format.calls.lead[0], closer=format.calls.closers[-1])
    assert read(text, format) == ParseResult(text)


@pytest.mark.parametrize("name", ["rest ", "steep"])
def test_a_call_may_follow_text_on_its_line_with_a_space_before_its_name(name):
    result = read(f"Now <use> {name}</use>", format_for("keys and values"))
    assert calls(result) == [(name.strip(), {})]


def test_a_word_of_the_syntax_after_its_marker_does_not_make_a_sentence():
    format = format_for(template("<|go|> run {{ name }}<|with|>{{ args | tojson }}<|over|>"))
    assert calls(read("Now <|go|> run rest<|with|>{}<|over|>", format)) == [("rest", {})]


def test_a_missing_opener_after_prose():
    result = read("Sure.\n" + BREW.removeprefix("<tool_call>\n"), JSON)
    assert (calls(result), result.content) == (MINT, "Sure.")
    result = read("Sure.\n" + tagged("brew", leaf="mint").removeprefix("<tool_call>\n"), TAGS)
    assert (calls(result), result.content) == (MINT, "Sure.")


@pytest.mark.parametrize("family", ["tagged JSON", "bare JSON", "tagged parameters"])
@pytest.mark.parametrize(
    "output",
    [
        '{"name": "steep", "arguments": {}}',
        '{"name": "brew", "arguments": {"leaf": "mint"}} is how it looks.',
        'It looks so: {"name": "brew", "arguments": {"leaf": "mint"}}',
        '{"name": "brew", "description": "Makes tea", "parameters": {}}',
        "Write <function=brew> to start.",
    ],
)
def test_what_only_looks_like_a_call_is_text(family, output):
    result = read(output, format_for(family))
    assert (result.content, result.tool_calls, result.invalid_calls) == (output, [], [])


@pytest.mark.parametrize(
    "body",
    [
        "not json",
        '{"name": "brew", "arguments": {"leaf": }}',
        '{"name": "brew", "arguments": {"leaf": "a"}',
        '{"name": "brew", "arguments": {"leaf": "a"}, "cups": 2}',
        '{"name": "brew", "arguments": {"leaf": "a"}}, "cups": 2}',
        '{"name": "brew", "arguments": {"leaf": "a", "leaf": "b"}}',
        '{"name": "brew", "arguments": {"cups": NaN}}',
        '{"name": "brew", "arguments": {"cups": 1e999}}',
        '{"name": "brew", "arguments": {"leaf": "C:\\data\\new"}}',
        '{"name": "brew", "arguments": {"leaf": "\\ud83d"}}',
        '{"name": "brew", "arguments": [1]}',
        '{"arguments": {}}',
    ],
)
def test_what_needs_a_guess_is_invalid_and_spares_the_next_call(body):
    result = read(f"<tool_call>\n{body}\n</tool_call>\n{BREW}", JSON)
    assert [call.args for call in result.invalid_calls] == [{"_raw": body}]
    assert (calls(result), result.content) == (MINT, "")


def test_a_cut_off_call_is_invalid_or_not_reported_yet():
    output = 'Hi.\n<tool_call>\n{"name": "brew", "arguments": {"leaf": "mi'
    (call,) = read(output, JSON, "length").invalid_calls
    assert (call.name, call.args) == ("brew", {"_raw": output.partition(">\n")[2]})
    assert "cut off" in call.error
    partial = parse(output, JSON, is_partial=True)
    assert (partial.content, partial.invalid_calls) == ("Hi.", [])


def test_no_prefix_shows_half_a_marker():
    output = f"<think>\nWhy.\n</think>\n\nSo.\n{BREW}"
    for end in range(len(output)):
        result = parse(output[:end], JSON, is_partial=True)
        assert "So.".startswith(result.content)
        assert "Why.".startswith(result.reasoning_content)


@pytest.mark.parametrize(
    "text",
    [
        "a </parameter> b </function> c </tool_call> d",
        "<think>x</think>",
        "<text>x</text>",
        "x\n</parameter>\n</function>\nmore",
        "x\n</function>\n</tool_call>\nmore",
        "\n  kept \n",
        "a &amp; b",
    ],
)
def test_markers_and_white_space_in_a_raw_value_are_data(text):
    assert calls(read(tagged(text=text), TAGS)) == [("jot", {"text": text})]


def test_a_parameter_may_close_with_its_own_name():
    output = "<tool_call><function=brew><parameter=leaf>mint</leaf></function></tool_call>"
    assert calls(read(output, TAGS)) == MINT


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ("string", "00731", "00731"),
        ("string", "null", "null"),
        ("integer", "007", 7),
        ("integer", "null", "null"),
        ("number", "9" * 400, int("9" * 400)),
        ("boolean", "TRUE", True),
        (["string", "null"], "None", None),
        (["string", "null"], "nullify", "nullify"),
        (["string", "integer"], "1.5", "1.5"),
        ({"enum": [1, 2]}, "2", 2),
        ({"$ref": "#/properties/other"}, "[1]", [1]),
        ("object", "{'a': (True, None)}", {"a": [True, None]}),
        ({}, "12", 12),
        ({}, "012", "012"),
    ],
)
def test_raw_values_are_typed_by_the_schema(schema, text, value):
    format = format_for("tagged parameters", [tool("set", v=schema, other="array")])
    ((_, args),) = calls(read(tagged("set", v=text), format))
    assert repr(args) == repr({"v": value})


def test_structures_written_as_tags():
    rows = {"type": "array", "items": {"type": "object", "properties": {"id": {"type": "string"}}}}
    format = format_for("keys as tags", [tool("set", rows=rows)])
    output = '<runs><run tool="set"><rows><item><id>1</id><n>2</n></item></rows></run></runs>'
    result = read(output.replace("<", "]<]pre[>[<"), format)
    assert calls(result) == [("set", {"rows": [{"id": "1", "n": 2}]})]


def test_tags_are_a_structure_where_the_schema_does_not_give_the_type():
    format = format_for("keys as tags", [tool("set", extra="object", any={})])
    values = "<extra><k><item>1</item><item>a</item></k></extra><any><item><n></n></item></any>"
    result = read(f'<runs><run tool="set">{values}</run></runs>'.replace("<", "]<]pre[>[<"), format)
    assert calls(result) == [("set", {"extra": {"k": [1, "a"]}, "any": [{"n": ""}]})]


def test_python_calls_take_only_literals():
    format = format_for("python")
    output = "<|py|>[jot(text='''a'b\\x41\\d''', body=(1,)), rest()]<|/py|>"
    assert calls(read(output, format)) == [("jot", {"text": "a'bA\\d", "body": [1]}), ("rest", {})]
    for arguments in ("text=open('x')", "'positional'", "text=1+1", "text=(1)"):
        result = read(f"<|py|>[jot({arguments})]<|/py|>", format)
        assert (len(result.invalid_calls), result.tool_calls, result.content) == (1, [], "")


def test_a_header_may_name_its_recipient_before_or_after_its_channel():
    for header in (" to=tools.rest<|lane|>work", "<|lane|>notes to=tools.rest <|as|>json"):
        assert calls(read(header + "<|body|>{}", format_for("channels"))) == [("rest", {})]
    assert read("to be brief", format_for("channels")).content == "to be brief"


def test_plain_text_is_not_delayed():
    parser = Parser(JSON)
    for chunk in ("Hello", " there, ", "1 < 2", " `code` "):
        assert "".join(event.text for event in parser.feed(chunk)) == chunk


def test_ids_are_the_models_or_count_on_from_the_conversation():
    output = '[ACTIONS][{"tool": "rest", "input": {}, "ref": "abc"}, {"tool": "rest", "input": {}}]'
    ids = [call.id for call in read(output, format_for("JSON array")).tool_calls]
    assert ids == ["abc", "call00002"]


def test_a_format_survives_json():
    for family in ("channels", "typed attributes", "wrapped values", PLAIN):
        format = format_for(family)
        assert Format.from_json(format.to_json()) == format
    with pytest.raises(UsageError, match="not a Format"):
        Format.from_json('{"calls": {"sort": 1}}')


def test_an_internal_failure_gives_the_raw_output(caplog):
    broken = Format(ThinkingTags(), dropped=(None,))
    assert parse("<think>x", broken).content == "<think>x"
    assert "The parser failed" in caplog.text


def test_a_closed_parser_says_so():
    parser = Parser(JSON)
    assert parser.feed("a") + parser.close() + parser.close() == [Token("a")]
    with pytest.raises(UsageError, match="closed"):
        parser.feed("b")


@pytest.mark.parametrize("drafts", [1, 12])
def test_closers_in_inline_code_stay_text_after_unfinished_calls_in_reasoning(drafts):
    thought = "<tool_call><function=jot><parameter=text>\n" * drafts + "Write `</think>`. " * 30
    result = read(f"<think>{thought}</think>Done.", format_for("tagged parameters"))
    assert (result.reasoning_content, result.content) == (thought, "Done.")


def test_a_call_that_ends_the_turn_counts_after_many_mentions_in_reasoning():
    thought = '<tool_call>{"name": "jot", "arguments": {"text": \'' + "Say <tool_call>. " * 30
    output = f'<think>{thought}<tool_call>{{"name": "rest"}}</tool_call>'
    assert calls(read(output, format_for("tagged JSON"))) == [("rest", {})]
