"""One more image changes the work, and so the accuracy, only a little."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import tiny_models
from samples import dataset_of, picture, write_classes

import shotgap
from shotgap.encoders import augmentation, probe
from shotgap.encoders.augmentation import plan_augmentation
from shotgap.encoders.pooling import POOLINGS, varied_few


def distinct(sizes):
    data = dataset_of(sizes)
    return replace(data, digests=np.random.default_rng(0).permutation(len(data)))


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 10, 81])
def test_one_more_image_a_class_changes_the_work_little(classes):
    views = np.array([len(plan_augmentation(distinct([shots] * classes))) for shots in range(2, 120)])
    assert (views[0], views[-1]) == (4 * 2 * classes, 0)
    assert np.abs(np.diff(views)).max() <= 4 * classes  # the views of one image a class
    assert views.max() < augmentation.PASSES


def test_every_class_has_the_same_share_of_its_images_augmented():
    data = distinct([20, 40, 80])
    assert (np.bincount(data.targets[plan_augmentation(data).rows]) / [20, 40, 80]) == pytest.approx(0.375, abs=0.03)


def test_fewer_pooled_features_still_span_the_layers_and_the_poolings():
    names = tuple(f"{pooling}@{layer}" for layer in (3, 6, 9, 11, 12) for pooling in POOLINGS)
    kept = [varied_few(names, count) for count in range(len(names) + 2)]
    assert kept[-1] == kept[-2] == names
    assert all(set(fewer) < set(more) for fewer, more in pairwise(kept[:-1]))
    assert [len({name.split("@")[part] for name in kept[5]}) for part in (0, 1)] == [5, 5]


def test_one_image_past_the_limit_costs_one_pooled_feature(tmp_path, monkeypatch):
    tiny_models.save_family("dinov2", tmp_path / "source")
    photos, counts = write_classes(tmp_path / "photos", 2, 10), []
    for limit in (20, 19, 10):
        monkeypatch.setattr(probe, "IMAGES_WITH_EVERY_POOLING", limit)
        counts.append(len(shotgap.fit(photos, encoder=tmp_path / "source", effort="quick").model.encoder.pooled_names))
    assert counts[0] >= 5
    assert counts[1:] == [counts[0] - 1, counts[0] // 2]


def test_an_update_of_a_partly_augmented_model_equals_a_fit_on_everything(tmp_path, monkeypatch):
    monkeypatch.setattr(augmentation, "PASSES_PER_CLASS", 18)
    old, more = write_classes(tmp_path / "old", 3, 6), write_classes(tmp_path / "more", 3, 2, first=50)
    shotgap.fit(old, encoder="pixels", out=tmp_path / "model")
    assert len(shotgap.load(tmp_path / "model").reference.augmented_rows) == 9
    updated, everything = shotgap.fit(tmp_path / "model", more).model, shotgap.fit([old, more], encoder="pixels").model

    def views_by_digest(model):
        return dict(
            zip(
                model.history.learned[model.reference.augmented_rows].tolist(),
                model.reference.augmented.unbind(1),
                strict=True,
            )
        )

    ours, wanted = views_by_digest(updated), views_by_digest(everything)
    assert ours.keys() <= wanted.keys() and len(ours) >= 4
    for digest, views in ours.items():
        np.testing.assert_allclose(views.float(), wanted[digest].float(), atol=1e-3)
    assert updated.predict([picture(kind, 90) for kind in range(3)]) == updated.classes
