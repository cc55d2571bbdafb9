"""What the page has to tell the visitor, and the background work that may give it cause."""

import asyncio
import logging
import re
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Literal

from unbraid import UnbraidError

Topic = Literal[
    "model", "chat", "turn", "storage", "import", "files", "embedder", "images", "sight"
]
Task = asyncio.Task[None]
_FIRST_BYTES = re.compile(r""": it starts with b(['"])(\\.|(?!\1)[^\\])*\1""")
_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z])")
_FOR_PROGRAMMERS = re.compile(r"\b[Pp]ass |[\s(]\w+=|\w\(\)|`|presets\.|load_|llama-gguf|Upgrade")


@dataclass(frozen=True)
class Notice:
    """A line above the chat. It may offer one thing to do about it."""

    text: str
    is_error: bool = False
    offer: str = ""
    accept: Callable[[], object] | None = None


class Notices:
    """At most one notice on each topic. Whoever ends a notice's cause clears its topic."""

    def __init__(self, on_change: Callable[[], object]) -> None:
        self.shown: dict[Topic, Notice] = {}
        self._on_change = on_change
        self._tasks: set[Task] = set()

    def show(self, topic: Topic, notice: Notice) -> None:
        """Show a notice in place of the last one on its topic."""
        self.shown[topic] = notice
        self._on_change()

    def fail(self, topic: Topic, failure: str, cause: object) -> None:
        """Show what failed, and then why."""
        self.show(topic, Notice(f"{failure} {for_visitor(cause)}", is_error=True))

    def clear(self, *topics: Topic) -> None:
        """Take notices away."""
        if [self.shown.pop(topic) for topic in topics if topic in self.shown]:
            self._on_change()

    def run(self, work: Coroutine[Any, Any, None], topic: Topic, failure: str) -> Task:
        """Do something in the background. If it raises, that becomes a notice."""

        def report(task: Task) -> None:
            self._tasks.remove(task)
            if error := not task.cancelled() and task.exception():
                if not isinstance(error, UnbraidError):
                    logging.error(failure, exc_info=error)
                self.fail(topic, failure, error)
            self._on_change()

        task = asyncio.create_task(work)
        task.add_done_callback(report)
        self._tasks.add(task)
        return task


def for_visitor(cause: object) -> str:
    """The message of an error, less what only a programmer can read or follow."""
    first, *advice = _SENTENCE_END.split(_FIRST_BYTES.sub("", str(cause)))
    return " ".join([first, *(one for one in advice if not _FOR_PROGRAMMERS.search(one))])


def is_running(task: Task | None) -> bool:
    """Whether there is a task, and it has not ended."""
    return task is not None and not task.done()


async def ended(task: Task | None) -> None:
    """Wait for a task, however it ends. Cancelling the wait leaves the task alone."""
    if task:
        await asyncio.wait([task])
