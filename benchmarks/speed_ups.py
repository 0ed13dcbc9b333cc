"""Each CPU speed-up against the plain way. One that gains under a tenth does not earn its code.

The allocator's setting cannot be undone, so every timing has a process of its own.
"""

import subprocess
import sys
import time
from collections.abc import Callable

import torch
from common import DINO, publish

from shotgap.cli.allocator import keep_freed_memory
from shotgap.encoders.arithmetic import embedding_arithmetic
from shotgap.encoders.backbones import built_in_network
from shotgap.encoders.pretrained import load_pretrained
from shotgap.encoders.winograd import Convolution3x3
from shotgap.report.blocks import Table

ROUNDS, SECONDS = 2, 4
CASES = [  # the speed-up, the network, the side of its images, their number, and whether it trains
    ("Winograd", "resnet12", 32, 64, True),
    ("Winograd", "resnet12", 84, 28, False),
    ("mallopt", "convnet64", 32, 64, True),
    ("mallopt", "convnet64", 84, 64, True),
    ("mallopt", DINO, 224, 8, False),
]


def one_batch(name: str, side: int, images: int, trains: bool, by_winograd: bool) -> Callable[[], None]:
    network = load_pretrained(name, None, "squash").network if name == DINO else built_in_network(name, side)
    network.to(memory_format=torch.channels_last).train(trains)
    for layer in network.modules():
        if isinstance(layer, Convolution3x3):
            layer.training = by_winograd
    batch = torch.randn(images, 3, side, side).to(memory_format=torch.channels_last)

    def embed() -> None:
        with torch.no_grad(), embedding_arithmetic(batch.device):
            network(batch)

    return (lambda: network(batch).square().mean().backward()) if trains else embed


def images_a_second(case: int, is_on: bool) -> float:
    speed_up, name, side, images, trains = CASES[case]
    if is_on or speed_up != "mallopt":
        keep_freed_memory()
    run = one_batch(name, side, images, trains, by_winograd=is_on)
    run()
    started, batches = time.perf_counter(), 0
    while time.perf_counter() - started < SECONDS:
        run()
        batches += 1
    return batches * images / (time.perf_counter() - started)


def main() -> None:
    rows = []
    for case, (speed_up, name, side, _, trains) in enumerate(CASES):
        commands = [[sys.executable, __file__, str(case), state] for state in ("off", "on")]
        rates = [[float(subprocess.check_output(command)) for command in commands] for _ in range(ROUNDS)]
        without, with_it = map(max, zip(*rates, strict=True))
        work = f"{'training' if trains else 'embedding'}, {name} at {side} px"
        rows.append([speed_up, work, f"{without:,.1f}", f"{with_it:,.1f}", f"{with_it / without - 1:+.0%}"])
    publish("speed-ups", Table("Images a second", ["speed-up", "work", "without", "with", "gain"], rows))


if __name__ == "__main__":
    if sys.argv[1:]:
        print(images_a_second(int(sys.argv[1]), sys.argv[2] == "on"))
    else:
        main()
