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
from shotgap.advice.diagnose import actions_of
from shotgap.advice.findings import Findings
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
}
_READING = [field.name for field in fields(ReadOptions) if field.name in SHARED and SHARED[field.name].flag_type]
_READING.append("multi_label")
_READ_BY_SUGGEST = ("path_column", "label_column", "images", "encoding", "value_range", "bands")
_READ_BY_LABEL = ("class_level", "group_by", "multi_label", *_READ_BY_SUGGEST)
_IMAGE_OPTIONS = [field.name for field in fields(ImageOptions) if field.name not in _READING]


@dataclass(frozen=True)
class Invocation:
    """How diagnose was called."""

    arguments: Mapping[str, Any]
    encoders: Sequence[EncoderChoice]  # as they were named; empty for the default
    has_images: bool
    has_own_split: bool  # or else any part that was asked for is a RUN's

    def with_commands(self, findings: Findings) -> tuple[Findings, str]:
        """And the first command of all."""
        assert findings.verdict is not None
        causes = [replace(cause, action=self._with_command(cause.action, cause.kind)) for cause in findings.causes]
        actions = actions_of(causes) or [self._with_command(one) for one in findings.verdict.actions]
        verdict = replace(findings.verdict, actions=actions)
        return replace(findings, causes=causes, verdict=verdict), actions[0].commands[0]

    def _with_command(self, action: Action, cause: str | None = None) -> Action:
        steps = self._steps(action, cause)
        used = {word: meaning for word, meaning in _PLACEHOLDERS.items() if self._is_placeholder(word, steps)}
        commands = [command_line(["shotgap", *step]) for step in steps]
        action = replace(action, command=" && ".join(commands), commands=commands, placeholders=used)
        is_any_photo = action.kind == "labels" and cause in (None, "chance", "few-labels")
        return replace(action, in_browser=self._label()) if is_any_photo else action

    def for_episodes(self, verdict: LearnerVerdict, classes: int, has_adapter: bool) -> str:
        """The next command after a diagnosis of one learner."""
        gain, named = verdict.gains["learner"], self._named_encoders()
        learner_will_do = "learner" in verdict.tied and gain is not None and gain.low > 0  # and it costs nothing
        if verdict.action == "learner" or (verdict.action == "unclear" and (learner_will_do or not verdict.tied)):
            learner = verdict.best_other_learner if verdict.action == "learner" else "auto"
            words = [*self._fit(), "--learner", learner, "--out", _unused("model")]
        elif verdict.action != "features":
            excluded = [word for source in self._sources() for word in ("--exclude", source)]
            table_flags = self._flags(*_READ_BY_SUGGEST, "skip_bad")
            words = [*self._suggest(classes * min(verdict.shot, 10)), *self._encoding(), *excluded, *table_flags]
        elif self.has_images and named and named != [DEFAULT_ENCODER] and len(self._sources()) == 1:
            words = ["compare", *self._data(), "--encoder", named[0], "--encoder", DEFAULT_ENCODER]
        elif len(self._sources()) == 1:
            words = ["train", *self._data(), *([] if has_adapter else self._encoding()), "--out", _unused("run")]
        else:
            words = [*self._fit("thorough"), "--out", _unused("model")]
        return command_line(["shotgap", *words])

    def _steps(self, action: Action, cause: str | None) -> list[list[str]]:
        saved, table = self.arguments["out"], self.arguments["to_label"]
        # Each action has its own name, so that one can follow another.
        out = ["--out", _unused({"features": "model-thorough", "detail": "model-detail"}.get(action.kind, "model"))]
        if action.kind == "detail":
            effort = "normal" if self.arguments["effort"] == "quick" else self.arguments["effort"]
            changed = {"effort": effort, "image_size": None, "resize": None, "tiles": action.tiles}
            return [[*replace(self, arguments={**self.arguments, **changed})._fit(), *out]]
        fit = [*self._fit(), *out]
        if action.to_label and table is not None:
            rows = [] if self.has_images else self._new()  # a table names the rows of a feature file
            return [["fit", *self._sources(), *rows, as_word(table), *fit[1 + len(self._sources()) :]]]
        if action.to_label or (cause == "shortcut" and self.arguments["new"] is None):
            table = _unused(_outside(self._folders(), "to-label"), ".csv")
            is_packed = any(map(is_archive, as_paths(self.arguments["new"]) or ()))  # no table can point into that
            return [
                [*self._diagnose(["UNLABELLED"] if is_packed else self._new() or ["UNLABELLED"]), "--to-label", table]
            ]
        if action.kind == "labels" and cause != "shortcut":
            suggest = [*self._suggest(action.photos or 1), "--model", out[1] if saved is None else as_word(saved)]
            return [fit, suggest] if saved is None else [suggest]
        if action.kind in ("check", "merge") and self.arguments["report"] is None:
            listing = [] if action.photos is None else ["--suspects", str(action.photos)]
            return [[*self._diagnose(self._new()), *listing, "--report", _unused("report", ".html")]]
        if action.kind != "features":
            return [fit]
        # The trial was of the default encoders at their own size, whatever was diagnosed.
        kept = self._flags("split") if self.has_own_split else []
        kept += self._flags("resize", "region", "mirror", "names", "normal", "tiles", "seed", "device")
        return [["fit", *self._data(), "--effort", "thorough", *kept, *out]]

    def _diagnose(self, new: Sequence[str]) -> list[str]:
        new_words = [word for source in new for word in ("--new", source)]
        return ["diagnose", *self._fit()[1:], *new_words, *self._flags("skip_trial")]

    def _new(self) -> list[str]:
        if (new := self.arguments["new"]) is None:
            return []
        return [as_word(path) for path in as_paths(new) or ()] or [self._unlabelled()]

    def _pool(self) -> str:
        return self._new()[0] if len(self._new()) == 1 and not is_archive(Path(self._new()[0])) else self._unlabelled()

    def _unlabelled(self) -> str:
        return "UNLABELLED" if self.has_images else "UNLABELLED.npz"

    def _folders(self) -> list[Path]:
        return [path for name in ("data", "new") for path in as_paths(self.arguments[name]) or ()]

    def _label(self) -> str | None:
        """None where the page could not take the data as it was given."""
        paths, others = as_paths(self.arguments["data"]) or [], set(_READING) - {*_READ_BY_LABEL, "skip_bad"}
        is_unpacked = self._is_on_disk() and not any(path.is_file() and is_archive(path) for path in paths)
        if not (self.has_images and is_unpacked) or self._flags("split", *others) or len(self.encoders) > 1:
            return None
        labelled = [word for source in self._sources() for word in ("--labelled", source)]
        flags = [*self._flags(*_READ_BY_LABEL), *self._encoding(), "--out", _unused(_outside(paths, "labels"), ".csv")]
        return command_line(["shotgap", "label", self._pool(), *labelled, *flags])

    def _fit(self, effort: str | None = None) -> list[str]:
        effort = effort or self.arguments["effort"]
        chosen = self._flags("split", "include_learned", "names", "normal", "tiles", "seed", "device")
        return ["fit", *self._data(), *self._encoding(), *([] if effort == "normal" else ["--effort", effort]), *chosen]

    def _suggest(self, photos: int) -> list[str]:
        return [
            "suggest",
            self._pool(),
            "--count",
            str(min(photos, MOST_SUGGESTIONS)),
            "--out",
            _unused("to-label", ".csv"),
        ]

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
        is_users_own = word in map(as_word, self._folders())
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
