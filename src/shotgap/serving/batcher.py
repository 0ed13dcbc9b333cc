"""One model for many requests: those that wait while it runs are answered together."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from shotgap._utils.messages import silenced
from shotgap._utils.options.read import ReadOptions
from shotgap.data.dataset import Dataset
from shotgap.data.sources import EncodedImages
from shotgap.inference.exported import ExportedModel
from shotgap.inference.prediction import DecisionRules, Prediction, predicted_images
from shotgap.inference.predictor import Device, Predictor
from shotgap.inference.session import thread_limit

_SMALL_FILE = 20e6  # bytes. Such a network's layers are too short to share between threads.


@dataclass(frozen=True)
class Upload:
    name: str  # only ever said back to the client
    content: bytes


class Batcher:
    def __init__(self, model: Predictor, rules: DecisionRules, device: Device) -> None:
        self._model, self._rules, self._device = model, rules, device
        self._waiting: list[tuple[Sequence[Upload], asyncio.Future[list[Prediction]]]] = []
        self._workers: list[asyncio.Task[None]] = []
        self._most_workers = 1
        if isinstance(model, ExportedModel) and model.path.stat().st_size < _SMALL_FILE:
            self._model, self._most_workers = model.on_one_thread(), thread_limit() or os.cpu_count() or 1
        self.images = 0  # that it has answered

    async def predict(self, uploads: Sequence[Upload]) -> list[Prediction]:
        own: asyncio.Future[list[Prediction]] = asyncio.get_running_loop().create_future()
        self._waiting.append((uploads, own))
        self._workers = [one for one in self._workers if not one.done()]
        if len(self._workers) < self._most_workers:
            self._workers.append(asyncio.create_task(self._answer_all()))
        return await asyncio.shield(own)

    async def _answer_all(self) -> None:
        while self._waiting:
            jobs, self._waiting = self._waiting, []
            outcomes = await asyncio.to_thread(self._outcomes, [uploads for uploads, _ in jobs])
            for (_, future), outcome in zip(jobs, outcomes, strict=True):
                self.images += 0 if isinstance(outcome, Exception) else len(outcome)
                future.set_exception(outcome) if isinstance(outcome, Exception) else future.set_result(outcome)

    def _outcomes(self, requests: list[Sequence[Upload]]) -> list[list[Prediction] | Exception]:
        try:
            predictions = iter(self.predict_now([upload for own in requests for upload in own]))
        except Exception as error:  # which must fail only the request that caused it
            return [error] if len(requests) == 1 else [self._outcomes([own])[0] for own in requests]
        return [list(islice(predictions, len(own))) for own in requests]

    def predict_now(self, uploads: Sequence[Upload]) -> list[Prediction]:
        images = EncodedImages([upload.content for upload in uploads])
        data = Dataset.of(images, "uploads", paths=[upload.name for upload in uploads])
        with silenced():
            batches = self._model.answers(data, ReadOptions(), self._device)
            return [one.prediction for batch in batches for one in predicted_images(batch, self._model, self._rules)]
