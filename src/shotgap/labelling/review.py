"""All that the page says of the model, made in one piece from one snapshot, so that its parts never disagree."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from shotgap._utils.messages import count, silenced
from shotgap.data.photo_facts import KnownFacts
from shotgap.labelling.causes import WRONG_LABELS, OpenCause, causes_in
from shotgap.labelling.checks import Checks, checks_of, still_waiting, unfamiliar_photos
from shotgap.labelling.duplicates import DuplicateGrouper
from shotgap.labelling.snapshot import Snapshot
from shotgap.labelling.standing import Standing, standing_of
from shotgap.model.model import Model
from shotgap.pipeline.binary_relevance import BinaryRelevance
from shotgap.pipeline.cross_validation import CrossValidation
from shotgap.pipeline.fit import build_model, has_enough_scored


@dataclass(frozen=True)
class Review:
    standing: Standing
    causes: list[OpenCause] = field(default_factory=list)
    checks: Checks | None = None  # None while the labels are too few
    model: Model | None = field(default=None, repr=False)

    @property
    def photos(self) -> list[int]:
        return [photo for one in self.causes for photo, _ in one.pictures] + (self.checks.photos if self.checks else [])


class Reviewer:
    """It decodes each photo once, and cross-validates again only when what can be learned has changed."""

    def __init__(self) -> None:
        self._duplicates = DuplicateGrouper()
        self._facts: KnownFacts = {}
        self._learned: bytes | None = None
        self._fitted: tuple[CrossValidation | BinaryRelevance, Model] | None = None
        self._unfamiliar: list[int] = []
        self._pinned: set[int] = set()

    def review(self, state: Snapshot, settled: frozenset[Hashable], is_embedding: bool) -> Review:
        with silenced():  # it runs after every label, and saving the model says it all
            if (fitted := self._fit(state)) is None:
                return Review(standing_of(state, None, is_embedding))
            cv, model = fitted
            causes, suspects = causes_in(state, cv, model, self._facts)
        suspects = {one: own for one, own in suspects.items() if (one, state.data.labels[one]) not in settled}
        causes = [one for one in _with_suspects(causes, suspects) if one.name not in settled]
        checks = checks_of(state, cv, suspects, self._strangers(state, model))
        return Review(standing_of(state, cv, is_embedding).while_open(len(causes)), causes, checks, model)

    def _fit(self, state: Snapshot) -> tuple[CrossValidation | BinaryRelevance, Model] | None:
        """None until the labels are enough to calibrate on."""
        learned = state.learned.tobytes() + state.data.labels[state.learned].tobytes()
        if learned != self._learned:
            self._learned = self._fitted = None  # frees it before the next is made
            cv = self._duplicates.grouped(state).cross_validation(state.learned)
            if cv is not None and has_enough_scored(cv):
                self._fitted = cv, build_model(cv)
            self._learned = learned
        return self._fitted

    def _strangers(self, state: Snapshot, model: Model) -> list[int]:
        """A label on one of them makes its like familiar, so those that were listed beside it stay until answered."""
        if len(still_waiting(state, self._unfamiliar)) < len(self._unfamiliar):
            self._pinned |= set(self._unfamiliar)
        pinned = still_waiting(state, self._pinned)
        self._unfamiliar = list(dict.fromkeys([*pinned, *unfamiliar_photos(state, model)]))
        return self._unfamiliar


def _with_suspects(causes: list[OpenCause], suspects: dict[int, str]) -> list[OpenCause]:
    """One cause for all the wrong labels, without those that the user has vouched for."""
    others, wrong = ([one for one in causes if (one.kind == WRONG_LABELS) == is_so] for is_so in (False, True))
    if not (wrong and suspects):
        return others
    title = f"{count(len(suspects), 'label')} {'looks' if len(suspects) == 1 else 'look'} wrong."
    pictures = [picture for picture in wrong[0].pictures if picture[0] in suspects]
    return [*others, replace(wrong[0], name=f"{WRONG_LABELS} {sorted(suspects)}", title=title, pictures=pictures)]
