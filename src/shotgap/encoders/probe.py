"""Finding out what a network can do, by trying it on one image."""

from dataclasses import replace

import torch

from shotgap._utils.messages import note
from shotgap._utils.options.images import ImageOptions
from shotgap.data.dataset import Dataset
from shotgap.encoders.choose import EncoderChoice, choose_encoder
from shotgap.encoders.encoder import Backbone, Encoder
from shotgap.encoders.pooling import OUTPUT, POOLINGS, default_pooled_names, varied_few, versioned, with_layers
from shotgap.encoders.trials import WrongSizeError, trial_image

# The default encoder's pooled features take 40 kB an image. Past so many images there are fewer, so memory stays level.
IMAGES_WITH_EVERY_POOLING = 10_000

_LEAST_HALVED = 112  # pixels a side; smaller images cost too little to be worth shrinking


def use_intermediate_layers(encoder: Encoder, data: Dataset) -> Encoder:
    """Give the encoder the usual pooled features, if its network shows its layers or the feature file holds them."""
    backbone = encoder.backbone
    if backbone is None:
        encoder.expects = encoder.expects | {"read_outs": list(data.pooled)}
    elif not backbone.is_users_own:
        question = ["pooled features", list(map(versioned, POOLINGS)), backbone.size]
        names = tuple(backbone.probes.answer(question, lambda: _working_pooled_names(backbone)))
        if not names and backbone.is_pretrained:
            note(f"{encoder.name} shows no layers that can be pooled, so only its output is used.")
        if data.images is None:
            backbone.pooled_names = tuple(name for name in names if name in data.pooled)
        else:
            backbone.pooled_names = varied_few(names, len(names) * IMAGES_WITH_EVERY_POOLING // max(1, len(data)))
    return encoder


def at_half_size(encoder: Encoder, choice: EncoderChoice, data: Dataset, options: ImageOptions) -> Encoder:
    """A pretrained encoder on images of half the side, if it takes them. A trained or fixed size stays."""
    backbone = encoder.backbone
    if backbone is None or not backbone.is_pretrained or options.image_size or len(encoder.history.learned):
        return encoder
    size = max(backbone.size // 2, min(backbone.size, _LEAST_HALVED))
    try:
        return choose_encoder(choice, data, replace(options, image_size=size))
    except WrongSizeError:
        return encoder


@torch.no_grad()
def _working_pooled_names(backbone: Backbone) -> tuple[str, ...]:
    backbone.build()
    pixels = trial_image(backbone)
    try:
        layers = with_layers(backbone.eval().network, backbone.normalised(pixels))[1]
    except (RuntimeError, ValueError, TypeError, AttributeError, IndexError) as error:  # layers of another shape
        if "allocate" in str(error):  # says nothing of the network, so it must not be kept as the answer
            raise
        return ()
    names = default_pooled_names(layers) if all(layer.is_square for layer in layers) else ()
    # The cache keeps one output for the encoder, so reading the layers must not change it.
    return names if torch.allclose(backbone.extract(pixels, names)[OUTPUT], backbone(pixels), 1e-3, 1e-4) else ()
