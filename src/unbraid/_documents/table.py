"""The passages of an index in memory, and their ranking for a query."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from unbraid._documents.vectors import Vectors
from unbraid._documents.words import Words

_MEANING, _WORDS = 0.6, 0.4
"""The most that a passage's meaning, and its exact words, can add to its score."""


@dataclass(frozen=True, slots=True)
class Passage:
    """A piece of a text, as a search found it."""

    text: str
    """The passage, as it stands in the text that was added."""
    source: str
    """What `Index.add` was told that the text came from."""
    score: float
    """How well it fits the query. 1 is for the same meaning and all of the same words."""


@dataclass(frozen=True, slots=True)
class Entry:
    """A passage with its packed vector."""

    source: str
    text: str
    vector: bytes


class Table:
    """Holds entries, each under a number, and searches them. A source has each text only once."""

    def __init__(self) -> None:
        self._entries: dict[int, Entry] = {}
        self._numbers: dict[str, dict[str, int]] = {}
        """The number of each entry, by its source and then by its text."""
        self._new_numbers = count()
        self._vectors, self._words = Vectors(), Words()

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def sources(self) -> list[str]:
        """The sources, in alphabetical order."""
        return sorted(self._numbers)

    def entries(self, source: str) -> list[Entry]:
        """The entries of one source."""
        return [self._entries[number] for number in self._numbers.get(source, {}).values()]

    def find(self, source: str, text: str) -> Entry | None:
        """The entry with this text, if the source has one."""
        number = self._numbers.get(source, {}).get(text)
        return None if number is None else self._entries[number]

    def add(self, entries: Sequence[Entry]) -> None:
        """Add the entries, but for those whose source already has their text."""
        new: dict[int, Entry] = {}
        for entry in entries:
            known = self._numbers.setdefault(entry.source, {})
            if entry.text not in known:
                known[entry.text] = number = next(self._new_numbers)
                new[number] = entry
        self._entries |= new
        self._vectors.add({number: entry.vector for number, entry in new.items()})
        self._words.add({number: entry.text for number, entry in new.items()})

    def remove(self, entries: Sequence[Entry]) -> None:
        """Forget entries that are held."""
        numbers = [self._numbers[entry.source].pop(entry.text) for entry in entries]
        for source in {entry.source for entry in entries if not self._numbers[entry.source]}:
            del self._numbers[source]
        for number in numbers:
            del self._entries[number]
        self._vectors.remove(numbers)
        self._words.remove(numbers)

    def search(self, query: str, vector: bytes, count: int) -> list[Passage]:
        """The best passages first."""
        if not self._entries:
            return []
        scores, weight = self._vectors.cosines(vector), _WORDS / _MEANING
        for number, share in self._words.shares(query).items():
            scores[number] += weight * share
        best = heapq.nlargest(count, scores, key=scores.__getitem__)
        found = ((self._entries[number], _MEANING * scores[number]) for number in best)
        return [Passage(entry.text, entry.source, score) for entry, score in found]
