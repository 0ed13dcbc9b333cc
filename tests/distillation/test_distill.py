"""`distill`, with the pixels as the teacher's features and a small ConvNet as the student."""

import shutil
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from samples import clusters, picture, write_classes, write_image

import shotgap
from shotgap import InputError
from shotgap.distillation import checkpoints, teacher as asking, training
from shotgap.distillation.views import Crop, View, views_for_teacher

SMALL = {"encoder": "convnet64", "image_size": 16, "steps": 6}
NEW = [picture(kind, 200 + number) for kind in range(3) for number in range(4)]
TRUTH = [f"kind0{kind}" for kind in range(3) for _ in range(4)]


@pytest.fixture(scope="module")
def job(tmp_path_factory, _own_cache):
    folder = tmp_path_factory.mktemp("distill")
    write_classes(folder / "labelled", 3, 12)
    write_classes(folder / "pool", 3, 30, first=50)
    shotgap.fit(folder / "labelled", encoder="pixels", effort="quick", out=folder / "teacher")
    return folder


@pytest.fixture(scope="module")
def made(job):
    return shotgap.distill(job / "teacher", job / "pool", out=job / "student", **SMALL)


def test_the_student_is_a_model_like_any_other(job, made, tmp_path):
    opened = shotgap.load(job / "student")
    assert opened.predict(NEW) == made.model.predict(NEW) == TRUTH
    np.testing.assert_allclose(opened.predict_proba(NEW), made.model.predict_proba(NEW), atol=1e-5)
    assert opened.predict([picture(7, 0), np.zeros((16, 16, 3), np.uint8)], reject_unfamiliar=True) == [None, None]
    assert shotgap.predict(opened, NEW, report=tmp_path / "gallery.html").labelled_in_report > 0
    updated = shotgap.fit(job / "student", write_classes(tmp_path / "more", 4, 5, first=100)).model
    assert updated.predict([*NEW, picture(3, 200)]) == [*TRUTH, "kind03"]
    assert str(job) not in (job / "student" / "model.json").read_text()


def test_its_figures_are_of_photos_that_it_did_not_train_on(job, made):
    photos = sorted((job / "labelled").rglob("*.png"))
    digests = shotgap.embed(photos, encoder="pixels").collection.digests
    is_trained_on = np.isin(digests, made.model.encoder.history.learned)
    assert (made.labelled, made.held_out_labelled) == (is_trained_on.sum(), (~is_trained_on).sum()) == (30, 6)
    assert made.trained_on == len(made.model.encoder.history.learned) and 20 <= made.held_out <= 21
    assert made.student.accuracy.mean == made.teacher.accuracy.mean == made.agreement.mean == 1
    assert made.student.accuracy.low == pytest.approx(0.61, abs=0.01)  # Wilson's, for 6 of 6
    assert made.student.megabytes == sum(one.numel() for one in made.model.encoder.parameters()) * 4 / 1e6
    assert not made.warnings and "It gives the teacher's answer for 100.0" in str(made)
    assert shotgap.evaluate(job / "pool", model=made).data.images <= 90 - (made.trained_on - made.labelled)


def test_a_photo_that_the_teacher_learned_counts_only_as_it_did_while_left_out(job):
    teacher = shotgap.load(job / "teacher")
    mistaken = teacher.reference.held_out_logits.clone()
    mistaken[teacher.reference.targets[teacher.reference.exemplar_rows] == 0] *= -1
    teacher = replace(teacher, reference=replace(teacher.reference, held_out_logits=mistaken))
    result = shotgap.distill(teacher, job / "pool", **SMALL)
    assert result.model.predict(NEW) == TRUTH
    assert result.student.accuracy.mean == result.teacher.accuracy.mean == pytest.approx(2 / 3)


def test_labels_overrule_the_teacher(job, tmp_path):
    swapped = shutil.copytree(job / "pool", tmp_path / "swapped")
    for old, new in (("kind00", "spare"), ("kind01", "kind00"), ("spare", "kind01")):
        (swapped / old).rename(swapped / new)
    result = shotgap.distill(job / "teacher", job / "pool", labelled=swapped, **SMALL)
    assert result.model.predict(NEW[::4]) == ["kind01", "kind00", "kind02"]
    assert result.trained_on + result.held_out == 90  # each photo once
    assert result.teacher.accuracy.mean == result.agreement.mean == pytest.approx(1 / 3)
    assert not any("under its teacher" in one for one in result.warnings)


def test_strangers_in_the_pool_stay_strangers(job, tmp_path):
    strangers = write_classes(tmp_path / "strangers", 4, 30, first=50) / "kind03"
    result = shotgap.distill(job / "teacher", [job / "pool", strangers], **SMALL)
    assert result.model.predict(picture(3, 0), reject_unfamiliar=True) == [None]
    assert "a shift or a new class" in result.warnings[0]


def test_the_frames_of_a_burst_are_held_out_together(job):
    rng = np.random.default_rng(0)
    shots = [picture(kind, number) for kind in range(3) for number in range(50, 60)]
    frames = [(shot + rng.integers(0, 2, shot.shape)).clip(0, 255).astype(np.uint8) for shot in shots for _ in range(5)]
    result = shotgap.distill(job / "teacher", frames, **SMALL)
    digests = shotgap.embed(frames, encoder="pixels").collection.digests
    trained_on = np.isin(digests, result.model.encoder.history.learned).reshape(30, 5).sum(axis=1)
    assert set(trained_on) == {0, 5}
    assert result.agreement.low < 0.7  # a few shots, and not five times as many frames


def test_copies_and_patients_are_held_out_whole(tmp_path):
    for kind, patient, number in product(range(3), range(6), range(2)):
        write_image(
            tmp_path / "labelled" / f"kind0{kind}" / f"p{kind}{patient}_{number}.png", kind, 2 * patient + number
        )
        write_image(tmp_path / "visits" / f"p{kind}{patient}_{number}.png", kind, 50 + 2 * patient + number)
        write_image(tmp_path / "copies" / f"{kind}x{patient}{'_flip' * number}.png", kind, 80 + 2 * patient + number)
    teacher = shotgap.fit(tmp_path / "labelled", encoder="pixels", effort="quick", group_by=r"(p\d+)_")
    for pool, folders, options in (("visits", ["labelled"], {"group_by": r"(p\d+)_"}), ("copies", [], {})):
        learned = shotgap.distill(teacher, tmp_path / pool, **SMALL, **options).model.encoder.history.learned
        files = [file for folder in (pool, *folders) for file in (tmp_path / folder).rglob("*.png")]
        is_learned = np.isin(shotgap.embed(files, encoder="pixels").collection.digests, learned)
        sides = {(file.stem.split("_")[0], is_so) for file, is_so in zip(files, is_learned, strict=True)}
        assert 18 <= len(sides) <= 20 and sum(not is_so for _, is_so in sides) >= 2  # the teacher may find one strange


def test_a_students_guesses_never_pass_for_labels(job, made):
    result = shotgap.distill(made, job / "pool", **SMALL)
    assert (result.labelled, result.student.accuracy) == (0, None) and "`labelled`" in result.warnings[0]


def test_a_poor_student_and_few_photos_are_named(job):
    class Blind(torch.nn.Linear):
        def forward(self, images):
            return super().forward(images.mean(dim=(2, 3)) * 0)

    few = [*(job / "pool" / "kind00").iterdir(), *(job / "pool" / "kind01").iterdir()]
    first, second = shotgap.distill(job / "teacher", few, encoder=Blind(3, 4), steps=1).warnings
    assert "too few photos of kind02 (12)" in first
    assert "points under its teacher" in second and "more unlabelled photos" in second


@pytest.mark.parametrize(("module", "name"), [(asking, "_answers"), (training, "loss_of")])
def test_an_interrupted_run_goes_on_to_the_same_student(job, made, module, name, monkeypatch, tmp_path):
    calls, own = [], getattr(module, name)

    def interrupted(*arguments):
        calls.append(name)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return own(*arguments)

    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", 0)
    monkeypatch.setattr(module, name, interrupted)
    with pytest.raises(KeyboardInterrupt):
        shotgap.distill(job / "teacher", job / "pool", out=tmp_path / "student", **SMALL)
    assert not (tmp_path / "student").exists()
    resumed = shotgap.distill(job / "teacher", job / "pool", out=tmp_path / "student", **SMALL)
    assert len(calls) == 1 + (6 if module is training else 3)
    np.testing.assert_allclose(resumed.model.predict_proba(NEW), made.model.predict_proba(NEW), atol=1e-6)
    assert not shotgap.cache().bytes["tunings"]


def test_several_labels_and_a_region_carry_over(job, tmp_path):
    tags = {"kind00": "a", "kind01": "a;b", "kind02": ""}
    rows = [f"{file},{tags[file.parent.name]}" for file in (job / "labelled").glob("*/*")]
    (tmp_path / "tags.csv").write_text("\n".join(["path,label", *rows]))
    teacher = shotgap.fit(tmp_path / "tags.csv", multi_label=True, encoder="pixels", region="0,4,12,12", effort="quick")
    result = shotgap.distill(teacher, job / "pool", out=tmp_path / "student", **SMALL)
    student = shotgap.load(tmp_path / "student")
    assert student.resize_settings.region == (0, 4, 12, 12)
    assert student.predict(NEW[::4]) == [["a"], ["a", "b"], []]
    assert result.student.accuracy.mean == 1


@pytest.mark.slow
def test_a_mobilenet_loses_its_hidden_layer_and_opens_and_exports(job, tmp_path):
    torch.manual_seed(0)
    network = timm.create_model("mobilenetv3_small_050")
    network.train()(torch.rand(16, 3, 32, 32))
    timm.models.save_for_hf(network, str(tmp_path / "network"), safe_serialization=True)
    result = shotgap.distill(
        job / "teacher", job / "pool", out=tmp_path / "student", encoder=tmp_path / "network", image_size=32, steps=2
    )
    kept = sum(one.numel() for part in (network.conv_stem, network.bn1, network.blocks) for one in part.parameters())
    assert result.student.megabytes == 4 * kept / 1e6
    file = shotgap.load(tmp_path / "student").export(tmp_path / "student.onnx")
    np.testing.assert_allclose(shotgap.load(file).predict_proba(NEW), result.model.predict_proba(NEW), atol=1e-3)


def test_what_cannot_be_distilled_is_refused(job, tmp_path):
    only_two = [job / "pool" / "kind00", job / "pool" / "kind01"]
    in_memory = shotgap.fit(NEW, TRUTH, encoder="pixels")
    for teacher, photos, options, cause in [
        (in_memory, NEW[:5], {}, "too few photos to distil from"),
        (shotgap.fit(clusters([5, 5])), job / "pool", {}, "fitted on a feature file"),
        (shotgap.fit(job / "pool" / "kind00", normal="good", encoder="pixels"), job / "pool", {}, "A detector finds"),
        (job / "teacher", only_two, {"labelled": only_two}, "takes none of these photos for kind02"),
        (job / "teacher", job / "pool", {"labelled": write_classes(tmp_path / "more", 4, 2)}, "does not know kind03"),
        (job / "teacher", job / "pool", {"encoder": "pixels"}, "cannot be trained whole"),
        (job / "teacher", job / "pool", {"out": job / "teacher", "overwrite": True}, "would replace the teacher"),
        (job / "teacher", job / "pool", {"steps": 0}, "out of range"),
    ]:
        with pytest.raises(InputError, match=cause):
            shotgap.distill(teacher, photos, **SMALL | options)


def test_a_view_is_pillows_crop_mirror_and_blend():
    photos = [picture(kind, 0, size=64, noise=10) for kind in range(2)]
    first, second = (Image.fromarray(one) for one in photos)
    first = first.crop((16, 8, 48, 56)).resize((24, 24)).transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    view = View(Crop(0, 0.25, 0.125, 0.5, 0.75, True), Crop(1, 0, 0, 1, 1), 0.25)
    expected = np.asarray(Image.blend(first, second.resize((24, 24)), 0.25), int)
    assert np.abs(view.drawn(torch.from_numpy(np.stack(photos)), 24).numpy() - expected).max() <= 2
    views = views_for_teacher(np.arange(7), 70, np.random.default_rng(0))
    assert np.bincount([one.crop.photo for one in views]).tolist() == [10] * 7
    assert all(one.crop.left + one.crop.width <= 1 and one.crop.top + one.crop.height <= 1 for one in views)
