"""Runs an untrusted template: no Python objects, and bounded work and memory.

Jinja2's sandbox keeps Python objects out of reach but bounds nothing. So only listed filters and
methods exist, and every expression that can loop or grow a value passes through a `Budget`.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from functools import lru_cache, wraps
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment
from jinja2.utils import Namespace

from unbraid._errors import TemplateError
from unbraid._templates.budget import Budget
from unbraid._templates.metering import metered

MAX_TEMPLATE_CHARS = 256_000
_MAX_INDENT = 16

# These do not look inside the values that they are given.
_SHALLOW_FILTERS = """count d default first items last length list map reject rejectattr reverse
select selectattr""".split()  # noqa: SIM905
_DEEP_FILTERS = """abs capitalize dictsort e escape float format groupby indent int join lower max
min replace safe sort string title trim truncate unique upper wordcount batch center filesizeformat
forceescape pprint round slice striptags sum urlencode wordwrap xmlattr""".split()  # noqa: SIM905
_COMPARING_TESTS = "== != < <= > >= eq equalto ge greaterthan gt in le lessthan lt ne lower upper"
_REMAINDER_TESTS = "divisibleby even odd"
"""These use `%`, which formats a string."""
_STRING_METHODS = """capitalize casefold count endswith find format index isalnum isalpha isascii
isdecimal isdigit islower isnumeric isspace istitle isupper join lower lstrip partition removeprefix
removesuffix replace rfind rpartition rsplit rstrip split splitlines startswith strip swapcase title
upper"""
_METHODS = frozenset(
    f"{_STRING_METHODS} append copy extend insert pop remove reverse get items keys setdefault "
    "update values".split()
)

_budget: ContextVar[Budget] = ContextVar("budget")


def _step(value: Any) -> Any:
    return _budget.get().step(value)


def _weighed(value: Any) -> Any:
    budget = _budget.get()
    budget.weigh(value)
    budget.step()
    return value


def _searched(value: Any) -> Any:
    return value if type(value) is dict else _weighed(value)


def _spend(work: int) -> bool:
    _budget.get().spend(work)
    return True


def _printable(value: Any) -> Any:
    return value if type(value) is str else _step(str(_weighed(value)))


def _each(values: Iterable[Any]) -> Iterator[Any]:
    step = _budget.get().step
    for value in values:
        step()
        yield value


def _concat(pieces: Iterable[Any]) -> str:
    budget, kept, size = _budget.get(), [], 0
    for piece in pieces:
        kept.append(_printable(piece))
        size += len(kept[-1]) + 1
        budget.check(size)
    return str(budget.step("".join(kept)))


def _assign(owner: Any, key: str, value: Any) -> None:
    """`{% set owner.key = value %}`, which llama.cpp also allows on a mapping."""
    if not isinstance(owner, Namespace | dict):
        raise TypeError("only a namespace or a mapping has attributes to set")
    owner[key] = value


_METERS = (_assign, _each, _weighed, _searched, _concat, _step, _spend)
"""The filters that metering.py puts into a template's syntax tree, by these names."""


def _bounded(name: str, function: Callable[..., Any], deep: bool) -> Callable[..., Any]:
    skip = int(hasattr(function, "jinja_pass_arg"))

    @wraps(function)
    def bounded(*args: Any, **keywords: Any) -> Any:
        budget = _budget.get()  # While compiling there is none, so Jinja2 does not fold the call.
        if deep:
            subject, *rest = args[skip:]
            subject = list(subject) if isinstance(subject, Iterator) else subject
            named = sorted(keywords.items(), key=lambda item: item[0] not in ("old", "d"))
            budget.foresee(name, subject, rest + [value for _, value in named])
            args = (*args[:skip], subject, *rest)
        result = function(*args, **keywords)
        return _each(result) if isinstance(result, Iterator) else budget.step(result)

    return bounded


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | str | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """`tojson` as transformers defines it: no HTML escapes, and keys in their order."""
    if type(ensure_ascii) is int and ensure_ascii > 1:  # Jinja2's own takes the indent first.
        ensure_ascii, indent = False, ensure_ascii
    width = len(indent) if isinstance(indent, str) else indent or 0
    if len(str(separators)) > _MAX_INDENT * 2 or width > _MAX_INDENT:
        raise ValueError("tojson was given an indent or separators past their limit")
    encoder = json.JSONEncoder(
        ensure_ascii=ensure_ascii,
        indent=indent,
        separators=separators,
        sort_keys=sort_keys,
        default=lambda item: None if isinstance(item, jinja2.Undefined) else _weighed(list(item)),
    )
    return _concat(encoder.iterencode(value)) if indent is not None else encoder.encode(value)


def _refuse(message: Any) -> NoReturn:
    raise TemplateError(f"The chat template refuses this conversation: {_printable(message):.500}")


class _Namespace(Namespace):
    def __repr__(self) -> str:
        return "<Namespace>"


class _Generation(Extension):
    """`{% generation %}` marks training targets, and changes no text."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


class _Environment(SandboxedEnvironment):
    intercepted_binops = frozenset({"+", "*", "**", "%"})
    concat = staticmethod(_concat)

    def __init__(self) -> None:
        super().__init__(
            trim_blocks=True,
            lstrip_blocks=True,
            optimized=False,
            finalize=_printable,
            extensions=["jinja2.ext.loopcontrols", _Generation],
        )
        tests: dict[str, Any] = self.tests
        stock: dict[str, Any] = self.filters | {
            "tojson": _to_json,
            "from_json": json.loads,
            "fromjson": json.loads,
        }
        deep = [*_DEEP_FILTERS, "tojson", "from_json", "fromjson"]
        self.filters = {
            name: _bounded(name, stock[name], name in deep) for name in _SHALLOW_FILTERS + deep
        }
        self.filters |= {one.__name__: one for one in _METERS}
        for name in _COMPARING_TESTS.split():
            tests[name] = _bounded(name, tests[name], deep=True)
        for name in _REMAINDER_TESTS.split():
            tests[name] = _bounded("%", tests[name], deep=True)
        self.globals = {name: self.globals[name] for name in ("range", "cycler", "joiner")} | {
            "dict": dict,
            "namespace": _Namespace,
            "raise_exception": _refuse,
        }

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        if isinstance(obj, str | int | float | list | tuple | dict | range | type):
            return attr in _METHODS and not isinstance(obj, type)
        return super().is_safe_attribute(obj, attr, value)

    def getattr(self, obj: Any, attribute: str) -> Any:
        if type(obj) is dict and attribute in obj and attribute not in _METHODS:
            return obj[attribute]
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if not isinstance(argument, str | int):  # An error would print it, however large it is.
            _weighed(argument)
        return super().getitem(obj, argument)

    def call(__self, __context: Context, __obj: Any, *args: Any, **kwargs: Any) -> Any:
        budget = _budget.get()
        method = getattr(__obj, "__wrapped__", __obj)
        owner, name = getattr(method, "__self__", None), getattr(method, "__name__", "")
        if isinstance(owner, str) and name == "join" and args:
            args = (list(args[0]),)
            budget.foresee(name, args[0], [owner])
        elif isinstance(owner, str):
            given = [value for key, value in kwargs.items() if not key.startswith("_")]
            budget.foresee(name, owner, [*args, *given])
        elif name in ("changed", "count", "index", "remove"):  # These compare.
            budget.weigh((owner, args))
        result = super().call(__context, __obj, *args, **kwargs)
        if isinstance(owner, list):
            budget.check(len(owner))
        return budget.step(result)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        budget = _budget.get()
        if operator == "*":
            for items, times in ((left, right), (right, left)):
                if isinstance(times, int) and isinstance(items, str | list | tuple):
                    budget.check(len(items) * times)
        elif operator == "**" and isinstance(left, int) and isinstance(right, int):
            budget.check(left.bit_length() * right * 100)
        elif operator == "%":
            budget.foresee(operator, left, [right])
        return budget.step(self.binop_table[operator](left, right))


@lru_cache(maxsize=1)
def _environment() -> _Environment:
    return _Environment()


@lru_cache(maxsize=16)
def compile_template(source: str) -> jinja2.Template:
    """Compile a template, once."""
    if len(source) > MAX_TEMPLATE_CHARS:
        raise TemplateError(
            f"The chat template has {len(source):,} characters; "
            f"the limit is {MAX_TEMPLATE_CHARS:,}."
        )
    environment = _environment()
    try:
        tree = metered(environment.parse(source)).set_environment(environment)
        return environment.from_string(tree)  # type: ignore[arg-type]
    except jinja2.TemplateSyntaxError as error:
        raise TemplateError(
            f"The chat template is not valid Jinja (line {error.lineno}): {error.message} "
            "Pass a working one as chat_template."
        ) from error
    except (RecursionError, SyntaxError, MemoryError, ValueError) as error:
        raise TemplateError(f"The chat template cannot be compiled: {error}") from error


def render(source: str, variables: dict[str, Any], budget: Budget | None = None) -> str:
    """Render a template. It may change `variables`, so pass copies."""
    template = compile_template(source)
    token = _budget.set(budget or Budget(variables))
    try:
        return template.render(variables)
    except TemplateError:
        raise
    except Exception as error:
        raise TemplateError(
            f"The chat template failed on this conversation ({type(error).__name__}: "
            f"{error!s:.500}). Check the messages, or pass another chat_template."
        ) from error
    finally:
        _budget.reset(token)
