"""What a training run leaves beside its weights."""

import json
import shutil

from harness import MODELS, VISION, continuation, refusal, result


def adapter_in(folder):
    return shutil.copytree(MODELS / "llama-lora", folder)


def test_an_adapters_own_template_counts(tmp_path):
    adapter = adapter_in(tmp_path / "adapter")
    (adapter / "chat_template.jinja").write_text("Q: {{ messages[0].content }} A:")
    answer = result("run", adapter, "--base", MODELS / "llama", "-p", "When?", "-n", 1)
    assert answer["prompt_ids"] == result("tokenize", MODELS / "llama", "-p", "Q: When? A:")["ids"]


def test_an_adapter_has_its_own_generation_config_or_else_its_bases(tmp_path, copy_of):
    base, adapter = copy_of("llama").path, adapter_in(tmp_path / "adapter")
    run = ("run", adapter, "--base", base, "-p", "a", "-n", 20, "--seed", 1)
    hot = result(*run, "--temperature", 3, "--top-k", 200, "--top-p", 1)["ids"]
    sampling = {"do_sample": True, "temperature": 3, "top_k": 200}
    (adapter / "generation_config.json").write_text(json.dumps(sampling | {"eos_token_id": hot[5]}))
    assert result(*run, "--model-sampling")["ids"][:5] == hot[:5]
    assert result(*run, "--model-sampling")["finish_reason"] == "stop"

    (adapter / "generation_config.json").unlink()
    (base / "generation_config.json").write_text(json.dumps(sampling))
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(base / name, adapter)
    assert result(*run, "--model-sampling")["ids"] == hot


def test_an_adapters_own_image_settings_count(tmp_path, copy_of):
    smaller = copy_of("qwen2_vl", models=VISION).path
    settings = json.loads((smaller / "processor_config.json").read_text())["image_processor"] | {"max_pixels": 640}
    (smaller / "processor_config.json").unlink()
    adapter = adapter_in(tmp_path / "adapter")
    for folder in (smaller, adapter):
        (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    own, expected, of_base = (
        result("tokenize", *model, "-p", "What?", "--image", VISION / "wide.png")["ids"]
        for model in ([adapter, "--base", VISION / "qwen2_vl"], [smaller], [VISION / "qwen2_vl"])
    )
    assert own == expected != of_base


def test_a_trainers_folder_names_its_last_checkpoint(tmp_path):
    for step in (500, 1000):
        adapter_in(tmp_path / f"checkpoint-{step}")
    assert f"the last is {tmp_path}/checkpoint-1000" in refusal("run", tmp_path, "-p", "a")


def test_yarn_stretches_a_context_that_the_config_leaves_as_it_was(copy_of):
    model = copy_of("qwen3")
    model.config["rope_parameters"] |= {"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 32}
    answers = []
    for declared in (128, 40):
        model.config["max_position_embeddings"] = declared
        answers.append(continuation(model.save(), "A river", 100, "--context", 128)["logprobs"])
    assert len(answers[0]) == 100 and answers[0] == answers[1]
    assert "the model has 128" in refusal("run", model.path, "-p", "a", "--context", 129)
    model.config["original_max_position_embeddings"] = model.config["rope_parameters"].pop(
        "original_max_position_embeddings"
    )
    assert continuation(model.save(), "A river", 100, "--context", 128)["logprobs"] == answers[0]
