"""Small chat templates, one for each way of writing calls. All of their markers are invented."""

import os
from pathlib import Path


def published_templates():
    """Real templates by name, from the folders $UNBRAID_TEMPLATES and $UNBRAID_MORE_TEMPLATES."""
    folders = filter(None, map(os.environ.get, ("UNBRAID_TEMPLATES", "UNBRAID_MORE_TEMPLATES")))
    paths = sorted(path for folder in folders for path in Path(folder).glob("*.jinja"))
    return {path.stem: path.read_text(encoding="utf-8") for path in paths}


SKELETON = """\
{%- macro quoted(v) -%}
{%- if v is string %}<|q|>{{ v }}<|q|>
{%- elif v is mapping %}{ {%- for k in v %}{{ k }}:{{ quoted(v[k]) }}{{ "," if not loop.last }}\
{%- endfor %}}
{%- elif v is iterable %}[{% for x in v %}{{ quoted(x) }}{{ "," if not loop.last }}{% endfor %}]
{%- else %}{{ v | tojson }}{% endif %}
{%- endmacro %}
{%- macro raw(v) %}{{ v if v is string else v | tojson }}{% endmacro %}
{%- if tools %}<|im_start|>system\nTools: {{ tools | tojson }}<|im_end|>\n{% endif %}
{%- for m in messages %}<|im_start|>{{ m.role }}{{ "\\n" }}
{%- if m.role == "assistant" and m.reasoning_content %}@THOUGHT@{% endif %}
{%- if m.role == "assistant" and m.content %}@ANSWER@{% else %}{{ m.content }}{% endif %}
{%- if m.tool_calls %}@OPEN@
{%- for call in m.tool_calls %}
{%- set name, args, id = call.function.name, call.function.arguments, call.id %}@CALL@
{%- if not loop.last %}@SEPARATOR@{% endif %}{% endfor %}@CLOSE@
{%- endif %}<|im_end|>{{ "\\n" }}
{%- endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant{{ "\\n" }}@START@{% endif %}"""

EACH = "{% for key, value in args.items() %}"
COMMA = '{{ ", " if not loop.last }}{% endfor %}'
OBJECT = '{"name": "{{ name }}", "arguments": {{ args | tojson }}}'


def template(call, open="", separator="", close="", start="", thought=None, answer=None):
    parts = {
        "CALL": call,
        "OPEN": open,
        "SEPARATOR": separator,
        "CLOSE": close,
        "START": start,
        "THOUGHT": thought or "<think>\n{{ m.reasoning_content }}\n</think>\n\n",
        "ANSWER": answer or "{{ m.content }}",
    }
    source = SKELETON
    for slot, text in parts.items():
        source = source.replace(f"@{slot}@", text.replace("\n", '{{ "\\n" }}'))
    return source


FAMILIES = {
    "tagged JSON": template(f"<tool_call>\n{OBJECT}\n</tool_call>", "\n", "\n"),
    "open reasoning": template(
        f"<act>{OBJECT}</act>",
        start="{{ '<think>' if enable_thinking else '<think></think>' }}\n",
    ),
    "JSON array": template(
        '{"tool": "{{ name }}", "input": {{ args | tojson }}, "ref": "{{ id }}"}',
        "[ACTIONS][",
        ", ",
        "]",
        thought="[MUSE]{{ m.reasoning_content }}[/MUSE]",
    ),
    "nested envelope": template(
        '<job>{"type": "function", "function": ' + OBJECT + "}</job>",
    ),
    "name as key": template('{"{{ name }}": {{ args | tojson }}}', "<|do|>[", ", ", "]<|done|>"),
    "bare JSON": template(OBJECT, separator="; "),
    "name then JSON": template(
        "<|one|>{{ name }}<|with|>{{ args | tojson }}<|/one|>", "<|all|>", "", "<|/all|>"
    ),
    "id then name": template(
        "<|ref|>{{ id }}<|use|>{{ name }}<|with|>{{ args | tojson }}<|over|>",
        "<|work|>",
        close="<|wait|>",
        answer="<|say|>{{ m.content }}<|/say|>",
    ),
    "counted ids": template(
        "<|one|>functions.{{ name }}:{{ loop.index0 }}<|with|>{{ args | tojson }}<|/one|>",
        "<|all|>",
        close="<|/all|>",
    ),
    "tagged parameters": template(
        "<tool_call>\n<function={{ name }}>\n"
        + EACH
        + "<parameter={{ key }}>\n{{ raw(value) }}\n</parameter>\n{% endfor %}"
        + "</function>\n</tool_call>",
        "\n\n",
        "\n",
    ),
    "keys and values": template(
        "<use>{{ name }}" + EACH + "<k>{{ key }}</k><v>{{ raw(value) }}</v>{% endfor %}</use>"
    ),
    "typed attributes": template(
        '<x:run tool="{{ name }}">\n'
        + EACH
        + '<x:arg key="{{ key }}" text="{{ "yes" if value is string else "no" }}">'
        + "{{ raw(value) }}</x:arg>\n{% endfor %}</x:run>\n",
        "<x:runs>\n",
        close="</x:runs>",
    ),
    "keys as tags": template(
        ']<]pre[>[<run tool="{{ name }}">'
        + EACH
        + "]<]pre[>[<{{ key }}>{{ raw(value) }}]<]pre[>[</{{ key }}>{% endfor %}]<]pre[>[</run>\n",
        "]<]pre[>[<runs>\n",
        close="]<]pre[>[</runs>",
    ),
    "wrapped values": template(
        '<fn name="{{ name }}">'
        + EACH
        + '<p name="{{ key }}">{% if value is string and ("<" in value or "&" in value) %}'
        + "<![CDATA[{{ value }}]]>{% else %}{{ raw(value) }}{% endif %}</p>{% endfor %}</fn>",
        separator="\n",
    ),
    "labelled markers": template(
        '<|in|>call tool="{{ name }}" n="{{ loop.index }}"<|.|>'
        + EACH
        + '<|in|>arg key="{{ key }}"<|.|>{{ raw(value) }}<|out|>arg<|.|>{% endfor %}'
        + "<|out|>call<|.|>",
        "<|in|>calls<|.|>",
        close="<|out|>calls<|.|>",
        thought="<|in|>muse<|.|>{{ m.reasoning_content }}<|out|>muse<|.|>",
        answer="<|in|>reply<|.|>{{ m.content }}<|out|>reply<|.|>",
    ),
    "quote markers": template(
        "<|go>call:{{ name }}{{ quoted(args) }}<go|>",
        thought="<|aside>thought\n{{ m.reasoning_content }}\n<aside|>",
    ),
    "python": template(
        "{{ name }}(" + EACH + "{{ key }}={{ value | tojson }}" + COMMA + ")",
        "<|py|>[",
        ", ",
        "]<|/py|>",
    ),
    "python lines": template(
        "{{ name }}(" + EACH + "{{ key }}={{ value | tojson }}" + COMMA + ")",
        "<calls>",
        "\n",
        "</calls>",
    ),
    "channels": """\
{%- if tools %}<|from|>system<|body|>{{ tools | tojson }}<|over|>{% endif %}
{%- for m in messages %}
{%- if m.thinking %}<|from|>bot<|lane|>notes<|body|>{{ m.thinking }}<|over|>{% endif %}
{%- if m.tool_calls %}{% set f = m.tool_calls[0].function -%}
<|from|>bot to=tools.{{ f.name }}<|lane|>work<|body|>{{ f.arguments | tojson }}<|wait|>
{%- elif m.role == "assistant" %}<|from|>bot<|lane|>reply<|body|>{{ m.content }}<|bye|>
{%- else %}<|from|>{{ m.role }}<|body|>{{ m.content }}<|over|>{% endif %}
{%- endfor %}
{%- if add_generation_prompt %}<|from|>bot{% endif %}""",
}

PLAIN = """\
{%- for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant{{ "\\n" }}{% endif %}"""
