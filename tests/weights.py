"""SmolLM2 in any size and weight type, made once and cached."""

from pathlib import Path

from llama_server import program

from unbraid._site.cache import cached, run
from unbraid._site.convert import convert

CONVERTED = ("Q8_0", "F16", "F32")


def smollm2(size: str, weight_type: str, *flags: str) -> Path:
    """The GGUF file. llama-quantize makes other types from Q8_0, or with flags from F32."""
    name = f"smollm2-{size}-{weight_type}.gguf".lower()

    def make(folder: Path) -> None:
        if weight_type in CONVERTED and not flags:
            convert(f"HuggingFaceTB/SmolLM2-{size}-Instruct", folder / name, weight_type)
        else:
            quantize = (program("llama-quantize"), "--allow-requantize", *flags)
            run(*quantize, smollm2(size, "F32" if flags else "Q8_0"), folder / name, weight_type)

    return cached("model", " ".join((name, *flags)), f"Making {name}", make) / name
