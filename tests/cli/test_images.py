"""Each form of image must give what Pillow makes of it, which is what transformers gets."""

import struct
import zlib

import pytest
from harness import GREEDY, VISION, refusal, result
from PIL import Image, ImageOps, PngImagePlugin

PICTURE = Image.open(VISION / "wide.png")
ORIENTATION = 274


def words_for(path, model="qwen2_vl"):
    return "run", VISION / model, "-p", "a", "--image", path, "-n", 2, "--weights", "float", *GREEDY


def assert_reads_as(path, expected):
    expected.save(path.parent / "plain.png")
    assert result(*words_for(path))["logprobs"] == result(*words_for(path.parent / "plain.png"))["logprobs"]


def with_alpha(image):
    image = image.copy()
    image.putalpha(Image.linear_gradient("L").resize(image.size))
    return image


@pytest.mark.parametrize(
    ("suffix", "image", "options"),
    [
        ("jpg", PICTURE, {}),
        ("jpg", PICTURE, {"progressive": True, "subsampling": 0}),
        ("jpg", PICTURE.convert("L"), {}),
        ("jpg", PICTURE.convert("CMYK"), {}),
        ("png", PICTURE.quantize(13), {"transparency": 2}),
        ("png", PICTURE.convert("1"), {}),
        ("png", with_alpha(PICTURE), {}),
        ("png", with_alpha(PICTURE.convert("L")), {}),
        ("webp", PICTURE, {}),
        ("webp", with_alpha(PICTURE), {"lossless": True}),
        ("webp", PICTURE, {"save_all": True, "append_images": [PICTURE.rotate(180)]}),
    ],
)
def test_each_form_is_read_as_pillow_reads_it(tmp_path, suffix, image, options):
    image.save(path := tmp_path / f"picture.{suffix}", **options)
    assert_reads_as(path, Image.open(path).convert("RGB"))


@pytest.mark.parametrize(("suffix", "turn"), [*(("jpg", turn) for turn in range(2, 9)), ("png", 6), ("webp", 8)])
def test_exif_turns_the_picture(tmp_path, suffix, turn):
    exif = Image.Exif()
    exif[ORIENTATION] = turn
    PICTURE.save(path := tmp_path / f"picture.{suffix}", exif=exif)
    assert_reads_as(path, ImageOps.exif_transpose(Image.open(path)))


@pytest.mark.parametrize("suffix", ["jpg", "webp", "png"])
def test_other_places_of_the_orientation_count_too(tmp_path, suffix):
    exif, texts = Image.Exif(), PngImagePlugin.PngInfo()
    exif[ORIENTATION] = 6
    texts.add_text("Raw profile type exif", f"\nexif\n{len(exif.tobytes()):8}\n{exif.tobytes().hex()}\n")
    PICTURE.save(path := tmp_path / f"picture.{suffix}", xmp=b'<rdf:Description tiff:Orientation="6"/>', pnginfo=texts)
    upright = ImageOps.exif_transpose(Image.open(path))
    assert upright.size != PICTURE.size
    assert_reads_as(path, upright)


def png(width, height, bits, colour, rows):
    chunks = {b"IHDR": struct.pack(">IIBBBBB", width, height, bits, colour, 0, 0, 0), b"IDAT": zlib.compress(rows)}
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in (chunks | {b"IEND": b""}).items()
    )


@pytest.mark.parametrize(("mode", "colour"), [("RGB", 2), ("L", 0)])
def test_16_bits_give_their_high_byte(tmp_path, mode, colour):
    image = PICTURE.convert(mode)
    wide = bytes(byte for value in image.tobytes() for byte in (value, 0x77))
    stride = len(wide) // image.height
    rows = b"".join(b"\0" + wide[start : start + stride] for start in range(0, len(wide), stride))
    (path := tmp_path / "deep.png").write_bytes(png(*image.size, 16, colour, rows))
    assert_reads_as(path, image.convert("RGB"))


@pytest.mark.parametrize("model", ["qwen2_vl", "idefics3"])
@pytest.mark.parametrize("size", [(1, 1), (150, 1), (2, 300)])
def test_tiny_pictures_and_strips_are_taken(tmp_path, model, size):
    PICTURE.resize(size).save(path := tmp_path / "strip.png")
    assert result(*words_for(path, model))["images_encoded"] == 1


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_a_file_that_is_cut_off_is_refused(tmp_path, suffix):
    PICTURE.save(path := tmp_path / f"picture.{suffix}")
    path.write_bytes(path.read_bytes()[: -path.stat().st_size // 4])
    assert "cut off" in refusal(*words_for(path))


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "HEIC"),
        (png(20000, 20000, 8, 2, b""), "20000 x 20000"),
        (b"<html>", "JPEG, PNG"),
        (b"", "empty"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, contents, cause):
    (path := tmp_path / "photo.jpg").write_bytes(contents)
    message = refusal(*words_for(path))
    assert cause in message.replace(str(path), "")
    assert "photo.jpg" in message
