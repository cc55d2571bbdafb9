"""Where a load's progress goes: to the caller, or else to the notebook or the page."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from unbraid._browser import tell_page
from unbraid._models.sources import Progress
from unbraid._notebooks.bars import new_bar

Report = Callable[[Progress], object]
_STAGES = {"download": "Downloading the model", "load": "Starting the model"}


@contextmanager
def reporting(on_progress: Report | None) -> Iterator[Report]:
    """The function to report to. A bar that is shown by default also learns of a failure."""
    if on_progress:
        yield on_progress
        return
    bar, shown = new_bar(), ("", 0)

    def show(label: str, percent: int) -> None:
        nonlocal shown
        if bar and shown != (label, percent):  # Each update is a message to the notebook.
            bar(label, percent)
        shown = label, percent

    def report(progress: Progress) -> None:
        tell_page(progress.stage, progress.loaded, progress.total)
        if progress.stage == "ready":
            show("The model is ready", 100)
        else:
            size = (progress.total or progress.loaded) / 1e6
            show(f"{_STAGES[progress.stage]} ({size:,.0f} MB)", int(progress.fraction * 100))

    show("Finding the model", 0)
    try:
        yield report
    except BaseException:
        tell_page("ready", 0, 0)
        show("The model was not loaded", 0)
        raise
