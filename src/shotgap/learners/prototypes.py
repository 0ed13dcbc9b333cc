"""PN: the nearest class mean by cosine (Snell et al., 2017)."""

from shotgap.learners.base import Linear, Support, unit_length


def prototypes(support: Support) -> Linear:
    return Linear.without_bias(unit_length(support.class_sums()))
