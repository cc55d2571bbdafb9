"""Work that the page shows with a progress bar."""

import time
from dataclasses import dataclass

from unbraid import Progress


@dataclass(frozen=True)
class Activity:
    """What is being done, and how much of it is, if that is known."""

    text: str
    fraction: float | None = None


class Loading:
    """Puts the progress of one model's load into words."""

    def __init__(self, title: str) -> None:
        self.at_start = Activity(f"Loading {title}…")
        self._title = title
        self._first: tuple[float, int] | None = None

    def describe(self, progress: Progress) -> Activity:
        """The progress in words. A download's time left is worked out from its rate so far."""
        if progress.stage != "download":
            return Activity(self.at_start.text, progress.fraction)
        since, loaded = self._first = self._first or (time.monotonic(), progress.loaded)
        text = f"Downloading {self._title}: {size_text(progress.loaded)}"
        if not progress.total:
            return Activity(text)
        text += f" of {size_text(progress.total)}"
        if loaded < progress.loaded <= progress.total:
            rate = (progress.loaded - loaded) / max(time.monotonic() - since, 0.001)
            left = (progress.total - progress.loaded) / rate
            text += f", {left / 60:.0f} min left" if left > 90 else f", {left:.0f} s left"
        return Activity(text, progress.fraction)


def size_text(size: float) -> str:
    """A size for people."""
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
