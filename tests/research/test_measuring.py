import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st
from samples import clusters, dataset_of, with_nuisance
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize
from sklearn.utils.class_weight import compute_sample_weight

import shotgap
from shotgap._utils.options.episodes import EpisodeOptions
from shotgap.learners.registry import LEARNERS
from shotgap.research.analysis import engine, episode_classifiers
from shotgap.research.analysis.cells import Mistakes, decompose
from shotgap.research.analysis.engine import Job
from shotgap.research.analysis.episode_classifiers import LearnerAtShot
from shotgap.research.analysis.jackknife import Jackknife, Series
from shotgap.research.analysis.measurement import Measurement
from shotgap.research.episodes.plan import make_plan
from shotgap.research.episodes.sampler import Sampler
from shotgap.research.episodes.shuffle import NO_ROW


@pytest.mark.parametrize("protocol", ["held-out", "paper"])
def test_the_decomposition_equals_a_plain_loop(protocol):
    data = dataset_of([10, 14, 25, 12, 30, 11], noise=2)
    options = {"way": 3, "shot": 2, "episodes": 60, "query": 4, "protocol": protocol}
    plan, features = make_plan(data, EpisodeOptions(**options)), normalize(data.matrix)
    sampler, cells = Sampler(plan), []

    def fit(rows, classes):
        labels = np.array([list(classes).index(target) for target in data.targets[rows]])
        return Ridge(fit_intercept=False).fit(
            features[rows], np.eye(3)[labels], compute_sample_weight("balanced", labels)
        )

    block = next(sampler.blocks(2))
    for task, support, queries in zip(block.tasks, block.support, block.queries, strict=True):
        classes = sampler.classes[task]
        usable = np.isin(data.targets, classes) & ((plan.folds != sampler.folds[task]) | (protocol == "paper"))
        models = fit(support.ravel(), classes), fit(np.flatnonzero(usable), classes)
        for truth, rows in enumerate(queries):
            h, full_data = (model.predict(features[rows[rows != NO_ROW]]).argmax(axis=1) for model in models)
            events = (
                h != truth,
                full_data != truth,
                h != full_data,
                (h != truth) & (full_data == truth),
                (h == truth) & (full_data != truth),
            )
            cells.append(np.mean(events, axis=1))

    (result,) = shotgap.diagnose((data.matrix, data.labels), learner="rr", **options).results
    measured = [getattr(result, name).mean for name in ("error", "floor", "discrepancy", "lost", "lucky")]
    np.testing.assert_allclose(measured, np.mean(cells, axis=0), atol=1e-6)
    *_, lost, lucky = np.mean(cells, axis=0)
    assert result.recoverable.mean == pytest.approx(lost - lucky, abs=1e-6)


@given(st.integers(0, 999), st.integers(2, 6), st.integers(1, 12))
def test_the_cells_add_up_and_proposition_1_holds(seed, way, queries):
    rng = np.random.default_rng(seed)
    h, full_data = rng.integers(way, size=(2, 7, way, queries))
    present = rng.random(h.shape) < 0.8
    mistakes = [Mistakes.exact(torch.eye(way)[labels].permute(0, 3, 1, 2)) for labels in (h, full_data)]
    error, floor, discrepancy, lost = np.moveaxis(decompose(*mistakes, present), 2, 0)
    truth = np.arange(way)[:, None]

    def share(event):
        return (event & present).sum(axis=2) / np.maximum(present.sum(axis=2), 1)

    lucky, both_wrong_apart = (
        share((h == truth) & (full_data != truth)),
        share((h != truth) & (full_data != truth) & (h != full_data)),
    )
    np.testing.assert_allclose(error, floor + lost - lucky, atol=1e-12)
    np.testing.assert_allclose(floor + discrepancy - error, 2 * lucky + both_wrong_apart, atol=1e-12)


@pytest.mark.parametrize("way", [3, "all"])
def test_evaluate_and_diagnose_give_the_same_error(way):
    data, options = clusters([20] * 7, noise=2), {"way": way, "learner": "pn,rr,lr", "episodes": 60}
    evaluated, diagnosed = (function(data, **options).results for function in (shotgap.evaluate, shotgap.diagnose))
    assert [vars(result.error) for result in evaluated] == [pytest.approx(vars(result.error)) for result in diagnosed]
    (alone,) = shotgap.evaluate(data, **options | {"learner": "rr", "shot": 5}).results
    assert vars(alone.error) == pytest.approx(vars(evaluated[3].error))


def test_chunk_size_changes_nothing(monkeypatch):
    data, options = clusters([15] * 8, noise=2), {"way": 3, "episodes": 70, "learner": "rr"}
    whole = shotgap.diagnose(data, **options).results
    monkeypatch.setattr(episode_classifiers, "_FIT_CELLS", 150)
    monkeypatch.setattr(engine, "_SCORE_CELLS", 1)
    assert shotgap.diagnose(data, **options).results == whole


def test_the_in_sample_floor_flatters_and_the_held_out_one_does_not():
    features = np.random.default_rng(0).normal(size=(100, 300))  # pure noise
    options = {"labels": np.repeat(range(5), 20), "learner": "rr", "episodes": 50}
    held_out, in_sample = (
        shotgap.diagnose(features, protocol=protocol, **options) for protocol in ("held-out", "paper")
    )
    assert held_out.results[0].floor.low < 0.8 < held_out.results[0].floor.high
    assert in_sample.results[0].floor.mean < 0.05
    assert in_sample.verdict is None


def test_the_class_jackknife_equals_its_formula():
    sampler = Sampler(make_plan(dataset_of([6] * 10), EpisodeOptions(way=3, episodes=400, reuse=1)))
    rng = np.random.default_rng(0)
    values = rng.uniform(0, 0.2, 10)[sampler.classes].sum(axis=1) + rng.normal(0, 0.05, 400)
    without = [values[~(sampler.classes == name).any(axis=1)] for name in range(10)]
    thetas, spread = np.array([kept.mean() for kept in without]), values.var(ddof=1)
    v = 0.9 * (((thetas - thetas.mean()) ** 2).sum() - spread * sum(1 / len(kept) - 1 / 400 for kept in without))
    estimate = Jackknife(sampler).difference(Series(values, np.zeros(0)))
    assert estimate.high - estimate.mean == pytest.approx(2.2622 * np.sqrt(v + spread / 400), rel=1e-4)
    assert estimate.episode_ci95 == pytest.approx(1.96 * np.sqrt(spread / 400))


def test_a_replicate_never_sees_its_deleted_images():
    data = dataset_of([12] * 3)
    plan = make_plan(data, EpisodeOptions(episodes=20, shot=3))
    job = Job({"lda": LEARNERS["lda"]}, {LearnerAtShot("lda", 3): plan.draws}, with_floor=True)
    deleted = Measurement(torch.tensor(data.matrix), plan, job, "").jackknife.deletions[0]
    spoiled = np.where(deleted[:, None], 50, data.matrix)
    runs = [
        engine.run_episodes(torch.tensor(normalize(features)), Sampler(plan), job, deleted)
        for features in (data.matrix, spoiled)
    ]
    np.testing.assert_array_equal(*(run.episodes[LearnerAtShot("lda", 3)] for run in runs))


def test_no_errors_seen_is_not_certainty():
    accuracy = shotgap.evaluate(clusters([10] * 3, noise=0.01), episodes=20).results[0].accuracy
    assert (accuracy.mean, accuracy.low) == (1, pytest.approx(0.9))


def test_groups_remove_the_flattery_of_near_duplicates():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(30, 64)).repeat(6, axis=0) + rng.normal(0, 0.02, (180, 64))  # labels carry no signal
    options = {"labels": np.arange(180) // 60, "shot": 20, "episodes": 50, "learner": "rr"}
    leaky, unasked, grouped = (
        shotgap.evaluate(features, separate_copies=True, **options),
        shotgap.evaluate(features, **options),
        shotgap.evaluate(features, groups=np.arange(180) // 6, **options),
    )
    assert leaky.results[0].accuracy.mean > 0.8
    assert "inflates the scores" in leaky.warnings[0]
    assert "180 images are copies or near-duplicates of 30 photos" in unasked.warnings[0]
    for honest in (unasked, grouped):
        assert honest.results[0].accuracy.low < 1 / 3 < honest.results[0].accuracy.high
    assert not grouped.warnings


def test_compare_pairs_the_episodes_and_names_the_cause(tmp_path):
    data = with_nuisance(40, 25)
    run = shotgap.train(data, out=tmp_path / "run", steps=10, epochs=1)
    result = shotgap.compare(data, encoder=["features", run, run], split="test", way=5, shot=1, episodes=200)
    gain, _, twins = result.differences
    assert gain.accuracy.mean == pytest.approx(result.results[1].accuracy.mean - result.results[0].accuracy.mean)
    assert gain.accuracy.mean == pytest.approx(-gain.floor.mean - gain.recoverable.mean)
    assert gain.winner == gain.encoder
    assert (twins.accuracy.low, twins.accuracy.high, twins.winner) == (0, 0, None)
    assert "through a lower floor" in " ".join(str(result).split())
