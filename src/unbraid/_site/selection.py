"""Chooses the files that are published with a user's page, and notes what is wrong with it."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote, urljoin

from packaging.utils import canonicalize_name

from unbraid._errors import UsageError
from unbraid._site import markup, private
from unbraid._site.references import (
    HTML,
    Reference,
    Role,
    as_mentions,
    can_name_files,
    references_in,
)

SERVICE_WORKER = "service-worker.js"
# Addresses are resolved as a browser would, on a site in a subfolder of its host. No real folder is
# named "/", so an address that climbs out of the site cannot come back into it.
_HOST = "https://site.invalid/"
_ROOT = f"{_HOST}%2F/"
_LINKED = (Role.LINK, Role.CONFIG, Role.DATA)
_OUTSIDE = "leads out of the folder"


@dataclass
class Selection:
    """A user's files, by address."""

    files: dict[str, Path] = field(default_factory=dict)
    pages: set[str] = field(default_factory=set)
    """The files that a browser shows as pages."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The files and folders that are not published, each with the reason."""
    warnings: set[str] = field(default_factory=set)


def check_exists(page: Path) -> None:
    """Refuse a `--page` that is neither a file nor a folder with an index.html."""
    if page.is_dir() and not (page / "index.html").is_file():
        raise UsageError(f"The folder {page} has no index.html.")
    if not page.exists():
        raise UsageError(f"The page {page} does not exist.")


def select(
    page: Path,
    provided: Collection[str] = (),
    packages: Collection[str] = (),
    output: Path | None = None,
) -> Selection:
    """A folder's files, or a page with the files that it names and that they name in turn.

    `provided` are the addresses and `packages` the packages that the site has besides. Nothing is
    taken from `output`.
    """
    check_exists(page)
    selector = _Selector(page if page.is_dir() else page.parent, provided, packages, output)
    if page.is_dir():
        selector.take_folder()
    else:
        selector.take_page(page)
    selector.follow_references()
    return selector.selection


class _Unread(NamedTuple):
    """A file whose references are still to be followed."""

    name: str
    page_base: str = _ROOT
    """What addresses are relative to in the page that uses the file."""
    is_config: bool = False


class _Selector:
    def __init__(
        self,
        folder: Path,
        provided: Collection[str],
        packages: Collection[str],
        output: Path | None,
    ) -> None:
        self.selection = Selection()
        self._folder, self._output = folder.resolve(), output and output.resolve()
        self._provided, self._packages = provided, packages
        self._roles: dict[str, set[Role]] = {}
        self._pending: list[_Unread] = []

    def take_page(self, page: Path) -> None:
        for name in ("index.html", page.name):
            self.selection.files[name] = page
            self._roles[name] = {Role.LINK}
        self.selection.pages = {"index.html", page.name}
        self._pending.append(_Unread(page.name if _is_html(page.name) else "index.html"))

    def take_folder(self) -> None:
        for name in self._walk("", [self._folder]):
            self._take(name, is_linked=False)
        if problem := self.selection.left_out.get("index.html"):
            raise UsageError(f"{self._folder / 'index.html'} {problem}, and cannot be published.")
        self._roles["index.html"] = {Role.LINK}
        self._pending += [_Unread(name) for name in self.selection.files if _is_html(name)]

    def _walk(self, prefix: str, ancestors: list[Path]) -> Iterator[str]:
        for path in sorted((self._folder / prefix).iterdir()):
            name = prefix + path.name
            if not path.is_dir():
                yield name
            elif path.resolve() in ancestors:
                self.selection.left_out[f"{name}/"] = "leads back to a folder above it"
            elif problem := self._problem(name, is_linked=False):
                if path.resolve() != self._output:
                    self.selection.left_out[f"{name}/"] = problem
            else:
                yield from self._walk(f"{name}/", [*ancestors, path.resolve()])

    def _problem(self, name: str, is_linked: bool) -> str:
        """Why something is not published. A symbolic link is also judged by what it leads to."""
        path = self._folder / name
        target = Path(os.path.realpath(path))
        if name in self._provided:
            return "has the address of one of unbraid's own files"
        if not target.is_relative_to(self._folder):
            return _OUTSIDE
        if not (target.is_file() or target.is_dir()):
            return "is not a file that can be read"
        for step in dict.fromkeys([*path.parents, path, *target.parents, target]):
            if step == self._folder or not step.is_relative_to(self._folder):
                continue
            judge = private.folder_problem if step.is_dir() else private.file_problem
            if problem := "is a bundle" if step == self._output else judge(step, is_linked):
                inside = step.relative_to(self._folder).as_posix()
                return problem if step == path else f"comes from {inside}, which {problem}"
        return ""

    def _take(self, name: str, is_linked: bool) -> bool:
        if name not in self.selection.files:
            if problem := self._problem(name, is_linked):
                self.selection.left_out[name] = problem
                return False
            self.selection.files[name] = self._folder / name
            self.selection.left_out.pop(name, None)
        return True

    def follow_references(self) -> None:
        files, seen = self.selection.files, set()
        while self._pending:
            if (unread := self._pending.pop()) not in seen:
                seen.add(unread)
                self._read(*unread)
        self.selection.pages |= {name for name in files if self._is_page(name)}
        if SERVICE_WORKER in files:
            self._note_service_worker(SERVICE_WORKER)

    def _is_page(self, name: str) -> bool:
        """Whether a browser shows the file. HTML that only a script reads is not a page."""
        roles = self._roles.get(name, set())
        if not _is_html(name) or (roles & {Role.DATA, Role.REQUEST} and Role.LINK not in roles):
            return False
        return self._looks_like_page(name)

    def _looks_like_page(self, name: str) -> bool:
        is_front = name in self.selection.pages or name.rpartition("/")[2] == "index.html"
        return is_front or markup.is_page(self.selection.files[name].read_bytes())

    def _read(self, name: str, page_base: str, is_config: bool) -> None:
        references = references_in(name, self.selection.files[name].read_bytes(), is_config)
        base = _ROOT + quote(name)
        if _is_html(name) and self._looks_like_page(name):
            given = next((one.url for one in references if one.role is Role.BASE), "")
            base = page_base = _joined(base, given)
        elif _is_html(name):
            references = as_mentions(references)
        for reference in references:
            if reference.role is Role.PACKAGE:
                self._check_package(name, reference.url)
            elif reference.role is Role.UNREADABLE_CONFIG:
                problem = "is neither JSON nor TOML, so the files that it lists were not looked for"
                self.selection.warnings.add(f"The config in {name} {problem}.")
            elif reference.role is not Role.BASE:
                self._follow(name, reference, base, page_base)

    def _check_package(self, name: str, requirement: str) -> None:
        package = re.split(r"[^\w.-]", requirement)[0]
        if canonicalize_name(package) not in self._packages:
            self._warn(name, f"the package {package}", f"is missing. Add --package {package}")

    def _follow(self, name: str, reference: Reference, base: str, page_base: str) -> None:
        """Take the file that `name` refers to, or warn of what is wrong with the reference.

        A string in a script may be relative to the script or to its page, so both are tried.
        """
        url, role = reference.url, reference.role
        bases = [base] if role in _LINKED else [page_base, base]
        addresses = [_joined(one, url) for one in bases if url.partition("#")[0]]
        if not any(address.startswith(_HOST) for address in addresses):
            return
        found = set(filter(None, map(self._name_at, addresses)))
        for target in sorted(found - set(self._provided)):
            self._roles.setdefault(target, set()).add(role)
            if not self._take(target, role in _LINKED):
                self._warn(name, url, f"is left out: it {self.selection.left_out[target]}")
            elif can_name_files(target) or role is Role.CONFIG:
                self._pending.append(_Unread(target, page_base, role is Role.CONFIG))
        if found and re.match("/(?!/)", url):
            self._warn(name, url, "works only at the root of a host. Make it relative")
        if found and role is Role.SERVICE_WORKER:
            self._note_service_worker(min(found))
        if "index.html" in found and self._is_index_hidden():
            self._warn(name, url, "is now that page itself. Give the folder to keep both")
        if not found and role is not Role.MENTION:
            is_inside = addresses[0].startswith(_ROOT)
            self._warn(name, url, "was not found" if is_inside else f"{_OUTSIDE}, and is left out")

    def _name_at(self, address: str) -> str:
        """The file that a static host would answer with."""
        if not address.startswith(_ROOT):
            return ""
        path = unquote(re.split("[?#]", address.removeprefix(_ROOT))[0])
        # Escapes such as %2e%2e get past urljoin, and must not lead out of the folder.
        if path.startswith("/") or {".", ".."} & set(path.split("/")):
            return ""
        for name in (path, f"{path}/index.html".replace("//", "/").lstrip("/"), f"{path}.html"):
            if name in self._provided or name in self.selection.files:
                return name
            if os.path.isfile(self._folder / name) and not name.endswith("/"):
                return name
        return ""

    def _is_index_hidden(self) -> bool:
        """Whether a single page has taken the address of the index.html beside it."""
        index = self._folder / "index.html"
        return index.is_file() and not index.samefile(self.selection.files["index.html"])

    def _note_service_worker(self, name: str) -> None:
        if "/" not in name:
            self.selection.warnings.add(
                f"{name} is the site's own service worker, and takes the place of unbraid's. It "
                "must keep the site offline, and send the isolation headers if the host does not."
            )

    def _warn(self, name: str, what: str, problem: str) -> None:
        if name == "index.html":  # A single page is published under this name as well as its own.
            name = self.selection.files[name].name
        self.selection.warnings.add(f"{name} names {what}, which {problem}.")


def _is_html(name: str) -> bool:
    return name.lower().endswith(HTML)


def _joined(base: str, url: str) -> str:
    url = url.strip().replace("\\", "/")
    try:
        return _ROOT + url[1:] if re.match("/(?!/)", url) else urljoin(base, url)
    except ValueError:
        return ""
