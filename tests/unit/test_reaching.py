"""What the caller says reaches the model, whatever the template drops or refuses."""

import pytest
from families import FAMILIES, PLAIN, published_templates, template
from helpers import HELLO, TOOLS, tool

from unbraid import ParseResult, ToolCall, format_chat
from unbraid._templates.detect import detect
from unbraid._templates.template import Template

BASE = FAMILIES["tagged JSON"]
LOOP = "{%- for m in messages %}"
REFUSE = "{{ raise_exception('No.') }}{% endif %}"
ALTERNATING = (
    "{% for m in messages if m.role in ('user', 'assistant') and not m.tool_calls %}"
    "{% if (m.role == 'user') != (loop.index0 % 2 == 0) %}" + REFUSE + "{% endfor %}"
)


def skipping(condition):
    return BASE.replace(LOOP, f"{LOOP}{{% if {condition} %}}{{% continue %}}{{% endif %}}")


def listing(parameter):
    each = "{% for t in tools %}{{ t.function.name }}: {{ t.function.description }}\n"
    each += "{% for name, p in t.function.parameters.properties.items() %}" + parameter
    return BASE.replace("{{ tools | tojson }}", each + "\n{% endfor %}{% endfor %}")


SOURCES = {
    "ordinary": BASE,
    "plain": PLAIN,
    "channels": FAMILIES["channels"],
    "first system only": skipping("m.role == 'system' and not loop.first"),
    "refuses later systems": "{% if 'system' in messages[1:] | map(attribute='role') | list %}"
    + REFUSE
    + BASE,
    "system with the last user": skipping("m.role == 'system' and messages[-1].role != 'user'"),
    "alternating": ALTERNATING + BASE,
    "results after calls only": skipping(
        "m.role == 'tool' and loop.previtem.role != 'tool' and not loop.previtem.tool_calls"
    ),
    "tools in each system message": BASE.replace("{%- if tools %}", "{%- if false %}").replace(
        LOOP, LOOP + "{{ tools | tojson if tools and m.role == 'system' }}"
    ),
    "sets attributes": LOOP + "{% set m.seen = true %}{% endfor %}" + BASE,
    "names and descriptions": listing("{{ name }}: {{ p.description }}"),
    "typed choices": listing(
        "{{ name }}: {{ p.type }} {{ p.description }} {{ p.enum if p.type == 'string' }}"
    ),
    "joins text": listing(
        "{{ name + ' ' + p.description + (p.type or '') }}{{ '=' + p.default if p.default }}"
    ),
    "skips keywords": listing("{{ name ~ ' ' ~ p if name not in ('type', 'description') }}"),
}
SOURCES |= published_templates()


def prompt(source, messages, tools=TOOLS):
    """The prompt as an engine asks for it."""
    prompted = not detect(Template.of(source), None).supports_tools
    return format_chat(source, messages, tools=tools, prompted_tools=prompted).text


def message(word):
    """`S1` is a system message, and so on. `Cab` calls with the ids a and b, and `Ra` answers."""
    if word[0] == "C":
        made = [ToolCall(id, "jot", {"text": f"zqC{id}"}) for id in word[1:]]
        return ParseResult(tool_calls=made).to_message()
    role = {"S": "system", "D": "developer", "U": "user", "A": "assistant", "R": "tool"}[word[0]]
    return {"role": role, "content": f"zq{word}", "tool_call_id": word[1:]}


def order(text, *words):
    return sorted(words, key=lambda word: text.index(f"zq{word}"))


@pytest.mark.parametrize("name", SOURCES)
def test_every_message_is_shown_in_any_order(name):
    for conversation in (
        "S1 D2 U1",
        "S1 U1 A1 S2 U2",
        "U1 A1 D2 U2",
        "S1 U1 S2",
        "S1 U1 Ca Ra",
        "S1 U1 Ca Ra S2",
        "U1 Cab Ra S2 Rb",
        "S1 U1 Ca Ra U2 Cb Rb A1 U3",
        "U1 Ca U2",
        "U1 A1 Ca Ra",
        "U1 A1 Rx",
        "S1 A1 U1 U2",
    ):
        words = conversation.split()
        text = prompt(SOURCES[name], list(map(message, words)))
        lost = [word for word in words if f"zq{word[:2]}" not in text]
        assert (conversation, lost) == (conversation, [])


@pytest.mark.parametrize("name", SOURCES)
def test_results_are_shown_in_the_order_of_their_calls(name):
    text = prompt(SOURCES[name], list(map(message, ["U1", "Cabc", "Rc", "Ra", "U2", "Rb"])))
    assert order(text, "Rc", "U2", "Rb", "Ra") == ["Ra", "Rb", "Rc", "U2"]


def test_a_call_without_a_result_keeps_its_place_before_one_that_has_one():
    text = prompt(BASE, list(map(message, ["U1", "Cab", "Rb"])))
    assert text.index("No result") < text.index("zqRb")


def test_results_without_ids_are_paired_by_name_and_repeated_ids_by_turn():
    made = ParseResult(tool_calls=[ToolCall("", "brew", {}), ToolCall("", "rest", {})])
    results = [{"role": "tool", "name": name, "content": f"zq{name}"} for name in ("rest", "brew")]
    text = prompt(BASE, [*HELLO, made.to_message(), *results])
    assert order(text, "rest", "brew") == ["brew", "rest"]
    text = prompt(BASE, list(map(message, ["U1", "Ca", "U2", "Ca", "Ra"])))
    assert order(text, "Ra", "U2") == ["U2", "Ra"]


def test_a_later_system_message_keeps_its_role_where_it_can_and_else_its_place():
    messages = list(map(message, ["S1", "U1", "A1", "S2", "U2"]))
    assert "system\nzqS2" in prompt(BASE, messages)
    assert "user\nzqS2\n\nzqU2" in prompt(SOURCES["first system only"], messages)
    assert prompt(SOURCES["tools in each system message"], messages).count("brew") == 1


PLACE = {
    "type": "object",
    "properties": {
        "zqFloor": {"type": "integer", "minimum": 7351, "description": "zqHeight"},
        "zqWithin": {"$ref": "#/$defs/Place"},
    },
}
PARAMETERS = {
    "order": {"anyOf": [{"type": "string", "enum": ["zqNew", "zqOld"]}, {"type": "null"}]},
    "place": {"$ref": "#/$defs/Place", "description": "zqWhere"},
    "kinds": {"type": "array", "items": {"enum": ["zqBook"]}},
    "zqNote": {"type": ["string", "null"]},
    "level": {"type": "integer", "enum": [7352, 7353], "default": 7352},
    "either": {"oneOf": [{"const": "zqAll"}, {"type": "string", "pattern": "zqShape"}]},
    "description": {"type": "string", "description": "zqAbout"},
    "zqAnything": True,
}
FACTS = "zqFloor 7351 zqHeight zqWithin zqNew zqOld zqWhere zqBook zqNote 7352 7353 zqAll zqShape"


@pytest.mark.parametrize("at_root", [False, True])
@pytest.mark.parametrize("name", SOURCES)
def test_all_that_a_schema_says_is_shown(name, at_root):
    schema = {"type": "object", "properties": PARAMETERS}
    definitions = {"Place": PLACE, "Root": schema} if at_root else {"Place": PLACE}
    schema = {"$defs": definitions, **({"$ref": "#/$defs/Root"} if at_root else schema)}
    text = prompt(SOURCES[name], HELLO, [{"name": "find", "inputSchema": schema}])
    assert [fact for fact in [*FACTS.split(), "zqAbout", "zqAnything"] if fact not in text] == []


def test_only_what_a_template_leaves_out_is_added_and_calls_keep_the_callers_schema():
    tools = [tool("find", order=PARAMETERS["order"], level=PARAMETERS["level"], text="string")]
    result = format_chat(SOURCES["typed choices"], HELLO, tools=tools)
    assert """order: string {"nullable": true} ['zqNew', 'zqOld']\n""" in result.text
    assert "\ntext: string  \n" in result.text
    assert result.format.tools["find"] == tools[0]["function"]["parameters"]


def test_references_that_multiply_are_cut_short():
    levels = {
        f"L{n}": {"properties": {key: {"$ref": f"#/$defs/L{n + 1}"} for key in "abcd"}}
        for n in range(40)
    }
    tools = [{"name": "find", "inputSchema": {"$ref": "#/$defs/L0", "$defs": levels}}]
    assert len(prompt(SOURCES["names and descriptions"], HELLO, tools)) < 100_000


def test_tools_that_a_template_takes_from_the_system_message():
    source = BASE.replace("{%- if tools %}", "{%- if false %}").replace(
        LOOP, LOOP + "{{ m.tools }}"
    )
    assert '"name": "brew"' in format_chat(source, HELLO, tools=TOOLS).text
    assert "system" not in format_chat(source, HELLO).text


@pytest.mark.parametrize(
    "is_off",
    [
        "think_mode == 'disabled'",
        "reasoning is false",
        "no_thinking",
        "thinking_budget == 0",
        "reasoning_effort == 'none'",
    ],
)
def test_a_thinking_switch_of_another_name(is_off):
    source = template("", start=f"<think>{{{{ '</think>' if {is_off} }}}}")
    prompts = [format_chat(source, HELLO, enable_thinking=on) for on in (None, True, False)]
    assert [one.thinking_forced_open for one in prompts] == [True, True, False]


def test_a_variable_that_is_only_printed_is_no_switch():
    source = "Effort: {{ reasoning_effort | default('some') }}" + PLAIN
    assert format_chat(source, HELLO, enable_thinking=False).text.startswith("Effort: some")
