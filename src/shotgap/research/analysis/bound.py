"""Every term of Proposition 1, Lemmas 1 and 2 and Theorem 1, on pairs of a novel task and a base task."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from shotgap._utils.messages import progress
from shotgap.data.dataset import Array
from shotgap.learners.base import Learner, Linear, unit_length
from shotgap.learners.discriminant import discriminant
from shotgap.metrics.intervals import Estimate
from shotgap.research.analysis.divergence import Sample, gaps, held_out_delta, pooled, search
from shotgap.research.analysis.engine import Job
from shotgap.research.analysis.episode_classifiers import EpisodeClassifiers, LearnerAtShot
from shotgap.research.analysis.measurement import Measurement
from shotgap.research.analysis.transport import find_transport
from shotgap.research.episodes.plan import Plan
from shotgap.research.episodes.sampler import Sampler
from shotgap.research.episodes.shuffle import NO_ROW

THEOREM_TERMS = (
    "base_floor",
    "base_discrepancy",
    "transfer_discrepancy",
    "lambda0",
    "delta",
    "delta_transported",
    "rho",
)

_SEARCH_SHOTS = 20  # of each class, for the held-out search
_CELLS = 1 << 21


@dataclass(frozen=True)
class Side:
    """The novel or the base half of a batch of pairs."""

    few_shot: Linear  # h
    full_data: Linear  # h*
    queries: Sample
    others: Sample  # points outside the queries' fold


@dataclass(frozen=True)
class BoundResult:
    encoder: str
    learner: str
    way: int
    shot: int
    episodes: int
    error: Estimate
    terms: dict[str, float]
    inequalities: dict[str, dict[str, float]]  # the left and right side of each
    bound: float
    vacuous: bool


def terms_of(novel: Side, base: Side) -> dict[str, Tensor]:
    """Each term, for each pair."""
    p, b, way = novel.queries, base.queries, novel.full_data.weight.shape[1]
    h, full_data = novel.few_shot, novel.full_data
    transport = find_transport(
        full_data, base.full_data, *(side.others.mass[:, None] @ side.others.points for side in (novel, base))
    )
    t_b = replace(b, points=transport(b.points))

    joint = discriminant(pooled(p, t_b, torch.cat([p.labels, b.labels], dim=1), way))
    combined = torch.stack([p.error(g) + t_b.error(g) for g in (full_data, joint)])
    joint_wins = combined[1] < combined[0]
    minimiser = Linear(
        torch.where(joint_wins[:, None, None], joint.weight, full_data.weight),
        torch.where(joint_wins[:, None], joint.bias, full_data.bias),
    )
    used_in_proof = [(h, full_data), (full_data, minimiser)]
    plain, transported = (gaps([*search(p, q, way), *used_in_proof], p, q).abs() for q in (b, t_b))
    t_others = replace(base.others, points=transport(base.others.points))
    return {
        "novel_error": p.error(h),
        "novel_floor": p.error(full_data),
        "novel_discrepancy": p.disagreement(h, full_data),
        "base_floor": b.error(base.full_data),
        "base_discrepancy": b.disagreement(base.few_shot, base.full_data),
        "transfer_discrepancy": b.share(h.predict(t_b.points) != base.few_shot.predict(b.points)),
        "lambda": combined.min(dim=0).values,
        "lambda0": p.error(full_data) + b.error(base.full_data),
        "delta": plain.max(dim=0).values,
        "delta_transported": transported.max(dim=0).values,
        "delta_held_out": held_out_delta(novel.others, base.others, p, b, way),
        "delta_transported_held_out": held_out_delta(novel.others, t_others, p, t_b, way),
        "h_divergence": 2 * plain[0],
        "rho": b.share(full_data.predict(t_b.points) != base.full_data.predict(b.points)),
    }


def inequalities(terms: dict[str, float]) -> dict[str, dict[str, float]]:
    def sides(left: str, *right: str) -> dict[str, float]:
        return {"left": terms[left], "right": sum(terms[name] for name in right)}

    return {
        "proposition_1": sides("novel_error", "novel_floor", "novel_discrepancy"),  # eq. 7
        "lemma_1": sides("novel_floor", "base_floor", "lambda", "delta_transported", "rho"),  # eq. 10
        "lemma_2": sides(
            "novel_discrepancy", "base_discrepancy", "transfer_discrepancy", "delta_transported", "rho"
        ),  # eq. 11
        "theorem_1": sides("novel_error", *THEOREM_TERMS),  # eq. 12
    }


@torch.no_grad()
def terms_by_episode(
    novel: tuple[Tensor, Plan], base: tuple[Tensor, Plan], learner: Learner, contender: LearnerAtShot
) -> dict[str, Array]:
    plan = novel[1]
    step = max(1, _CELLS // (plan.way * max(plan.way, novel[0].shape[1]) * (plan.query + _SEARCH_SHOTS)))
    batches = []
    with progress("Bound", plan.episodes) as advance:
        for sides in zip(*(_sides(*half, learner, contender, step) for half in (novel, base)), strict=True):
            batches.append(terms_of(*sides))
            advance(len(sides[0].queries.labels))
    return {name: torch.cat([terms[name] for terms in batches]).numpy() for name in batches[0]}


def measure_bound(
    novel: tuple[Tensor, Plan], base: tuple[Tensor, Plan], learner: Learner, contender: LearnerAtShot, encoder: str
) -> BoundResult:
    plan = novel[1]
    totals = {name: float(values.mean()) for name, values in terms_by_episode(novel, base, learner, contender).items()}
    error = (
        Measurement(*novel, Job({contender.learner: learner}, {contender: plan.draws}), encoder).score(contender).error
    )
    checked = inequalities(totals)
    bound = checked["theorem_1"]["right"]
    return BoundResult(
        encoder,
        contender.learner,
        plan.way,
        contender.shot,
        plan.episodes,
        error,
        totals,
        checked,
        bound,
        bound >= 1 - 1 / plan.way,
    )


def _sides(features: Tensor, plan: Plan, learner: Learner, contender: LearnerAtShot, step: int) -> Iterator[Side]:
    sampler = Sampler(plan)
    classifiers = EpisodeClassifiers(unit_length(features), sampler, {contender.learner: learner})

    def sample(rows: Array, class_weights: Array) -> Sample:
        present = rows != NO_ROW
        each = class_weights[..., None] / np.maximum(present.sum(axis=2, keepdims=True), 1)
        mass = np.where(present, each, 0).reshape(len(rows), -1)
        labels = torch.arange(plan.way).repeat_interleave(rows.shape[2]).expand(len(rows), -1)
        points = classifiers.gather(rows.reshape(len(rows), -1)).cpu().double()
        return Sample(points, labels, torch.from_numpy(mass / mass.sum(axis=1, keepdims=True)))

    for episodes in sampler.batches(max(contender.shot, _SEARCH_SHOTS), step):
        fitted = classifiers.few_shot(contender, episodes), classifiers.full_data(contender.learner, episodes.tasks)
        few_shot, full_data = (Linear(one.weight.cpu().double(), one.bias.cpu().double()) for one in fitted)
        weights = sampler.class_weights[sampler.classes[episodes.tasks]]
        yield Side(
            few_shot,
            full_data,
            sample(episodes.queries, weights),
            sample(episodes.support[..., :_SEARCH_SHOTS], np.ones_like(weights)),
        )
