"""Takes Hugging Face models to a Snapdragon's NPU, and runs them on any CPU. Options are those of docs/reference/api.md."""

import ctypes

from ._inference import Chat, Model, Reply, ToolCall, chat, generate, load
from ._native import HexlmError, UnverifiedError, UsageError, function
from ._tools import compile, quantize

__version__: str = function("version", ctypes.c_char_p)().decode()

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
