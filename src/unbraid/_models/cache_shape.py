"""How much llama.cpp remembers of a conversation, from a model's metadata.

A layer keeps keys and values for every token, or only for a sliding window, or reads those of an
earlier layer, or is recurrent and has a state of fixed size. A layer of a kind that is not
recognised is counted as the first, which is the largest.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

_WINDOW_PERIODS = {"gemma2": 2, "gemma3": 6, "gemma3n": 5, "cohere2": 4, "gpt-oss": 2}
"""Every nth layer sees all tokens. llama.cpp knows this of these, and their files do not say it."""
_MAX_LAYERS = 4096


@dataclass(frozen=True)
class CacheShape:
    """How many numbers the cache holds, summed over all layers."""

    per_token: int = 0
    """The numbers for each token, in the layers that keep every token."""
    per_window_token: int = 0
    """The numbers for each token, in the layers that keep a sliding window."""
    window: int = 0
    recurrent: int = 0
    """The state of the recurrent layers, which is always f32."""
    head_sizes: frozenset[int] = frozenset()


def cache_shape(fields: Mapping[str, Any]) -> CacheShape:
    """The shape for a GGUF's metadata."""
    architecture = fields.get("general.architecture", "")

    def field(name: str, default: int = 0, layer: int = 0) -> int:
        value = fields.get(f"{architecture}.{name}", default)
        return int(value[layer] if isinstance(value, tuple) else value)

    def slides(layer: int) -> bool:
        name = "attention.sliding_window_pattern"
        if isinstance(fields.get(f"{architecture}.{name}"), tuple):
            return bool(field(name, layer=layer))
        period = field(name, _WINDOW_PERIODS.get(architecture, 1))
        return period == 0 or (layer + 1) % period != 0

    if not field("attention.causal", 1):  # An encoder reads a text at once, and keeps nothing.
        return CacheShape()
    width, window = field("embedding_length"), field("attention.sliding_window")
    inner, state = field("ssm.inner_size"), field("ssm.state_size")
    state_per_layer = (
        inner * state
        + max(field("ssm.conv_kernel") - 1, 0) * (inner + 2 * field("ssm.group_count") * state)
        + max(field("shortconv.l_cache") - 1, 0) * width
        + field("wkv.head_size") * width
    )
    layers = field("block_count") - field("attention.shared_kv_layers")
    if layers > _MAX_LAYERS:
        raise ValueError("too many layers")
    per_token = per_window_token = recurrent = 0
    head_sizes: set[int] = set()
    for layer in range(layers):
        heads = field("attention.head_count", layer=layer)
        kv_heads = field("attention.head_count_kv", heads, layer)
        if not kv_heads or (layer + 1) % (field("full_attention_interval") or 1):
            recurrent += state_per_layer
            continue
        key = field("attention.key_length", width // max(heads, 1))
        value = field("attention.value_length", key)
        if window and slides(layer):
            key = field("attention.key_length_swa", key)
            value = field("attention.value_length_swa", value)
            per_window_token += kv_heads * (key + value)
        else:
            per_token += kv_heads * (key + value)
        head_sizes |= {key, value}
    if state_per_layer and not recurrent:  # Each layer both attends and is recurrent.
        recurrent = state_per_layer * layers
    return CacheShape(per_token, per_window_token, window, recurrent, frozenset(head_sizes))
