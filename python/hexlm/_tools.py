import ctypes
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict, Unpack

from ._inference import PathLike
from ._native import Event, call_listening, encoded, encoded_path, taken_json
from ._paths import installed_qnn


class QuantizeOptions(TypedDict, total=False):
    recipe: PathLike | Mapping[str, Any]
    method: str
    calibration: PathLike | Sequence[PathLike]
    calibration_tokens: int
    allow_incoherent: bool
    draft_model: PathLike
    adapters: Sequence[PathLike]
    threads: int
    user_tokens: Sequence[str]
    base: PathLike
    config: PathLike
    tokenizer: PathLike
    like: PathLike
    on_progress: Callable[[dict[str, Any]], object]


class CompileOptions(QuantizeOptions, total=False):
    context: int
    chunk: int
    shorter_contexts: Sequence[int]
    draft: int
    attention: str
    patches: Sequence[int]
    weight_sharing: bool
    shard_bytes: int
    compiler_memory: int
    compiler_patience: float
    max_kl: float
    min_cosine: float
    check: PathLike
    check_tokens: int
    max_changed: float
    reference: PathLike
    thinking: bool
    max_image_tokens: int
    estimate: bool
    quick: bool
    qnn_folder: PathLike


def _run(name: str, model: PathLike, options: dict[str, Any]) -> dict[str, Any]:
    show = options.pop("on_progress", None)
    handlers = {Event.PROGRESS: (lambda text: show(json.loads(text))) if show else None}
    result = ctypes.c_char_p()
    call_listening(name, encoded_path(model), encoded(options), output=ctypes.byref(result), handlers=handlers)
    return dict(taken_json(result))


def quantize(model: PathLike, output: PathLike, **options: Unpack[QuantizeOptions]) -> dict[str, Any]:
    """Writes a package, and returns what `hexlm quantize --json` prints."""
    return _run("quantize", model, {"output": output, **options})


def compile(
    model: PathLike, soc: str, output: PathLike | None = None, **options: Unpack[CompileOptions]
) -> dict[str, Any]:
    """Quantizes unless the model is a package, compiles and verifies. Returns the report, or raises UnverifiedError."""
    return _run("compile", model, {"soc": soc, "output": output, "qnn_folder": installed_qnn(), **options})
