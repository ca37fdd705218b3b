"""`deploy --ai-packs`, and loading what Play would make of them."""

import json
import shutil
from xml.etree import ElementTree

import hexlm
import pytest
from harness import PACKAGE, TWO_CHUNKS, StandIn, continuation, refusal, result, result_on_phone
from harness import hexlm as run

CONFIG = "{http://schemas.android.com/apk/config}"


def write_packs(package, folder, *more):
    return result("deploy", package, "--to", folder, "--ai-packs", "tiny", *more)["packs"]


def deliver(packs, soc, parts, device):
    """As Play does for a device: it gets the folders of its group, without the ending that names that."""
    selectors = ElementTree.parse(packs / "device_targeting_config.xml").findall(f"{CONFIG}device-group")
    chips = f".//{CONFIG}system-on-chip[@manufacturer='QTI'][@model='{soc}']"
    group = next((each.get("name") for each in selectors if each.find(chips) is not None), "other")
    names = json.loads((packs / "tiny_common/src/main/assets/tiny_common/packs.json").read_text())
    for name in (name for part in parts for name in names[part]):
        assets = packs / name / "src/main/assets"
        choices = (assets / name, assets / f"{name}#group_{group}", assets / f"{name}#group_other")
        shutil.copytree(next(filter(lambda choice: choice.exists(), choices)), device / name)
    (device / "tiny_common").rename(device / "common")  # so that the command line finds the others
    return device


def test_a_targeted_phone_runs_on_its_npu(tmp_path):
    packs = write_packs(PACKAGE, tmp_path / "packs")
    assert [pack["name"] for pack in packs] == ["tiny_common", "tiny_SM8650_1", "tiny_cpu_1"]
    assert 'packName = "tiny_cpu_1"' in (tmp_path / "packs/tiny_cpu_1/build.gradle.kts").read_text()
    phone = deliver(tmp_path / "packs", "SM8650P", ["common", "SM8650"], tmp_path / "phone")
    assert result_on_phone("run", phone, "-p", "a", "-n", 1, env=StandIn(tmp_path).phone())["backend"] == "npu"


def test_a_phone_that_play_does_not_know_is_sent_to_the_cpus_part(tmp_path):
    write_packs(PACKAGE, tmp_path / "packs")
    phone = deliver(tmp_path / "packs", "SM8650X", ["common", "SM8650"], tmp_path / "phone")
    assert not list(phone.rglob("*.bin"))
    assert 'part "cpu"' in refusal("run", phone, "-p", "a", env=StandIn(tmp_path).phone())


@pytest.fixture(scope="module")
def deep_package(tmp_path_factory):
    """Its CPU weights are larger than its common part."""
    folder = tmp_path_factory.mktemp("deep") / "package"
    result(
        "quantize",
        PACKAGE.parent / "models/phimoe",
        "-o",
        folder,
        "--allow-incoherent",
        "--recipe",
        "w8a16",
        "--method",
        "nearest",
    )
    return folder


def test_weights_are_split_to_fit_and_answer_as_before(deep_package, tmp_path):
    limit = write_packs(deep_package, tmp_path / "whole", "--dry-run")[0]["bytes"] + 20_000
    packs = write_packs(deep_package, tmp_path / "packs", "--pack-bytes", limit)
    assert not (tmp_path / "whole").exists() and len(packs) > 2
    for pack in packs:
        assert (
            sum(file.stat().st_size for file in (tmp_path / "packs" / pack["name"]).rglob("*") if file.is_file())
            <= limit
        )
    common, *others = sorted(deliver(tmp_path / "packs", "MT6989", ["common", "cpu"], tmp_path / "phone").iterdir())
    answer = hexlm.Chat(hexlm.load(common, parts=others)).complete(
        TWO_CHUNKS, max_tokens=2, temperature=0, ignore_eos=True
    )
    assert answer.logprobs == continuation(deep_package, TWO_CHUNKS, 2)["logprobs"]
    with pytest.raises(hexlm.HexlmError, match='of its part "cpu"'):
        hexlm.load(common, parts=others[:-1])


def with_sizes(folder, **gigabytes):
    """A package that claims to have them, which is enough for a dry run."""
    package = shutil.copytree(PACKAGE, folder / "large")
    manifest = json.loads((package / "manifest.json").read_text())
    for name, size in gigabytes.items():
        manifest["files"][f"npu/SM8650/{name}.bin"] = {"bytes": int(size * 1e9), "hash": ""}
    manifest["files"]["weights.safetensors"]["bytes"] = 1_400_000_000
    (package / "manifest.json").write_text(json.dumps(manifest))
    return ("deploy", package, "--to", folder / "packs", "--ai-packs", "tiny", "--dry-run")


def test_binaries_are_spread_and_the_cpu_gives_way_to_them(tmp_path):
    done = run(*with_sizes(tmp_path, context0=1, context1=1, context2=0.4), "--json")
    sizes = [round(pack["bytes"] / 1e9, 1) for pack in json.loads(done.stdout)["packs"] if pack["part"] == "SM8650"]
    assert sizes == [1.4, 1]
    assert "no room for the CPU's weights on SM8650" in " ".join(done.stderr.split())


@pytest.mark.parametrize(
    ("sizes", "words"),
    [
        ({"context0": 1.6}, "lower --shard-bytes"),
        ({"context0": 1.4, "context1": 1.4, "context2": 1.4}, "for one device"),
    ],
)
def test_what_play_would_refuse_is_refused(tmp_path, sizes, words):
    assert words in refusal(*with_sizes(tmp_path, **sizes))


def test_writing_again_keeps_the_users_own_files_and_a_foreign_folder_is_refused(tmp_path):
    write_packs(PACKAGE, tmp_path / "packs")
    script = tmp_path / "packs/tiny_cpu_1/build.gradle.kts"
    script.write_text("edited")
    write_packs(PACKAGE, tmp_path / "packs")
    assert script.read_text() == "edited"
    assert "of another name" in refusal("deploy", PACKAGE, "--to", tmp_path / "packs", "--ai-packs", "other")
    assert "is not empty" in refusal("deploy", PACKAGE, "--to", tmp_path, "--ai-packs", "tiny")
    assert "must begin with a letter" in refusal(
        "deploy", PACKAGE, "--to", tmp_path / "new", "--ai-packs", "../x", status=2
    )
