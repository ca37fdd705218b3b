"""The PC's hexlm deploys the AArch64 runtime through the real adb, to a stand-in for a Linux board."""

import contextlib
import json
import os
import re
import shlex
import shutil
import subprocess
import time

import pytest
from adbd import Adbd
from harness import PACKAGE, PROGRAM, ROOT, hexlm, output_of, refusal, result

RUNTIME = ROOT / "build-arm/sdk"
QNN = ROOT / ".deps/qnn-arm64"
QUESTION = ("-p", "Hello", "-n", "6", "--temperature", "0")


@pytest.fixture(scope="module")
def adb_server(tmp_path_factory):
    """One of its own, which looks for no device by itself. Gives the environment that reaches it."""
    home = tmp_path_factory.mktemp("adb")
    env = {"HOME": str(home), "ADB_SERVER_SOCKET": f"localfilesystem:{home}/socket", "ADB": "adb", "ANDROID_SERIAL": ""}
    alone = {"ADB_USB": "0", "ADB_EMU": "0", "ADB_MDNS": "0"}
    with subprocess.Popen(["adb", "nodaemon", "server"], env=os.environ | env | alone) as server:
        while server.poll() is None and not (home / "socket").exists():
            time.sleep(0.01)
        yield env
        server.kill()


class Board:
    def __init__(self, folder, env, devices):
        self.folder = folder
        self.home = folder / "it's a $(touch mark) home"
        self.env = env
        self.devices = devices
        (folder / "bin").mkdir()
        self.adbd = self.connect()
        self.program("uname", "echo aarch64")
        self.soc("SM8650")

    def adb(self, *words):
        return output_of("adb", *words, env=os.environ | self.env)

    def connect(self, **options):
        adbd = self.devices.enter_context(Adbd(self.folder, **options))
        subprocess.run(["adb", "connect", adbd.serial], env=os.environ | self.env, capture_output=True, check=False)
        return adbd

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
        return self.adb("-s", self.adbd.serial, "shell", shlex.join(map(str, words)))


@pytest.fixture
def board(tmp_path, adb_server):
    with contextlib.ExitStack() as devices:
        board = Board(tmp_path, adb_server, devices)
        yield board
        board.adb("disconnect")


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
    assert f"adb -s {board.adbd.serial} push" in hexlm(*board.words("--dry-run"), env=board.env).stdout
    assert not board.home.exists()


def test_an_interrupted_push_leaves_no_launcher_and_goes_on(board):
    board.adbd.breaks_at = (PACKAGE / "weights.safetensors").read_bytes()
    assert "weights.safetensors" in hexlm(*board.words("--backend", "cpu"), env=board.env, status=1).stderr
    assert not list(board.home.rglob("*.sh")) and not list(board.home.rglob("weights.safetensors"))
    board.adbd.breaks_at = None
    pushed = board.deploy("--backend", "cpu")["pushed"]
    assert "models/package-v1/weights.safetensors" in pushed and "bin/hexlm" not in pushed


def test_a_file_damaged_on_the_device_is_found_and_pushed_again(board):
    board.deploy("--backend", "cpu")
    weights = board.home / "models/package-v1/weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"oops")
    assert "pushes every file anew" in hexlm(*board.words("--backend", "cpu"), env=board.env, status=3).stderr
    assert board.deploy("--backend", "cpu")["verified"]


def test_needs_one_ready_device(board):
    board.adb("disconnect")
    assert "no device" in board.refusal()
    board.connect(is_authorized=False)
    assert "allow USB debugging" in board.refusal()
    second = board.connect()
    assert "--serial" in board.refusal()
    assert board.deploy("--serial", second.serial, "--dry-run")["serial"] == second.serial


def test_a_prompt_survives_the_printed_and_the_documented_command(board):
    prompt = """It's "two  words", $(touch mark) `id` ; * \\ é"""
    expected = result("run", PACKAGE, "-p", prompt, "-n", 1)["prompt_ids"]
    printed = hexlm(*board.words("--backend", "cpu"), env=board.env).stdout
    documented = (ROOT / "docs/reference/deployment.md").read_text()
    (board.folder / "PKG.sh").symlink_to(board.home / "package-v1.sh")
    for text in (printed, documented.replace("/data/local/tmp/hexlm", str(board.folder))):
        command = re.findall(r'^ +(adb .*) -p ".*"$', text, re.MULTILINE)[0]
        answer = output_of("sh", "-c", f'{command} -p "$1" -n 1 --json', "sh", prompt, env=os.environ | board.env)
        assert json.loads(answer)["prompt_ids"] == expected
    assert not list(board.folder.rglob("mark"))
    assert board.shell("mksh", board.home / "package-v1.sh", "-p", prompt, "-n", 1, "--json").startswith("{")


def report_of(board, *more, status=0):
    package = shutil.copytree(PACKAGE, board.folder / "private-diary")
    path = board.folder / "report.json"
    hexlm(*board.words("--report", path, *more, package=package), env=board.env, status=status)
    for personal in (board.adbd.serial, "private-diary", "touch mark", board.folder.name, str(ROOT)):
        assert personal not in path.read_text()
    return json.loads(path.read_text())


def test_a_report_has_the_device_the_probes_and_the_speeds(board):
    report = report_of(board)
    assert (report["device"]["soc"], report["model"]["layers"]) == ("SM8650", 2)
    assert "no Hexagon DSP" in " ".join(report["verify_npu"]["messages"])
    assert report["verify_cpu"]["result"]["verified"]
    assert min(report["bench"]["result"][key] for key in ("prefill_tps", "decode_tps")) > 0


def test_a_report_is_written_when_a_step_fails(board):
    board.soc("QCS8300")
    assert "the device has QCS8275, but <path> was compiled for SM8650" in report_of(board, status=1)["error"]


def test_a_report_is_written_for_a_device_that_is_refused_at_once(board):
    board.program("uname", "echo armv7l")
    assert report_of(board, status=1)["error"].startswith('<serial> is a machine of the kind "armv7l"')


def test_a_report_hides_the_folders_above_a_packages_parts(board):
    parts = board.folder / "private-diary/parts"
    hexlm("deploy", PACKAGE, "--to", parts)
    (parts / "cpu/weights.safetensors").write_text("damaged")
    hexlm(*board.words("--report", board.folder / "report.json", package=parts), env=board.env, status=3)
    assert json.loads((board.folder / "report.json").read_text())["error"].startswith("<path>/cpu/weights.safetensors")


def test_another_soc_gets_the_line_to_run(board):
    board.soc("SM8750")
    assert f"hexlm compile {shlex.quote(str(PACKAGE))} --soc SM8750" in board.refusal()


def test_a_full_disk_is_refused_before_any_push(board):
    board.program("df", "echo Filesystem 1024-blocks Used Available; echo /dev/data 9000 8000 1000")
    assert "has room for 1.0" in board.refusal()


def test_android_gets_no_glibc_files(board):
    board.program("getprop", '[ "$1" = ro.soc.model ] && echo SM8650P || echo 34')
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
