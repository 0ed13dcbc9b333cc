"""`fit MODEL DATA`, against a fit on all the photos."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import tiny_models
from make_stored import NEW
from places import STORED
from safetensors.torch import load_file
from samples import clusters, picture, write_classes

import shotgap
from shotgap import InputError
from shotgap.encoders.feature_set import OUTPUT_KEY
from shotgap.learners.prototypes import prototypes
from shotgap.model.migrations import with_later_tensors
from shotgap.model.tensors import parts_from


@pytest.mark.slow
def test_a_new_class_gives_the_model_of_a_fit_on_everything(tmp_path, cli):
    tiny_models.save_family("dinov2", tmp_path / "source")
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
    assert (
        {one["augmentation"] for one in printed["candidates"]}
        == {one.augmentation for one in everything.candidates}
        > {"none"}
    )
    new, updated = [picture(kind, 70, noise=200) for kind in range(5)], shotgap.load(tmp_path / "model2")
    np.testing.assert_allclose(updated.predict_proba(new), everything.model.predict_proba(new), atol=0.02)
    assert updated.exemplars == everything.model.exemplars


def test_an_image_that_comes_again_counts_once_under_its_new_label():
    features, labels = clusters([10] * 3, noise=0.3)
    first = shotgap.fit(features, labels)
    renamed = shotgap.fit(first, (features[20:], ["renamed"] * 10))
    assert (renamed.data.images, renamed.update.replaced_images) == (30, 10)
    assert renamed.classes == ["c0000", "c0001", "renamed"]
    again = shotgap.fit([renamed.model, (features[:1], ["renamed"])])
    assert (again.data.images, again.model.reference.targets.bincount().tolist()) == (30, [9, 10, 11])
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
    assert result.model.history.learned.tolist() == wanted.history.learned.tolist()
    assert result.model.exemplars == wanted.exemplars
    np.testing.assert_array_equal(result.model.history.signatures, wanted.history.signatures)
    np.testing.assert_allclose(result.model.reference.augmented.float(), wanted.reference.augmented.float(), atol=1e-3)
    with pytest.raises(InputError, match="none of these images to forget"):
        shotgap.fit(result, (files[:1], ["(none of these)"]))


def test_old_and_new_images_of_one_group_stay_together_and_are_never_scored_again():
    features, labels = clusters([24] * 2)
    groups, is_old = np.arange(48) // 4, np.arange(48) % 2 == 0
    old = shotgap.fit(features[is_old], labels[is_old], groups=groups[is_old])
    model = shotgap.fit(old, (features[~is_old], labels[~is_old]), groups=groups[~is_old]).model
    assert model.reference.groups.unique(return_counts=True)[1].tolist() == [4] * 12
    with pytest.raises(InputError, match="Every one of these images was learned from"):
        shotgap.evaluate((features, labels), model=model)


def test_a_model_of_the_first_release_can_be_updated_and_says_what_it_lacks():
    old = shotgap.load(STORED / "format-1" / "model")
    result = shotgap.fit(old, ([picture(9, number) for number in range(6)], ["new"] * 6))
    assert result.classes == [*old.classes, "new"]
    assert result.model.predict(picture(9, 50)) == ["new"]
    assert np.isin(old.history.learned, result.model.history.learned).all()
    assert "first release" in str(result)
    assert "no augmented copies" in str(result)
    assert shotgap.predict(result, NEW).images == 3


def test_a_format_1_model_knows_its_own_images_again(tmp_path):
    features, labels = clusters([10] * 2)
    folder = shotgap.fit(features, labels).model.save(tmp_path / "model")
    tensors = load_file(folder / "weights.safetensors")
    tensors |= {"exemplars": tensors.pop("labelled").float(), "exemplar_targets": tensors.pop("labelled_targets")}
    tensors = {name: one for name, one in tensors.items() if not name.startswith(("memory.", "familiarity."))}
    old = replace(shotgap.load(folder), **parts_from(with_later_tensors(tensors), (OUTPUT_KEY,), 1.0, 0.5))
    old = shotgap.load(old.save(tmp_path / "saved again"))
    assert shotgap.fit(old, (features[:3], ["none of these"] * 3)).model.reference.targets.bincount().tolist() == [
        7,
        10,
    ]
    once = shotgap.fit(old, (features[5:15], labels[5:15]))
    twice = shotgap.fit(once, (features[:10], labels[:10]))
    assert (once.update.replaced_images, twice.update.replaced_images, twice.data.images) == (10, 10, 20)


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
        ((STORED / "format-2" / "blend", (NEW, list("abc"))), {}, "has not kept its images"),
        ((model, ([picture(0, 0)], ["a"])), {}, "takes features"),
        ((model, (features, ["one"] * 20)), {}, "would have one class"),
    ]:
        with pytest.raises(InputError, match=cause):
            shotgap.fit(*arguments, **options)
