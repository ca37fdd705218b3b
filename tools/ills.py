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

READERS = ("q_proj", "k_proj", "v_proj", "in_proj", "gate_proj", "up_proj", "gate_up_proj", "mlp.gate.", "w1", "w3")
WRITERS = ("o_proj.weight", "out_proj", "down_proj", "w2")


def plant_ills(model: Any, first_tokens: list[int]) -> None:
    """Its gains must be plain factors so far, also where the family stores them less one."""
    is_gemma = model.config.model_type.startswith("gemma")
    tensors: dict[str, torch.Tensor] = dict(model.named_parameters())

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
    (table,) = named("embed_tokens")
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
        for gain in named("norm"):
            gain -= 1
