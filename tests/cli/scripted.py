"""Checkpoints that answer every prompt with the same tokens."""

import json

import numpy as np
from harness import Copy

# In the manner of Llama 3, with calls as bare JSON.
BARE_CALLS = """{%- for tool in tools or [] %}Use {{ tool.function.name }}. {% endfor -%}
{%- for turn in messages %}<|im_start|>{{ turn.role }}
{% for call in turn.tool_calls or [] -%}
{"name": "{{ call.function.name }}", "parameters": {{ call.function.arguments | tojson }}}
{%- else %}{{ turn.content }}{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


def scripted(folder, pieces, special=(), template=None, skips=None):
    """Each piece becomes a token, which the one before leads to. Any other token leads to the first piece.

    The piece that it `skips` is in the vocabulary, but not in the answer.
    """
    model = Copy("llama", folder)
    tokenizer = json.loads((model.path / "tokenizer.json").read_text())
    first = model.config["vocab_size"]
    for number, piece in enumerate(pieces, first):
        assert piece not in tokenizer["model"]["vocab"] and pieces.count(piece) == 1
        flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
        tokenizer["added_tokens"].append({"id": number, "content": piece, "special": piece in special} | flags)
    (model.path / "tokenizer.json").write_text(json.dumps(tokenizer))
    if template:
        (model.path / "chat_template.jinja").write_text(template)

    size, width = first + len(pieces), model.config["hidden_size"]
    model.config |= {"vocab_size": size, "tie_word_embeddings": False, "max_position_embeddings": 2048}
    table = np.eye(width)[[0] * first + list(range(1, len(pieces) + 1))]
    head = np.zeros((size, width))
    head[[*range(first, size), model.config["eos_token_id"]], range(len(pieces) + 1)] = 4
    if skips:
        table[first + pieces.index(skips) - 1] = table[first + pieces.index(skips)]
    arrays = {name: np.full(shape, "norm" in name) for name, (_, shape, _) in model.tensors.items()}
    arrays |= {"model.embed_tokens.weight": table, "lm_head.weight": head}
    model.tensors = {name: ("F32", list(one.shape), one.astype("<f4").tobytes()) for name, one in arrays.items()}
    return model.save()
