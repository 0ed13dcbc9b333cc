import io
import re
import struct
import zlib

import numpy as np
import pytest
from hypothesis import example, given, strategies as st
from image_files import SCENE, distance, saved
from PIL import Image
from samples import picture, read, write_classes

from shotgap.data.images import UnreadableImageError, decode
from shotgap.data.resizing import ResizeSettings


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "HEIF"])
def test_formats(kind):
    assert distance(decode(saved(SCENE, kind, quality=95) if kind != "TIFF" else saved(SCENE, kind)), SCENE) < 6


@pytest.mark.parametrize(
    ("orientation", "stored"),
    [(2, np.fliplr), (3, lambda a: np.rot90(a, 2)), (6, np.rot90), (8, lambda a: np.rot90(a, -1))],
)
@pytest.mark.parametrize("kind", ["JPEG", "WEBP", "TIFF"])
def test_exif_orientation(kind, orientation, stored):
    exif = Image.Exif()
    exif[0x0112] = orientation
    assert distance(decode(saved(Image.fromarray(stored(np.asarray(SCENE))), kind, exif=exif)), SCENE) < 8


@pytest.mark.parametrize(
    ("mode", "kind"), [("L", "PNG"), ("1", "PNG"), ("P", "PNG"), ("CMYK", "JPEG"), ("CMYK", "TIFF")]
)
def test_colour_modes(mode, kind):
    converted = SCENE.convert(mode)
    assert distance(decode(saved(converted, kind)), converted.convert("RGB")) < 5


@pytest.mark.parametrize(
    ("mode", "kind", "options"),
    [
        ("RGBA", "PNG", {}),
        ("LA", "PNG", {}),
        ("P", "GIF", {"transparency": 0}),
        ("RGB", "PNG", {"transparency": (0, 0, 0)}),
    ],
)
def test_transparency_lies_over_white(mode, kind, options):
    assert distance(decode(saved(Image.new(mode, (4, 4)), kind, **options)), 255) == 0


@pytest.mark.parametrize("top", [65535, 4095])
@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_deep_grey_images_are_scaled(kind, top):
    ramp = np.linspace(0, 1, 64).reshape(8, 8)
    assert distance(decode(saved(Image.fromarray((ramp * top).astype(np.uint16)), kind)), 255 * ramp[..., None]) < 1


def chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def png(width, height, depth, colour_type, rows):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0))
    return (
        b"\x89PNG\r\n\x1a\n"
        + header
        + chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row for row in rows)))
        + chunk(b"IEND", b"")
    )


@pytest.mark.parametrize("top", [65535, 4095])
def test_deep_colour_images_are_scaled(top):
    ramp = np.linspace(0, 1, 192).reshape(8, 8, 3)
    assert distance(decode(png(8, 8, 16, 2, [row.tobytes() for row in (ramp * top).astype(">u2")])), 255 * ramp) < 1


def test_deep_colour_takes_the_range_that_it_is_given():
    ramp = np.linspace(0, 1, 192).reshape(8, 8, 3)
    content = png(8, 8, 16, 2, [row.tobytes() for row in (30_000 + ramp * 2000).astype(">u2")])
    assert distance(decode(content, value_range=(30_000, 32_000)), 255 * ramp) < 1


def test_a_tag_of_the_wrong_type_does_not_stop_the_turn():
    tags = struct.pack("<HHHIHxxHHI4sI", 2, 0x0112, 3, 1, 6, 0x011A, 2, 3, b"72", 0)  # a resolution, as text
    content = saved(Image.fromarray(np.rot90(np.asarray(SCENE))), "JPEG", exif=b"Exif\0\0II*\0\x08\0\0\0" + tags)
    assert distance(decode(content), SCENE) < 8


def test_a_large_colour_profile_is_read_and_the_hosts_limit_stays():
    content = saved(SCENE, "PNG", icc_profile=bytes(2_000_000))
    assert distance(decode(content), SCENE) == 0
    with pytest.raises(ValueError, match="too large"):
        Image.open(io.BytesIO(content))


def test_a_huge_image_is_shrunk_before_it_is_converted(monkeypatch):
    image = SCENE.resize((601, 1030)).convert("RGBA")
    image.paste((0, 0, 0, 0), (0, 0, 300, 500))
    exif = Image.Exif()
    exif[0x0112] = 6
    content = saved(image, "PNG", exif=exif)
    whole = decode(content, 48)
    monkeypatch.setattr("shotgap.data.images._HUGE", 1000)
    shrunk = decode(content, 48)
    assert (whole.size, shrunk.size) == ((1030, 601), (258, 151))
    assert distance(shrunk.resize((32, 32)), whole.resize((32, 32))) < 2


def test_unused_pages_are_warned_of(tmp_path):
    write_classes(tmp_path, 2, 2)
    SCENE.save(tmp_path / "kind00" / "one.tif")
    assert not read(tmp_path)[1]
    SCENE.rotate(9).save(tmp_path / "kind01" / "stack.tif", save_all=True, append_images=[SCENE])
    assert re.search(r"first page or frame is used of 1 image: \S*stack.tif", read(tmp_path)[1])


def test_blank_and_identical_images_are_warned_of(tmp_path):
    write_classes(tmp_path, 2, 2)
    at_the_edge = Image.new("RGB", (90, 16), "white")
    at_the_edge.paste(0, (0, 0, 8, 8))
    at_the_edge.save(tmp_path / "kind00" / "edge.png")
    assert not read(tmp_path)[1]
    for number in range(2):
        Image.new("RGBA", (16, 16 + number)).save(tmp_path / "kind00" / f"empty{number}.png")
    SCENE.save(tmp_path / "kind00" / "same.png")
    SCENE.save(tmp_path / "kind01" / "same.bmp")
    data, warnings = read(tmp_path)
    assert "2 blank images" in warnings
    assert re.search(r"identical once decoded: \S*same.png = \S*same.bmp", warnings)
    assert data.group_ids is None


def test_a_dark_8_bit_image_stays_dark():
    assert distance(decode(saved(Image.new("RGB", (4, 4), (9, 9, 9)), "PNG")), 9) == 0


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [23_000, 100_000])
def test_a_huge_image_is_refused_from_its_header(side):
    with pytest.raises(UnreadableImageError, match="megapixels"):
        decode(png(side, side, 8, 0, []))


@pytest.mark.parametrize(("rule", "keeps_edge"), [("squash", True), ("pad", True), ("crop", False)])
def test_only_crop_loses_the_edge_of_a_wide_photo(rule, keeps_edge):
    wide = np.zeros((30, 120, 3), dtype=np.uint8)
    wide[:, :12, 0] = 255
    framed = ResizeSettings(32, rule).apply(Image.fromarray(wide))
    assert framed.shape == (32, 32, 3)
    assert (framed[..., 0].max() > 200) == keeps_edge
    assert ResizeSettings(32, rule).apply(Image.new("RGB", (900, 1))).shape == (32, 32, 3)


@pytest.mark.slow
@given(st.integers(1, 90), st.integers(1, 90), st.sampled_from([1, 7, 10, 33, 224, 2048]))
@example(100, 35, 10)  # half a pixel, which rounds either way depending on the order of the arithmetic
@example(900, 1, 32)
def test_padding_keeps_the_pixels_that_stored_models_were_fitted_on(width, height, size):
    image = Image.fromarray(picture(0, 0)).resize((width, height))
    columns, rows = (max(1, round(side * size / max(width, height))) for side in (width, height))
    left, top = (size - columns) // 2, (size - rows) // 2
    expected = np.full((size, size, 3), 128, dtype=np.uint8)
    expected[top : top + rows, left : left + columns] = image.resize((columns, rows), Image.Resampling.BICUBIC)
    np.testing.assert_array_equal(ResizeSettings(size, "pad").apply(image), expected)
