"""The server, through OpenAI's own client wherever that can make the request."""

import base64
import contextlib
import json
import socket

import jsonschema
import openai
import pytest
from harness import MODELS, PACKAGE, VISION, refusal, result
from serving import asking, serving

CITY = {
    "type": "object",
    "properties": {"city": {"enum": ["Oslo", "Lima"]}, "days": {"type": "integer", "minimum": 1, "maximum": 7}},
    "required": ["city", "days"],
}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": CITY}}]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(PACKAGE, "--name", "tiny", "--max-body", "100kB") as running:
        yield running


@pytest.fixture
def client(server):
    return openai.OpenAI(base_url=server.url, api_key="none", max_retries=0)


@pytest.fixture(params=["whole", "streamed"])
def chat(request, client):
    def streamed(**fields):
        with client.chat.completions.stream(**fields, stream_options={"include_usage": True}) as stream:
            stream.until_done()
            return stream.current_completion_snapshot

    return lambda fields: (streamed if request.param == "streamed" else client.chat.completions.create)(**fields)


def picture(url):
    return [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "What?"}]


def test_answers_as_run_does(chat):
    expected = result("run", PACKAGE, "-p", "Hello", "-n", 12, "--temperature", 0)
    answer = chat(asking("Hello", logprobs=True, top_logprobs=2))
    [choice] = answer.choices
    assert (choice.message.content, choice.finish_reason) == (expected["text"], expected["finish_reason"])
    assert [token.logprob for token in choice.logprobs.content] == expected["logprobs"]
    assert all(token.top_logprobs[0].logprob == token.logprob for token in choice.logprobs.content)
    assert (answer.usage.prompt_tokens, answer.usage.completion_tokens) == (len(expected["prompt_ids"]), 12)


def test_sees_an_image(chat):
    url = "data:image/png;base64," + base64.b64encode((VISION / "wide.png").read_bytes()).decode()
    expected = result("run", PACKAGE, "-p", "What?", "--image", VISION / "wide.png", "-n", 12, "--temperature", 0)
    tokens = chat(asking(picture(url), logprobs=True)).choices[0].logprobs.content
    assert [token.logprob for token in tokens] == expected["logprobs"]


def test_keeps_to_a_schema(chat):
    form = {"type": "json_schema", "json_schema": {"name": "trip", "schema": CITY}}
    jsonschema.validate(
        json.loads(chat(asking("Where?", response_format=form, max_tokens=150)).choices[0].message.content), CITY
    )


@pytest.mark.parametrize(
    "fields",
    [
        {"response_format": {"type": "json_object", "schema": CITY}},
        {"guided_json": CITY},
        {"guided_json": json.dumps(CITY)},
        {"json_schema": CITY},
        {"structured_outputs": {"json": CITY}},
    ],
)
def test_keeps_to_a_schema_under_other_servers_names(server, fields):
    [choice] = server.ask(asking("Where?", max_tokens=150, **fields))[1]["choices"]
    jsonschema.validate(json.loads(choice["message"]["content"]), CITY)


def test_gives_several_choices(chat):
    request = asking("Hello", temperature=1, seed=5)
    answer = chat(request | {"n": 3})
    texts = [choice.message.content for choice in answer.choices]
    assert [choice.index for choice in answer.choices] == [0, 1, 2] and len(set(texts)) == 3
    assert (texts[0], answer.usage.completion_tokens) == (chat(request).choices[0].message.content, 36)


@pytest.mark.parametrize(("frequency", "presence", "bias"), [(1.5, 0, 0), (0, 1.5, 0), (-1, 0.5, 0), (0, 0, -100)])
def test_penalties_and_bias_are_openais(server, frequency, presence, bias):
    request = asking("Hello", max_tokens=40, ignore_eos=True, logprobs=True, top_logprobs=100)
    favourite = result("run", PACKAGE, "-p", "Hello", "-n", 1, "--temperature", 0)["ids"][0]
    barred = server.ask(request)[1]["choices"][0]["logprobs"]["content"][0]["bytes"]
    request |= {"frequency_penalty": frequency, "presence_penalty": presence, "logit_bias": {favourite: bias}}
    picked = []

    def score(rival):
        count = picked.count(rival["bytes"])
        return rival["logprob"] - count * frequency - (count > 0) * presence + bias * (rival["bytes"] == barred)

    is_changed = False
    for token in server.ask(request)[1]["choices"][0]["logprobs"]["content"]:
        assert score(token) >= max(map(score, token["top_logprobs"])) - 1e-4
        is_changed |= token["bytes"] != token["top_logprobs"][0]["bytes"]
        picked.append(token["bytes"])
    assert is_changed


def test_repeat_penalty_is_the_repetition_penalty(server):
    plain, own, alias = (
        server.ask(asking("Hello", max_tokens=40, **fields))[1]["choices"]
        for fields in ({}, {"repetition_penalty": 5}, {"repeat_penalty": 5})
    )
    assert plain != own == alias


def test_continues_the_final_message():
    messages = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "It is "}]
    text = "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\nIt is "
    expected = result("run", MODELS / "llama", "--raw", "-p", text, "-n", 12, "--temperature", 0)
    with serving(MODELS / "llama") as running:
        answer = running.ask(asking("", messages=messages, continue_final_message=True))[1]
    assert answer["usage"]["prompt_tokens"] == len(expected["prompt_ids"])
    assert answer["choices"][0]["message"]["content"] == expected["text"]


def test_calls_a_tool_and_takes_its_result(tmp_path, copy_of):
    model = copy_of("qwen3")
    model.config["max_position_embeddings"] = 2048
    with serving(model.save()) as running:
        completions = openai.OpenAI(base_url=running.url, api_key="none").chat.completions
        request = asking(
            "Rain?", tools=TOOLS, tool_choice="required", parallel_tool_calls=False, max_tokens=300, stop="city"
        )
        [choice] = completions.create(**request).choices
        [call] = choice.message.tool_calls
        assert (choice.finish_reason, choice.message.content, call.function.name) == ("tool_calls", None, "weather")
        jsonschema.validate(json.loads(call.function.arguments), CITY)
        pieces = [
            one
            for chunk in completions.create(**request, stream=True)
            for one in chunk.choices[0].delta.tool_calls or []
        ]
        assert [piece.function.arguments for piece in pieces] == [call.function.arguments]

        request["messages"] += [choice.message, {"role": "tool", "tool_call_id": call.id, "content": "Dry."}]
        usage = completions.create(**request | {"tool_choice": "auto", "max_tokens": 2}).usage
        assert usage.prompt_tokens_details.cached_tokens > usage.prompt_tokens / 2


def test_stops_before_a_string(chat):
    text = chat(asking("Hello", max_tokens=30)).choices[0].message.content
    letter = next(letter for letter in text[3:] if letter.isalpha())
    [choice] = chat(asking("Hello", max_tokens=30, stop=letter)).choices
    assert (choice.message.content, choice.finish_reason) == (text[: text.index(letter)], "stop")


def test_completes_plain_text(client):
    expected = result("run", PACKAGE, "--raw", "-p", "Once", "-n", 16, "--temperature", 0)
    request = {"model": "any", "prompt": "Once", "temperature": 0}
    [choice] = client.completions.create(**request, logprobs=1).choices
    assert (choice.text, choice.logprobs.token_logprobs) == (expected["text"], expected["logprobs"])
    assert "".join(chunk.choices[0].text for chunk in client.completions.create(**request, stream=True)) == choice.text


def test_lists_its_model(client, server):
    assert [model.id for model in client.models.list()] == [client.models.retrieve("tiny").id] == ["tiny"]
    assert server.ask(None, "/health", "GET") == (200, {"status": "ok"})


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"messages": []}, 400, "at least one"),
        ({"messages": [{"role": "king", "content": "a"}]}, 400, "role"),
        (asking({"a": 1}), 400, "a string or a list of parts"),
        ({"tools": [1]}, 400, "list of objects"),
        ({"tools": TOOLS, "tool_choice": {"function": {}}}, 400, "tool_choice"),
        ({"extra_body": {"best_of": 2}}, 400, "only as 1"),
        ({"n": 0}, 400, "from 1 to"),
        ({"logit_bias": {"9999": 1}, "stream": True}, 400, "no token of this model"),
        ({"frequency_penalty": 3}, 400, "from -2 to 2"),
        ({"extra_body": {"guided_choice": ["a"]}}, 400, "guided_choice"),
        ({"extra_body": {"grammar": 'root ::= "a"'}}, 400, "grammar"),
        ({"extra_body": {"min_tokens": 5}}, 400, "min_tokens"),
        ({"extra_body": {"structured_outputs": {"regex": "a"}}}, 400, "structured_outputs"),
        ({"extra_body": {"repeat_penalty": 1.3, "repeat_last_n": 0}}, 400, "repeat_last_n"),
        ({"extra_body": {"guided_json": {"city": "string"}}}, 400, "would allow any JSON"),
        ({"response_format": {"type": "json_schema", "json_schema": {"schema": None}}}, 400, "that has a"),
        ({"response_format": {"type": "json_object", "json_schema": {"const": 1}}}, 400, "that has a"),
        ({"response_format": {"type": "text", "schema": {"const": 1}}}, 400, "has a schema"),
        ({"temperature": "warm"}, 400, "wrong type"),
        ({"top_p": 7, "stream": True}, 400, "top-p"),
        (
            {"response_format": {"type": "json_schema", "json_schema": {"schema": {"multipleOf": 2}}}, "stream": True},
            400,
            "multipleOf",
        ),
        (asking("word " * 500), 400, "the context holds 256"),
        (asking("word " * 50_000), 413, "--max-body"),
        (asking(picture("data:image/png;base64,AAAA")), 400, "image 1"),
    ],
)
def test_refuses_in_openais_form(client, fields, status, words):
    with pytest.raises(openai.APIStatusError, match=words) as refused:
        client.chat.completions.create(**asking("a") | fields)
    assert (refused.value.status_code, refused.value.type) == (status, "invalid_request_error")


def test_images_are_refused_as_soon_as_they_pass_the_context():
    url = "data:image/png;base64," + base64.b64encode((VISION / "wide.png").read_bytes()).decode()
    with serving(PACKAGE) as running:
        status, body = running.ask(asking(picture(url) * 300))
    assert status == 400 and "images have" in body["error"]["message"]


def under(system, question):
    return [{"role": "system", "content": system * 12}, {"role": "user", "content": question}]


def usage_of(server, messages):
    """The prompt's tokens, and those of them that were cached."""
    usage = server.ask(asking("", messages=messages, max_tokens=1))[1]["usage"]
    return usage["prompt_tokens"], usage["prompt_tokens_details"]["cached_tokens"]


@pytest.mark.parametrize(("other", "turns_to_settle"), [("One", 0), ("One and all. " * 12, 2)], ids=["short", "long"])
def test_two_conversations_with_one_system_prompt_keep_their_caches(other, turns_to_settle):
    chats = [under("Be brief. ", question) for question in ("Up?", "No.")]
    with serving(PACKAGE) as running:
        for start in "AB":
            running.ask(asking(start + other))
        known = [usage_of(running, chat)[0] for chat in chats]
        for turn in range(turns_to_settle + 1):
            for index, chat in enumerate(chats):
                chat += [{"role": "assistant", "content": "Yes."}, {"role": "user", "content": "Why?"}]
                tokens, cached = usage_of(running, chat)
                assert cached >= known[index] or turn < turns_to_settle
                known[index] = tokens


def test_single_questions_find_their_system_prompt():
    with serving(PACKAGE) as running:
        systems = {"A": "Be brief. ", "B": "Say more. "}
        usages = [usage_of(running, under(systems[name], f"{number}?")) for number, name in enumerate("ABBAABBA")]
    assert all(cached > tokens / 2 for tokens, cached in usages[2:])


def test_opens_no_url_or_path(server):
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        for url in (
            f"http://127.0.0.1:{decoy.getsockname()[1]}/a.png",
            str(VISION / "wide.png"),
            (VISION / "wide.png").as_uri(),
        ):
            status, body = server.ask(asking(picture(url)))
            assert status == 400 and "opens no URLs or paths" in body["error"]["message"]
        decoy.setblocking(False)
        with pytest.raises(BlockingIOError):
            decoy.accept()


def test_a_key_guards_all_but_health(server):
    assert server.ask(asking("a"), headers={"Origin": "https://page.example"})[0] == 403
    with serving(PACKAGE, "--api-key", "secret") as guarded:
        with pytest.raises(openai.AuthenticationError):
            openai.OpenAI(base_url=guarded.url, api_key="guess").models.list()
        assert openai.OpenAI(base_url=guarded.url, api_key="secret").chat.completions.create(**asking("a")).choices
        assert guarded.ask(None, "/health", "GET")[0] == 200
        assert guarded.ask(asking("a", top_k=-1), headers={"Authorization": "bearer secret"})[0] == 200
        assert guarded.ask("x" * 8_000_000)[0] == 401
        with contextlib.closing(guarded.begin(None, method="OPTIONS")) as preflight:
            assert preflight.getresponse().headers["Access-Control-Allow-Origin"] == "*"


def test_a_template_that_cannot_be_used_is_named_at_the_start(copy_of):
    model = copy_of("llama")
    (model.path / "chat_template.jinja").write_text("{{ messages | nosuchfilter }}")
    with serving(model.save()) as running:
        assert running.ask({"model": "any", "prompt": "a", "max_tokens": 1}, "/v1/completions")[0] == 200
    assert "chat requests will be refused" in running.notes and "nosuchfilter" in running.notes


def test_a_taken_port_is_refused(server):
    assert "cannot listen" in refusal("serve", PACKAGE, "--port", server.port)


@pytest.mark.parametrize("streams", [False, True])
def test_the_queue_is_bounded_and_a_client_that_leaves_frees_its_place(copy_of, streams):
    """The first answer would take hours."""
    model = copy_of("llama")
    model.config["max_position_embeddings"] = 1 << 20
    with serving(model.save(), "--parallel", 1, "--queue", 0, "--context", 1 << 20, "--threads", 1) as running:
        endless = asking("a", max_tokens=1_000_000, ignore_eos=True, stream=streams)
        statuses = set()
        while 429 not in statuses:
            with contextlib.closing(running.begin(endless)):
                statuses = {running.ask(asking("b", max_tokens=1))[0] for _ in range(5)}
        assert any(running.ask(asking("b"))[0] == 200 for _ in range(5000))
