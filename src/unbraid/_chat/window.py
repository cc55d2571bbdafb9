"""Which part of a history the model is shown.

Whole turns leave from the start, and the system message stays. A tool's result that could never
fit is shortened. Every decision rests on the engine's own count of the prompt's tokens.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from unbraid._chat.history import is_system, system_count
from unbraid._events import ContextTrimmed, Message

# These three are shares of the context that the system message and the tools leave free.
_REPLY_SHARE = 0.25
"""The share that is kept for the reply."""
_AFTER_TRIMMING = 0.5
"""The share that the turns fill after a trim. The prompt is then read anew, so trims are deep."""
_SHORTENED_TURN = 0.4
"""The share that a turn fills once its results have been shortened."""
_MAX_CHARS_PER_TOKEN = 32
_USUAL_TOKENS_PER_CHAR = 0.25
_FRAMING_CHARS = 16
_IMAGE_CHARS = 1000
_MARK = "\n[{count:,} characters of this result are left out here, as it is too long to show.]\n"

Measure = Callable[[list[Message], int], Awaitable[int]]
"""Counts the tokens of the prompt for some messages.

It may return an overestimate in place of the count, if that is no more than the second argument.
"""


@dataclass
class Window:
    """Where the last prompt was cut. The cut is kept while it fits, so that the cache stays."""

    context: int
    dropped: int = 0
    tokens_per_char: float = 0.0
    """The density of the last prompt that was counted. It only says where a search starts."""

    async def fit(
        self, messages: Sequence[Message], measure: Measure, max_tokens: float | None
    ) -> tuple[list[Message], ContextTrimmed]:
        """The messages to show, and what that leaves out."""
        return await _Fitting(self, messages, measure, max_tokens or self.context).run()


class _Fitting:
    """One search. It looks at the latest turns first, so a long history costs no more."""

    def __init__(
        self, window: Window, messages: Sequence[Message], measure: Measure, max_tokens: float
    ) -> None:
        self._window = window
        self._measure = measure
        self._max_tokens = max_tokens
        self._system = list(messages[: system_count(messages)])
        self._rest = list(messages[len(self._system) :])
        self._starts = [len(self._rest), *_later_turns(self._rest)[::-1], 0]
        """Item n is the index in `_rest` at which the latest n turns start."""
        self._turns = len(self._starts) - 1
        self._prepared = 0
        """How many of the latest turns have had their results shortened where that was needed."""
        self._shortened: list[int] = []
        self._fixed = 0
        """The tokens that every prompt has, for the system message and the tools."""
        self._limit = self._limit_after(0)

    async def run(self) -> tuple[list[Message], ContextTrimmed]:
        count = self._turns if await self._is_plainly_short() else await self._count_to_show()
        start = self._starts[count]
        shortened = (index for index in sorted(self._shortened) if index >= start)
        ids = tuple(self._rest[index].get("tool_call_id") or "" for index in shortened)
        return self._system + self._rest[start:], ContextTrimmed(start, ids)

    def _limit_after(self, fixed: int) -> int:
        """The longest prompt that leaves room for a reply."""
        context = self._window.context
        return int(context - max(min((context - fixed) * _REPLY_SHARE, self._max_tokens), 1))

    def _room_after(self, needed: int, share: float) -> int:
        """A share of the free context, or more if that would leave little beside what is needed."""
        wanted = self._fixed + (self._window.context - self._fixed) * share
        return int(min(max(wanted, needed + (self._limit - needed) / 3), self._limit))

    def _guess(self) -> int:
        """About how many turns fit."""
        room = self._limit / (self._window.tokens_per_char or _USUAL_TOKENS_PER_CHAR)
        for count in range(1, self._turns):
            turn = self._rest[self._starts[count] : self._starts[count - 1]]
            room -= sum(map(_rough_length, turn))
            if room < 0:
                return count
        return self._turns

    async def _is_plainly_short(self) -> bool:
        """Whether the whole history fits. It is measured only if that seems likely."""
        longest = max(len(_result(message)) for message in self._rest)
        is_likely = self._guess() == self._turns and longest < self._limit * _MAX_CHARS_PER_TOKEN
        return is_likely and await self._fits(self._rest, self._limit)

    async def _count_to_show(self) -> int:
        """How many of the latest turns to show.

        The count is doubled until it no longer fits. The last prompt's cut is kept if it still
        fits and is not needlessly deep. Otherwise a binary search finds a new, deep cut.
        """
        empty = [*self._system, {"role": "user", "content": ""}]
        self._fixed = min(await self._measure(empty, 0), self._window.context)
        self._limit = self._limit_after(self._fixed)
        dropped = self._window.dropped
        kept = self._starts.index(dropped) if dropped and dropped in self._starts[1:] else 0
        fitting, too_many = 0, kept or self._guess()
        while await self._latest_fit(too_many, self._limit):
            if too_many == self._turns:
                return too_many
            fitting, too_many = too_many, min(too_many * 2, self._turns)
        latest = await self._measure(self._system + await self._latest(1), 0)
        deep = self._room_after(latest, _AFTER_TRIMMING)
        if fitting >= kept > 0 and not await self._latest_fit(kept + 1, deep):
            return kept
        fitting = 1
        while too_many - fitting > 1:
            middle = (fitting + too_many) // 2
            fits = await self._latest_fit(middle, self._limit if middle == 2 else deep)
            fitting, too_many = (middle, too_many) if fits else (fitting, middle)
        return fitting

    async def _fits(self, messages: list[Message], limit: int) -> bool:
        return await self._measure(self._system + messages, limit) <= limit

    async def _latest_fit(self, count: int, limit: int) -> bool:
        return await self._fits(await self._latest(count), limit)

    async def _latest(self, count: int) -> list[Message]:
        """The latest turns, each of them shortened if it needs to be."""
        while self._prepared < count:
            self._prepared += 1
            await self._shorten(self._starts[self._prepared], self._starts[self._prepared - 1])
        return self._rest[self._starts[count] :]

    async def _shorten(self, start: int, end: int) -> None:
        """If a turn does not fit even by itself, cut its longest results to a common length."""
        turn, context = self._rest[start:end], self._window.context
        longest = max((len(_result(message)) for message in turn), default=0)
        too_long = min(longest, context * _MAX_CHARS_PER_TOKEN)
        if not longest or (longest == too_long and await self._fits(turn, self._limit)):
            return
        bare = await self._measure(self._system + _cut(turn, 0), 0)
        goal = self._room_after(bare, _SHORTENED_TURN)
        length = 0
        while too_long - length > max(length // 16, 1):
            middle = min((length + too_long) // 2, max(length * 2, goal * 4))
            fits = await self._fits(_cut(turn, middle), goal)
            length, too_long = (middle, too_long) if fits else (length, middle)
        self._rest[start:end] = cut = _cut(turn, length)
        self._shortened += [start + n for n, one in enumerate(cut) if one is not turn[n]]


def _later_turns(messages: list[Message]) -> list[int]:
    """Where each turn after the first starts: at the user, or at system messages just before."""
    starts, start = [], 0
    for index, message in enumerate(messages):
        if start and message["role"] == "user":
            starts.append(start)
        if not is_system(message):
            start = index + 1
    return starts


def _rough_length(message: Message) -> int:
    """The characters of a message. An image counts as a text of about as many tokens."""
    content = message.get("content")
    if not isinstance(content, list):
        return len(content or "") + _FRAMING_CHARS
    lengths = (len(part["text"]) if "text" in part else _IMAGE_CHARS for part in content)
    return sum(lengths) + _FRAMING_CHARS


def _result(message: Message) -> str:
    """The text of a tool's result, or "" for any other message."""
    content = message.get("content") if message["role"] == "tool" else ""
    return content if isinstance(content, str) else "".join(one["text"] for one in content or ())


def _cut(turn: list[Message], length: int) -> list[Message]:
    """The turn, with only the start and the end of each result that is longer than this."""
    end = length // 4

    def shorter(message: Message) -> Message:
        text = _result(message)
        if len(text) <= length + len(_MARK) * 2:
            return message
        mark = _MARK.format(count=len(text) - length)
        return {**message, "content": text[: length - end] + mark + text[len(text) - end :]}

    return list(map(shorter, turn))
