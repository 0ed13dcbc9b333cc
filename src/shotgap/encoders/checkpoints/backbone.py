"""From a checkpoint to a backbone, saying what was read and what had to be assumed."""

import json
from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor, nn

from shotgap._utils.messages import first_few, note, option, require, warn
from shotgap._utils.options.images import ImageOptions
from shotgap._utils.storage.documents import Json
from shotgap.encoders.checkpoints import habits
from shotgap.encoders.checkpoints.choice import CheckpointChoice
from shotgap.encoders.checkpoints.file import READABLE, read_saved_weights
from shotgap.encoders.checkpoints.layouts import Recognised, recognise
from shotgap.encoders.checkpoints.network import LEAST_SIZE, build_checkpoint_network
from shotgap.encoders.encoder import Backbone
from shotgap.encoders.preprocessing import Preprocessing, resized_as_asked

_TITLES = {"conv4": "Conv-4", "resnet12": "ResNet-12"}


def load_checkpoint(choice: CheckpointChoice, image_options: ImageOptions) -> Backbone:
    saved = read_saved_weights(choice.path)
    found = recognise(saved, choice.path)
    repository, kind = found.repository, found.shape["network"]
    require(
        choice.trained_on in (None, *habits.TRAINED_ON[repository]),
        f"{choice.path} is laid out as {repository}'s, which knows no trained-on={choice.trained_on}. "
        f"Use {first_few(habits.TRAINED_ON[repository])}; or give mean=, std= and {option('image_size')}.",
    )
    data_set = choice.trained_on or habits.data_set_in(saved.arguments, repository)
    own = habits.preprocessing_of(repository, kind, data_set or habits.MINI, saved.arguments)
    resize_settings = resized_as_asked(
        own.resize_settings, image_options.image_size, image_options.resize or own.resize_settings.resize
    )
    require(
        resize_settings.size >= LEAST_SIZE,
        f"{option('image_size', resize_settings.size)} is too small for {choice.path}. Use {LEAST_SIZE} or more.",
    )
    preprocessing = replace(
        own, resize_settings=resize_settings, mean=choice.mean or own.mean, std=choice.std or own.std
    )

    pooling = choice.pooling or habits.pooling_of(repository, kind)
    shape = found.shape | {"pooling": pooling}
    architecture = {"kind": "checkpoint", **shape, "identity": json.dumps(shape, sort_keys=True)}
    network = _filled(architecture, resize_settings.size, found.weights, choice)
    _describe(choice, found, pooling, preprocessing, data_set)
    if _is_blind(network):
        warn(
            f"{choice.path} gives the same features for very different images, so expect chance accuracy. "
            "Its training may have collapsed: try an earlier checkpoint."
        )
    return Backbone(network, architecture, preprocessing)


def _filled(architecture: Json, size: int, weights: Mapping[str, Tensor], choice: CheckpointChoice) -> nn.Module:
    with torch.device("meta"):  # no weights are drawn only to be replaced
        network = build_checkpoint_network(architecture, size)
    for name, expected in network.state_dict().items():
        require(
            weights[name].shape == expected.shape,
            f"{choice.path} is another network: a weight of block {int(name[0]) + 1} has the shape "
            f"{tuple(weights[name].shape)}, where a {_TITLES[architecture['network']]} for colour images has "
            f"{tuple(expected.shape)}. {READABLE}",
        )
    # Copies, since tensors in a file may share their memory.
    network.load_state_dict({name: tensor.contiguous().clone() for name, tensor in weights.items()}, assign=True)
    return network


@torch.no_grad()
def _is_blind(network: nn.Module) -> bool:
    noise = torch.randn(3, 32, 32, generator=torch.Generator().manual_seed(0))
    features = network.eval()(torch.stack([noise, noise - 2, noise + 2]))  # grey, dark and bright, once normalised
    return bool((features == features[0]).all())


def _describe(
    choice: CheckpointChoice, found: Recognised, pooling: str, preprocessing: Preprocessing, data_set: str | None
) -> None:
    path, resize_settings = choice.path, preprocessing.resize_settings
    mean, std = (",".join(f"{value:.3f}" for value in values) for values in (preprocessing.mean, preprocessing.std))
    facts = [f"{resize_settings.size} px", resize_settings.resize, f"mean={mean}", f"std={std}", f"pooling={pooling}"]
    if preprocessing.bgr:
        facts.append("blue first")
    heads = f" Its {first_few(found.left_out)} is left out." if found.left_out else ""
    note(f"{path} is read as {found.repository}'s {_TITLES[found.shape['network']]}: {', '.join(facts)}.{heads}")
    if not found.is_certain and choice.pooling is None:
        warn(
            f"{path} is not wrapped as {found.repository} saves it, and other code uses the same names. So "
            f"{found.repository}'s pooling={pooling} is assumed. "
            "To say which, add :pooling=mean, :pooling=max or :pooling=flat to its name."
        )
    if data_set is None and not (choice.mean and choice.std):
        warn(
            f"{path} does not say what it was trained on, so {found.repository}'s preprocessing for {habits.MINI} is "
            f"assumed. To say it, add :trained-on=NAME to its name ({first_few(habits.TRAINED_ON[found.repository])}); "
            f"or add :mean=R,G,B:std=R,G,B and give {option('image_size')}."
        )
