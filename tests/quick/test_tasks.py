"""`extract` and `extract_stream`, on scripted models."""

import json
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from helpers import collect
from hypothesis import given, settings
from hypothesis import strategies as st

from unbraid import (
    Chat,
    GenerationError,
    UsageError,
    extract,
    extract_stream,
)
from unbraid._decoding.describing import describe
from unbraid._tasks.partial import partial_value
from unbraid.testing import ScriptedEngine


@dataclass
class Order:
    item: Annotated[str, {"description": "What was bought"}]
    count: int
    speed: Literal["slow", "fast"] | None = None

    def __post_init__(self):
        if self.count == 13:
            raise ValueError("we do not sell thirteen")


TEA = '{"item": "green tea", "count": 25}'


async def test_the_model_is_shown_the_fields_before_the_text():
    engine = ScriptedEngine([TEA, TEA])
    assert await extract(engine, "Tea, please.", Order) == Order("green tea", 25)
    await Chat(engine).send("Tea, please.", schema=Order)
    fields = (
        "- item (string): What was bought\n- count (integer)\n"
        '- speed ("slow" or "fast" or null, optional)\n'
    )
    for prompt in engine.prompts:
        assert prompt.index(fields) < prompt.index("Tea, please.")


async def test_the_schema_is_not_kept_in_the_history():
    chat = Chat(ScriptedEngine(["3"]))
    await chat.send("Count.", schema=int)
    assert chat.messages[0] == {"role": "user", "content": "Count."}


def test_nested_and_recursive_schemas_are_described():
    node = {"type": "object", "required": ["size"]}
    node["properties"] = {
        "size": {"type": "integer", "minimum": 0},
        "parts": {"type": "array", "items": {"$ref": "#/$defs/node"}, "description": "Its parts"},
    }
    assert describe(
        {"type": "array", "items": {"$ref": "#/$defs/node"}, "$defs": {"node": node}}
    ) == (
        "Answer in JSON (array of object):\n"
        "- size (integer, at least 0)\n"
        "- parts (array of object like the one that holds it, optional): Its parts"
    )


def test_references_cannot_blow_a_description_up():
    def level(n):
        return {"properties": {key: {"$ref": f"#/$defs/{n + 1}"} for key in "abcd"}}

    schema = {"$ref": "#/$defs/0", "$defs": {str(n): level(n) for n in range(30)}}
    assert len(describe(schema)) < 300_000


async def test_a_failed_validator_is_shown_for_another_try():
    engine = ScriptedEngine([TEA.replace("25", "13"), TEA])
    assert (await extract(engine, "Tea.", Order)).count == 25
    assert "we do not sell thirteen" in engine.prompts[1]


@pytest.mark.parametrize(
    ("written", "is_told"),
    [("3rd of April, 2027", True), ("3 Apr 2027", True), ("3/4/2027", False)],
)
async def test_a_date_in_words_is_refused_with_the_way_to_write_it(written, is_told):
    engine = ScriptedEngine([f'"{written}"', '"2027-04-03"'])
    assert await extract(engine, written, date) == date(2027, 4, 3)
    assert ('so write "2027-04-03"' in engine.prompts[1]) == is_told


async def test_a_stream_gives_partial_objects_and_then_the_value():
    *partial, last = await collect(extract_stream(ScriptedEngine([TEA]), "Tea.", Order))
    assert last == Order("green tea", 25)
    assert partial[-1] == json.loads(TEA)
    assert any("green tea".startswith(one.get("item", "?")) for one in partial[:-2])
    assert {one.get("count") for one in partial} == {None, 25}
    with pytest.raises(GenerationError, match="cut off"):
        await collect(extract_stream(ScriptedEngine([TEA]), "Tea.", Order, max_tokens=2))


async def test_a_partial_value_keeps_the_digits_of_a_decimal():
    values = await collect(extract_stream(ScriptedEngine(["[19.90, 5]"]), "Tea.", list[Decimal]))
    assert ["19.90"] in values and str(values[-1][0]) == "19.90"


async def test_instructions_are_shown_if_there_are_any():
    engine = ScriptedEngine(["1", "1"])
    for instructions in ("Count the cups.", None):
        await extract(engine, "Tea.", int, instructions=instructions)
    instructed, plain = engine.prompts
    assert instructed != plain == instructed.replace(" Count the cups.", "")
    with pytest.raises(UsageError, match="instructions must be a string"):
        await extract(engine, "Tea.", int, instructions=["Count."])


async def test_leaving_a_stream_of_values_stops_it_though_a_variable_holds_it():
    engine = ScriptedEngine([json.dumps(["leaf"] * 100)])
    values = extract_stream(engine, "Leaves.", list[str])
    async for _ in values:
        break
    await engine.queue.count_tokens("")  # This waits until the model is free.
    assert await collect(values) == []


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text('a"\\{],:\n\U0001f98a'),
    lambda inner: st.lists(inner) | st.dictionaries(st.text('k"}'), inner),
    max_leaves=8,
)


def is_start_of(part, whole):
    if isinstance(whole, dict):
        return is_start_of([*map(list, part.items())], [*map(list, whole.items())])
    if isinstance(whole, list) and part:
        return part[:-1] == whole[: len(part) - 1] and is_start_of(part[-1], whole[len(part) - 1])
    return whole[: len(part)] == part if isinstance(whole, str | list) else part == whole


@given(VALUES)
@settings(derandomize=True, max_examples=100, deadline=None)
def test_every_start_of_a_json_text_gives_a_start_of_its_value(value):
    text = json.dumps([value])
    assert all(is_start_of(partial_value(text[:end]), [value]) for end in range(1, len(text)))
    assert partial_value(text) == [value]


async def test_one_failure_leaves_the_other_results():
    engine, progress = ScriptedEngine([TEA, *[TEA.replace("25", "13")] * 3, TEA]), []
    texts = iter(["a", "b", 7, "d"])
    results = await extract(engine, texts, Order, on_progress=lambda *done: progress.append(done))
    assert list(map(type, results)) == [Order, GenerationError, UsageError, Order]
    assert progress == [(1, 4), (2, 4), (3, 4), (4, 4)]
    assert await extract(engine, [], Order) == []
    with pytest.raises(UsageError, match="no option 'heat'"):
        await extract(engine, ["a", "b"], Order, heat=1)


async def test_the_model_is_shown_the_form_of_a_dicts_keys():
    engine = ScriptedEngine(['{"2027-03-05": 2}'])
    assert await extract(engine, "Two on 5 March 2027.", dict[date, int]) == {date(2027, 3, 5): 2}
    assert "keys are date as YYYY-MM-DD and whose values are integer" in engine.prompts[0]
