"""/v1/responses through OpenAI's own client, and /tokenize."""

import base64
import json

import jsonschema
import openai
import pytest
from harness import PACKAGE, VISION, continuation, result
from scripted import BARE_CALLS, scripted
from serving import asking, serving

CITY = {"type": "object", "properties": {"city": {"enum": ["Oslo", "Lima"]}}, "required": ["city"]}
TOOLS = [{"type": "function", "name": "weather", "parameters": CITY}]
GREEDY = {"model": "any", "temperature": 0, "max_output_tokens": 12}


def client_of(server):
    return openai.OpenAI(base_url=server.url, api_key="none", max_retries=0, _strict_response_validation=True)


@pytest.fixture(scope="module")
def server():
    with serving(PACKAGE) as running:
        yield running


def streamed(server, **fields):
    with client_of(server).responses.stream(**GREEDY | fields) as stream:
        events = list(stream)
    assert [event.sequence_number for event in events] == list(range(len(events)))
    response = events[-1].response
    assert events[-1].type == f"response.{response.status}"
    assert (
        "".join(event.delta for event in events if event.type == "response.output_text.delta") == response.output_text
    )
    return response


def whole(server, **fields):
    return client_of(server).responses.create(**GREEDY | fields)


@pytest.fixture(params=[whole, streamed])
def respond(request):
    return request.param


def test_answers_as_run_does(server, respond):
    expected = result("run", PACKAGE, "--system", "Be brief.", "-p", "Hello", "-n", 12, "--temperature", 0)
    response = respond(server, instructions="Be brief.", input="Hello")
    assert response.output_text == expected["text"]
    assert (response.usage.input_tokens, response.usage.output_tokens) == (len(expected["prompt_ids"]), 12)
    assert (response.status, response.incomplete_details.reason) == ("incomplete", "max_output_tokens")


def test_sees_an_image(server):
    url = "data:image/png;base64," + base64.b64encode((VISION / "wide.png").read_bytes()).decode()
    parts = [{"type": "input_image", "image_url": url}, {"type": "input_text", "text": "What?"}]
    expected = result("run", PACKAGE, "-p", "What?", "--image", VISION / "wide.png", "-n", 12, "--temperature", 0)
    assert whole(server, input=[{"role": "user", "content": parts}]).output_text == expected["text"]


def test_keeps_to_a_schema(server):
    form = {"format": {"type": "json_schema", "name": "trip", "schema": CITY}}
    jsonschema.validate(json.loads(whole(server, input="Where?", text=form, max_output_tokens=150).output_text), CITY)


def test_goes_on_from_a_stored_response(server, respond):
    first = respond(server, input="Hello")
    turns = [("user", "Hello"), ("assistant", first.output_text), ("user", "More")]
    expected = server.ask(asking("", messages=[{"role": role, "content": content} for role, content in turns]))[1]
    second = respond(server, input="More", previous_response_id=first.id)
    assert second.output_text == expected["choices"][0]["message"]["content"]
    assert second.usage.input_tokens == expected["usage"]["prompt_tokens"]

    assert client_of(server).responses.retrieve(first.id).output_text == first.output_text
    client_of(server).responses.delete(first.id)
    for gone in (first, respond(server, input="Hello", store=False)):
        with pytest.raises(openai.NotFoundError):
            respond(server, input="More", previous_response_id=gone.id)


def test_a_call_and_its_result_make_a_round_trip(tmp_path, respond):
    model = scripted(tmp_path, ['{"name": "weather", ', '"parameters": {"city": "Oslo"}}'], template=BARE_CALLS)
    with serving(model) as server:
        first = respond(server, input="Rain?", tools=TOOLS)
        [call] = first.output
        assert (first.status, call.name, json.loads(call.arguments)) == ("completed", "weather", {"city": "Oslo"})
        output = {"type": "function_call_output", "call_id": call.call_id, "output": "dry"}
        prompt = (
            "Use weather. <|im_start|>user\nRain?<|im_end|>\n"
            '<|im_start|>assistant\n{"name": "weather", "parameters": {"city": "Oslo"}}<|im_end|>\n'
            "<|im_start|>tool\ndry<|im_end|>\n<|im_start|>assistant\n"
        )
        for history in (
            {"input": [output], "previous_response_id": first.id},
            {"input": [{"role": "user", "content": "Rain?"}, call, output]},
        ):
            tokens = respond(server, tools=TOOLS, **history).usage.input_tokens
            assert tokens == len(continuation(model, prompt, 1)["prompt_ids"])


def test_reasoning_is_an_item_of_its_own(tmp_path, respond):
    with serving(scripted(tmp_path, ["<think>", "Let me see.", "</think>", "Yes, indeed."])) as server:
        response = respond(server, input="Rain?")
    assert [item.type for item in response.output] == ["reasoning", "message"]
    assert (response.output[0].content[0].text, response.output_text) == ("Let me see.", "Yes, indeed.")


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"input": []}, "input"),
        ({"input": [7]}, "input"),
        ({"input": [{"type": "item_reference", "id": "a"}]}, "input"),
        ({"input": [{"role": "user", "content": [{"type": "input_file", "file_id": "a"}]}]}, "input"),
        ({"tools": [{"type": "web_search"}]}, "tools"),
        ({"background": True}, "background"),
        ({"max_tokens": 3}, "max_tokens"),
        ({"logprobs": True}, "logprobs"),
        ({"text": "json"}, "text"),
        ({"text": {"type": "json_schema", "schema": CITY}}, "text"),
        ({"reasoning": "high"}, "reasoning"),
        ({"truncation": "middle"}, "truncation"),
    ],
)
def test_what_it_cannot_do_is_refused_by_name(server, fields, named):
    status, body = server.ask({"input": "Hello"} | fields, "/v1/responses")
    assert (status, body["error"]["param"]) == (400, named)


def test_truncation_drops_old_turns_but_cuts_none(server):
    turns = [{"role": role, "content": "Hello"} for role in ["user", "assistant"] * 200 + ["user"]]
    assert 200 < whole(server, input=turns, truncation="auto").usage.input_tokens <= 256 - 12
    for fields in ({"input": turns}, {"input": "~" * 5000, "truncation": "auto"}):
        with pytest.raises(openai.BadRequestError, match="the context holds"):
            streamed(server, **fields)


def test_tokenizes_as_the_command_does(server):
    def tokens(**body):
        return server.ask(body, "/tokenize")[1]["tokens"]

    assert tokens(prompt="Hé") == tokens(content="Hé", add_special=True) == continuation(PACKAGE, "Hé", 1)["prompt_ids"]
    assert (
        tokens(messages=[{"role": "user", "content": "Hé"}])
        == result("run", PACKAGE, "-p", "Hé", "-n", 1)["prompt_ids"]
    )
    assert server.ask({"prompt": 7}, "/tokenize")[0] == 400
