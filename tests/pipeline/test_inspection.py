"""Small defects: the search of the resolution, detectors, regions, recall, and their updates."""

import json

import numpy as np
import pytest
import torch
from plates import plate, plates, write_plates
from safetensors.torch import load_file
from samples import clusters, read

import shotgap
from shotgap import InputError
from shotgap._utils.options.checked import Options
from shotgap.encoders.feature_set import FeatureKey
from shotgap.inference.normal_class import threshold_of
from shotgap.pipeline import resolution
from shotgap.pipeline.fit import cross_validate
from shotgap.pipeline.good_parts import normal_among
from shotgap.pipeline.search_space import search_space_for

KINDS = ["good", "rust", "ink"]
LABELLED, NEW = plates(KINDS, range(10)), plates(KINDS, range(50, 65))


def accuracy(model, new=NEW):
    return np.mean(np.array(model.classes)[model.predict_proba(new[0]).argmax(axis=1)] == new[1])


@pytest.fixture(scope="module")
def fitted(patch_encoder):
    return shotgap.fit(LABELLED, encoder=patch_encoder)


@pytest.fixture(scope="module")
def detector(patch_encoder):
    return shotgap.fit(plates(["good"], range(12)), encoder=patch_encoder, tiles=16)


def test_a_plain_fit_finds_specks_that_the_whole_frame_loses(fitted, patch_encoder):
    assert fitted.normal == "good" and min(fitted.tiles) > 1
    assert accuracy(fitted.model) > 0.9 > 0.6 > accuracy(shotgap.fit(LABELLED, encoder=patch_encoder, tiles=0).model)
    assert fitted.encoder == patch_encoder and fitted.steps[-1].name == "patches"


def test_specks_are_found_without_a_normal_class(patch_encoder):
    result = shotgap.fit(plates(["rust", "ink"], range(15)), encoder=patch_encoder)
    assert result.normal is None and accuracy(result.model, plates(["rust", "ink"], range(50, 65))) > 0.9


def test_a_speck_at_the_end_of_a_long_photo_is_seen(patch_encoder):
    long = {"size": (512, 32), "place": (500, 10)}
    result = shotgap.fit(plates(["good", "ink"], range(8), **long), encoder=patch_encoder)
    assert result.tiles[0] > result.tiles[1] == 1
    assert accuracy(result.model, plates(["good", "ink"], range(50, 60), **long)) > 0.9


def test_no_patch_is_looked_at_where_the_whole_frame_does_or_photos_are_small(patch_encoder, monkeypatch):
    monkeypatch.setattr(resolution, "patch_features", None)
    plain = plates(["rust", "ink"], range(8), speck=120, place=(0, 0))
    small = plates(["rust", "ink"], range(8), size=(32, 32), speck=1)
    assert [shotgap.fit(data, encoder=patch_encoder).tiles for data in (plain, small)] == [None, None]


def test_a_fold_never_sees_a_gaussian_of_its_own_photos(patch_encoder):
    """Other pixels in one good photo may change no other photo's features while its fold is held out."""

    def features(first):
        data, options = read(([first, *LABELLED[0][1:]], LABELLED[1]))[0], Options.among({"tiles": 4})
        return cross_validate(data, search_space_for(data, options, "quick", patch_encoder), options)

    one, other, key = features(LABELLED[0][0]), features(plate("mould", 0, speck=60)), FeatureKey(1, "output")
    assert len(one.features.without_folds) == 15
    for folds, own in one.features.without_folds.items():
        assert torch.equal(own[key][1:], other.features.without_folds[folds][key][1:]) == (one.folds[0] in folds)


def test_random_labels_stay_at_chance(patch_encoder):
    images = plates(["good"], range(40), size=(64, 64))[0]
    fits = (
        shotgap.fit(images, np.random.default_rng(seed).permutation(["good", "bad"] * 20), encoder=patch_encoder)
        for seed in range(4)
    )
    assert np.mean([one.accuracy.mean for one in fits]) < 0.6


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (["NG", "OK"], "OK"),
        (["def_front", "ok_front"], "ok_front"),
        (["ok", "not ok", "N.OK", "un_healthy"], "ok"),
        (["defective", "Non-Defective"], "Non-Defective"),
        (["apple_healthy", "grape_healthy", "rust"], None),
        (["book", "goodyear", "abnormal"], None),
    ],
)
def test_the_normal_class_is_found_only_where_it_is_plain(classes, expected):
    assert normal_among(classes, None) == expected


def test_a_kind_that_was_never_labelled_is_stopped(fitted):
    def stopped(kind):
        rows = shotgap.predict(fitted, plates([kind], range(70, 90))[0]).predictions
        return np.mean([row.unfamiliar or row.label != "good" for row in rows])

    assert stopped("mould") > 0.85 and stopped("good") < 0.2


def test_good_parts_alone_give_a_detector(detector):
    model = detector.model
    labels, scores = np.array(model.predict(NEW[0])), model.anomaly_score(NEW[0])
    assert model.classes == ["anomaly", "good"] and detector.accuracy is None
    assert np.mean((labels == "good") == (np.array(NEW[1]) == "good")) > 0.9
    assert ((labels == "anomaly") == (scores > model.normal.threshold)).all()
    assert model.predict(NEW[0], reject_unfamiliar=True) == labels.tolist()
    assert "2.5% of good parts" in " ".join(str(detector).split())
    assert {row.name for row in shotgap.evaluate(NEW, model=model).classes if row.recall > 0.8} == set(KINDS)


@pytest.mark.parametrize("photos", [4, 10, 100])
def test_a_threshold_keeps_its_false_positive_rate(photos):
    scores = np.random.default_rng(0).lognormal(0, 0.1, (3000, photos + 1))
    assert 0.02 < np.mean([row[0] > threshold_of(row[1:], 0.05) for row in scores]) < 0.06


def test_a_folder_of_good_parts_needs_no_labels(patch_encoder, tmp_path, cli):
    folder = write_plates(tmp_path, ["good"], range(5)) / "good"
    words = ["--encoder", patch_encoder, "--json", "--out"]
    loose = cli("fit", folder, *words, tmp_path / "loose", "--false-alarms", 0.4).json
    strict = cli("fit", folder, *words, tmp_path / "strict").json
    assert (loose["normal"], loose["false_alarms"]) == ("good", 0.4)
    assert loose["anomaly_threshold"] < strict["anomaly_threshold"]
    assert cli("predict", tmp_path / "loose", folder).out.startswith("path,label,confidence,unfamiliar,anomaly_score\n")
    assert "Give --false-alarms to" in cli("predict", tmp_path / "loose", folder, "--false-alarms", 0.1).err
    folder = folder.rename(tmp_path / "monday")
    assert "If they are all good parts, give --normal good" in cli("fit", folder, *words, tmp_path / "no").err
    assert cli("fit", folder, *words, tmp_path / "named", "--normal", "fine").json["classes"] == ["anomaly", "fine"]


def test_a_single_good_photo_ranks_photos_and_says_what_it_cannot_do(patch_encoder):
    result = shotgap.fit(plates(["good"], [0]), encoder=patch_encoder, tiles=16)
    good, rust = (result.model.anomaly_score(plates([kind], range(1, 9))[0]) for kind in ("good", "rust"))
    assert np.median(rust) > good.max()
    assert result.false_alarms is None and any("One photo cannot show" in one for one in result.warnings)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"normal": "fine"}, "names fine, which is no class. The classes are good, ink, rust"),
        ({"recall": {"crack": 0.9}}, "names crack, which is no class"),
        ({"recall": {"rust": 95}}, "between 0 and 1"),
        ({"recall": "rust"}, "such as crack=0.95"),
        ({"tiles": 10_000}, "out of range"),
        ({"region": "1,2,3"}, "is not a region"),
        ({"region": (0, 0, 0.5, 0.5)}, "whole pixels"),
        ({"region": (100, 0, 64, 64)}, "100,0,64,64 reaches outside its 128 by 128 pixels"),
        ({"tiles": 4, "encoder": "convnet64"}, "an encoder that shows its layers"),
    ],
)
def test_bad_input_is_named(patch_encoder, options, message):
    with pytest.raises(InputError, match=message):
        shotgap.fit(LABELLED, **{"encoder": patch_encoder} | options)


def test_a_region_is_the_same_as_photos_cut_to_it(patch_encoder, tmp_path):
    inside = {"speck": 6, "place": (80, 30)}
    images, labels = plates(["good", "ink"], range(8), **inside)
    new = plates(["good", "ink"], [20, 21], **inside)[0]
    shotgap.fit(images, labels, encoder=patch_encoder, region="64,16,48,40", effort="quick", out=tmp_path / "model")
    cut = shotgap.fit([one.crop((64, 16, 112, 56)) for one in images], labels, encoder=patch_encoder, effort="quick")
    expected = cut.model.predict_proba([one.crop((64, 16, 112, 56)) for one in new])
    np.testing.assert_allclose(shotgap.load(tmp_path / "model").predict_proba(new), expected, atol=1e-3)
    (row,) = shotgap.predict(tmp_path / "model", new[0].resize((64, 64))).predictions
    assert "reaches outside its 64 by 64 pixels" in row.error
    warnings = shotgap.predict(tmp_path / "model", new[0].resize((256, 256))).warnings
    assert any("chosen in images of 128 by 128" in one for one in warnings)


def overlapping(sizes, seed):
    rng = np.random.default_rng(seed)
    labels = np.repeat(["good", "crack", "dent"], sizes)
    return rng.normal(size=(len(labels), 8)) + 1.2 * np.repeat(np.eye(3, 8), sizes, axis=0) + 3, labels


@pytest.mark.parametrize("name", ["crack", "anomaly"])
def test_a_promised_recall_holds_on_new_rows_and_costs_what_was_said(name):
    features, truth = overlapping([2000] * 3, 99)
    found, plain, cost, told = [], [], [], []
    for seed in range(8):
        result = shotgap.fit(overlapping([40, 30, 30], seed), recall={name: 0.9}, learner="pn")
        labels, (recall,) = np.array(result.model.predict(features)), result.recall
        found.append(np.mean(labels[truth != "good"] != "good" if name == "anomaly" else labels[truth == name] == name))
        cost.append(np.mean(labels[truth == "good"] != "good"))
        told.append(recall.false_alarms[1])
        plain.append(recall.recall[0])
    assert np.mean(plain) < 0.85 and 0.88 < np.mean(found) < 0.95
    assert np.mean(cost) == pytest.approx(np.mean(told), abs=0.06)


def test_too_few_labels_for_a_recall_are_counted():
    result = shotgap.fit(overlapping([30, 8, 8], 0), recall={"crack": 0.95})
    assert any("8 labels of crack" in one and "label 19 different ones" in one for one in result.warnings)
    assert result.recall[0].recall[1] == 1 and not result.calibrated
    with pytest.raises(InputError, match="cannot all be had"):
        shotgap.fit(overlapping([30, 30, 30], 0), recall={"crack": 0.99, "dent": 0.99})


def test_an_update_keeps_the_promise(tmp_path):
    shotgap.fit(overlapping([30, 20, 20], 0), recall={"crack": 0.9}, out=tmp_path / "model")
    (recall,) = shotgap.fit(tmp_path / "model", overlapping([10, 10, 10], 1)).recall
    assert (recall.asked, recall.labels) == (0.9, 30) and recall.recall[1] >= 0.9


def test_a_normal_class_without_patches_scores_by_its_probability():
    features, labels = clusters([10] * 3)
    model = shotgap.fit(features, labels, normal=labels[0]).model
    np.testing.assert_allclose(model.anomaly_score(features), 1 - model.predict_proba(features)[:, 0], atol=1e-6)
    with pytest.raises(InputError, match="no normal class"):
        shotgap.fit(features, labels).model.anomaly_score(features)


def test_an_updated_detector_is_the_detector_of_all_its_photos(detector, patch_encoder, tmp_path):
    """Some photos come again, and one that was no good part is taken back."""
    images, labels = plates(["good"], range(6))
    first = shotgap.fit([*images, plate("ink", 0, speck=40)], [*labels, "good"], encoder=patch_encoder, tiles=16)
    images, labels = plates(["good"], range(3, 12))
    updated = shotgap.fit(
        first.model.save(tmp_path / "model"), ([*images, plate("ink", 0, speck=40)], [*labels, "(none of these)"])
    )
    assert (updated.update.replaced_images, updated.update.forgotten_images, updated.data.images) == (3, 1, 12)
    np.testing.assert_allclose(updated.model.anomaly_score(NEW[0]), detector.model.anomaly_score(NEW[0]), rtol=1e-3)
    assert updated.anomaly_threshold == pytest.approx(detector.anomaly_threshold, rel=0.2)


def test_an_updates_threshold_rests_on_each_photo_that_stays_once(patch_encoder):
    images, labels = plates(["good"], range(9))
    odd, options = plate("ink", 0, speck=20), {"encoder": patch_encoder, "tiles": 16}
    spoilt, clean = shotgap.fit([*images, odd], [*labels, "good"], **options), shotgap.fit(images, labels, **options)
    mended = shotgap.fit(spoilt, ([odd], ["(none of these)"]))
    assert spoilt.anomaly_threshold > 1.3 * clean.anomaly_threshold > 1.3 * 0.85 * mended.anomaly_threshold
    again = shotgap.fit(clean, (images[:4], labels[:4]))
    assert len(mended.model.normal.held_out_scores) == len(again.model.normal.held_out_scores) == 9


@pytest.mark.parametrize("tie", ["pixels", "group"])
def test_an_update_scores_no_other_photo_of_a_learned_part(patch_encoder, tie):
    images, labels = plates(["good"], range(4))
    groups = {"groups": list("abcd")} if tie == "group" else {}
    first = shotgap.fit(images, labels, encoder=patch_encoder, tiles=4, **groups)
    copies = plates(["good"], range(4, 8))[0] if groups else [one.resize((120, 120)) for one in images]
    scores = shotgap.fit(first, (copies, labels), **groups).model.normal.held_out_scores
    np.testing.assert_allclose(scores, first.model.normal.held_out_scores, rtol=5e-3)


def test_mvtecs_layout_gives_a_detector_and_its_test(patch_encoder, tmp_path):
    write_plates(tmp_path / "train", ["good"], range(8))
    write_plates(tmp_path / "test", ["good", "ink"], range(20, 25))
    write_plates(tmp_path / "ground_truth", ["ink"], range(30, 35))
    result = shotgap.fit(tmp_path, encoder=patch_encoder, tiles=16)
    assert (result.data.images, result.warnings) == (8, [])
    assert {row.name: row.images for row in shotgap.evaluate(tmp_path, model=result).classes} == {"good": 5, "ink": 5}
    assert shotgap.evaluate(tmp_path / "test" / "good", model=result).data.images == 5
    assert shotgap.predict(result, tmp_path / "test" / "ink").anomalies == 5


def test_one_class_is_questioned_unless_it_is_plainly_good(patch_encoder):
    result = shotgap.fit(plates(["rust"], range(3)), encoder=patch_encoder)
    assert any("rust is taken for good parts" in one for one in result.warnings)
    with pytest.raises(InputError, match="One class gives a detector"):
        shotgap.fit(plates(["good"], range(3)), encoder=patch_encoder, tiles=0)


def test_one_scored_class_calibrates_nothing():
    assert not shotgap.fit(overlapping([30, 1, 1], 0)).calibrated


def test_a_ruinous_recall_names_its_photo_and_a_lost_class_loses_its_promise():
    features, labels = clusters([12, 12])
    labels = np.array(["crack", *["good"] * 11, *["crack"] * 12])
    result = shotgap.fit(features, labels, recall={"crack": 0.9})
    assert any("false alarms. The hardest photo is 0:" in one for one in result.warnings)
    updated = shotgap.fit(result, (features, np.where(labels == "crack", "split", labels)))
    assert updated.recall == [] and "The recall of crack is dropped with that class." in updated.update.not_redone


def test_labelled_defects_turn_a_detector_into_a_classifier(detector, tmp_path):
    result = shotgap.fit(detector, plates(["rust", "ink"], range(8)), out=tmp_path / "model")
    assert result.classes == ["good", "ink", "rust"] and accuracy(shotgap.load(tmp_path / "model")) > 0.9


def test_a_classifier_learns_a_new_defect_without_its_old_photos(fitted):
    result = shotgap.fit(fitted, plates(["mould", "good"], range(20, 28)))
    assert result.tiles == fitted.tiles and accuracy(result.model, plates([*KINDS, "mould"], range(50, 60))) > 0.9
    with pytest.raises(InputError, match="learned from good, which an update cannot change"):
        shotgap.fit(fitted, plates(["mould"], range(5)), normal="rust")


def test_a_feature_file_gets_the_last_layers_answer_and_no_score(fitted, patch_encoder, tmp_path):
    shotgap.embed(NEW, encoder=patch_encoder, out=(file := tmp_path / "features.npz"))
    assert {row.anomaly_score for row in shotgap.predict(fitted, file).predictions} == {None}
    with pytest.raises(InputError, match="Give the images"):
        fitted.model.anomaly_score(file)
    with pytest.raises(InputError, match="fit with tiles=0"):
        shotgap.fit(fitted, file)


def test_a_saved_model_stores_its_network_once_and_no_patch(fitted, tmp_path):
    tensors = load_file(fitted.model.save(tmp_path) / "weights.safetensors")
    own = {name: tuple(one.shape) for name, one in tensors.items() if name.startswith("encoders.1.") and one.numel()}
    assert own == {"encoders.1.gaussian.moments": (25, 25), "encoders.1.gaussian.learned": (10,)}
    np.testing.assert_allclose(
        shotgap.load(tmp_path).predict_proba(NEW[0]), fitted.model.predict_proba(NEW[0]), atol=1e-5
    )
    document = json.loads((tmp_path / "model.json").read_text())
    (tmp_path / "model.json").write_text(json.dumps(document | {"normal": document["normal"] | {"name": "other"}}))
    with pytest.raises(InputError, match="its normal class is none of its classes"):
        shotgap.load(tmp_path)


@pytest.mark.parametrize("limit", [{"tiles": 0}, {"effort": "quick"}, {"resize": "crop"}])
def test_diagnose_names_lost_detail_and_its_command_mends_it(limit, patch_encoder, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = write_plates(tmp_path / "data", KINDS, range(10))
    causes = shotgap.diagnose(data, encoder=patch_encoder, skip_trial=True, **limit).causes
    (cause,) = (one for one in causes[:2] if one.kind == "detail")
    assert cause.action.gain.low > 0 and cause.examples
    assert cli(*cause.action.command.split()[1:]).status == 0
    assert accuracy(shotgap.load("model-detail")) > 0.9


def test_diagnose_tries_the_tiles_that_a_fit_could_not_afford(patch_encoder, monkeypatch):
    monkeypatch.setattr(resolution, "_USUAL_TILES", 1)
    monkeypatch.setattr(resolution, "STEPS", (1, 16))
    monkeypatch.setattr(resolution, "TILES_IN_ALL", 100)
    causes = shotgap.diagnose(LABELLED, encoder=patch_encoder, skip_trial=True).causes
    assert [one.action.command.count("--tiles 16") for one in causes if one.kind == "detail"] == [1]


def test_no_detail_is_named_where_there_is_none_to_see(patch_encoder):
    images = plates(["good"], range(30))[0]
    causes = shotgap.diagnose((images, ["a", "b"] * 15), encoder=patch_encoder, skip_trial=True, tiles=0).causes
    assert [one.kind for one in causes] == ["chance"]


def test_bare_pixels_make_a_detector_too(tmp_path):
    shotgap.fit(plates(["good"], range(12), size=(32, 32)), encoder="pixels", out=tmp_path / "model")
    images, model = plates(["good", "ink"], range(20, 24), size=(32, 32))[0], shotgap.load(tmp_path / "model")
    assert model.predict(images) == ["good"] * 4 + ["anomaly"] * 4
