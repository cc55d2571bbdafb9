"""Rewrites tool definitions for templates that show only part of JSON Schema, or fail on it.

A parameter is passed as it is if the template shows all that it says. Otherwise it is simplified,
and whatever the template still leaves out is added to a description. Calls are always read and
checked by the caller's own schema.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from unbraid._parsing.schemas import Schema, branches, json_type, required_keys
from unbraid._parsing.writer import dumps
from unbraid._templates.budget import Budget

Function = dict[str, Any]
Render = Callable[[Function, Budget], str]
"""A prompt that offers one tool, or "" if the template fails."""

_INDIRECT = ("$ref", "anyOf", "oneOf", "allOf")
_NOT_SHOWN = frozenset({"title", "$defs", "definitions", "$schema", "$id", "$comment"})
_NOT_FACTS = ("type", "required", "additionalProperties")
"""Each template has its own words for these."""
_SYNONYMS = {"none": "null", "nullable": "null"}
_ESCAPE = re.compile(r"\\+(?:u([0-9a-f]{4})|[nrt])")
_PLAIN = {"type": "string", "description": ""}
_MAX_NODES = 200
_MAX_CACHED = 512


class Listing:
    """Fits tools to one template, and remembers the result for each."""

    def __init__(self, render: Render) -> None:
        self._render = render
        self._fitted: dict[str, Function] = {}

    def fit(self, functions: list[Function]) -> list[Function]:
        """The tools in a form that the template shows whole."""
        if len(self._fitted) > _MAX_CACHED:
            self._fitted.clear()
        budget = Budget(functions)
        keys = [json.dumps(function, default=str) for function in functions]
        for key in keys:
            if key not in self._fitted:
                self._fitted[key] = _fit(json.loads(key), lambda one: self._render(one, budget))
        return [self._fitted[key] for key in keys]


def _fit(function: Function, render: Callable[[Function], str]) -> Function:
    """One tool. Each parameter is rendered by itself, to see which of its words are shown."""
    root = function["parameters"]
    if dumps(root) in render(function):
        return function
    definitions = {key: root[key] for key in ("$defs", "definitions") if key in root}

    def words_with(name: str, schema: Any) -> Counter[str]:
        parameters = {"type": "object", "properties": {name: schema}, "required": []}
        parameters |= definitions if "$ref" in dumps(schema) else {}
        return _words(render({"name": "zqToolQz", "description": "", "parameters": parameters}))

    usual = words_with("zqKeyQz", _PLAIN)
    whole = _Simplifier(root).simplified(root, deep=False)
    others = {key: whole.pop(key) for key in ("anyOf",) if key in whole}
    properties = {}
    for name, schema in whole.get("properties", {}).items():
        simple = _Simplifier(root).simplified(schema)
        fitted = _fit_parameter(name, schema, simple, lambda n, s: words_with(n, s) - usual)
        properties[name] = _PLAIN if fitted is None else fitted
        if fitted is None:
            others.setdefault("properties", {})[name] = simple
    if not others and properties == root["properties"] and not root.keys() & _INDIRECT:
        return function
    parameters = {**whole, "type": "object", "properties": properties}
    parameters |= definitions if "$ref" in dumps(properties) else {}
    return _noted({**function, "parameters": parameters}, others)


def _fit_parameter(
    name: str, schema: Any, simple: Schema, shown: Callable[[str, Any], Counter[str]]
) -> Any:
    """The schema to pass, or None if the template does not show a parameter of this name."""
    named = set(_words(name))
    indirect = [key for key in _INDIRECT if isinstance(schema, dict) and key in schema]
    if named | _facts(simple) | set(_words(" ".join(indirect))) <= shown(name, schema).keys():
        return schema
    described = {**simple, "description": simple.get("description", "")}
    bare: Schema = {key: described[key] for key in ("type", "description") if key in described}
    # Some templates name an object's type after that of its values.
    forms: list[Schema] = [described, bare, bare | {"additionalProperties": {}}]
    for form in forms:
        words = shown(name, form).keys()
        if named | _facts(bare) <= words:
            lost = {
                key: value for key, value in simple.items() if not _facts({key: value}) <= words
            }
            return _noted(form, lost)
    return None


def _noted(described: dict[str, Any], lost: Schema) -> dict[str, Any]:
    """A tool or a parameter, with the keywords that the template omits added to its description."""
    if not lost:
        return described
    return {**described, "description": f"{described['description']} {dumps(lost)}".lstrip()}


def _words(text: str) -> Counter[str]:
    """The words of a text, the same whether or not it was written as JSON or by `repr`."""
    plain = _ESCAPE.sub(lambda match: chr(int(match[1] or "20", 16)), text)
    return Counter(_SYNONYMS.get(word, word) for word in re.findall(r"\w+", plain.lower()))


def _facts(schema: Schema) -> set[str]:
    """The words that a model must see to know all that a simplified schema says."""
    return set(_words(" ".join(_statements(schema))))


def _statements(schema: Any) -> Iterator[str]:
    for key, value in schema.items() if isinstance(schema, dict) else ():
        if key == "properties":
            for name, member in value.items():
                yield from (name, *_statements(member))
        elif key == "anyOf":
            for branch in value:
                yield from (str(branch.get("type", "")), *_statements(branch))
        elif key in ("items", "additionalProperties") and isinstance(value, dict):
            yield from _statements(value)
        elif key == "nullable":
            yield key
        elif key not in _NOT_FACTS and value is not None:
            yield value if isinstance(value, str) else dumps(value)


class _Simplifier:
    """Writes references out, and gives each schema one type where it can."""

    def __init__(self, root: Schema) -> None:
        self._root = root
        self._left = _MAX_NODES
        self._open: list[Any] = []
        """The members being written out. A schema may refer to itself."""

    def simplified(self, schema: Any, deep: bool = True) -> Schema:
        """The schema without `$ref`, `allOf`, `const`, titles or a list of types."""
        found = branches(schema, self._root)
        kept = [one for one in found if one.get("type") != "null"] or found
        shapes = [self._shape(one, deep or len(kept) > 1) for one in kept]
        shapes = [one for n, one in enumerate(shapes) if one not in shapes[:n]]
        shared = {k: v for k, v in shapes[0].items() if all(one.get(k) == v for one in shapes)}
        rests = [{k: v for k, v in one.items() if k not in shared} for one in shapes]
        if all(rest.keys() == {"enum"} for rest in rests):
            shared["enum"] = [value for rest in rests for value in rest["enum"]]
        elif all(rests):
            shared["anyOf"] = rests
        if isinstance(schema, dict) and "description" in schema:
            shared["description"] = schema["description"]
        return shared | ({"nullable": True} if len(kept) < len(found) else {})

    def _shape(self, branch: Schema, deep: bool) -> Schema:
        shape = {key: value for key, value in branch.items() if key not in _NOT_SHOWN}
        if "const" in shape:
            shape["enum"] = [shape.pop("const")]
        if not isinstance(choices := shape.pop("enum", None), list):
            choices = []
        if choices:
            shape["enum"] = choices
            if len(types := set(map(json_type, choices))) == 1:
                shape.setdefault("type", types.pop())
        if not isinstance(members := shape.pop("properties", None), dict):
            members = {}
        self._left -= 1
        inner = [members, shape.get("items"), shape.get("additionalProperties")]
        inner = [one for one in inner if one and isinstance(one, dict)]
        if self._left < 0 or any(one is outer for one in inner for outer in self._open):
            return {key: shape[key] for key in ("type", "description") if key in shape}
        if members:
            shape |= {"type": "object", "properties": members, "required": required_keys(shape)}
        if deep:
            self._open += inner
            if members:
                shape["properties"] = {key: self.simplified(one) for key, one in members.items()}
            for key in ("items", "additionalProperties"):
                if isinstance(shape.get(key), dict):
                    shape[key] = self.simplified(shape[key])
            del self._open[len(self._open) - len(inner) :]
        return shape
