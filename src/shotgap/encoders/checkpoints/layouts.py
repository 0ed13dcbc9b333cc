"""Recognising a network by the names of its weights, and giving them the names that they have in ours."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from shotgap._utils.messages import InputError, first_few, require
from shotgap._utils.storage.documents import Json
from shotgap.encoders.checkpoints.file import READABLE, SavedWeights

FEAT, RFS, METAOPTNET = "FEAT", "rfs", "MetaOptNet"

_PREFIX = re.compile(r"^(?:module\.|encoder\.)+")  # from DataParallel, and from the model that holds the network
_IN_A_BLOCK = re.compile(r"(?:layer)?\d+\.")
_NORM = ("weight", "bias", "running_mean", "running_var")

_CONV4_BLOCKS = {
    FEAT: ("0", "1", "2", "3"),
    RFS: ("layer1", "layer2", "layer3", "layer4"),
    METAOPTNET: ("0.block", "1.block", "2.block", "3.block"),
}
_RESIDUAL_STEPS = {
    "body.0": ("conv1", "bn1"),
    "body.2": ("conv2", "bn2"),
    "body.4": ("conv3", "bn3"),
    "shortcut": ("downsample.0", "downsample.1"),
}
_WRAPPED_BY = {"params": FEAT, "model": RFS, "embedding": METAOPTNET}


@dataclass(frozen=True)
class Step:
    """A convolution and its batch normalisation. Ours are `0` and `1` under one name."""

    ours: str
    convolution: str
    norm: str


@dataclass(frozen=True)
class Recognised:
    shape: Json  # the architecture, but for its pooling
    weights: dict[str, Tensor]  # under our names
    repository: str
    is_certain: bool  # of the repository. Others use the same names, and pool in another way.
    left_out: list[str]  # heads


def recognise(saved: SavedWeights, origin: object) -> Recognised:
    theirs = [(_PREFIX.sub("", name), tensor) for name, tensor in saved.weights.items()]
    in_blocks = [(name, tensor) for name, tensor in theirs if _IN_A_BLOCK.match(name)]
    body = dict(in_blocks)
    require(len(body) == len(in_blocks), f"{origin} holds two networks. Save the state_dict() of one.")
    heads = sorted({name.partition(".")[0] for name, _ in theirs if name not in body})
    saved_by = FEAT if "backbone_class" in saved.arguments else _WRAPPED_BY.get(saved.wrapper or "")

    if "layer1.0.conv3.weight" in body:
        is_in_feat_model = any("encoder." in name for name in saved.weights)
        repository = saved_by or (FEAT if is_in_feat_model else RFS)
        weights = _renamed(body, list(_resnet12_steps()), origin)
        return Recognised({"network": "resnet12"}, weights, repository, saved_by is not None, heads)
    for repository, blocks in _CONV4_BLOCKS.items():
        if f"{blocks[0]}.0.weight" in body:
            steps = [Step(str(place), f"{block}.0", f"{block}.1") for place, block in enumerate(blocks)]
            weights = _renamed(body, steps, origin)
            widths = [weights[f"{step.ours}.1.weight"].numel() for step in steps]
            shape = {"network": "conv4", "widths": widths, "halves_last": repository != RFS}
            return Recognised(shape, weights, repository, saved_by == repository, heads)
    raise InputError(f"{origin} is no network that shotgap knows: it holds {first_few(saved.weights, 3)}. {READABLE}")


def _resnet12_steps() -> Iterator[Step]:
    for block in range(4):
        for ours, (convolution, norm) in _RESIDUAL_STEPS.items():
            yield Step(f"{block}.{ours}", f"layer{block + 1}.0.{convolution}", f"layer{block + 1}.0.{norm}")


def _renamed(body: Mapping[str, Tensor], steps: list[Step], origin: object) -> dict[str, Tensor]:
    """Every weight must find its place, or a deeper network would pass for the first layers of itself."""
    our_names = {f"{step.convolution}.weight": f"{step.ours}.0.weight" for step in steps}
    our_names |= {f"{step.norm}.{part}": f"{step.ours}.1.{part}" for step in steps for part in _NORM}
    optional = {name for step in steps for name in (f"{step.convolution}.bias", f"{step.norm}.num_batches_tracked")}
    missing, surplus = sorted(our_names.keys() - body.keys()), sorted(body.keys() - our_names.keys() - optional)
    require(not missing, f"{origin} is another network, or part of one: it lacks {first_few(missing, 3)}. {READABLE}")
    require(not surplus, f"{origin} is another network: it also has {first_few(surplus, 3)}. {READABLE}")
    for name, tensor in body.items():
        is_plain = tensor.layout == torch.strided and not (tensor.is_meta or tensor.is_quantized)
        require(is_plain and tensor.numel(), f"{origin} has no plain values in {name}. Save the weights as floats.")
        require(tensor.isfinite().all(), f"{origin} has NaN or infinite values in {name}. Use an earlier checkpoint.")

    weights = {ours: body[name].detach().float() for name, ours in our_names.items()}
    for step in steps:
        weights[f"{step.ours}.1.num_batches_tracked"] = torch.tensor(0)
        if (bias := body.get(f"{step.convolution}.bias")) is not None:
            # The normalisation subtracts the mean, so a bias before it can move into that mean.
            mean = f"{step.ours}.1.running_mean"
            require(bias.shape == weights[mean].shape, f"{origin} has a misshapen {step.convolution}.bias. {READABLE}")
            weights[mean] = weights[mean] - bias.detach().float()
    return weights
