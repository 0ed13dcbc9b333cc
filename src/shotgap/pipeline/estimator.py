"""The learners as a scikit-learn classifier over features."""

from typing import Any, Self

import numpy as np
import torch
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import normalize
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from shotgap._utils.messages import require
from shotgap.data.dataset import Array, Dataset
from shotgap.encoders.feature_set import OUTPUT_KEY, FeatureSet
from shotgap.learners.base import Learner
from shotgap.pipeline.cross_validation import CrossValidation
from shotgap.pipeline.search_space import SearchSpace


class FewShotClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A linear classifier for a few examples per class. Rows are scaled to unit length, and classes weigh the same.

    After `fit` it has `classes_`, `coef_` and `intercept_` (one row per class, calibration included),
    `learner_` (what "auto" weighs most) and `calibrated_`.

    Args:
        learner: auto, pn, rr, lr, lda, or a function of your own.
        random_state: Seed of the folds that calibrate it, or a NumPy `RandomState` to draw one from.

    Example:
        >>> embedded = shotgap.embed("photos")
        >>> classifier = shotgap.FewShotClassifier().fit(embedded.features, embedded.labels)
        >>> classifier.classes_.tolist()
        ['bolt', 'nut', 'washer']
    """

    def __init__(self, learner: str | Learner = "auto", random_state: int | np.random.RandomState | None = 0) -> None:
        self.learner = learner
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, targets = np.unique(y, return_inverse=True)
        require(
            len(self.classes_) > 1, f"A classifier needs two classes, and y has only one class: {self.classes_[0]!r}."
        )
        data = Dataset.of(X, "features", [f"{target:09}" for target in targets])  # padded, to sort as numbers
        features = FeatureSet({OUTPUT_KEY: torch.from_numpy(normalize(X))})
        cv = CrossValidation(data, features, SearchSpace(learner=self.learner), self._seed())
        linear = cv.refit().linear
        self.coef_, self.intercept_ = linear.weight[0].numpy(), linear.bias[0].numpy()
        self.learner_, self.calibrated_ = cv.main_learner, cv.is_calibrated
        return self

    def _seed(self) -> int:
        if self.random_state is None:  # which leaves NumPy's own generator alone
            return 0
        if isinstance(self.random_state, int | np.integer):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def predict_proba(self, X: Any) -> Array:
        check_is_fitted(self)
        features = normalize(validate_data(self, X, dtype=np.float64, reset=False))
        return np.asarray(softmax(features @ self.coef_.T + self.intercept_, axis=1))

    def predict(self, X: Any) -> Array:
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])
