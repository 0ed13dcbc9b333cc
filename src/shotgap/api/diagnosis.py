"""What `diagnose` returns. It has parts from both the product and the research, so it lies above both."""

from collections.abc import Sequence
from dataclasses import dataclass

from shotgap.data.dataset import Dataset
from shotgap.encoders.encoder import Encoder
from shotgap.inference.pictures import Picture
from shotgap.report.blocks import Block, Lines
from shotgap.report.diagnose import BaseDiagnosis, detail_blocks, label_blocks, plan_blocks
from shotgap.report.result import plain
from shotgap.research.analysis.diagnosis import ClassError
from shotgap.research.analysis.measurement import Decomposition
from shotgap.research.report.decomposition import decomposition_blocks
from shotgap.research.report.diagnose import learner_blocks, learner_page_parts
from shotgap.research.report.settings import Settings


@dataclass(frozen=True, kw_only=True, repr=False)
class Diagnosis(BaseDiagnosis):
    """What `diagnose` returns: the `causes` of the error, the verdict, and the classes and labels to look at.

    `model` is the one that `fit` would ship, and `verdict.actions` the plan for it. In a diagnosis of one learner in
    episodes, `model` is None. `results` are always those of episodes. With several labels to an image, `multi_label`
    takes the place of `model`, each cause has its `label`, and there are no episodes.
    """

    results: list[Decomposition]
    classes: list[ClassError]
    settings: Settings | None

    def _headlines(self) -> dict[str, object]:
        action = self.verdict.action if self.verdict else None
        causes = [cause.kind for cause in self.causes]
        if self.multi_label is not None:
            return {"causes": causes, "verdict": action, "macro_f1": self.multi_label.macro_f1}
        if self.model is not None:
            return {"causes": causes, "verdict": action, "accuracy": self.model.accuracy, "floor": self.model.floor}
        first = self.results[0]
        return {"verdict": action, "shot": first.shot, "error": first.error, "floor": first.floor}

    def _blocks(self) -> list[Block]:
        if self.multi_label is not None:
            return label_blocks(self, self.multi_label)
        if self.model is None:
            causes: list[Block] = [Lines([cause.title, cause.evidence]) for cause in self.causes]
            return causes + learner_blocks(self, _decomposition(self), self.classes)
        # The decomposition is of another classifier, so its floor is not shown beside the model's.
        return plan_blocks(self, self.model) + (detail_blocks(self, self.model) if self.details else [])


def page_of(diagnosis: Diagnosis, data: Dataset, encoder: Encoder, heat_maps: Sequence[Picture]) -> str:
    from shotgap.report.diagnosis_page import diagnosis_page, model_page_parts, page_of_blocks  # slow to import

    if diagnosis.settings is None:
        return page_of_blocks(diagnosis, encoder)
    if diagnosis.model is None:
        template, settings = "research/report/templates/learner.html", plain(diagnosis.settings)
        parts = learner_page_parts(diagnosis, _decomposition(diagnosis), diagnosis.results[0])
    else:
        template, settings = "report/templates/model.html", {"effort": diagnosis.model.effort}
        parts = model_page_parts(diagnosis, diagnosis.model) | {"heat_maps": heat_maps}
    return diagnosis_page(template, parts, diagnosis, data, encoder, settings | {"seed": diagnosis.settings.seed})


def _decomposition(diagnosis: Diagnosis) -> list[Block]:
    return (
        decomposition_blocks(diagnosis.results, diagnosis.settings) if diagnosis.results and diagnosis.settings else []
    )
