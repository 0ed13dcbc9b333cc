"""What a model learned from is known again by its signature, however it was saved."""

import io
from dataclasses import replace

import numpy as np
import pytest
from edited_photos import photo
from machined_parts import part
from PIL import Image, ImageOps
from samples import dataset_of

import shotgap
from shotgap import InputError
from shotgap._utils.messages import collected_warnings
from shotgap._utils.options.selection import SelectionOptions
from shotgap.data.dataset import Dataset
from shotgap.data.leakage import History, select_scorable
from shotgap.data.near_duplicates.signatures import SIGNATURE_BYTES, is_near_duplicate, signatures_of
from shotgap.data.sources import EncodedImages


def cropped(image, *margins):
    left, top, right, bottom = np.array(margins) * (image.size * 2)
    return image.crop((left, top, image.width - right, image.height - bottom))


EDITS = (
    lambda image: image,
    lambda image: image.resize((image.width * 3 // 2, image.height * 5 // 4)),
    ImageOps.mirror,
    lambda image: image.transpose(Image.Transpose.ROTATE_90),
    lambda image: cropped(image, 0.04, 0.04, 0.04, 0.04),
    lambda image: ImageOps.flip(cropped(image, 0.04, 0, 0, 0.02)),
)


def saved(images, kind="PNG", **options):
    files = [io.BytesIO() for _ in images]
    for image, file in zip(images, files, strict=True):
        image.save(file, kind, **options)
    return Dataset.of(EncodedImages([file.getvalue() for file in files]), "image files")


def copies_of(images):
    return saved([edit(image) for edit, image in zip(EDITS, images, strict=False)], "JPEG", quality=90)


@pytest.mark.parametrize(
    "make",
    [
        photo,
        lambda seed: photo(seed).resize((32, 32)),
        lambda seed: photo(seed, template=0.8),
        lambda seed: part(seed, seed % 2 == 0),
        lambda seed: part(seed, seed % 2 == 0, any_angle=False, play=0),
    ],
    ids=["photos", "tiny", "one setting", "parts at any angle", "parts in a fixture"],
)
def test_copies_are_known_and_other_photos_are_not(make):
    images = [make(seed) for seed in range(28)]
    signatures = signatures_of(saved(images[:16]))
    assert is_near_duplicate(copies_of(images), signatures).tolist() == [True] * len(EDITS)
    assert not is_near_duplicate(saved(images[16:]), signatures).any()
    assert not is_near_duplicate(saved(images[16:20]), signatures[:2]).any()


def test_a_copy_is_found_among_thousands_and_where_the_model_learned_copies_too():
    images = [photo(seed) for seed in range(len(EDITS))]
    others = np.random.default_rng(0).integers(0, 256, (5000, SIGNATURE_BYTES), dtype=np.uint8)
    signatures = np.concatenate([others, *[signatures_of(saved(images))] * 8])
    assert is_near_duplicate(copies_of(images), signatures).all()


def test_near_copies_are_left_out_and_counted_as_identical_files_are(caplog):
    learned = saved([photo(seed) for seed in range(6)])
    history = History(learned.digests, signatures=signatures_of(learned))
    data = saved([photo(0), ImageOps.mirror(photo(1)), photo(10), cropped(photo(2), 0.04, 0.04, 0, 0), photo(11)])
    with caplog.at_level("INFO", "shotgap"):
        scored, leaks = select_scorable(data, [history], SelectionOptions())
    assert (scored.paths.tolist(), leaks.includes_learned) == (["2", "4"], False)
    assert caplog.text.count("Found 2 near-duplicates of learned photos: 1, 3.") == 1
    assert "leave out 3 images that were learned from" in caplog.text

    with collected_warnings() as warnings:
        scored, leaks = select_scorable(data, [history], SelectionOptions(include_learned=True))
    assert (len(scored), leaks.includes_learned) == (5, True)
    assert "include 3 images that were learned from" in warnings[0]
    with pytest.raises(InputError, match="Every one of these images was learned from"):
        select_scorable(data.select(np.array([1, 3])), [history], SelectionOptions())


@pytest.mark.slow
def test_a_model_its_update_and_its_onnx_file_score_no_near_copy(tmp_path):
    images, labels = [photo(seed) for seed in range(12)], ["a", "b"] * 6
    shotgap.fit(images[:4], labels[:4], encoder="pixels", effort="quick", out=tmp_path / "first")
    shotgap.fit(tmp_path / "first", (images[4:8], labels[4:8]), out=tmp_path / "updated")
    shotgap.export(tmp_path / "updated", out=tmp_path / "updated.onnx")
    mirrored = ([ImageOps.mirror(image) for image in images], labels)
    for name, scored in (("first", 8), ("updated", 4), ("updated.onnx", 4)):
        assert shotgap.evaluate(mirrored, model=tmp_path / name).data.images == scored


def test_features_blank_images_and_unreadable_files_match_nothing():
    blank = saved([Image.new("L", (80, 80), level) for level in (0, 200)])
    odd = Dataset.of(EncodedImages([*blank.images.files, b"not an image"]), "image files")
    signatures = signatures_of(odd)
    assert signatures.any(axis=1).tolist() == [True, True, False]
    assert not is_near_duplicate(odd, signatures).any()
    assert signatures_of(dataset_of([2, 2])).shape == (0, SIGNATURE_BYTES)
    assert not replace(History(), signatures=signatures).learned_from(dataset_of([2, 2])).any()


def test_a_signature_stays_as_models_have_stored_it():
    stored = (
        "3fafe788f3eece1370fc01f3f30f8ee1069c11030b18660bf9f1e06e8ee4608f11c0223f0cf3acccfdc71808c8e0067ecd8f7c7078d9"
    )
    bits = np.unpackbits(signatures_of(saved([photo(0)]))[0, ::4] ^ np.frombuffer(bytes.fromhex(stored), np.uint8))
    assert bits.mean() < 0.03  # another version of Pillow may round a pixel the other way
