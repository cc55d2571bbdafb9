"""Everyday types and pydantic's, through a chat, in every syntax."""

import json
import subprocess
import sys
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, TypeVar

import annotated_types
import numpy as np
import pydantic
import pytest
import typing_extensions
from families import FAMILIES
from helpers import HELLO, finish
from pydantic import AfterValidator, AwareDatetime, BaseModel, Field, HttpUrl

from unbraid import Chat, GenerationError, Tool, ToolCall, UsageError, format_chat
from unbraid._parsing.writer import Writer
from unbraid._tools.answer import Answer
from unbraid.testing import ScriptedEngine

LONG = "0.123456789012345678901234567890"


class Line(BaseModel, strict=True):
    """One line of a bill.

    Attributes:
        day: When it was bought.
    """

    price: Decimal = Field(gt=0, description="With tax.")
    day: date

    @pydantic.field_validator("day")
    @classmethod
    def is_a_weekday(cls, day):
        if day.weekday() > 4:
            raise ValueError("the shop is shut at weekends")
        return day


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("choice", ["auto", "required"])
async def test_a_decimal_keeps_its_digits_in_every_syntax(name, choice):
    received = []

    def pay(total: Decimal, due: date, lines: list[Line], pair: tuple[float, Decimal]):
        received.extend([total, due, lines[0].price, pair])

    format = format_chat(FAMILIES[name], HELLO, tools=[Tool(pay).definition]).format
    lines = [{"price": 0.25, "day": "2027-01-04"}]
    args = {"total": 0.25, "due": "2027-01-31", "lines": lines, "pair": [0.5, 0.25]}
    call = Writer(format.own_calls[0]).calls([ToolCall("call00001", "pay", args)])
    reasoning = format.reasoning.close_tag if format.thinking_forced_open else ""
    output = (reasoning + call.replace("0.25", LONG)).removeprefix(format.opening)
    engine = ScriptedEngine([output, reasoning + "Paid."], chat_template=FAMILIES[name])
    chat = Chat(engine, tools=[pay])
    await chat.send("Pay.", tool_choice=choice)
    exact = Decimal(LONG)
    assert repr(received) == repr([exact, date(2027, 1, 31), exact, (0.5, exact)])
    assert chat.to_json().count(LONG) == 3
    assert LONG in engine.prompts[-1]


@pytest.mark.parametrize("wrong", ["2027-02-30", "31/01/2027", "2027-13-01"])
async def test_a_wrong_date_is_asked_for_again_and_never_made_into_another(wrong):
    engine = ScriptedEngine([json.dumps(wrong), '"2027-01-31"'])
    assert (await engine.respond(HELLO, schema=date)).value == date(2027, 1, 31)
    assert wrong in engine.prompts[1]
    with pytest.raises(GenerationError):
        await ScriptedEngine([json.dumps(wrong)] * 3).respond(HELLO, schema=date)


def test_a_model_is_described_and_its_validators_give_reasons():
    answer = Answer(Line)
    notes = {name: one["description"] for name, one in answer.schema["properties"].items()}
    assert answer.schema["description"] == "One line of a bill."
    assert notes == {"price": "With tax.", "day": "When it was bought."}
    with pytest.raises(ValueError, match=r"^day: Value error, the shop is shut at weekends$"):
        answer.value('{"price": 1, "day": "2027-01-03"}')
    with pytest.raises(ValueError, match="price must be bigger than 0"):
        answer.value('{"price": -0.5, "day": "2027-01-04"}')
    big = answer.value(f'{{"price": {10**40 + 1}, "day": "2027-01-04"}}')
    assert big.price == 10**40 + 1


class Trip(BaseModel):
    start: datetime
    length: timedelta
    folder: Path
    costs: dict[Annotated[str, Field(pattern="^a")], Decimal]


@pytest.mark.parametrize(
    ("hint", "text", "value", "wrong"),
    [
        (Annotated[Decimal, Field(decimal_places=2)], "1.10", Decimal("1.10"), "1.105"),
        (Annotated[Decimal, Field(le=Decimal(LONG))], LONG, Decimal(LONG), LONG + "1"),
        (Annotated[Decimal | None, Field(ge=Decimal(1))], "1.0", Decimal("1.0"), "0.5"),
        (
            Annotated[date, Field(ge=date(2027, 1, 1)), "A day."],
            '"2027-01-01"',
            date(2027, 1, 1),
            '"2026-12-31"',
        ),
        (Annotated[str, AfterValidator(str.upper)], '"a"', "A", "1"),
        (pydantic.constr(strip_whitespace=True, to_upper=True), '" a"', "A", "1"),
        (annotated_types.LowerCase[str], '"a"', "a", '"A"'),
        (HttpUrl, '"https://example.com/"', HttpUrl("https://example.com/"), '"ftp://a"'),
        (
            Trip,
            '{"start": "2027-01-31T09:30", "length": "PT1.5H", "folder": "a", '
            '"costs": {"a": 1.10}}',
            Trip(start=datetime(2027, 1, 31, 9, 30), length=5400, folder="a", costs={"a": "1.10"}),
            '{"start": "2027-01-31", "length": "PT1H", "folder": "a", "costs": {}}',
        ),
    ],
)
def test_pydantics_own_types_and_notes_hold(hint, text, value, wrong):
    assert repr(Answer(hint).value(text)) == repr(value)
    with pytest.raises(ValueError, match=r"\w"):
        Answer(hint).value(wrong)


def test_a_result_may_hold_numpys_values():
    def measure():
        return {"count": np.int64(2000), "values": np.arange(2000)}

    result = finish(Tool(measure).run(ToolCall("1", "measure", {})))
    assert json.loads(result.content) == {"count": 2000, "values": list(range(2000))}


def test_the_types_of_typing_extensions_are_read():
    class Visit(typing_extensions.TypedDict):
        day: typing_extensions.ReadOnly[date]

    item = TypeVar("item")
    pair = typing_extensions.TypeAliasType("pair", tuple[item, item], type_params=(item,))
    visits = Answer(pair[Visit]).value('[{"day": "2027-01-30"}, {"day": "2027-01-31"}]')
    assert visits == ({"day": date(2027, 1, 30)}, {"day": date(2027, 1, 31)})


def test_an_aware_datetime_needs_its_offset():
    assert Answer(AwareDatetime).schema == {"type": "string", "format": "date-time"}


def test_models_of_one_name_stay_apart():
    def holder(kind):
        return pydantic.create_model("Holder", item=pydantic.create_model("Item", value=kind))

    answer = Answer(tuple[holder(int), holder(str)])
    first, second = answer.value('[{"item": {"value": 1}}, {"item": {"value": "a"}}]')
    assert (first.item.value, second.item.value) == (1, "a")


def test_a_model_without_a_json_form_is_named():
    class Odd(BaseModel, arbitrary_types_allowed=True):
        engine: ScriptedEngine

    with pytest.raises(UsageError, match=r"Odd.*no JSON form"):
        Answer(Odd)


def test_importing_unbraid_imports_none_of_these():
    code = (
        "import sys, unbraid; print({'pydantic', 'fastjsonschema', 'fractions'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
