"""What a fitted model and its ONNX file have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, Union, overload

import numpy as np

from shotgap._utils.messages import command, count, first_few, option, require, warn
from shotgap._utils.options.read import ReadOptions
from shotgap.data.dataset import Array
from shotgap.data.images import ResizeSettings
from shotgap.data.leakage import History
from shotgap.inference.answers import AnswerBatch
from shotgap.inference.channels import in_rgb
from shotgap.inference.exemplars import Exemplar

if TYPE_CHECKING:
    import torch

Device = Union[str, "torch.device", None]


class Predictor(ABC):
    classes: list[str]
    learner: str
    calibrated: bool

    @abstractmethod
    def answers(self, inputs: Any, reading: ReadOptions, device: Device) -> Iterator[AnswerBatch]: ...

    @property
    @abstractmethod
    def encoder_name(self) -> str: ...

    @property
    @abstractmethod
    def resize_settings(self) -> ResizeSettings | None:
        """The first encoder's. None where the model takes features."""

    @property
    @abstractmethod
    def width(self) -> int:
        """Of the first encoder's output."""

    @property
    @abstractmethod
    def exemplars(self) -> Sequence[Exemplar]:
        """The labelled images that an answer's `nearest` counts in."""

    @property
    @abstractmethod
    def exemplar_digests(self) -> Array:
        """One for each of those images, or none where an earlier release did not store them."""

    @property
    def exemplar_files(self) -> Sequence[str]:
        """Where they lay, if an earlier release stored that."""
        return ()

    @property
    @abstractmethod
    def histories(self) -> list[History]: ...

    @overload
    def predict(
        self, images: Any, *, reject_unfamiliar: Literal[False] = ..., channel_order: str = ..., device: Device = ...
    ) -> list[str]: ...

    @overload
    def predict(
        self, images: Any, *, reject_unfamiliar: bool, channel_order: str = ..., device: Device = ...
    ) -> list[str | None]: ...

    def predict(
        self, images: Any, *, reject_unfamiliar: bool = False, channel_order: str = "rgb", device: Device = None
    ) -> list[str] | list[str | None]:
        """The likeliest class of each image. It warns of any that is unfamiliar: unlike all the labelled ones.

        Args:
            images: One image or several: paths, a folder, Pillow images, arrays, tensors or encoded bytes. A model
                that was fitted on features takes features.
            reject_unfamiliar: Give None for an unfamiliar image, and no warning.
            channel_order: Of arrays and tensors: rgb, or bgr as OpenCV gives them.
            device: cpu, cuda, cuda:1 or mps. Default: the best one present. An ONNX file runs on the CPU.

        Example:
            >>> model = shotgap.fit("photos").model
            >>> model.predict("new_photos/nut/050.png")
            ['nut']
        """
        probabilities, unfamiliar = self._judged(images, channel_order, device, reject_unfamiliar)
        return [
            None if reject_unfamiliar and is_unfamiliar else self.classes[index]
            for index, is_unfamiliar in zip(probabilities.argmax(axis=1), unfamiliar, strict=True)
        ]

    def predict_proba(self, images: Any, *, channel_order: str = "rgb", device: Device = None) -> Array:
        """The probability of each class: (images, classes), in the order of `classes`. It warns as `predict` does.

        Args:
            images: As for `predict`. An unreadable one is an error here; `shotgap.predict` marks it and goes on.
            channel_order: As for `predict`.
            device: As for `predict`.

        Example:
            >>> shotgap.fit("photos").model.predict_proba("new_photos").shape
            (12, 3)
        """
        return self._judged(images, channel_order, device, rejects=False)[0]

    def _judged(self, images: Any, channel_order: str, device: Device, rejects: bool) -> tuple[Array, Array]:
        """The probabilities, and which images are unfamiliar. Unless the caller rejects those, it is warned of them."""
        reading, probabilities, flags, strangers = ReadOptions(), [], [], []
        for batch in self.answers(
            in_rgb(images, channel_order, self.resize_settings, self.width, reading), reading, device
        ):
            unreadable = [f"{batch.data.paths[row]} ({cause})" for row, cause in batch.failures.items()]
            require(
                not unreadable,
                f"{count(len(unreadable), 'image')} cannot be read: {first_few(unreadable)}. "
                "Replace them, or use shotgap.predict(), which marks them and goes on.",
            )
            if (unfamiliar := batch.unfamiliar(None)) is None:
                require(
                    not rejects,
                    "This file is from the first release, whose files have no `unfamiliar` flag. "
                    f"Run {command('export')} on its MODEL again.",
                )
                unfamiliar = np.zeros(len(batch.data), dtype=bool)
            probabilities.append(batch.probabilities)
            flags.append(unfamiliar)
            strangers += batch.data.paths[unfamiliar].tolist()
        if strangers and not rejects:
            warn(
                f"{len(strangers):,} of {count(sum(map(len, flags)), 'image')} may be of no known class, however "
                f"sure the answer (unfamiliar: {first_few(strangers, 5)}). "
                f"For None in their place, give predict() {option('reject_unfamiliar', True)}."
            )
        return np.concatenate(probabilities), np.concatenate(flags)
