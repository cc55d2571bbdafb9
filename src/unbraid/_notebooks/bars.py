"""A progress bar in the running cell. A notebook's library is used only if it is running."""

import sys
from collections.abc import Callable
from html import escape

Bar = Callable[[str, int], object]
"""Shows a label and a percentage."""


def new_bar() -> Bar | None:
    """A bar, or None outside a notebook."""
    marimo, ipython = sys.modules.get("marimo"), sys.modules.get("IPython")
    if marimo and marimo.running_in_notebook():
        # marimo's own bar drops an update that soon follows another, even the last one.
        return lambda label, percent: marimo.output.replace(marimo.Html(_html(label, percent)))
    if ipython and ipython.get_ipython():
        display = ipython.display
        handle = display.display(display.HTML(""), display_id=True)
        return lambda label, percent: handle.update(display.HTML(_html(label, percent)))
    return None


def _html(label: str, percent: int) -> str:
    return f'<label><progress value="{percent}" max="100"></progress> {escape(label)}</label>'
