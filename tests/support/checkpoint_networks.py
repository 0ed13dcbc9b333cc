"""References for other people's checkpoints: weights under their names, and their features from the definitions."""

import torch
from torch.nn import functional

CONV4_BLOCKS = {"FEAT": "encoder.{}", "rfs": "layer{}", "MetaOptNet": "encoder.{}.block"}


def _step(convolution, norm, shape, generator, has_bias=False):
    """Some scales are negative and no statistic is neutral, so that a step in the wrong order shows."""

    def drawn(*size):
        return torch.randn(size, generator=generator)

    weights = {
        f"{convolution}.weight": drawn(*shape) / (shape[1] * shape[2] ** 2) ** 0.5,
        f"{norm}.weight": 1 + 0.6 * drawn(shape[0]),
        f"{norm}.bias": 0.3 + 0.2 * drawn(shape[0]),
        f"{norm}.running_mean": 0.2 * drawn(shape[0]),
        f"{norm}.running_var": 0.5 + drawn(shape[0]).abs(),
        f"{norm}.num_batches_tracked": torch.tensor(7),
    }
    return weights | ({f"{convolution}.bias": 0.3 * drawn(shape[0])} if has_bias else {})


def _applied(weights, convolution, norm, maps):
    kernel = weights[f"{convolution}.weight"]
    maps = functional.conv2d(maps, kernel, weights.get(f"{convolution}.bias"), padding=kernel.shape[-1] // 2)
    parts = (weights[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias"))
    return functional.batch_norm(maps, *parts)


def _conv4_blocks(repository, depth=4):
    return [CONV4_BLOCKS[repository].format(place + (repository == "rfs")) for place in range(depth)]


def conv4_weights(repository, width=8, depth=4, channels=3):
    generator, weights = torch.Generator().manual_seed(0), {}
    for block in _conv4_blocks(repository, depth):
        weights |= _step(f"{block}.0", f"{block}.1", (width, channels, 3, 3), generator, repository != "MetaOptNet")
        channels = width
    return weights


def conv4_maps(repository, weights, maps):
    for block in _conv4_blocks(repository):
        maps = _applied(weights, f"{block}.0", f"{block}.1", maps).relu()
        if block != "layer4":
            maps = functional.max_pool2d(maps, 2)
    return maps


def resnet12_weights(widths=(64, 160, 320, 640)):
    generator, weights = torch.Generator().manual_seed(0), {}
    for number, (inputs, width) in enumerate(zip((3, *widths), widths, strict=False), 1):
        block = f"layer{number}.0"
        for step, before in enumerate((inputs, width, width), 1):
            weights |= _step(f"{block}.conv{step}", f"{block}.bn{step}", (width, before, 3, 3), generator)
        weights |= _step(f"{block}.downsample.0", f"{block}.downsample.1", (width, inputs, 1, 1), generator)
    return weights


def resnet12_maps(weights, maps):
    for block in (f"layer{number}.0" for number in range(1, 5)):
        body = _applied(weights, f"{block}.conv1", f"{block}.bn1", maps)
        for step in (2, 3):
            body = _applied(weights, f"{block}.conv{step}", f"{block}.bn{step}", functional.leaky_relu(body, 0.1))
        shortcut = _applied(weights, f"{block}.downsample.0", f"{block}.downsample.1", maps)
        maps = functional.max_pool2d(functional.leaky_relu(body + shortcut, 0.1), 2)
    return maps


def prefixed(prefix, weights):
    return {prefix + name: tensor for name, tensor in weights.items()}
