import pytest
import torch
from hypothesis import given, strategies as st
from samples import clusters

import shotgap
from shotgap.learners.base import Linear, Support, unit_length
from shotgap.learners.registry import LEARNERS
from shotgap.research.analysis.bound import THEOREM_TERMS, Side, terms_of
from shotgap.research.analysis.divergence import Sample, gaps, held_out_delta, search
from shotgap.research.analysis.transport import find_transport

PAIRS = 6


def sample(points, way):
    pairs, count, _ = points.shape
    return Sample(
        points,
        (torch.arange(count) % way).expand(pairs, -1),
        torch.full((pairs, count), 1 / count, dtype=torch.float64),
    )


def side(learner, way, width, kind):
    def draw(each):
        points = centres.repeat(1, each, 1) + torch.randn(PAIRS, each * way, width, dtype=torch.float64)
        spoiled = {
            "generic": points,
            "ties": points.sign(),
            "collapsed": points * 0 + 1,
            "zero": points * 0,
            "rank one": points[..., :1].expand_as(points),
        }
        return sample(unit_length(spoiled[kind]), way)

    centres = torch.randn(PAIRS, way, width, dtype=torch.float64)
    few, many = draw(1), draw(8)
    fitted = (LEARNERS[learner](Support.balanced(one.points, one.labels, way)) for one in (few, many))
    return Side(*fitted, draw(5), many)


KINDS = st.sampled_from(["generic", "ties", "collapsed", "zero", "rank one"])


@pytest.mark.slow
@given(
    st.sampled_from(["pn", "rr", "lr", "lda"]), st.integers(2, 6), st.integers(1, 12), KINDS, KINDS, st.integers(0, 999)
)
def test_the_inequalities_hold_for_every_pair(learner, way, width, novel_kind, base_kind, seed):
    torch.manual_seed(seed)
    t = terms_of(side(learner, way, width, novel_kind), side(learner, way, width, base_kind))
    assert all(term.isfinite().all() for term in t.values())
    slack = t["delta_transported"] + t["rho"] + 1e-12
    assert (t["novel_error"] <= t["novel_floor"] + t["novel_discrepancy"] + 1e-12).all()  # 7
    assert (t["novel_floor"] <= t["base_floor"] + t["lambda"] + slack).all()  # 10
    assert (t["novel_discrepancy"] <= t["base_discrepancy"] + t["transfer_discrepancy"] + slack).all()  # 11
    assert (t["novel_error"] <= sum(t[name] for name in THEOREM_TERMS) + 1e-12).all()  # 12


@pytest.mark.parametrize(("way", "width"), [(2, 3), (5, 4), (5, 6), (5, 64)])
def test_lambda_turns_one_classifier_into_the_other_and_inverts(way, width):
    torch.manual_seed(0)
    novel, base = (Linear(torch.randn(PAIRS, way, width).double(), torch.randn(PAIRS, way).double()) for _ in range(2))
    transport = find_transport(novel, base, *torch.randn(2, PAIRS, 1, width).double())
    points = torch.randn(PAIRS, 200, width).double()
    moved, wanted = (
        logits - logits.mean(dim=2, keepdim=True) for logits in (novel.logits(transport(points)), base.logits(points))
    )
    torch.testing.assert_close(
        unit_length(moved.flatten(1)), unit_length(wanted.flatten(1))
    )  # equal up to a positive scale
    torch.testing.assert_close(transport.inverse()(transport(points)), points)


@pytest.mark.parametrize("learner", ["pn", "rr", "lr", "lda"])
def test_rho_is_zero_on_generic_features(learner):
    torch.manual_seed(0)
    assert not terms_of(side(learner, 5, 16, "generic"), side(learner, 5, 16, "generic"))["rho"].any()


@pytest.mark.parametrize(("distance", "expected"), [(0, 0), (5, 1)])
def test_held_out_delta(distance, expected):
    torch.manual_seed(0)
    p_fit, q_fit, p, q = (sample(torch.randn(40, 30, 64).double() + shift, 5) for shift in (0, distance, 0, distance))
    assert held_out_delta(p_fit, q_fit, p, q, 5).mean() == pytest.approx(expected, abs=0.05)
    assert gaps(search(p, q, 5), p, q).abs().max(dim=0).values.mean() > 0.99  # fewer points than dimensions


def test_bound_reports_the_error_that_evaluate_does():
    novel, base, options = clusters([20] * 10), clusters([9, 30] * 6, seed=1), {"way": 3, "shot": 1, "episodes": 40}
    (result,) = shotgap.bound(novel, base=base, **options).results
    assert result.error == shotgap.evaluate(novel, **options).results[0].error
    assert result.terms["novel_error"] == pytest.approx(result.error.mean, abs=1e-6)
    # The base terms are those that `diagnose` measures on the base classes, in the episodes of the next seed.
    (on_base,) = shotgap.diagnose(base, seed=1, **options).results
    assert result.terms["base_floor"] == pytest.approx(on_base.floor.mean, abs=1e-6)
    assert result.terms["base_discrepancy"] == pytest.approx(on_base.discrepancy.mean, abs=1e-6)
    equation_12 = "base_floor base_discrepancy transfer_discrepancy lambda0 delta delta_transported rho"
    assert result.bound == pytest.approx(sum(result.terms[name] for name in equation_12.split()))
    assert result.vacuous
