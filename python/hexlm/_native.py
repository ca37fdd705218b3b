"""Calls the C API, on a thread of its own wherever that may take long, so that Ctrl-C reaches the caller."""

import ctypes
import enum
import functools
import json
import logging
import os
import queue
import threading
from collections.abc import Callable, Mapping
from typing import Any

from ._paths import NATIVE

LOG = logging.getLogger("hexlm")


class HexlmError(Exception):
    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(f"{message}\nhint: {hint}" if hint else message)
        self.message = message
        self.hint = hint


class UsageError(HexlmError, ValueError):
    pass


class UnverifiedError(HexlmError):
    """Verification has refused a model or a build."""


class Event(enum.IntEnum):
    TEXT = 1
    REASONING = 2
    TOOL_CALL = 3
    NOTE = 4
    PROGRESS = 5
    TICK = 6
    TOKEN = 7


Handlers = Mapping[Event, Callable[[str], object] | None]
_Callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t)


class _Listener(ctypes.Structure):
    _fields_ = (("on_event", _Callback), ("user", ctypes.c_void_p))


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str(NATIVE / "libhexlm_tools.so"))


def function(name: str, result: Any = ctypes.c_void_p) -> Any:
    found = _library()[f"hexlm_{name}"]
    found.restype = result
    return found


def encoded(value: object) -> bytes:
    def plain(other: Any) -> object:
        return dict(other) if isinstance(other, Mapping) else os.fspath(other)

    return json.dumps(value, default=plain, ensure_ascii=False, allow_nan=False).encode()


def encoded_path(path: str | os.PathLike[str]) -> bytes:
    if b"\0" in (name := os.fsencode(path)):
        raise UsageError(f"the path {path!r} has a null byte")
    return name


def sized(data: bytes) -> tuple[bytes, ctypes.c_size_t]:
    return data, ctypes.c_size_t(len(data))


def call(name: str, *arguments: object) -> None:
    error = ctypes.c_void_p(function(name)(*arguments))
    if not error:
        return
    message, hint = (
        function(f"error_{part}", ctypes.c_char_p)(error).decode(errors="replace") for part in ("message", "hint")
    )
    kind = {2: UsageError, 3: UnverifiedError}.get(function("error_kind", ctypes.c_int)(error), HexlmError)
    function("error_free", None)(error)
    raise kind(message, hint)


def call_listening(name: str, *arguments: object, output: object = None, handlers: Handlers | None = None) -> None:
    """The handlers run on this thread. If one raises, or Ctrl-C comes, the call is cancelled and waited for."""
    events: queue.SimpleQueue[tuple[int, bytes] | Exception | None] = queue.SimpleQueue()
    stop = threading.Event()
    wanted: dict[int, Callable[[str], object]] = {
        event: handler for event, handler in (handlers or {}).items() if handler
    }
    wanted[Event.NOTE] = functools.partial(LOG.warning, "%s")

    def on_event(_user: int, event: int, data: int, size: int) -> bool:
        if event in wanted:
            events.put((event, ctypes.string_at(data, size)))
        return stop.is_set()

    def work() -> None:
        try:
            call(name, *arguments, ctypes.byref(_Listener(_Callback(on_event))), *([] if output is None else [output]))
            events.put(None)
        except Exception as error:  # noqa: BLE001 (the caller raises it)
            events.put(error)

    worker = threading.Thread(target=work, name=f"hexlm {name}")
    worker.start()
    try:
        while True:
            try:
                item = events.get(timeout=0.1)  # the signal may reach another thread, and then wakes nothing
            except queue.Empty:
                continue
            if item is None:
                return
            if isinstance(item, Exception):
                raise item
            wanted[item[0]](item[1].decode(errors="replace"))
    finally:
        stop.set()
        worker.join()


def taken_json(text: ctypes.c_char_p) -> Any:
    try:
        return json.loads(text.value or b"null")
    finally:
        function("json_free", None)(text)
