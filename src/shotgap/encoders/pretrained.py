"""Pretrained backbones by name or folder. No code from a model repository is ever run.

A model is examined the first time that it is seen. After that its network is built only if an image must go through it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from torch import nn

from shotgap._utils.hardware import seeded
from shotgap._utils.messages import InputError, cause_of, option, require, warn
from shotgap._utils.storage.documents import Json, Stored
from shotgap.data.pillow_state import raised_limits
from shotgap.encoders.encoder import Backbone
from shotgap.encoders.lazy_network import Network
from shotgap.encoders.model_files import PROCESSOR, WEIGHTS, ModelFiles
from shotgap.encoders.preprocessing import Preprocessing, resized_as_asked
from shotgap.encoders.probe_cache import ProbeCache
from shotgap.encoders.processor_check import matched_to
from shotgap.encoders.timm_models import build_timm, examine_timm, repository_of, resized_timm
from shotgap.encoders.transformers_files import build_transformers, examine_transformers, image_config
from shotgap.encoders.trials import require_repeatable, require_size


class Examination(Stored):
    architecture: Json
    preprocessing: Preprocessing  # the model's own
    difference: str | None  # from its processor


def load_pretrained(name: str, image_size: int | None, resize: str) -> Backbone:
    with loading(name), raised_limits:  # a host's limit on pixels is for files, and not for the checks' own images
        files = _files_of(name)
        stamp = files and files.stamp()
        probes, network = ProbeCache(stamp), None
        if (known := probes.known("examination")) is None:
            network, found = _examined(name, files)
            probes.keep("examination", found.model_dump(mode="json", by_alias=True))
        else:
            found = Examination.model_validate(known)
    if found.difference:
        warn(f"The processor of {name} {found.difference}. So its features may be worse than its own library's.")

    own = found.preprocessing.resize_settings
    preprocessing = replace(found.preprocessing, resize_settings=resized_as_asked(own, image_size, resize))
    architecture = found.architecture
    if architecture["kind"] == "timm":
        architecture = resized_timm(architecture, own.size, preprocessing.resize_settings.size)
    source: Network = partial(_build, name, files, stamp, architecture)
    if network is not None and architecture == found.architecture:
        source = network
    backbone = Backbone(source, architecture, preprocessing, probes=probes)
    require_size(backbone, name, own.size)
    return backbone


@contextmanager
def loading(name: str) -> Iterator[None]:
    """For whatever reads a model's files: seeded, and with no traceback."""
    try:
        with seeded(0):
            yield
    except InputError:
        raise
    except Exception as error:  # the libraries raise many kinds
        raise InputError(
            f"{option('encoder', name)} cannot be loaded ({cause_of(error)}). "
            "If its files are damaged, get them again. Otherwise choose another model."
        ) from error


def _files_of(name: str) -> ModelFiles | None:
    """With all that the model needs on disk. None for one that timm fetches from elsewhere."""
    repository = repository_of(name)
    if repository is None:
        return None
    files = ModelFiles.of(name, repository)
    if not _is_timm(files) and not (files.has(PROCESSOR) and files.has(WEIGHTS)):
        image_config(files)  # refuses what cannot work, before the download
        require(files.fetch(PROCESSOR), f"{name} has no {PROCESSOR[0]}, which says how to prepare its images. Add it.")
    is_up_to_timm = _is_timm(files) and files.repository is None  # which reads weights of any name in a folder
    require(is_up_to_timm or files.fetch(WEIGHTS), f"{name} has no {WEIGHTS[0]}, or a part of it is missing. Add it.")
    return files


def _is_timm(files: ModelFiles) -> bool:
    return "architecture" in files.config


def _examined(name: str, files: ModelFiles | None) -> tuple[nn.Module, Examination]:
    if files is None or _is_timm(files):
        network, architecture, declared, process = examine_timm(name, files)
    else:
        network, architecture, declared, process = examine_transformers(files)
    preprocessing, difference = matched_to(process, declared)
    require_repeatable(Backbone(network, architecture, preprocessing), name)
    return network, Examination(architecture=architecture, preprocessing=preprocessing, difference=difference)


def _build(name: str, files: ModelFiles | None, stamp: object, architecture: Json) -> nn.Module:
    with loading(name):
        is_unchanged = files is None or (files.folder.is_dir() and files.stamp() == stamp)
        require(is_unchanged, f"The files of {name} changed while they were in use. Start again.")
        if files is None or _is_timm(files):
            return build_timm(name, files, architecture)
        return build_transformers(files, architecture)
