"""A model's source and defaults, as read from a TOML file."""

import tomllib
from dataclasses import dataclass, field
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, Self

from unbraid._errors import UsageError
from unbraid._images.headers import LONGEST_SIDE
from unbraid._models.sampling import checked_sampling
from unbraid._parsing.format import ThinkingTags
from unbraid._resources import PRESETS
from unbraid._templates.adapters import adapter_named

_KINDS: dict[str, type] = {
    "name": str,
    "title": str,
    "source": str,
    "aliases": list,
    "convert_from": str,
    "size": int,
    "projector": str,
    "projector_size": int,
    "image_side": int,
    "license": str,
    "context": int,
    "is_embedder": bool,
    "supports_tools": bool,
    "adapter": str,
    "thinking_tags": dict,
    "enable_thinking": bool,
    "sampling": dict,
    "thinking_sampling": dict,
    "non_thinking_sampling": dict,
}
_TAG_KINDS = {"open_tag": str, "close_tag": str, "implicit_open": bool, "strip_tokens": list}
_TOML_NAMES = {str: "a string", int: "a whole number", bool: "true or false"}
_TOML_NAMES |= {dict: "a table", list: "an array"}


@dataclass(frozen=True)
class Preset:
    """Where a model is, and how it is best run."""

    name: str
    """The short name by which `load` and `--model` know it."""
    source: str = ""
    """The URL of the GGUF file, or of the first part of a split one; or `hf:OWNER/REPO:TYPE`."""
    title: str = ""
    """The name to show to people."""
    convert_from: str = ""
    """The repository that a site's copy is made from, if there is no `source` to be had."""
    size: int = 0
    """The file's size in bytes, or 0 if that is not known."""
    license: str = ""
    """The name of the model's licence."""
    context: int = 4096
    """How many tokens a prompt and its reply may have together, unless `load` is told otherwise."""
    supports_tools: bool | None = None
    """Whether the model has tools of its own. With `None`, its template decides."""
    thinking_tags: ThinkingTags | None = None
    """The markers around its reasoning, for `split_thinking`, or `None` if it does not reason."""
    adapter: str | None = None
    """The name of its family's syntax, where its template does not reveal that."""
    sampling: dict[str, float] = field(default_factory=dict, hash=False)
    """The defaults for the sampling options of `Engine.generate`."""
    enable_thinking: bool = True
    """Whether the model thinks unless told otherwise, if its template has such a switch."""
    thinking_sampling: dict[str, float] = field(default_factory=dict, hash=False)
    """The defaults that differ from `sampling` when thinking is on."""
    non_thinking_sampling: dict[str, float] = field(default_factory=dict, hash=False)
    """The defaults that differ from `sampling` when thinking is off."""
    aliases: tuple[str, ...] = ()
    """Other addresses of the same model. A copy that is cached under one of them is used."""
    is_embedder: bool = False
    """Whether it is for `load_embedder`, and not for `load`."""
    projector: str = ""
    """The address of the file that lets the model see, in any form that `source` may have."""
    projector_size: int = 0
    """The size of the projector in bytes, or 0 if that is not known."""
    image_side: int = LONGEST_SIDE
    """The most pixels that an image's longer side has when the model sees it."""

    @property
    def supports_images(self) -> bool:
        """Whether it has a projector."""
        return bool(self.projector)

    @property
    def origin(self) -> str:
        """What tells this model from others on a site."""
        return self.source or self.convert_from

    def sampling_for(self, thinking: bool) -> dict[str, float]:
        """The sampling defaults with thinking on or off: that mode's own, over `sampling`."""
        return self.sampling | (self.thinking_sampling if thinking else self.non_thinking_sampling)

    @classmethod
    def from_file(cls, path: str | PathLike[str]) -> Self:
        """Read a TOML file. The preset is named after it, unless it has a `name`."""
        try:
            return cls.from_toml(Path(path).read_text(encoding="utf-8-sig"), Path(path).stem)
        except (OSError, UnicodeDecodeError) as error:
            raise UsageError(f"The preset {path} cannot be read as UTF-8 text: {error}") from error

    @classmethod
    def from_toml(cls, text: str, name: str = "custom") -> Self:
        """Read TOML text."""
        try:
            data = tomllib.loads(text.removeprefix("\ufeff"))
            _check(data, _KINDS, "")
            if not (data.get("source") or data.get("convert_from")):
                raise UsageError("source is missing; give the URL of a GGUF file.")
            for key in ("size", "projector_size", "image_side", "context"):
                if data.get(key, 1) < 1:
                    raise UsageError(f"{key} must be above 0; got {data[key]}.")
            if "thinking_tags" in data:
                _check(data["thinking_tags"], _TAG_KINDS, "thinking_tags.")
                data["thinking_tags"] = ThinkingTags(**data["thinking_tags"])
            data["aliases"] = tuple(data.get("aliases", ()))
            if not all(isinstance(alias, str) for alias in data["aliases"]):
                raise UsageError("aliases must hold strings.")
            if "adapter" in data:
                adapter_named(data["adapter"])
            for key in ("sampling", "thinking_sampling", "non_thinking_sampling"):
                checked_sampling(data.get(key, {}))
        except (tomllib.TOMLDecodeError, UsageError) as error:
            raise UsageError(f"The preset {name} is wrong: {error}") from None
        return cls(**{"name": name, **data})


def preset_names() -> list[str]:
    """The name of every preset."""
    return sorted(path.stem for path in PRESETS.glob("*.toml"))


@cache
def preset_named(name: str) -> Preset:
    """One of the presets that come with unbraid."""
    return Preset.from_file(PRESETS / f"{name}.toml")


def _check(table: dict[str, Any], kinds: dict[str, type], prefix: str) -> None:
    for key, value in table.items():
        if key not in kinds:
            raise UsageError(f"{prefix}{key} is not a field. The fields are {', '.join(kinds)}.")
        if type(value) is not kinds[key]:
            raise UsageError(f"{prefix}{key} must be {_TOML_NAMES[kinds[key]]}; got {value!r}.")
