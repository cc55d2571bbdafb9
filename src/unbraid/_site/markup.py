"""Adds unbraid's scripts, and a charset where there is none, to the start of a page."""

import codecs
import re
from contextlib import suppress
from html.parser import HTMLParser
from typing import Any

from selectolax.lexbor import LexborHTMLParser

from unbraid._site.cache import digest

_STATUS = '<script src="{}unbraid/status.js"></script>'
_ADDED_STATUS = re.compile(rb'<script src="((?:\.\./)*)unbraid/status\.js"></script>')
_CHARSET = 'meta[charset], meta[http-equiv="content-type" i]'


class _Ended(Exception):
    """The parser has left the prologue."""


class _Prologue(HTMLParser):
    """Reads what must stay first: comments, the doctype, `<html>`, `<head>` and a charset.

    Lexbor does not say where in the source an element is, and this parser does.
    """

    def __init__(self, page: bytes) -> None:
        super().__init__()
        self.opens_document = False
        body = page.removeprefix(codecs.BOM_UTF8)
        # Latin-1 has one character for each byte, so a position in the text is one in the bytes.
        # The parser raises on a malformed `<![`, so a tag of the same length takes its place.
        with suppress(_Ended):
            self.feed(body.decode("latin-1").replace("<![", "<b "))
        line, column = self.getpos()
        self.end = len(page) - len(body.split(b"\n", line - 1)[-1]) + column

    def handle_decl(self, decl: str) -> None:
        self.opens_document = True

    def handle_starttag(self, tag: str, attrs: list[tuple[str, Any]]) -> None:
        self.opens_document |= tag in ("html", "head", "meta", "title", "body")
        if tag not in ("html", "head") and not (tag == "meta" and "charset" in str(attrs).lower()):
            raise _Ended

    handle_startendtag = handle_starttag

    def handle_endtag(self, tag: str) -> None:
        raise _Ended

    def handle_data(self, data: str) -> None:
        if data.strip(" \t\n\r\f"):
            raise _Ended


def _ascii_based(page: bytes) -> bytes:
    """The page in an encoding to which ASCII tags can be added. Only UTF-16 has to be changed."""
    is_utf16 = page.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return page.decode("utf-16", "replace").encode("utf-8-sig") if is_utf16 else page


def is_page(html: bytes) -> bool:
    """Whether this is a whole page, and not a fragment that a page fetches."""
    html = _ascii_based(html)
    return _Prologue(html).opens_document or bool(
        LexborHTMLParser(html).css_first('script[src*="pyscript"]')
    )


def prepared(name: str, page: bytes) -> bytes:
    """The page at this address, with the script that shows progress and errors."""
    page = _ascii_based(page)
    added = _STATUS.format("../" * name.count("/")) + "\n"
    is_utf8 = page.decode(errors="replace").encode() == page
    if is_utf8 and not LexborHTMLParser(page).css_first(_CHARSET):
        added = '<meta charset="utf-8">\n' + added
    at = _Prologue(page).end
    return page[:at] + added.encode() + page[at:]


def with_registration(page: bytes) -> tuple[bytes, str]:
    """A prepared page that also starts the service worker, and the stamp that it is known by.

    The stamp is a hash in the script's tag. The worker goes by it if a host adds to the page.
    Anything but a prepared page is returned as it is, with no stamp.
    """
    stamp = digest(page)
    script = rf'\g<0>\n<script src="\1unbraid/register.js" data-unbraid-stamp="{stamp}"></script>'
    page, count = _ADDED_STATUS.subn(script.encode(), page, count=1)
    return page, stamp if count else ""
