"""The steps before any measuring: choose the rows, check the plan, and only then embed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from shotgap._utils.messages import InputError, command, count, note, option, require, warn
from shotgap._utils.options.checked import Options
from shotgap.data import leakage
from shotgap.data.dataset import Array, Dataset
from shotgap.data.load import without_small_classes
from shotgap.data.near_duplicates.groups import group_near_duplicates
from shotgap.encoders.choose import EncoderChoice, choose_encoder
from shotgap.encoders.embed import embed
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.probe import use_intermediate_layers
from shotgap.metrics.folds import effective_shots
from shotgap.report.result import DataSummary
from shotgap.research.analysis.episode_classifiers import LearnerAtShot
from shotgap.research.analysis.measurement import LEAST_FLOOR_SHOTS
from shotgap.research.episodes.plan import Plan, make_plan
from shotgap.research.report.settings import Settings


@dataclass(frozen=True)
class Prepared:
    """The same rows under each encoder."""

    encoders: Sequence[Encoder]
    embedded: list[Dataset]
    plan: Plan
    summary: DataSummary
    leaks: leakage.Leakage
    options: Options

    @property
    def data(self) -> Dataset:
        return self.embedded[0]

    def features(self, index: int = 0) -> Tensor:
        return torch.from_numpy(self.embedded[index].matrix).to(self.options.device)

    def draws(self, learners: Iterable[str]) -> dict[LearnerAtShot, int]:
        """Every learner at every shot, on all the episodes."""
        return {LearnerAtShot(name, shot): self.plan.draws for name in learners for shot in self.plan.shots}

    def settings(self, method: str | None = None) -> Settings:
        return settings_of(self.plan, self.data, self.leaks, self.options, method)


def settings_of(
    plan: Plan | None, data: Dataset, leaks: leakage.Leakage, options: Options, method: str | None = None
) -> Settings:
    """Without a plan, no episode was drawn."""
    return Settings(
        seed=plan.seed if plan else options.seed,
        query=plan.most_queries if plan else 0,
        mean_queries=plan.mean_queries if plan else 0.0,
        protocol=options.episodes.protocol,
        episodes_per_task=plan.draws if plan else 0,
        transductive=method is not None,
        method=method,
        dirichlet=(plan or options.episodes).dirichlet,
        distractors=(plan or options.episodes).distractors,
        **vars(leaks),
        preprocessing=data.encoder.get("preprocessing"),
        way_range=plan.way_range if plan else None,
        shot_range=plan.shot_range if plan else None,
    )


def prepare(
    data: Dataset,
    choices: Sequence[EncoderChoice],
    options: Options,
    *,
    for_fit: bool = False,
    with_floor: bool = True,
) -> Prepared:
    """`for_fit` also caches the pooled features that a later `fit` would otherwise embed every image again for."""
    require(
        not data.is_fixed_episode,
        "This is one fixed episode, and drawing others from it would mix its shots and queries. "
        f"To score it as it is, give it to {command('evaluate')}.",
    )
    encoders = [choose_encoder(choice, data, options.images, options.seed) for choice in choices]
    histories, from_class_split = [encoder.history for encoder in encoders], data.has_class_split

    def plan_for(rows: Dataset) -> Plan:
        return make_plan(rows, options.episodes, from_class_split=from_class_split, with_floor=with_floor)

    def reach(rows: Dataset) -> tuple[int, bool]:
        """The most shots that these rows allow, and whether they give a floor."""
        try:
            plan = plan_for(without_small_classes(rows, options.reading.min_images)) if len(rows) else None
        except InputError:
            plan = None
        return (max(plan.shots), effective_shots(plan.floor_shots) >= LEAST_FLOOR_SHOTS) if plan else (0, False)

    def is_enough(untouched: Dataset, with_validation: Dataset) -> bool:
        return reach(untouched) >= max(reach(with_validation), (1, False))

    split = leakage.part_for_episodes(data, options.selection.split)
    data = leakage.select_part(data, split, histories)
    data, leaks = leakage.select_scorable(data, histories, options.selection, is_enough)
    data = without_small_classes(data, options.reading.min_images)  # again, now that images have gone
    for encoder in encoders:
        warn_of_encoder(encoder, data, options)
    plan_for(data)  # refuses before the long work

    data, embedded = embedded_alike(data, encoders, options, for_fit)
    plan = plan_for(data)
    if options.episodes.query and plan.dirichlet is None and plan.mean_queries < options.episodes.query:
        _warn_of_fewer_queries(plan, options.episodes.query)
    return Prepared(encoders, embedded, plan, DataSummary.of(data, split), leaks, options)


def warn_of_encoder(encoder: Encoder, data: Dataset, options: Options) -> None:
    if encoder.has_random_weights:
        warn(f"{encoder.name} has random weights. Train it first; if a RUN has this name, write ./{encoder.name}.")
    if not options.selection.include_learned:
        leakage.warn_of_familiar_classes(data, encoder.history, encoder.name)


def embedded_alike(
    data: Dataset, encoders: Sequence[Encoder], options: Options, for_fit: bool = False
) -> tuple[Dataset, list[Dataset]]:
    """The rows that can be read, with near-duplicates grouped; and the same rows under each encoder."""
    embedded = []
    for encoder in encoders:
        if for_fit:
            use_intermediate_layers(encoder, data)
        embedded.append(embed(data, encoder, options.device, options.reading.skip_bad))
        data = data.select(np.isin(data.digests, embedded[-1].digests))
    data = replace(data, groups=group_near_duplicates(embedded[0], options.reading).groups)
    return data, [replace(one, groups=data.groups) for one in embedded]


def base_mean(data: Dataset, scored: Prepared) -> Array | None:
    """The mean features of the training classes, under the data's class split or else the run's. None may be scored."""
    (encoder,), options = scored.encoders, scored.options
    if data.has_class_split:
        is_base = data.splits == "train"
    else:
        is_base = np.isin(data.labels, encoder.history.classes_in("train"))
    base = data.select(is_base & ~np.isin(data.labels, scored.data.classes))
    if not len(base):
        note("There are no base classes here, so each episode is centred on the mean of its own shots.")
        return None
    note(f"Centring on the mean of {count(len(base), 'image')} of {count(len(base.classes), 'base class')}.")
    features = embed(base, encoder, options.device, options.reading.skip_bad).matrix
    return np.asarray(features.mean(axis=0, dtype=np.float64), dtype=np.float32)


def _warn_of_fewer_queries(plan: Plan, asked: int) -> None:
    cause = "a class has no more images beside its shots"
    if plan.queries_from_folds:
        cause = "they come from one fold of it, so that the floor and the groups stay honest"
    warn(f"An episode has {plan.mean_queries:.3g} queries of a class, and not {option('query', asked)}: {cause}.")
