"""A model of transformers from its files: what it is, which feature it gives, and how it wants its images."""

import inspect
import json
import math
from contextlib import suppress
from typing import Any

import torch
from PIL import Image
from safetensors.torch import load_file
from torch import nn

from shotgap._utils.messages import first_few, require
from shotgap._utils.storage.documents import Json
from shotgap.data.dataset import Array
from shotgap.data.resizing import ResizeSettings
from shotgap.encoders.dinov2 import Dinov2, is_plain_dinov2
from shotgap.encoders.model_files import SAFETENSORS, ModelFiles
from shotgap.encoders.preprocessing import Preprocessing
from shotgap.encoders.processor_check import Processor
from shotgap.encoders.transformers_models import PooledTransformer, Pooling, from_pretrained, model_class, quietly

_RESAMPLING = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}  # Pillow's numbers
_NOT_ARCHITECTURE = ("id2label", "label2id", "_name_or_path", "auto_map")


@quietly()
def image_config(files: ModelFiles) -> Any:
    """The library's configuration of the part that takes images, with nothing hidden from it."""
    import transformers

    name = files.name
    require(
        files.config.get("model_type") in transformers.CONFIG_MAPPING,
        f"{name} needs code from its repository, which shotgap never runs. Choose a model that transformers knows.",
    )
    config = transformers.AutoConfig.from_pretrained(files.folder, trust_remote_code=False)
    if config.model_type == "clip":
        config.vision_config.projection_dim = config.projection_dim
    config = getattr(config, "vision_config", config)
    is_known = type(config) in transformers.MODEL_MAPPING
    inputs = inspect.signature(model_class(config).forward).parameters if is_known else {}
    require("pixel_values" in inputs, f"{name} is not an image encoder. Try facebook/dinov2-small.")
    needed = [key for key, one in inputs.items() if one.default is one.empty and one.kind == one.POSITIONAL_OR_KEYWORD]
    others = [key for key in needed if key not in ("self", "pixel_values")]
    require(
        not others,
        f"{name} takes more than a square of pixels ({first_few(others)}), as NaFlex models do. "
        "Choose a variant of fixed resolution, such as google/siglip2-base-patch16-224.",
    )
    if hasattr(config, "mask_ratio"):  # the share of patches that pretraining hid at random
        config.mask_ratio = 0.0
    return config


@quietly()
def examine_transformers(files: ModelFiles) -> tuple[nn.Module, Json, Preprocessing, Processor]:
    """The network, its architecture, the preprocessing that its files declare, and its own processor."""
    import transformers

    config = image_config(files)
    processor = transformers.AutoImageProcessor.from_pretrained(files.folder, trust_remote_code=False)

    @quietly()
    def process(image: Image.Image) -> Array:
        values: Array = processor(image, return_tensors="pt")["pixel_values"][0].numpy()
        require(
            values.ndim == 3 and len(values) == 3,
            f"{files.name} takes tiles, patches or video, and not one colour image. Try facebook/dinov2-small.",
        )
        return values

    example = torch.from_numpy(process(Image.linear_gradient("L").convert("RGB")))[None]
    network = _network(files, config, _pooling_layer(config))
    with torch.no_grad():
        if _lacks_class_token(network.outputs(example)):
            network = PooledTransformer(network.model, "mean")
    settings = json.loads(config.to_json_string(use_diff=False))
    # Fingerprints are made of the identity, so features that were read in another way are never taken for these.
    identity = [
        "transformers",
        config.model_type,
        network.pooling,
        "unmasked" if hasattr(config, "mask_ratio") else None,
    ]
    architecture = {
        "kind": "transformers",
        "identity": "/".join(filter(None, identity)),
        "config": {key: value for key, value in settings.items() if key not in _NOT_ARCHITECTURE},
        "pooling": network.pooling,
    }
    return _own_if_plain(network, architecture), architecture, _declared(processor.to_dict()), process


def build_transformers(files: ModelFiles, architecture: Json) -> nn.Module:
    """The network of a model that was examined before."""
    if is_plain_dinov2(architecture["config"]) and files.has([SAFETENSORS]):
        checkpoint = load_file(files.folder / SAFETENSORS)
        with suppress(KeyError):  # names that only the library knows
            # Copies, which outlive the file. A classifier's checkpoint has the backbone under the family's name.
            weights = {name.removeprefix("dinov2."): tensor.clone() for name, tensor in checkpoint.items()}
            return Dinov2(architecture["config"], weights)
    return _own_if_plain(_network(files, image_config(files), architecture["pooling"]), architecture)


def _network(files: ModelFiles, config: Any, pooling: Pooling) -> PooledTransformer:
    model, missing = from_pretrained(files.folder, config, pooling)
    if pooling == "layer":  # a checkpoint from pretraining has none of it, and a fresh layer norm only standardises
        missing = [name for name in missing if not name.startswith("pooler.")]
    require(
        not missing, f"{files.name} lacks weights that its features need, such as {missing[:1]}. Choose another model."
    )
    return PooledTransformer(model, pooling)


def _own_if_plain(network: PooledTransformer, architecture: Json) -> nn.Module:
    config = architecture["config"]
    return Dinov2(config, network.model.state_dict()) if is_plain_dinov2(config) else network


def _pooling_layer(config: Any) -> Pooling:
    """Ask for a pooling layer that is off by default, unless it is a dense one: checkpoints leave those untrained."""
    switch = inspect.signature(model_class(config).__init__).parameters.get("add_pooling_layer")
    if switch is None or switch.default:
        return None
    with torch.device("meta"):
        pooler = model_class(config)(config, add_pooling_layer=True).pooler
    return None if any(isinstance(part, nn.Linear) for part in pooler.modules()) else "layer"


def _lacks_class_token(outputs: Any) -> bool:
    """Nothing is pooled, and the tokens just fill a square. So the first is merely the top-left patch."""
    if any(outputs.get(name) is not None for name in ("image_embeds", "pooler_output")):
        return False
    shape = outputs.last_hidden_state.shape
    return len(shape) == 3 and bool(math.isqrt(shape[1]) ** 2 == shape[1])


def _declared(processor: Json) -> Preprocessing:
    """A first reading of the usual settings. It is checked against what the processor does."""
    size, crop = processor.get("size") or {}, processor.get("crop_size") or {}
    side = crop_from = size.get("shortest_edge") or size.get("height") or 224
    if processor.get("crop_pct") and side < 384:  # ResNet and ConvNeXt
        crop_from = int(side / processor["crop_pct"])
    elif processor.get("do_center_crop") and crop.get("height"):
        side = crop["height"]
    resampling = _RESAMPLING[int(3 if processor.get("resample") is None else processor["resample"])]
    resize_settings = ResizeSettings(side, "crop", resampling, max(crop_from, side), crop_rounds_down=True)
    mean, std = processor.get("image_mean"), processor.get("image_std")
    if processor.get("do_normalize", True) and isinstance(mean, list | tuple) and isinstance(std, list | tuple):
        return Preprocessing(resize_settings, tuple(mean), tuple(std))
    return Preprocessing(resize_settings, (0.0, 0.0, 0.0), (1.0, 1.0, 1.0))
