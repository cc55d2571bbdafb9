"""Checks a value against a whole JSON Schema, without ever fetching a reference."""

import json
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NoReturn

from unbraid._errors import UsageError
from unbraid._parsing.schemas import Schema
from unbraid._tools.drafts import as_draft7


class _NoFetching(dict[str, Any]):
    """Claims every URI scheme, so that fastjsonschema never falls back on urlopen."""

    def __contains__(self, scheme: object) -> bool:
        return True

    def __missing__(self, scheme: str) -> Callable[[str], NoReturn]:
        def refuse(uri: str) -> NoReturn:
            raise UsageError(f"it refers to {uri!r}, and references are never fetched")

        return refuse

    def __bool__(self) -> bool:
        return True


@lru_cache(maxsize=256)
def _compile(schema: str) -> Callable[[Any], object]:
    # Only pages with tools pay for these imports.
    from fastjsonschema.draft2019 import CodeGeneratorDraft2019
    from fastjsonschema.ref_resolver import RefResolver

    untyped: Any = CodeGeneratorDraft2019

    class Generator(untyped):  # type: ignore[misc]
        def generate_contains(self) -> None:
            """Count the items that match, which draft 7 has no way to say."""
            schema, variable = self._definition, self._variable
            least, most = schema.get("minContains", 1), schema.get("maxContains")
            self.create_variable_is_list()
            with self.l("if {variable}_is_list:"):
                self.l("{variable}_count = 0")
                with self.l("for {variable}_each in {variable}:"):
                    with self.l("try:"):
                        self.generate_func_code_block(
                            schema["contains"], f"{variable}_each", self._variable_name, True
                        )
                        self.l("{variable}_count += 1")
                    self.l("except JsonSchemaValueException: pass")
                upper = "" if most is None else f" <= {int(most)}"
                with self.l(f"if not {int(least)} <= {{variable}}_count{upper}:"):
                    self.exc("{name} has too few or too many matching items", rule="contains")

    definition = as_draft7(json.loads(schema))
    resolver = RefResolver.from_schema(definition, handlers=_NoFetching(), store={})
    generator = Generator(definition, resolver=resolver, use_default=False)
    names = generator.global_state
    exec(generator.func_code, names)  # As fastjsonschema.compile does, which takes no subclass.
    validate: Callable[[Any], object] = names[resolver.get_scope_name()]
    return validate


class Check:
    """A compiled schema."""

    def __init__(self, schema: Schema) -> None:
        try:
            self._validate = _compile(json.dumps(schema))
        except Exception as error:  # fastjsonschema trips over a wrong schema in many ways.
            raise UsageError(f"the JSON Schema cannot be used: {error}") from error

    def problem(self, value: Any, name: str = "value") -> str:
        """What is wrong with the value, if anything."""
        try:
            self._validate(value)
        except ValueError as error:
            return name + str(error).removeprefix("data")
        except (ArithmeticError, RecursionError) as error:
            return f"{name} cannot be checked ({error})"
        return ""
