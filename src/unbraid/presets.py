"""The models that unbraid knows by name: `presets.qwen3_1_7b`, or `presets.names()` for a list."""

from unbraid._models.preset import Preset, preset_named, preset_names

names = preset_names
"""A function that lists the name of every preset."""


def __getattr__(name: str) -> Preset:
    if name not in names():
        raise AttributeError(f"There is no preset {name!r}. The presets are {', '.join(names())}.")
    return preset_named(name)


def __dir__() -> list[str]:
    return ["names", *names()]
