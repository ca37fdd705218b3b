"""`deploy --to`, and loading what it writes."""

import ctypes
import json
import os
import shutil
import sys

import hexlm
import pytest
from harness import PACKAGE, ROOT, TWO_CHUNKS, StandIn, continuation, output_of, refusal, result, result_on_phone
from hexlm import _native


@pytest.fixture
def parts(tmp_path):
    """Each in a place of its own, as an app store leaves them."""
    written = result("deploy", PACKAGE, "--to", tmp_path / "out")["parts"]
    assert set(written) == {"common", "cpu", "SM8650"}
    return {name: shutil.copytree(part["folder"], tmp_path / name / "assets") for name, part in written.items()}


def answer(parts, backend, *names):
    model = hexlm.load(parts["common"], parts=[parts[name] for name in names], backend=backend)
    return hexlm.Chat(model).complete(TWO_CHUNKS, max_tokens=2, temperature=0, ignore_eos=True).logprobs


def test_the_cpu_needs_its_part_and_no_other(parts):
    assert answer(parts, "cpu", "cpu") == continuation(PACKAGE, TWO_CHUNKS, 2, "--backend", "cpu")["logprobs"]
    with pytest.raises(hexlm.HexlmError, match='part "cpu"'):
        answer(parts, "cpu", "SM8650")


def test_a_phone_needs_no_weights_for_the_cpu(tmp_path, parts):
    shutil.rmtree(tmp_path / "out/cpu")
    on_phone = result_on_phone(
        "run", tmp_path / "out", "--raw", "-p", TWO_CHUNKS, "-n", 2, "--temperature", 0, env=StandIn(tmp_path).phone()
    )
    assert on_phone["backend"] == "npu"
    assert on_phone["ids"] == continuation(PACKAGE, TWO_CHUNKS, 2, "--backend", "npu")["ids"]


@pytest.mark.parametrize(("backend", "needed"), [("auto", ["cpu"]), ("npu", ["SM8650"]), ("hybrid", ["SM8650", "cpu"])])
def test_the_common_part_alone_says_what_is_needed(parts, backend, needed):
    names = ctypes.c_char_p()
    _native.call("parts_needed", bytes(parts["common"]), json.dumps({"backend": backend}).encode(), ctypes.byref(names))
    assert set(_native.taken_json(names)) == {"common", *needed}


def test_writing_again_keeps_strangers_and_a_foreign_folder_is_refused(tmp_path, parts):
    (tmp_path / "out/cpu/notes.txt").write_text("mine")
    result("deploy", PACKAGE, "--to", tmp_path / "out")
    assert (tmp_path / "out/cpu/notes.txt").read_text() == "mine"
    assert result("verify", tmp_path / "out", "--backend", "cpu")["verified"]
    assert "is not empty" in refusal("deploy", PACKAGE, "--to", tmp_path / "cpu")


def test_parts_beside_the_common_one_are_found_and_a_mistyped_one_is_refused(tmp_path, parts):
    assert continuation(tmp_path / "out/common", "a", 1)["backend"] == "cpu"
    with pytest.raises(hexlm.HexlmError, match="does not exist"):
        hexlm.load(parts["common"], parts=[tmp_path / "cup"])


def test_a_phone_whose_npu_fails_is_told_to_fetch_the_cpus_part(tmp_path, parts):
    shutil.rmtree(tmp_path / "out/cpu")
    phone = StandIn(tmp_path).phone(version="v2.9.1.250101")
    script = (
        "import ctypes, sys; from hexlm._native import call;"
        "call('parts_needed', sys.argv[1].encode(), None, ctypes.byref(names := ctypes.c_char_p())); print(names.value)"
    )

    def needed():
        return output_of(sys.executable, "-c", script, parts["common"], env=os.environ | phone, cwd=ROOT / "python")

    assert '["common","SM8650"]' in needed()
    assert 'part "cpu"' in refusal("run", tmp_path / "out", "-p", "a", env=phone)
    assert '["common","SM8650","cpu"]' in needed()
