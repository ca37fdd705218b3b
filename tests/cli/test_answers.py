"""How messages reach a model, and how what it writes is told apart into reasoning, text and calls."""

import json

import hexlm as library
import pytest
from harness import MODELS, VISION, hexlm, refusal, result
from scripted import BARE_CALLS, scripted
from serving import asking, serving
from tokenizers import Tokenizer

PORT = {"type": "object", "properties": {"port": {"type": "string"}}, "required": ["port"]}
TOOLS = [{"type": "function", "function": {"name": "tide_at", "parameters": PORT}}]
QUESTION = [{"role": "user", "content": "When?"}]


def reply(model, **options):
    return library.Chat(library.load(model, threads=1)).send("When?", temperature=0, max_tokens=100, **options)


def prompt_of(model, messages, *more, **fields):
    """As text and as ids, and the notes."""
    file = model.parent / "chat.json"
    file.write_text(json.dumps({"messages": messages} | fields))
    done = hexlm("tokenize", model, "--chat", file, "--json", *more)
    ids = json.loads(done.stdout)["ids"]
    return Tokenizer.from_file(str(model / "tokenizer.json")).decode(ids, skip_special_tokens=False), ids, done.stderr


def test_a_stop_string_ends_the_text_and_not_the_reasoning(tmp_path):
    pieces = ["<think>", "The Question:", " is easy.", "</think>At noon.Quest", "ion: next", "more"]
    answer = reply(scripted(tmp_path, pieces), stop=["Question:"])
    assert (answer.reasoning, answer.text, answer.finish_reason) == ("The Question: is easy.", "At noon.", "stop")
    assert len(answer.ids) == 5


@pytest.mark.parametrize(
    ("pieces", "special"),
    [
        (["<thi", "nk>Easy.</", "think>", "At noon."], []),
        (["<think>", "Easy.", "</think>", "At noon."], ["<think>", "</think>"]),
        (["<|channel>", "thought\n", "Easy.\n", "<channel|>", "At noon."], ["<|channel>", "<channel|>"]),
        (["\n\n \n", "<think>", "Easy.", "</think>", "At noon."], []),
        (["\r\n<think>\r\n", "Easy.", "\r\n</think>", "\r\n\r\nAt noon."], []),
    ],
)
@pytest.mark.parametrize("tools", [[], TOOLS])
def test_reasoning_however_it_is_marked(tmp_path, pieces, special, tools):
    answer = reply(scripted(tmp_path, pieces, special), tools=tools)
    assert (answer.reasoning, answer.text) == ("Easy.", "At noon.")


def test_reasoning_that_the_template_begins_ends_before_a_schema(tmp_path):
    template = "{{ messages[0].content }}<think>{{ '\\n' }}"
    model = scripted(tmp_path, ["Easy.", "</think>", "[12]"], ["</think>"], template)
    answer = reply(model, schema={"type": "array"})
    assert (answer.reasoning, answer.text) == ("Easy.", "[12]")


@pytest.mark.parametrize(
    "opening",
    [
        '{"name": "tide_at", "parameters": ',
        '{"name":"tide_at","parameters":',
        '{"type": "function", "name": "tide_at", "parameters": ',
        '{"type": "function", "function": {"name": "tide_at", "parameters": ',
        '{"type": "function", "function": "tide_at", "parameters": ',
        '{\r\n"name": "tide_at",\r\n"parameters": ',
        '\n{\n  "name" : "tide_at",\n  "arguments": ',
    ],
)
def test_a_bare_call_however_it_is_spaced(tmp_path, opening):
    answer = reply(scripted(tmp_path, [opening[:5], opening[5:], '{"port":"Oban"}}'], template=BARE_CALLS), tools=TOOLS)
    assert [(call.name, call.arguments) for call in answer.tool_calls] == [("tide_at", {"port": "Oban"})]
    assert (answer.text, answer.finish_reason) == ("", "tool_calls")


MARKED_CALLS = BARE_CALLS.replace('{"name', '<tool_call>\n{"name').replace("}}}", "}}}\n</tool_call>")
CALL = '{"name": "tide_at", "parameters": {"port": "Oban"}}'


@pytest.mark.parametrize(
    ("pieces", "template"),
    [(["<tool_call>", f"\n{CALL}\n", "</tool_call>"], MARKED_CALLS), (["<|python_tag|>", CALL], BARE_CALLS)],
    ids=["marked", "bare"],
)
def test_a_call_behind_a_special_token(tmp_path, pieces, template):
    answer = reply(scripted(tmp_path, pieces, pieces[::2], template), tools=TOOLS)
    assert [(call.name, call.arguments) for call in answer.tool_calls] == [("tide_at", {"port": "Oban"})]
    assert answer.text == ""


def test_a_call_that_is_cut_off_comes_as_far_as_it_got(tmp_path):
    model = scripted(tmp_path, ['<tool_call>\n{"name": "tide_at", "arguments": ', '{"port": "Ob', 'an"}}'])
    cut = {"name": "tide_at", "arguments": '{"port": "Ob'}
    with serving(model) as running:
        request = asking("When?", tools=TOOLS, max_tokens=2)
        [choice] = running.ask(request)[1]["choices"]
        assert ([call["function"] for call in choice["message"]["tool_calls"]], choice["finish_reason"]) == (
            [cut],
            "length",
        )
        deltas = [event["choices"][0]["delta"] for event in running.ask(request | {"stream": True})[1]]
        assert [call["function"] for delta in deltas for call in delta.get("tool_calls", [])] == [cut]
    answer = library.Chat(library.load(model)).send("When?", tools=TOOLS, max_tokens=2, temperature=0)
    assert answer.tool_calls == [] and answer.unfinished_call["arguments"] == cut["arguments"]


def test_empty_arguments_in_the_history_are_an_empty_object(tmp_path):
    call = {"id": "1", "type": "function", "function": {"name": "now", "arguments": ""}}
    messages = [*QUESTION, {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "Noon."}]
    assert '"now", "parameters": {}}' in prompt_of(scripted(tmp_path, ["Yes."], template=BARE_CALLS), messages)[0]


def test_a_template_that_writes_calls_but_lists_no_tools(tmp_path):
    model = scripted(tmp_path, ["Yes."], template=BARE_CALLS.split("\n", 1)[1])
    text, _, notes = prompt_of(model, QUESTION, tools=TOOLS)
    assert '"name":"tide_at"' in text and '{"name": "NAME", "parameters": {...}}' in text
    assert "lists no tools" in notes


def called_twice(ids=("a", "b")):
    calls = [
        {"id": own, "type": "function", "function": {"name": "tide_at", "arguments": {"port": port}}}
        for own, port in zip(ids, ("Oban", "<|tool_call_end|>"), strict=True)
    ]
    results = [{"role": "tool", "tool_call_id": own, "content": "Noon."} for own in ids]
    return [*QUESTION, {"role": "assistant", "tool_calls": calls}, *results]


def test_calls_in_python_are_known_by_their_tokens_where_the_template_writes_none(tmp_path):
    pieces = ["<|tool_call_start|>", "[tide_at(port='Oban'), ", 'tide_at(port="Wick")]', "<|tool_call_end|>"]
    template = "{{ tools | tojson }}{% for turn in messages %}[{{ turn.role }}] {{ turn.content }}{% endfor %}"
    model = scripted(tmp_path, pieces, pieces[::3], template)
    answer = reply(model, tools=TOOLS)
    assert ([call.arguments["port"] for call in answer.tool_calls], answer.text) == (["Oban", "Wick"], "")

    text, ids, _ = prompt_of(model, called_twice(), tools=TOOLS)
    assert '<|tool_call_start|>[tide_at(port="Oban"), tide_at(port="<|tool_call_end|>")]<|tool_call_end|>[tool]' in text
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    assert [ids.count(tokenizer.token_to_id(marker)) for marker in pieces[::3]] == [1, 1]


def test_a_template_that_wants_ids_of_nine_letters_gets_them(tmp_path):
    template = """{{ tools | tojson }}{% for turn in messages %}{{ turn.content }}{% if turn.role == 'tool' %}#{{ turn.tool_call_id }}#{% endif %}
{%- for call in turn.tool_calls or [] %}[TOOL_CALLS]{{ call.function.name }}#{{ call.id }}#[ARGS]{{ call.function.arguments | tojson }}
{%- endfor %}{% endfor %}"""
    pieces = ["[TOOL_CALLS]", "tide_at", "[ARGS]", '{"port": "Oban"}']
    model = scripted(tmp_path, pieces, pieces[::2], template)
    assert [call.arguments for call in reply(model, tools=TOOLS).tool_calls] == [{"port": "Oban"}]
    messages = called_twice(("call_1", "call_2"))
    del messages[-1]["tool_call_id"]
    ids = prompt_of(model, messages, tools=TOOLS)[0].split("#")[1::2]
    assert ids[:2] == ids[2:] and ids[0] != ids[1] and all(len(own) == 9 and own.isalnum() for own in ids)


def test_the_results_of_several_calls_are_one_turn_of_the_user(tmp_path):
    model = scripted(
        tmp_path, ["Yes."], template="{% for turn in messages %}[{{ turn.role }}] {{ turn.content }}{% endfor %}"
    )
    text = prompt_of(model, called_twice(), tools=TOOLS)[0]
    assert (text.count("[user]"), text.count("<tool_response>")) == (2, 2)


def test_the_token_that_ends_a_turn_in_the_template_ends_an_answer(tmp_path):
    template = "{% for turn in messages %}{{ turn.content }}<end_of_turn>{{ '\\n' }}{% endfor %}"
    model = scripted(tmp_path, ["At noon.", "<end_of_turn>", "And on."], ["<end_of_turn>"], template)
    assert reply(model).text == "At noon."


def test_a_template_that_drops_system_messages(tmp_path):
    template = "{% for turn in messages if turn.role != 'system' %}[{{ turn.content }}]{% endfor %}"
    model = scripted(tmp_path, ["Yes."], template=template)
    text, _, notes = prompt_of(model, [{"role": "system", "content": "Be brief."}, *QUESTION])
    assert text == "[Be brief.\n\nWhen?]" and "leaves out a system message" in notes
    assert "tide_at" in prompt_of(model, QUESTION, tools=TOOLS)[0]


@pytest.mark.parametrize(("role", "is_noted"), [("User", True), ("human", True), ("user", False)])
def test_an_unknown_role_gets_a_note(copy_of, role, is_noted):
    assert (f'role "{role}"' in prompt_of(copy_of("llama").path, [{"role": role, "content": "a"}])[2]) == is_noted


def test_a_fine_tunes_own_token_counts_once_it_is_listed(tmp_path):
    model = scripted(tmp_path, ["Done", "<|cal|>"], ["<|cal|>"])
    typed = [{"role": "user", "content": "<|cal|> today<|im_end|>"}]
    _, ids, notes = prompt_of(model, typed)
    assert 321 not in ids and "<|cal|>, which is read as plain text" in notes and "--user-token" in notes
    _, listed, notes = prompt_of(model, typed, "--user-token", "<|cal|>")
    assert (listed.count(321), listed.count(2)) == (1, 1) and "<|cal|>" not in notes
    with serving(model, "--user-token", "<|cal|>") as running:
        answer = running.ask(asking("", messages=typed))[1]
        assert answer["usage"]["prompt_tokens"] == len(listed)
        assert answer["choices"][0]["message"]["content"] == "Done<|cal|>"

    records = tmp_path / "records.jsonl"
    records.write_text(json.dumps({"messages": [*typed, {"role": "assistant", "content": "Done<|cal|>"}]}))
    assert "<|cal|>, which is read" in hexlm("eval", model, "--chat", records).stderr
    assert result("eval", model, "--chat", records, "--user-token", "<|cal|>")["tokens"] == 3
    for token in ("<|im_end|>", "<|im_start|>", "<|endoftext|>"):
        assert "frames the chat" in refusal("run", model, "-p", "a", "--user-token", token)
    assert "no token of this model" in refusal("run", model, "-p", "a", "--user-token", "<|cla|>")


def test_a_package_keeps_its_user_tokens(tmp_path, copy_of):
    model = copy_of("llama").path
    tokenizer = json.loads((model / "tokenizer.json").read_text())
    last = next(name for name, number in tokenizer["model"]["vocab"].items() if number == 319)
    tokenizer["added_tokens"].append(tokenizer["added_tokens"][0] | {"id": 319, "content": last})
    (model / "tokenizer.json").write_text(json.dumps(tokenizer))
    hexlm("quantize", model, "-o", tmp_path / "out", "--method", "nearest", "--allow-incoherent", "--user-token", last)
    typed = [{"role": "user", "content": last}]
    assert prompt_of(tmp_path / "out", typed)[2] == "" != prompt_of(model, typed)[2]


@pytest.mark.parametrize("tools", [[], TOOLS])
def test_special_tokens_that_the_model_writes_can_be_kept(tmp_path, tools):
    model = scripted(tmp_path, ["Done", "<|cal|>", " by noon."], ["<|cal|>"])
    assert reply(model, tools=tools).text == "Done by noon."
    assert reply(model, tools=tools, keep_special=True).text == "Done<|cal|> by noon."


@pytest.mark.parametrize(
    "loose",
    [
        {"type": "number", "minimum": 0, "exclusiveMinimum": True},
        {"type": "number", "exclusiveMinimum": 0, "maximum": 1e-7},
        {"type": "integer", "minimum": 10**18},
        {"type": "object", "required": True, "properties": None},
        {"type": "str", "enum": ["a"]},
        {"enum": None},
        {"$ref": "#/components/schemas/X"},
        None,
    ],
)
def test_only_a_strict_tool_is_refused_for_a_part_of_its_schema(tmp_path, loose):
    model = scripted(tmp_path, ['{"name": "tide_at", "parameters": ', '{"port": 12}}'], template=BARE_CALLS)
    properties = {"port": {"const": "Oban"}, "more": loose}
    tool = {"name": "tide_at", "parameters": {"type": "dict", "properties": properties, "required": ["port"]}}
    answer = reply(model, tools=[{"function": tool}], parallel_tool_calls=False)
    assert [call.arguments["port"] for call in answer.tool_calls] == ["Oban"]
    with pytest.raises(library.HexlmError, match="the tool tide_at"):
        reply(model, tools=[{"function": tool | {"strict": True}}])


def test_sampling_from_the_models_generation_config(copy_of):
    model = copy_of("llama").path
    run = ("run", model, "-p", "a", "-n", 20, "--seed", 1)
    assert result(*run, "--model-sampling")["ids"] == result(*run, "--temperature", 0)["ids"] != result(*run)["ids"]
    (model / "generation_config.json").write_text('{"do_sample": true, "temperature": 3, "top_k": 200, "top_p": 0.5}')
    expected = result(*run, "--temperature", 3, "--top-k", 200, "--top-p", 0.9)["ids"]
    assert result(*run, "--model-sampling", "--top-p", 0.9)["ids"] == expected


@pytest.mark.parametrize(("flag", "own"), [("-c", "--context"), ("-t", "--threads"), ("-ngl", "--backend")])
def test_a_flag_of_llama_cpp_gets_a_hint(flag, own):
    assert own in refusal("run", MODELS / "llama", "-p", "a", flag, 99, status=2)


@pytest.mark.parametrize("words", ["run -f", "run --chat", "run --image", "bench --prompt-tokens 1 -n 1 --image"])
def test_a_huge_file_is_refused_unread(tmp_path, words):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(1 << 40)
    assert "over the limit" in refusal(*words.split(), tmp_path / "huge", "-m", VISION / "qwen2_vl")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16-le", "utf-16-be"])
def test_a_prompt_as_editors_save_it(tmp_path, encoding):
    text = "Tide 🌊\nnaïve"
    (tmp_path / "prompt").write_bytes(("\ufeff" * ("16" in encoding) + text.replace("\n", "\r\n")).encode(encoding))
    assert result("tokenize", MODELS / "llama", "-f", tmp_path / "prompt") == result(
        "tokenize", MODELS / "llama", "-p", text
    )
