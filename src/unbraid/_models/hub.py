"""Addresses on the Hugging Face Hub, and the choice of a repository's file. No I/O."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self
from urllib.parse import quote, unquote

from unbraid._errors import LoadError, UsageError

PART = re.compile(r"-(\d{5})-of-(\d{5})\.gguf")
PROJECTOR_PREFIX = "mmproj-"
_HUB = "https://huggingface.co"
_REPOSITORY = r"\w[\w.-]*/\w[\w.-]*"
_SHORT = re.compile(rf"hf:({_REPOSITORY})(?:@([^:\s]+))?(?::(\S.*))?")
_DEFAULTS = ("Q4_K_M", "Q8_0")
_NOT_A_MODEL = re.compile(r"mmproj|imatrix\.gguf$", re.IGNORECASE)


def endpoint() -> str:
    """The Hub, or the mirror that $HF_ENDPOINT names."""
    return (os.environ.get("HF_ENDPOINT") or _HUB).rstrip("/")


def _file_match(url: str) -> re.Match[str] | None:
    hosts = "|".join(map(re.escape, (endpoint(), _HUB, "https://hf.co")))
    return re.match(rf"(?:{hosts})/({_REPOSITORY})/(blob|resolve)/([^/]+)/([^?#]+)", url)


def downloadable(url: str) -> str:
    """The address of a file, given that or the address of the Hub's page about it."""
    match = _file_match(url)
    if not match or match[2] == "resolve":
        return url
    return Reference(match[1], unquote(match[3])).url_of(unquote(match[4]))


@dataclass(frozen=True)
class Reference:
    """`hf:OWNER/REPOSITORY[@REVISION][:QUANTIZATION or FILE]`."""

    repository: str
    revision: str = "main"
    choice: str = ""

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """The reference, or None if the text does not start with `hf:`."""
        if not text.startswith("hf:"):
            return None
        if not (match := _SHORT.fullmatch(text)):
            raise UsageError(f"{text!r:.200} must have the form hf:OWNER/REPOSITORY:Q4_K_M.")
        return cls(match[1], match[2] or "main", match[3] or "")

    @classmethod
    def of_url(cls, url: str) -> Self | None:
        """The file that an address names, if it is on the Hub."""
        match = _file_match(url)
        return cls(match[1], unquote(match[3]), unquote(match[4])) if match else None

    @property
    def listing_url(self) -> str:
        """The first page of the repository's files."""
        revision = quote(self.revision, safe="")
        return f"{endpoint()}/api/models/{self.repository}/tree/{revision}?recursive=true"

    def url_of(self, path: str) -> str:
        """The address of one of the repository's files."""
        revision = quote(self.revision, safe="")
        return f"{endpoint()}/{self.repository}/resolve/{revision}/{quote(path)}"

    def among(self, urls: Iterable[str], *, exact: bool) -> str:
        """Which of some addresses is this model, or "". With `exact`, no second choice will do."""
        start = self.url_of("")
        paths = [unquote(url.removeprefix(start)) for url in urls if url.startswith(start)]
        try:
            return self.url_of(self.pick(paths, exact=exact))
        except LoadError:
            return ""

    def pick(self, paths: Iterable[str], *, exact: bool = False) -> str:
        """The model among the repository's files. Of a split one, its first part."""
        files = {path for path in paths if path.lower().endswith(".gguf")}
        if self.choice in files:
            return self.choice
        firsts = {PART.sub(r"-00001-of-\2.gguf", path) for path in files}
        models = sorted(path for path in firsts if not _NOT_A_MODEL.search(path))
        wanted = (self.choice,) if self.choice else _DEFAULTS[:1] if exact else _DEFAULTS
        for quantization in wanted:
            pattern = rf"(?<![a-z\d]){re.escape(quantization.lower())}(?=[-./]|$)"
            if found := [path for path in models if re.search(pattern, path.lower())]:
                return self._plainest(found)
        if len(models) == 1 and not (self.choice or exact):
            return models[0]
        if not models:
            raise LoadError(f"{self.repository} has no GGUF model. Look for a GGUF version of it.")
        raise LoadError(f"{self.repository} has no {wanted[0]} file. {self._advice(models)}")

    def _plainest(self, paths: list[str]) -> str:
        """The file whose name the others only add to, as `UD-Q4_K_M` does to `Q4_K_M`."""
        words = {path: set(re.split(r"[-./]", path)) for path in paths}
        plainest = min(paths, key=len)
        if all(words[plainest] <= others for others in words.values()):
            return plainest
        raise LoadError(f"{self.repository} has several such models. {self._advice(paths)}")

    def _advice(self, paths: list[str]) -> str:
        return f"Name one as hf:{self.repository}:FILE, from {', '.join(paths[:40])}."
