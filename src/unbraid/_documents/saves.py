"""The saved form of an index. docs/documents.md describes it."""

import json
from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from unbraid._documents import vectors
from unbraid._documents.table import Entry
from unbraid._errors import UsageError
from unbraid._saves import read_save

VERSION = 1
PROBE = "On Tuesday, the 3 old bridges over the river were closed for repairs."
"""It is part of the format: a change to it makes every save look like another embedder's."""
_SAME_MODEL = 0.97


@dataclass(frozen=True)
class Fingerprint:
    """Tells embedders apart. A name cannot: one model has many, and two files may share one."""

    name: str
    probe: bytes
    """The packed vector of `PROBE`."""

    def matches(self, other: "Fingerprint") -> bool:
        """Whether both are one model, whatever runs it and however its weights are rounded."""
        same_size = len(self.probe) == len(other.probe)
        return same_size and vectors.cosine(self.probe, other.probe) >= _SAME_MODEL


@dataclass(frozen=True)
class Save:
    """Passages, and the embedder that made their vectors. Only an empty save may lack one."""

    embedder: Fingerprint | None
    entries: Sequence[Entry]

    def to_json(self) -> str:
        """The JSON text."""
        embedder = self.embedder
        data = {
            "format": "unbraid-index",
            "version": VERSION,
            "embedder": embedder and {"name": embedder.name, "probe": _encoded(embedder.probe)},
            "passages": [
                {"source": entry.source, "text": entry.text, "vector": _encoded(entry.vector)}
                for entry in self.entries
            ],
        }
        return json.dumps(data, ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str | bytes) -> "Save":
        """Read and check JSON text."""
        data = read_save(text, "index", VERSION)
        try:
            return cls._read(data.get("embedder"), _field(data, "passages", list))
        except ValueError as error:
            raise UsageError(f"The saved index is damaged: {error}") from None

    @classmethod
    def _read(cls, embedder: Any, passages: list[Any]) -> "Save":
        if embedder is None and not passages:
            return cls(None, [])
        fingerprint = Fingerprint(_text(embedder, "name"), _vector(embedder, "probe"))
        entries = [
            Entry(_text(one, "source"), _text(one, "text"), _vector(one, "vector"))
            for one in passages
        ]
        if any(len(entry.vector) != len(fingerprint.probe) for entry in entries):
            raise ValueError("a vector does not have the size of its embedder's.")
        return cls(fingerprint, entries)


def _encoded(vector: bytes) -> str:
    return b64encode(vector).decode()


def _field(record: Any, key: str, kind: type) -> Any:
    if not isinstance(record, dict) or not isinstance(record.get(key), kind):
        raise ValueError(f"{key} is missing or of the wrong type.")
    return record[key]


def _text(record: Any, key: str) -> str:
    """A string field. It is encoded to refuse half of a surrogate pair, which JSON can spell."""
    return str(_field(record, key, str).encode(), "utf-8")


def _vector(record: Any, key: str) -> bytes:
    vector = b64decode(_field(record, key, str), validate=True)
    if not vector or len(vector) % 2 or not vectors.is_valid(vector):
        raise ValueError(f"a {key} is not a vector of unit length.")
    return vector
