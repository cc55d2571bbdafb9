"""Valid schemas of many kinds, each with a value that fits and one that does not."""


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
TREE = {"$defs": {"T": record(kids={"type": "array", "items": {"$ref": "#/$defs/T"}})}}
MANY = {f"key_{n}": WHOLE for n in range(14)}

SCHEMAS = {
    "digits": (TEXT | {"pattern": r"^\d{5}$"}, "00731", "0073１"),
    "open pattern": (TEXT | {"pattern": "^https?://"}, 'http://a/"b"\n', "ftp://a"),
    "alternatives": (TEXT | {"pattern": r"^cat$|dog|\\$"}, "a\\", "cats"),
    "hyphen": (TEXT | {"pattern": r"^[\w-.]+@[+-\d]$"}, "a-b.c@-", "a,b@-"),
    "letters": (TEXT | {"pattern": r"^(?<first>\p{Lu})[\p{L}\s]*$"}, "Éa 畑", "éa"),
    "look-ahead": (TEXT | {"pattern": r"^(?=.*\d)[^\W_]{2,}$"}, "é1", "ab"),
    "back-reference": (TEXT | {"pattern": r"^(a|b)\1$"}, "bb", "ab"),
    "empty repeats": (TEXT | {"pattern": r"^(a*)*b?$"}, "aa", "c"),
    "long limit": (TEXT | {"maxLength": 5000}, "a" * 300, "a" * 5001),
    "lengths": (TEXT | {"minLength": 2, "maxLength": 4}, "🌱\n", "abcde"),
    "date": (TEXT | {"format": "date"}, "2027-01-31", "January 31"),
    "any items": ({"type": "array", "items": True}, [1, "a", None, {"b": [2.5]}], {}),
    "few items": ({"type": "array", "items": WHOLE, "maxItems": 2}, [1, 2], [1, 2, 3]),
    "tuple": ({"prefixItems": [TEXT, WHOLE], "items": False}, ["a", 1], ["a", "b"]),
    "old tuple": ({"items": [TEXT], "additionalItems": WHOLE}, ["a", 1, 2], ["a", "b"]),
    "unique": ({"type": "array", "uniqueItems": True}, [1, 2], [1, 1]),
    "counted": ({"type": "array", "contains": WHOLE, "minContains": 2}, [1, "a", 2], [1, "a"]),
    "sibling": (record(a=WHOLE, b={"$ref": "#/properties/a"}), {"b": 1, "a": 2}, {"a": 1, "b": ""}),
    "beside a reference": (
        {"$defs": {"N": WHOLE}, "$ref": "#/$defs/N", "minimum": 300},
        300,
        299,
    ),
    "anchor": ({"$defs": {"N": WHOLE | {"$anchor": "n"}}, "items": {"$ref": "#n"}}, [1], ["a"]),
    "recursive": (TREE | {"$ref": "#/$defs/T"}, {"kids": [{"kids": []}]}, {"kids": [{}]}),
    "all of": ({"allOf": [record(a=WHOLE), record(b=TEXT)]}, {"b": "", "a": 1}, {"a": 1}),
    "one of": (
        record(a=WHOLE) | {"oneOf": [record(b=TEXT), record(c=TEXT)]},
        {"a": 1, "c": ""},
        {"a": 1},
    ),
    "other keys": (
        record(a=TEXT) | {"additionalProperties": WHOLE},
        {"ab": 1, "a": "", "": 2},
        {"a": 1},
    ),
    "no keys listed": ({"type": "object", "properties": {}}, {"a": 1}, []),
    "many keys": (record(**MANY), dict.fromkeys(reversed(MANY), 1), {"key_0": 1}),
    "dependent": (
        {"properties": {"a": WHOLE}, "dependentRequired": {"a": ["b"]}},
        {"a": 1, "b": 2},
        {"a": 1},
    ),
    "unevaluated": (
        {"allOf": [record(a=WHOLE)], "unevaluatedProperties": False},
        {"a": 1},
        {"a": 1, "b": 2},
    ),
    "named keys": (
        record(é=WHOLE) | {"propertyNames": {"maxLength": 1}},
        {"é": 1, "b": 2},
        {"é": 1, "bb": 2},
    ),
    "huge bound": (WHOLE | {"minimum": 10**310}, 10**310, 1),
    "mixed list": ({"enum": [1, "é", None, [1, {"a": True}]]}, [1, {"a": True}], 12),
    "small range": (WHOLE | {"minimum": 1, "maximum": 5}, 5, 12),
    "fraction": ({"type": "number", "exclusiveMinimum": 0, "maximum": 1}, 1e-30, 1.5),
    "old bound": (WHOLE | {"minimum": 0, "exclusiveMinimum": True}, 10**50, 0),
    "multiple": (WHOLE | {"multipleOf": 7}, -14, 15),
    "whole": (WHOLE, 2, 2.5),
    "nullable": (TEXT | {"nullable": True}, None, 1),
    "not": ({"not": TEXT}, [True], "a"),
}
