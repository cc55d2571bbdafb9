"""Converts a language model that is built like SmolLM2."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
from numpy.typing import NDArray

from unbraid._site.convert.files import (
    Config,
    Repository,
    Weights,
    add_weights,
    differences,
    refuse,
    writing,
)

_UNSUPPORTED_SETTINGS = ("rope_scaling", "attention_bias", "mlp_bias", "quantization_config")
_PRE_TOKENIZER = [
    {"type": "Digits", "individual_digits": True},
    {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True},
]


def convert(repository: Repository, target: Path, weight_type: str) -> None:
    """Write the model."""
    config = repository.read("config.json")
    check(repository, config)
    write(repository, config, repository.weights(), target, weight_type)


def check(repository: Repository, config: Config) -> None:
    """Refuse any other model, before its weights are fetched."""
    refuse(_config_problems(config))
    refuse(_tokenizer_problems(repository, config))


def write(
    repository: Repository, config: Config, weights: Weights, target: Path, weight_type: str
) -> None:
    """Write these weights, with the repository's tokenizer and template."""
    with writing(target, "llama", repository, weight_type) as writer:
        _add_shape(writer, config)
        _add_tokenizer(writer, config, repository.read("tokenizer.json"))
        writer.add_chat_template(repository.read("tokenizer_config.json")["chat_template"])
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
        permuted = {name: _permuted(name, tensor, config) for name, tensor in weights.items()}
        add_weights(writer, names, permuted, weight_type)


def _config_problems(config: Config) -> Iterator[str]:
    yield from differences(config, model_type="llama", hidden_act="silu")
    yield from (f"{key} is set" for key in _UNSUPPORTED_SETTINGS if config.get(key))
    if "rope_theta" not in config:
        yield "rope_theta is missing"
    width = config.get("head_dim")
    if width and width * config.get("num_attention_heads", 0) != config.get("hidden_size"):
        yield "head_dim is not hidden_size over num_attention_heads"


def _tokenizer_problems(repository: Repository, config: Config) -> Iterator[str]:
    tokenizer = repository.read("tokenizer.json")
    splitters = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers")
    is_bpe = tokenizer["model"].get("type") == "BPE"
    if not is_bpe or splitters != _PRE_TOKENIZER or tokenizer.get("normalizer"):
        yield "the tokenizer splits text in another way"
    elif len(_tokens(tokenizer)) != config["vocab_size"]:
        yield "the tokenizer's vocabulary is not of vocab_size"
    if not isinstance(repository.read("tokenizer_config.json").get("chat_template"), str):
        yield "tokenizer_config.json has no single chat_template"


def _tokens(tokenizer: Config) -> list[str]:
    added = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    vocabulary = tokenizer["model"]["vocab"] | added
    return sorted(vocabulary, key=vocabulary.get)


def _add_shape(writer: gguf.GGUFWriter, config: Config) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _add_tokenizer(writer: gguf.GGUFWriter, config: Config, tokenizer: Config) -> None:
    tokens = _tokens(tokenizer)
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


def _permuted(name: str, tensor: NDArray[Any], config: Config) -> NDArray[Any]:
    """llama.cpp rotates neighbouring rows; transformers rotates the halves of each head."""
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    if count := heads.get(name.split(".")[-2]):
        return tensor.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
    return tensor
