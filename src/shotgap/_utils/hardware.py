"""Where the work runs: the device, its generators, and the processes under torchrun."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import nn

from shotgap._utils.messages import InputError, count, option, require

Message = TypeVar("Message")


def choose_device(name: str | torch.device | None) -> torch.device:
    """The named device, or the best one present."""
    if name is None or name == "auto":
        if torch.cuda.is_available():
            return torch.device("cuda")
        # Processes cannot exchange tensors on an Apple GPU.
        return torch.device("mps" if torch.mps.is_available() and _process_count() == 1 else "cpu")
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"{option('device', name)} is not available here. Use {option('device', 'cpu')}, or leave it out."
        ) from error
    return device


def _process_count() -> int:
    return int(os.environ.get("WORLD_SIZE", "1"))


def _describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    processor = torch.cpu.get_capabilities().get("cpu_name", "CPU")
    return f"{processor}, {count(torch.get_num_threads(), 'thread')}" if device.type == "cpu" else device.type


def free_memory(device: torch.device) -> int | None:
    """The bytes that a GPU can still give this process. None for any other device."""
    if device.type == "cuda":
        kept_for_reuse = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + kept_for_reuse
    if device.type == "mps":
        return max(0, torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory())
    return None


def affordable(wanted: int, bytes_each: int, device: torch.device) -> int:
    """How many of something to work on at once: as many as wanted, if they fit the free memory, and at least one."""
    free = free_memory(device)
    return wanted if free is None else max(1, min(wanted, free // bytes_each))


def image_layout(device: torch.device) -> torch.memory_format:
    """Channels-last is quicker. But on Apple's GPUs, batch norm's backward pass crashes on it or gives wrong values."""
    return torch.channels_last if device.type in ("cpu", "cuda") else torch.contiguous_format


@dataclass(frozen=True)
class Workers:
    """This process among those that torchrun started. On its own, it is rank 0 of 1."""

    device: torch.device
    rank: int = 0
    size: int = 1
    accelerator: Any = None

    @classmethod
    def join(cls, device: torch.device) -> "Workers":
        if _process_count() == 1:
            return cls(device)
        from accelerate import Accelerator, DistributedDataParallelKwargs

        # Pretrained backbones carry parameters that no feature depends on, such as a mask token.
        options = DistributedDataParallelKwargs(find_unused_parameters=True)
        accelerator = Accelerator(cpu=device.type == "cpu", kwargs_handlers=[options])
        require(
            accelerator.num_processes == _process_count(),  # or each would take itself for the one that writes
            f"torchrun's processes cannot work together on {device.type}. "
            f"Give {option('device', 'cpu')}, or run without torchrun.",
        )
        place = device if device.type == "cpu" else accelerator.device
        return cls(place, accelerator.process_index, accelerator.num_processes, accelerator)

    @property
    def writes(self) -> bool:
        return self.rank == 0

    @property
    def description(self) -> str:
        """For a record of what some work took."""
        each = _describe(self.device)
        return each if self.size == 1 else f"{self.size} x {each}"

    def synchronised(self, module: nn.Module) -> nn.Module:
        """The module, with its gradients averaged over the processes."""
        wrapped: nn.Module = self.accelerator.prepare_model(module) if self.accelerator else module
        return wrapped

    def mean(self, *values: float) -> list[float]:
        if self.accelerator is None:
            return list(values)
        total = self.accelerator.reduce(torch.tensor(values, device=self.device), "sum")
        return [float(value) / self.size for value in total]

    def share_buffers(self, module: nn.Module) -> None:
        """Give every process rank 0's batch-norm statistics."""
        if self.accelerator is not None:
            for buffer in module.buffers():
                torch.distributed.broadcast(buffer, src=0)

    def gather(self, message: Message) -> list[Message]:
        """Every process's, in the order of their ranks."""
        gathered = [message] * self.size
        if self.accelerator is not None:
            torch.distributed.all_gather_object(gathered, message)
        return gathered

    def wait(self) -> None:
        if self.accelerator is not None:
            self.accelerator.wait_for_everyone()


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Draw from `seed` on the CPU and the device inside the block, and leave the caller's generators as they were."""
    devices = [] if device is None or device.type == "cpu" else [device]
    with torch.random.fork_rng(devices, device_type=devices[0].type if devices else "cuda"):
        torch.default_generator.manual_seed(seed)
        for accelerator in devices:
            state = torch.Generator(accelerator).manual_seed(seed).get_state()
            torch.get_device_module(accelerator).set_rng_state(state, accelerator)
        yield


def has_bfloat16(device: torch.device) -> bool:
    """In its hardware: emulation is many times slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def mixed_precision(device: torch.device, on_cpu: bool = False) -> torch.autocast:
    """bfloat16 where the device has it. Its range is float32's, so no loss needs scaling."""
    if device.type == "cuda" and has_bfloat16(device):
        return torch.autocast("cuda", dtype=torch.bfloat16)
    return torch.autocast("cpu", dtype=torch.bfloat16, enabled=on_cpu and has_bfloat16(device))
