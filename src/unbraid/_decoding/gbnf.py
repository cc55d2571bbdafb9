"""GBNF, llama.cpp's language for grammars, and what llama.cpp can take of it."""

import re
from collections import deque
from dataclasses import dataclass
from functools import lru_cache

from unbraid._decoding.constraints import (
    ANY_CHARACTER,
    Character,
    Choice,
    Constraint,
    Derived,
    Repeat,
    Sequence,
    Text,
    choice,
    sequence,
)
from unbraid._decoding.matching import State

_MAX_EXPANSIONS = 120
"""How many `Derived` constraints a grammar spells out. Any further one allows every text.

That is safe, because the decoder matches each token against the exact constraint.
"""
_MAX_REPEATS = 64
"""llama.cpp makes a rule for each repetition, and ignores a whole grammar that has too many."""

_ESCAPE = r"\\x[0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8}|\\."
_TOKEN = re.compile(
    r'#.*|[\w-]+\s*::=|[\w-]+|"(?:\\.|[^"\\])*"|\[(?:\\.|[^\]\\])*\]|\{[\d\s,]*\}|\S'
)
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}
_REPEATS = {"*": (0, None), "+": (1, None), "?": (0, 1)}


@dataclass(frozen=True, eq=False)
class Grammar(Derived):
    """A rule of a grammar that the caller wrote."""

    text: str
    rule: str = "root"

    def expand(self) -> Constraint:
        """The rule's body. A `ValueError` says why it cannot be read."""
        if self.rule not in (rules := _read(self.text)):
            raise ValueError(f"the grammar has no rule {self.rule!r}")
        return rules[self.rule]


def to_gbnf(constraint: Constraint) -> str | None:
    """A grammar that allows at least these texts, and exactly these next characters.

    None if the next text is free, since under a grammar the model could not end its turn there.
    """
    if isinstance(constraint, Grammar):
        return constraint.text
    if State.of(constraint).is_free:
        return None
    names, pending = {constraint: "root"}, deque([constraint])

    def name(part: Constraint) -> str:
        if isinstance(part, Text):
            return f'"{_escaped(part.text)}"'
        if part not in names:
            names[part] = f"r{len(names)}"
            pending.append(part)
        return names[part]

    rules, expansions = [], 0
    while pending:  # Breadth first, so that what comes soonest is spelled out.
        match part := pending.popleft():
            case Text():
                body = name(part)
            case Character(ranges, negated) if ranges:
                spans = (f"{_escaped(low)}-{_escaped(high)}" for low, high in ranges)
                body = f"[{'^' * negated}{''.join(spans)}]"
            case Character():
                body = "."
            case Sequence(items):
                body = " ".join(map(name, items)) or '""'
            case Choice(options) if options:
                body = " | ".join(map(name, options))
            case Repeat(_, _, 0):
                body = '""'
            case Repeat(item, least, most):
                limit = most if most and most <= _MAX_REPEATS else ""
                body = f"{name(item)}{{{min(least, _MAX_REPEATS)},{limit}}}"
            case Derived() if expansions < _MAX_EXPANSIONS:
                expansions += 1
                body = name(part.expand())
            case _:
                body = ".*"
        rules.append(f"{names[part]} ::= {body}\n")
    return "".join(rules)


def with_fixed_root(grammar: str, text: str) -> str:
    """The grammar, with a new root that allows only this text.

    Some servers silently ignore a grammar that they cannot read. If a server writes the text under
    this one, it has read the caller's rules.
    """
    renamed = re.sub(r"(?<![\w-])root(?![\w-])", "callers-root", grammar)
    return f'{renamed}\nunused-start ::= callers-root\nroot ::= "{_escaped(text)}"'


def _escaped(text: str) -> str:
    return re.sub(r"[^0-9A-Za-z_ <>/:,={}]", lambda found: f"\\U{ord(found[0]):08x}", text)


def _unescaped(text: str) -> str:
    def character(found: re.Match[str]) -> str:
        code = found[0][1:]
        return chr(int(code[1:], 16)) if code[1:] else _CONTROLS.get(code, code)

    return re.sub(_ESCAPE, character, text)


@lru_cache(maxsize=16)
def _read(text: str) -> dict[str, Constraint]:
    """The rules of a grammar. Rules that name a token by its number cannot be read."""
    tokens = deque(token for token in _TOKEN.findall(text) if not token.startswith("#"))

    def alternatives() -> Constraint:
        options: list[list[Constraint]] = [[]]
        while tokens and tokens[0] != ")" and not tokens[0].endswith("::="):
            token, items = tokens.popleft(), options[-1]
            if token == "|":
                options.append([])
            elif items and token in _REPEATS:
                items.append(Repeat(items.pop(), *_REPEATS[token]))
            elif items and token.endswith("}"):
                counts = [int(one) if one.strip() else None for one in token[1:-1].split(",")]
                items.append(Repeat(items.pop(), counts[0] or 0, counts[-1]))
            else:
                items.append(atom(token))
        return choice(*(sequence(*items) for items in options))

    def atom(token: str) -> Constraint:
        if token == "(":
            group = alternatives()
            if tokens and tokens.popleft() == ")":
                return group
        elif token == ".":
            return ANY_CHARACTER
        elif re.fullmatch(r"[\w-]+", token):
            return Grammar(text, token)
        elif token[1:] and token[0] == '"':
            return Text(_unescaped(token[1:-1]))
        elif token[1:] and token[0] == "[":
            negated = token[1] == "^"
            spans = re.findall(f"({_ESCAPE}|.)(?:-({_ESCAPE}|.))?", token[1 + negated : -1])
            ranges = ((_unescaped(low), _unescaped(high or low)) for low, high in spans)
            return Character(tuple(ranges), negated)
        raise ValueError(f"the grammar cannot be read at {token!r}")

    rules = {}
    while tokens:
        head = tokens.popleft()
        if not head.endswith("::="):
            raise ValueError(f"the grammar cannot be read at {head!r}")
        rules[head.removesuffix("::=").strip()] = alternatives()
    return rules
