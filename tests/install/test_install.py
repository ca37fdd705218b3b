"""Installs hexlm as its users do, into a fresh environment outside the checkout. It needs `make wheel`."""

import json
import os
import re
import sys

import pytest
from harness import ROOT, output_of

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PLAIN = {
    name: value for name, value in os.environ.items() if not name.startswith(("HEXLM", "QNN_", "LD_", "PYTHONPATH"))
}
C_RUNTIMES = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+)\.so.*)")


def install(source, folder):
    output_of(sys.executable, "-m", "venv", folder / "env")
    output_of(folder / "env/bin/pip", "install", f"hexlm[qnn] @ {source}", env=PLAIN, cwd=folder)
    return folder / "env"


def assert_compiles(environment):
    def run(program, *words):
        return output_of(environment / "bin" / program, *words, env=PLAIN, cwd=environment.parent)

    layout = ("--context", 256, "--draft", 0, "--no-estimate")
    assert json.loads(run("hexlm", "compile", MODEL, "--soc", "SM8650", "-o", "smol", *layout, "--json"))["verified"]
    script = "import hexlm; print(hexlm.generate('smol', 'What is the capital of France?', temperature=0))"
    assert "Paris" in run("python", "-c", script)


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    [wheel] = ROOT.glob("dist/*.whl")
    return install(wheel.as_uri(), tmp_path_factory.mktemp("wheel"))


def test_the_wheel_needs_only_the_c_and_cpp_runtimes(from_wheel):
    files = list(from_wheel.glob("lib/*/site-packages/hexlm/native/*"))
    assert len(files) == 2
    for file in files:
        needed = re.findall(r"(\S+) => (\S+)", output_of("ldd", file, env=PLAIN))
        outside = [name for name, place in needed if not place.startswith(str(from_wheel))]
        assert outside and [name for name in outside if not C_RUNTIMES.fullmatch(name)] == []


def test_the_wheel_compiles_a_model(from_wheel):
    assert_compiles(from_wheel)


def test_a_git_url_compiles_a_model(tmp_path):
    # Debian 12's pip refuses a URL without a host.
    assert_compiles(install(f"git+{ROOT.as_uri().replace('file://', 'file://localhost')}", tmp_path))
