"""Saving the model, and how far that has come, for every tab to see."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock

from shotgap._utils.messages import cause_of, count, option, require
from shotgap.data.dataset import Dataset
from shotgap.model.folder import MODEL_FILE
from shotgap.report.fit import Fit


@dataclass(frozen=True)
class Outcome:
    is_saved: bool
    sentence: str
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Saving:
    folder: str
    exists: bool
    is_running: bool
    outcome: Outcome | None
    is_outdated: bool  # whether the labels have changed since that
    command: str


class ModelSaver:
    def __init__(self, folder: Path, fit: Callable[[Dataset, bool], Fit], command: Callable[[bool, bool], str]) -> None:
        """`fit` takes the labelled photos, and whether it may overwrite.

        `command` does the same later, given whether the table has rows and whether the folder has a model.
        """
        self._folder, self._fit, self._command = folder, fit, command
        self.running = Lock()
        self.fitted: Fit | None = None
        self._outcome: Outcome | None = None
        self._labels: list[str] = []

    def status(self, labels: list[str], has_rows: bool) -> Saving:
        exists, is_outdated = (self._folder / MODEL_FILE).exists(), bool(self._outcome) and labels != self._labels
        command = self._command(has_rows, exists)
        return Saving(str(self._folder), exists, self.running.locked(), self._outcome, is_outdated, command)

    def save(self, data: Dataset, labels: list[str], overwrite: bool, encoding: Lock) -> None:
        """`labels` are those of every photo. `encoding` is held by whatever else uses the encoder."""
        require(len(data.classes) >= 2, "A model needs photos of two classes. Label some more.")
        require(
            overwrite or not (self._folder / MODEL_FILE).exists(),
            f"{self._folder} holds a model by now. Replace it, or start again with another {option('model')}.",
        )
        require(self.running.acquire(blocking=False), "The model is being saved already.")
        try:
            self._outcome, self._labels = None, labels
            with encoding:
                self.fitted = fitted = self._fit(data, overwrite)
            made = f"{count(len(fitted.classes), 'class')}, from {count(fitted.data.images, 'photo')}"
            self._outcome = Outcome(True, f"Saved in {self._folder}: {made}.", fitted.warnings)
        except Exception as error:
            self._outcome = Outcome(False, f"The model was not saved: {cause_of(error)}")
            raise
        finally:
            self.running.release()
