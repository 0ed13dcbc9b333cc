"""The commands that act on a verdict, with the user's own data and options in them. None replaces a file."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import count
from pathlib import Path
from typing import Any

from shotgap._utils.messages import command_line
from shotgap._utils.options.images import ImageOptions
from shotgap._utils.options.read import ReadOptions
from shotgap._utils.options.shared import SHARED
from shotgap.advice.actions import Action
from shotgap.api.command_words import as_word, flag_words
from shotgap.api.suggest import MOST_SUGGESTIONS
from shotgap.data.archives import is_archive
from shotgap.data.load import as_paths, is_path
from shotgap.encoders.choose import DEFAULT_ENCODER, EncoderChoice, Trained
from shotgap.research.analysis.verdict import LearnerVerdict

_PLACEHOLDERS = {
    "DATA": "your labelled images, as files",
    "UNLABELLED": "a folder of photos that have no labels yet",
    "UNLABELLED.npz": "the features of photos that have no labels yet",
    "PHOTOS": "the labelled photos that these features were made from",
}
_READING = [field.name for field in fields(ReadOptions) if SHARED[field.name].flag_type is not None]
_READ_BY_LABEL = ("class_level", "group_by", "path_column", "label_column", "images", "encoding", "value_range")
_IMAGE_OPTIONS = [field.name for field in fields(ImageOptions) if field.name not in _READING]


@dataclass(frozen=True)
class Invocation:
    """How diagnose was called."""

    arguments: Mapping[str, Any]
    encoders: Sequence[EncoderChoice]  # as they were named; empty for the default
    has_images: bool
    has_own_split: bool  # or else any part that was asked for is a RUN's

    def with_command(self, action: Action) -> Action:
        steps = self._steps(action)
        used = {word: meaning for word, meaning in _PLACEHOLDERS.items() if self._is_placeholder(word, steps)}
        commands = [command_line(["shotgap", *step]) for step in steps]
        action = replace(action, command=" && ".join(commands), commands=commands, placeholders=used)
        return replace(action, in_browser=self._label()) if action.kind == "labels" else action

    def for_episodes(self, verdict: LearnerVerdict, classes: int, has_adapter: bool) -> str:
        """The next command after a diagnosis of one learner."""
        gain, named = verdict.gains["learner"], self._named_encoders()
        learner_will_do = "learner" in verdict.tied and gain is not None and gain.low > 0  # and it costs nothing
        if verdict.action == "learner" or (verdict.action == "unclear" and (learner_will_do or not verdict.tied)):
            learner = verdict.best_other_learner if verdict.action == "learner" else "auto"
            words = [*self._fit(), "--learner", learner, "--out", _unused("model")]
        elif verdict.action != "features":
            excluded = [word for source in self._sources() for word in ("--exclude", source)]
            table_flags = self._flags("path_column", "label_column", "images", "encoding", "value_range", "skip_bad")
            words = [*self._suggest(classes * min(verdict.shot, 10)), *self._encoding(), *excluded, *table_flags]
        elif self.has_images and named and named != [DEFAULT_ENCODER] and len(self._sources()) == 1:
            words = ["compare", *self._data(), "--encoder", named[0], "--encoder", DEFAULT_ENCODER]
        elif len(self._sources()) == 1:
            words = ["train", *self._data(), *([] if has_adapter else self._encoding()), "--out", _unused("run")]
        else:
            words = [*self._fit("thorough"), "--out", _unused("model")]
        return command_line(["shotgap", *words])

    def _steps(self, action: Action) -> list[list[str]]:
        saved = self.arguments["out"]
        model = _unused("model") if saved is None else as_word(saved)
        # Each action has its own name, so that one can follow another.
        out = ["--out", _unused("model-thorough" if action.kind == "features" else "model")]
        fit = [*self._fit(), *out]
        if action.kind == "labels":
            suggest = [*self._suggest(action.photos or 1), "--model", model]
            return [fit, suggest] if saved is None else [suggest]
        if action.kind == "check":
            listing = [] if action.photos is None else ["--suspects", str(action.photos)]
            return [["diagnose", *self._fit()[1:], *listing, "--report", _unused("suspects", ".html")]]
        if action.kind == "stop" or action.measured:
            return [fit]
        kept = ("split", "names") if self.has_own_split else ("names",)
        # The gain is that of the default encoders at their own size, whatever was diagnosed.
        data = [*self._data(), *self._flags(*kept)] if self.has_images else ["PHOTOS"]
        return [["fit", *data, "--effort", "thorough", *self._flags("seed", "device"), *out]]

    def _label(self) -> str | None:
        """None where the page could not take the data as it was given."""
        paths, others = as_paths(self.arguments["data"]) or [], set(_READING) - {*_READ_BY_LABEL, "skip_bad"}
        is_unpacked = self._is_on_disk() and not any(path.is_file() and is_archive(path) for path in paths)
        if not (self.has_images and is_unpacked) or self._flags("split", *others) or len(self.encoders) > 1:
            return None
        labelled = [word for source in self._sources() for word in ("--labelled", source)]
        flags = [*self._flags(*_READ_BY_LABEL), *self._encoding(), "--out", _unused(_outside(paths, "labels"), ".csv")]
        return command_line(["shotgap", "label", "UNLABELLED", *labelled, *flags])

    def _fit(self, effort: str | None = None) -> list[str]:
        effort = effort or self.arguments["effort"]
        chosen = self._flags("split", "include_learned", "names", "seed", "device")
        return ["fit", *self._data(), *self._encoding(), *([] if effort == "normal" else ["--effort", effort]), *chosen]

    def _suggest(self, photos: int) -> list[str]:
        pool = "UNLABELLED" if self.has_images else "UNLABELLED.npz"
        return ["suggest", pool, "--count", str(min(photos, MOST_SUGGESTIONS)), "--out", _unused("to-label", ".csv")]

    def _sources(self) -> list[str]:
        return [as_word(path) for path in as_paths(self.arguments["data"]) or ()] if self._is_on_disk() else ["DATA"]

    def _is_on_disk(self) -> bool:
        """Labels or groups from Python are in no file."""
        has_own = any(self.arguments[name] is not None for name in ("labels", "groups"))
        return as_paths(self.arguments["data"]) is not None and not has_own

    def _data(self) -> list[str]:
        return [*self._sources(), *self._flags(*_READING)]

    def _named_encoders(self) -> list[str]:
        on_disk = (one for one in self.encoders if is_path(one) and not (isinstance(one, Trained) and one.path is None))
        return [os.fspath(one) for one in on_disk]  # type: ignore[arg-type]

    def _encoding(self) -> list[str]:
        return [
            *(word for name in self._named_encoders() for word in ("--encoder", name)),
            *self._flags(*_IMAGE_OPTIONS),
        ]

    def _flags(self, *names: str) -> list[str]:
        return flag_words(self.arguments, names)

    def _is_placeholder(self, word: str, steps: list[list[str]]) -> bool:
        is_users_own = self._is_on_disk() and word in self._sources()
        return any(word in step for step in steps) and not is_users_own


def _outside(folders: Sequence[Path], name: str) -> str:
    """A table inside a data folder would become part of that data."""
    place = Path()
    while place.resolve().name and any(place.resolve().is_relative_to(one.resolve()) for one in folders):
        place /= ".."
    return as_word(place / name)


def _unused(stem: str, suffix: str = "") -> str:
    names = (f"{stem}{f'-{number}' if number > 1 else ''}{suffix}" for number in count(1))
    return next(name for name in names if not Path(name).exists())
