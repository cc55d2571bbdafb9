"""Finds the addresses that HTML, CSS, JavaScript, Python and PyScript's configs name."""

import json
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import lru_cache, partial
from itertools import groupby
from pathlib import PurePosixPath
from typing import Any

import tinycss2
import tree_sitter_javascript
import tree_sitter_python
from selectolax.lexbor import LexborHTMLParser, LexborNode
from tree_sitter import Language, Node, Parser, Query, QueryCursor


class Role(Enum):
    """How a file names an address."""

    LINK = auto()
    """The browser loads it or goes to it."""
    CONFIG = auto()
    """It is a config for PyScript."""
    DATA = auto()
    """PyScript copies it for Python to read."""
    REQUEST = auto()
    """A script fetches it."""
    MENTION = auto()
    """It is a string that looks like a file's name, and may be none."""
    BASE = auto()
    """The page's other addresses are relative to it."""
    PACKAGE = auto()
    """It is no address, but a package that the site's Pyodide must have."""
    SERVICE_WORKER = auto()
    """A script registers it as a service worker."""
    UNREADABLE_CONFIG = auto()
    """It is no address, but a config whose addresses could not be read."""


@dataclass(frozen=True)
class Reference:
    """An address as it is written."""

    url: str
    role: Role = Role.LINK


HTML = (".html", ".htm")
_SCRIPTS = ("script", "py-script", "mpy-script")
_LINKS = {"src", "href", "xlink:href", "poster", "background", "service-worker"}
_NEVER_ADDRESSES = {"alt", "aria-label", "class", "download", "id", "name", "placeholder", "title"}
_CALLS = {
    **dict.fromkeys(("fetch", "pyfetch", "open_url", "importScripts"), Role.REQUEST),
    **dict.fromkeys(("Worker", "SharedWorker", "PyWorker"), Role.REQUEST),
    "serviceWorker.register": Role.SERVICE_WORKER,
}
_FILE_NAME = re.compile(r"[^\n<>?#]{0,500}\.\w{1,12}([?#].*)?")
# In a srcset, an address runs to the next space, and its descriptors to the next comma.
_CANDIDATE = re.compile(r"[\s,]*(\S*[^\s,])(?:,|\s[^,]*|$)")
_STRING_TEXT = ("string_fragment", "string_content", "escape_sequence")
_SUBSTITUTIONS = ("interpolation", "template_substitution")
_ESCAPED_PUNCTUATION = re.compile(r"""\\(['"`/\\])""")


@lru_cache(maxsize=1024)
def references_in(name: str, content: bytes, is_config: bool = False) -> list[Reference]:
    """What a file names. Comments name nothing."""
    suffix = PurePosixPath(name).suffix.lower()
    if suffix in (*HTML, ".svg"):
        return list(_in_html(LexborHTMLParser(content, encoding=True).root))
    if suffix == ".css":
        return list(_in_css(tinycss2.parse_stylesheet_bytes(content)[0]))
    text = content.decode("utf-8-sig", "replace")
    return list(_in_config(text) if is_config else _READERS[suffix](text))


def can_name_files(name: str) -> bool:
    """Whether `references_in` reads this kind of file."""
    return PurePosixPath(name).suffix.lower() in (*HTML, ".svg", ".css", *_READERS)


def as_mentions(references: Iterable[Reference]) -> list[Reference]:
    """The addresses as mere mentions, for text that may never be shown as HTML or CSS."""
    return [replace(one, role=Role.MENTION) for one in references if _FILE_NAME.fullmatch(one.url)]


def _in_html(root: LexborNode | None) -> Iterator[Reference]:
    for element in root.css("*") if root else ():
        for name, value in element.attributes.items():
            yield from _in_attribute(element, name, (value or "").strip())
        if element.tag == "style":
            yield from _in_style(element.text())
        elif element.tag in ("py-config", "mpy-config"):
            yield from _in_config(element.text())
        elif element.tag in _SCRIPTS:
            yield from _in_script_element(element)
        elif element.tag == "template":
            yield from _in_html(element.template_fragments()[0])


def _in_attribute(element: LexborNode, name: str, value: str) -> Iterable[Reference]:
    tag = element.tag or ""
    if (name == "config" and tag in _SCRIPTS) or (name == "src" and tag.endswith("py-config")):
        is_address = re.fullmatch(r"[^{=]*\.(json|toml)(\?\S*)?", value)
        return [Reference(value, Role.CONFIG)] if is_address else _in_config(value)
    if name in _LINKS or (tag, name) == ("object", "data"):
        return [Reference(value, Role.BASE if tag == "base" else Role.LINK)]
    if name.endswith("srcset"):
        return map(Reference, _CANDIDATE.findall(value))
    if name == "style":
        return _in_style(value)
    if name == "srcdoc":
        return _in_html(LexborHTMLParser(value).root)
    if name.startswith("on"):
        return _in_javascript(value)
    if (tag, name) == ("meta", "content"):  # A refresh, or an image for previews.
        value = re.sub(r"(?i)^\d+\s*;\s*url=", "", value).strip("'\"")
    return () if name in _NEVER_ADDRESSES else _in_string(value)


def _in_script_element(element: LexborNode) -> Iterable[Reference]:
    kind = (element.attributes.get("type") or "").lower() if element.tag == "script" else "py"
    if kind.startswith(("py", "mpy")):
        return _in_python(element.text())
    if kind in ("", "module") or kind.endswith("script"):
        return _in_javascript(element.text())
    if kind == "importmap" or kind.endswith("json"):
        return _in_data(element.text())
    return _in_string(element.text())


def _in_style(text: str) -> Iterator[Reference]:
    return _in_css(tinycss2.parse_stylesheet(text) + tinycss2.parse_blocks_contents(text))


def _in_css(nodes: list[Any] | None, strings_are_urls: bool = False) -> Iterator[Reference]:
    for node in nodes or ():
        if node.type == "url" or (node.type == "string" and strings_are_urls):
            yield Reference(node.value)
        elif node.type == "function":
            takes_urls = node.lower_name in ("url", "src", "image-set", "-webkit-image-set")
            yield from _in_css(node.arguments, takes_urls)
        elif node.type == "declaration":
            yield from _in_css(node.value)
        elif node.type == "at-rule" and node.lower_at_keyword == "import":
            yield from _in_css(node.prelude, strings_are_urls=True)
        else:
            yield from _in_css(getattr(node, "content", None))


def _in_string(text: str) -> list[Reference]:
    """A string may be a file's name, or hold a piece of HTML or CSS."""
    if "<" in text and "=" in text:
        return as_mentions(_in_html(LexborHTMLParser(text).root))
    if "url(" in text:
        return as_mentions(_in_css(tinycss2.parse_component_value_list(text)))
    return as_mentions([Reference(text)])


def _in_code(language: Language, strings: Query, text: str) -> Iterator[Reference]:
    tree = Parser(language).parse(text.encode())
    for string in QueryCursor(strings).captures(tree.root_node).get("string", []):
        assert string.parent
        is_constant = not any(part.type in _SUBSTITUTIONS for part in string.children)
        callee = _callee_of(string) if is_constant else ""
        role = _CALLS.get(callee) or _CALLS.get(callee.rpartition(".")[2])
        is_import = callee == "import" or string == string.parent.child_by_field_name("source")
        for value in _constant_parts(string):
            if is_import:
                if value.startswith((".", "/")):  # Any other name is an import map's.
                    yield Reference(value)
            elif role:  # An address without an extension may be an API's, and so need no file.
                yield Reference(value, role if _FILE_NAME.fullmatch(value) else Role.MENTION)
            else:
                yield from _in_string(value)


def _constant_parts(string: Node) -> Iterator[str]:
    """The text of a string, split where the code puts a value into it."""
    for is_text, parts in groupby(string.children, lambda part: part.type in _STRING_TEXT):
        if is_text:
            yield _ESCAPED_PUNCTUATION.sub(r"\1", "".join(map(_text_of, parts)))


def _callee_of(string: Node) -> str:
    """The last two names of the function whose first argument this is, as in `window.fetch`."""
    arguments = string.parent
    if not (arguments and arguments.parent) or arguments.named_child(0) != string:
        return ""
    if arguments != arguments.parent.child_by_field_name("arguments"):
        return ""
    function = arguments.parent.child_by_field_name("function")
    name = _text_of(function or arguments.parent.child_by_field_name("constructor"))
    return ".".join(name.replace("?.", ".").split(".")[-2:])


def _text_of(node: Node | None) -> str:
    return node.text.decode() if node and node.text else ""


def _code_reader(grammar: object, string: str) -> Callable[[str], Iterator[Reference]]:
    language = Language(grammar)
    return partial(_in_code, language, Query(language, f"{string} @string"))


_in_javascript = _code_reader(tree_sitter_javascript.language(), "[(string) (template_string)]")
_in_python = _code_reader(tree_sitter_python.language(), "(string)")


def _parsed(text: str) -> Any:
    """The value of JSON or TOML text, or None if it is neither."""
    for parse in (json.loads, tomllib.loads):
        with suppress(ValueError):
            return parse(text)
    return None


def _in_data(text: str) -> Iterator[Reference]:
    pending = [_parsed(text)]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield from _in_string(value)
        elif isinstance(value, dict | list):
            pending += [*value, *value.values()] if isinstance(value, dict) else value


def _in_config(text: str) -> Iterator[Reference]:
    config = _parsed(text)
    if config is None:  # PyScript's own parser is laxer, and may accept it.
        yield Reference(text, Role.UNREADABLE_CONFIG)
    with suppress(AttributeError, TypeError):  # PyScript shows what is wrong with its shape.
        interpreter = config.get("interpreter", "")
        yield Reference(interpreter.strip())
        for package in config.get("packages", []):
            if package.partition("?")[0].endswith(".whl"):
                yield Reference(package, Role.DATA)
            elif interpreter.endswith("pyodide.mjs") and "//" not in interpreter + package:
                yield Reference(package, Role.PACKAGE)
        placeholders: dict[str, str] = {}
        for source, target in config.get("files", {}).items():
            expand = partial(re.sub, r"\{.+?\}", lambda name: placeholders.get(name[0], name[0]))
            if re.fullmatch(r"\{.+\}", source) and source not in placeholders:
                placeholders[source] = expand(target)
            else:
                yield Reference(expand(source), Role.DATA)
        for fetch in config.get("fetch", []):
            folder = fetch.get("from", "")
            for name in fetch.get("files", [""]):
                yield Reference("/".join(filter(None, (folder.rstrip("/"), name))), Role.DATA)
        for modules in config.get("js_modules", {}).values():
            yield from map(Reference, modules)


_READERS: dict[str, Callable[[str], Iterator[Reference]]] = {
    **dict.fromkeys((".js", ".mjs"), _in_javascript),
    ".py": _in_python,
    **dict.fromkeys((".json", ".webmanifest", ".toml"), _in_data),
}
