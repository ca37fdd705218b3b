"""Eight clients at once. The preset `threads` runs this under ThreadSanitizer."""

import base64
import contextlib
import os
import random
import socket
from concurrent.futures import ThreadPoolExecutor

from harness import PACKAGE, VISION
from serving import CHAT, asking, serving

PICTURE = {"url": "data:image/png;base64," + base64.b64encode((VISION / "wide.png").read_bytes()).decode()}
SCHEMA = {"type": "json_schema", "json_schema": {"schema": {"type": "array", "items": {"type": "integer"}}}}
REQUESTS = [
    asking(content, logprobs=True, max_tokens=6, stream=streams, **more)
    for content, more in [
        ("Hello", {}),
        ("Hello there", {}),
        ("Hello there, again", {"temperature": 1, "seed": 3}),
        ("Count", {"response_format": SCHEMA}),
        ([{"type": "image_url", "image_url": PICTURE}], {}),
    ]
    for streams in (False, True)
]


def answer_of(server, request):
    """Its choices, without what differs each time: the id, the time, and the count of cached tokens."""
    status, body = server.ask(request)
    assert status == 200, body
    return [event["choices"] for event in (body if request["stream"] else [body])]


def misbehave(server, chance):
    match chance.randrange(5):
        case 0:
            assert server.ask(chance.choice([b"{", b"[]", b"\xff", b'{"messages": 3}', b"[" * 5000]))[0] == 400
        case 1:
            assert server.ask(asking("a" * 300_000))[0] == 413
        case 2:
            with socket.create_connection(("127.0.0.1", server.port)) as connection:
                connection.sendall(
                    f"POST {CHAT} HTTP/1.1\r\nContent-Length: 900\r\n\r\n{{".encode()[: chance.randrange(70)]
                )
        case 3:
            server.begin(asking("Go on", max_tokens=200, ignore_eos=True)).close()
        case 4:
            with contextlib.closing(
                server.begin(asking("Go on", max_tokens=200, ignore_eos=True, stream=True))
            ) as connection:
                connection.getresponse().read(300)


def test_each_answer_is_the_one_served_alone():
    with serving(PACKAGE, "--max-body", "200kB", "--parallel", 3, "--queue", 64, "--threads", 2) as server:
        alone = [answer_of(server, request) for request in REQUESTS]

        def act(seed):
            chance = random.Random(seed)
            if chance.random() < 0.3:
                return misbehave(server, chance)
            index = chance.randrange(len(REQUESTS))
            assert answer_of(server, REQUESTS[index]) == alone[index]

        with ThreadPoolExecutor(8) as clients:
            list(clients.map(act, range(250)))
            warm = server.resident_bytes()
            list(clients.map(act, range(250, 500)))
        if "HEXLM_SANITIZE" not in os.environ:  # ThreadSanitizer's own history of each thread keeps growing
            assert server.resident_bytes() < 1.1 * warm
