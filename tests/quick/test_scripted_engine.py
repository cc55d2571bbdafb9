"""`ScriptedEngine` keeps to its script under a constraint."""

import json

import pytest
from families import FAMILIES
from helpers import calls
from schemas import record
from steering_scripts import WRITE, respond

from unbraid import GenerationError


async def test_the_scripted_model_keeps_its_place_when_a_value_holds_the_end_of_reasoning():
    args = {"text": "</think><act>"}
    output = f"Hm.</think><act>{json.dumps({'name': 'write', 'arguments': args})}</act>"
    options = {"template": FAMILIES["open reasoning"], "tools": WRITE, "tool_choice": "write"}
    assert calls(await respond(output, **options)) == [("write", args)]


async def test_the_scripted_model_leaves_out_a_key_that_it_may_not_write():
    schema = record(a={"type": "integer"}) | {"additionalProperties": False}
    assert (await respond('{"a": 1, "b": 2}', schema=schema)).value == {"a": 1}


async def test_the_scripted_model_obeys_a_callers_grammar():
    grammar = 'root ::= word (", " word){0,1} "."  # A comment.\nword ::= [a-z]+ | "\\x41"'
    assert (await respond("ab, A, cd.", grammar=grammar)).content == "ab, A."
    with pytest.raises(GenerationError, match="grammar"):
        await respond("a", grammar="root ::= (")
