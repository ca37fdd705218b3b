"""The Android library, with this machine's native code in the place of a phone's."""

import os
import re
import shutil
import zipfile
from pathlib import Path

import pytest
from harness import PACKAGE, ROOT, VISION, hexlm, output_of

KOTLINC = ROOT / "tools/kotlinc"


@pytest.fixture(scope="module")
def aar(tmp_path_factory):
    path = tmp_path_factory.mktemp("aar") / "hexlm.aar"
    libraries = (ROOT / "build/libhexlm.so", ROOT / "build/libhexlm_jni.so")
    output_of(ROOT / "tools/build_aar.py", *libraries, "--abi", "x86_64", "-o", path)
    return path


@pytest.fixture(scope="module")
def unpacked(aar):
    shutil.unpack_archive(aar, aar.parent, "zip")
    return aar.parent


def test_it_has_what_gradle_looks_for(aar):
    assert set(output_of("aapt", "list", aar).split()) == {
        "AndroidManifest.xml",
        "R.txt",
        "classes.jar",
        "proguard.txt",
        "jni/x86_64/libhexlm.so",
        "jni/x86_64/libhexlm_jni.so",
    }


def test_the_manifest_declares_the_driver_without_requiring_it(unpacked):
    framework = "/usr/share/android-framework-res/framework-res.apk"
    apk = unpacked / "app.apk"
    output_of("aapt", "package", "-M", unpacked / "AndroidManifest.xml", "-I", framework, "-F", apk)
    tree = " ".join(output_of("aapt", "dump", "xmltree", apk, "AndroidManifest.xml").split())
    assert re.search(r"E: uses-sdk \S+ A: android:minSdkVersion\S+ 0x10\)0x1f ", tree)
    assert re.search(
        r'E: application \S+ E: uses-native-library \S+ A: android:name\S+="libcdsprpc.so" \(.*?\) '
        r"A: android:required\S+ 0x12\)0x0$",
        tree,
    )


def test_the_keep_rules_name_what_the_native_code_looks_up(unpacked):
    rules = re.findall(r"-keep class (\S+) \{ (.*); \}", (unpacked / "proguard.txt").read_text())
    assert {name for name, _ in rules} == {"hexlm.Native", "hexlm.Events", "hexlm.HexlmException"}
    for name, member in rules:
        members = output_of("javap", "-cp", unpacked / "classes.jar", name)
        assert member.replace("<init>", name).replace("<methods>", "") in members


def test_it_carries_no_class_of_another_library(unpacked):
    names = zipfile.ZipFile(unpacked / "classes.jar").namelist()
    assert {Path(name).parts[0] for name in names} == {"hexlm", "META-INF"}


def test_its_classes_run(unpacked):
    classes, test = unpacked / "classes.jar", unpacked / "test.jar"
    source = Path(__file__).parent / "BindingTest.kt"
    output_of(KOTLINC, source, f"-Xfriend-paths={classes}", "-d", test, env=os.environ | {"CLASSPATH": str(classes)})
    class_path = f"{output_of(KOTLINC, '--libraries').strip()}{classes}:{test}"
    java = ("java", "-Xcheck:jni", f"-Djava.library.path={unpacked / 'jni/x86_64'}", "-cp", class_path)
    hexlm("quantize", ROOT / "tests/data/embedder", "-o", embedder := unpacked / "embedder", "--allow-incoherent")
    assert output_of(*java, "hexlm.BindingTestKt", PACKAGE, VISION / "wide.png", embedder) == "the binding works\n"
