"""Which images are chosen to be labelled."""

import numpy as np
import torch
from hypothesis import given, strategies as st
from samples import clusters

import shotgap
from shotgap.advice.active_learning import herd, points_of
from shotgap.encoders.feature_set import OUTPUT_KEY, FeatureSet


@given(st.integers(0, 1000), st.integers(1, 12))
def test_herding_is_the_greedy_choice_of_its_objective(seed, count):
    rng = np.random.default_rng(seed)
    points, covered, weights = rng.normal(size=(30, 3)), rng.uniform(0, 0.5, 30), rng.uniform(0.1, 1, 30)
    kernel = np.exp(-((points[:, None] - points) ** 2).sum(axis=2))

    def coverage(picks):
        return weights @ np.max([covered, *kernel[picks]], axis=0)

    expected = []
    for _ in range(count):
        expected.append(max(set(range(30)) - set(expected), key=lambda row: coverage([*expected, row])))
    assert herd(*map(torch.from_numpy, (kernel, covered, weights)), count).tolist() == expected


def test_folding_wide_pooled_features_keeps_their_angles():
    features = torch.from_numpy(clusters([10] * 4, width=3000)[0])
    centred = torch.nn.functional.normalize(
        torch.nn.functional.normalize(features) - torch.nn.functional.normalize(features).mean(0)
    )
    points = points_of(FeatureSet({OUTPUT_KEY: features}))
    assert points.shape == (40, 1024)
    assert (points @ points.T - centred @ centred.T).abs().max() < 0.12


def test_picks_go_to_the_classes_that_the_model_confuses():
    rng = np.random.default_rng(0)
    centres = 3 * np.eye(4, 16)
    centres[3] = centres[2] + 0.2 * np.eye(16)[5]
    targets = np.arange(400) % 4
    features = (centres[targets] + 0.3 * rng.normal(size=(400, 16))).astype(np.float32)
    model = shotgap.fit((features[:40], targets[:40]))
    picked = targets[np.array(shotgap.suggest(features, count=30, model=model).paths, dtype=int)]
    assert (picked >= 2).sum() >= 25


def test_identical_rows_and_a_single_row_can_be_picked_from():
    assert shotgap.suggest(np.ones((5, 4), np.float32), count=3).paths == ["0"]
    assert len(set(shotgap.suggest(np.arange(1, 6, dtype=np.float32)[:, None] * np.ones(4), count=4).paths)) == 4
