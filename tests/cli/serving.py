"""A server on a free port of loopback, and a client that can misbehave."""

import contextlib
import http.client
import json
import signal
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

from harness import PROGRAM

CHAT = "/v1/chat/completions"


class Server:
    def __init__(self, process):
        self.process = process
        self.url = json.loads(process.stdout.readline())["url"]
        self.port = urlsplit(self.url).port

    def begin(self, body, path=CHAT, method="POST", headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers or {})
        return connection

    def ask(self, *request, **options):
        """The status and the body."""
        with contextlib.closing(self.begin(*request, **options)) as connection:
            response = connection.getresponse()
            text = response.read().decode()
        if not text.startswith("data: "):
            return response.status, json.loads(text)
        *events, last = (event.removeprefix("data: ") for event in text.strip().split("\n\n"))
        assert last == "[DONE]"
        return response.status, [json.loads(event) for event in events]

    def resident_bytes(self):
        return 4096 * int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1])


@contextlib.contextmanager
def serving(model, *more):
    words = [PROGRAM, "serve", model, "--port", 0, "--backend", "cpu", "--json", *more]
    with subprocess.Popen(list(map(str, words)), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        server = None
        try:
            yield (server := Server(process))
        finally:
            process.send_signal(signal.SIGINT)
            notes = process.communicate(timeout=60)[1]
            assert process.returncode == 0, notes
            server.notes = " ".join(notes.split())


def asking(content, **fields):
    return {
        "model": "any",
        "messages": [{"role": "user", "content": content}],
        "temperature": 0,
        "max_tokens": 12,
    } | fields
