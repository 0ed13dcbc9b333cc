"""All that the page says of the model, made in one piece from one snapshot, so that its parts never disagree."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from shotgap._utils.messages import count, silenced
from shotgap.data.photo_facts import KnownFacts
from shotgap.labelling.causes import SHOWN, WRONG_LABELS, OpenCause, causes_in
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
        self._suspected: set[tuple[int, str]] = set()  # photos with the labels that they had then
        self._wrong_labels: list[OpenCause] = []

    def review(self, state: Snapshot, settled: frozenset[Hashable], is_embedding: bool) -> Review:
        with silenced():  # it runs after every label, and saving the model says it all
            if (fitted := self._fit(state)) is None:
                return Review(standing_of(state, None, is_embedding))
            cv, model = fitted
            causes, suspects = causes_in(state, cv, model, self._facts)
        causes, suspects = self._with_earlier_suspects(state, cv, causes, suspects)
        suspects = {one: own for one, own in suspects.items() if (one, state.data.labels[one]) not in settled}
        causes = [one for one in _with_suspects(causes, suspects, state) if one.name not in settled]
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

    def _with_earlier_suspects(
        self, state: Snapshot, cv: CrossValidation | BinaryRelevance, causes: list[OpenCause], suspects: dict[int, str]
    ) -> tuple[list[OpenCause], dict[int, str]]:
        """Correcting some wrong labels weakens the evidence that there are any. The rest stay while they are missed."""
        labels = state.data.labels
        self._suspected |= {(photo, str(labels[photo])) for photo in suspects}
        self._wrong_labels = [one for one in causes if one.kind == WRONG_LABELS] or self._wrong_labels
        if isinstance(cv, CrossValidation):
            guesses = zip(state.learned[cv.scored].tolist(), cv.predicted.tolist(), strict=True)
            missed = {
                photo: cv.data.classes[guess] for photo, guess in guesses if cv.data.classes[guess] != labels[photo]
            }
            suspects = suspects | {
                one: guess
                for one, guess in missed.items()
                if (one, labels[one]) in self._suspected and one not in suspects
            }
        return [*causes, *self._wrong_labels], suspects

    def _strangers(self, state: Snapshot, model: Model) -> list[int]:
        """A label on one of them makes its like familiar, so those that were listed beside it stay until answered."""
        if len(still_waiting(state, self._unfamiliar)) < len(self._unfamiliar):
            self._pinned |= set(self._unfamiliar)
        pinned = still_waiting(state, self._pinned)
        self._unfamiliar = list(dict.fromkeys([*pinned, *unfamiliar_photos(state, model)]))
        return self._unfamiliar


def _with_suspects(causes: list[OpenCause], suspects: dict[int, str], state: Snapshot) -> list[OpenCause]:
    """One cause for all the wrong labels, without those that the user has vouched for."""
    others, wrong = ([one for one in causes if (one.kind == WRONG_LABELS) == is_so] for is_so in (False, True))
    if not (wrong and suspects):
        return others
    title = f"{count(len(suspects), 'label')} {'looks' if len(suspects) == 1 else 'look'} wrong."
    pictures = [(one, f"labelled {state.data.labels[one]}, looks like {own}") for one, own in suspects.items()][:SHOWN]
    return [*others, replace(wrong[0], name=f"{WRONG_LABELS} {sorted(suspects)}", title=title, pictures=pictures)]
