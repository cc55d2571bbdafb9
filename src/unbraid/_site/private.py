"""Tells the files and folders that must not be published with a page."""

import re
from pathlib import Path

RECORD = ".unbraid-site.json"
"""The list of its own files that `unbraid bundle` leaves in a folder."""

_SECRET_NAME = re.compile(
    r"""
    (.*\.)?env | .*\.env\..* | id_(rsa|dsa|ecdsa|ed25519).*
    | .*\.(pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|ovpn|tfstate|tfvars)
    | (.*[-_.])?(secrets?|credentials?|passwords?|api[-_]?keys?|service[-_]?account)
      ([-_][^.]*)?((\..*)?\.(json|toml|ya?ml|txt|csv|ini|cfg|conf|py|js))?
    | (.*[-_.])?token(\.(json|txt))?
    """,
    re.IGNORECASE | re.VERBOSE,
)
_PRIVATE_KEY = re.compile(
    rb"PRIVATE KEY( BLOCK)?-----(\s|\\[rn])+([\w+/]{20}|Proc-Type|Version|Comment)"
    rb"|^PuTTY-User-Key-File"
)
_KEY_SEARCH_BYTES = 1 << 16


def folder_problem(folder: Path, is_linked: bool = False) -> str:
    """Why a folder is left out, or "". If a page links into it, a suspicious name is allowed."""
    if folder.name.startswith(".") and folder.name != ".well-known":
        return "is hidden"
    if (folder / RECORD).exists() or (folder / "unbraid/version.json").exists():
        return "is a bundle"
    if (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").is_dir():
        return "is a Python environment"
    if is_linked:
        return ""
    if folder.name in ("venv", "site-packages", "node_modules", "__pycache__"):
        return "holds installed or cached files"
    return _name_problem(folder)


def file_problem(file: Path, is_linked: bool = False) -> str:
    """Why a file is left out, or "". If a page links to it, a suspicious name is allowed."""
    if file.name.startswith("."):
        return "is hidden"
    with file.open("rb") as stream:
        if _PRIVATE_KEY.search(stream.read(_KEY_SEARCH_BYTES)):
            return "holds a private key"
    if is_linked:
        return ""
    if file.name.endswith(("~", ".bak", ".orig", ".swp")):
        return "is a backup"
    return _name_problem(file)


def _name_problem(path: Path) -> str:
    return "may hold secrets" if _SECRET_NAME.fullmatch(path.name) else ""
