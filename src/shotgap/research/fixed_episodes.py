"""`evaluate`'s episodes from a file, and to one."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from shotgap._utils.messages import option, require
from shotgap._utils.options.checked import Options
from shotgap._utils.options.episodes import EpisodeOptions, as_range
from shotgap._utils.storage.documents import Json
from shotgap._utils.storage.outputs import check_output, keep_receipt
from shotgap.data import leakage
from shotgap.data.dataset import Array, Dataset
from shotgap.data.load import as_paths
from shotgap.encoders.choose import EncoderChoice, choose_encoder
from shotgap.report.result import DataSummary
from shotgap.research.analysis.jackknife import Jackknife
from shotgap.research.episodes.file import ROLES, Drawn, EpisodeFile, NamedEpisode, write_episodes
from shotgap.research.episodes.listing import Listing, drawn_episodes, listing_of
from shotgap.research.episodes.names import short_names
from shotgap.research.episodes.replay import ListedPlan, Replay, listed_plan
from shotgap.research.episodes.sampler import Sampler
from shotgap.research.prepare import Prepared, embedded_alike, warn_of_encoder

_DRAWING = ("way", "query", "episodes", "reuse", "dirichlet", "distractors")
_DECIMALS = 7  # all that float32 holds of a rate


def check_none_drawn(options: Options, cause: str) -> None:
    asked = options.episodes
    given = [option(name) for name in _DRAWING if getattr(asked, name) != getattr(EpisodeOptions, name)]
    if as_range(asked.shot):
        given.append(option("shot", asked.shot))
    require(not given, f"{cause}, so none are drawn. Leave out {' and '.join(given)}.")


def check_can_save(path: Path, inputs: Sequence[Any], overwrite: bool) -> None:
    require(path.suffix.lower() == ".json", f"{option('save_episodes', path)} must end in .json.")
    is_input = any(file.resolve() == path.resolve() for given in inputs for file in as_paths(given) or ())
    require(not is_input, f"{option('save_episodes')} would replace {path}, which is being read. Choose another name.")
    check_output(path, overwrite, "save_episodes")


def own_episode(data: Dataset) -> EpisodeFile:
    """Of data that is one fixed episode."""
    names = np.array(short_names(data))
    episode = NamedEpisode(support=names[data.splits == "train"].tolist(), query=names[data.splits == "test"].tolist())
    return EpisodeFile(origin="the data's list", episodes=[episode])


def prepare_listed(
    data: Dataset, file: EpisodeFile, choice: EncoderChoice, options: Options
) -> tuple[Prepared, Sampler]:
    """As `prepare`. An image that it would leave out is refused here, since that would change an episode."""
    encoder = choose_encoder(choice, data, options.images, options.seed)
    histories, listing = [encoder.history], listing_of(file, data, options.episodes.shots)
    named = data.paths[listing.named_rows]

    asked = options.selection.split
    split = _part_of(listing) if asked is None else leakage.part_for_episodes(data, asked)
    data = leakage.select_part(data, split, histories)
    listing = listing.within(data, f"outside the {split} part", f"Leave out {option('split')}")
    # Drawn episodes stand for all that they were drawn from. Of any others, only their own images are known.
    data = data.select(np.isin(data.labels, list(listing.drawn.class_weights)) if listing.drawn else listing.named_rows)
    data, leaks = leakage.select_scorable(
        data, histories, options.selection, lambda untouched, _: bool(np.isin(named, untouched.paths).all())
    )
    insist = f"A score would be too good; insist with {option('include_learned', True)}"
    listing = listing.within(data, "that the encoder learned from", insist)
    warn_of_encoder(encoder, data, options)

    data, embedded = embedded_alike(data, [encoder], options)
    listing = listing.within(data, "that cannot be read", "Replace each, since an episode is scored whole")
    listing.warn_of_shared_groups()
    plan = listed_plan(listing, options.seed, options.episodes.protocol)
    return Prepared([encoder], embedded, plan, DataSummary.of(data, split), leaks, options), Replay(plan)


def _part_of(listing: Listing) -> str | None:
    """The one that holds every named image, if the data has parts."""
    data = listing.data
    first, *others = np.unique(data.splits[listing.named_rows]).tolist()
    has_parts = data.has_class_split or (data.splits != first).any()
    return str(first) if first and has_parts and not others else None


def save(
    path: Path,
    sampler: Sampler,
    data: Dataset,
    names: Sequence[str | int],
    accuracies: Mapping[tuple[str, int], Array],
) -> None:
    """With all that reading them back needs to give the same intervals."""
    plan = sampler.plan
    if isinstance(plan, ListedPlan):
        episodes, drawn = iter(plan.listing.episodes), plan.listing.drawn
    else:
        episodes = drawn_episodes(sampler, Jackknife(sampler).deletions)
        drawn = Drawn(
            seed=plan.seed,
            episodes=plan.episodes,
            episodes_per_task=plan.draws,
            way=plan.way_range or (plan.way, plan.way),
            dirichlet=plan.dirichlet,
            distractors=plan.distractors,
            class_weights=dict(zip(data.classes, sampler.class_weights.tolist(), strict=True)),
        )

    def described() -> Iterator[Json]:
        for number, episode in enumerate(episodes):
            images = {role: [names[row] for row in getattr(episode, role).tolist()] for role in ROLES}
            results = [
                {"learner": learner, "shot": shot, "accuracy": _rate(values[number])}
                for (learner, shot), values in accuracies.items()
            ]
            yield {
                "classes": list(dict.fromkeys(data.labels[episode.support].tolist())),
                **{role: own for role, own in images.items() if own or role == "query"},
                "results": results,
            }

    write_episodes(path, None if plan.shot_range else plan.shots, drawn, described())
    keep_receipt(path)


def _rate(value: float) -> float | None:
    """None for an episode without a query."""
    return None if np.isnan(value) else round(float(value), _DECIMALS)
