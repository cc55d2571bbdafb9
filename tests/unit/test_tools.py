"""Functions as tools."""

import enum
import functools
import itertools
from dataclasses import dataclass, field
from typing import Annotated, Literal, NotRequired, TypedDict

import pytest
from helpers import finish

from unbraid import Tool, ToolCall, UsageError


class Colour(enum.Enum):
    RED = "red"


@dataclass
class Node:
    colour: Colour
    children: list["Node"] = field(default_factory=list)


class Span(TypedDict):
    start: float
    end: NotRequired[int]


class Model:
    @classmethod
    def model_json_schema(cls):
        return {"$defs": {"N": {"type": "integer"}}, "properties": {"n": {"$ref": "#/$defs/N"}}}

    @classmethod
    def model_validate(cls, value):
        return ("model", value["n"])


@pytest.mark.parametrize(
    ("hint", "given", "received", "wrong"),
    [
        (str, "1", "1", 1),
        (int, 2.0, 2, 2.5),
        (float, 2, 2.0, "2"),
        (float | int, 2**63 + 1, 2**63 + 1, "1"),
        (int | float, 2.0, 2.0, "1"),
        (list[float] | list[int], [2**63 + 1], [2**63 + 1], ["1"]),
        (bool, True, True, 1),
        (Literal["a", 1], 1, 1, "b"),
        (Colour, "red", Colour.RED, "RED"),
        (Colour | None, None, None, 0),
        (int | Colour, "red", Colour.RED, "blue"),
        (list[Colour], ["red"], [Colour.RED], ["x"]),
        (dict[str, float], {"a": 1}, {"a": 1.0}, {"a": "x"}),
        (Annotated[int, {"maximum": 3}], 3, 3, 4),
        (Span, {"start": 1}, {"start": 1.0}, {"end": 1}),
        (Model, {"n": 1}, ("model", 1), {"n": "x"}),
        (
            Node,
            {"colour": "red", "children": [{"colour": "red"}]},
            Node(Colour.RED, [Node(Colour.RED)]),
            {"colour": "red", "children": [{}]},
        ),
    ],
)
def test_arguments_are_checked_and_arrive_as_their_types(hint, given, received, wrong):
    def echo(value: hint):
        return repr(value)

    tool = Tool(echo)
    assert tool.problem({"value": given}) == ""
    assert finish(tool.run(ToolCall("1", "echo", {"value": given}))).content == repr(received)
    assert tool.problem({"value": wrong}).startswith("arguments.value")
    assert tool.problem({}) and tool.problem({"value": given, "other": 1})


@pytest.mark.parametrize(
    "notes",
    [
        "Args:\n    leaf (str): The kind\n        of tea.\n\nReturns:\n    A cup.",
        "Keyword Args:\n    leaf: The kind of tea.",
        ":param leaf: The kind\n    of tea.\n:returns: A cup.",
        "Parameters\n----------\nleaf : str\n    The kind of tea.",
        "Parameters\n----------\nherb, leaf : str\n    The kind of tea.",
    ],
)
def test_the_docstring_describes_the_tool_and_its_parameters(notes):
    def brew(leaf: str, cups: int = 1, secret: str = ""): ...

    brew.__doc__ = f"Make tea.\n\n{notes}"
    shown = Tool(functools.partial(brew, secret="x")).definition["function"]
    assert (shown["name"], shown["description"]) == ("brew", "Make tea.")
    assert shown["parameters"]["required"] == ["leaf"]
    assert shown["parameters"]["properties"] == {
        "leaf": {"type": "string", "description": "The kind of tea."},
        "cups": {"type": "integer"},
    }


def test_only_the_hints_that_the_model_is_shown_have_to_resolve():
    def find(colour: "Colour", shop: "Database") -> "Table": ...  # noqa: F821

    tool = Tool(functools.partial(find, shop=None))
    assert tool.parameters["properties"] == {"colour": {"type": "string", "enum": ["red"]}}
    with pytest.raises(UsageError, match=r"cannot be resolved.*Database"):
        Tool(find)


def test_a_class_and_an_object_that_can_be_called_are_tools():
    class Painter:
        def __init__(self, colour: Colour):
            self.colour = colour

        def __call__(self, coats: int):
            """Paint the wall."""

    assert Tool(Painter).parameters["properties"]["colour"]["enum"] == ["red"]
    shown = Tool(Painter(Colour.RED)).definition["function"]
    assert shown["description"] == "Paint the wall."
    assert shown["parameters"]["properties"] == {"coats": {"type": "integer"}}


def test_results_are_text_or_json():
    async def tree():
        return {"é": Node(Colour.RED)}

    result = finish(Tool(tree).run(ToolCall("1", "tree", {})))
    assert result.content == '{"é": {"colour": "red", "children": []}}'


def test_a_generator_gives_its_items():
    def counting():
        yield from (1, Colour.RED)

    async def streaming():
        yield "a"

    def nested():
        return {"squares": (n * n for n in range(3)), "keys": {"a": 1}.keys(), "span": range(2)}

    def endless():
        return itertools.count()

    def failing():
        yield 1 / 0

    def run(function):
        result = finish(Tool(function).run(ToolCall("1", "f", {})))
        return result.is_error, result.content

    assert run(counting) == (False, '[1, "red"]')
    assert run(streaming) == (False, '["a"]')
    assert run(nested) == (False, '{"squares": [0, 1, 4], "keys": ["a"], "span": [0, 1]}')
    assert run(endless) == (
        True,
        "UsageError: The result has more than the limit of 100,000 items.",
    )
    assert run(failing) == (True, "ZeroDivisionError: division by zero")


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {"a": {"$ref": "http://127.0.0.1:9/a.json"}}},
        {"properties": {"a": {"$ref": "file:///a.json"}}},
        {"$id": "http://127.0.0.1:9/", "properties": {"a": {"$ref": "a.json"}}},
    ],
)
def test_references_are_never_fetched(schema):
    with pytest.raises(UsageError, match="never fetched"):
        Tool(definition={"name": "f", "inputSchema": schema})


def test_what_cannot_be_a_tool_is_named():
    def send(data: bytes): ...

    with pytest.raises(UsageError, match=r"send cannot be a tool.*bytes"):
        Tool(send)
    with pytest.raises(UsageError, match="its name"):
        Tool(lambda: 1)
    with pytest.raises(UsageError, match="mapping with a name"):
        Tool.of({"description": "x"})
