"""bound."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from shotgap._utils.messages import collected_warnings, option, require, warn
from shotgap._utils.options.checked import Options
from shotgap._utils.options.episodes import EpisodeOptions
from shotgap.api.arguments import Device, PathLike, documents_shared_options
from shotgap.data import leakage
from shotgap.data.dataset import Dataset
from shotgap.data.features import fingerprints_in
from shotgap.data.load import load, without_small_classes
from shotgap.encoders.choose import EncoderChoice
from shotgap.encoders.embed import embed
from shotgap.learners.registry import LearnerChoice, find_learners
from shotgap.report.result import DataSummary
from shotgap.research.analysis.bound import measure_bound
from shotgap.research.episodes.plan import Plan, make_plan
from shotgap.research.prepare import Prepared, prepare
from shotgap.research.report.bound import Bound

_EPISODES = 200


@documents_shared_options
def bound(
    novel: Any,
    *,
    base: Any,
    base_split: str | None = None,
    encoder: EncoderChoice = None,
    learner: LearnerChoice = "pn",
    image_size: int | None = None,
    resize: str | None = None,
    region: str | Sequence[int] | None = None,
    mirror: bool | None = None,
    split: str | None = None,
    include_learned: bool = False,
    way: int | str | None = None,
    shot: int | Sequence[int] | None = None,
    query: int | None = None,
    episodes: int | None = None,
    reuse: int = EpisodeOptions.reuse,
    protocol: str = EpisodeOptions.protocol,
    labels: Any = None,
    groups: Any = None,
    benchmark: str | None = None,
    class_level: int | None = None,
    group_by: str | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    images: PathLike | None = None,
    encoding: str | None = None,
    value_range: str | tuple[float, float] | None = None,
    bands: str | Sequence[int] | None = None,
    separate_copies: bool = False,
    min_images: int | None = None,
    skip_bad: bool = False,
    seed: int = 0,
    device: Device = None,
) -> Bound:
    """Compute every term of the paper's Theorem 1, beside the actual error.

    Args:
        novel: The data that holds the novel classes.
        base: The data that holds the base classes. Their terms are, by definition, on what was trained on.
        base_split: The part of `base` to use. Default: train, where there is a split.
        encoder: A Hugging Face or timm model, a RUN, a .pth file, convnet64, resnet12, pixels, or your own `nn.Module`.
            Default: facebook/dinov2-small.
        learner: pn, rr, lr, lda, auto, package.module:name or a function; or several, in a list or with commas.
        episodes: How many pairs of a novel and a base task to draw. Default: 200.

    Example:
        >>> (result,) = shotgap.bound("photos", base="many_classes", shot=1, episodes=20, image_size=8).results
        >>> result.vacuous
        True
    """
    options = Options.among(locals() | {"episodes": episodes or _EPISODES})
    learners = find_learners(learner)
    with collected_warnings() as warnings:
        base_data = load(base, replace(options.reading, labels=None, groups=None))
        prepared = prepare(load(novel, options.reading), [encoder], options)
        (chosen,) = prepared.encoders
        if base_split is None:
            base_split = "train" if base_data.has_class_split or chosen.history.class_split else "all"
        base_data, base_plan = _base_side(leakage.select_part(base_data, base_split, [chosen.history]), prepared)
        novel_half = prepared.features(), prepared.plan
        base_half = torch.from_numpy(base_data.matrix).to(options.device), base_plan
        results = [
            measure_bound(novel_half, base_half, learners[contender.learner], contender, chosen.name)
            for contender in prepared.draws(learners)
        ]
    return Bound(
        data=prepared.summary,
        base=DataSummary.of(base_data, base_split),
        settings=prepared.settings(),
        results=results,
        warnings=warnings,
    )


def _base_side(data: Dataset, novel: Prepared) -> tuple[Dataset, Plan]:
    """The base classes under the novel ones' encoder, in tasks of the same shape."""
    (encoder,), options, plan = novel.encoders, novel.options, novel.plan
    data = without_small_classes(data, options.reading.min_images)
    require(
        len(data.classes) >= plan.way,
        f"The base has only {len(data.classes)} classes. Use {option('way', len(data.classes))} or less.",
    )
    if shared := set(data.classes) & set(novel.data.classes):
        warn(f"{len(shared)} classes are both base and novel. Are {option('split')} and {option('base_split')} right?")
    require(data.images is None or encoder.backbone, "The novel data is features, so the base must be features too.")
    if encoder.backbone is None and encoder.adapter is None:  # both are feature files, as they are
        novel_names, base_names = set(encoder.fingerprints()), fingerprints_in(data.encoder)
        require(
            (novel_names == base_names or novel_names & base_names)
            and data.matrix.shape[1] == encoder.expects["width"],
            "The base and novel features come from different encoders. Embed both with one.",
        )
    episodes = replace(options.episodes, way=plan.way, shot=plan.shots, seed=(plan.seed + 1) % 2**32)
    make_plan(data, episodes)  # refuses before the long work
    data = embed(data, encoder, options.device, options.reading.skip_bad)
    return data, make_plan(data, episodes)
