"""Images of more than eight bits share one range of values."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from PIL import Image
from places import STORED
from samples import picture, read

import shotgap
from shotgap import InputError
from shotgap.data.depth import shared_range, to_eight_bits

RAMP = np.linspace(0, 1, 1024).reshape(32, 32)


def with_pixel(values, value):
    changed = values.copy()
    changed[0, 0] = value
    return changed


@pytest.mark.parametrize(
    ("images", "expected"),
    [
        ([RAMP], None),
        ([RAMP * 250], None),
        ([RAMP * 250, RAMP], (0, 255)),
        ([picture(0, 0).astype(int)], None),
        ([picture(0, 0) // 20 / 255], None),
        ([RAMP * 1.02, RAMP], (0, 1)),
        ([(RAMP * 4000).astype(np.uint16), (RAMP * 200).astype(np.uint16)], (0, 4095)),
        ([(RAMP * 4000).astype(np.uint16), with_pixel((RAMP * 1000).astype(np.uint16), 65535)], (0, 4095)),
        ([(15_000 + RAMP * 200).astype(np.uint16)], (15_000, 15_200)),
        ([RAMP * 60 - 80], (-80, -20)),
        ([with_pixel(RAMP * 60 - 80, np.nan), np.where(RAMP < 0.5, -9999, RAMP * 60 - 80)], (-80, -20)),
        ([np.full((4, 4), np.nan)], None),
    ],
)
def test_the_range_of_a_data_set(images, expected):
    assert shared_range(images) == (expected and pytest.approx(expected, abs=0.1))


@given(st.integers(-30_000, 60_000), st.integers(300, 4000), st.sampled_from([-1e6, 1e6]))
def test_a_stuck_pixel_leaves_the_others_their_contrast(start, span, stuck):
    frame = start + RAMP * span
    levels = to_eight_bits(frame, shared_range([frame, with_pixel(frame, stuck)]))
    assert np.ptp(levels) >= 30


def test_frames_that_differ_only_beyond_eight_bits_are_different_images():
    frames = [np.full((8, 8), level) for level in (15_000, 15_005, -20.5, -30.5)]
    assert len(set(read(frames, labels=list("abcd"))[0].digests)) == 4


@pytest.mark.parametrize("value_range", ["5", "9,1", "a,b", "0,inf", (1, 2, 3), 7])
def test_a_range_is_two_rising_numbers(value_range):
    with pytest.raises(InputError, match="value_range="):
        read([RAMP], value_range=value_range)


def frame(number, kind):
    """A thermal frame. Alone, each would be scaled to 14 or 16 bits, as its hottest pixel falls."""
    values = np.random.default_rng(number).normal(16_000, 20, (16, 16))
    values[4:8, 4:8] += {"cool": 0, "warm": 200}[kind]
    return with_pixel(values, 16_400 if number % 2 else 16_000).astype(np.uint16)


@pytest.mark.slow
@pytest.mark.parametrize("convert", [lambda values: values, lambda values: (values / 10 - 1700).astype(np.float32)])
def test_a_model_keeps_the_range_of_its_data(tmp_path, cli, convert):
    for kind in ("cool", "warm"):
        (tmp_path / "data" / kind).mkdir(parents=True)
        for number in range(8):
            Image.fromarray(convert(frame(number, kind))).save(tmp_path / "data" / kind / f"{number}.tif")
    assert shotgap.fit(tmp_path / "data", encoder="pixels", out=tmp_path / "model").accuracy.mean == 1
    model = shotgap.load(tmp_path / "model")
    black, white = model.encoder.backbone.preprocessing.resize_settings.value_range
    assert convert(np.array(15_900)) < black < white <= convert(np.array(16_400))
    for kind in ("cool", "warm"):
        new = convert(with_pixel(frame(99, kind), 60_000))
        Image.fromarray(new).save(tmp_path / "new.tif")
        assert model.predict(tmp_path / "new.tif") == model.predict([new]) == [kind]
    words = [
        "embed",
        tmp_path / "data",
        "--encoder",
        "pixels",
        "--value-range",
        "-500,17000",
        "--out",
        tmp_path / "f.npz",
    ]
    assert cli(*words).status == 0
    assert read(tmp_path / "f.npz")[0].encoder["preprocessing"]["framing"]["value_range"] == [-500, 17_000]
    with pytest.raises(InputError, match="keeps its own preprocessing"):
        shotgap.evaluate(tmp_path / "data", model=model, value_range=(0, 1))


def test_a_float_image_that_passes_1_does_not_turn_black_in_silence(tmp_path):
    for kind, values in (("down", RAMP), ("across", RAMP.T)):
        (tmp_path / "data" / kind).mkdir(parents=True)
        Image.fromarray(values.astype(np.float32)).save(tmp_path / "data" / kind / "0.tif")
    Image.fromarray((RAMP * 1.02).astype(np.float32)).save(tmp_path / "new.tif")
    of_files = shotgap.fit(tmp_path / "data", encoder="pixels").model
    of_photos = shotgap.fit([RAMP, RAMP.T], ["down", "across"], encoder="pixels").model
    assert of_files.encoder.backbone.preprocessing.resize_settings.value_range == (0, 1)
    for new in (tmp_path / "new.tif", [RAMP * 1.02]):
        assert of_files.predict(new) == ["down"]
        np.testing.assert_allclose(of_photos.predict_proba(new), of_photos.predict_proba([RAMP]), atol=0.02)
        assert "nearly black" not in "".join(shotgap.predict(of_photos, new).warnings)
        assert "nearly black" in "".join(shotgap.predict(STORED / "format-2/model", new).warnings)


def test_a_run_with_no_range_keeps_its_rule(run):
    frames = [frame(number, "warm") for number in range(2)]
    embedded = shotgap.embed(frames, encoder=run)
    alone = shotgap.embed([to_eight_bits(values) for values in frames], encoder=run)
    np.testing.assert_array_equal(embedded.features, alone.features)
    assert "each image is scaled alone" in embedded.warnings[0]
    assert not np.allclose(shotgap.embed(frames, encoder=run, value_range=(15_900, 16_400)).features, alone.features)


def test_a_range_for_ordinary_images_is_warned_of(photos):
    assert "these have eight" in read(photos, value_range="0,100")[1]
