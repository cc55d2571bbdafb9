"""Arithmetic as people and models write it. The text is parsed, and never run as code."""

import ast
import math
import operator
import re
from collections.abc import Callable
from typing import Any

_MAX_CHARS = 500
_MAX_BITS = 10_000
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in ("sqrt", "sin", "cos", "tan", "log", "log10", "exp")},
    "ln": math.log,
    "abs": abs,
    "round": round,
}
_NUMBER = r"(?:\d+\.?\d*|\.\d+)"
# Each is replaced in turn, and what is left is a Python expression.
_SPELLINGS: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"^(what is|what's|calculate)\b|[$€£¥]|\bmath\.|[=?\s]+$", ""),
    # Thousands are set off by commas, spaces or apostrophes.
    (
        r"(?<![\d.,])[1-9]\d{0,2}([, '’]\d{3})+(?![\d,])",
        lambda found: re.sub(r"\D", "", found[0]),
    ),
    (r"(?<![\d.])0+(?=\d)", ""),  # Python refuses leading zeros.
    (r"\bper ?cent\b", "%"),
    (rf"({_NUMBER}\s*%) off\b", r"(100% - \1) *"),
    (r"\b(the )?square root of\b", "√"),
    (r"\^|\bto the power of\b", "**"),
    (r"[×·⋅]|(?<![a-z])x(?![a-z])|\b(times|multiplied by|of)\b", "*"),
    (r"÷|\b(divided by|over)\b", "/"),
    (r"\bplus\b", "+"),
    (r"[−–]|\bminus\b", "-"),
    (r"²|\bsquared\b", "**2"),
    (r"³|\bcubed\b", "**3"),
    ("π", "pi"),
    (rf"√\s*({_NUMBER})", r"sqrt(\1)"),
    ("√", "sqrt"),
    # A % is a percentage, unless an operand follows it. Then it is the remainder.
    (rf"({_NUMBER})\s*%(?!\s*[\w(.]| -\d)", r"percent(\1)"),
    (r"\bmod\b", "%"),
    (r"(\b\d+|\))\s*(?=\(|pi\b|sqrt\b)", r"\1*"),  # 2(3 + 4) and 2pi are products.
]
_HELP = f"Only numbers, + - * / ^ %, brackets and {', '.join(_FUNCTIONS)} are allowed."


def calculate(expression: str) -> str:
    """Work out an arithmetic expression, such as 12 * (3 + 4)."""
    if len(expression) > _MAX_CHARS:
        raise ValueError(f"The expression is longer than {_MAX_CHARS} characters.")
    text = " ".join(expression.lower().split())
    for pattern, replacement in _SPELLINGS:
        text = re.sub(pattern, replacement, text)
    if re.search(r"\d,\d", text):
        raise ValueError("A comma may only separate thousands. Write decimals with a point.")
    try:
        value = _value(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, RecursionError):
        raise ValueError(f"This is not arithmetic. {_HELP}") from None
    except ZeroDivisionError:
        raise ValueError("Nothing can be divided by zero.") from None
    except OverflowError:
        raise ValueError("The result is too large.") from None
    except ValueError:
        raise ValueError("The result is not a real number.") from None
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _value(node: ast.expr) -> Any:
    value = _unchecked_value(node)
    if isinstance(value, complex):
        raise ValueError
    if value.bit_length() > _MAX_BITS if isinstance(value, int) else not math.isfinite(value):
        raise OverflowError
    return value


def _unchecked_value(node: ast.expr) -> Any:
    match node:
        case ast.Constant(int() | float() as number):
            return number
        case ast.Name("pi" | "e" as name):
            return getattr(math, name)
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_value(operand))
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            first, second = _value(left), _value(right)
            if isinstance(op, ast.Pow) and abs(second) * math.log2(abs(first) or 1) > _MAX_BITS:
                raise OverflowError
            if isinstance(op, ast.Add | ast.Sub) and _is_percent(right) and not _is_percent(left):
                second *= first  # As on a pocket calculator, 80 + 15% is 92.
            return _OPERATORS[type(op)](first, second)
        case ast.Call(ast.Name("percent"), [argument], []):
            return _value(argument) / 100
        case ast.Call(ast.Name(name), [argument], []) if name in _FUNCTIONS:
            return _FUNCTIONS[name](_value(argument))
    raise SyntaxError


def _is_percent(node: ast.expr) -> bool:
    match node:
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return _is_percent(left) and _is_percent(right)
        case ast.Call(ast.Name("percent")):
            return True
    return False
