import ctypes
import dataclasses
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack

from ._native import (
    Event,
    Handlers,
    UsageError,
    call,
    call_listening,
    encoded,
    encoded_path,
    function,
    sized,
    taken_json,
)
from ._paths import installed_qnn

PathLike = str | os.PathLike[str]
Image = PathLike | bytes | bytearray | memoryview
Messages = Sequence[Mapping[str, Any]]


class LoadOptions(TypedDict, total=False):
    backend: str
    threads: int
    weights: str
    soc: str
    kv_bits: int
    full_head: bool
    draft_model: PathLike
    chunk: int
    lazy: bool
    context: int
    parts: Sequence[PathLike]
    qnn_folder: PathLike
    cache_folder: PathLike
    base: PathLike
    config: PathLike
    tokenizer: PathLike
    like: PathLike
    user_tokens: Sequence[str]


class ReplyOptions(TypedDict, total=False):
    max_tokens: int
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    repetition_penalty: float
    seed: int
    stop: str | Sequence[str]
    thinking: bool
    schema: Mapping[str, Any]
    tools: Messages
    tool_choice: str
    parallel_tool_calls: bool
    drop_old_turns: bool
    ignore_eos: bool
    speculate: bool
    parse_special: bool
    keep_special: bool
    continue_final_message: bool
    frequency_penalty: float
    presence_penalty: float
    logit_bias: Mapping[int, float]
    top_logprobs: int
    full_head: bool
    adapter: str
    on_token: Callable[[dict[str, Any]], object]
    on_text: Callable[[str], object]
    on_reasoning: Callable[[str], object]


@dataclasses.dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Reply:
    text: str
    reasoning: str
    tool_calls: list[ToolCall]
    finish_reason: str
    prompt_ids: list[int] = dataclasses.field(repr=False)
    ids: list[int] = dataclasses.field(repr=False)
    logprobs: list[float] = dataclasses.field(repr=False)
    reused_tokens: int
    images_encoded: int
    prefill_seconds: float
    decode_seconds: float
    unfinished_call: dict[str, str] | None = None  # its arguments are text, as far as they got

    def __str__(self) -> str:
        return self.text


class _Handle(ctypes.c_void_p):
    """Copies of a model or a chat share it, so it frees itself."""

    def __init__(self, kind: str) -> None:
        super().__init__()
        self._free = function(f"{kind}_free", None)

    def __del__(self) -> None:
        self._free(self)


def _take_handlers(options: ReplyOptions) -> Handlers:
    on_token = options.pop("on_token", None)
    return {
        Event.TEXT: options.pop("on_text", None),
        Event.REASONING: options.pop("on_reasoning", None),
        Event.TOKEN: (lambda text: on_token(json.loads(text))) if on_token else None,
    }


class Model:
    """Weights that any number of chats and threads share."""

    def __init__(self, name: PathLike, **options: Unpack[LoadOptions]) -> None:
        self._handle = _Handle("model")
        settings = encoded({"qnn_folder": installed_qnn(), **options})
        call_listening("model_load", encoded_path(name), settings, output=ctypes.byref(self._handle))

    def info(self) -> dict[str, Any]:
        """`backend`, `context`, `takes_images`, `has_chat_template`, `embedding_size` and `adapters`."""
        call("model_info", self._handle, ctypes.byref(text := ctypes.c_char_p()))
        return dict(taken_json(text))

    def tokenize(self, text: str) -> list[int]:
        call("model_tokenize", self._handle, *sized(text.encode()), ctypes.byref(ids := ctypes.c_char_p()))
        return list(taken_json(ids))

    def embed(self, texts: Iterable[str], *, dimensions: int = 0) -> list[list[float]]:
        """An embedder's vector for each text, of unit length."""
        if isinstance(texts, str):
            raise UsageError("`texts` must be a list")
        arguments = (encoded(list(texts)), encoded({"dimensions": dimensions}))
        call_listening("model_embed", self._handle, *arguments, output=ctypes.byref(found := ctypes.c_char_p()))
        return list(taken_json(found)["vectors"])


class Chat:
    """Messages, and a KV cache. It serves one thread at a time, but for `cancel`."""

    def __init__(
        self,
        model: Model | PathLike,
        system: str | None = None,
        *,
        context: int = 0,
        max_image_tokens: int = 0,
        adapter: str = "",
    ) -> None:
        model = model if isinstance(model, Model) else Model(model)
        self._handle = _Handle("chat")
        options = encoded({"context": context, "max_image_tokens": max_image_tokens, "adapter": adapter})
        call("chat_start", model._handle, options, ctypes.byref(self._handle))
        if system is not None:
            self.add([{"role": "system", "content": system}])

    def add(self, messages: Messages, images: Iterable[Image] = ()) -> None:
        """In OpenAI's form. An image part has a data URL, or else takes the next of `images`."""
        text = encoded(list(messages))
        self._attach(images)
        call_listening("chat_add_json", self._handle, text)

    def send(self, text: str | None = None, images: Iterable[Image] = (), **options: Unpack[ReplyOptions]) -> Reply:
        """Answers the text; or without one, what has been added."""
        return self._answer("chat_send", text, images, options)

    def complete(self, text: str, **options: Unpack[ReplyOptions]) -> Reply:
        """Continues a plain text, without the template and the messages."""
        return self._answer("chat_complete", text, (), options)

    def count_tokens(self, **options: Unpack[ReplyOptions]) -> int:
        _take_handlers(options)
        call("chat_count_tokens", self._handle, encoded(options), ctypes.byref(count := ctypes.c_int()))
        return count.value

    def save(self, path: PathLike, **options: Unpack[ReplyOptions]) -> None:
        """Writes the messages and the KV cache. Give the `tools` and the `thinking` that later replies will have."""
        _take_handlers(options)
        call_listening("chat_save", self._handle, encoded_path(path), encoded(options))

    def load(self, path: PathLike) -> None:
        """Takes them back, in the place of its own."""
        call_listening("chat_load", self._handle, encoded_path(path))

    def reset(self) -> None:
        call("chat_reset", self._handle)

    def cancel(self) -> None:
        function("chat_cancel", None)(self._handle)

    def _attach(self, images: Iterable[Image]) -> None:
        if isinstance(images, str | bytes | os.PathLike):
            raise UsageError("`images` must be a list")
        for data in [Path(one).read_bytes() if isinstance(one, str | os.PathLike) else bytes(one) for one in images]:
            call("chat_attach_image", self._handle, *sized(data))

    def _answer(self, name: str, text: str | None, images: Iterable[Image], options: ReplyOptions) -> Reply:
        handlers = _take_handlers(options)
        arguments = (*((None, ctypes.c_size_t()) if text is None else sized(text.encode())), encoded(options))
        self._attach(images)
        reply = ctypes.c_void_p()
        try:
            call_listening(name, self._handle, *arguments, output=ctypes.byref(reply), handlers=handlers)
            found = json.loads(function("reply_json", ctypes.c_char_p)(reply))
        finally:
            function("reply_free", None)(reply)
        found["tool_calls"] = [
            ToolCall(one["id"], one["name"], json.loads(one["arguments"])) for one in found["tool_calls"]
        ]
        return Reply(**{field.name: found[field.name] for field in dataclasses.fields(Reply)})


def load(name: PathLike, **options: Unpack[LoadOptions]) -> Model:
    """A hub id, a checkpoint, an adapter, an .mllm file or a package."""
    return Model(name, **options)


def generate(
    model: Model | PathLike, prompt: str, images: Iterable[Image] = (), **options: Unpack[ReplyOptions]
) -> Reply:
    """Answers one prompt, as `hexlm run -p` does."""
    return Chat(model).send(prompt, images, **options)


def chat(
    model: Model | PathLike, messages: Messages, images: Iterable[Image] = (), **options: Unpack[ReplyOptions]
) -> Reply:
    """Answers a whole conversation. A `Chat` keeps its KV cache from turn to turn."""
    conversation = Chat(model)
    conversation.add(messages, images)
    return conversation.send(**options)
