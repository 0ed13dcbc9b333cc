"""A pretrained model's files. The hub is asked only for those that are not on disk."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from shotgap._utils.messages import InputError, cause_of, note, option, quiet_loggers, require, warn
from shotgap._utils.storage.documents import Json

CONFIG, SAFETENSORS = "config.json", "model.safetensors"

# A model needs one of each.
WEIGHTS = (SAFETENSORS, f"{SAFETENSORS}.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")
PROCESSOR = ("preprocessor_config.json", "processor_config.json")

# The default encoders, whose weights must be the same on every machine, whatever becomes of `main`.
PINNED_COMMITS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "timm/mobilenetv4_conv_small.e2400_r224_in1k": "331fb803779522b685cf942e15f914fb6741c1eb",
}

WORKS_OFFLINE = (
    "These work offline: pixels, a RUN folder, a local model folder, and any model that was downloaded before."
)

_OPEN_CLIP = "open_clip_config.json"
_LARGE_DOWNLOAD = 50e6  # bytes


@dataclass(frozen=True)
class ModelFiles:
    name: str  # as the user gave it
    folder: Path
    repository: str | None = None  # where the folder is a snapshot in the hub's cache, named after its commit

    @classmethod
    def of(cls, name: str, repository: str | None = None) -> "ModelFiles":
        """A folder, or a repository with an optional @revision. Only its config.json is sure to be there."""
        if Path(name).is_dir():
            _refuse_open_clip(name, (Path(name) / _OPEN_CLIP).is_file() and not (Path(name) / CONFIG).is_file())
            require(
                (Path(name) / CONFIG).is_file(),
                f"{name} is not an encoder: it holds neither a RUN's run.json nor a model's config.json.",
            )
            return cls(name, Path(name).absolute())
        model, revision = split_revision(name)
        repository = repository or model
        if revision is None and repository in PINNED_COMMITS:
            return cls(name, _pinned_snapshot(name, repository), repository)
        return cls(name, _snapshot(name, repository, revision), repository)

    @cached_property
    def config(self) -> Json:
        return self._read(CONFIG)

    def has(self, alternatives: Sequence[str]) -> bool:
        return any(
            all((self.folder / file).is_file() for file in self._with_shards(name))
            for name in alternatives
            if (self.folder / name).is_file()
        )

    def fetch(self, alternatives: Sequence[str]) -> bool:
        """Whether one of the files is here now."""
        if self.repository is None or self.has(alternatives):
            return self.has(alternatives)
        with _asking_the_hub(self.name):
            for name in alternatives:
                if name in WEIGHTS:
                    self._announce(name)
                if _download(self.repository, name, self.folder.name):
                    for shard in self._with_shards(name)[1:]:
                        self._announce(shard)
                        _download(self.repository, shard, self.folder.name)
                    break
        return self.has(alternatives)

    def stamp(self) -> list[object]:
        """Changes whenever a file does that the features depend on."""
        names = [path.name for path in self.folder.iterdir() if path.suffix in (".safetensors", ".bin", ".pt", ".pth")]
        files = [self.folder / name for name in sorted({CONFIG, *PROCESSOR, *WEIGHTS, *names})]
        states = {str(file): file.stat() for file in files if file.is_file()}
        return [[file, one.st_size, one.st_mtime_ns, one.st_ctime_ns, one.st_ino] for file, one in states.items()]

    def _with_shards(self, name: str) -> list[str]:
        return [name, *sorted(set(self._read(name)["weight_map"].values()))] if ".index." in name else [name]

    def _read(self, name: str) -> Json:
        document: Json = json.loads((self.folder / name).read_text(encoding="utf-8"))
        return document

    def _announce(self, file: str) -> None:
        import huggingface_hub as hub

        try:
            size = hub.get_hf_file_metadata(hub.hf_hub_url(str(self.repository), file, revision=self.folder.name)).size
        except Exception:  # if it cannot be had, the download says why
            return
        if (size or 0) >= _LARGE_DOWNLOAD:
            note(f"Downloading {self.name}, once: {(size or 0) / 1e6:,.0f} MB.")


def split_revision(name: str) -> tuple[str, str | None]:
    """`owner/name@revision` names a branch, a tag or a commit. A folder's name is left whole."""
    model, _, revision = name.partition("@")
    return (model, revision) if revision and not Path(name).is_dir() else (name, None)


def on_disk(repository: str, revision: str | None = None) -> Path | None:
    """The config.json of that revision, or of `main`, as it was downloaded last."""
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(repository, CONFIG, revision=revision)
    return Path(found) if isinstance(found, str) else None


def _snapshot(name: str, repository: str, revision: str | None) -> Path:
    with _asking_the_hub(name):
        config = on_disk(repository, revision) or _download(repository, CONFIG, revision)
        _refuse_open_clip(name, config is None and _download(repository, _OPEN_CLIP, revision) is not None)
    if config is None:
        asked = f"{repository} at revision {revision}" if revision else name
        raise InputError(
            f"The hub has no {CONFIG} for {asked}. Check the name, or choose a model of transformers or timm."
        )
    return config.parent


def _pinned_snapshot(name: str, repository: str) -> Path:
    """Where the hub cannot give it, a revision that was downloaded earlier stands in."""
    try:
        return _snapshot(name, repository, PINNED_COMMITS[repository])
    except InputError:
        if (config := on_disk(repository)) is None:
            raise
    commit = config.parent.name
    warn(
        f"The hub cannot give the usual revision of {name}, so the one on this machine is used, and its features may "
        f"differ. To choose it without asking the hub, give {option('encoder', f'{name}@{commit}')}."
    )
    return config.parent


def _download(repository: str, file: str, revision: str | None = None) -> Path | None:
    """None if the repository has no such file."""
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(repository, file, revision=revision))
    except errors.RemoteEntryNotFoundError:
        return None
    except errors.LocalEntryNotFoundError as error:  # a mirror's 404 does not say what it is that is missing
        if isinstance(error.__cause__, errors.HfHubHTTPError) and error.__cause__.response.status_code == 404:
            return None
        raise


def _refuse_open_clip(name: str, is_open_clip: bool) -> None:
    require(
        not is_open_clip,
        f"{name} is in open_clip's format, which shotgap does not read. Choose the same model as transformers or timm "
        "publishes it: one with a config.json, such as google/siglip-base-patch16-224.",
    )


@contextmanager
def _asking_the_hub(name: str) -> Iterator[None]:
    import huggingface_hub.utils  # which sets its logger's level as it loads
    from huggingface_hub import errors

    encoder = option("encoder", name)
    try:
        with quiet_loggers(huggingface_hub.__name__):
            yield
    except errors.GatedRepoError as error:
        raise InputError(
            f"{encoder} is gated: its publisher must grant you access. Ask for it on the model's page of the hub, "
            "and sign in with `hf auth login` or HF_TOKEN."
        ) from error
    except errors.RevisionNotFoundError as error:
        raise InputError(
            f"{encoder}: the hub has the model, but not that revision. After @, name a branch, a tag or a commit."
        ) from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise InputError(
            f"{encoder} is neither a folder nor a model on the hub. Check the name. "
            "For a private model, sign in with `hf auth login` or HF_TOKEN."
        ) from error
    except (errors.LocalEntryNotFoundError, errors.HfHubHTTPError) as error:
        raise InputError(
            f"{encoder} is not on this machine, and the model hub cannot be reached or refuses it "
            f"({cause_of(error.__cause__ or error)}).\n{WORKS_OFFLINE}"
        ) from error
