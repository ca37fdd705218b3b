"""Takes Hugging Face models to a Snapdragon's NPU, and runs them on any CPU. Options are those of docs/api.md."""

from ._inference import Chat, Model, Reply, ToolCall, chat, generate, load
from ._native import HexlmError, UnverifiedError, UsageError
from ._tools import compile, quantize

__all__ = [
    "Chat",
    "HexlmError",
    "Model",
    "Reply",
    "ToolCall",
    "UnverifiedError",
    "UsageError",
    "chat",
    "compile",
    "generate",
    "load",
    "quantize",
]
