"""The score that chooses among checkpoints: few-shot accuracy on held-out classes or images."""

from dataclasses import replace

import numpy as np
from torch import nn

from shotgap._utils.messages import require
from shotgap._utils.options.episodes import EpisodeOptions
from shotgap.data.dataset import rows_by
from shotgap.encoders.batches import outputs_of
from shotgap.learners.base import Learner, unit_length
from shotgap.metrics.folds import groups_per_class
from shotgap.research.analysis.cells import ERROR
from shotgap.research.analysis.engine import Job, run_episodes
from shotgap.research.analysis.episode_classifiers import LearnerAtShot
from shotgap.research.episodes.plan import make_plan
from shotgap.research.episodes.sampler import Sampler
from shotgap.research.training.examples import Examples
from shotgap.research.training.holdout import Holdout
from shotgap.research.training.recipe import Recipe


class Validation:
    """Every candidate meets the same episodes."""

    def __init__(self, holdout: Holdout, recipe: Recipe, learner: Learner, seed: int) -> None:
        data, rng = holdout.data, np.random.default_rng(seed)
        # With held-out images, the shots come from the training images, as they will in `fit`.
        parts = ["val"] if holdout.by_class else ["val", "train"]
        rows = np.sort(
            np.concatenate(
                [
                    rng.permutation(rows[holdout.part(part)[rows]])[: recipe.validation_images]
                    for part in parts
                    for rows in rows_by(data.targets)
                ]
            )
        )
        sample = data.select(rows)
        usable = groups_per_class(sample.targets, sample.group_ids) >= 2
        require(
            usable.sum() >= 2, "Too few images to hold any out: two classes need two images each, in different groups."
        )
        self.rows = rows[usable[sample.targets]]
        sample = data.select(self.rows)
        way = min(recipe.validation_way, len(sample.classes))
        plan = make_plan(sample, EpisodeOptions(way=way, episodes=recipe.validation_episodes, reuse=1, seed=seed))
        if not holdout.by_class:
            draws = plan.episodes if plan.uses_every_class else 1
            plan = replace(plan, folds=(sample.splits != "val").astype(np.int64), query_folds=(0,), draws=draws)
        self.sampler, self.centres = Sampler(plan), recipe.centre
        self.job = Job({"own": learner}, {LearnerAtShot("own", shot): plan.draws for shot in plan.shots})

    def accuracy(self, body: nn.Module, examples: Examples) -> float:
        """The mean of 1-shot and 5-shot accuracy; NaN if the features are not finite."""
        features = outputs_of(body, examples.inputs, self.rows)
        if self.centres:
            features = unit_length(features) - examples.centre_under(body)
        if not features.isfinite().all():
            return float("nan")
        scores = run_episodes(unit_length(features), self.sampler, self.job)
        return 1 - float(np.mean([np.nanmean(rates[:, ERROR], dtype=np.float64) for rates in scores.episodes.values()]))
