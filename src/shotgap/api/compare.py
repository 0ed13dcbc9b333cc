"""compare."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

from shotgap._utils.messages import collected_warnings, option, require
from shotgap._utils.options.checked import Options
from shotgap._utils.options.episodes import EpisodeOptions
from shotgap.api.arguments import PathLike, documents_shared_options
from shotgap.data.load import load
from shotgap.encoders.choose import EncoderChoice
from shotgap.inference.predictor import Device
from shotgap.learners.registry import LearnerChoice, find_learners
from shotgap.research.analysis import diagnosis
from shotgap.research.analysis.engine import Job
from shotgap.research.analysis.measurement import Measurement, paired_difference
from shotgap.research.prepare import prepare
from shotgap.research.report.compare import Comparison


@documents_shared_options
def compare(
    data: Any,
    *,
    encoder: Sequence[EncoderChoice],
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
) -> Comparison:
    """Compare two or more encoders on identical episodes.

    Args:
        data: A folder with one folder for each class, an archive, a label table or a feature file; or data in memory,
            such as (images, labels) or (features, labels).
        encoder: A list of encoders. For a feature file, "features" stands for its features as they are.
        learner: pn, rr, lr, lda, auto, package.module:name or a function; or several, in a list or with commas.

    Example:
        >>> run = shotgap.train("many_classes", steps=10)
        >>> result = shotgap.compare("many_classes", encoder=["pixels", run], split="test", shot=1, episodes=100)
        >>> result.differences[0].baseline
        'pixels'
    """
    options = Options.among(locals())
    require(
        isinstance(encoder, list | tuple) and len(encoder) >= 2,
        f"Comparing takes two encoders or more. Give them all as {option('encoder')}.",
    )
    learners = find_learners(learner)
    with collected_warnings() as warnings:
        prepared = prepare(load(data, options.reading), encoder, options)
        job = Job(learners, prepared.draws(learners), with_floor=True)
        names = [one.name for one in prepared.encoders]
        names = [f"{name} ({index})" if names.count(name) > 1 else name for index, name in enumerate(names, 1)]
        measurements = [
            Measurement(prepared.features(index), prepared.plan, job, name) for index, name in enumerate(names)
        ]
        diagnosis.warn_of_missing_floors(measurements[0])
    return Comparison(
        data=prepared.summary,
        settings=prepared.settings(),
        results=[measurement.decomposition(contender) for measurement in measurements for contender in job.draws],
        differences=[
            paired_difference(later, earlier, contender)
            for earlier, later in combinations(measurements, 2)
            for contender in job.draws
        ],
        warnings=warnings,
    )
