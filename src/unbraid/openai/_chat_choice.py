"""The events of one reply, as the deltas of a chat completion.

The engine may withdraw an attempt with `retry`, but OpenAI's stream has no way to take anything
back. So what a program would act on is sent only once it stands: a call when it is whole and valid,
and a structured answer when it has been checked, or as it comes if no check can refuse it. Prose
and reasoning are sent as they come, and those of a refused attempt stay in the reply, streamed or
whole.
"""

import json
from contextlib import suppress

from unbraid._events import Event, Logprob, ParseResult, ToolCall, Usage
from unbraid.openai._completion import finish_reason, finite, new_id
from unbraid.openai._errors import Json, failed, from_event


class ChatChoice:
    """One choice of a chat completion. With `holds_text`, its text is sent once it stands."""

    def __init__(self, holds_text: bool, is_json: bool, has_logprobs: bool) -> None:
        self.usage = Usage()
        self._holds_text = holds_text
        self._is_json = is_json
        self._has_logprobs = has_logprobs
        self._has_begun = False
        self._content, self._reasoning = _Prose(), _Prose()
        self._held: list[str] = []
        self._logprobs: list[Logprob] = []
        """The logprobs of the text that is yet to be sent."""
        self._arguments: list[str] = []
        """The preview of the latest call."""
        self._calls = 0
        self._invalid_calls: list[ToolCall] = []

    def feed(self, event: Event) -> list[Json]:
        """The pieces that can be sent now."""
        pieces = self._pieces(event)
        if not self._has_begun:
            self._has_begun = True
            pieces.insert(0, _piece({"role": "assistant"}))
        return pieces

    def joined(self, pieces: list[Json]) -> Json:
        """The whole choice that the pieces make."""
        deltas = [piece["delta"] for piece in pieces]
        content = "".join(delta.get("content", "") for delta in deltas)
        calls = [call for delta in deltas for call in delta.get("tool_calls", ())]
        message: Json = {"role": "assistant", "content": content, "refusal": None}
        if reasoning := "".join(delta.get("reasoning_content", "") for delta in deltas):
            message["reasoning_content"] = reasoning
        if calls:
            message["content"] = content or None
            message["tool_calls"] = [
                {key: value for key, value in call.items() if key != "index"} for call in calls
            ]
        if invalid_calls := deltas[-1].get("invalid_calls"):
            message["invalid_calls"] = invalid_calls
        logprobs = [
            one for piece in pieces if piece["logprobs"] for one in piece["logprobs"]["content"]
        ]
        return {
            "message": message,
            "logprobs": {"content": logprobs, "refusal": None} if self._has_logprobs else None,
            "finish_reason": pieces[-1]["finish_reason"],
        }

    def _pieces(self, event: Event) -> list[Json]:
        match event.kind:
            case "token":
                self._held.append(event.text)
                return [] if self._holds_text else self._release()
            case "thinking" if text := self._reasoning.add(event.text):
                return [_piece({"reasoning_content": text})]
            case "logprob":
                self._logprobs.append(event)
            case "tool_call_start":
                self._arguments = []
            case "tool_call_delta":
                self._arguments.append(event.text)
            case "tool_call" if event.error:
                self._invalid_calls.append(event)
            case "tool_call":  # No attempt is withdrawn after a valid call.
                return [*self._release(), _piece({"tool_calls": [self._call(event)]})]
            case "retry" if self._is_json and self._content.has_words:
                # The backend has ignored the constraint. A second answer would spoil the JSON.
                raise failed(event.reason)
            case "retry":
                self._held, self._logprobs, self._invalid_calls = [], [], []
                self._content.start_again()
                self._reasoning.start_again()
            case "usage":
                return self._end(event)
            case "error" if event.usage:  # OpenAI gives an answer that is cut off as far as it got.
                return self._end(event.usage)
            case "error":
                raise from_event(event, "messages")
        return []

    def _release(self) -> list[Json]:
        """The text that is held, with its logprobs."""
        text, logprobs = self._content.add("".join(self._held)), self._logprobs
        self._held, self._logprobs = [], []
        if not (text or logprobs):
            return []
        piece = _piece({"content": text})
        if self._has_logprobs:
            entries = [_entry(one) | {"top_logprobs": [*map(_entry, one.top)]} for one in logprobs]
            piece["logprobs"] = {"content": entries, "refusal": None}
        return [piece]

    def _call(self, call: ToolCall) -> Json:
        (sent,) = ParseResult(tool_calls=[call]).to_message()["tool_calls"]
        sent["id"] = new_id("call_")  # The engine's ids recur once a program trims its history.
        written = "".join(self._arguments)
        with suppress(ValueError):  # The model's own text keeps every digit of a number.
            if json.loads(written) == call.args:
                sent["function"]["arguments"] = written
        self._calls += 1
        return {"index": self._calls - 1, **sent}

    def _end(self, usage: Usage) -> list[Json]:
        self.usage = usage
        reason, delta = finish_reason(usage), {}
        if self._invalid_calls:
            if reason == "stop" and not self._calls:
                message = f"The model wrote no call that can run. {self._invalid_calls[0].error}"
                raise failed(message, "invalid_tool_call")
            reply = ParseResult(invalid_calls=self._invalid_calls).to_message()
            delta = {"invalid_calls": reply["invalid_calls"]}
        if reason == "stop" and self._calls:
            reason = "tool_calls"
        return [*self._release(), _piece(delta, reason)]


class _Prose:
    """Text that is sent as it comes, over several attempts.

    An attempt that opens with the words of the one before goes on from them. Any other starts a
    new paragraph.
    """

    def __init__(self) -> None:
        self._written: list[str] = []
        self._last_sent = ""
        """The text of an earlier attempt, for as long as this one repeats it."""

    @property
    def has_words(self) -> bool:
        """Whether this attempt has written more than white space."""
        return any(piece.strip() for piece in self._written)

    def start_again(self) -> None:
        """Begin another attempt."""
        self._last_sent = self._last_sent or "".join(self._written)
        self._written = []

    def add(self, text: str) -> str:
        """What to send for more of the text."""
        self._written.append(text)
        if not self._last_sent:
            return text
        written, sent = "".join(self._written), self._last_sent
        if sent.startswith(written):
            return ""
        self._last_sent = ""
        return written.removeprefix(sent) if written.startswith(sent) else f"\n\n{written}"


def _piece(delta: Json, reason: str | None = None) -> Json:
    return {"delta": delta, "logprobs": None, "finish_reason": reason}


def _entry(token: Logprob) -> Json:
    return {"token": token.text, "logprob": finite(token.logprob), "bytes": list(token.bytes)}
