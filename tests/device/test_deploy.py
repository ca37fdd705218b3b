"""The PC's hexlm deploys the AArch64 runtime to a stand-in for a Linux board."""

import json
import os
import shlex
import shutil
from pathlib import Path

import pytest
from harness import PACKAGE, PROGRAM, ROOT, hexlm, output_of, refusal, result

ADB = Path(__file__).parent / "adb"
RUNTIME = ROOT / "build-arm/sdk"
QNN = ROOT / ".deps/qnn-arm64"
QUESTION = ("-p", "Hello", "-n", "6", "--temperature", "0")


class Board:
    def __init__(self, folder):
        self.folder = folder
        self.home = folder / "it's a $(touch mark) home"
        self.env = {"ADB": str(ADB), "BOARD": str(folder), "ANDROID_SERIAL": ""}
        (folder / "bin").mkdir()
        self.connect()
        self.program("uname", "echo aarch64")
        self.soc("SM8650")

    def connect(self, devices=None, **state):
        devices = {"one": "device"} if devices is None else devices
        (self.folder / "state.json").write_text(json.dumps({"devices": devices, **state}))

    def program(self, name, script):
        (self.folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.folder / "bin" / name).chmod(0o755)

    def soc(self, name):
        self.program("cat", f'[ "$1" = /sys/devices/soc0/machine ] && echo {name} || /bin/cat "$@"')

    def words(self, *more, package=PACKAGE, runtime=RUNTIME, qnn=QNN):
        return ("deploy", package, "--runtime", runtime, "--qnn", qnn, "--dir", self.home, *more)

    def deploy(self, *more, **options):
        return result(*self.words(*more, **options), env=self.env)

    def refusal(self, *more, **options):
        message = refusal(*self.words(*more, **options), env=self.env)
        assert not self.home.exists()
        return message

    def shell(self, *words):
        return output_of(ADB, "-s", "one", "shell", shlex.join(map(str, words)) + " 2>&1", env=os.environ | self.env)


@pytest.fixture
def board(tmp_path):
    return Board(tmp_path)


def test_the_launcher_answers_and_says_why_on_the_cpu(board):
    package = shutil.copytree(PACKAGE, board.folder / 'my "model"; touch mark')
    done = board.deploy(package=package, qnn=next(QNN.glob("*.whl")))
    assert (done["backend"], done["verified_backend"]) == ("auto", "cpu")
    assert {"lib/libQnnHtp.so", "lib/libQnnHtpV75Stub.so", "lib/libQnnHtpV75Skel.so"} < set(done["pushed"])
    note, answer = board.shell(done["launcher"], *QUESTION, "--json").split("\n{", 1)
    assert "using the CPU" in note and "DSP" in note
    assert json.loads("{" + answer)["ids"] == result("run", PACKAGE, *QUESTION)["ids"]
    assert not list(board.folder.rglob("mark"))

    binary = board.home / "models" / package.name / "npu/SM8650/context0.bin"
    libraries = board.home / "lib"
    explained = board.shell(
        "env", f"LD_LIBRARY_PATH={libraries}", board.home / "bin/hexlm", "inspect", binary, "--qnn", libraries, "--json"
    )
    assert json.loads(explained)["graphs"] == result("inspect", binary)["graphs"]


def test_pushes_only_what_is_needed_and_has_changed(board):
    pushed = board.deploy("--backend", "cpu")["pushed"]
    assert "models/package-v1/weights.safetensors" in pushed
    assert not [name for name in pushed if "Qnn" in name or "npu/" in name]
    assert board.deploy("--backend", "cpu")["pushed"] == []
    (board.home / "models/package-v1/graph.json").unlink()
    assert board.deploy("--backend", "cpu")["pushed"] == ["models/package-v1/graph.json"]
    assert "models/package-v1/weights.safetensors" not in board.deploy("--backend", "npu", "--dry-run")["pushed"]


def test_a_dry_run_changes_nothing(board):
    assert "adb -s one push" in hexlm(*board.words("--dry-run"), env=board.env).stdout
    assert not board.home.exists()


def test_an_interrupted_push_leaves_no_launcher_and_goes_on(board):
    board.connect(breaks_at="weights.safetensors")
    assert "weights.safetensors" in hexlm(*board.words("--backend", "cpu"), env=board.env, status=1).stderr
    assert not list(board.home.rglob("*.sh")) and not list(board.home.rglob("weights.safetensors"))
    board.connect()
    pushed = board.deploy("--backend", "cpu")["pushed"]
    assert "models/package-v1/weights.safetensors" in pushed and "bin/hexlm" not in pushed


def test_a_file_damaged_on_the_device_is_found_and_pushed_again(board):
    board.deploy("--backend", "cpu")
    weights = board.home / "models/package-v1/weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"oops")
    assert "pushes every file anew" in hexlm(*board.words("--backend", "cpu"), env=board.env, status=3).stderr
    assert board.deploy("--backend", "cpu")["verified"]


@pytest.mark.parametrize(
    ("devices", "words"),
    [
        ({}, "no device"),
        ({"one": "device", "two": "device"}, "--serial"),
        ({"one": "unauthorized"}, "allow USB debugging"),
    ],
)
def test_needs_one_ready_device(board, devices, words):
    board.connect(devices)
    assert words in board.refusal()


def test_serial_chooses_among_two(board):
    board.connect({"one": "offline", "two": "device"})
    assert board.deploy("--serial", "two", "--dry-run")["serial"] == "two"


def test_another_soc_gets_the_line_to_run(board):
    board.soc("SM8750")
    assert f"hexlm compile {shlex.quote(str(PACKAGE))} --soc SM8750" in board.refusal()


def test_a_full_disk_is_refused_before_any_push(board):
    board.program("df", "echo Filesystem 1024-blocks Used Available; echo /dev/data 9000 8000 1000")
    assert "has room for 1.0" in board.refusal()


def test_android_gets_no_glibc_files(board):
    board.program("getprop", '[ "$1" = ro.soc.model ] && echo SM8650 || echo 34')
    assert "is for Linux with glibc on AArch64, but the device has Android" in board.refusal()

    # A program that needs libc.so, as Bionic's do, gets as far as Qualcomm's libraries.
    runner = board.folder / "bionic"
    runner.write_bytes((RUNTIME / "bin/hexlm").read_bytes().replace(b"libc.so.6\0", b"libc.so\0\0\0"))
    message = board.refusal(runtime=runner)
    assert "libQnnHtp.so" in message and "glibc" in message and "AAR" in message


def test_the_pcs_own_program_is_no_runtime(board):
    assert "another kind of machine" in board.refusal(runtime=PROGRAM)


def test_an_example_builds_against_the_boards_sdk(tmp_path):
    flags = output_of("pkg-config", "--cflags", "--libs", RUNTIME / "lib/pkgconfig/hexlm.pc")
    program = tmp_path / "chat"
    output_of(
        "aarch64-linux-gnu-gcc",
        ROOT / "examples/chat.c",
        "-o",
        program,
        f"-Wl,-rpath,{RUNTIME}/lib",
        *shlex.split(flags),
    )
    answer = output_of("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", program, PACKAGE, "Hello")
    assert answer == result("run", PACKAGE, "-p", "Hello", "-n", 32, "--temperature", 0)["text"]
