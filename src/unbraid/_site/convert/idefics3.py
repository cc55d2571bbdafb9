"""Converts a model that is built like SmolVLM, into a language model and its projector."""

from pathlib import Path

import gguf

from unbraid._models.hub import PROJECTOR_PREFIX
from unbraid._site.convert import llama
from unbraid._site.convert.files import (
    Config,
    Repository,
    Weights,
    add_weights,
    differences,
    refuse,
    writing,
)

_SEEING_PARTS = ("model.vision_model.", "model.connector.")


def convert(repository: Repository, target: Path, weight_type: str) -> None:
    """Write both files."""
    config = repository.read("config.json")
    end_of_turn = repository.read("generation_config.json")["eos_token_id"]
    text_config = config["text_config"] | {"eos_token_id": end_of_turn}
    llama.check(repository, text_config)
    refuse(differences(config["vision_config"], hidden_act="gelu_pytorch_tanh"))
    text, seeing = {}, {}
    for name, tensor in repository.weights().items():
        if name.startswith(_SEEING_PARTS):
            seeing[name] = tensor
        else:
            text[name.replace("text_model.", "")] = tensor
    llama.write(repository, text_config, text, target, weight_type)
    projector = target.with_name(PROJECTOR_PREFIX + target.name)
    _write_projector(repository, config, seeing, projector, weight_type)


def _write_projector(
    repository: Repository, config: Config, weights: Weights, target: Path, weight_type: str
) -> None:
    """Write the projector, without the size to which the publisher enlarges images.

    With that size, each image would be cut into as many as 17 tiles.
    """
    vision, processor = config["vision_config"], repository.read("preprocessor_config.json")
    with writing(target, "clip", repository, weight_type) as writer:
        writer.add_clip_has_vision_encoder(True)
        writer.add_clip_projector_type(gguf.VisionProjectorType.IDEFICS3)
        writer.add_vision_projection_dim(config["text_config"]["hidden_size"])
        writer.add_vision_projector_scale_factor(config["scale_factor"])
        writer.add_vision_image_size(vision["image_size"])
        writer.add_vision_patch_size(vision["patch_size"])
        writer.add_vision_embedding_length(vision["hidden_size"])
        writer.add_vision_feed_forward_length(vision["intermediate_size"])
        writer.add_vision_block_count(vision["num_hidden_layers"])
        writer.add_vision_head_count(vision["num_attention_heads"])
        writer.add_vision_attention_layernorm_eps(vision["layer_norm_eps"])
        writer.add_vision_use_gelu(True)
        writer.add_vision_image_mean(processor["image_mean"])
        writer.add_vision_image_std(processor["image_std"])
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.MMPROJ, vision["num_hidden_layers"])
        add_weights(writer, names, weights, weight_type)
