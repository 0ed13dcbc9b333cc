"""An encoder as JSON and tensors: the part that RUN and MODEL folders have in common."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
from pydantic import AfterValidator, Field, PositiveInt
from torch import Tensor, nn

from shotgap._utils.hardware import seeded
from shotgap._utils.messages import InputError, cause_of
from shotgap._utils.storage.documents import Json, Stored
from shotgap._utils.storage.tensor_files import under_prefix, with_prefix
from shotgap.data.leakage import History
from shotgap.encoders.backbones import built_in_network
from shotgap.encoders.checkpoints.network import build_checkpoint_network
from shotgap.encoders.encoder import Adapter, Backbone, Encoder
from shotgap.encoders.patch_backbone import PatchBackbone, patch_backbone_of
from shotgap.encoders.patch_gaussian import PatchGaussian
from shotgap.encoders.pooling import checked_name
from shotgap.encoders.preprocessing import Preprocessing
from shotgap.encoders.probe_cache import ProbeCache
from shotgap.encoders.tiles import Tiling
from shotgap.encoders.timm_models import rebuild_timm
from shotgap.encoders.transformers_models import Checkpointed, rebuild_transformers

WEIGHTS_FILE = "weights.safetensors"

Weights = dict[str, Tensor]

_NETWORK = "backbone.network"  # where it sits among an encoder's weights


class StoredPatches(Stored):
    """Of a `PatchBackbone`."""

    layers: Annotated[list[PositiveInt], Field(min_length=1)]
    side: PositiveInt
    rows: PositiveInt
    columns: PositiveInt
    is_turned_too: bool


class StoredEncoder(Stored):
    name: str
    architecture: Json | None  # None where it takes features
    preprocessing: Preprocessing | None
    # The names of its pooled features, besides the output.
    read_outs: list[Annotated[str, AfterValidator(checked_name)]] = Field(default_factory=list)
    expects: Json
    class_split: dict[str, list[str]] | None
    patches: StoredPatches | None = None


def to_stored(module: nn.Module, weights: Mapping[str, Tensor]) -> Weights:
    """The module's weights, or an earlier snapshot of them, under names that outlive its libraries."""
    return _converted(module, weights, lambda network, own: network.to_checkpoint(own))


def from_stored(module: nn.Module, weights: Mapping[str, Tensor]) -> Weights:
    """Stored weights of any format, under the names that the module has today."""
    with seeded(0):
        return _converted(module, weights, lambda network, own: network.from_checkpoint(own))


def _converted(
    module: nn.Module, weights: Mapping[str, Tensor], convert: Callable[[Checkpointed, Weights], Weights]
) -> Weights:
    for name, part in module.named_modules():
        prefix = f"{name}.model"
        if isinstance(part, Checkpointed) and (own := under_prefix(prefix, weights)):
            weights = _replaced(weights, prefix, convert(part, own))
    return dict(weights)


def _replaced(weights: Mapping[str, Tensor], prefix: str, new: Mapping[str, Tensor]) -> Weights:
    others = {name: tensor for name, tensor in weights.items() if not name.startswith(f"{prefix}.")}
    return others | with_prefix(prefix, new)


def pack(encoder: Encoder, is_first: bool = True) -> tuple[StoredEncoder, Weights]:
    """Patches that are not a model's first encoder have that one's network, and store none."""
    backbone, history, patched = encoder.backbone, encoder.history, patch_backbone_of(encoder)
    document = StoredEncoder(
        name=encoder.name,
        architecture=backbone.architecture if backbone else None,
        preprocessing=backbone.preprocessing if backbone else None,
        read_outs=list(backbone.pooled_names) if backbone and not patched else [],
        expects=encoder.expects,
        class_split=history.class_split,
        patches=StoredPatches(layers=list(patched.layers), **vars(patched.tiling)) if patched else None,
    )
    digests = {"learned": history.learned, "chosen_on": history.chosen_on}
    digests |= {f"held_out.{part}": values for part, values in history.held_out.items()}
    weights = with_prefix("encoder", to_stored(encoder, encoder.state_dict())) if is_first or not patched else {}
    if patched:
        weights["gaussian.moments"], digests["gaussian.learned"] = patched.gaussian.moments, patched.gaussian.learned
    return document, weights | {name: torch.tensor(values) for name, values in digests.items()}


def unpack(
    document: StoredEncoder,
    tensors: Weights,
    origin: Path,
    module: nn.Module | None = None,
    checksum: str | None = None,
    first: Encoder | None = None,
) -> Encoder:
    """`module` stands in for the user's own network, whose code is not stored.

    With the `checksum` that the tensors were verified by, what is found out about them is kept for later commands.
    """
    weights = under_prefix("encoder", tensors)
    with _fitting(origin):
        if document.patches and first:
            backbone = first.backbone
        else:
            backbone = _backbone(document, under_prefix(_NETWORK, weights), origin, module, checksum)
        if (patches := document.patches) and backbone:
            gaussian = PatchGaussian(tensors["gaussian.moments"], tensors["gaussian.learned"].numpy())
            tiling = Tiling(backbone.size, patches.side, patches.rows, patches.columns, patches.is_turned_too)
            backbone = PatchBackbone(backbone, tuple(patches.layers), tiling, gaussian)
        adapter = None
        if own := under_prefix("adapter", weights):
            adapter = Adapter(len(own["centre"]))
            adapter.load_state_dict(own)
        return Encoder(document.name, backbone, adapter, _history(document, tensors), document.expects)


@contextmanager
def _fitting(origin: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, RuntimeError) as error:
        raise InputError(f"{origin} is damaged, or its weights do not fit its encoder ({cause_of(error)}).") from error


def _history(document: StoredEncoder, tensors: Weights) -> History:
    return History(
        learned=tensors["learned"].numpy(),
        chosen_on=np.asarray(tensors.get("chosen_on", ()), dtype=np.int64),  # format 1 knows only the last run's
        held_out={part: digests.numpy() for part, digests in under_prefix("held_out", tensors).items()},
        class_split=document.class_split,
    )


def _backbone(
    document: StoredEncoder, weights: Weights, origin: Path, module: nn.Module | None, checksum: str | None
) -> Backbone | None:
    architecture, preprocessing = document.architecture, document.preprocessing
    if architecture is None or preprocessing is None:
        if weights:
            raise KeyError("architecture")
        return None
    is_known = checksum is not None and architecture["kind"] != "module"
    probes = ProbeCache([checksum, architecture, preprocessing.resize_settings.size] if is_known else None)
    build = partial(_network, architecture, preprocessing.resize_settings.size, weights, origin, module)
    backbone = Backbone(build, architecture, preprocessing, document.read_outs, probes)
    if not backbone.was_hashed_before:  # or it is known to build
        backbone.build()  # now, so that any damage shows now
    return backbone


def _network(architecture: Json, size: int, weights: Weights, origin: Path, module: nn.Module | None) -> nn.Module:
    with _fitting(origin), seeded(0):  # building a network draws weights
        match architecture["kind"]:
            case "transformers":
                return rebuild_transformers(architecture, under_prefix("model", weights))
            case "timm":
                network = rebuild_timm(architecture)
            case "checkpoint":
                network = build_checkpoint_network(architecture, size)
            case "module" if module is not None:
                network = module
            case "module":
                raise InputError(
                    f"{origin} holds the weights of your own {architecture['name']}, and no code. "
                    f"In Python, open it with shotgap.load(path, module={architecture['name']}(...))."
                )
            case built_in:
                network = built_in_network(built_in, size)
        network.load_state_dict(weights)
    return network
