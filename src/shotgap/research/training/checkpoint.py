"""All that a run needs to go on from where it stopped."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from torch import nn

from shotgap._utils.storage.documents import Json
from shotgap.encoders.stored import Weights


@dataclass
class Checkpoint:
    stage: int = 0  # its place in the list of stages
    step: int = 0
    seconds: float = 0.0
    hardware: list[str] = field(default_factory=list)  # that spent those seconds: a run may resume elsewhere
    metrics: list[Json] = field(default_factory=list)
    chosen: Json | None = None  # the entry of `metrics` that validated best
    network: Weights = field(default_factory=dict)  # the body and the heads of the stage
    optimizer: Weights = field(default_factory=dict)
    phase1: Weights = field(default_factory=dict)
    best: Weights = field(default_factory=dict)  # the body alone, as it was at `chosen`


def snapshot(module: nn.Module) -> Weights:
    return {name: tensor.detach().to("cpu", copy=True) for name, tensor in module.state_dict().items()}


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Turn Ctrl-C and SIGTERM into a flag, so that the step ends cleanly. A second one stops at once."""
    requested = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield requested
        return

    def handle(*_: object) -> None:
        if requested.is_set():
            raise KeyboardInterrupt
        requested.set()

    previous = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield requested
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
