"""Converts a sentence-transformers model that is built like all-MiniLM."""

from collections.abc import Iterator
from pathlib import Path

import gguf

from unbraid._site.convert.files import (
    Config,
    Repository,
    add_weights,
    differences,
    refuse,
    writing,
)

_POOLING: dict[tuple[str, ...], gguf.PoolingType] = {
    ("pooling_mode_mean_tokens",): gguf.PoolingType.MEAN,
    ("pooling_mode_cls_token",): gguf.PoolingType.CLS,
}
_MODULES = ("Transformer", "Pooling", "Normalize")
_POSITIONS = "embeddings.position_embeddings.weight"
_UNUSED = ("pooler.", "embeddings.position_ids")


def convert(repository: Repository, target: Path, weight_type: str) -> None:
    """Write the model. Its context is the length at which sentence-transformers cuts a text."""
    config, tokenizer = repository.read("config.json"), repository.read("tokenizer.json")
    refuse(_problems(repository, config, tokenizer))
    window = repository.read("sentence_bert_config.json")["max_seq_length"]
    weights = {
        name: tensor[:window] if name == _POSITIONS else tensor
        for name, tensor in repository.weights().items()
        if not name.startswith(_UNUSED)
    }
    with writing(target, "bert", repository, weight_type) as writer:
        writer.add_context_length(window)
        writer.add_embedding_length(config["hidden_size"])
        writer.add_block_count(config["num_hidden_layers"])
        writer.add_feed_forward_length(config["intermediate_size"])
        writer.add_head_count(config["num_attention_heads"])
        writer.add_layer_norm_eps(config["layer_norm_eps"])
        writer.add_causal_attention(False)
        writer.add_pooling_type(_POOLING[_pooling_modes(repository)])
        writer.add_token_type_count(config["type_vocab_size"])
        _add_tokenizer(writer, tokenizer)
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
        add_weights(writer, names, weights, weight_type)


def _problems(repository: Repository, config: Config, tokenizer: Config) -> Iterator[str]:
    yield from differences(config, hidden_act="gelu", position_embedding_type="absolute")
    yield from differences(tokenizer.get("normalizer") or {}, type="BertNormalizer", lowercase=True)
    modules = [module["type"].rpartition(".")[2] for module in repository.read("modules.json")]
    yield from (f"there is a {name} module" for name in modules if name not in _MODULES)
    if _pooling_modes(repository) not in _POOLING:
        yield "the pooling is neither the mean nor the first token"


def _pooling_modes(repository: Repository) -> tuple[str, ...]:
    settings = repository.read("1_Pooling/config.json")
    return tuple(key for key, is_on in settings.items() if key.startswith("pooling_mode") and is_on)


def _add_tokenizer(writer: gguf.GGUFWriter, tokenizer: Config) -> None:
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    control = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("bert")
    writer.add_token_list([token if token in control else _spelled(token) for token in tokens])
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in control else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_bos_token_id(vocabulary["[CLS]"])
    writer.add_sep_token_id(vocabulary["[SEP]"])
    writer.add_unk_token_id(vocabulary["[UNK]"])
    writer.add_pad_token_id(vocabulary["[PAD]"])
    writer.add_mask_token_id(vocabulary["[MASK]"])


def _spelled(token: str) -> str:
    """WordPiece marks the pieces that go on with a word; llama.cpp marks those that start one."""
    return token.removeprefix("##") if token.startswith("##") else f"\u2581{token}"
