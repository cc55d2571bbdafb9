"""The backend that acts as a model does: it means to write a script, and obeys constraints."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from os.path import commonprefix

from unbraid._backends.replay import CHARS_PER_TOKEN, Piece, Replay
from unbraid._decoding.constraints import Character, Text
from unbraid._decoding.gbnf import Grammar
from unbraid._decoding.matching import Stack, State
from unbraid._decoding.requests import Request
from unbraid._events import Error, Usage
from unbraid._parsing.calls import make_id
from unbraid._parsing.parser import parse
from unbraid._parsing.writer import Writer
from unbraid._templates.prompt import Prompt

_LOOK = 64
"""The characters before and after a place in the script by which it is recognised."""
_LEAST_BEFORE, _LEAST_AFTER = 3, 4
"""Fewer matching characters than these, before and after a place, are taken for chance."""
_ODD_CHARACTER = "\u00a7"
"""No syntax has this character, so a constraint that allows it is inside a string or prose."""


class Scripted(Replay):
    """Takes the next output for each new prompt, and goes on with it over many requests."""

    def __init__(self, outputs: Iterable[str], context: int) -> None:
        super().__init__(outputs, context)
        self._author: _Author | None = None
        self._unwritten = ""
        """An output that the model was only asked about. It still means it under a new prompt."""

    def _pieces(self, request: Request, size: int) -> Iterator[Piece]:
        if self._author is None or self._author.prompt is not request.prompt:
            output = self._unwritten or self._next_output(request)
            if not isinstance(output, str):
                yield from output
                return
            self._author = _Author(request.prompt, output)
        is_asked = request.prompt.format.tools and request.sampling.get("max_tokens") == 1
        self._unwritten = self._author.output if is_asked and request.logprobs else ""
        room = int(min(self._context - size, request.sampling.get("max_tokens", self._context)))
        try:
            text = "".join(islice(self._author.write(request), room * CHARS_PER_TOKEN))
        except ValueError as error:
            yield Error(f"The request was refused: {error}.", recoverable=True)
            return
        stops = [text.index(stop) for stop in request.stop if stop in text]
        tokens = list(self._cut(text[: min(stops, default=None)]))
        yield from tokens
        if not stops and (self._author.is_stuck or len(text) == room * CHARS_PER_TOKEN):
            yield Usage(size, 0, len(tokens), finish_reason="length")


class _Author:
    """Writes one script. It copies the script where it may, and finds its place again after."""

    def __init__(self, prompt: Prompt, script: str) -> None:
        self.prompt = prompt
        self.output = script
        self.is_stuck = False
        """The script has run out inside a value, so the model would never end it."""
        self._script = script
        self._is_recast = False
        self._text = ""
        """What the latest request would have written, after the reply before it."""
        self._places = [0]
        """The place in the script after each length of that text."""

    def write(self, request: Request) -> Iterator[str]:
        """The characters that answer a request.

        The author is lost when the reply holds text that it did not write, or its next character
        is refused. It then looks for a later place in the script, or else ends the constraint.
        """
        state = State.of(request.constraint) if request.constraint else None
        text = request.written
        kept = len(commonprefix([self._text, text]))
        place, is_lost = self._places[kept], kept < len(text)
        if state and not isinstance(request.constraint, Grammar) and self._recast(text):
            place, is_lost = 0, bool(text)
        if is_lost and self._script.startswith(text):
            place, is_lost = len(text), False
        self._places[kept + 1 :] = [place] * (len(text) - kept)
        self.is_stuck = False
        while not (state is not None and state.must_end):
            char = self._script[place : place + 1]
            if is_lost or (char and state is not None and not state.after(char)):
                found = self._find(text, place, state)
                is_lost, place = found is None and state is not None, found or place
                char = "" if is_lost else self._script[place : place + 1]
            place += len(char)
            if not char and (state is None or state.may_end):
                break
            if not char and state is not None:
                self.is_stuck = not is_lost and text.endswith(self._script[-_LEAST_AFTER:])
                if self.is_stuck or state.is_free:
                    break
                char, is_lost = self._way_out(state), True
            state = state and state.after(char)
            self._text = text = text + char
            self._places.append(place)
            yield char
        self._text = text

    def _recast(self, written: str) -> bool:
        """Rewrite the script's calls as the template writes them. Returns whether it did so.

        This happens once, at the first constraint, which allows only the template's own layout.
        """
        format = self.prompt.format
        if self._is_recast or not format.own_calls:
            return False
        self._is_recast = True
        meant = parse(self._script, replace(format, escaped=""))  # Copied joiners stay.
        if meant.invalid_calls or not meant.tool_calls:
            return False
        writer, syntax = Writer(format.own_calls[0]), format.own_calls[0]
        calls = (
            writer.head(call.name, make_id(None, "", index), index)
            + writer.arguments(call.args)
            + writer.tail(make_id(None, "", index))
            for index, call in enumerate(meant.tool_calls, format.calls_before)
        )
        section = syntax.section_open + syntax.separator.join(calls) + syntax.section_close
        reasoning = self._reasoning(meant.reasoning_content)
        is_kept = reasoning.startswith(written[: len(reasoning)])  # A budget may have cut it.
        self._script = reasoning + section if is_kept else section
        return True

    def _reasoning(self, thought: str) -> str:
        """The script's reasoning, up to where a call may follow it. `thought` is its text."""
        format, script = self.prompt.format, self._script
        starts = {tags: script.find(tags.open_tag) for tags in format.own_reasoning}
        if format.reasoning and format.thinking_forced_open:
            starts = {format.reasoning: 0}
        for tags, start in starts.items():
            if thought and start >= 0:
                end = script.find(tags.close_tag, start + len(thought))
                opener = "" if format.thinking_forced_open else tags.open_tag
                header = format.channels.start + format.channels.role if format.channels else ""
                return (
                    (script[start:end] if end > 0 else opener + thought) + tags.close_tag + header
                )
        return ""

    def _find(self, text: str, start: int, state: State | None) -> int | None:
        """The place in the script that is most like the end of the text, and may be copied from."""
        script, tail = self._script, _squeezed(text[-_LOOK * 4 :])[::-1][:_LOOK]
        space = text[len(text.rstrip()) :]
        is_open = state is None or bool(state.after(_ODD_CHARACTER))
        best, most = None, (0, 0)
        for end in range(start, len(script) + 1):
            if start < end < len(script) and script[end - 1].isspace() and script[end].isspace():
                continue
            before = _squeezed(script[max(end - _LOOK * 4, 0) : end])[::-1]
            alike = len(commonprefix([tail, before]))
            alike *= alike >= min(_LEAST_BEFORE, len(tail))
            if alike < most[0] or (is_open and not alike):
                continue
            # White space that the text ends with is not written a second time.
            rest = script[len(script[:end].rstrip()) :][: _LOOK * 2]
            place = max(end, len(script[:end].rstrip()) + len(commonprefix([space, rest])))
            ahead = script[place : place + _LOOK]
            if not alike and text[-1:].isalnum() and ahead[:1].isalnum():
                continue  # It would join two values into one that the script does not hold.
            fits, after = state.take(ahead) if state is not None else (len(ahead), None)
            fits = _LOOK if after is not None and fits and after.may_end else fits
            if (fits or not ahead) and (alike or fits >= _LEAST_AFTER) and (alike, fits) > most:
                best, most = place, (alike, fits)
        return best

    def _way_out(self, state: State) -> str:
        """A character that leads to the constraint's end soon, and not into reasoning."""
        openers = [tags.open_tag for tags in self.prompt.format.own_reasoning]

        def distance(stack: Stack) -> tuple[bool, int]:
            text = stack[0].text if isinstance(stack[0], Text) and len(stack) == 1 else "\0"
            return any(opener.endswith(text) for opener in openers), len(stack)

        head = min(state.stacks, key=distance)[0]
        if isinstance(head, Text):
            return head.text[0]
        assert isinstance(head, Character)
        candidates = "a1 !" if head.negated else head.ranges[0][0]
        return next(filter(head.allows, candidates), _ODD_CHARACTER)


def _squeezed(text: str) -> str:
    return "".join(text.split())
