"""Finds passages by their words, with SQLite's full-text search.

SQLite folds accents and English endings. Its own ranking is not used: among a few passages it
gives every word the same weight, and its scores cannot be compared from one query to the next.
"""

import json
import math
import re
import sqlite3
import unicodedata
import weakref
from collections.abc import Iterable, Iterator
from itertools import pairwise

from unbraid._documents.common_words import COMMON_UNSPACED_WORDS, COMMON_WORDS

_TOKENIZER = "porter unicode61 remove_diacritics 2 categories 'L* N* M*'"
# Thai and Lao, Tibetan, Myanmar, Khmer, kana, Han and Hangul.
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u0f40-\u0fbc\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3041-\u30ff"
    "\u3400-\u9fff\uac00-\ud7a3\U00020000-\U000323af]+)"
)
_COMMON_UNSPACED = re.compile("|".join(COMMON_UNSPACED_WORDS))
_CHARACTER_WEIGHT = 0.25


class Words:
    """The words of numbered passages."""

    def __init__(self) -> None:
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.execute(
            f'CREATE VIRTUAL TABLE words USING fts5(text, tokenize="{_TOKENIZER}")'
        )
        self._count = 0

    def add(self, texts: dict[int, str]) -> None:
        """Take in passages."""
        rows = [(number, _spaced(text)) for number, text in texts.items()]
        with self._database:
            self._database.executemany("INSERT INTO words (rowid, text) VALUES (?, ?)", rows)
        self._count += len(rows)

    def remove(self, numbers: Iterable[int]) -> None:
        """Forget passages."""
        rows = [(number,) for number in numbers]
        with self._database:
            self._database.executemany("DELETE FROM words WHERE rowid = ?", rows)
        self._count -= len(rows)

    def shares(self, query: str) -> dict[int, float]:
        """How much of the query each passage holds, up to 1. A rare word counts for more."""
        found = [(weight, self._holding(term)) for term, weight in _terms(query).items()]
        weights = [weight * self._rarity(len(numbers)) for weight, numbers in found]
        total = sum(weights)
        shares: dict[int, float] = {}
        for weight, (_, numbers) in zip(weights, found, strict=True):
            share = weight / total
            for number in numbers:
                shares[number] = shares.get(number, 0) + share
        return shares

    def _holding(self, term: str) -> list[int]:
        """The passages with these words in a row. They come as one value, which is quicker."""
        select = "SELECT json_group_array(rowid) FROM words WHERE words MATCH ?"
        (numbers,) = self._database.execute(select, [f'"{term}"']).fetchone()
        return list(json.loads(numbers))

    def _rarity(self, holders: int) -> float:
        """BM25's inverse document frequency. A word that no passage has counts as if one had it."""
        holders = max(holders, 1)
        return math.log(1 + (self._count - holders + 0.5) / (holders + 0.5))


def _spaced(text: str) -> str:
    """Where a script has no spaces, each character becomes a word."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return _UNSPACED.sub(lambda run: f" {' '.join(run[0])} ", folded)


def _terms(query: str) -> dict[str, float]:
    """What to look for, with its weight. A term has only letters, digits, marks and spaces.

    Common words are left out. A query that has no others is looked for as a whole.
    """
    terms: dict[str, float] = {}
    for index, run in enumerate(_UNSPACED.split(unicodedata.normalize("NFKC", query))):
        if index % 2:
            for piece in _COMMON_UNSPACED.split("".join(_words_in(run))):
                terms |= dict.fromkeys(piece, _CHARACTER_WEIGHT)
                terms |= dict.fromkeys(map(" ".join, pairwise(piece)), 1)
        else:
            terms |= dict.fromkeys(_telling_words(run), 1)
    return terms or {" ".join(_words_in(_spaced(query))): 1}


def _telling_words(text: str) -> Iterator[str]:
    """The words that are not common, or are written as names, as in "the IT desk" and "in May"."""
    capitals_tell = not (text.isupper() or text.istitle())
    for before, written in pairwise([".", *text.split()]):
        words = _words_in(written.casefold())
        is_name = written.isupper() or (written.istitle() and before[-1].isalpha())
        keeps_all = capitals_tell and is_name and len(written) > 1
        telling = [word for word in words if keeps_all or word not in COMMON_WORDS]
        yield from telling
        if telling and len(words) > 1:  # A code, an address or a version also counts as a whole.
            yield " ".join(words)


def _words_in(text: str) -> list[str]:
    return "".join(c if unicodedata.category(c)[0] in "LNM" else " " for c in text).split()
