"""Backbones from timm, and how they are built again from a stored description."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from torch import nn

from shotgap._utils.messages import option, require
from shotgap._utils.storage.documents import Json
from shotgap.data.resizing import ResizeSettings
from shotgap.encoders.model_files import WORKS_OFFLINE, ModelFiles, on_disk, split_revision
from shotgap.encoders.preprocessing import Preprocessing
from shotgap.encoders.processor_check import Processor


def repository_of(name: str) -> str | None:
    """The name without its revision, or the full one of a bare name. None for the few that timm keeps elsewhere."""
    name, revision = split_revision(name)
    if "/" in name or Path(name).is_dir():
        return name
    with suppress(ValueError):  # no repository could have that name
        if on_disk(f"timm/{name}", revision):
            return f"timm/{name}"
    import timm

    require(
        ":" not in name and timm.is_model(name),
        f"{option('encoder', name)} is neither a folder nor a model of timm. Check the name: "
        f"one on the hub is written like facebook/dinov2-small.\n{WORKS_OFFLINE}",
    )
    source = timm.models.get_pretrained_cfg(name)
    is_timms_own = source and (source.hf_hub_id or "").startswith("timm/") and not source.hf_hub_filename
    require(
        is_timms_own or not revision, f"timm does not keep {name} on the hub, so it has no revisions. Leave out the @."
    )
    return source.hf_hub_id if is_timms_own else None


def examine_timm(name: str, files: ModelFiles | None) -> tuple[nn.Module, Json, Preprocessing, Processor]:
    """The network, its architecture, the preprocessing that its files declare, and its own transform."""
    import timm

    arguments = files.config.get("model_args", {}) if files else {}
    network: Any = build_timm(name, files, {"arguments": arguments})
    settings = timm.data.resolve_model_data_config(network)
    size, transform = settings["input_size"][-1], timm.data.create_transform(**settings)
    resize_settings = ResizeSettings(size, "crop", settings["interpolation"], int(size / settings["crop_pct"]))
    family = network.pretrained_cfg["architecture"]
    architecture = {"kind": "timm", "identity": f"timm/{family}", "name": family, "arguments": arguments}
    architecture["has_fixed_size"] = bool(network.pretrained_cfg.get("fixed_input_size"))
    declared = Preprocessing(resize_settings, tuple(settings["mean"]), tuple(settings["std"]))
    return network, architecture, declared, lambda image: transform(image).numpy()


def resized_timm(architecture: Json, own_size: int, size: int) -> Json:
    """timm resamples the position embeddings as it loads them."""
    if size == own_size or not architecture["has_fixed_size"]:
        return architecture
    return architecture | {"arguments": architecture["arguments"] | {"img_size": size}}


def build_timm(name: str, files: ModelFiles | None, architecture: Json) -> nn.Module:
    import timm

    source = f"local-dir:{files.folder}" if files else name
    resized = {key: value for key, value in architecture["arguments"].items() if key == "img_size"}
    network: nn.Module = timm.create_model(source, pretrained=True, num_classes=0, **resized)
    return network


def rebuild_timm(architecture: Json) -> nn.Module:
    import timm

    # A stored name could otherwise send timm to a hub, and stored arguments could name a file to unpickle.
    require(
        timm.is_model(architecture["name"]) and ":" not in architecture["name"],
        f"timm has no model {architecture['name']}. Upgrade timm.",
    )
    arguments = {**architecture["arguments"], "pretrained": False, "checkpoint_path": None, "num_classes": 0}
    network: nn.Module = timm.create_model(architecture["name"], **arguments)
    if architecture.get("is_headless"):
        drop_hidden_layer(network, architecture)
    return network


def drop_hidden_layer(network: nn.Module, architecture: Json) -> Json:
    """A MobileNet's, after its pooling: half of its weights, and no help. Returns the architecture that says so."""
    if architecture["kind"] != "timm" or not hasattr(network, "norm_head"):
        return architecture
    network.conv_head, network.norm_head, network.act2 = nn.Identity(), nn.Identity(), nn.Identity()
    return architecture | {"is_headless": True}
