"""Everything that the page can ask and do, with no HTTP in it. Several threads may call it at once."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from threading import Event, Lock, RLock

import numpy as np
import torch

from shotgap._utils.messages import cause_of, require, silenced
from shotgap.data.dataset import UNLABELLED
from shotgap.data.label_sets import NO_CLASS
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.feature_set import FeatureSet
from shotgap.labelling.batches import batch_of, next_batch
from shotgap.labelling.book import NOT_CLASSES, SKIPPED, LabelBook
from shotgap.labelling.checks import still_waiting
from shotgap.labelling.features import PoolFeatures
from shotgap.labelling.named_guesses import NamedGuesses
from shotgap.labelling.photos import Photos
from shotgap.labelling.review import Review, Reviewer
from shotgap.labelling.saving import ModelSaver
from shotgap.labelling.snapshot import Snapshot
from shotgap.labelling.status import Batch, Class, Photo, Pool, Status
from shotgap.labelling.table import LabelTable
from shotgap.pipeline.search_space import SearchSpace

_READY_TO_START = 48  # photos, for the first batch to be chosen from


class Labeller:
    def __init__(
        self,
        photos: Photos,
        table: LabelTable,
        encoder: Encoder,
        saver: ModelSaver,
        seed: int,
        device: torch.device,
        classes: Iterable[str] = (),
        named: NamedGuesses | None = None,
    ) -> None:
        self.photos, self.saver, self.stopping = photos, saver, Event()
        self._table, self._space, self._seed, self._device = table, SearchSpace([encoder]), seed, device
        self._book, self._features = LabelBook(photos, table, [*classes]), PoolFeatures(photos.data, encoder, device)
        self._named, self._reviewer = named, Reviewer()
        self._is_embedding = True
        self._embedding_error: str | None = None
        self._batches = [Batch(0, [])]  # the last is shown. An undo goes back to the others.
        self._review: tuple[str, Review] | None = None
        self._serials = count(1)
        # Long work runs on a snapshot, so that it never keeps a label from being saved.
        self._editing, self._picking, self._reviewing, self._encoding = RLock(), Lock(), Lock(), Lock()
        self._waiting_to_encode = 0

    def embed(self) -> None:
        """The labelled photos first. The pool follows in the order of the draw, so any part of it is a fair sample."""
        labelled = np.flatnonzero(np.array(self._book.labels) != UNLABELLED)
        order = np.concatenate([labelled, self.photos.drawn[~np.isin(self.photos.drawn, labelled)]])
        try:
            for chunk in self._features.chunks(order):
                while self._waiting_to_encode and not self.stopping.wait(0.1):
                    pass  # a lock is not fair, and the user could wait for the whole pool
                if self.stopping.is_set():
                    break
                with self._encoding:
                    self._features.fill(chunk)
        except Exception as error:  # nobody waits for this thread, so the page has to say it
            self._embedding_error = cause_of(error)
        finally:
            self._is_embedding = False

    @contextmanager
    def editing(self) -> Iterator[LabelBook]:
        with self._editing:
            self._book.refresh()
            yield self._book

    def status(self, tab: str = "", shown: Iterable[int] = ()) -> Status:
        with self.editing() as book:
            (reviewed, review), batch, due = self._review or (None, None), self._current_batch(), self._review_key()
            paths, failures = self.photos.data.paths, self._features.unreadable
            photos = {*shown, *(pick.photo for pick in batch.picks), *(review.photos if review else ())}
            unreadable = [f"{paths[photo]} ({cause})" for photo, cause in failures.items()]
            embedded, marks = int(self._features.is_ready.sum()), sum(book.sizes[mark] for mark in NOT_CLASSES)
            return Status(
                serial=next(self._serials),
                is_multi_label=self.photos.data.is_multi_label,
                classes=[Class(name, size, book.key_of(name)) for name, size in book.classes.items()],
                labelled=len(paths) - marks + book.sizes[NO_CLASS] * self.photos.data.is_multi_label,
                skipped=book.sizes[SKIPPED],
                in_no_class=book.sizes[NO_CLASS],
                pool=Pool(len(paths) - len(failures), embedded, self._is_embedding, self._embedding_error, unreadable),
                batch=batch,
                review=review,
                review_due=None if due == reviewed else due,
                last_step=book.last_step(tab),
                lost=book.lost,
                table=str(self._table.path),
                saving=self.saver.status(book.labels, bool(self._table.rows)),
                photos={one: Photo(str(paths[one]), book.labels[one]) for one in photos if 0 <= one < len(paths)},
            )

    def advance(self, after: int) -> None:
        """Pick the next batch, unless another tab has. There is none while too few photos are embedded."""
        with self._picking:
            is_embedding, state = self._is_embedding, self._snapshot()
            if after != self._batches[-1].number or (is_embedding and len(state.waiting) < _READY_TO_START):
                return
            with silenced():
                picks = next_batch(state)
                if self._named:
                    with self._before_the_pool():
                        picks = self._named.instead_of(picks, state, self._book.classes)
            with self._editing:
                if after == self._batches[-1].number and (picks or self._batches[-1].picks):  # or an undo came first
                    self._batches.append(Batch(next(self._serials), picks))

    def offer(self, photos: list[int], purpose: str, is_new_kind: bool) -> None:
        """Make those photos the batch."""
        with self._picking, silenced():
            waiting = still_waiting(state := self._snapshot(), photos)
            require(waiting, "Those photos have their answers by now.")
            picks = batch_of(state, np.array(waiting), is_new_kind)
            with self._editing:
                self._batches.append(Batch(next(self._serials), picks, purpose))

    def undo(self, tab: str) -> tuple[list[int], str]:
        """It goes back to the batch whose photos it opens again."""
        with self.editing() as book:
            changed, sentence = book.undo(tab)
            opened = {photo for photo in changed if book.labels[photo] == UNLABELLED}
            holding = [one for one in self._batches if opened & {pick.photo for pick in one.picks}]
            if holding and holding[-1] is not self._batches[-1]:
                self._batches.append(replace(holding[-1], number=next(self._serials)))
            return changed, sentence

    def review(self) -> Review:
        with self._reviewing:
            with self.editing() as book:
                is_cut_short = self._is_embedding or self._embedding_error is not None
                key, state, settled = self._review_key(), self._snapshot(), book.settled
            if self._review is None or self._review[0] != key:
                self._review = key, self._reviewer.review(state, settled, is_cut_short)
            return self._review[1]

    def heat_map(self, photo: int, size: int) -> bytes:
        """The photo, with the evidence for the latest model's answer drawn on it. Only a saved one has patches."""
        model, saved = self._review[1].model if self._review else None, self.saver.fitted
        model = saved.model if saved and saved.model.looks_at_patches else model
        require(model, "A heat map takes a model, and there are too few labels for one.")
        assert model is not None
        with self._before_the_pool(), self._encoding, silenced():
            return self.photos.picture(photo, size, model, self._device)

    def finish(self, overwrite: bool) -> None:
        with self.editing() as book:
            state, labels = self._snapshot(), book.labels
        with self._before_the_pool():
            self.saver.save(state.data.select(state.is_labelled), labels, overwrite, self._encoding)

    @contextmanager
    def _before_the_pool(self) -> Iterator[None]:
        with self._editing:
            self._waiting_to_encode += 1
        try:
            yield
        finally:
            with self._editing:
                self._waiting_to_encode -= 1

    def _current_batch(self) -> Batch:
        """It has no photos once a class that it guesses is gone."""
        batch, known = self._batches[-1], {*self._book.classes, NO_CLASS}
        guessed = {name for pick in batch.picks for guess in pick.guesses for name in self._book.names_in(guess)}
        return batch if guessed <= known else Batch(batch.number, [])

    def _review_key(self) -> str:
        """It changes with the labels, and each time that the embedded photos have doubled."""
        return f"{self._book.version} {int(self._features.is_ready.sum()).bit_length() if self._is_embedding else ''}"

    def _snapshot(self) -> Snapshot:
        with self.editing() as book:
            data = replace(self.photos.data, labels=np.array(book.labels))
        is_ready = self._features.is_ready.copy()  # before the features, which exist once a photo is ready
        drawn = self.photos.drawn[~np.isin(self.photos.drawn, list(self._features.unreadable))]
        is_brought = self.photos.data.labels != UNLABELLED
        return Snapshot(data, FeatureSet(self._features.pooled), is_ready, drawn, is_brought, self._seed, self._space)
