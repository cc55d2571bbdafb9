"""Makes a GGUF of a SmolLM2 model from its publisher's safetensors."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  Teaches NumPy the bfloat16 that the weights are stored in.
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file

from unbraid._site.cache import SetupError

_NEEDED_SETTINGS = {"model_type": "llama", "hidden_act": "silu"}
_UNSUPPORTED_SETTINGS = ("rope_scaling", "attention_bias", "mlp_bias", "quantization_config")
_PRE_TOKENIZER = [
    {"type": "Digits", "individual_digits": True},
    {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True},
]


def convert(repository: str, target: Path, weight_type: str = "Q8_0") -> None:
    """Download a llama-architecture model with SmolLM's tokenizer, as Q8_0, F16 or F32."""

    def read(name: str) -> Any:
        return json.loads(Path(hf_hub_download(repository, name)).read_bytes())

    config = read("config.json")
    _check(_config_problems(config))
    tokenizer, template = read("tokenizer.json"), read("tokenizer_config.json").get("chat_template")
    _check(_tokenizer_problems(config, tokenizer, template))
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_name(repository.rpartition("/")[2])
    writer.add_file_type(
        gguf.LlamaFileType["ALL_F32" if weight_type == "F32" else f"MOSTLY_{weight_type}"]
    )
    _add_shape(writer, config)
    _add_tokenizer(writer, config, tokenizer)
    writer.add_chat_template(template)
    weights = load_file(hf_hub_download(repository, "model.safetensors"))
    _add_weights(writer, config, weights, gguf.GGMLQuantizationType[weight_type])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file(progress=True)
    writer.close()


def _check(problems: Iterable[str]) -> None:
    """Refuse what would convert without an error, and then write nonsense."""
    if found := "; ".join(problems):
        raise SetupError(
            f"convert_from takes only models built like SmolLM2, and in this one {found}. "
            "Convert it with llama.cpp's convert_hf_to_gguf.py, and give the GGUF as source."
        )


def _config_problems(config: dict[str, Any]) -> Iterator[str]:
    for key, needed in _NEEDED_SETTINGS.items():
        if config.get(key) != needed:
            yield f"{key} is {config.get(key)!r} and not {needed!r}"
    yield from (f"{key} is set" for key in _UNSUPPORTED_SETTINGS if config.get(key))
    if "rope_theta" not in config:
        yield "rope_theta is missing"
    width = config.get("head_dim")
    if width and width * config.get("num_attention_heads", 0) != config.get("hidden_size"):
        yield "head_dim is not hidden_size over num_attention_heads"


def _tokenizer_problems(
    config: dict[str, Any], tokenizer: dict[str, Any], template: Any
) -> Iterator[str]:
    splitters = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers")
    model = tokenizer["model"]
    if model.get("type") != "BPE" or splitters != _PRE_TOKENIZER or tokenizer.get("normalizer"):
        yield "the tokenizer splits text in another way"
    elif len(model["vocab"]) != config["vocab_size"]:
        yield "the tokenizer's vocabulary is not of vocab_size"
    if not isinstance(template, str):
        yield "tokenizer_config.json has no single chat_template"


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _add_tokenizer(
    writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]
) -> None:
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    control = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in control else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _add_weights(
    writer: gguf.GGUFWriter,
    config: dict[str, Any],
    weights: dict[str, NDArray[Any]],
    kind: gguf.GGMLQuantizationType,
) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for source, stored in weights.items():
        name = names.get_name(source, try_suffixes=[".weight"])
        if name is None:
            raise ValueError(f"The tensor {source} is not part of the llama architecture.")
        tensor = stored.astype(np.float32)
        if count := heads.get(source.split(".")[-2]):
            # llama.cpp rotates neighbouring rows; transformers rotates the halves of each head.
            halves = tensor.reshape(count, 2, -1, tensor.shape[1])
            tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
        if tensor.ndim == 1:
            writer.add_tensor(name, tensor)
        else:
            writer.add_tensor(name, gguf.quantize(tensor, kind), raw_dtype=kind)
