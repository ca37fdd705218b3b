"""Gives a tiny random model of transformers the ills that trained ones have, and that random weights hide."""

from typing import Any

import torch

# Channels of the residual stream.
MARK = 3  # only a first token has it
SINK = 5  # where that token's huge activation goes
STEADY = 9  # loud in every token
OUTLIERS = [12, 40]  # loud behind the norms

SINK_SIZE = 500
GEMMA_SINK_SIZE = 100_000
GEMMA_STEADY_SIZE = 2000
OUTLIER_FACTOR = 20
LAYER_SCALARS = (0.9, 0.005, 0.5, 0.8)

READERS = ("q_proj", "k_proj", "v_proj", "in_proj", "gate_proj", "up_proj", "gate_up_proj", "mlp.gate.", "w1", "w3")
WRITERS = ("o_proj.weight", "out_proj", "down_proj", "w2")


def plant_ills(model: Any, first_tokens: list[int]) -> None:
    """Its gains must be plain factors so far, also where the family stores them less one."""
    family = model.config.model_type.removesuffix("_text")
    is_gemma = family.startswith("gemma")
    tensors: dict[str, torch.Tensor] = {
        name.replace("language_model.", ""): tensor
        for name, tensor in (*model.named_parameters(), *model.named_buffers())
        if "visual" not in name
    }

    def named(*parts: str, layer: int | None = None) -> list[torch.Tensor]:
        prefix = "" if layer is None else f"model.layers.{layer}."
        return [t for name, t in tensors.items() if name.startswith(prefix) and any(part in name for part in parts)]

    pre_norms = named(
        "input_layernorm",
        "pre_feedforward_layernorm" if is_gemma else "post_attention_layernorm",
        "operator_norm",
        "ffn_norm",
    )
    (final_norm,) = named("model.norm.", "embedding_norm")

    # As in trained models, one neuron of the first MLP knows a first token, and writes a huge value for it.
    (table,) = named("embed_tokens.weight")
    table[:, MARK] = 0
    table[first_tokens, MARK] = 2
    gate, up = named("gate_proj", "up_proj", "w1", "w3", layer=0)
    (down,) = named("down_proj", "w2", layer=0)
    for writer in named(*WRITERS, "o_proj.bias", layer=0):
        writer[[MARK, SINK]] = 0
    for reader in named(*READERS):
        if reader.dim() > 1:
            reader[..., MARK] = 0
            reader[..., OUTLIERS] /= OUTLIER_FACTOR
    gate[0] = up[0] = down[:, 0] = 0
    gate[0, MARK] = up[0, MARK] = SINK_SIZE**0.5 / 6  # the mark is about 6 once it is normalized
    down[SINK, 0] = 1
    for gain in pre_norms:
        gain[OUTLIERS] *= OUTLIER_FACTOR
    for gain in [*pre_norms, final_norm]:
        gain[SINK] = 0.01
    final_norm[MARK] = 0

    if is_gemma:
        root = model.config.hidden_size**0.5
        # The table is multiplied by that. At its full size, the tied head would echo the last token.
        table /= 4
        table[:, MARK] *= 2
        final_norm *= 4
        gate[0, MARK] = up[0, MARK] = 1  # the norm behind the MLP makes it huge
        named("post_feedforward_layernorm", layer=0)[0][SINK] = GEMMA_SINK_SIZE / root
        # A bias keeps the loud channel steady. Later norms silence it, and make up for it in the other channels.
        named("o_proj.bias", layer=0)[0][STEADY] = 8
        named("post_attention_layernorm", layer=0)[0][STEADY] = GEMMA_STEADY_SIZE / 8
        for gain in [*pre_norms[1:], final_norm]:
            gain *= GEMMA_STEADY_SIZE / root / 2
            gain[[SINK, STEADY]] = 0

    if family == "gemma4":
        shrunk = 1.0  # what the layers' scalars have made of the stream, which later branches keep up with
        for layer, scalar in enumerate(LAYER_SCALARS):
            (reader,) = named("per_layer_input_gate", layer=layer)
            reader /= shrunk
            reader[:, SINK] /= GEMMA_SINK_SIZE
            reader[:, STEADY] /= GEMMA_STEADY_SIZE
            for gain in named("post_", layer=layer):
                gain *= shrunk
            named("layer_scalar", layer=layer)[0].fill_(scalar)
            shrunk *= scalar
        for gain in named("k_norm"):
            gain /= len(gain) ** 0.5  # nothing else scales the scores

    if family == "qwen3_5":
        for log_speeds in named("A_log"):
            log_speeds.copy_(torch.linspace(-9, 0.5, len(log_speeds)))  # decays from 0.9999 down
        # All channels of the first head's keys are alike, so that the same two keys come again and again.
        config = model.config.get_text_config()
        first = config.linear_num_key_heads * config.linear_key_head_dim
        for weight in named("in_proj_qkv", "conv1d"):
            weight[first : first + config.linear_key_head_dim] = weight[first].clone()

    if family in ("gemma3", "qwen3_5"):
        for name, gain in tensors.items():
            if "norm" in name and "linear_attn" not in name:
                gain.sub_(1)
