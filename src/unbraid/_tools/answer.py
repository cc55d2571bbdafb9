"""A structured answer: its schema, and the checked value."""

import json
from collections.abc import Mapping
from typing import Any

from unbraid._errors import UsageError
from unbraid._parsing.decimals import has_decimals, quote_decimals
from unbraid._tools.checks import Check
from unbraid._tools.hints import Shape, Shapes
from unbraid._tools.validators import reason_for


class Answer:
    """Made from a JSON Schema, OpenAI's wrapper around one, or any type that a tool may take."""

    def __init__(self, wanted: Any) -> None:
        shapes = Shapes()
        try:
            if wanted is True:  # The schema that allows anything.
                self._shape = Shape({})
            elif isinstance(wanted, Mapping):
                self._shape = Shape(_unwrapped(wanted))
            else:
                self._shape = shapes.whole(shapes.of(wanted))
            self.schema = self._shape.schema
            self._check = Check(self.schema)
            self._has_decimals = has_decimals(self.schema)
        except UsageError as error:
            raise UsageError(f"The answer's schema is wrong: {error}.") from None

    @classmethod
    def of(cls, wanted: Any) -> "Answer":
        """The `Answer` for a schema or a type. One that is already made is returned as it is."""
        return wanted if isinstance(wanted, Answer) else cls(wanted)

    def decoded(self, text: str) -> Any:
        """The plain value of a JSON text, not yet checked. A decimal is a string of its digits."""
        data = json.loads(text)
        if self._has_decimals:
            return json.loads(quote_decimals(text, self.schema, self.schema))
        return data

    def value(self, text: str) -> Any:
        """The value that the model wrote. A `ValueError` says why it does not fit."""
        try:
            data = self.decoded(text)
            if problem := self._check.problem(data, "answer"):
                raise ValueError(problem)
            return self._shape.convert(data)
        except Exception as error:  # A user's validator may refuse a value with any of them.
            raise ValueError(reason_for(error)) from error


def _unwrapped(wanted: Mapping[str, Any]) -> dict[str, Any]:
    """The schema inside OpenAI's `response_format`, or inside its `json_schema`."""
    if wanted.get("type") == "json_object":
        return {"type": "object"}
    if wanted.get("type") == "json_schema" and isinstance(wanted.get("json_schema"), Mapping):
        wanted = wanted["json_schema"]
    return dict(wanted["schema"] if isinstance(wanted.get("schema"), Mapping) else wanted)
