"""`fit MODEL DATA`, against a fit on all the photos."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import test_encoders
from make_stored import NEW
from samples import clusters, picture, write_classes

import shotgap
from shotgap import InputError
from shotgap.learners.prototypes import prototypes

STORED = Path(__file__).parent / "stored"


def test_a_new_class_gives_the_model_of_a_fit_on_everything(tmp_path, cli):
    test_encoders.save_family("dinov2", tmp_path / "source")
    options = {"encoder": [tmp_path / "source", "pixels"], "learner": "lda", "thumbnails": True}
    everything = shotgap.fit(write_classes(tmp_path / "photos", 4, 5, noise=150), **options)
    (tmp_path / "more").mkdir()
    shutil.move(tmp_path / "photos" / "kind03", tmp_path / "more" / "kind03")
    shotgap.fit(tmp_path / "photos", out=tmp_path / "model", **options)
    for gone in ("photos", "source"):
        shutil.rmtree(tmp_path / gone)

    printed = cli(
        "fit", tmp_path / "model", tmp_path / "more", "--out", tmp_path / "model2", "--thumbnails", "--json"
    ).json
    assert printed["update"] == {
        "old_images": 15,
        "new_images": 5,
        "replaced_images": 0,
        "forgotten_images": 0,
        "new_classes": ["kind03"],
        "not_redone": [],
    }
    assert {one["views"] for one in printed["candidates"]} == {one.views for one in everything.candidates} > {"none"}
    new, updated = [picture(kind, 70, noise=200) for kind in range(5)], shotgap.load(tmp_path / "model2")
    np.testing.assert_allclose(updated.predict_proba(new), everything.model.predict_proba(new), atol=0.02)
    assert updated.album == everything.model.album


def test_an_image_that_comes_again_counts_once_under_its_new_label():
    features, labels = clusters([10] * 3, noise=0.3)
    first = shotgap.fit(features, labels)
    renamed = shotgap.fit(first, (features[20:], ["renamed"] * 10))
    assert (renamed.data.images, renamed.update.replaced_images) == (30, 10)
    assert renamed.classes == ["c0000", "c0001", "renamed"]
    again = shotgap.fit([renamed.model, (features[:1], ["renamed"])])
    assert (again.data.images, again.model.labelled_targets.bincount().tolist()) == (30, [9, 10, 11])
    assert first.model.classes == ["c0000", "c0001", "c0002"]


@pytest.mark.parametrize("added", [0, 2])
def test_an_image_that_is_now_of_no_class_is_forgotten(tmp_path, added):
    files = sorted(write_classes(tmp_path / "old", 3, 5).glob("*/*"))
    more = sorted(write_classes(tmp_path / "more", 3, 2, first=50).glob("*/*"))
    old = shotgap.fit(tmp_path / "old", encoder="pixels", thumbnails=True)
    rows = [f"{files[0]},(None of these)", f"{more[-1]},none of these"]
    rows += [f"{file},{file.parent.name}" for file in more[:added]]
    (tmp_path / "labels.csv").write_text("\n".join(["path,label", *rows]))
    result = shotgap.fit(old, tmp_path / "labels.csv", thumbnails=True)
    assert "Forgot 1 image that you labelled (none of these)." in str(result)

    rest = files[1:] + more[:added]
    wanted = shotgap.fit(rest, [file.parent.name for file in rest], encoder="pixels", thumbnails=True).model
    assert result.model.fitted_on.tolist() == wanted.fitted_on.tolist()
    assert result.model.album == wanted.album
    np.testing.assert_array_equal(result.model.signatures, wanted.signatures)
    np.testing.assert_allclose(result.model.memory.views.float(), wanted.memory.views.float(), atol=1e-3)
    with pytest.raises(InputError, match="none of these images to forget"):
        shotgap.fit(result, (files[:1], ["(none of these)"]))


def test_old_and_new_images_of_one_group_stay_together_and_are_never_scored_again():
    features, labels = clusters([24] * 2)
    groups, is_old = np.arange(48) // 4, np.arange(48) % 2 == 0
    old = shotgap.fit(features[is_old], labels[is_old], groups=groups[is_old])
    model = shotgap.fit(old, (features[~is_old], labels[~is_old]), groups=groups[~is_old]).model
    assert model.memory.groups.unique(return_counts=True)[1].tolist() == [4] * 12
    with pytest.raises(InputError, match="Every one of these images was learned from"):
        shotgap.evaluate((features, labels), model=model)


def test_a_model_of_the_first_release_can_be_updated_and_says_what_it_lacks():
    old = shotgap.load(STORED / "format-1" / "model")
    result = shotgap.fit(old, ([picture(9, number) for number in range(6)], ["new"] * 6))
    assert result.classes == [*old.classes, "new"]
    assert result.model.predict(picture(9, 50)) == ["new"]
    assert np.isin(old.fitted_on, result.model.fitted_on).all()
    assert "first release" in str(result)
    assert "no changed views" in str(result)
    assert shotgap.predict(result, NEW).images == 3


def test_a_format_1_model_knows_its_own_images_again():
    features, labels = clusters([10] * 2)
    old = replace(shotgap.fit(features, labels).model, labelled=None, labelled_targets=None, memory=None)
    assert shotgap.fit(old, (features[5:15], labels[5:15])).update.replaced_images == 10
    assert shotgap.fit(old, (features[:3], ["none of these"] * 3)).model.labelled_targets.bincount().tolist() == [7, 10]


def test_what_an_update_cannot_do_is_refused_or_named(tmp_path):
    features, labels = clusters([10] * 2)
    model = shotgap.fit(features, labels, learner=prototypes, out=tmp_path / "model").model
    assert "Your own learner, prototypes, is not stored" in str(shotgap.fit(model, clusters([5], seed=1)))
    for arguments, options, cause in [
        ((model,), {}, "give the new labelled data after it"),
        (([tmp_path, tmp_path / "model"],), {}, "give it first"),
        ((model, (features, labels)), {"effort": "thorough"}, "keeps the model's encoders and"),
        ((model, (features, labels)), {"encoder": "pixels"}, "keeps the model's encoders and"),
        ((model, (features, labels)), {"out": tmp_path / "model"}, "holds a model"),
        ((model, (features[:, :8], labels)), {}, "have width 8"),
        ((STORED / "format-2" / "blend", (NEW, list("abc"))), {}, "has not kept the read-outs"),
        ((model, ([picture(0, 0)], ["a"])), {}, "takes features"),
        ((model, (features, ["one"] * 20)), {}, "would have one class"),
    ]:
        with pytest.raises(InputError, match=cause):
            shotgap.fit(*arguments, **options)
