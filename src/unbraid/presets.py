"""The models that unbraid knows by name: `presets.qwen3_1_7b`, or `presets.names()` for a list."""

from functools import cache

from unbraid._models.preset import Preset
from unbraid._resources import PRESETS


def names() -> list[str]:
    """The name of every preset."""
    return sorted(path.stem for path in PRESETS.glob("*.toml"))


@cache
def __getattr__(name: str) -> Preset:
    if name not in names():
        raise AttributeError(f"There is no preset {name!r}. The presets are {', '.join(names())}.")
    return Preset.from_file(PRESETS / f"{name}.toml")


def __dir__() -> list[str]:
    return ["names", *names()]
