"""Rewrites a JSON Schema of any draft, or of OpenAPI, in the keywords of draft 7.

fastjsonschema knows only those, and silently ignores the others. No part of the schema is moved, so
every reference still leads where it did.
"""

from typing import Any

from unbraid._parsing.schemas import Schema, branches
from unbraid._tools.patterns import python_pattern

_HOLD_SCHEMAS = """additionalItems additionalProperties allOf anyOf contains else if items not oneOf
prefixItems propertyNames then unevaluatedItems unevaluatedProperties""".split()  # noqa: SIM905
_NAME_SCHEMAS = """$defs definitions dependencies dependentSchemas patternProperties
properties""".split()  # noqa: SIM905
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")


def as_draft7(root: Any) -> Any:
    """The schema in draft 7's keywords."""

    def visit(node: Any) -> Any:
        if isinstance(node, list):
            return list(map(visit, node))
        if not isinstance(node, dict):
            return node
        schema = dict(node)
        for key in schema.keys() & _HOLD_SCHEMAS:
            schema[key] = visit(schema[key])
        for key in schema.keys() & _NAME_SCHEMAS:
            schema[key] = {name: visit(member) for name, member in schema[key].items()}
        _rename(schema)
        if further := _further(schema, node, root):
            schema["allOf"] = [*schema.get("allOf", ()), *further]
        return schema

    return visit(root)


def _rename(schema: Schema) -> None:
    if anchor := schema.get("$anchor") or schema.get("$dynamicAnchor"):
        schema.setdefault("$id", f"#{anchor}")
    if isinstance(schema.get("pattern"), str):
        schema["pattern"] = python_pattern(schema["pattern"])
    if patterns := schema.get("patternProperties"):
        schema["patternProperties"] = {python_pattern(key): one for key, one in patterns.items()}
    if "prefixItems" in schema:
        schema["additionalItems"] = schema.get("items", True)
        schema["items"] = schema["prefixItems"]
    if schema.get("nullable") and isinstance(schema.get("type"), str):
        schema["type"] = [schema["type"], "null"]
    for bound, flag in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)


def _further(schema: Schema, original: Schema, root: Schema) -> list[Schema]:
    """The schemas to add under `allOf`, for the keywords that cannot simply be renamed.

    References are among them, since draft 7 ignores every keyword that stands beside one.
    """
    further = [{"$ref": schema.pop(key)} for key in _REFERENCES if key in schema]
    for key in ("dependentRequired", "dependentSchemas"):
        further += [{"dependencies": schema[key]}] if key in schema else []
    if not schema.keys() & {"unevaluatedProperties", "unevaluatedItems"}:
        return further
    # A member counts as evaluated if any alternative or condition names it.
    conditions = [original.get(key, {}) for key in ("if", "then", "else")]
    conditions += original.get("dependentSchemas", {}).values()
    shapes = [shape for one in (original, *conditions) for shape in branches(one, root)]
    said = {key for shape in shapes for key in shape}
    if "unevaluatedProperties" in schema and "additionalProperties" not in said:
        named = {
            key: {name: True for shape in shapes for name in shape.get(key, ())}
            for key in ("properties", "patternProperties")
        }
        further.append({**named, "additionalProperties": schema["unevaluatedProperties"]})
    if "unevaluatedItems" in schema and not said & {"items", "contains"}:
        count = max(len(shape.get("prefixItems", ())) for shape in shapes)
        further.append({"items": [True] * count, "additionalItems": schema["unevaluatedItems"]})
    return further
