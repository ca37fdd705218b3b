"""Real weights: 6 GB of them."""

import json
import re
import time
from pathlib import Path

import pytest
from harness import assert_answers_as, result
from serving import asking, serving

MODEL = "HuggingFaceTB/SmolLM3-3B"
EXPECTED = Path(__file__).parent / "smollm3_expected.json"


def test_float_answers_as_transformers_does():
    assert_answers_as(EXPECTED, MODEL)


@pytest.mark.parametrize("case", json.loads(EXPECTED.read_text())["cases"])
def test_the_thinking_switch_gives_transformers_prompt(case):
    today = re.sub("Today Date: .*", time.strftime("Today Date: %d %B %Y"), case["prompt"])
    prompt = result("run", MODEL, "-p", case["question"], "--think" if case["thinks"] else "--no-think", "-n", 1)
    assert prompt["prompt_ids"] == result("run", MODEL, "--raw", "-p", today, "-n", 1)["prompt_ids"]


def test_calls_a_tool_and_reads_its_result():
    city = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    weather = {"name": "get_weather", "description": "The weather in a city", "parameters": city}
    request = asking("What is the weather in Oslo?", tools=[{"type": "function", "function": weather}], max_tokens=60)
    request["messages"].insert(0, {"role": "system", "content": "/no_think"})
    with serving(MODEL) as server:
        message = server.ask(request)[1]["choices"][0]["message"]
        [call] = message["tool_calls"]
        assert (call["function"]["name"], json.loads(call["function"]["arguments"])) == (
            "get_weather",
            {"city": "Oslo"},
        )
        request["messages"] += [message, {"role": "tool", "tool_call_id": call["id"], "content": "Snow, -7 degrees"}]
        assert "snow" in server.ask(request)[1]["choices"][0]["message"]["content"].lower()
