"""Writes WebAssembly text from Python.

A `Value` is an expression, which is evaluated wherever it is used. `Function.let` evaluates one
once. Engines emit instructions in about the order written, so that order decides how many
registers a loop needs.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeAlias

Operand: TypeAlias = "Value | float"
_VECTOR_CONSTANT = re.compile(r"\$const/[^\s)]+")


@dataclass(frozen=True)
class Value:
    """An expression. A vector's type is its shape, such as f32x4. Integers are unsigned."""

    text: str
    type: str

    def view(self, shape: str) -> "Value":
        """The same 128 bits in other lanes."""
        return Value(self.text, shape)

    def apply(self, name: str, *others: Operand) -> "Value":
        """An instruction whose operands and result all have this value's type."""
        bitwise = is_vector(self.type) and name in ("and", "or", "andnot")
        operands = (typed(other, self.type) for other in others)
        return op(f"{'v128' if bitwise else self.type}.{name}", self, *operands).view(self.type)

    def compare(self, name: str, other: Operand) -> "Value":
        """A truth value, or for a vector a mask."""
        result = self.apply(name, other)
        return result if is_vector(self.type) else result.view("i32")

    def shift(self, name: str, count: "Value | int") -> "Value":
        """Shift by a number of bits."""
        return self.apply(name, typed(count, "i32" if is_vector(self.type) else self.type))

    def eq(self, other: Operand) -> "Value":
        return self.compare("eq", other)

    def ne(self, other: Operand) -> "Value":
        return self.compare("ne", other)

    def __lt__(self, other: Operand) -> "Value":
        return self.compare("lt" if self.type[0] == "f" else "lt_u", other)

    def __ge__(self, other: Operand) -> "Value":
        return self.compare("ge" if self.type[0] == "f" else "ge_u", other)

    def __add__(self, other: Operand) -> "Value":
        return self.apply("add", other)

    def __sub__(self, other: Operand) -> "Value":
        return self.apply("sub", other)

    def __mul__(self, other: Operand) -> "Value":
        return self.apply("mul", other)

    def __truediv__(self, other: Operand) -> "Value":
        return self.apply("div", other)

    def __floordiv__(self, other: Operand) -> "Value":
        return self.apply("div_u", other)

    def __mod__(self, other: Operand) -> "Value":
        return self.apply("rem_u", other)

    def __and__(self, other: Operand) -> "Value":
        return self.apply("and", other)

    def __or__(self, other: Operand) -> "Value":
        return self.apply("or", other)

    def __lshift__(self, count: int) -> "Value":
        return self.shift("shl", count) if count else self

    def __rshift__(self, count: int) -> "Value":
        return self.shift("shr_u", count) if count else self

    def __bool__(self) -> bool:
        raise TypeError("A Value is known only when the kernel runs. Use Function.when.")


def is_vector(type: str) -> bool:
    """Whether a type is one of the shapes of v128."""
    return "x" in type


def typed(operand: Operand, type: str) -> Value:
    """A Python number as a constant of this type, in every lane. A value stays as it is."""
    if isinstance(operand, Value):
        return operand
    if is_vector(type):
        return vector(type, *[operand] * int(type.partition("x")[2]))
    return Value(f"({type}.const {operand})", type)


def vector(shape: str, *lanes: float) -> Value:
    """A constant. V8 would rebuild it inside a loop, so a function sets a local to it on entry."""
    return Value(f"(local.get $const/{shape}/{'/'.join(map(str, lanes))})", shape)


def op(instruction: str, *operands: Value) -> Value:
    """Any instruction, with its immediates. The result has the type that its name starts with."""
    text = " ".join((instruction, *(operand.text for operand in operands)))
    return Value(f"({text})", instruction.partition(".")[0])


def load(type: str, address: Value, offset: int = 0, how: str = "load") -> Value:
    """Read memory. `how` names a narrower load, such as load32_splat."""
    return op(f"{_storage(type)}.{how} {_place(address, offset)}").view(type)


def _place(address: Value, offset: int) -> str:
    # V8 checks every 64-bit address against a limit that depends on the offset. With the offset
    # in the address, the limit stays in one register, and a tile runs a tenth faster.
    if address.type == "i64" and offset:
        return (address + offset).text
    return f"offset={offset} {address.text}"


def select(condition: Value, chosen: Value, otherwise: Operand) -> Value:
    """One of two values. Both are evaluated."""
    return op("select", chosen, typed(otherwise, chosen.type), condition).view(chosen.type)


def minimum(first: Value, second: Operand) -> Value:
    """The smaller of two scalars."""
    return select(first < second, first, second)


def ceil_divide(value: Value, divisor: Operand) -> Value:
    """The quotient, rounded up."""
    return (value + divisor - 1) // divisor


def every(first: Value, *others: Value) -> Value:
    """Whether all conditions hold. All are evaluated."""
    return first & every(*others) if others else first


def _storage(type: str) -> str:
    return "v128" if is_vector(type) else type


class Function:
    """A function that is being written."""

    def __init__(self, name: str, parameters: tuple[str, ...], result: str, word: str) -> None:
        self.name = name
        self.result = result
        self.word = word
        """The type of addresses, sizes and counts: i32 or i64."""
        self.parameters = [Value(f"(local.get {n})", type) for n, type in enumerate(parameters)]
        self._locals: list[str] = []
        self._body: list[str] = []

    def do(self, statement: Value) -> None:
        """Run an instruction that has no result."""
        self._body.append(statement.text)

    def let(self, value: Operand) -> Value:
        """A new variable. A Python number becomes a word."""
        value = typed(value, self.word)
        variable = Value(f"(local.get {len(self.parameters) + len(self._locals)})", value.type)
        self._locals.append(_storage(value.type))
        self.set(variable, value)
        return variable

    def set(self, variable: Value, value: Operand) -> None:
        """Assign to a variable or a parameter."""
        target = variable.text.removeprefix("(local.get ").removesuffix(")")
        self.do(op(f"local.set {target}", typed(value, variable.type)))

    def store(self, address: Value, value: Value, offset: int = 0) -> None:
        """Write memory."""
        self.do(op(f"{_storage(value.type)}.store {_place(address, offset)}", value))

    def call(self, name: str, *arguments: Operand, result: str = "") -> Value:
        """The call of a generated function or of one of llama.cpp's. The linker finds it."""
        return op(f"call <{name}>", *(typed(one, self.word) for one in arguments)).view(result)

    def leave(self, *result: Operand) -> None:
        """Return."""
        self.do(op("return", *(typed(one, self.result) for one in result)))

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        """Run the block if the condition holds."""
        self._body.append(f"(if {condition.text} (then")
        yield
        self._body.append("))")

    @contextmanager
    def repeat(self, condition: Value) -> Iterator[None]:
        """Run the block for as long as the condition holds."""
        with self.when(condition):
            self._body.append("(loop")
            yield
            self._body.append(f"(br_if 0 {condition.text}))")

    @contextmanager
    def count(self, start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Value]:
        """Run the block for each number of a range."""
        index, stop = self.let(start), self.let(stop)
        with self.repeat(index < stop):
            yield index
            self.set(index, index + step)

    def text(self) -> str:
        """The function as WebAssembly text, with the names of its callees still in <brackets>."""
        body = "\n".join(self._body)
        constants = list(dict.fromkeys(_VECTOR_CONSTANT.findall(body)))
        return "\n".join(
            (
                f"(func (param {' '.join(_storage(one.type) for one in self.parameters)})",
                f"(result {self.result}) (local {' '.join(self._locals)})",
                *(f"(local {name} v128)" for name in constants),
                *(
                    f"(local.set {name} (v128.const {' '.join(name.split('/')[1:])}))"
                    for name in constants
                ),
                f"{body})",
            )
        )


class Module:
    """The functions for one build of wllama."""

    def __init__(self, word: str, *, relaxed: bool) -> None:
        self.word = word
        self.relaxed = relaxed
        """Relaxed SIMD may be used."""
        self.functions: dict[str, Function] = {}

    def function(self, name: str, *parameters: str, result: str = "") -> Function:
        """Begin a function. One that several callers each write is kept once."""
        self.functions[name] = Function(name, parameters, result, self.word)
        return self.functions[name]

    def routine(self, name: str, words: int) -> Function:
        """Begin a function that takes this many words and returns nothing."""
        return self.function(name, *[self.word] * words)

    def multiply_add(self, first: Value, second: Operand, addend: Operand) -> Value:
        """With relaxed SIMD the processor may fuse the two steps, and so round only once."""
        if self.relaxed:
            return first.apply("relaxed_madd", second, addend)
        return first * second + addend
