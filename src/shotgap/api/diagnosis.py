"""What `diagnose` returns. It has parts from both the product and the research, so it lies above both."""

from dataclasses import dataclass

from shotgap.data.dataset import Dataset
from shotgap.encoders.encoder import Encoder
from shotgap.report.blocks import Block, Lines
from shotgap.report.diagnose import BaseDiagnosis, detail_blocks, plan_blocks
from shotgap.report.result import plain
from shotgap.research.analysis.diagnosis import ClassError
from shotgap.research.analysis.measurement import Decomposition
from shotgap.research.report.decomposition import decomposition_blocks
from shotgap.research.report.diagnose import learner_blocks, learner_page_parts
from shotgap.research.report.settings import Settings


@dataclass(frozen=True, kw_only=True, repr=False)
class Diagnosis(BaseDiagnosis):
    """What `diagnose` returns: the verdict, the decomposition of the error, and the classes and labels to look at.

    `model` is the one that `fit` would ship, and `verdict.actions` the plan for it. In a diagnosis of one learner in
    episodes, `model` is None. `results` are always those of episodes.
    """

    results: list[Decomposition]
    classes: list[ClassError]
    settings: Settings

    def _headlines(self) -> dict[str, object]:
        action = self.verdict.action if self.verdict else None
        if self.model is not None:
            return {"verdict": action, "accuracy": self.model.accuracy, "floor": self.model.floor}
        first = self.results[0]
        return {"verdict": action, "shot": first.shot, "error": first.error, "floor": first.floor}

    def _blocks(self) -> list[Block]:
        causes: list[Block] = [Lines([cause.title, cause.evidence]) for cause in self.causes]
        if self.model is None:
            return causes + learner_blocks(self, _decomposition(self), self.classes)
        details = detail_blocks(self, self.model) + _decomposition(self) if self.details else []
        return causes + plan_blocks(self, self.model) + details


def page_of(diagnosis: Diagnosis, data: Dataset, encoder: Encoder) -> str:
    from shotgap.report.diagnosis_page import diagnosis_page, model_page_parts  # Matplotlib takes a second to import

    tables, model = _decomposition(diagnosis), diagnosis.model
    if model is None:
        template = "research/report/templates/learner.html"
        parts = learner_page_parts(diagnosis, tables, diagnosis.results[0])
    else:
        template, parts = "report/templates/model.html", model_page_parts(diagnosis, model, tables)
    return diagnosis_page(template, parts, diagnosis, data, encoder, plain(diagnosis.settings))


def _decomposition(diagnosis: Diagnosis) -> list[Block]:
    return decomposition_blocks(diagnosis.results, diagnosis.settings) if diagnosis.results else []
