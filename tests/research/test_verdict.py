"""The diagnosis of one learner in episodes."""

from functools import partial

import numpy as np
import pytest
from samples import clusters, with_nuisance

import shotgap
from shotgap.research.analysis.forecast import fit_hyperbola

diagnose = partial(shotgap.diagnose, learner="pn")


def overlapping(size):
    return clusters([size] * 6, width=4, noise=1.5)


def few_labels_in_many_dimensions(sizes):
    return clusters(sizes, width=256, noise=4.5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "options", "action"),
    [
        (few_labels_in_many_dimensions([100] * 10), {"shot": 2}, "labels"),
        (few_labels_in_many_dimensions([10] * 20), {}, "labels"),
        (few_labels_in_many_dimensions([8] * 8 + [12, 30, 100, 300]), {}, "labels"),
        (overlapping(200), {}, "features"),
        (overlapping(200), {"shot": 20, "way": 3}, "features"),
        (with_nuisance(10, 60, width=12), {}, "learner"),
    ],
    ids=["labels", "pilot of 10", "8 to 300", "features", "features, 3-way", "learner"],
)
def test_the_verdict_names_the_limit(data, options, action):
    result = diagnose(data, episodes=100, **options)
    assert result.verdict.action == action
    assert result.verdict.shot == options.get("shot", result.results[0].floor_shots)
    assert result.next_command.split()[1] == {"labels": "suggest", "learner": "fit", "features": "train"}[action]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_pilot_tells_scarce_labels_from_poor_features(seed):
    scarce, poor = clusters([10] * 10, 256, 4.0, seed), clusters([10] * 10, 4, 1.5, seed)
    assert diagnose(scarce, episodes=100).verdict.action == "labels"
    assert diagnose(poor, episodes=100).verdict.action != "labels"


@pytest.mark.slow
def test_small_classes_are_named_and_do_not_cap_the_others():
    result = diagnose(few_labels_in_many_dimensions([8, 8, 300, 300]), episodes=50)
    assert result.verdict.classes_short_of_labels == ["c0000", "c0001"]
    assert max(point.shot for point in result.curve) > 8


@pytest.mark.parametrize("size", [2, 3, 4])
def test_a_handful_of_images_gives_errors_and_no_invented_floor(size):
    document = diagnose(clusters([size] * 4), episodes=30, target=0.9).to_dict()
    assert all(result["floor"] is None and result["error"]["mean"] >= 0 for result in document["results"])
    assert document["verdict"]["action"] == "unclear"
    assert document["verdict"]["gains"]["features"] is None
    assert any("No floor" in warning for warning in document["warnings"])


def test_the_hyperbola_is_recovered():
    shots = np.array([1.0, 2, 5, 10, 16])
    level, slope, offset = fit_hyperbola(shots, (0.12 + 0.6 / (shots + 1.5))[None])
    assert (level[0], slope[0], offset[0]) == pytest.approx((0.12, 0.6, 1.5), rel=0.06)


def test_a_pilot_forecasts_what_more_data_measures():
    features, labels = clusters([150] * 10, width=32, noise=2.5)
    pilot = np.arange(1500) % 150 < 30
    (measured,) = diagnose((features, labels), forecast=60, episodes=50).forecast
    (forecast,) = diagnose((features[pilot], labels[pilot]), forecast=60, episodes=200).forecast
    assert (measured.measured, forecast.measured) == (True, False)
    assert forecast.error.low < measured.error.mean < forecast.error.high < forecast.error.low + 0.2


def test_a_target_gets_a_number_of_labels_or_a_no():
    data = overlapping(100)
    at_ten = shotgap.evaluate(data, shot=4, episodes=200).results[0].accuracy.mean
    target = diagnose(data, target=at_ten, episodes=200).target
    assert target.low <= 4 <= target.high
    assert 3 <= target.shots <= 6
    hopeless = diagnose(data, target=0.99, episodes=50)
    assert hopeless.target.reachable is False
    assert "not shown to be reachable" in str(hopeless)


def test_a_curve_that_peaks_gives_no_forecast():
    # With almost no penalty, ridge peaks where the shots of all classes number the features.
    result = diagnose(clusters([40] * 5, width=50, noise=2), learner="rr@0.001", forecast=100, episodes=100)
    assert result.forecast[0].error is None
    assert any("does not fall" in warning for warning in result.warnings)


def test_wrong_labels_confusions_and_hard_classes_are_found():
    features, labels = clusters([30] * 6, noise=0.4)
    features[150:] = features[120:150] + np.random.default_rng(1).normal(0, 0.4, (30, 16))  # two classes alike
    labels[[3, 40, 77]] = "c0002", "c0003", "c0000"
    result = diagnose((features, labels), suspects=3, episodes=50)
    assert {(suspect.path, suspect.predicted) for suspect in result.suspects} == {
        ("3", "c0000"),
        ("40", "c0001"),
        ("77", "c0002"),
    }
    assert (
        {result.confusions[0].label, result.confusions[0].predicted}
        == {row.name for row in result.classes[:2]}
        == {"c0004", "c0005"}
    )
    assert np.mean([row.floor for row in result.classes]) == pytest.approx(result.results[0].floor.mean, abs=1e-6)


def test_a_steep_curve_is_not_trusted_to_go_on_falling():
    for seed in range(4):
        result = diagnose(clusters([10] * 8, 256, 3.5, seed), forecast=100, episodes=50)
        today, ahead = result.curve[-1].error, result.forecast[0].error
        assert ahead.mean < today.mean / 2 <= ahead.high
