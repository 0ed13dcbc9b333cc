"""Predictions as one HTML file that loads nothing: each photo beside the labelled ones that it is nearest to."""

import heapq
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from shotgap._utils.messages import command, count, option, percent, printable, require, warn
from shotgap._utils.options.read import ReadOptions
from shotgap._utils.storage.atomic import write_text
from shotgap._utils.storage.outputs import keep_receipt
from shotgap.data.dataset import Dataset
from shotgap.data.load import load
from shotgap.inference.exemplar_photos import ExemplarPhotos
from shotgap.inference.exemplars import thumbnail_of
from shotgap.inference.normal_class import ANOMALY
from shotgap.inference.prediction import DecisionRules, PredictedImage
from shotgap.inference.predictor import Predictor

MOST_SHOWN = 200  # in each section

_SIDE = 192
_BASE64 = re.compile(r"[0-9A-Za-z+/]+=*")
# In the page's order: each section's title, and what it holds.
_SECTIONS = {
    "wrong": ("Mistakes", "The surest come first: there the label may be what is wrong."),
    "missed": ("Missed", "Of classes that the model does not know, yet not called unfamiliar. The surest come first."),
    "doubtful": ("Doubtful", "The confidence is below {sure_from:g}%. The least sure come first."),
    "anomalies": ("Anomalies", "Their anomaly score is past {threshold:.3g}. The highest come first."),
    "unfamiliar": ("Unfamiliar", "Unlike the labelled photos, and perhaps of no class here. The furthest come first."),
    "sure": ("Sure", "The least sure come first."),
    "unreadable": ("Unreadable", "These files have no prediction."),
}


@dataclass(frozen=True, order=True)
class _Card:
    urgency: float
    earliness: int
    case: PredictedImage = field(compare=False)
    truth: str | None = field(compare=False)
    thumbnail: str = field(compare=False)
    heat_map: str = field(compare=False)  # the same, with that drawn on it


def check_labelled(labelled: Any, report: object) -> None:
    require(
        labelled is None or report is not None,
        f"{option('labelled')} names the photos that a gallery shows. Give {option('report')} too, or leave it out.",
    )


class Gallery:
    """It keeps only the photos that it will show, so memory stays flat."""

    def __init__(self, model: Predictor, rules: DecisionRules, labelled: Any, reading: ReadOptions) -> None:
        """`labelled` is data that holds the model's own photos, if the user names any."""
        self._model, self._rules, self._photos = model, rules, ExemplarPhotos(model)
        if labelled is not None:
            require(
                len(model.exemplar_digests),
                f"This model is from an earlier release, and cannot tell its photos among others. Leave out "
                f"{option('labelled')}; or run {command('fit')} or {command('export')} again.",
            )
            as_fitted = model.reading_as_fitted(ReadOptions(encoding=reading.encoding))
            require(
                self._photos.look_in(load(labelled, as_fitted, "ignored")),
                f"{option('labelled')} holds none of the model's photos. Give those that it was fitted on, unchanged.",
            )
        self._sizes: Counter[str] = Counter()
        self._heaps: dict[str, list[_Card]] = {section: [] for section in _SECTIONS}

    def add(self, data: Dataset, cases: Iterable[PredictedImage], *, is_labelled: bool = False) -> None:
        value_range = self._model.resize_settings.value_range if self._model.resize_settings else None
        for case in cases:
            truth = str(data.labels[case.row]) if is_labelled else None
            section, urgency = self._place_of(case, truth)
            self._sizes[section] += 1
            heap = self._heaps[section]
            if len(heap) == MOST_SHOWN:
                if urgency <= heap[0].urgency:
                    continue
                heapq.heappop(heap)
            thumbnail = thumbnail_of(data, case.row, _SIDE, value_range)
            heated = thumbnail_of(data, case.row, _SIDE, value_range, case.heat_map) if case.heat_map else ""
            heapq.heappush(heap, _Card(urgency, -self._sizes.total(), case, truth, thumbnail, heated))

    def _place_of(self, case: PredictedImage, truth: str | None) -> tuple[str, float]:
        row = case.prediction
        if row.confidence is None:
            return "unreadable", 0.0
        if truth not in (None, case.guess) and (truth in self._model.classes or self._model.is_multi_label):
            return "wrong", row.confidence
        if self._model.is_detector and case.guess == ANOMALY:
            return "anomalies", row.anomaly_score or 0.0
        if row.unfamiliar:
            return "unfamiliar", row.distance or 0.0
        if truth not in (None, case.guess):
            return "missed", row.confidence
        return "doubtful" if case.is_doubtful else "sure", -row.confidence

    def write(self, path: Path, summary: Sequence[str], warnings: Sequence[str]) -> int:
        """Returns how many labelled photos it shows."""
        from jinja2 import Environment, PackageLoader, StrictUndefined

        exemplars, normal = self._model.exemplars, self._model.normal
        sections = [
            {
                "name": name,
                "title": title,
                "about": about.format(
                    sure_from=100 * self._rules.sure_from, threshold=normal.threshold if normal else None
                ),
                "size": self._sizes[name],
                "cards": sorted(self._heaps[name], reverse=True),
            }
            for name, (title, about) in _SECTIONS.items()
            if self._sizes[name]
        ]
        named = {place for heap in self._heaps.values() for card in heap for place in card.case.nearest}
        require(all(0 <= place < len(exemplars) for place in named), "The model is damaged. Export it again.")
        found = self._photos.found(sorted(named))
        # A stored thumbnail goes into the style sheet, where nothing is escaped.
        shown = {place: one.thumbnail for place, one in found.items() if _BASE64.fullmatch(one.thumbnail)}
        if len(shown) < len(named) and self._model.resize_settings and len(self._model.exemplar_digests):
            warn(
                f"The gallery gives only the class of {count(len(named) - len(shown), 'labelled photo')} that cannot "
                f"be found here. Give the photos that the model was fitted on as {option('labelled')}."
            )
        environment = Environment(loader=PackageLoader("shotgap.report"), autoescape=True, undefined=StrictUndefined)
        environment.filters |= {"percent": percent, "printable": printable}
        page = environment.get_template("gallery.html").render(
            headline=f"Predictions for {count(self._sizes.total(), 'image')}",
            model=self._model,
            summary=summary,
            has_heat_maps=any(card.heat_map for heap in self._heaps.values() for card in heap),
            sections=sections,
            exemplars=found,
            thumbnails=shown,
            warnings=warnings,
        )
        write_text(path, page)
        keep_receipt(path)  # for a name that does not end in .html
        return len(shown)
