"""Colour profiles, extra bands and previews, and the stored encoders that know none of them."""

import io
import json
import shutil
import struct

import numpy as np
import pillow_heif
import pytest
from image_files import SCENE, distance, saved
from PIL import Image, ImageCms
from places import STORED
from samples import picture, write_classes

import shotgap
from shotgap._utils.messages import collected_warnings
from shotgap.data.dataset import Dataset, chained
from shotgap.data.folders import is_image
from shotgap.data.images import UnreadableImageError, decode, looks_like_image, may_be_corrected, to_rgb
from shotgap.data.pixel_store import pixel_digests, pixel_store
from shotgap.data.raw import has_developed_twin
from shotgap.data.resizing import ResizeSettings
from shotgap.data.sources import source_of

# Each row is a primary, as XYZ under D50.
WHITE = (0.9642, 1.0, 0.8249)
SRGB = np.array([(0.4361, 0.2225, 0.0139), (0.3851, 0.7169, 0.0971), (0.1431, 0.0606, 0.7141)])
PRO_PHOTO = np.array([(0.7977, 0.2880, 0.0), (0.1352, 0.7119, 0.0), (0.0313, 0.0001, 0.8249)])


def fixed(values):
    return b"".join(struct.pack(">i", round(value * 65536)) for value in values)


def profile(space, tags, kind=b"mntr", connection=b"XYZ "):
    tags = {name: body + bytes(-len(body) % 4) for name, body in tags.items()}
    table, offset = struct.pack(">I", len(tags)), 132 + 12 * len(tags)
    for name, body in tags.items():
        table, offset = table + name + struct.pack(">II", offset, len(body)), offset + len(body)
    header = struct.pack(">I4xI4s4s4s12x4s28x", offset, 0x02100000, kind, space, connection, b"acsp") + fixed(WHITE)
    return header.ljust(128, b"\0") + table + b"".join(tags.values())


GAMMA = b"curv" + struct.pack(">4xIH", 1, round(1.8 * 256))
WIDE = profile(
    b"RGB ",
    {name + b"XYZ": b"XYZ \0\0\0\0" + fixed(row) for name, row in zip((b"r", b"g", b"b"), PRO_PHOTO, strict=True)}
    | dict.fromkeys((b"rTRC", b"gTRC", b"bTRC"), GAMMA),
)
GREY = profile(b"GRAY", {b"kTRC": GAMMA})
PLAIN = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def under_gamma(image, matrix=None):
    """The values that show the same colours under a gamma of 1.8, and other primaries."""
    values = np.asarray(image) / 255
    light = np.where(values < 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)
    light = light if matrix is None else light @ SRGB @ np.linalg.inv(matrix)
    return Image.fromarray(np.rint(255 * light.clip(0, 1) ** (1 / 1.8)).astype(np.uint8))


IN_WIDE = under_gamma(SCENE, PRO_PHOTO)
WIDE_FILE = saved(IN_WIDE, "PNG", icc_profile=WIDE)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF"])
def test_a_profile_is_converted_to_srgb(kind):
    if kind == "HEIF":
        pillow_heif.from_pillow(IN_WIDE).save(buffer := io.BytesIO(), quality=100, chroma=444, icc_profile=WIDE)
        content = buffer.getvalue()
    else:
        best = {"JPEG": {"quality": 100, "subsampling": 0}, "AVIF": {"quality": 100, "subsampling": "4:4:4"}}
        content = saved(IN_WIDE, kind, icc_profile=WIDE, **best.get(kind, {"lossless": True}))
    assert distance(decode(content), SCENE) < 2
    assert distance(decode(content, decoding=1), IN_WIDE) < 2 < 10 < distance(IN_WIDE, SCENE)
    assert may_be_corrected(content)
    assert "icc_profile" not in decode(content).info  # or saving it would have it converted twice


def test_a_profile_counts_in_memory_in_a_palette_and_beside_transparency():
    assert distance(to_rgb(Image.open(io.BytesIO(WIDE_FILE))), SCENE) < 1
    assert distance(decode(saved(IN_WIDE.quantize(), "PNG", icc_profile=WIDE)), SCENE) < 1
    cut_out, expected = IN_WIDE.convert("RGBA"), SCENE.copy()
    cut_out.paste((0, 0, 0, 0), (0, 0, 20, 20))
    expected.paste("white", (0, 0, 20, 20))
    assert distance(decode(saved(cut_out, "PNG", icc_profile=WIDE)), expected) < 1


@pytest.mark.parametrize("huge", [1000, 10**9])
def test_a_large_image_is_reduced_before_it_is_converted(monkeypatch, huge):
    monkeypatch.setattr("shotgap.data.images._HUGE", huge)
    assert distance(decode(WIDE_FILE, 12), SCENE.reduce(4)) < 1


def test_a_grey_profile_is_converted():
    ramp = Image.linear_gradient("L")
    decoded = decode(saved(under_gamma(ramp), "PNG", icc_profile=GREY))
    assert np.abs(np.asarray(decoded, dtype=int) - np.asarray(ramp)[..., None]).max() <= 2


def test_inks_are_as_their_profile_says():
    """On this press every ink is black."""
    ramps = bytes(range(256))
    corners = bytes([255, 128, 128] + [0, 128, 128] * 15)  # as Lab
    table = b"mft1" + struct.pack(">4x3Bx", 4, 3, 2) + fixed(np.eye(3).ravel()) + ramps * 4 + corners + ramps * 3
    press = profile(b"CMYK", {b"A2B0": table}, b"prtr", b"Lab ")
    for inks, level in (((255, 0, 0, 0), 0), ((0, 0, 0, 0), 255)):
        assert distance(decode(saved(Image.new("CMYK", (8, 8), inks), "JPEG", icc_profile=press)), level) < 2


@pytest.mark.parametrize(("icc", "is_damaged"), [(PLAIN, False), (GREY, False), (WIDE[:200], True), (b"junk", True)])
def test_a_profile_that_is_srgb_misplaced_or_damaged_changes_nothing(icc, is_damaged):
    content = saved(SCENE, "PNG", icc_profile=icc)
    with collected_warnings() as warnings:
        assert distance(decode(content), SCENE) == 0
    assert ("profile is damaged" in "".join(warnings)) == is_damaged
    assert not may_be_corrected(content)


def tiff(*images, start=b"II*\0", as_children=False):
    """Each image is its values and further tags, which are whole numbers."""
    content, links = bytearray(start[:4] + bytes(4) + start[4:]), [4]
    for values, further in images:
        height, width, bands = np.atleast_3d(values).shape
        tags = {256: width, 257: height, 258: 8 * values.itemsize, 259: 1, 262: 2 if bands > 2 else 1}
        tags |= {273: len(content), 277: bands, 279: values.nbytes} | further
        if as_children and len(links) == 1:
            tags[330] = 0
        content += values.tobytes()
        struct.pack_into("<I", content, links[-1], len(content))
        content += struct.pack("<H", len(tags))
        for tag, value in sorted(tags.items()):
            content += struct.pack("<HHII", tag, 4, 1, value)
            links += [len(content) - 4] if tag == 330 else []
        links += [] if 330 in tags else [len(content)]
        content += bytes(4)
    return bytes(content)


GEO, ALPHA, SPARE = {34735: 1}, {338: 2}, {338: 0}
INFRARED = picture(5, 0, size=64)[:48, :, 0]


def with_band(band, colours=SCENE):
    return np.dstack([colours, np.broadcast_to(band, INFRARED.shape).astype(np.uint8)])


@pytest.mark.parametrize(
    ("band", "tags"),
    [
        (INFRARED, GEO | ALPHA),
        (INFRARED, ALPHA),
        (INFRARED, {}),
        (INFRARED, SPARE),
        (7, GEO | ALPHA),
        (np.where(INFRARED > 190, 255, INFRARED * (INFRARED > 60)), GEO | ALPHA),
    ],
)
def test_a_measured_band_is_left_out(band, tags):
    content = tiff((with_band(band), tags))
    assert distance(decode(content), SCENE) == distance(to_rgb(Image.open(io.BytesIO(content))), SCENE) == 0
    assert may_be_corrected(content)
    assert tags == SPARE or distance(decode(content, decoding=1), SCENE) > 20


@pytest.mark.parametrize("tags", [GEO | ALPHA, SPARE])
def test_deep_colours_are_scaled_whatever_band_follows(tags):
    content = tiff((with_band(INFRARED).astype("<u2") * 16, tags))
    assert distance(decode(content, value_range=(0, 4080)), SCENE) == 0


@pytest.mark.parametrize(
    "content",
    [
        tiff((with_band(255 * (INFRARED > 100)), GEO | ALPHA)),
        tiff((with_band(128), ALPHA)),
        tiff((with_band(INFRARED, np.zeros_like(SCENE)), ALPHA)),
        tiff((with_band(INFRARED), {338: 1})),
    ],
    ids=["mask", "faded", "drawing", "premultiplied"],
)
def test_a_tiffs_transparency_still_lies_over_white(content):
    with collected_warnings() as warnings:
        assert distance(decode(content), decode(content, decoding=1)) == 0
    assert not warnings


def test_a_doubtful_band_and_too_many_bands_are_named():
    content = saved(Image.fromarray(with_band(INFRARED.clip(1, 254))), "PNG")
    with collected_warnings() as warnings:
        assert distance(decode(content), decode(content, decoding=1)) == 0
    assert "near infrared" in warnings[0]
    with pytest.raises(UnreadableImageError, match="5 bands"):
        decode(tiff((np.zeros((4, 4, 5), np.uint8), {262: 1})))


THUMBNAIL, SENSOR = (np.asarray(SCENE.reduce(8)), {254: 1}), (np.zeros((8, 8), "<u2"), {262: 32803})


@pytest.mark.parametrize("as_children", [False, True])
def test_the_full_image_behind_a_preview_is_read(as_children):
    content = tiff(THUMBNAIL, (np.asarray(SCENE), {}), as_children=as_children)
    assert distance(decode(content), SCENE) == 0
    assert decode(content, decoding=1).size == decode(tiff(THUMBNAIL)).size == (8, 6)
    assert may_be_corrected(content)
    assert not may_be_corrected(tiff((np.asarray(SCENE), {}), THUMBNAIL, as_children=as_children))


TURNED = (THUMBNAIL[0], {254: 1, 274: 6})
RAW_HEADERS = {
    "nef": tiff(TURNED, SENSOR, as_children=True),
    "cr2": tiff(TURNED, start=b"II*\0CR\2\0"),
    "cr3": b"\0\0\0\x18ftypcrx " + bytes(40) + b"CMT1" + tiff(TURNED),
    "orf": tiff(TURNED, start=b"IIRO"),
    "raf": b"FUJIFILMCCD-RAW " + bytes(132),
}


@pytest.mark.parametrize("kind", RAW_HEADERS)
def test_a_raw_file_gives_its_largest_preview_or_is_refused(tmp_path, kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    sideways = SCENE.resize((768, 1024)).transpose(Image.Transpose.ROTATE_90)
    preview = saved(sideways, "JPEG", **({"exif": exif} if kind == "raf" else {}))
    noise = np.random.default_rng(0).bytes(999)
    without = RAW_HEADERS[kind] + saved(SCENE, "JPEG") + b"\xff\xd8\xff\xdb" + noise
    file = tmp_path / f"photo.{kind}"
    file.write_bytes(without + preview + noise)
    assert looks_like_image(file)
    assert distance(decode(file), SCENE.resize((768, 1024))) < 3
    assert decode(file, decoding=1).size == ((6, 8) if kind in ("nef", "cr2") else (768, 1024))
    with pytest.raises(UnreadableImageError, match=r"camera RAW .* develop"):
        decode(without)
    assert not has_developed_twin(file)
    SCENE.save(tmp_path / "photo.JPG")
    assert has_developed_twin(file)
    assert not has_developed_twin(tmp_path / "photo.JPG")


def test_no_store_mixes_up_the_decodings_and_ordinary_images_keep_their_key(empty_cache):
    files, in_memory = [saved(SCENE, "PNG"), WIDE_FILE], [IN_WIDE, Image.open(io.BytesIO(WIDE_FILE))]
    data = chained([Dataset.of(source_of(items), "images") for items in (files, in_memory)])
    old, new = ResizeSettings(16), ResizeSettings(16, decoding=2)
    assert data.digests[2] == data.digests[3]
    assert (pixel_digests(data, old) == data.digests).all()
    assert (pixel_digests(data, new) == data.digests).tolist() == [True, False, True, False]
    for row, resize_settings, expected in ((1, old, IN_WIDE), (1, new, SCENE), (2, new, IN_WIDE), (3, new, SCENE)):
        pixels = pixel_store(data.select(np.array([row])), resize_settings, skip_bad=False)[1][0]
        assert distance(Image.fromarray(pixels), new.apply(expected)) < 1


ODD_FILES = [WIDE_FILE, tiff((with_band(INFRARED), GEO | ALPHA)), tiff(THUMBNAIL, (np.asarray(SCENE), {}))]


@pytest.mark.parametrize("name", ["format-1/model", "format-1/model.onnx", "format-2/blend"])
def test_a_released_model_decodes_as_it_did(name):
    if name.endswith("onnx"):
        pytest.importorskip("onnxruntime")
    model = shotgap.load(STORED / name)
    as_they_were = [IN_WIDE, Image.fromarray(with_band(INFRARED)), Image.fromarray(THUMBNAIL[0])]
    np.testing.assert_array_equal(model.predict_proba(ODD_FILES), model.predict_proba(as_they_were))


def test_a_new_model_corrects_and_an_updated_one_keeps_its_decoding(tmp_path):
    photos = write_classes(tmp_path / "photos", 3, 3)
    shotgap.fit(photos, encoder="pixels", effort="quick", out=tmp_path / "new")
    answers = shotgap.load(tmp_path / "new").predict_proba([*ODD_FILES[1:], SCENE])
    np.testing.assert_allclose(answers[:2], answers[[2, 2]], atol=1e-6)

    document = json.loads((shutil.copytree(tmp_path / "new", tmp_path / "old") / "model.json").read_text())
    del document["encoders"][0]["preprocessing"]["framing"]["decoding"]
    (tmp_path / "old" / "model.json").write_text(json.dumps(document))
    shotgap.fit([tmp_path / "old", write_classes(tmp_path / "more", 3, 4)], out=tmp_path / "updated")
    updated = shotgap.load(tmp_path / "updated")
    assert updated.resize_settings.decoding == 1
    assert updated.encoder.fingerprints() == shotgap.load(tmp_path / "new").encoder.fingerprints()


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_a_white_drawing_is_laid_over_black(mode):
    strokes, drawing, file = picture(0, 0)[..., 0], Image.new(mode, (16, 16), "white"), io.BytesIO()
    drawing.putalpha(Image.fromarray(strokes))
    drawing.save(file, "PNG")
    np.testing.assert_array_equal(np.asarray(decode(file.getvalue()))[..., 1], strokes)
    assert np.min(decode(file.getvalue(), decoding=1)) == 255
    assert may_be_corrected(file.getvalue())


def test_cached_features_do_not_mix_up_the_decodings(tmp_path, empty_cache):
    strokes, drawing = picture(0, 0)[..., 0], Image.new("RGBA", (16, 16), "white")
    drawing.putalpha(Image.fromarray(strokes))
    drawing.save(file := tmp_path / "drawing.png")
    released = shotgap.load(STORED / "format-2" / "remembering").encoder
    blank = shotgap.embed(file, encoder=released).features
    shown = shotgap.embed(file, encoder="pixels", image_size=2).features
    np.testing.assert_allclose(shown, shotgap.embed([strokes], encoder="pixels", image_size=2).features, atol=1e-6)
    np.testing.assert_array_equal(shotgap.embed(file, encoder=released).features, blank)


def test_only_the_jpeg_of_a_raw_and_jpeg_pair_is_read(tmp_path):
    SCENE.save(tmp_path / "pair.jpg")
    for name in ("pair.raf", "alone.raf"):
        (tmp_path / name).write_bytes(b"FUJIFILMCCD-RAW " + bytes(64))
    assert [file.name for file in sorted(tmp_path.iterdir()) if is_image(file)] == ["alone.raf", "pair.jpg"]
