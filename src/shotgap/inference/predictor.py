"""What a fitted model and its ONNX file have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress, islice
from typing import TYPE_CHECKING, Any, Literal, Union, overload

import numpy as np
from PIL import Image

from shotgap._utils.messages import command, count, first_few, option, require, silenced, warn
from shotgap._utils.options.read import ReadOptions
from shotgap.data.chosen_bands import reading_for
from shotgap.data.dataset import Array, Dataset
from shotgap.data.label_sets import indicators, joined, labels_in
from shotgap.data.leakage import History
from shotgap.data.multi_label import with_only
from shotgap.data.resizing import ResizeSettings
from shotgap.data.sources import open_for, size_of
from shotgap.inference.answers import AnswerBatch, OodThreshold
from shotgap.inference.channels import in_rgb
from shotgap.inference.description import PROBABILITIES
from shotgap.inference.exemplars import Exemplar
from shotgap.inference.heat_maps import HeatMap
from shotgap.inference.normal_class import ANOMALY, NormalClass

if TYPE_CHECKING:
    import torch

Device = Union[str, "torch.device", None]


class Predictor(ABC):
    classes: list[str]
    learner: str
    calibrated: bool
    normal: NormalClass | None
    thresholds: list[float] | None  # of a multi-label model: the probability from which each label is given

    @abstractmethod
    def answers(
        self, inputs: Any, reading: ReadOptions, device: Device, with_heat: bool = False
    ) -> Iterator[AnswerBatch]: ...

    @abstractmethod
    def outputs_for(self, data: Dataset, device: Device, with_heat: bool) -> tuple[dict[str, Array], dict[int, str]]:
        """Of a batch of images: the outputs of its ONNX graph for those that can be read, and the others' causes."""

    @abstractmethod
    def batch_from(self, data: Dataset, outputs: Mapping[str, Array], failures: dict[int, str]) -> AnswerBatch:
        """What those say."""

    @abstractmethod
    def fingerprint(self) -> str:
        """Two models that share it give the same outputs."""

    def batch_of(
        self,
        data: Dataset,
        failures: dict[int, str],
        outputs: Mapping[str, Array],
        threshold: OodThreshold | None,
        mapped: ResizeSettings | None,
    ) -> AnswerBatch:
        """From the outputs of its ONNX graph, or the like of them. Any heat maps lie over the pixels of `mapped`."""
        if len(failures) == len(data):
            return AnswerBatch(data, failures, np.zeros((0, len(self.classes)), np.float32))
        probabilities, normal, grids = outputs[PROBABILITIES], self.normal, outputs.get("heat_map")
        batch = AnswerBatch(data, failures, probabilities, outputs.get("distance"), outputs.get("nearest"), threshold)
        if grids is not None and mapped is not None:
            batch = replace(
                batch, heat_maps=[HeatMap(grid, mapped, normal.threshold if normal else None) for grid in grids]
            )
        if normal is None:
            return batch
        is_called_normal = probabilities.argmax(axis=1) == self.classes.index(normal.name)
        return replace(
            batch, normal=normal, is_called_normal=is_called_normal, anomaly_scores=outputs.get("anomaly_score")
        )

    def reading_as_fitted(self, reading: ReadOptions) -> ReadOptions:
        """For labelled data that it is about to get."""
        known = tuple(self.classes) if self.is_multi_label else ()
        return replace(reading_for(self.resize_settings, reading), multi_label=self.is_multi_label, known_labels=known)

    def in_own_classes(self, data: Dataset) -> Dataset:
        """A detector has one name for every defect. A multi-label model passes over the labels that it lacks."""
        if self.is_multi_label:
            return with_only(data, self.classes)
        if self.normal is None or not self.is_detector:
            return data
        return replace(data, labels=np.where(data.labels == self.normal.name, data.labels, ANOMALY))

    def decide(self, probabilities: Array) -> tuple[Array, Array]:
        """Each row's answer, as a `Dataset` spells a label; and the chance that all of it is right."""
        if self.thresholds is None:
            return np.array(self.classes)[probabilities.argmax(axis=1)], probabilities.max(axis=1)
        is_given = probabilities >= np.array(self.thresholds)
        answers = np.array([joined(compress(self.classes, row)) for row in is_given.tolist()], dtype=np.str_)
        return answers, np.where(is_given, probabilities, 1 - probabilities).prod(axis=1)

    def indicators_of(self, labels: Array) -> Array:
        """(images, classes): whether each has that class, or that label."""
        return indicators(labels, self.classes) if self.is_multi_label else labels[:, None] == np.array(self.classes)

    def chance_of(self, labels: Array, probabilities: Array) -> Array:
        """That each row's label, which the model must know, is all right, by those probabilities."""
        has = self.indicators_of(labels)
        return (
            np.where(has, probabilities, 1 - probabilities).prod(axis=1) if self.is_multi_label else probabilities[has]
        )

    def knows(self, labels: Array) -> Array:
        """Whether each could be its answer, once the data is in its own classes."""
        return np.isin(labels, self.classes) | self.is_multi_label

    def with_heat_maps(self, batch: AnswerBatch, device: Device) -> AnswerBatch:
        """A batch that came without them gets them by occlusion, which takes dozens of passes an image."""
        images, settings = batch.data.images, self.resize_settings
        require(images is not None, "Heat maps lie over images, and these are features. Give the images.")
        assert images is not None and settings is not None
        if batch.heat_maps is not None:
            return batch

        def probabilities_of(copies: list[Image.Image]) -> Array:
            return next(self.answers(copies, ReadOptions(), device)).probabilities

        rows = np.delete(batch.data.source_rows, list(batch.failures)).tolist()
        with silenced():
            maps = [HeatMap.by_occlusion(open_for(settings, images, row), settings, probabilities_of) for row in rows]
        return replace(batch, heat_maps=maps)

    @property
    @abstractmethod
    def encoder_name(self) -> str: ...

    @property
    @abstractmethod
    def resize_settings(self) -> ResizeSettings | None:
        """The first encoder's. None where the model takes features."""

    @property
    def decoded_at_once(self) -> Sequence[ResizeSettings]:
        """Those under which it holds the pixels of a whole batch."""
        return ()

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
    def is_multi_label(self) -> bool:
        return self.thresholds is not None

    @property
    def is_detector(self) -> bool:
        return self.normal is not None and self.normal.is_alone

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
    ) -> list[Any]:
        """The likeliest class of each image. It warns of any that is unfamiliar: unlike all the labelled ones.

        A multi-label model gives a list for each image: the labels whose probability reaches their `thresholds`.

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
        answers = self.decide(probabilities)[0].tolist()
        answers = list(map(labels_in, answers)) if self.is_multi_label else answers
        return [None if reject_unfamiliar and flag else own for own, flag in zip(answers, unfamiliar, strict=True)]

    def predict_proba(self, images: Any, *, channel_order: str = "rgb", device: Device = None) -> Array:
        """The probability of each class: (images, classes), in the order of `classes`. It warns as `predict` does.

        The rows of a multi-label model need not sum to 1.

        Args:
            images: As for `predict`. An unreadable one is an error here; `shotgap.predict` marks it and goes on.
            channel_order: As for `predict`.
            device: As for `predict`.

        Example:
            >>> shotgap.fit("photos").model.predict_proba("new_photos").shape
            (12, 3)
        """
        return self._judged(images, channel_order, device, rejects=False)[0]

    def anomaly_score(self, images: Any, *, channel_order: str = "rgb", device: Device = None) -> Array:
        """How unlike the normal class each image is: (images,). Past `model.normal.threshold`, it is flagged.

        A model that does not look at patches has no threshold, and gives the probability of its other classes.

        Args:
            images: As for `predict_proba`.
            channel_order: As for `predict`.
            device: As for `predict`.

        Example:
            >>> shotgap.fit("photos", normal="nut").model.anomaly_score("new_photos").shape
            (12,)
        """
        require(self.normal, f"This model has no normal class. Give {command('fit')} one as {option('normal')}.")
        scores = [batch.anomaly_scores for batch in self._readable(images, channel_order, device)]
        require(all(one is not None for one in scores), "The anomaly score is read from patches. Give the images.")
        return np.concatenate([np.asarray(one) for one in scores])

    def heat_map(self, image: Any, *, channel_order: str = "rgb", device: Device = None) -> Array:
        """Floats of one image's own height and width. Higher is more evidence for a defect, or else for its answer.

        Args:
            image: A path, a Pillow image, an array, a tensor or encoded bytes.
            channel_order: As for `predict`.
            device: As for `predict`.

        Example:
            >>> shotgap.fit("photos").model.heat_map("new_photos/nut/050.png").ndim
            2
        """
        batch, *others = islice(self._readable(image, channel_order, device, with_heat=True), 2)
        require(
            len(batch.data) == 1 and not others,
            f"heat_map() takes one image. For several, give shotgap.predict() {option('heat_maps')}.",
        )
        (heat_map,) = self.with_heat_maps(batch, device).heat_maps or ()
        assert batch.data.images is not None
        return heat_map.values(size_of(batch.data.images, int(batch.data.source_rows[0])))

    def _readable(
        self, images: Any, channel_order: str, device: Device, with_heat: bool = False
    ) -> Iterator[AnswerBatch]:
        reading = ReadOptions()
        inputs = in_rgb(images, channel_order, self.resize_settings, self.width, reading)
        for batch in self.answers(inputs, reading, device, with_heat):
            unreadable = [f"{batch.data.paths[row]} ({cause})" for row, cause in batch.failures.items()]
            require(
                not unreadable,
                f"{count(len(unreadable), 'image')} cannot be read: {first_few(unreadable)}. "
                "Replace them, or use shotgap.predict(), which marks them and goes on.",
            )
            yield batch

    def _judged(self, images: Any, channel_order: str, device: Device, rejects: bool) -> tuple[Array, Array]:
        """The probabilities, and which images are unfamiliar. Unless the caller rejects those, it is warned of them."""
        probabilities, flags, strangers = [], [], []
        for batch in self._readable(images, channel_order, device):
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
