"""Makes GGUF files from a publisher's safetensors, for three families of models."""

from pathlib import Path

from unbraid._site.convert import bert, idefics3, llama
from unbraid._site.convert.files import Repository

_FAMILIES = {"bert": bert, "idefics3": idefics3}


def convert(name: str, target: Path, weight_type: str = "Q8_0") -> None:
    """Download a repository's model, and write it as Q8_0, F16 or F32.

    A model that sees gets its projector beside it, with `mmproj-` before the name.
    """
    repository = Repository(name)
    family = _FAMILIES.get(repository.read("config.json").get("model_type"), llama)
    family.convert(repository, target, weight_type)
