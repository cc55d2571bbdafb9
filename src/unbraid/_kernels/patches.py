"""Describes one binary in terms of another, so that a wheel need not carry 10 MB for each variant.

A patch is the size of its base and then a list of steps, and web/bridge/engine.js applies it. A
step is `start`, `end`, `size` and then `size` bytes. It stands for `base[start:end]` and those
bytes. Numbers have 32 bits, and are little-endian.
"""

import struct

_WINDOW = 64


def patch(base: bytes, wanted: bytes) -> bytes:
    """The patch that turns `base` into `wanted`."""
    places = {base[at : at + _WINDOW]: at for at in range(0, len(base), _WINDOW)}
    steps, start, end, done, at = [], 0, 0, 0, 0
    while at < len(wanted):
        found = places.get(wanted[at : at + _WINDOW])
        if found is None:
            at += 1
            continue
        steps.append(_step(start, end, wanted[done:at]))
        start, end = found, found + _shared(base, found, wanted, at)
        at = done = at + end - start
    return b"".join([struct.pack("<I", len(base)), *steps, _step(start, end, wanted[done:])])


def _step(start: int, end: int, added: bytes) -> bytes:
    return struct.pack("<3I", start, end, len(added)) + added


def _shared(first: bytes, first_at: int, second: bytes, second_at: int) -> int:
    """How many bytes are the same from these places on."""
    first, second, length = first[first_at:], second[second_at:], 0
    for step in (1 << 16, 1 << 8, 1):
        while len(piece := first[length : length + step]) == step and second.startswith(
            piece, length
        ):
            length += step
    return length
