import numpy as np
import pytest
import torch
from samples import clusters, with_nuisance
from sklearn.covariance import ShrunkCovariance
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import recall_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.preprocessing import normalize
from sklearn.utils.class_weight import compute_sample_weight

import shotgap
from shotgap.learners.base import Support, unit_length
from shotgap.learners.out_of_fold import answer_out_of_fold, answerer_of, take
from shotgap.learners.registry import LEARNERS, find_learner
from shotgap.learners.span import _substituted

FIXED = ["pn", "rr", "lr", "lda"]
SHAPES = {
    "wide": ([90, 120, 100], 280),
    "large dual": ([20] * 3, 70),
    "dual": ([1, 3, 5], 24),
    "primal": ([6, 40, 15, 9], 8),
    "many classes": ([2, 3] * 20, 12),
}


def task(sizes, width, dtype=torch.float64, seed=0):
    features, labels = clusters(sizes, width, seed=seed)
    features, targets = normalize(features.astype(np.float64)), np.unique(labels, return_inverse=True)[1]
    return (
        features,
        targets,
        Support.balanced(torch.tensor(features, dtype=dtype)[None], torch.tensor(targets)[None], len(sizes)),
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_ridge_equals_scikit_learn(shape):
    features, targets, support = task(*SHAPES[shape])
    reference = Ridge(alpha=1, fit_intercept=False).fit(
        features, np.eye(support.way)[targets], compute_sample_weight("balanced", targets)
    )
    np.testing.assert_allclose(LEARNERS["rr"](support).weight[0], reference.coef_, atol=1e-9)


@pytest.mark.parametrize("c", [1, 100])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-4), (torch.float32, 5e-3)])
@pytest.mark.parametrize("shape", SHAPES)
def test_logistic_equals_scikit_learn(shape, dtype, tolerance, c):
    features, targets, support = task(*SHAPES[shape], dtype)
    reference = (
        LogisticRegression(C=c, fit_intercept=False, class_weight="balanced", tol=1e-12, solver="newton-cg")
        .fit(features, targets)
        .coef_
    )
    np.testing.assert_allclose(
        find_learner(f"lr@{c}")(support).weight[0], reference, atol=tolerance * np.abs(reference).max()
    )


def test_two_class_logistic_equals_scikit_learn_at_twice_c():
    features, targets, support = task([4, 9], 6)
    reference = LogisticRegression(C=2, fit_intercept=False, class_weight="balanced", tol=1e-12).fit(features, targets)
    weight = LEARNERS["lr"](support).weight[0]
    np.testing.assert_allclose(weight[1] - weight[0], reference.coef_[0], atol=1e-5)


@pytest.mark.parametrize(("sizes", "width"), [([4] * 3, 24), ([20] * 3, 6)])
def test_lda_equals_the_textbook_rule_on_scikit_learns_covariance(sizes, width):
    features, targets, support = task(sizes, width)
    means = np.stack([features[targets == target].mean(axis=0) for target in range(3)])
    precision = ShrunkCovariance(shrinkage=0.5).fit(features - means[targets]).precision_
    expected = features @ precision @ means.T - np.diag(means @ precision @ means.T) / 2
    logits = LEARNERS["lda"](support).logits(support.features)[0].numpy()
    np.testing.assert_allclose(logits - logits[:, :1], expected - expected[:, :1], atol=1e-7)


def test_the_solve_for_apples_gpus_solves():
    rows = torch.randn(2, 9, 5, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    matrix, right = rows.mT @ rows, rows[:, :3].mT
    torch.testing.assert_close(matrix @ _substituted(torch.linalg.cholesky(matrix), right), right)


def test_prototypes_pick_the_nearest_mean_by_cosine():
    features, targets, support = task([2, 7, 4], 10)
    means = normalize([features[targets == target].mean(axis=0) for target in range(3)])
    np.testing.assert_allclose(LEARNERS["pn"](support).weight[0], means, atol=1e-12)


@pytest.mark.parametrize("name", FIXED)
def test_a_rare_class_is_recalled_about_as_well_as_a_common_one(name):
    targets = np.arange(4000) // 2000
    features = normalize(
        np.random.default_rng(0).normal(size=(4000, 4)) + np.c_[2 * targets - 1, np.full((4000, 3), 0.5)]
    )
    known = np.r_[:40, 2000:3600]
    support = Support.balanced(torch.tensor(features[known])[None], torch.tensor(targets[known])[None], 2)
    predicted = LEARNERS[name](support).predict(torch.tensor(features)[None])[0].numpy()
    rare, common = recall_score(targets, predicted, average=None)
    assert min(rare, common) > 0.75
    unweighted = RidgeClassifier().fit(features[known], targets[known]).predict(features)
    assert recall_score(targets, unweighted, average=None)[0] < 0.5  # so the weights are what does it


@pytest.mark.slow
@pytest.mark.parametrize("width", [3, 9])
@pytest.mark.parametrize("name", FIXED)
def test_gradients(name, width):
    features = torch.randn(
        2, 6, width, dtype=torch.float64, generator=torch.Generator().manual_seed(0), requires_grad=True
    )
    labels = torch.tensor([[0, 0, 0, 1, 2, 2], [0, 1, 1, 2, 2, 2]])

    def fitted(features):
        classifier = LEARNERS[name](Support.balanced(unit_length(features), labels, 3))
        return torch.cat([classifier.weight.flatten(), classifier.bias.flatten()])

    assert torch.autograd.gradcheck(fitted, features, atol=1e-5)


@pytest.mark.parametrize("name", LEARNERS)
def test_a_classifier_depends_on_neither_batch_mates_nor_padding(name):
    supports = [task([4, 4, 4], 20, torch.float32, seed)[2] for seed in range(4)]
    features = torch.cat([torch.cat([one.features for one in supports]), torch.ones(4, 3, 20)], dim=1)
    labels = torch.cat([torch.cat([one.labels for one in supports]), torch.zeros(4, 3, dtype=torch.long)], dim=1)
    together = LEARNERS[name](Support.balanced(features, labels, 3, (torch.arange(15) < 12).expand(4, -1)))
    for index, support in enumerate(supports):
        torch.testing.assert_close(together.weight[index], LEARNERS[name](support).weight[0], atol=1e-3, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize("value", [0.0, 0.5])
def test_collapsed_features_give_finite_classifiers(name, value):
    classifier = LEARNERS[name](Support.balanced(torch.full((1, 6, 4), value), torch.tensor([[0, 0, 1, 1, 2, 2]]), 3))
    assert classifier.weight.isfinite().all()
    assert classifier.bias.isfinite().all()


def test_auto_keeps_up_with_the_best_fixed_learner():
    for data in (with_nuisance(10, 30), clusters([30] * 10, 64, noise=3)):
        results = shotgap.evaluate(data, learner=[*FIXED, "auto"], way=5, shot=10, episodes=100).results
        assert results[-1].accuracy.mean > max(result.accuracy.mean for result in results[:-1]) - 0.02


@pytest.mark.parametrize("method", ["oslo", "soft-kmeans"])
@pytest.mark.parametrize("learner", ["pn", "rr"])
def test_the_unlabelled_batch_helps_and_is_marked(method, learner):
    data, options = (
        clusters([80] * 10, noise=1.0),
        {"way": 5, "shot": 1, "episodes": 100, "dirichlet": 2.0, "learner": learner},
    )
    plain, refined = (
        shotgap.evaluate(data, **options),
        shotgap.evaluate(data, transductive=True, method=method, **options),
    )
    assert refined.results[0].accuracy.mean > plain.results[0].accuracy.mean + 0.03
    assert refined.to_dict()["settings"]["transductive"]
    assert "TRANSDUCTIVE" in str(refined)
    assert "TRANSDUCTIVE" not in str(plain)


def test_cross_validation_equals_scikit_learns():
    tasks = [task([5, 9, 7], 6, seed=seed) for seed in range(2)]
    features, labels = (torch.cat([getattr(one[2], name) for one in tasks]) for name in ("features", "labels"))
    folds = torch.stack([torch.arange(21) % 3, torch.arange(21) // 2 % 4])  # of unequal number and size

    def on_the_first_two_features(fold):
        own = features[..., :2]
        support = Support.balanced(take(own, fold.fitted_rows), take(labels, fold.fitted_rows), 3, fold.is_fitted)
        return LEARNERS["rr"](support).logits(take(own, fold.held_out_rows))

    candidates = [answerer_of(LEARNERS["rr"]), on_the_first_two_features]
    held_out = answer_out_of_fold(candidates, Support.balanced(features, labels, 3), folds)
    assert held_out.is_scored.all()
    reference = RidgeClassifier(fit_intercept=False, class_weight="balanced")
    for candidate, width in enumerate((6, 2)):
        for episode, (rows, targets, _) in enumerate(tasks):
            expected = cross_val_predict(
                reference,
                rows[:, :width],
                targets,
                cv=PredefinedSplit(folds[episode].numpy()),
                method="decision_function",
            )
            # scikit-learn's targets are -1 and 1, and ours 0 and 1.
            ours = held_out.answers[candidate, episode].numpy()
            np.testing.assert_allclose(2 * (ours - ours[:, :1]), expected - expected[:, :1], atol=1e-9)


def test_a_row_is_not_scored_where_its_class_has_no_other():
    support = task([1, 4, 4], 6)[2]
    held_out = answer_out_of_fold([answerer_of(LEARNERS["pn"])], support, torch.arange(9)[None] % 3)
    assert held_out.is_scored[0].tolist() == [False] + [True] * 8
