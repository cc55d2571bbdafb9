"""Dates, decimals and other everyday types, as parameters and as answers."""

import json
import os
from collections import OrderedDict, abc, deque
from dataclasses import InitVar, dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import IntEnum
from pathlib import Path, PurePosixPath
from typing import (
    Annotated,
    Any,
    ClassVar,
    Final,
    Generic,
    Literal,
    NamedTuple,
    NewType,
    Required,
    TypedDict,
    TypeVar,
)
from uuid import UUID

import pytest
from families import PLAIN
from helpers import HELLO, finish

from unbraid import Parser, Tool, ToolCall, UsageError, format_chat
from unbraid._decoding.matching import State
from unbraid._decoding.values import Json
from unbraid._tools.answer import Answer

LONG = "0.123456789012345678901234567890"
ID = "12345678-1234-4678-9234-567812345678"


class Point(NamedTuple):
    x: Decimal
    y: int = 0


@dataclass
class Weight:
    amount: float
    grams: bool


@dataclass
class Price:
    amount: Decimal


class Floor(IntEnum):
    GROUND = 0


T = TypeVar("T")


@dataclass
class Page(Generic[T]):
    items: list[T]


@dataclass
class Diary(Page[date], Generic[T]):
    owner: T


@dataclass
class Length:
    metres: Final[int]
    scale: InitVar[int]
    unit: ClassVar[str] = "m"

    def __post_init__(self, scale):
        self.metres *= scale


class Visit(TypedDict, total=False):
    day: "Required[date]"
    guests: int


def tool_for(hint):
    def echo(value: hint):
        return repr(value)

    return Tool(echo)


def call_of(tool, text):
    parser = Parser(format_chat(PLAIN, HELLO, tools=[tool.definition]).format)
    text = f"<tool_call>{text}</tool_call>"
    events = [event for char in text for event in parser.feed(char)] + parser.close()
    previews = "".join(event.text for event in events if event.kind == "tool_call_delta")
    assert json.loads(previews) == events[-1].args
    return events[-1]


SOUND = [
    (date, '"2028-02-29"', date(2028, 2, 29)),
    (date, '"0800-12-25"', date(800, 12, 25)),
    (datetime, '"2027-01-31T09:30:00"', datetime(2027, 1, 31, 9, 30)),
    (datetime, '"2027-01-31 09:30"', datetime(2027, 1, 31, 9, 30)),
    (datetime, '"2027-01-31t09:30:00.5z"', datetime(2027, 1, 31, 9, 30, 0, 500_000, UTC)),
    (time, '"23:59"', time(23, 59)),
    (time, '"09:30:15+00:00"', time(9, 30, 15, tzinfo=UTC)),
    (timedelta, '"P1W2DT3H4M5.000006S"', timedelta(9, 11_045, 6)),
    (timedelta, '"-PT1.5H"', timedelta(minutes=-90)),
    (Decimal, LONG, Decimal(LONG)),
    (Decimal, "19.90", Decimal("19.90")),
    (Decimal, '"-19.90"', Decimal("-19.90")),
    (Decimal, "1e400", Decimal("1e400")),
    (Decimal, str(10**40 + 1), Decimal(10**40 + 1)),
    (Annotated[Decimal, {"minimum": 0.1, "multipleOf": 0.1}], "0.10", Decimal("0.10")),
    (UUID, f'"{ID}"', UUID(ID)),
    (PurePosixPath, '"a b/c.txt"', PurePosixPath("a b/c.txt")),
    (tuple[float, Decimal, str], '[0.5, 0.50, "0.5]"]', (0.5, Decimal("0.50"), "0.5]")),
    (tuple[date, ...], '["2027-01-31"]', (date(2027, 1, 31),)),
    (Point, '{"x": 1.10}', Point(Decimal("1.10"))),
    (Point, "[1.10, 2]", Point(Decimal("1.10"), 2)),
    (dict[date, list[Decimal]], '{"2027-01-31": [1.0]}', {date(2027, 1, 31): [Decimal("1.0")]}),
    (dict[int, str], '{"-12": "a"}', {-12: "a"}),
    (dict[Floor, int], '{"0": 4}', {Floor.GROUND: 4}),
    (dict[Any, Any], '{"a": 1}', {"a": 1}),
    (OrderedDict[str, int], '{"a": 1}', OrderedDict(a=1)),
    (abc.Set[int], "[1]", {1}),
    (deque[Decimal], "[1.10]", deque([Decimal("1.10")])),
    (list[Annotated[int, {"maximum": 3}]], "[3]", [3]),
    (Literal[1, True], "true", True),
    (NewType("Due", NewType("Day", date)), '"2027-01-31"', date(2027, 1, 31)),
    (os.PathLike[str], '"a.txt"', Path("a.txt")),
    (Page[Decimal], '{"items": [1.10]}', Page([Decimal("1.10")])),
    (Diary[int], '{"items": ["2027-01-31"], "owner": 7}', Diary([date(2027, 1, 31)], 7)),
    (Length, '{"metres": 2, "scale": 3}', Length(2, 3)),
    (Visit, '{"day": "2027-01-31"}', {"day": date(2027, 1, 31)}),
    (str | date, '"2027-01-31"', date(2027, 1, 31)),
    (date | datetime, '"2027-01-31T00:00"', datetime(2027, 1, 31)),
    (Decimal | None, "1.10", Decimal("1.10")),
    (str | Decimal, "1.10", Decimal("1.10")),
    (Decimal | int, "2", 2),
    (Weight | Price, '{"amount": 0.5, "grams": true}', Weight(0.5, True)),
    (Weight | Price, '{"amount": 0.30000000000000004, "grams": true}', Weight(0.1 + 0.2, True)),
    (Weight | Price, '{"amount": 1e-400}', Price(Decimal("1e-400"))),
    (Weight | Price, f'{{"amount": {LONG}}}', Price(Decimal(LONG))),
]


@pytest.mark.parametrize(("hint", "text", "value"), SOUND)
def test_a_value_arrives_as_its_type(hint, text, value):
    answer, tool = Answer(hint), tool_for(hint)
    assert repr(answer.value(text)) == repr(value)
    assert State.of(Json.of(answer.schema)).after(text).may_end
    call = call_of(tool, f'{{"name": "echo", "arguments": {{"value": {text}}}}}')
    assert tool.problem(call.args) == ""
    assert finish(tool.run(call)).content == repr(value)


@pytest.mark.parametrize(
    ("hint", "text", "reason"),
    [
        (date, '"2027-02-30"', "does not exist"),
        (date, '"2027-25-03"', "does not exist"),
        (date, '"0000-01-01"', "does not exist"),
        (date, '"2027-1-5"', "YYYY-MM-DD"),
        (date, '"31/01/2027"', "YYYY-MM-DD"),
        (date, '"5 March 2027"', "YYYY-MM-DD"),
        (time, '"03:30 PM"', "24-hour clock"),
        (time, '"3pm"', "24-hour clock"),
        (time, '"24:00"', "24-hour clock"),
        (datetime, '"2027-01-31T10:00 EST"', "offset"),
        (timedelta, '"P2H"', "T before the hours"),
        (timedelta, '"P90M"', "no fixed length"),
        (timedelta, '"P9999999999D"', "Overflow"),
        (Decimal, '"1,234.50"', "must be a number"),
        (Decimal, "1e999999999", "must be a number"),
        (Price, '{"amount": 1,234.50}', "Expecting"),
        (Annotated[Decimal, {"maximum": 1}], "1.00000000000000000001", "equal to 1"),
        (Annotated[Decimal | None, {"exclusiveMinimum": 0}], "-0.5", "bigger than 0$"),
        (list[date | None], '[null, "2027-02-30"]', r"^answer\[1\] does not exist"),
        (Weight | Price, '{"amount": "1,5"}', r"^answer.amount must be a number, with"),
        (Annotated[Decimal, {"multipleOf": 0.01}], "0.015", "multiple of 0.01"),
        (tuple[int, int], "[1, 2, 3]", "less than or equal to 2"),
        (dict[date, int], '{"today": 1}', "has the key 'today', which must be a date"),
        (list[dict[int, int] | None], '[{"1.5": 1}]', r"^answer\[0\] has the key '1.5'"),
        (int, "12345678901234567890.0", "no point and no exponent"),
    ],
)
def test_a_wrong_value_is_written_out_and_refused_and_not_bent(hint, text, reason):
    answer = Answer(hint)
    assert State.of(Json.of(answer.schema)).after(text).may_end
    with pytest.raises(ValueError, match=reason):
        answer.value(text)


@pytest.mark.parametrize(
    ("hint", "text"),
    [
        (date, '"next Tuesday"'),
        (date, '"2027/01/31"'),
        (datetime, '"2027-01-31"'),
        (time, '"noon"'),
        (timedelta, '"2 hours"'),
        (Decimal, '"$5"'),
        (Decimal, '"NaN"'),
        (UUID, '"none"'),
        (PurePosixPath, '""'),
    ],
)
def test_a_value_in_another_form_cannot_be_written(hint, text):
    assert not State.of(Json.of(Answer(hint).schema)).after(text)
    assert tool_for(hint).problem({"value": json.loads(text)}).startswith("arguments.value must")


@pytest.mark.parametrize(
    ("hint", "text", "advice"),
    [
        (date, "3rd of April, 2027", "2027-04-03"),
        (date, "Oct 5 2027", "2027-10-05"),
        (date, "31/01/2027", "2027-01-31"),
        (date, "2027-1-5", "2027-01-05"),
        (date, "03/04/2027", None),
        (date, "30 February 2027", None),
        (time, "3:30 p.m.", "15:30:00"),
        (time, "12am", "00:00:00"),
        (time, "10:00 EST", None),
        (datetime, "2027-03-05T3:30 PM", "2027-03-05T15:30:00"),
        (datetime, "5 August 2027 at 09:05", "2027-08-05T09:05:00"),
        (datetime, "2027-03-05T3:30:00", None),
        (timedelta, "2027-03-05T3:30 PM", None),
    ],
)
def test_a_refusal_spells_out_a_value_that_has_one_reading(hint, text, advice):
    problem = tool_for(hint).problem({"value": text})
    assert problem.partition("so write ")[2] == (
        f'"{advice}" in place of "{text}"' if advice else ""
    )


def test_a_union_names_its_alternatives():
    assert tool_for(int | None).problem({"value": ""}) == (
        "arguments.value must be integer, or must be null"
    )


def test_a_plain_schema_for_a_datetime_still_needs_its_offset():
    answer = Answer({"type": "string", "format": "date-time"})
    assert not State.of(Json.of(answer.schema)).after('"2027-01-31T09:30:00"')
    with pytest.raises(ValueError, match="date-time"):
        answer.value('"2027-01-31T09:30:00"')


@pytest.mark.parametrize(
    "text",
    [
        '{"arguments": {"value": [1.10]}, "name": "echo"}',
        '{"name": "echo", "arguments": "{\\"value\\": [1.10]}"}',
        "{'name': 'echo', 'parameters': {'value': (+1.10,)}}",
    ],
)
def test_a_repaired_call_keeps_its_digits(text):
    assert call_of(tool_for(list[Decimal]), text).args == {"value": ["1.10"]}


def test_results_are_written_as_arguments_are():
    def report():
        spans = [timedelta(0), timedelta(days=-1, minutes=30), timedelta(2, 10, 500)]
        return {date(2027, 1, 31): [datetime(2027, 1, 31, 9), Decimal(LONG), UUID(ID), *spans]}

    result = finish(Tool(report).run(ToolCall("1", "report", {})))
    assert json.loads(result.content) == {
        "2027-01-31": ["2027-01-31T09:00:00", LONG, ID, "P0D", "-PT23H30M", "P2DT10.0005S"]
    }


def descriptions(hint):
    schema = Answer(hint).schema
    notes = {name: one.get("description") for name, one in schema["properties"].items()}
    return schema.get("description"), notes


def test_fields_are_described_by_their_hints_and_their_class():
    @dataclass
    class Letter:
        """Attributes:
        sender: Who wrote it.
        """

        sender: str

    @dataclass
    class Bill(Letter):
        """A request to pay.

        :ivar due: The last day.
        :ivar total: Left for the hint to say.
        """

        due: date
        total: Annotated[Decimal, "With tax."]
        note: str = field(default="", metadata={"description": "Anything else."})

    class Row(TypedDict):
        """One row.

        Attributes
        ----------
        day : date
            When.
        """

        day: date

    notes = {"due": "The last day.", "total": "With tax.", "note": "Anything else."}
    assert descriptions(Bill) == ("A request to pay.", {"sender": "Who wrote it.", **notes})
    assert descriptions(Row) == ("One row.", {"day": "When."})
    assert descriptions(Price) == (None, {"amount": None})


@pytest.mark.parametrize("error", [ValueError, AssertionError, KeyError])
def test_what_a_dataclass_refuses_is_a_reason(error):
    @dataclass
    class Stay:
        nights: int

        def __post_init__(self):
            raise error("too few nights")

    with pytest.raises(ValueError, match="too few nights"):
        Answer(Stay).value('{"nights": 0}')


def test_a_tool_takes_a_name_and_a_description():
    tool = Tool(lambda text: text, name="say", description="Say it.")
    shown = tool.definition["function"]
    assert (tool.name, shown["name"], shown["description"]) == ("say", "say", "Say it.")
    assert shown["parameters"]["required"] == ["text"]
    renamed = Tool(definition=tool.definition, name="tell").definition["function"]
    assert (renamed["name"], renamed["description"], shown["name"]) == ("tell", "Say it.", "say")
    for wrong in ({"name": "a b"}, {"name": ""}, {"name": "a", "description": 1}):
        with pytest.raises(UsageError):
            Tool(lambda: 1, **wrong)


@pytest.mark.parametrize(
    ("hint", "cause"),
    [(dict[float, str], "keys are strings"), ([str], "no JSON form"), (Page, "~T has no JSON")],
)
def test_a_hint_that_json_cannot_hold_is_named(hint, cause):
    with pytest.raises(UsageError, match=cause):
        Answer(hint)


def test_a_qualifier_counts_in_a_hint_that_is_a_string():
    assert Answer(Visit).schema["required"] == ["day"]


def test_only_the_listed_keys_of_a_mapping_can_be_written():
    state = State.of(Json.of(Answer(dict[Literal["tea", "milk"], int]).schema))
    assert state.after('{"milk": 1}').may_end and not state.after('{"salt"')


def test_recursive_classes_of_one_name_stay_apart():
    def chain(kind):
        @dataclass
        class Link:
            value: kind
            rest: "Link | None" = None

        return Link

    text = '[{"value": 1, "rest": {"value": 2}}, {"value": "a", "rest": {"value": "b"}}]'
    numbers, words = Answer(tuple[chain(int), chain(str)]).value(text)
    assert (numbers.rest.value, words.rest.value) == (2, "b")


def test_an_alias_may_hold_itself():
    class TypeAliasType:
        """What `type Nest = date | list[Nest]` makes from Python 3.12 on."""

        __name__ = "Nest"

        @property
        def __value__(self):
            return date | list[self]

    day = date(2027, 1, 31)
    assert Answer(TypeAliasType()).value(f'["{day}", ["{day}"]]') == [day, [day]]
