"""Runs pip with another platform's environment markers: `pip_for.py MARKERS_AS_JSON ARGUMENT...`.

pip's --platform chooses the wheels, but a line such as `sys_platform == "emscripten"` is still
read for the computer that pip runs on, and no option changes that.
"""

import json
import runpy
import sys
from typing import Any

from pip._vendor.packaging.markers import Marker

if __name__ == "__main__":
    target, evaluate = json.loads(sys.argv.pop(1)), Marker.evaluate

    def for_target(marker: Marker, environment: Any = None, *rest: Any, **named: Any) -> bool:
        return evaluate(marker, {**(environment or {}), **target}, *rest, **named)

    Marker.evaluate = for_target  # type: ignore[method-assign, assignment]
    runpy.run_module("pip", run_name="__main__")
