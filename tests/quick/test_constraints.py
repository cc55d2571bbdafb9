"""Constraints as values: what they match, and the grammar that is written for them."""

import json
import random

import pytest
from schemas import MANY, SCHEMAS, record

from unbraid._decoding.constraints import FreeRun, Members, Repeat, Text, choice, sequence
from unbraid._decoding.gbnf import Grammar, to_gbnf
from unbraid._decoding.matching import State
from unbraid._decoding.values import Json
from unbraid._tools.checks import Check


def matches(constraint, text):
    return State.of(constraint).after(text).may_end


def test_constraints_are_plain_values():
    first, second = (sequence("a", Repeat(choice("b", "c"), 1, 2)) for _ in range(2))
    assert (first, hash(first)) == (second, hash(second))
    assert first != choice("a", Repeat(choice("b", "c"), 1, 2))
    assert "Text(text='a')" in repr(first)
    texts = ["a", "ab", "acb", "abbb"]
    assert [text for text in texts if matches(first, text)] == ["ab", "acb"]


def test_forced_text_stops_at_the_first_choice():
    state = State.of(sequence("<", choice("delete>", "delete_all>"), "!"))
    assert state.forced() == "<delete"
    assert state.after("<delete_").forced() == "all>!"


def test_members_come_once_each_in_any_order():
    members = Members((Text("a"), Text("b")), (Text("c"),), Text(","))
    texts = ["a,b", "b,c,a", "a", "a,b,a", "a,c"]
    assert [text for text in texts if matches(members, text)] == ["a,b", "b,c,a"]


def test_a_free_run_ends_only_where_a_follower_comes_after_its_closer():
    run = sequence(FreeRun(("</v>",), ("<k>", "</c>")), choice("<k>x", "</c>"))
    assert State.of(run).after("a</v>b<k>").is_free
    assert State.of(run).after("a</v>b</v>\n<k>").forced() == "x"


@pytest.mark.parametrize("name", SCHEMAS)
def test_a_schema_is_checked_whole_and_its_constraint_allows_what_fits(name):
    schema, good, bad = SCHEMAS[name]
    assert Check(schema).problem(good) == ""
    assert Check(schema).problem(bad) != ""
    grammar = Grammar(to_gbnf(Json.of(schema)))
    for layout in ({}, {"indent": 2, "ensure_ascii": False}, {"separators": (",", ":")}):
        assert matches(Json.of(schema), json.dumps(good, **layout))
        assert matches(grammar, json.dumps(good, **layout))


@pytest.mark.parametrize(
    "name",
    [
        "digits",
        "open pattern",
        "alternatives",
        "date",
        "any items",
        "tuple",
        "sibling",
        "recursive",
        "all of",
        "other keys",
        "many keys",
        "nullable",
    ],
)
def test_what_can_be_constrained_is(name):
    schema, _, bad = SCHEMAS[name]
    assert not matches(Json.of(schema), json.dumps(bad, ensure_ascii=False))


@pytest.mark.parametrize("name", SCHEMAS)
def test_a_grammar_allows_exactly_the_next_characters_of_its_constraint(name):
    schema, good, _ = SCHEMAS[name]
    text = json.dumps(good, ensure_ascii=False)
    for cut in random.Random(name).sample(range(len(text)), min(len(text), 4)):
        state = State.of(Json.of(schema)).after(text[:cut])
        written = State.of(Grammar(to_gbnf(state.rest)))
        assert written.may_end == state.may_end
        for char in '{}[],:"\\ \nak1-.é':
            assert bool(written.after(char)) == bool(state.after(char))


def test_a_grammar_stays_small_however_many_orders_the_keys_have():
    assert len(to_gbnf(Json.of(record(**MANY)))) < 150_000


def test_a_very_ambiguous_schema_does_not_blow_up():
    either = [{"items": {"$ref": "#"}, "minItems": least} for least in range(3)]
    assert matches(Json.of({"anyOf": either}), "[" * 40 + "]" * 40)
