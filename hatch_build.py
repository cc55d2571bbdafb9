"""Puts the presets, the web files and wllama into the wheel. wllama comes from npm, pinned."""

import importlib
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Hook(BuildHookInterface):  # type: ignore[misc, unused-ignore, type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        # The package's own __init__ is passed over, since its dependencies are not installed.
        sys.modules["unbraid"] = ModuleType("unbraid")
        sys.modules["unbraid"].__path__ = [str(root / "src/unbraid")]
        importlib.import_module("unbraid._site.vendored").refresh(root / "web")
        if self.target_name == "sdist":  # With wllama linked, a wheel builds from it without npm.
            build_data["force_include"][str(root / "web/vendor")] = "web/vendor"
        elif version != "editable":
            for folder in ("presets", "web"):
                build_data["force_include"][str(root / folder)] = f"unbraid/_data/{folder}"
