"""Works out where a model's files are: on this site, in the browser's cache or elsewhere."""

from dataclasses import replace
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from unbraid import _browser as browser
from unbraid._models import hub
from unbraid._models.preset import Preset, preset_named, preset_names


def parts_of(name: str) -> list[str]:
    """The names of all of a model's files, from the name of any one."""
    count = int(part[2]) if (part := hub.PART.search(name)) else 0
    return [hub.PART.sub(f"-{n + 1:05}-of-{count:05}.gguf", name) for n in range(count or 1)]


def stem_of(path: str) -> str:
    """A model's name, from the path or the address of a file."""
    return hub.PART.sub("", path.rpartition("/")[2]).removesuffix(".gguf")


def _carried() -> dict[str, dict[str, Any]]:
    site = browser.site() if browser.IN_BROWSER else None
    return site.models if site else {}


def bundled() -> dict[str, Preset | str]:
    """The models that this site carries, by name: a preset, or else the path of a plain file."""
    found: dict[str, Preset | str] = {}
    for name, model in _carried().items():
        if model["toml"]:
            found[name] = Preset.from_toml(model["toml"], name)
        elif name in preset_names() and model["source"] == preset_named(name).origin:
            preset = preset_named(name)
            is_same = preset.size == model["size"]  # A converted stand-in has a size of its own.
            found[name] = preset if is_same else replace(preset, size=model["size"])
        else:
            found[name] = model["files"][0].partition("?")[0]
    return found


def named(model: Preset | str) -> Preset | str:
    """What the name of a bundled model or a preset stands for. Anything else stands for itself."""
    if isinstance(model, Preset):
        return model
    return bundled().get(model) or (preset_named(model) if model in preset_names() else model)


def as_preset(model: Preset | str) -> Preset:
    """A preset, made up for an address."""
    if isinstance(model, Preset):
        return model
    return Preset(stem_of(unquote(urlsplit(model).path)), model)


def site_copy(preset: Preset) -> list[str]:
    """The addresses of this site's own copy, if it has one."""
    return _on_site(preset).get("files", [])


def projector_of(preset: Preset) -> Preset | None:
    """A model's projector as a preset of its own, with this site's copy as its source if it can."""
    if own := _on_site(preset).get("projector"):
        return as_preset(own[0])
    if not preset.projector:
        return None
    return replace(as_preset(preset.projector), size=preset.projector_size)


def _on_site(preset: Preset) -> dict[str, list[str]]:
    """The addresses of the site's `files` and `projector` for a model. Empty if it has none."""
    site, wanted = browser.site(), preset.origin
    for model in _carried().values():
        assert site is not None
        urls = {key: [site.root + path for path in model[key]] for key in ("files", "projector")}
        meant = map(unquote, (browser.absolute(wanted), urljoin(site.root, wanted)))
        is_file = unquote(urls["files"][0].partition("?")[0]) in meant
        if is_file or {wanted, hub.downloadable(wanted)} & {model["source"], *model["aliases"]}:
            return urls
    return {}


def host_of(address: str) -> str:
    """The scheme and the host that an address or an `hf:` reference leads to."""
    url = hub.endpoint() if address.startswith("hf:") else browser.absolute(address)
    return urljoin(url, "/")


def copies_of(preset: Preset, cached: list[str], *, exact: bool = False) -> list[list[str]]:
    """The copies of a model, the best first. A copy is a list with the address of each part.

    An `hf:` source is looked for only among the `cached` addresses. With `exact`, a file of another
    quantization than the one that would be downloaded does not count.
    """
    if own := site_copy(preset):
        return [own]
    source = preset.source
    if reference := hub.Reference.parse(source):
        source = reference.among(cached, exact=exact)
    addresses = filter(None, (source, *preset.aliases))
    return [parts_of(hub.downloadable(browser.absolute(address))) for address in addresses]
