"""Links generated functions into a WebAssembly binary, by the names in its name section.

No function of the binary changes its index, so the rest of its code needs no relocation.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import wasmtime

from unbraid._kernels.wat import Function

_CUSTOM, _TYPE, _FUNCTION, _CODE = 0, 1, 3, 10
_FUNCTION_NAMES = 1
_CALL = b"\x10"
_CALLEE = re.compile(r"call <(.+?)>(?=[ )])")
_PREAMBLE = 8
"""The bytes of the magic number and the version."""


class LinkError(Exception):
    """The binary is not what the kernels were written for."""


@dataclass(frozen=True)
class Redirect:
    """The one call of `callee` in `caller` goes to `to` instead."""

    caller: str
    callee: str
    to: str


def _number(value: int) -> bytes:
    """Unsigned LEB128."""
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _number(value >> 7)


def _sized(data: bytes) -> bytes:
    return _number(len(data)) + data


def _vector(items: Sequence[bytes]) -> bytes:
    return _number(len(items)) + b"".join(items)


class _Reader:
    """Reads the values that `_number`, `_sized` and `_vector` write."""

    def __init__(self, data: bytes, position: int = 0) -> None:
        self.data, self.position = data, position

    def number(self) -> int:
        byte = self.data[self.position]
        self.position += 1
        return byte if byte < 128 else byte & 127 | self.number() << 7

    def sized(self) -> bytes:
        size = self.number()
        self.position += size
        return self.data[self.position - size : self.position]

    def signature(self) -> bytes:
        return _number(self.number()) + _sized(self.sized()) + _sized(self.sized())

    def entries(self) -> range:
        return range(self.number())

    def sections(self) -> Iterator[tuple[int, bytes]]:
        while self.position < len(self.data):
            yield self.number(), self.sized()


class _Binary:
    """A module, with the sections that describe its functions taken apart."""

    def __init__(self, data: bytes) -> None:
        self.preamble = data[:_PREAMBLE]
        self.sections = list(_Reader(data, _PREAMBLE).sections())
        types, functions, code = (
            _Reader(dict(self.sections)[n]) for n in (_TYPE, _FUNCTION, _CODE)
        )
        self.signatures = [types.signature() for _ in types.entries()]
        self.types = [functions.number() for _ in functions.entries()]
        self.bodies = [code.sized() for _ in code.entries()]
        self.names: list[tuple[int, bytes]] = []
        for kind, content in self.sections:
            if kind == _CUSTOM and (reader := _Reader(content)).sized() == b"name":
                names = _Reader(dict(reader.sections()).get(_FUNCTION_NAMES, _vector([])))
                self.names = [(names.number(), names.sized()) for _ in names.entries()]

    def index_of(self, name: str) -> int:
        found = [index for index, other in self.names if other == name.encode()]
        if len(found) != 1:
            raise LinkError(f"The binary has {len(found)} functions named {name}; one is needed.")
        return found[0]

    def encode(self) -> bytes:
        names = _vector([_number(index) + _sized(name) for index, name in self.names])
        changed = {
            _TYPE: _vector(self.signatures),
            _FUNCTION: _vector([_number(type) for type in self.types]),
            _CODE: _vector([_sized(body) for body in self.bodies]),
        }
        kept = [(n, changed.get(n, content)) for n, content in self.sections if n != _CUSTOM]
        # The other custom section names a source map, which would no longer be true.
        kept.append((_CUSTOM, _sized(b"name") + _number(_FUNCTION_NAMES) + _sized(names)))
        return self.preamble + b"".join(_number(n) + _sized(content) for n, content in kept)


def link(
    binary: bytes,
    imports: int,
    functions: Iterable[Function],
    replaced: Sequence[str],
    redirects: Sequence[Redirect] = (),
) -> bytes:
    """The binary with these functions added. It imports `imports` functions.

    A function whose name is in `replaced` takes the place of its namesake, which can still be
    called as "stock NAME".
    """
    host, own = _Binary(binary), list(functions)
    taken = {name: host.index_of(name) for name in replaced}
    added = [f"stock {f.name}" if f.name in taken else f.name for f in own]
    indices = {name: index for index, name in enumerate(added, imports + len(host.bodies))}

    def resolve(name: str) -> int:
        return indices[name] if name in indices else host.index_of(name)

    text = _CALLEE.sub(lambda call: f"call {resolve(call[1])}", "\n".join(f.text() for f in own))
    kernels = _Binary(bytes(wasmtime.wat2wasm(f"(module {text})")))
    for function, type, body in zip(own, kernels.types, kernels.bodies, strict=True):
        signature = kernels.signatures[type]
        if signature not in host.signatures:
            host.signatures.append(signature)
        if function.name in taken:
            place = taken[function.name] - imports
            if host.signatures[host.types[place]] != signature:
                raise LinkError(f"{function.name} does not have the signature of its replacement.")
            host.bodies[place], body = body, host.bodies[place]
        host.types.append(host.signatures.index(signature))
        host.bodies.append(body)
    for redirect in redirects:
        place = resolve(redirect.caller) - imports
        old, new = (_CALL + _number(resolve(n)) for n in (redirect.callee, redirect.to))
        if host.bodies[place].count(old) != 1:
            raise LinkError(f"{redirect.caller} does not call {redirect.callee} exactly once.")
        host.bodies[place] = host.bodies[place].replace(old, new)
    host.names += [(index, name.encode()) for name, index in indices.items()]
    return host.encode()
