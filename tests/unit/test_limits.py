"""Hostile templates and outputs, in a process whose memory and time are capped."""

import itertools
import resource
import subprocess
import sys
import time
from pathlib import Path

import pytest
from families import PLAIN
from helpers import HELLO

from unbraid import TemplateError, format_chat
from unbraid._templates import budget


def capped(code):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    prelude = "from helpers import *\nfrom unbraid import *\n"
    done = subprocess.run(
        [sys.executable, "-"],
        input=prelude + code,
        cwd=Path(__file__).parents[1],
        preexec_fn=limit,
        capture_output=True,
        text=True,
    )
    return done.stdout + done.stderr[-500:]


GROW = (
    "{%% set ns = namespace(v=%s) %%}{%% for _ in range(99) %%}{%% set ns.v = %s %%}{%% endfor %%}"
)
BIG = "{% set big = 'a' * 1000000 %}"
NESTED = GROW % ("1", "[ns.v, ns.v]")
TWINS = NESTED + "{% set a = ns.v %}" + NESTED + "{% set b = ns.v %}"


@pytest.mark.parametrize(
    "source",
    [
        "x" * 300_000,
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{% macro f(n) %}{{ f(n - 1) ~ f(n - 1) if n }}{% endmacro %}{{ f(60) }}",
        "{{ 'a' * 10000000000 }}",
        "{{ 9 ** (9 ** 9) }}",
        GROW % ("'ab'", "ns.v ~ ns.v"),
        GROW % ("'ab'", "ns.v + ns.v"),
        GROW % ("99", "ns.v * ns.v"),
        GROW % ("1", "(ns.v, ns.v)"),
        GROW % ("1", "[ns.v, ns.v]") + "{{ ns.v }}",
        GROW % ("1", "{'a': ns.v, 'b': ns.v}") + "{{ ns.v | tojson }}",
        "{% set v = [1] %}{% for _ in range(99) %}{{ v.extend(v) }}{% endfor %}",
        BIG + "{% for _ in range(99999) %}{{ big }}{% endfor %}",
        BIG + "{% set s %}{% for _ in range(99999) %}{{ big }}{% endfor %}{% endset %}",
        BIG + "{{ big.replace('a', big) }}",
        BIG + "{{ big | replace(new=big, old='a') }}",
        BIG + "{{ big | join(big) }}",
        BIG + "{{ big.join(big) }}",
        "{{ 'a\nb' | indent(9999999999) }}",
        "{{ '%9999999999s' % 1 }}",
        "{{ '{:>9999999999}'.format(1) }}",
        "{{ '{:>{}}'.format(1, 9999999999) }}",
        "{{ '{0:{1}d}'.format(1, 9999999999) }}",
        "{{ [1] | tojson(indent=9999999999) }}",
        "{{ [1] | batch(9999999999, 1) | list }}",
        "{{ 1.5 | round(999999999, 'ceil') }}",
        "{{ 'a' | center(9999999999) }}",
        "{{ ([[1]] * 100000) | sum(start=[]) }}",
        TWINS + "{% for v in [a, b] %}{{ loop.changed(v) }}{% endfor %}",
        TWINS + "{{ 1 != a == b }}",
        TWINS + "{{ a in [b] }}",
        NESTED + "{{ messages[ns.v].role }}",
        NESTED + "{{ '%s' is divisibleby(ns.v) }}",
        "{{ '%9999999999s' is odd }}",
        "".join(f"{{% if x %}}{{% set c{n} = 1 %}}{{% endif %}}" for n in range(6000)),
        "".join(f"{{% if x %}}{{% set c{n} = 1 %}}{{% endif %}}" for n in range(3000)),
    ],
    ids=lambda source: source[-45:],
)
def test_a_template_past_a_limit_is_refused(source):
    report = capped(f"format_chat({source!r}, HELLO)")
    assert "limit" in report.splitlines()[-1]


def test_time_that_passes_while_the_process_waits_is_not_counted(monkeypatch):
    hours = itertools.count(step=3600)
    for clock in ("monotonic", "perf_counter", "time"):
        monkeypatch.setattr(time, clock, lambda: next(hours))
    source = "{% for _ in range(500) %}{% endfor %}" + PLAIN
    assert "Hello" in format_chat(source, HELLO).text


def test_work_is_limited_without_a_clock_and_a_long_loop_body_counts(monkeypatch):
    monkeypatch.setattr(budget, "_clock", lambda: 0)
    monkeypatch.setattr(budget, "BASE_WORK", 200_000)
    loop = "{%% for _ in range(200) %%}%s{%% endfor %%}" + PLAIN.replace("%", "%%")
    assert format_chat(loop % "", HELLO).text
    with pytest.raises(TemplateError, match="limit of work"):
        format_chat(loop % ("{% set role = messages[0].role %}" * 100), HELLO)


@pytest.mark.parametrize(
    "expression",
    [
        "messages.__class__.__mro__[1]",
        "raise_exception.__globals__.keys()",
        "namespace.__init__.__globals__.keys()",
        "dict.mro()",
        "'{0.__class__.__mro__}'.format(1)",
        "'' | attr('__class__')",
        "'a'.ljust(9)",
        "lipsum()",
    ],
)
def test_a_template_cannot_reach_python(expression):
    with pytest.raises(TemplateError):
        format_chat("{{ " + expression + " }}" + PLAIN, HELLO)


@pytest.mark.parametrize(
    "arguments",
    ["'\"' + 'a' * 5_000_000 + '\"'", "'[' * 100_000", "'9' * 100_000", "str(['a' * 999] * 5000)"],
)
def test_a_call_past_a_limit_is_invalid_with_its_text(arguments):
    report = capped(
        f"""body = '{{"name": "jot", "arguments": {{"text": ' + {arguments} + '}}}}'
(call,) = parse(f"<tool_call>{{body}}</tool_call>", format_for("tagged JSON")).invalid_calls
print(call.args == {{"_raw": body}}, call.error)"""
    )
    assert report.startswith("True")
    assert "limit" in report


def test_repeated_openers_are_not_read_again_and_again():
    report = capped(
        """opened = "<tool_call><function=jot><parameter=text>"
for piece in (opened, "`<think>", "<tool_call>", "\\n"):
    for start in ("", "<think>"):
        text = start + piece * 8000
        for chunks in ([text], [text[n : n + 64] for n in range(0, len(text), 64)]):
            stream(chunks, format_for("tagged parameters"))
print("done")"""
    )
    assert report == "done\n"
