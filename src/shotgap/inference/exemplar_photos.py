"""Finding the photos of a model's exemplars. The model holds only their digests, so that it can be shared.

The machine that fitted it keeps a private record in its cache of where each one lay. Elsewhere, the user names them.
"""

import base64
import hashlib
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath

from shotgap._utils.messages import InputError, count, warn
from shotgap._utils.storage.cache import Entry
from shotgap.data.chosen_bands import with_bands
from shotgap.data.dataset import Dataset
from shotgap.data.photo_files import file_of, lasting_file_of
from shotgap.data.sources import EncodedImages, digest
from shotgap.inference.exemplars import Exemplar, thumbnail_of
from shotgap.inference.predictor import Predictor

_THUMBNAIL = 112  # pixels on the longer side


@dataclass
class _Original:
    name: str = ""
    files: list[str] = field(default_factory=list)  # where it has lain, the latest first
    stand_in: str = ""  # a small JPEG in base64, for a photo that has no lasting file
    thumbnail: str = ""  # a smaller one, that a model held


class ExemplarPhotos:
    """The labelled photos of a model, as far as this machine can find them."""

    def __init__(self, model: Predictor, earlier: Predictor | None = None) -> None:
        """`earlier` is the model that this one is an update of."""
        self._model, self._digests = model, model.exemplar_digests.tolist()
        self._value_range = model.resize_settings.value_range if model.resize_settings else None
        self._bands = model.resize_settings.bands if model.resize_settings else None
        known = _known_to([earlier, model] if earlier else [model])
        self._by_digest = {one: known.get(one, _Original()) for one in self._digests}

    def look_in(self, data: Dataset) -> int:
        """Returns how many of them the data holds."""
        if data.images is None:
            return 0
        data = with_bands(data, self._bands)
        rows = {one: row for row, one in enumerate(data.digests.tolist()) if one in self._by_digest}
        side = max(_THUMBNAIL, self._model.resize_settings.size if self._model.resize_settings else 0)
        for one, row in rows.items():
            original, file = self._by_digest[one], file_of(data, row)
            original.name = PurePath(data.paths[row]).name
            if file is not None:
                original.files = list(dict.fromkeys([str(file.absolute()), *filter(_is_file, original.files)]))
            if lasting_file_of(data, row) is None:
                original.stand_in = original.stand_in or thumbnail_of(data, row, side, self._value_range)
        return len(rows)

    def keep_record(self) -> None:
        record = {one: vars(original) for one, original in self._by_digest.items() if original != _Original()}
        if record:
            with suppress(OSError, InputError), _record_of(self._model) as entry:  # without one, the user names them
                entry.distrust()
                entry.ensure(lambda file: file.write_text(json.dumps(record), encoding="ascii"))

    def found(self, places: Iterable[int]) -> dict[int, Exemplar]:
        """The exemplars at those places, each with a name and a thumbnail if its photo is found."""
        found = {place: self._model.exemplars[place] for place in places}
        for place, exemplar in found.items():
            if self._digests and (thumbnail := self._thumbnail(one := self._digests[place])):
                found[place] = Exemplar(exemplar.label, self._by_digest[one].name, thumbnail)
        return found

    def all_with_thumbnails(self, way_out: str) -> list[Exemplar]:
        exemplars = list(self.found(range(len(self._model.exemplars))).values())
        if missing := sum(not one.thumbnail for one in exemplars):
            warn(f"There is no thumbnail of {count(missing, 'labelled photo')}. {way_out}")
        return exemplars

    def photos(self) -> Dataset:
        """Those that are found. Each has its original's digest, and a path unless it is a stand-in."""
        found = {place: photo for place, one in enumerate(self._digests) if (photo := self._photo(one))}
        labels = [self._model.exemplars[place].label for place in found]
        paths = [photo if isinstance(photo, Path) else "" for photo in found.values()]
        data = Dataset.of(EncodedImages(list(found.values()), self._bands), "image files", labels, paths=paths)
        return replace(data, digests=self._model.exemplar_digests[list(found)])

    def _thumbnail(self, one: int) -> str:
        if (held := self._by_digest[one].thumbnail) or not (photo := self._photo(one)):
            return held
        bands = self._bands if isinstance(photo, Path) else None  # a stand-in shows them already
        return thumbnail_of(Dataset.of(EncodedImages([photo], bands), ""), 0, _THUMBNAIL, self._value_range)

    def _photo(self, one: int) -> Path | bytes:
        """A file that still has that digest, or else its stand-in. Empty where there is neither."""
        original = self._by_digest[one]
        for file in map(Path, filter(_is_file, original.files)):
            with suppress(OSError):
                if digest(file.read_bytes()) == one:
                    return file
        with suppress(ValueError):  # a model's own thumbnail may be damaged
            return base64.b64decode(original.stand_in or original.thumbnail)
        return b""


def _is_file(name: str) -> bool:
    with suppress(OSError):  # its folder may be another user's
        return Path(name).is_file()
    return False


def _known_to(models: Sequence[Predictor]) -> dict[int, _Original]:
    """This machine's records, and whatever the models themselves hold."""
    known: dict[int, _Original] = {}
    for model in models:
        with _record_of(model) as entry, suppress(OSError, ValueError):  # another process may be replacing it
            if entry.is_whole():
                known |= {int(one): _Original(**own) for one, own in json.loads(entry.content.read_bytes()).items()}
    for model in models:
        for place, (one, exemplar) in enumerate(zip(model.exemplar_digests.tolist(), model.exemplars, strict=False)):
            if exemplar.thumbnail:
                original = known.setdefault(one, _Original(exemplar.name))
                original.thumbnail = exemplar.thumbnail
                original.files += [
                    file for file in model.exemplar_files[place : place + 1] if file not in original.files
                ]
    return known


def _record_of(model: Predictor) -> Entry:
    """A model shares it with its copies and its ONNX files."""
    return Entry("pixels", hashlib.sha256(b"originals" + model.exemplar_digests.tobytes()).hexdigest()[:24])
