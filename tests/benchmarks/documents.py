"""Embedding beside stock wllama and transformers.js, and a search of 10,000 passages."""

import tarfile
from pathlib import Path

from huggingface_hub import hf_hub_download

from unbraid._site import models
from unbraid._site.cache import cached, run

PACKAGES = {
    "transformers": "@huggingface/transformers@4.3.2",
    "onnxruntime": "onnxruntime-web@1.31.0-dev.20260914-8d85527a0",
}
"""The second is the version that the first depends on."""
ONNX_MODEL = "Xenova/all-MiniLM-L6-v2"
ONNX_FILES = (
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "onnx/model_quantized.onnx",
    "onnx/model.onnx",
)


def peer_files():
    """transformers.js, its runtime and its model, by their addresses on the site."""

    def fetch(folder):
        for name, package in PACKAGES.items():
            packed = folder / run("npm", "pack", "--silent", package, cwd=folder).strip()
            with tarfile.open(packed) as archive:
                archive.extractall(folder / name, filter="data")
            packed.unlink()

    folder = cached("transformers.js", str(PACKAGES), "Fetching transformers.js", fetch)
    files = {f"peer/{path.name}": path for path in folder.glob("*/package/dist/*")}
    files["peer/embed.js"] = Path(__file__).with_name("transformers_peer.js")
    return files | {
        f"peer/{ONNX_MODEL}/{name}": Path(hf_hub_download(ONNX_MODEL, name)) for name in ONNX_FILES
    }


def in_page(rig, name):
    url = rig.serve(models.obtain("minilm").files[0])
    return rig.rows_in_page(f"documents_in_page.{name}({url!r}, inputs['prose'])")


def embedding(rig):
    rig.site |= peer_files()
    return in_page(rig, "embedding")


def search(rig):
    return in_page(rig, "search")
