"""Checks a value against a whole JSON Schema, without ever fetching a reference."""

import json
from collections.abc import Callable
from functools import lru_cache
from itertools import count
from typing import Any, NoReturn

from unbraid._errors import UsageError
from unbraid._parsing.schemas import Schema
from unbraid._tools.drafts import as_draft7
from unbraid._tools.formats import format_problem, is_own_format

_MAX_REASONS = 3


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


def _none_fits(failures: list[Any]) -> Any:
    """One error for the alternatives that came nearest: those that failed deepest in the value."""

    def nearness(error: Any) -> tuple[int, bool]:
        return len(error.path), error.rule != "type"

    best = max(failures, key=nearness)
    reasons = dict.fromkeys(one.message for one in failures if nearness(one) == nearness(best))
    first, *others = list(reasons)[:_MAX_REASONS]
    words = ", or ".join(
        [first, *(one.removeprefix(f"{best.name} ").removeprefix("data.") for one in others)]
    )
    return type(best)(words, name=best.name, rule=best.rule)


@lru_cache(maxsize=256)
def _compile(schema: str) -> Callable[[Any], object]:
    # Only pages with tools pay for these imports.
    from fastjsonschema.draft2019 import CodeGeneratorDraft2019
    from fastjsonschema.ref_resolver import RefResolver

    untyped: Any = CodeGeneratorDraft2019
    formats: list[Schema] = []
    serial = count()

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

        def generate_any_of(self) -> None:
            """Report why each alternative failed, so that a model can correct its value."""
            failures, options = f"failures_{next(serial)}", self._definition["anyOf"]
            self.l("{} = []", failures)
            for index, option in enumerate(options):
                with self.l("if len({}) == {}:", failures, index, optimize=False):
                    with self.l("try:", optimize=False):
                        self.generate_func_code_block(
                            option, self._variable, self._variable_name, True
                        )
                        self.l("pass")
                    self.l("except JsonSchemaValueException as error: {}.append(error)", failures)
            with self.l("if len({}) == {}:", failures, len(options), optimize=False):
                self.l("raise none_fits({})", failures)

        def generate_property_names(self) -> None:
            """Say which key is wrong, and why."""
            key = f"{self._variable}_key"
            name = f"{self._variable_name} has the key {{{key}!r}}, which"
            self.create_variable_is_dict()
            with self.l("for {} in {variable} if {variable}_is_dict else ():", key):
                self.generate_func_code_block(self._definition["propertyNames"], key, name, True)
                self.l("pass")

        def generate_format(self) -> None:
            """Check the formats that become Python values, and say how each is written."""
            if not is_own_format(self._definition):
                super().generate_format()
                return
            formats.append(self._definition)
            with self.l("if isinstance({variable}, str):"):
                self.l("problem = format_problem({variable}, formats[{}])", len(formats) - 1)
                with self.l("if problem:", optimize=False):
                    self.exc("{name} ", append_to_msg="problem", rule="format")

    definition = as_draft7(json.loads(schema))
    resolver = RefResolver.from_schema(definition, handlers=_NoFetching(), store={})
    generator = Generator(definition, resolver=resolver, use_default=False)
    names = generator.global_state
    names |= {"formats": formats, "format_problem": format_problem, "none_fits": _none_fits}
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
