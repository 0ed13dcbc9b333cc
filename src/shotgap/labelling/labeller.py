"""Everything that the page can ask and do, with no HTTP in it. Several threads may call it at once."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event, Lock, RLock

import numpy as np
import torch

from shotgap._utils.messages import cause_of, require
from shotgap.data.class_names import NO_CLASS
from shotgap.data.dataset import UNLABELLED, Dataset
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.feature_set import FeatureSet
from shotgap.labelling.batches import Pick, next_batch
from shotgap.labelling.book import NOT_CLASSES, SKIPPED, Change, LabelBook
from shotgap.labelling.checks import Checks, checks_of
from shotgap.labelling.duplicates import DuplicateGrouper
from shotgap.labelling.features import PoolFeatures
from shotgap.labelling.photos import Photos
from shotgap.labelling.snapshot import Snapshot
from shotgap.labelling.standing import Standing, cross_validation_of, standing_of
from shotgap.labelling.table import LabelTable
from shotgap.model.folder import MODEL_FILE
from shotgap.pipeline.cross_validation import CrossValidation
from shotgap.report.fit import Fit

_READY_TO_START = 48  # photos, for the first batch to be chosen from


@dataclass(frozen=True)
class Destination:
    """Where the model goes, and how it is made: `fit` takes the labelled photos, and whether it may overwrite."""

    folder: Path
    fit: Callable[[Dataset, bool], Fit]
    command: Callable[[bool], str]  # that does the same later, given whether the table has rows


@dataclass(frozen=True)
class Status:
    version: int
    classes: list[tuple[str, int]]
    labelled: int
    skipped: int
    in_no_class: int
    photos: int
    embedded: int
    is_embedding: bool
    embedding_error: str | None
    unreadable: list[str]
    last_step: str | None
    lost: int  # answers that another program took out of the table
    table: str
    model: str
    model_exists: bool
    command: str


@dataclass(frozen=True)
class Photo:
    name: str
    label: str


class Labeller:
    def __init__(
        self,
        photos: Photos,
        table: LabelTable,
        encoder: Encoder,
        destination: Destination,
        seed: int,
        device: torch.device,
    ) -> None:
        self.photos, self._table, self._destination, self._seed = photos, table, destination, seed
        self._book, self._features = LabelBook(photos, table), PoolFeatures(photos.data, encoder, device)
        self._duplicates = DuplicateGrouper()
        self._is_embedding = True
        self._embedding_error: str | None = None
        self._vouched_for: frozenset[int] = frozenset()
        self._last_cv: tuple[bytes, CrossValidation | None] | None = None
        self.fitted: Fit | None = None
        # Long work runs on a snapshot, so that it never keeps a label from being saved.
        self._editing, self._reviewing, self._encoding = RLock(), Lock(), Lock()
        self._is_fitting, self.stopping = Event(), Event()

    def embed(self) -> None:
        """The labelled photos first. The pool follows in the order of the draw, so any part of it is a fair sample."""
        labelled = np.flatnonzero(np.array(self._book.labels) != UNLABELLED)
        order = np.concatenate([labelled, self.photos.drawn[~np.isin(self.photos.drawn, labelled)]])
        try:
            for chunk in self._features.chunks(order):
                while self._is_fitting.is_set() and not self.stopping.wait(0.1):
                    pass  # a lock is not fair, and the fit could wait for the whole pool
                if self.stopping.is_set():
                    break
                with self._encoding:
                    self._features.fill(chunk)
        except Exception as error:  # nobody waits for this thread, so the page has to say it
            self._embedding_error = cause_of(error)
        finally:
            self._is_embedding = False

    def status(self) -> Status:
        with self._editing:
            self._book.refresh()
            classes, marks, failures = self._book.classes, Counter(self._book.labels), self._features.unreadable
            return Status(
                version=self._book.version,
                classes=list(classes.items()),
                labelled=sum(classes.values()),
                skipped=marks[SKIPPED],
                in_no_class=marks[NO_CLASS],
                photos=len(self.photos.data) - len(failures),
                embedded=int(self._features.is_ready.sum()),
                is_embedding=self._is_embedding,
                embedding_error=self._embedding_error,
                unreadable=[f"{self.photos.data.paths[photo]} ({cause})" for photo, cause in failures.items()],
                last_step=self._book.last_step,
                lost=self._book.lost,
                table=str(self._table.path),
                model=str(self._destination.folder),
                model_exists=(self._destination.folder / MODEL_FILE).exists(),
                command=self._destination.command(bool(self._table.rows)),
            )

    def describe(self, photos: Iterable[int]) -> dict[int, Photo]:
        labels, paths = self._book.labels, self.photos.data.paths
        return {photo: Photo(str(paths[photo]), labels[photo]) for photo in photos if 0 <= photo < len(labels)}

    def members(self, label: str) -> list[int]:
        return [photo for photo, own in enumerate(self._book.labels) if own == label]

    def batch(self) -> list[Pick]:
        """Empty while too few photos are embedded to choose from, and when none is left."""
        is_embedding, state = self._is_embedding, self._snapshot()
        return [] if is_embedding and len(state.waiting) < _READY_TO_START else next_batch(state)

    def standing(self) -> Standing:
        is_cut_short = self._is_embedding or self._embedding_error is not None
        with self._reviewing:
            state = self._snapshot()
            return standing_of(state, self._cross_validation(state), is_cut_short)

    def checks(self) -> Checks | None:
        with self._reviewing:
            state = self._snapshot()
            return checks_of(state, self._cross_validation(state), self._vouched_for)

    def assign(self, changes: Sequence[Change]) -> None:
        with self._editing:
            self._book.assign(changes)
            self._vouched_for |= {one.photo for one in changes if one.seen == one.label}

    def add_class(self, name: str) -> str:
        with self._editing:
            return self._book.add_class(name)

    def rename(self, old: str, new: str) -> str:
        with self._editing:
            return self._book.rename(old, new)

    def undo(self) -> list[int]:
        with self._editing:
            return self._book.undo()

    def finish(self, overwrite: bool) -> Fit:
        data = self._snapshot().data
        data = data.select(~np.isin(data.labels, NOT_CLASSES))
        require(len(data.classes) >= 2, "A model needs photos of two classes. Label some more.")
        self._is_fitting.set()
        try:
            with self._encoding:
                self.fitted = self._destination.fit(data, overwrite)
        finally:
            self._is_fitting.clear()
        return self.fitted

    def _snapshot(self) -> Snapshot:
        with self._editing:
            self._book.refresh()
            data = replace(self.photos.data, labels=np.array(self._book.labels))
        is_ready = self._features.is_ready.copy()  # before the features, which exist once a photo is ready
        drawn = self.photos.drawn[~np.isin(self.photos.drawn, list(self._features.unreadable))]
        is_brought = self.photos.data.labels != UNLABELLED
        return Snapshot(data, FeatureSet(self._features.pooled), is_ready, drawn, is_brought, self._seed)

    def _cross_validation(self, state: Snapshot) -> CrossValidation | None:
        """None until the labels are enough to calibrate on."""
        learned = state.learned.tobytes() + state.data.labels[state.learned].tobytes()
        if self._last_cv is None or self._last_cv[0] != learned:
            self._last_cv = None  # frees it before the next is made
            self._last_cv = learned, cross_validation_of(self._duplicates.grouped(state))
        return self._last_cv[1]
