"""What `cmake --install` writes, used from outside the checkout."""

import os
import shlex
import shutil
from pathlib import Path

import pytest
from harness import PACKAGE, PROGRAM, ROOT, output_of, result


@pytest.fixture(scope="module")
def sdk(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdk")
    output_of("cmake", "--install", Path(PROGRAM).parent, "--prefix", folder / "first", "--strip")
    shutil.copytree(ROOT / "examples", folder / "examples")
    return (folder / "first").rename(folder / "moved")


def assert_answers(program, sdk):
    expected = result("run", PACKAGE, "-p", "Hello", "-n", 32, "--temperature", 0)["text"]
    assert output_of(program, PACKAGE, "Hello", env=os.environ | {"LD_LIBRARY_PATH": str(sdk / "lib")}) == expected


def test_the_examples_build_by_cmake(sdk, tmp_path):
    output_of("cmake", "-S", sdk.parent / "examples", "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={sdk}")
    output_of("cmake", "--build", tmp_path)
    for name in ("chat_c", "chat_cpp"):
        assert_answers(tmp_path / name, sdk)


@pytest.mark.parametrize(("compiler", "standard", "name"), [("cc", "c99", "chat.c"), ("c++", "c++17", "chat.cpp")])
def test_the_examples_build_by_pkg_config(sdk, tmp_path, compiler, standard, name):
    flags = output_of(
        "pkg-config", "--cflags", "--libs", "hexlm", env=os.environ | {"PKG_CONFIG_PATH": str(sdk / "lib/pkgconfig")}
    )
    source = sdk.parent / "examples" / name
    output_of(compiler, f"-std={standard}", "-Wall", "-Werror", source, "-o", tmp_path / "chat", *shlex.split(flags))
    assert_answers(tmp_path / "chat", sdk)


@pytest.mark.parametrize("library", ["libhexlm.so", "libhexlm_tools.so"])
def test_only_the_api_is_exported(sdk, library):
    names = output_of(
        "nm", "--dynamic", "--defined-only", "--demangle", "--just-symbols", sdk / "lib" / library
    ).splitlines()
    assert "hexlm_chat_send" in names
    assert [name for name in names if not name.startswith(("hexlm_", "hexlm::api::"))] == []


def test_the_runtime_is_under_5_mb(sdk):
    assert (sdk / "lib/libhexlm.so").stat().st_size < 5_000_000
