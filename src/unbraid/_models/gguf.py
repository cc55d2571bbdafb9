"""Reads the header of a GGUF file: its template, special tokens and shape.

The `gguf` package needs NumPy and a file to map, and a browser has neither.
"""

import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from unbraid._errors import LoadError
from unbraid._models.cache_shape import CacheShape, cache_shape

MAX_HEADER_BYTES = 128 << 20
_SCALARS = dict(enumerate("BbHhIif?")) | {10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_UNKNOWN, _CONTROL = 2, 3
_POOLED = (1, 2, 3)
"""The pooling types that make one vector of a text: mean, first token and last token."""
BITS_PER_WEIGHT = {
    0: 32,
    1: 16,
    2: 4.5,
    3: 5,
    6: 5.5,
    7: 6,
    8: 8.5,
    10: 2.625,
    11: 3.4375,
    12: 4.5,
    13: 5.5,
    14: 6.5625,
    16: 2.0625,
    17: 2.3125,
    18: 3.0625,
    19: 1.5625,
    20: 4.5,
    21: 3.4375,
    22: 2.5625,
    23: 4.25,
    29: 1.75,
    30: 16,
    34: 1.6875,
    35: 2.0625,
    39: 4.25,
}
"""The keys are the numbers of ggml's types. A type that is not here counts as taking no room."""
_LENGTH = struct.Struct("<Q").unpack_from


@dataclass(frozen=True)
class Header:
    """What unbraid needs to know of a model."""

    chat_template: str
    bos_token: str
    eos_token: str
    control_tokens: frozenset[str]
    trained_context: int
    cache: CacheShape
    parts: int
    size: int
    """The bytes that the file must have to hold its tensors."""
    layer_weights: int
    """How many weights its layers have: about the multiplications for each token of a prompt."""
    is_embedder: bool
    is_projector: bool


class _Tensor(NamedTuple):
    name: str
    weights: int
    end: int
    """Where it ends, in bytes from the start of the first tensor."""


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.position = 0

    def numbers(self, code: str, count: int = 1) -> tuple[Any, ...]:
        values = struct.unpack_from(f"<{count}{code}", self.data, self.position)
        self.position += count * struct.calcsize(f"<{code}")
        return values

    def string_starts(self, count: int) -> Iterator[int]:
        """Pass over strings without decoding them: a vocabulary has hundreds of thousands."""
        data, position = self.data, self.position
        for _ in range(count):
            yield position
            position += 8 + _LENGTH(data, position)[0]
        self.position = position

    def string_at(self, start: int) -> str:
        end = start + 8 + _LENGTH(self.data, start)[0]
        if end > len(self.data):
            raise struct.error("a string runs past the end")
        return self.data[start + 8 : end].decode(errors="replace")

    def value(self, kind: int) -> Any:
        if kind == _STRING:
            (start,) = self.string_starts(1)
            return self.string_at(start)
        if kind != _ARRAY:
            return self.numbers(_SCALARS[kind])[0]
        (kind,), (count,) = self.numbers("I"), self.numbers("Q")
        return (
            list(self.string_starts(count))
            if kind == _STRING
            else self.numbers(_SCALARS[kind], count)
        )

    def tensor(self) -> _Tensor:
        name = self.value(_STRING)
        weights = math.prod(self.numbers("Q", *self.numbers("I")))
        (kind,), (start,) = self.numbers("I"), self.numbers("Q")
        return _Tensor(name, weights, start + int(weights * BITS_PER_WEIGHT.get(kind, 0) / 8))


def check_magic(data: bytes, label: str) -> None:
    """Refuse a file that is not a GGUF."""
    if not data.startswith(b"GGUF"):
        raise LoadError(
            f"{label} is not a GGUF file: it starts with {data[:16]!r}. Use the .gguf file itself, "
            "and not a page about it."
        )


def read_header(data: bytes, label: str) -> Header:
    """Read the header from the first bytes of a file."""
    if header := header_if_whole(data, label):
        return header
    raise LoadError(f"{label} is truncated inside its header. Download it again.")


def header_if_whole(data: bytes, label: str) -> Header | None:
    """The header, or None if it goes on past these bytes."""
    check_magic(data, label)
    reader = _Reader(data)
    try:
        _, version = reader.numbers("I", 2)
        if version not in (2, 3):
            raise LoadError(f"{label} is GGUF version {version}; only 2 and 3 can be read.")
        tensor_count, field_count = reader.numbers("Q", 2)
        fields = {
            reader.value(_STRING): reader.value(*reader.numbers("I")) for _ in range(field_count)
        }
        return _header(fields, [reader.tensor() for _ in range(tensor_count)], reader)
    except (struct.error, OverflowError):
        return None
    except (KeyError, IndexError, TypeError, ValueError, ZeroDivisionError) as error:
        raise LoadError(f"{label} has a damaged header. Download it again.") from error


def _header(fields: dict[str, Any], tensors: list[_Tensor], reader: _Reader) -> Header:
    tokens = fields.get("tokenizer.ggml.tokens", [])
    kinds = fields.get("tokenizer.ggml.token_type", ())
    architecture = fields.get("general.architecture")

    def token(name: str) -> str:
        index = fields.get(f"tokenizer.ggml.{name}_token_id", len(tokens))
        return reader.string_at(tokens[index]) if index < len(tokens) else ""

    padding = -reader.position % fields.get("general.alignment", 32)
    special = (
        start for start, kind in zip(tokens, kinds, strict=False) if kind in (_UNKNOWN, _CONTROL)
    )
    return Header(
        chat_template=str(
            fields.get("tokenizer.chat_template.tool_use")
            or fields.get("tokenizer.chat_template", "")
        ),
        bos_token=token("bos"),
        eos_token=token("eos"),
        control_tokens=frozenset(map(reader.string_at, special)),
        trained_context=int(fields.get(f"{architecture}.context_length", 0)),
        cache=cache_shape(fields),
        parts=int(fields.get("split.count", 1)) or 1,
        size=max((reader.position + padding + tensor.end for tensor in tensors), default=0),
        layer_weights=sum(tensor.weights for tensor in tensors if tensor.name.startswith("blk.")),
        is_embedder=fields.get(f"{architecture}.pooling_type") in _POOLED,
        is_projector=architecture == "clip",
    )
