"""RR: ridge regression onto one-hot labels (Bertinetto et al., 2019)."""

from shotgap.learners.base import Linear, Support
from shotgap.learners.span import Span


def ridge(support: Support, gamma: float = 1.0) -> Linear:
    """W = Y^T X (X^T X + gamma I)^-1, with each row of X and Y scaled by the root of its weight."""
    root = support.weights.sqrt()
    span = Span(support.features, root)
    targets = support.one_hot() * root[:, None] if span.is_dual else support.class_sums()
    return Linear.without_bias(span.weight(span.divide(targets, gamma)))
