"""Small models of recurrent and sliding-window architectures, with random weights.

Their states are large for their size, so that a leak of checkpoints shows soon.
"""

import gguf
import numpy as np

WIDTH, HEAD, CONTEXT = 64, 256, 1024
TOKENS = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]


def _common(kv_heads, head):
    norms = {"attn_norm": [WIDTH], "post_attention_norm": [WIDTH]}
    feed_forward = {f"ffn_{name}": [WIDTH, WIDTH] for name in ("gate", "up", "down")}
    attention = {f"attn_{name}": [kv_heads * head, WIDTH] for name in "qkv"}
    attention |= {"attn_output": [WIDTH, kv_heads * head]}
    return norms | feed_forward, attention | {"attn_q_norm": [head], "attn_k_norm": [head]}


def _qwen35():
    """Three gated delta nets, and then attention."""
    heads, state = 32, 128
    inner, mixed = heads * state, heads * state + 2 * state
    fields = {
        "attention.head_count": 1,
        "full_attention_interval": 4,
        "rope.dimension_count": 64,
        "rope.dimension_sections": [11, 11, 10, 0],
        "ssm.conv_kernel": 4,
        "ssm.inner_size": inner,
        "ssm.state_size": state,
        "ssm.time_step_rank": heads,
        "ssm.group_count": 1,
    }
    common, attention = _common(1, HEAD)
    recurrent = {"attn_qkv": [mixed, WIDTH], "attn_gate": [inner, WIDTH], "ssm_norm": [state]}
    recurrent |= {"ssm_conv1d": [mixed, 4], "ssm_dt.bias": [heads], "ssm_a.": [heads]}
    recurrent |= {
        "ssm_alpha": [heads, WIDTH],
        "ssm_beta": [heads, WIDTH],
        "ssm_out": [WIDTH, inner],
    }
    last = common | attention | {"attn_q": [2 * HEAD, WIDTH]}
    return fields, {}, [common | recurrent] * 3 + [last]


def _gemma4():
    """Sliding and full layers take turns, and the last two share the caches of earlier ones."""
    heads = 24
    fields = {
        "attention.head_count": heads,
        "attention.key_length_swa": HEAD // 2,
        "attention.value_length_swa": HEAD // 2,
        "attention.shared_kv_layers": 2,
        "attention.sliding_window": 128,
        "attention.sliding_window_pattern": [True, True, True, True, False, True, False],
        "embedding_length_per_layer_input": 0,
        "rope.dimension_count_swa": HEAD // 2,
    }
    norms = {"ffn_norm": [WIDTH], "post_ffw_norm": [WIDTH]}
    parts = (
        _common(heads, HEAD // 2 if slides else HEAD)
        for slides in fields["attention.sliding_window_pattern"]
    )
    layers = [common | attention | norms for common, attention in parts]
    return fields, {"rope_freqs": [HEAD // 2]}, layers


ARCHITECTURES = {"qwen35": _qwen35, "gemma4": _gemma4}


def write(path, architecture):
    fields, tensors, layers = ARCHITECTURES[architecture]()
    fields |= {
        "block_count": len(layers),
        "context_length": CONTEXT,
        "embedding_length": WIDTH,
        "feed_forward_length": WIDTH,
        "attention.key_length": HEAD,
        "attention.value_length": HEAD,
        "attention.layer_norm_rms_epsilon": 1e-6,
    }
    writer = gguf.GGUFWriter(path, architecture)
    adders = {int: writer.add_uint32, float: writer.add_float32, list: writer.add_array}
    for name, value in fields.items():
        adders[type(value)](f"{architecture}.{name}", value)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(TOKENS)
    writer.add_token_types([gguf.TokenType.CONTROL] * 3 + [gguf.TokenType.BYTE] * 256)
    writer.add_chat_template("{% for message in messages %}{{ message.content }}\n{% endfor %}")
    tensors |= {"token_embd": [len(TOKENS), WIDTH], "output_norm": [WIDTH]}
    for index, layer in enumerate(layers):
        tensors |= {f"blk.{index}.{name}": shape for name, shape in layer.items()}
    random = np.random.default_rng(0)
    for name, shape in tensors.items():
        values = random.normal(0, 0.1, shape) if len(shape) == 2 else np.ones(shape)
        values *= -1 if "ssm_a." in name else 1
        full_name = name.rstrip(".") if name.endswith((".", ".bias")) else f"{name}.weight"
        writer.add_tensor(full_name, values.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
