"""Backbones from transformers, and their weights in the form that the library promises to load."""

import inspect
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import torch
from packaging.version import Version
from safetensors.torch import load
from torch import Tensor, nn

from shotgap._utils.messages import quiet_loggers, require, warn
from shotgap._utils.storage.documents import Json
from shotgap.encoders.dinov2 import Dinov2, is_plain_dinov2
from shotgap.encoders.transformers_layouts import as_in_checkpoints

_NOT_LEARNED = ("num_batches_tracked", "mask_token", "relative_position_index")  # so a checkpoint may lack them


# None: CLIP's projection; else the pooled output (DINOv2's class token, a ResNet's average); else the first token.
# "layer": the family's pooling layer, which is off by default. "mean": the mean of the patches.
Pooling = Literal["layer", "mean"] | None


class PooledTransformer(nn.Module):
    """The image feature that each family documents."""

    def __init__(self, model: Any, pooling: Pooling = None) -> None:
        super().__init__()
        self.model, self.pooling, self.family = model, pooling, model.config.model_type
        accepted = inspect.signature(model.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if "interpolate_pos_encoding" in accepted else {}
        self.keeps_order = "noise" in accepted and getattr(model.config, "mask_ratio", None) == 0

    def forward(self, images: Tensor) -> Tensor:
        return self._feature(self.outputs(images))

    def with_hidden_states(self, images: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
        """The feature, and what each layer gives. The library's first hidden state comes before any layer."""
        outputs = self.outputs(images, output_hidden_states=True)
        return self._feature(outputs), (outputs.hidden_states or ())[1:]

    def outputs(self, images: Tensor, **options: Any) -> Any:
        if self.keeps_order:  # a masked autoencoder sorts its patches by random noise, even where it hides none
            patches = (images.shape[2] // self.model.config.patch_size) ** 2
            options["noise"] = torch.arange(patches, device=images.device).float().expand(images.shape[0], -1)
        return self.model(pixel_values=images, **self.options, **options)

    def _feature(self, outputs: Any) -> Tensor:
        for name in ("image_embeds", "pooler_output"):
            if (features := getattr(outputs, name, None)) is not None:
                return features  # type: ignore[no-any-return]
        hidden: Tensor = outputs.last_hidden_state
        if self.pooling == "mean":
            return hidden.mean(dim=1)
        return hidden[:, 0] if hidden.ndim == 3 else hidden

    def to_checkpoint(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The model's own names for its weights change between versions. Those that it saves do not."""
        # A loaded model undoes only the renaming that it was loaded with, which is none after a format 1 folder.
        config = self.model.config
        with torch.device("meta"):
            fresh = model_class(config)(config, **_options(config, self.pooling))
        with quietly(), tempfile.TemporaryDirectory() as folder:
            fresh.save_pretrained(folder, state_dict={name: tensor.cpu() for name, tensor in weights.items()})
            files = sorted(Path(folder).glob("*.safetensors"))
            return {name: tensor for file in files for name, tensor in load(file.read_bytes()).items()}

    def from_checkpoint(self, checkpoint: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return dict(_with_weights(self.model.config, self.pooling, checkpoint).state_dict())


# The networks whose weights are those of a checkpoint of transformers.
Checkpointed = PooledTransformer | Dinov2


@contextmanager
def quietly() -> Iterator[None]:
    """No load reports or progress bars. The library's own switch for the bars would reset the hub's too."""
    from transformers.utils import logging

    logging.get_verbosity()  # the library sets its logger's level on first use
    shows_bars, logging._tqdm_active = logging.is_progress_bar_enabled(), False
    try:
        with quiet_loggers("transformers"):
            yield
    finally:
        logging._tqdm_active = shows_bars


def model_class(config: Any) -> Any:
    import transformers

    if config.model_type == "clip_vision_model":
        return transformers.CLIPVisionModelWithProjection
    return transformers.MODEL_MAPPING[type(config)]


def _options(config: Any, pooling: Pooling) -> Json:
    if config.model_type in ("vit", "deit"):  # whose pooler is a dense layer that their checkpoints leave untrained
        return {"add_pooling_layer": False}
    return {"add_pooling_layer": True} if pooling == "layer" else {}


def from_pretrained(folder: Path | None, config: Any, pooling: Pooling, **source: Any) -> tuple[Any, list[str]]:
    """The model, and the names of the weights that its source lacks."""
    with quietly():
        model, report = model_class(config).from_pretrained(
            folder, config=config, dtype=torch.float32, output_loading_info=True, **_options(config, pooling), **source
        )
    return model, sorted(key for key in report["missing_keys"] if not key.endswith(_NOT_LEARNED))


def _with_weights(config: Any, pooling: Pooling, weights: Mapping[str, Tensor]) -> Any:
    model, missing = from_pretrained(None, config, pooling, state_dict=as_in_checkpoints(config.model_type, weights))
    if missing:
        raise KeyError(missing[0])
    return model


def rebuild_transformers(architecture: Json, checkpoint: Mapping[str, Tensor]) -> nn.Module:
    """The network as it was stored, with the pooling that it had then."""
    if is_plain_dinov2(architecture["config"]):
        return Dinov2(architecture["config"], checkpoint)
    import transformers

    # An attention implementation can name a kernel on the hub, which would be code from a stored file.
    stored = {key: value for key, value in architecture["config"].items() if "_implementation" not in key}
    require(
        stored["model_type"] in transformers.CONFIG_MAPPING, f"transformers has no {stored['model_type']}. Upgrade it."
    )
    config = transformers.CONFIG_MAPPING[stored["model_type"]].from_dict(stored)
    if stored.get("mask_ratio"):
        warn("This encoder was stored with its masking on, so its answers are partly random. Fit or train it again.")
    pooling = architecture.get("pooling")
    try:
        return PooledTransformer(_with_weights(config, pooling, checkpoint), pooling)
    except KeyError:
        written_by = str(stored.get("transformers_version", "0"))
        require(
            Version(written_by) <= Version(transformers.__version__),
            f"These weights were stored under transformers {written_by}, and this is {transformers.__version__}. "
            "Upgrade transformers.",
        )
        raise
