"""What `fit` tries, what it ships, and what it claims."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch
from make_stored import LABELLED, NEW, save_source
from samples import clusters, dataset_of
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

import shotgap
from shotgap import InputError
from shotgap.encoders.augmentation import AUGMENTATIONS, AugmentationPlan
from shotgap.encoders.encoder import Backbone
from shotgap.encoders.feature_set import OUTPUT_KEY, FeatureKey, FeatureSet
from shotgap.encoders.trials import trial_image
from shotgap.learners.base import Support
from shotgap.learners.registry import LEARNERS
from shotgap.model.feature_groups import FeatureSpace, feature_groups, group_of_all
from shotgap.pipeline.candidates import Candidate, any_candidate
from shotgap.pipeline.cross_validation import CrossValidation
from shotgap.pipeline.ensemble import LikelihoodEnsemble
from shotgap.pipeline.search_space import SearchSpace
from shotgap.pipeline.summary import steps_of, tried_in


def features_of(**matrices):
    by_key = {FeatureKey(0, name.replace("_", "@")): torch.tensor(rows) for name, rows in matrices.items()}
    return FeatureSet.of(by_key)


def cross_validated(data, features):
    return CrossValidation(data, features, SearchSpace(), 0)


def answers(cv, features):
    return cv.refit().logits(features).argmax(dim=1).numpy()


@pytest.mark.parametrize("rows", [12, 200], ids=["in the span's coordinates", "as it is"])
def test_a_feature_group_gives_the_classifier_of_the_scaled_features(rows):
    rng, targets = np.random.default_rng(0), np.arange(rows) % 3
    features = features_of(
        output=rng.normal(1, 1, (rows, 20)), mean_1=rng.normal(9, 1, (rows, 30)), centre_1=rng.normal(size=(rows, 9))
    )
    space, known = (
        FeatureSpace(features, group_of_all(features.keys)),
        [one.numpy() for one in features.pooled.values()],
    )
    ours = space.on_all_features(LEARNERS["rr"](Support.balanced(space.rows[None], torch.tensor(targets)[None], 3)))

    new = [normalize(one + rng.normal(0, 0.1, one.shape)) for one in known]

    def scaled(matrices):
        parts = zip(matrices, known, (0.2 + 0.8 / 3, 0.8 / 3, 0.8 / 3), strict=True)
        return np.hstack([(one - own.mean(0)) * (share / own.var(0).sum()) ** 0.5 for one, own, share in parts])

    weights = len(targets) / 3 / np.bincount(targets)[targets]
    reference = Ridge(fit_intercept=False).fit(scaled(known), np.eye(3)[targets], weights)
    np.testing.assert_allclose(
        ours.logits(torch.tensor(np.hstack(new)).float()[None])[0], reference.predict(scaled(new)), atol=5e-3
    )


@pytest.mark.slow
@pytest.mark.parametrize("telling", ["output", "core_3"])
def test_the_ensemble_leans_on_the_feature_that_tells_the_classes_apart(telling):
    signal, _ = clusters([110] * 4, noise=1.2)
    rng, known = np.random.default_rng(0), np.arange(440) % 110 < 10
    matrices = {
        name: signal if name == telling else rng.normal(size=(440, 16))
        for name in ("output", "mean_3", "spread_3", "core_3")
    }
    data = dataset_of([10] * 4)
    fitted = cross_validated(data, features_of(**{name: rows[known] for name, rows in matrices.items()}))
    new = features_of(**matrices).select(np.flatnonzero(~known))
    targets = np.arange(440) // 110
    informed = (
        LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.9)
        .fit(signal[known], targets[known])
        .score(signal[~known], targets[~known])
    )
    assert np.mean(answers(fitted, new) == targets[~known]) > informed - 0.04
    assert tried_in(fitted)[0].features == {"output": "last layer", "core_3": "middle of the frame"}[telling]
    assert (steps_of(fitted)[1].gain > 0.4) == (telling != "output")


def lit_by_class(shots, is_swapped, seed):
    """The last layer sees the subject. The early layers see only the light, and see it more clearly."""
    rng, targets = np.random.default_rng(seed), np.repeat([0, 1], shots)
    light = 1 - targets if is_swapped else targets
    early = {name: np.eye(16)[light] + rng.normal(0, 0.02, (2 * shots, 16)) for name in ("mean_1", "core_1", "core_3")}
    return features_of(output=np.eye(16)[targets] + rng.normal(0, 0.15, (2 * shots, 16)), **early), targets


@pytest.mark.parametrize("shots", [1, 2, 4, 10, 60])
def test_early_layers_that_avoid_no_mistake_get_no_weight(shots):
    fitted = cross_validated(dataset_of([shots] * 2), lit_by_class(shots, False, 0)[0])
    swapped, targets = lit_by_class(100, True, 1)
    assert np.mean(answers(fitted, swapped) == targets) > 0.97
    assert fitted.refit().keys == (OUTPUT_KEY,)


def test_early_layers_earn_their_place_from_two_labels_a_class():
    targets, known, accuracies = np.arange(208) % 4, [0, 4, 1, 5, 2, 6, 3, 7], []
    for rng in map(np.random.default_rng, range(10)):  # the last layer, which is noise, can be right by luck
        features = features_of(
            output=rng.normal(size=(208, 16)), mean_1=np.eye(16)[targets] + rng.normal(0, 0.05, (208, 16))
        )
        fitted = cross_validated(dataset_of([2] * 4), features.select(np.array(known)))
        accuracies.append(np.mean(answers(fitted, features) == targets))
    assert np.mean(accuracies) > 0.85


@pytest.mark.parametrize(("avoided", "share"), [(0, 0), (1, 0.5), (2, 0.75), (3, 0.875)])
def test_further_layers_get_a_share_by_the_mistakes_that_they_avoid(avoided, share):
    data, features = dataset_of([50, 50]), features_of(output=np.eye(2), mean_1=np.eye(2))
    candidates = [Candidate(group, (), "pn", LEARNERS["pn"]) for group in feature_groups(features.keys)[:2]]
    sure = torch.eye(2)[data.targets]
    unsure = sure * torch.logspace(-3, 0, 100)[:, None]  # so that by likelihood alone, the rival would take all
    unsure[:avoided] *= -1
    ensemble = LikelihoodEnsemble(candidates, torch.stack([unsure, sure]), data.targets, np.ones(100))
    weights = ensemble.weights(any_candidate)
    assert weights[1] == pytest.approx(share, abs=0.02)


def test_one_label_a_class_gives_a_ridge_head_on_the_last_layer():
    rng = np.random.default_rng(0)
    features = features_of(output=rng.normal(size=(305, 16)), mean_1=rng.normal(size=(305, 16)))
    fitted = cross_validated(dataset_of([1] * 5), features.select(np.arange(5)))
    reference = Ridge(fit_intercept=False).fit(features.output[:5], np.eye(5)).predict(features.output[5:])
    assert answers(fitted, features)[5:].tolist() == reference.argmax(axis=1).tolist()


@pytest.mark.slow
def test_neither_augmentation_nor_choosing_inflates_the_accuracy():
    """The labels are noise, and every augmented copy all but repeats its image."""
    data, means = dataset_of([6] * 5), []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        matrices = {
            name: np.tile(rng.normal(size=(30, 40)), (2, 1)) + rng.normal(0, 0.05, (60, 40))
            for name in ("output", "mean_1", "core_1")
        }
        both, plan = features_of(**matrices), AugmentationPlan(AUGMENTATIONS[:1], np.arange(30))
        augmented = {key: rows[None, 30:] for key, rows in both.pooled.items()}
        fitted = cross_validated(data, replace(both.select(np.arange(30)), plan=plan, augmented=augmented))
        means.append((fitted.accuracy.mean, max(candidate.accuracy for candidate in tried_in(fitted))))
    reported, luckiest = np.mean(means, axis=0)
    assert reported < 0.25 < luckiest  # chance is 0.2


def arrows(numbers, directions):
    """A bright patch on that side of the frame, under noise."""
    places = {"left": np.s_[4:12, :6], "right": np.s_[4:12, 10:], "up": np.s_[:6, 4:12], "down": np.s_[10:, 4:12]}
    images = []
    for place, direction in enumerate(directions):
        for number in numbers:
            image = np.random.default_rng([place, number]).normal(100, 60, (16, 16, 3))
            image[places[direction]] += 20
            images.append(image.clip(0, 255).astype(np.uint8))
    return images, np.repeat(directions, len(numbers))


@pytest.mark.slow
def test_mirrors_are_dropped_where_they_change_the_class():
    shares = {}
    for directions in (("left", "right"), ("up", "down")):
        fitted = shotgap.fit(*arrows(range(20), directions), encoder="pixels")
        shares[directions[0]] = {step.name: step.weight for step in fitted.steps}["mirror augmentation"]
        images, labels = arrows(range(20, 70), directions)
        assert np.mean(fitted.model.predict(images) == labels) > 0.9
    assert shares["left"] == 0 < shares["up"]


@pytest.mark.slow
def test_the_interval_holds_with_tiny_classes():
    covered = 0
    for seed in range(40):
        features, labels = clusters([600] * 5, noise=1.6, seed=seed)
        known = np.arange(3000) % 600 < np.repeat([2, 2, 50, 50, 200], 600)
        fitted = shotgap.fit(features[known], labels[known], seed=seed)
        new = np.arange(3000) % 600 >= 200
        covered += (
            fitted.accuracy.low <= np.mean(fitted.model.predict(features[new]) == labels[new]) <= fitted.accuracy.high
        )
    assert covered >= 36


@pytest.mark.slow
def test_confidence_matches_accuracy_at_five_labels():
    gaps = []
    for seed in range(20):
        features, labels = clusters([105] * 8, width=32, noise=1.9, seed=seed)
        known = np.arange(840) % 105 < 5
        probabilities = shotgap.fit(features[known], labels[known]).model.predict_proba(features[~known])
        gaps.append(probabilities.max(axis=1).mean() - np.mean(probabilities.argmax(axis=1) == np.arange(800) // 100))
    assert abs(np.mean(gaps)) < 0.05


def test_no_mistake_in_a_few_tries_is_not_certainty():
    features, labels = clusters([6] * 3, noise=0.1)
    assert shotgap.fit(features, labels).model.predict_proba(features).max(axis=1).mean() == pytest.approx(
        19 / 20, abs=0.02
    )


@pytest.fixture
def tiny(tmp_path, monkeypatch, empty_cache):
    """The name of a two-layer DINOv2, and the size of each image that reaches any network, but for its trial."""
    monkeypatch.chdir(tmp_path)
    save_source("dinov2")
    sizes, read = [], Backbone.extract

    def watched(self, pixels, *names):
        # In an export, taking the length would fix the batch size.
        if not torch.compiler.is_exporting() and not torch.equal(pixels, trial_image(self).to(pixels)):
            sizes.extend([pixels.shape[1]] * len(pixels))
        return read(self, pixels, *names)

    monkeypatch.setattr(Backbone, "extract", watched)
    return sizes


@pytest.mark.slow
def test_an_ensemble_is_one_folder_that_every_command_takes(tiny, cli):
    fitted = shotgap.fit(*LABELLED, encoder=["dinov2", "pixels"], image_size=8, out="model")
    assert fitted.encoder == "dinov2 + pixels"
    assert {"dinov2 alone", "pixels alone"} < {candidate.features for candidate in fitted.candidates}
    assert sum(candidate["weight"] for candidate in fitted.to_dict()["candidates"]) == pytest.approx(1)
    assert "+ intermediate layers" in str(fitted)

    model = shotgap.load("model")
    assert model.predict(NEW) == model.classes
    assert shotgap.evaluate((NEW, model.classes), model=model).results[0].accuracy.mean == 1
    assert len(shotgap.suggest(NEW, count=2, model=model).paths) == 2
    assert [row.label for row in shotgap.predict(model, NEW, transductive=True).predictions] == model.classes
    inputs = {
        name: np.stack([image.resize((8, 8), rule) for image in NEW]) for name, rule in (("pixels", 2), ("pixels_2", 3))
    }
    np.testing.assert_allclose(
        onnxruntime.InferenceSession(model.export("model.onnx")).run(None, inputs)[0],
        model.predict_proba(NEW),
        atol=1e-3,
    )


@pytest.mark.slow
def test_what_the_user_fixes_is_obeyed(tiny):
    fitted = shotgap.fit(*LABELLED, encoder="dinov2", learner="rr@3", image_size=12, effort="quick")
    assert (fitted.learner, {candidate.learner for candidate in fitted.candidates}, set(tiny)) == (
        "rr@3",
        {"rr@3"},
        {12},
    )
    assert {candidate.augmentation for candidate in fitted.candidates} == {"none"}
    with pytest.raises(InputError, match="effort='hard' is unknown"):
        shotgap.fit(*LABELLED, effort="hard")


def test_quick_halves_the_side(tiny, tmp_path):
    file = tmp_path / "dinov2" / "preprocessor_config.json"
    file.write_text(file.read_text().replace(": 8", ": 224"))
    model = shotgap.fit(LABELLED[0][::10], LABELLED[1][::10], encoder="dinov2", effort="quick").model
    assert (model.encoder.backbone.preprocessing.resize_settings.size, set(tiny)) == (112, {112})


@pytest.mark.slow
def test_fit_embeds_nothing_that_diagnose_has(tiny):
    shotgap.diagnose(LABELLED, encoder="dinov2", episodes=10)
    tiny.clear()
    shotgap.fit(*LABELLED, encoder="dinov2", effort="quick")
    assert len(tiny) < 10  # only the trial images


def test_transductive_predictions_use_every_label():
    features, labels = clusters([300, 300], noise=1.5)
    model = shotgap.fit(features[::2], labels[::2], learner="lda").model
    assert len(model.reference) == 300 > len(model.exemplars)
    rows = shotgap.predict(model, features[1:4:2], transductive=True).predictions
    # Two unlabelled rows barely move a classifier that has three hundred labels.
    assert [row.confidence for row in rows] == pytest.approx(model.predict_proba(features[1:4:2]).max(axis=1), abs=0.01)


@pytest.mark.slow
def test_a_feature_file_carries_the_pooled_features(tiny):
    for name, data in (("labelled", LABELLED), ("new", NEW)):
        embedded = shotgap.embed(data, encoder="dinov2", out=f"{name}.npz")
    on_photos = shotgap.fit(*LABELLED, encoder="dinov2", effort="quick").model
    shotgap.fit("labelled.npz", out="model")
    expected = on_photos.predict_proba(NEW)
    for model in (on_photos, shotgap.load("model")):
        np.testing.assert_allclose(model.predict_proba("new.npz"), expected, atol=1e-4)
        assert shotgap.predict(model, "new.npz", transductive=True).images == len(NEW)

    # As the first release wrote it.
    with np.load("new.npz") as file:
        np.savez("old.npz", **{key: file[key] for key in file.files if not key.startswith("read_outs.")})
    last_layer = on_photos.heads[-1].logits(features_of(output=embedded.features)).softmax(dim=1).numpy()
    assert np.abs(last_layer - expected).max() > 1e-4
    for model in (on_photos, shotgap.load("model")):
        np.testing.assert_allclose(model.predict_proba("old.npz"), last_layer, atol=1e-4)
        np.testing.assert_allclose(model.predict_proba(["new.npz", "old.npz"])[-len(NEW) :], last_layer, atol=1e-4)
