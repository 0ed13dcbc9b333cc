"""The rows of speed.py that handle images: training, and embedding large photos."""

import itertools
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import timm
import torch
from common import RESNET
from PIL import Image
from sklearn.datasets import load_sample_images
from torch import nn
from torchvision import transforms

import shotgap
from shotgap._utils.options.read import ReadOptions
from shotgap.cli.allocator import keep_freed_memory
from shotgap.data.load import load
from shotgap.data.pixel_store import pixel_store
from shotgap.data.resizing import ResizeSettings
from shotgap.encoders.backbones.convnet64 import convnet64
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.pretrained import load_pretrained
from shotgap.research.training.objectives.supervised import Supervised

BATCH, STEPS, PHOTOS = 64, 150, 48
TRAINING_FLOPS = (
    2 * 9 * 64 * (2 * 3 * 32**2 + 3 * 64 * (16**2 + 8**2 + 4**2))
)  # per image; the first layer needs no input gradient


def stock_network() -> nn.Module:
    blocks = [
        nn.Sequential(nn.Conv2d(width, 64, 3, padding=1, bias=False), nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(2))
        for width in (3, 64, 64, 64)
    ]
    return nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten())


class StockDataset(torch.utils.data.Dataset):
    """As torchvision's CIFAR100: decoded images in memory, transformed one at a time."""

    def __init__(self, pixels: np.ndarray) -> None:
        self.pixels = pixels
        crop = transforms.RandomCrop(32, padding=3, padding_mode="reflect")
        self.transform = transforms.Compose(
            [crop, transforms.RandomHorizontalFlip(), transforms.ToTensor(), transforms.Normalize(0.5, 0.25)]
        )

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, row: int):
        return self.transform(Image.fromarray(self.pixels[row])), row % 64


def stock_rate(file: str, workers: int) -> float:
    network = nn.Sequential(stock_network(), nn.Linear(64, 64, bias=False))
    optimizer = torch.optim.SGD(network.parameters(), 0.05, momentum=0.9, nesterov=True, weight_decay=1e-3)
    loader, stamps = (
        torch.utils.data.DataLoader(StockDataset(np.load(file)), BATCH, shuffle=True, num_workers=workers),
        [],
    )
    for images, targets in itertools.islice(loader, STEPS // 2):
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(images), targets).backward()
        optimizer.step()
        stamps.append(time.perf_counter())
    return BATCH * (len(stamps) - 11) / (stamps[-1] - stamps[10])


def training(cifar: Path, scratch: Path, flops: float) -> list[str]:
    data = load(cifar, ReadOptions(benchmark="cifar-fs"))
    data = data.select(np.arange(len(data)) % 4 == 0)  # one epoch is then STEPS steps
    file = pixel_store(data, ResizeSettings(32), skip_bad=False)[1].path
    # In its own process, which has the default allocator settings; the `train` command has its own.
    theirs = max(float(subprocess.check_output([sys.executable, __file__, file, str(workers)])) for workers in (0, 1))

    keep_freed_memory()
    stamps, supervised = [], Supervised.batch
    Supervised.batch = lambda self, step: (stamps.append(time.perf_counter()), supervised(self, step))[1]
    shotgap.train(
        data, out=scratch / "run", encoder="convnet64", epochs=1, steps=0, config={"validations": 1}, device="cpu"
    )
    Supervised.batch = supervised
    ours = BATCH * (len(stamps) - 11) / (stamps[-1] - stamps[10])

    network, stock, images = (
        convnet64().to(memory_format=torch.channels_last),
        stock_network(),
        torch.randn(BATCH, 3, 32, 32),
    )
    for own, other in zip(network.parameters(), stock.parameters(), strict=True):
        other.data = own.data.contiguous()
    gap = (network(images) - stock(images)).abs().max().item()
    convolutions = [block[0] for block in network[:4]]
    inputs = [
        torch.randn(BATCH, layer.in_channels, side, side)
        .to(memory_format=torch.channels_last)
        .requires_grad_(side < 32)
        for layer, side in zip(convolutions, (32, 16, 8, 4), strict=True)
    ]
    timings = []
    for _ in range(30):
        started = time.perf_counter()
        for layer, maps in zip(convolutions, inputs, strict=True):
            (output := layer(maps)).backward(output.detach())
        timings.append(time.perf_counter() - started)
    limit = (
        f"{ours * np.median(timings) / BATCH:.0%} of the convolutions alone; "
        f"{ours * TRAINING_FLOPS / flops:.0%} of products"
    )
    return [
        "ConvNet-64 phase 1",
        "stock loop",
        f"{theirs:,.0f}",
        f"{ours:,.0f}",
        f"{ours / theirs:.2f}x",
        f"features within {gap:.0e}",
        limit,
    ]


@torch.no_grad()
def photos(scratch: Path) -> list[str]:
    """The photos are scikit-learn's two samples, enlarged to 12 megapixels and given a sensor's noise."""
    rng, paths = np.random.default_rng(0), [scratch / f"{number}.jpg" for number in range(PHOTOS)]
    grain = rng.normal(0, 4, (3000, 4000, 3)).astype(np.int16)
    for path, sample in zip(paths, itertools.cycle(load_sample_images().images)):
        left, top = rng.integers(0, 100, 2)
        large = Image.fromarray(sample).resize(
            (4000, 3000), Image.Resampling.BILINEAR, (left, top, left + 430, top + 322)
        )
        Image.fromarray((np.asarray(large) + grain).clip(0, 255).astype(np.uint8)).save(path, quality=92)

    network = timm.create_model(f"hf-hub:{RESNET}", pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    dataset, rates = timm.data.ImageDataset(str(scratch), transform=transform), []
    for workers in (0, os.cpu_count()):
        started = time.perf_counter()
        expected = torch.cat(
            [network(images) for images, _ in torch.utils.data.DataLoader(dataset, 8, num_workers=workers)]
        )
        rates.append(PHOTOS / (time.perf_counter() - started))

    encoder = Encoder(RESNET, load_pretrained(RESNET, None, "crop"))
    os.environ["SHOTGAP_CACHE"] = str(scratch / "cache")
    started = time.perf_counter()
    features = shotgap.embed(paths, encoder=encoder, device="cpu").features
    ours, theirs = PHOTOS / (time.perf_counter() - started), max(rates)

    cosine = torch.cosine_similarity(torch.from_numpy(features), expected).min().item()
    network, images = (
        network.to(memory_format=torch.channels_last),
        torch.randn(8, 3, 224, 224).to(memory_format=torch.channels_last),
    )
    network(images)
    started = time.perf_counter()
    for _ in range(3):
        network(images)
    limit = f"{ours * (time.perf_counter() - started) / 24:.0%} of the encoder alone"
    return [
        "12-megapixel JPEGs",
        "timm loop",
        f"{theirs:.1f}",
        f"{ours:.1f}",
        f"{ours / theirs:.1f}x",
        f"cosine {cosine:.4f} or more",
        limit,
    ]


if __name__ == "__main__":
    print(stock_rate(sys.argv[1], int(sys.argv[2])))
