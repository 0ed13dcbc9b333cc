"""The results of the functions that make something: a run, a model, a file."""

from dataclasses import dataclass, field

from shotgap._utils.messages import InputError, option
from shotgap._utils.storage.documents import Json
from shotgap.data.dataset import Array, Dataset
from shotgap.encoders.encoder import Encoder
from shotgap.inference.assessment import Assessment
from shotgap.metrics.intervals import Estimate
from shotgap.model.model import Model
from shotgap.model.quantization_cost import QuantizationCost
from shotgap.pipeline.accounting import Step, Tried
from shotgap.pipeline.updating import Update
from shotgap.research.training.gain_over_fit import GainOverFit
from shotgap.results.base import DataSummary, Result


@dataclass(frozen=True, kw_only=True, repr=False)
class Run(Result):
    """What `train` returns. Give it, or its `path`, as an encoder. `over_fit` is what it adds to `fit`'s model."""

    path: str | None
    trains: str
    held_out: str
    recipe: Json
    chosen: Json
    candidates: list[Json]
    seconds: float
    over_fit: GainOverFit | None
    encoder: Encoder = field(repr=False)

    def __fspath__(self) -> str:
        if self.path is None:
            raise InputError(f"This run was trained in memory, so it has no folder. Train it with {option('out')}.")
        return self.path

    def _headlines(self) -> dict[str, object]:
        return {"path": self.path, "trains": self.trains, "validation_accuracy": self.chosen["validation_accuracy"]}


@dataclass(frozen=True, kw_only=True, repr=False)
class Embedding(Result):
    """What `embed` returns. `features`, `labels` and `paths` are arrays with one row for each image.

    It serves as data wherever its feature file would.
    """

    path: str | None
    data: DataSummary
    encoder: str
    width: int
    features: Array = field(repr=False)
    labels: Array = field(repr=False)
    paths: Array = field(repr=False)
    collection: Dataset = field(repr=False)  # what its feature file would hold

    def _headlines(self) -> dict[str, object]:
        return {"images": self.data.images, "width": self.width, "encoder": self.encoder, "path": self.path}


@dataclass(frozen=True, kw_only=True, repr=False)
class Fit(Result):
    """What `fit` returns: the `model`, and its cross-validated `accuracy`. It serves wherever a model is wanted."""

    path: str | None
    data: DataSummary
    encoder: str
    learner: str
    classes: list[str]
    accuracy: Estimate | None
    scored_images: int
    calibrated: bool
    includes_learned: bool
    includes_validation: bool
    effort: str
    steps: list[Step]
    candidates: list[Tried]
    thumbnails: int = 0  # of labelled photos, that the model holds
    update: Update | None = None  # where it started from a model
    model: Model = field(repr=False)

    def _headlines(self) -> dict[str, object]:
        return {"model": self.model, "accuracy": self.accuracy, "path": self.path}


@dataclass(frozen=True, kw_only=True, repr=False)
class ModelEvaluation(Result, Assessment):
    """What `evaluate` returns for a `model`: its accuracy, recalls and confusions, and what abstaining would buy."""

    data: DataSummary
    calibrated: bool
    includes_learned: bool
    includes_validation: bool
    report: str | None = None
    labelled_in_report: int = 0  # how many of the model's own photos the gallery shows

    def _headlines(self) -> dict[str, object]:
        return {"accuracy": self.results[0].accuracy, "images": self.data.images}


@dataclass(frozen=True, kw_only=True, repr=False)
class Suggestions(Result):
    """What `suggest` returns: the `paths` to label next, the most useful first."""

    path: str | None
    strategy: str
    pool: int
    paths: list[str]

    def _headlines(self) -> dict[str, object]:
        return {"count": len(self.paths), "pool": self.pool, "strategy": self.strategy, "path": self.path}


@dataclass(frozen=True, kw_only=True, repr=False)
class Export(Result):
    """What `export` returns: the file's metadata, and how far its probabilities are from the model's."""

    path: str
    metadata: Json
    largest_difference: float
    weights_path: str | None = None  # a second file, where they are too many for one
    thumbnails: int = 0
    int8: QuantizationCost | None = None

    def _headlines(self) -> dict[str, object]:
        return {"path": self.path, "largest_difference": self.largest_difference}


@dataclass(frozen=True, kw_only=True, repr=False)
class Download(Result):
    """What `download` returns. Give it, or its `path`, as the data of any other function."""

    path: str
    benchmark: str

    def __fspath__(self) -> str:
        return self.path

    def _headlines(self) -> dict[str, object]:
        return {"benchmark": self.benchmark, "path": self.path}


@dataclass(frozen=True, kw_only=True, repr=False)
class Cache(Result):
    """What `cache` returns: the bytes of each kind that it held."""

    path: str
    bytes: dict[str, int]
    cleared: bool

    def _headlines(self) -> dict[str, object]:
        return {"path": self.path, "bytes": sum(self.bytes.values()), "cleared": self.cleared}
