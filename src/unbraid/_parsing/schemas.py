"""Reads tool definitions, and the types, members and required keys of a JSON Schema.

A schema's alternatives are its branches. Other modules call one branch a shape.
"""

from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import unquote

from unbraid._errors import UsageError
from unbraid._events import ToolCall

Schema = dict[str, Any]

_TYPES: dict[type, str] = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    dict: "object",
    type(None): "null",
}
_MAX_BRANCHES = 256


def json_type(value: Any) -> str:
    """The JSON type of a decoded value."""
    return _TYPES[type(value)]


def listed_tools(tools: Iterable[Any] | None) -> list[Any]:
    """The tools as a list. One tool that is given in place of a list is refused."""
    if isinstance(tools, str | Mapping) or not isinstance(tools, Iterable | None):
        raise UsageError(f"tools must be a list, such as [weather]; got {tools!r:.80}.")
    return list(tools or ())


def as_function(tool: Any) -> dict[str, Any]:
    """The `name`, `description` and `parameters` of an OpenAI-shaped or MCP-shaped tool."""
    function = tool.get("function", tool) if isinstance(tool, Mapping) else None
    name = function.get("name") if isinstance(function, Mapping) else None
    if not isinstance(function, Mapping) or not isinstance(name, str) or not name:
        raise UsageError(
            f"A tool definition must be a mapping with a name, in OpenAI's or MCP's shape; got "
            f"{tool!r:.80}. To offer Python functions, pass them to Chat."
        )
    schema = function.get("parameters") or function.get("inputSchema") or {"type": "object"}
    if not isinstance(schema, Mapping):
        raise UsageError(f"The parameters of the tool {name!r} must be a JSON Schema object.")
    parameters = dict(schema)
    parameters.setdefault("properties", {})
    return {
        "name": name,
        "description": function.get("description") or "",
        "parameters": parameters,
    }


def branches(schema: Any, root: Schema) -> list[Schema]:
    """The alternatives that a schema allows, each of one type at most. References resolve."""
    found: list[Schema] = []
    pending = [schema]
    for _ in range(_MAX_BRANCHES):  # References may form a cycle.
        if not pending:
            return found
        node = pending.pop(0)
        if not isinstance(node, dict):
            found.append({})
        elif isinstance(node.get("$ref"), str):
            pending.append(_both(_resolve(node["$ref"], root), _without(node, "$ref")))
        elif key := next((k for k in ("anyOf", "oneOf", "allOf") if node.get(k)), None):
            parts = [part if isinstance(part, dict) else {} for part in node[key]]
            rest = _without(node, key)
            if key == "allOf":
                rest, parts = rest | ({key: parts[1:]} if parts[1:] else {}), parts[:1]
            pending += [_both(rest, part) for part in parts]
        elif isinstance(node.get("type"), list):
            pending += [{**node, "type": name} for name in node["type"]]
        elif node.get("nullable"):
            pending += [_without(node, "nullable"), {"type": "null"}]
        else:
            found.append(node)
    return [*found, {}]


def enum_of(schema: Schema) -> list[Any] | None:
    """The values that `enum` or `const` allows, or None if the schema has neither."""
    if "enum" in schema or "const" in schema:
        return schema.get("enum") or [schema.get("const")]
    return None


def is_local_datetime(schema: Schema) -> bool:
    """Whether the schema is for a date and time whose offset may be left out."""
    return schema.get("format") == "date-time" and schema.get("timezone") == "optional"


def member_schema(schema: Schema, key: str | int, root: Schema) -> Schema:
    """The schema of an object's member, or of an array's item."""

    def member(shape: Schema) -> Any:
        if isinstance(key, str):
            return (shape.get("properties") or {}).get(key, shape.get("additionalProperties"))
        first = shape.get("prefixItems") or ()
        return first[key] if key < len(first) else shape.get("items")

    return {"anyOf": list(filter(None, map(member, branches(schema, root))))}


def types_of(schema: Schema, root: Schema) -> frozenset[str]:
    """The JSON types that a value may have. Empty when the schema does not say."""
    types: set[str] = set()
    for branch in branches(schema, root):
        if isinstance(branch.get("type"), str):
            types.add(branch["type"])
        elif values := enum_of(branch):
            types.update(map(json_type, values))
        else:
            return frozenset()
    return frozenset(types)


def has_required(args: Mapping[str, Any], parameters: Schema) -> bool:
    """Whether every required parameter is present."""
    shapes = branches(parameters, parameters)
    return any(all(key in args for key in required_keys(shape)) for shape in shapes)


def calls_satisfy_schema(calls: Iterable[ToolCall], tools: Iterable[Any] | None) -> bool:
    """False when a call to a known tool lacks a required parameter."""
    schemas = {tool["name"]: tool["parameters"] for tool in map(as_function, listed_tools(tools))}
    return all(has_required(call.args, schemas.get(call.name, {})) for call in calls)


def _without(schema: Schema, key: str) -> Schema:
    return {name: value for name, value in schema.items() if name != key}


def required_keys(schema: Schema) -> list[str]:
    """The keys that an object must have."""
    required = schema.get("required")
    return required if isinstance(required, list) else []


def _both(first: Schema, second: Schema) -> Schema:
    """One schema that allows at least all that both allow. The second one's keywords win."""
    merged = {**first, **second}
    if "required" in merged:
        merged["required"] = list(dict.fromkeys(required_keys(first) + required_keys(second)))
    ours, theirs = first.get("properties"), second.get("properties")
    if isinstance(ours, dict) and isinstance(theirs, dict):
        shared = {key: {"allOf": [ours[key], theirs[key]]} for key in ours.keys() & theirs.keys()}
        merged["properties"] = {**ours, **theirs, **shared}
    later = [
        {key: first[key]}
        for key in ("$ref", "anyOf", "oneOf", "allOf")
        if first.get(key) and second.get(key)
    ]
    return {**merged, "allOf": [*merged.get("allOf", ()), *later]} if later else merged


def _resolve(reference: str, root: Schema) -> Schema:
    node: Any = root if reference == "#" or reference.startswith("#/") else None
    for step in unquote(reference).split("/")[1:]:
        if isinstance(node, list):
            node = {str(index): item for index, item in enumerate(node)}
        step = step.replace("~1", "/").replace("~0", "~")
        node = node.get(step) if isinstance(node, dict) else None
    return node if isinstance(node, dict) else {}
