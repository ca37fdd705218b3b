"""Clients that are slow, idle, too many or too large, and the corners of HTTP."""

import contextlib
import http.client
import json
import resource
import select
import socket
from urllib.parse import quote

import pytest
from harness import PACKAGE
from serving import CHAT, asking, serving

BODY = json.dumps(asking("Hello")).encode()


@pytest.fixture(scope="module")
def server():
    with serving(PACKAGE, "--max-body", "1MB", "--parallel", 1, "--queue", 1, "--name", "a/b c") as running:
        yield running


@pytest.fixture
def connect(server):
    """Opens a connection, and sends it the start of a request."""
    with contextlib.ExitStack() as opened:

        def begin(start=b"", port=server.port):
            connection = opened.enter_context(socket.create_connection(("127.0.0.1", port), timeout=120))
            connection.sendall(start)
            return connection

        yield begin


def head(length, *lines, version="1.1"):
    return "\r\n".join([f"POST {CHAT} HTTP/{version}", f"Content-Length: {length}", *lines, "", ""]).encode()


def answer_on(connection):
    with http.client.HTTPResponse(connection) as response:
        response.begin()
        return response.status, json.loads(response.read())


def answered(connections, seconds=0):
    poller = select.poll()
    for connection in connections:
        poller.register(connection, select.POLLIN)
    ready = dict(poller.poll(seconds * 1000))
    return [connection for connection in connections if connection.fileno() in ready]


def test_slow_clients_hold_up_no_other_and_run_out_of_time(server, connect):
    starts = [b"", b"GET /health HTTP/1.1\r\nX: ", head(900_000) + b"{", head(900_000) + b" " * 2000]
    slow = [connect(start) for start in starts * 50]
    assert server.ask(None, "/health", "GET")[0] == 200
    assert server.ask(BODY)[0] == 200
    assert not answered(slow)

    trickling = slow[1:4]
    while trickling:
        done = answered(trickling, seconds=1)
        trickling = [connection for connection in trickling if connection not in done]
        for connection in trickling:
            connection.sendall(b" ")
    assert {answer_on(connection)[0] for connection in slow} == {408}


def test_the_oldest_idle_connection_gives_way(server, connect):
    idle = [connect() for _ in range(520)]
    assert server.ask(BODY)[0] == 200
    assert answer_on(idle[0])[0] == 503
    assert not answered(idle[100:])


def test_the_oldest_gives_way_when_no_file_is_left(connect):
    with serving(PACKAGE) as server:
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (64, 64))
        idle = [connect(port=server.port) for _ in range(100)]
        assert server.ask(None, "/health", "GET")[0] == 200
        assert answer_on(idle[0])[0] == 503


def test_stopping_waits_for_no_idle_client(connect):
    with serving(PACKAGE) as server:
        idle = connect(port=server.port)
        assert server.ask(None, "/health", "GET")[0] == 200
    assert answer_on(idle)[0] == 503


@pytest.mark.parametrize(
    "start",
    [
        b"GET /health HTTP/1.1\r\nX: " + b"a" * 100_000,
        b"GET /health HTTP/1.1\r\n" + b"X: a\r\n" * 20_000,
        b"G" * 100_000,
    ],
    ids=["one line", "many lines", "no line"],
)
def test_long_headers_are_refused_before_they_end(connect, start):
    status, body = answer_on(connect(start))
    assert status == 431 and "32000 bytes" in body["error"]["message"]


def test_headers_within_the_limit_are_taken(server):
    assert server.ask(BODY, headers={"Cookie": "a" * 31_000})[0] == 200


def test_a_large_body_is_refused_before_it_is_sent(connect):
    assert answer_on(connect(head(2_000_000_000, "Expect: 100-continue")))[0] == 413


def test_a_body_may_come_in_chunks(server):
    assert server.ask(iter([BODY[:9], BODY[9:]]))[1]["choices"] == server.ask(BODY)[1]["choices"]
    assert server.ask(iter([b" " * 100_000] * 11))[0] == 413


def test_bodies_share_a_limit(server, connect):
    uploads = [connect(head(1_000_000) + b" " * 900_000) for _ in range(4)]
    assert answer_on(answered(uploads, seconds=120)[0])[0] == 429
    for upload in uploads:
        upload.shutdown(socket.SHUT_WR)
        while upload.recv(1000):
            pass
    assert [server.ask(BODY.ljust(1_000_000))[0] for _ in range(5)] == [200] * 5


def test_a_small_body_always_has_room(server, connect):
    uploads = [connect(head(1_000_000) + b" " * 999_990) for _ in range(3)]
    assert [server.ask(BODY)[0] for _ in range(20)] == [200] * 20
    for upload in uploads:
        upload.shutdown(socket.SHUT_WR)
        while upload.recv(1000):
            pass


def test_a_body_of_too_many_values_is_refused():
    with serving(PACKAGE) as server:
        status, body = server.ask(asking("a", metadata=[{}] * 500_001))
    assert status == 413 and "commas and opening brackets" in body["error"]["message"]


def test_a_client_that_asks_is_told_to_go_on(connect):
    connection = connect(head(len(BODY), "Expect: 100-continue"))
    assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    connection.sendall(BODY)
    assert answer_on(connection)[0] == 200


def test_an_old_proxy_gets_its_stream_without_chunks(connect):
    body = json.dumps(asking("Hello", stream=True)).encode()
    with connect(head(len(body), version="1.0") + body).makefile("rb") as answer:
        events = answer.read().partition(b"\r\n\r\n")[2]
    assert events.startswith(b"data: {") and events.endswith(b"}\n\ndata: [DONE]\n\n")


def test_head_gets_no_body(connect):
    with connect(b"HEAD /health HTTP/1.1\r\n\r\n").makefile("rb") as answer:
        text = answer.read()
    assert text.startswith(b"HTTP/1.1 200 OK\r\n") and text.endswith(b"\r\n\r\n")


def test_a_path_is_decoded_and_its_query_ignored(server):
    assert server.ask(None, f"/v1/models/{quote('a/b c', safe='')}?api-version=1", "GET")[1]["id"] == "a/b c"


@pytest.mark.parametrize("start", [b"\x16\x03\x01\x02\x00\x01", head("many"), head(-1), head(5, "Content-Length: 6")])
def test_what_is_not_http_is_refused(connect, start):
    status, body = answer_on(connect(start))
    assert status == 400 and "no valid HTTP" in body["error"]["message"]
