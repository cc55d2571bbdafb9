"""Reads a repository, and writes a GGUF."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  Teaches NumPy the bfloat16 that weights are stored in.
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file

from unbraid._site.cache import SetupError

Weights = Mapping[str, NDArray[Any]]
Config = dict[str, Any]
_NEVER_QUANTIZED = ("position_embd", "token_types", "patch_embd")


@dataclass(frozen=True)
class Repository:
    """A model's files on the Hub."""

    name: str

    def read(self, path: str) -> Any:
        """A JSON file."""
        return json.loads(Path(hf_hub_download(self.name, path)).read_bytes())

    def weights(self) -> Weights:
        """Every tensor, by name."""
        return load_file(hf_hub_download(self.name, "model.safetensors"))


def refuse(problems: Iterable[str]) -> None:
    """Refuse what would convert without an error, and then write nonsense."""
    if found := "; ".join(problems):
        raise SetupError(
            "convert_from takes only models built like SmolLM2, SmolVLM or all-MiniLM, and in this "
            f"one {found}. Convert it with llama.cpp's convert_hf_to_gguf.py, and give the GGUF "
            "as source."
        )


def differences(config: Config, **needed: object) -> Iterator[str]:
    """A problem for each setting that has another value."""
    for key, value in needed.items():
        if config.get(key) != value:
            yield f"{key} is {config.get(key)!r} and not {value!r}"


@contextmanager
def writing(
    target: Path, architecture: str, repository: Repository, weight_type: str
) -> Iterator[gguf.GGUFWriter]:
    """A writer to add to. The file is written at the end."""
    writer = gguf.GGUFWriter(target, architecture)
    writer.add_name(repository.name.rpartition("/")[2])
    writer.add_file_type(
        gguf.LlamaFileType["ALL_F32" if weight_type == "F32" else f"MOSTLY_{weight_type}"]
    )
    yield writer
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file(progress=True)
    writer.close()


def add_weights(
    writer: gguf.GGUFWriter, names: gguf.TensorNameMap, weights: Weights, weight_type: str
) -> None:
    """Add tensors under llama.cpp's names. Only the matrices of products get the weight type."""
    kind = gguf.GGMLQuantizationType[weight_type]
    for source, stored in weights.items():
        name = names.get_name(source, try_suffixes=[".weight", ".bias"])
        if name is None:
            raise ValueError(f"The tensor {source} is not part of this architecture.")
        tensor = stored.astype(np.float32)
        if tensor.ndim == 1 or any(part in name for part in _NEVER_QUANTIZED):
            writer.add_tensor(name, tensor)
        else:
            writer.add_tensor(name, gguf.quantize(tensor, kind), raw_dtype=kind)
