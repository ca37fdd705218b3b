"""Plays a device's adbd on the loopback, for the real adb. Its shell is Android's, mksh, on this machine.

It offers none of the protocol's later features. So, as on an old phone or a Linux board, a command's status is lost.
"""

import contextlib
import queue
import socket
import socketserver
import struct
import subprocess
import threading
from pathlib import Path

HEADER = struct.Struct("<4s5I")  # the command, two arguments, the payload's length and sum, and the command inverted
VERSION = 0x01000001
MOST_PAYLOAD = 256 * 1024


class Stream:
    """One service's bytes, in both directions."""

    def __init__(self, connection, number):
        self.connection = connection
        self.number = number  # both sides use adb's
        self.arrived = queue.SimpleQueue()
        self.taken = threading.Semaphore(0)
        self.unread = b""

    def read(self, count):
        while len(self.unread) < count:
            if not (more := self.arrived.get()):
                raise EOFError
            self.unread += more
        data, self.unread = self.unread[:count], self.unread[count:]
        return data

    def write(self, data):
        for first in range(0, len(data), MOST_PAYLOAD):
            self.connection.send(b"WRTE", self.number, self.number, data[first : first + MOST_PAYLOAD])
            self.taken.acquire()


class Connection(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def send(self, command, first, second, payload=b""):
        magic = int.from_bytes(command, "little") ^ 0xFFFFFFFF
        with self.sending:
            self.wfile.write(HEADER.pack(command, first, second, len(payload), sum(payload), magic) + payload)

    def handle(self):
        self.sending = threading.Lock()
        streams = {}
        with contextlib.suppress(OSError):
            while len(header := self.rfile.read(HEADER.size)) == HEADER.size:
                self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
                command, number, _, length, _, _ = HEADER.unpack(header)
                payload = self.rfile.read(length)
                if command == b"CNXN" and self.server.is_authorized:
                    self.send(b"CNXN", VERSION, MOST_PAYLOAD, b"device::")
                elif command == b"CNXN" or (command == b"AUTH" and number == 2):  # a signature, which it never accepts
                    self.send(b"AUTH", 1, 0, bytes(20))
                elif command == b"OPEN":
                    stream = streams[number] = Stream(self, number)
                    self.send(b"OKAY", number, number)
                    threading.Thread(
                        target=self.serve, args=(stream, payload.rstrip(b"\0").decode()), daemon=True
                    ).start()
                elif command == b"WRTE":
                    self.send(b"OKAY", number, number)
                    streams[number].arrived.put(payload)
                elif command in (b"OKAY", b"CLSE") and number in streams:
                    streams[number].taken.release()
                    if command == b"CLSE":
                        streams.pop(number).arrived.put(b"")

    def serve(self, stream, service):
        kind, _, command = service.partition(":")
        with contextlib.suppress(OSError):
            with contextlib.suppress(EOFError):
                if kind == "sync":
                    self.sync(stream)
                else:
                    stream.write(self.server.run(command))
            self.send(b"CLSE", stream.number, stream.number)

    def sync(self, stream):
        def next_request():
            return struct.unpack("<4sI", stream.read(8))

        while (request := next_request())[0] != b"QUIT":
            name = stream.read(request[1]).decode()
            if request[0] == b"STAT":
                stream.write(
                    struct.pack("<4s3I", b"STAT", Path(name).stat().st_mode if Path(name).exists() else 0, 0, 0)
                )
                continue
            data = bytearray()
            while (piece := next_request())[0] == b"DATA":
                data += stream.read(piece[1])
            self.server.store(Path(name.rpartition(",")[0]), bytes(data))
            stream.write(struct.pack("<4sI", b"OKAY", 0))


class Adbd(socketserver.ThreadingTCPServer):
    """The programs in `folder`/bin come before this machine's."""

    daemon_threads = True

    def __init__(self, folder, is_authorized=True):
        super().__init__(("127.0.0.1", 0), Connection)
        self.folder = folder
        self.is_authorized = is_authorized
        self.breaks_at = None  # the bytes of a file that arrives only in part
        self.serial = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def run(self, command):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        path = f"{self.folder / 'bin'}:/usr/bin:/bin"
        return subprocess.run(
            ["mksh", "-c", command], env={"PATH": path}, cwd=self.folder, check=False, **options
        ).stdout

    def store(self, place, data):
        if data == self.breaks_at:
            place.write_bytes(data[:1000])
            raise EOFError
        place.write_bytes(data)
        if b"/ld-linux-aarch64.so.1\0" in data[:4096]:
            runner = self.folder / "runner"  # the kernel here would not start it
            runner.write_bytes(data)
            runner.chmod(0o755)
            place.write_text(
                f'#!/bin/sh\nexec qemu-aarch64 -L /usr/aarch64-linux-gnu {runner} "$@"\n'.ljust(len(data), "#")
            )
