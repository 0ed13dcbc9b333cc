"""A model that runs from its ONNX file."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

import numpy as np

from shotgap._utils.messages import count, option, printable, require, warn
from shotgap._utils.options.read import ReadOptions
from shotgap._utils.storage.cache import file_key
from shotgap.data.dataset import Array, Dataset
from shotgap.data.decode import decode_batches
from shotgap.data.features import fingerprints_in
from shotgap.data.leakage import History
from shotgap.data.resizing import ResizeSettings
from shotgap.inference.answers import AnswerBatch, OodThreshold
from shotgap.inference.checksum import CHECKSUM
from shotgap.inference.description import PROBABILITIES, Description, digests_in, numbered, signatures_in
from shotgap.inference.exemplars import Exemplar
from shotgap.inference.inputs import batch_rows, read_inputs
from shotgap.inference.predictor import Device, Predictor
from shotgap.inference.session import Session

_VALUES_A_RUN = 200_000  # so that a run's layers stay in the processor's cache
_RUNS_AT_ONCE = 2  # one keeps the cores busy while the other is in a step that has a single thread


class ExportedModel(Predictor):
    """What `shotgap.load` gives for an ONNX file. It predicts as a `Model` does, and never imports torch.

    Example:
        >>> file = shotgap.fit("photos").model.export("model.onnx")
        >>> shotgap.load(file).predict("new_photos/nut/050.png")
        ['nut']
    """

    def __init__(self, path: Path) -> None:
        self.path, self._session = path, Session(path)
        runtime = self._session.runtime
        self.description = described = Description.from_metadata(self._session.metadata, path)
        self.classes, self.learner, self.calibrated = described.classes, described.learner, described.calibrated
        self.normal, self.thresholds = described.normal, described.thresholds
        self._outputs = {output.name: output.shape[1:] for output in runtime.get_outputs()}
        self._inputs = shapes = {one.name: one.shape[1:] for one in runtime.get_inputs()}
        pixels = {numbered("pixels", place): list(one.shape) for place, one in enumerate(described.resize_by_input)}
        require(
            (shapes == pixels if pixels else list(shapes) == ["features"])
            and self._outputs.get(PROBABILITIES) == [len(self.classes)]
            and (self.normal is None or self.normal.name in self.classes)
            and len(self.thresholds or self.classes) == len(self.classes)
            and described.heat_map_input < max(1, len(pixels))
            and len(self.exemplar_digests) in (0, len(self.exemplars)),
            f"The graph in {path} does not fit its metadata. Export it again.",
        )
        self.threshold: OodThreshold | None = None
        if described.unfamiliar_distance is not None and "distance" in self._outputs:
            held_out = described.held_out_distances
            self.threshold = OodThreshold(
                described.unfamiliar_distance, None if held_out is None else np.array(held_out)
            )

    def __repr__(self) -> str:
        return printable(f"ExportedModel({len(self.classes)} classes, {self.learner} on {self.encoder_name})")

    @property
    def encoder_name(self) -> str:
        return self.description.encoder

    @property
    def resize_settings(self) -> ResizeSettings | None:
        return next(iter(self.description.resize_by_input), None)

    @property
    def decoded_at_once(self) -> Sequence[ResizeSettings]:
        return self.description.resize_by_input

    @property
    def width(self) -> int:
        return self.description.width

    @property
    def exemplars(self) -> Sequence[Exemplar]:
        return self.description.album

    @property
    def exemplar_digests(self) -> Array:
        return digests_in(self.description.album_digests)

    @property
    def histories(self) -> list[History]:
        described = self.description
        if "learned" not in described.model_fields_set:
            warn(f"{self.path} does not say which images it learned from. Any among these inflate the score.")
        learned, chosen_on = digests_in(described.learned), digests_in(described.chosen_on)
        return [History(learned, chosen_on, signatures=signatures_in(described.signatures))]

    def answers(
        self, inputs: Any, reading: ReadOptions, device: Device, with_heat: bool = False
    ) -> Iterator[AnswerBatch]:
        for data in read_inputs(inputs, self.resize_settings, self.width, reading):
            if data.images is None:
                self._check_features(data)
            for batch in map(data.select, batch_rows(data, self.decoded_at_once)):
                yield self.batch_from(batch, *self.outputs_for(batch, device, with_heat))

    def on_one_thread(self) -> Self:
        """A copy, for a caller that runs several batches side by side."""
        twin = copy.copy(self)
        twin._session = copy.copy(self._session)  # which opens the file again
        twin._session.threads = 1
        return twin

    def run(self, feed: dict[str, Array]) -> dict[str, Array]:
        """Every output by name, for one row or more of each input."""
        first, names, runtime = next(iter(feed.values())), list(self._outputs), self._session.runtime
        # A transformer in int8 finds its scales anew in each run, so an image would depend on the others in it.
        is_single = self.description.int8 or runtime.get_inputs()[0].shape[0] == 1
        length = 1 if is_single else max(1, _VALUES_A_RUN // max(own[0].size for own in feed.values()))

        def run_from(start: int) -> Any:
            return runtime.run(names, {name: values[start : start + length] for name, values in feed.items()})

        with ThreadPoolExecutor(_RUNS_AT_ONCE) as pool:
            each = map if self._session.threads == 1 or len(first) <= length else pool.map
            parts = zip(*each(run_from, range(0, len(first), length)), strict=True)
        return dict(zip(names, map(np.concatenate, parts), strict=True))

    def outputs_for(self, data: Dataset, device: Device, with_heat: bool) -> tuple[dict[str, Array], dict[int, str]]:
        require(
            device is None or str(device) in ("cpu", "auto"),
            f"An ONNX file runs on the CPU. Leave out {option('device')}, or give the MODEL folder.",
        )
        feed, failures = feed_of(data, self.description.resize_by_input, self._session.threads)
        given = self.run(feed) if len(failures) < len(data) else {}
        require(
            not any(np.isnan(values).any() for values in given.values()),
            f"{self.path} is damaged: its answers are not numbers. Copy or export it again.",
        )
        return {name: own for name, own in given.items() if with_heat or name != "heat_map"}, failures

    def batch_from(self, data: Dataset, outputs: Mapping[str, Array], failures: dict[int, str]) -> AnswerBatch:
        mapped = self.description.resize_by_input[self.description.heat_map_input] if "heat_map" in outputs else None
        return self.batch_of(data, failures, outputs, self.threshold, mapped)

    def fingerprint(self) -> str:
        """The first release's files have no checksum."""
        return self._session.metadata.get(CHECKSUM) or file_key(self.path)

    def _check_features(self, data: Dataset) -> None:
        require(
            self.resize_settings is None, f"{self.path} takes images, and these are features. Give the MODEL folder."
        )
        expected, actual = set(self.description.fingerprints), fingerprints_in(data.encoder)
        require(
            expected & actual or not (expected and actual),
            f"These features come from {data.encoder.get('encoder')}, and {self.path} expects other weights or "
            "preprocessing. Embed them again with the encoder that it was made with.",
        )
        if expected and not actual:
            warn(f"These features do not say which encoder made them. They must come from {self.encoder_name}.")
        width = self._inputs["features"][0]
        require(
            data.matrix.shape[1] == width,
            f"These rows have {count(data.matrix.shape[1], 'feature')}, and {self.path} expects {width}.",
        )


def feed_of(
    data: Dataset, resize_by_input: Sequence[ResizeSettings], threads: int = 0
) -> tuple[dict[str, Array], dict[int, str]]:
    """The graph's inputs for the rows that can be read, and the causes of the others."""
    if data.images is None:
        return {"features": data.matrix}, {}
    decoded = [
        next(decode_batches(data, np.arange(len(data)), resize_settings, len(data), threads))
        for resize_settings in resize_by_input
    ]
    failures = {row: cause for one in decoded for row, cause in one.failures.items()}
    pixels = (one.pixels[~np.isin(one.rows, list(failures))] for one in decoded)
    return {numbered("pixels", place): own for place, own in enumerate(pixels)}, failures
