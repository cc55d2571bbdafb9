"""Fills web/vendor with wllama, modified."""

import shutil
from pathlib import Path

from unbraid._kernels.patches import patch
from unbraid._kernels.replacements import COMPAT, REPLACED, USUAL, modify

_NOTICE = """\
wllama.js and wllama.wasm come from wllama, which includes llama.cpp. Both are under the MIT
licence, and LICENCE has wllama's notice.

wllama.wasm is NOT the published binary. unbraid has modified it, by adding its own flash attention,
GELU, layer normalisation and arithmetic on rows, and by replacing these functions:

{functions}

stock.patch restores the published binary. baseline.patch gives the modified one without relaxed
SIMD. wasm32.patch makes the same modifications to the binary of @wllama/wllama-compat.
"""


def write(node_modules: Path, folder: Path) -> None:
    """Link the kernels into the pinned binaries, and write all that a page needs of wllama."""
    usual, compat = ((node_modules / pin.path).read_bytes() for pin in (USUAL, COMPAT))
    fastest = modify(USUAL, usual, relaxed=True)
    files = {
        "wllama.wasm": fastest,
        "stock.patch": patch(fastest, usual),
        "baseline.patch": patch(fastest, modify(USUAL, usual, relaxed=False)),
        "wasm32.patch": patch(compat, modify(COMPAT, compat, relaxed=False)),
        "NOTICE": _NOTICE.format(functions="\n".join(f"    {name}" for name in REPLACED)).encode(),
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    wllama = node_modules / "@wllama/wllama"
    shutil.copyfile(wllama / "esm/index.min.js", folder / "wllama.js")
    shutil.copyfile(wllama / "LICENCE", folder / "LICENCE")
