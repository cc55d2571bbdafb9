"""Tells the developer what a site holds, and what it lacks."""

import json
import sys

from unbraid._site.contents import LOCK, Contents, bytes_of
from unbraid._site.selection import Selection


def print_selection(selection: Selection) -> None:
    """List every file of the user's that is published, and then what is not."""
    taken = [f"  {name}" for name in sorted(selection.files)]
    print("Took:", *taken, *_problems(selection), sep="\n")


def print_platform(platform: Contents) -> None:
    """Name the models and the Python packages."""
    lock = json.loads(bytes_of(platform[LOCK]))
    models = lock["info"]["unbraid"]["models"].items()
    print("Models:", ", ".join(f"{name} ({one['size'] / 1e6:,.0f} MB)" for name, one in models))
    print("Packages:", ", ".join(sorted(lock["packages"])))


class Warner:
    """Prints each problem once to standard error, however often the files are read."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def __call__(self, selection: Selection) -> None:
        for line in _problems(selection):
            if line not in self._said:
                self._said.add(line)
                print(line, file=sys.stderr, flush=True)


def _problems(selection: Selection) -> list[str]:
    left_out = [
        f"Left out {name}, which {why}." for name, why in sorted(selection.left_out.items())
    ]
    return left_out + [f"Warning: {warning}" for warning in sorted(selection.warnings)]
