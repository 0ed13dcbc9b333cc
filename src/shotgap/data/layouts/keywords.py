"""Photos that were labelled with keywords, in Lightroom, digiKam, Bridge or Windows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from PIL import IptcImagePlugin

from shotgap._utils.messages import first_few, option, warn
from shotgap._utils.options.read import ReadOptions
from shotgap.data import folders, tables
from shotgap.data.dataset import Dataset
from shotgap.data.label_files.columns import plain
from shotgap.data.label_files.entries import entry
from shotgap.data.layouts.place import Place
from shotgap.data.pillow_state import open_image
from shotgap.data.sources import EncodedImages

LAYOUT = "photos with keywords"

Keywords = dict[Path, tuple[str, ...]]  # by image

_SAMPLE = 32
_SUBJECTS = ".//{http://purl.org/dc/elements/1.1/}subject//{*}li"
_IPTC_KEYWORDS = (2, 25)


def are_asked_for(reading: ReadOptions) -> bool:
    return plain(reading.label_column or "") == "keywords"


def read(place: Place) -> Dataset | None:
    """Unasked, they are the labels only where the folders give none, and no photo has more than one."""
    is_asked = are_asked_for(place.reading)
    if not place.images or place.labels == "ignored" or (place.reading.class_level is not None and not is_asked):
        return None
    takes_several = is_asked or place.reading.multi_label
    if not is_asked:
        sample = _keywords(place.images[:: 1 + len(place.images) // _SAMPLE], place)
        if not (any(sample.values()) if takes_several else _could_be_classes(sample)):
            return None
        if place.has_class_folders:
            _warn_if_folders_differ(sample, place)
            return None
    keywords = _keywords(place.images, place)
    if not any(keywords.values()):
        warn(f"No photo in {place.shown_as} has keywords.")
        return None
    if not takes_several and any(len(own) > 1 for own in keywords.values()):
        warn(
            f"Some photos have several keywords, so none is a label. To take them, give {option('multi_label', True)}."
        )
        return None
    labels = tables.one_label_each(
        {place.shown(image): own for image, own in keywords.items()}, place.shown_as, place.reading
    )
    folders.warn_of_other_files(place.others)
    parts = [place.part_around(image) for image in place.images]
    data = Dataset.of(
        EncodedImages(place.images),
        LAYOUT,
        labels,
        paths=map(place.shown, place.images),
        splits=parts if len(set(parts)) > 1 else None,
        groups=[place.by_folder[image].group for image in place.images],
    )
    return replace(data, skipped=sum(file.suffix.lower() != ".xmp" for file in place.others), from_folders=not is_asked)


def warn_of_unused(keywords: Sequence[str]) -> None:
    warn(
        f"The folder names are taken as the classes, though the photos have keywords: {first_few(keywords, 5)}. "
        f"To take those, give {_the_option()}."
    )


def _the_option() -> str:
    return option("label_column", "keywords")


def _could_be_classes(keywords: Keywords) -> bool:
    """Most photos have one, they differ, and some recur."""
    sizes = Counter(own[0] for own in keywords.values() if len(own) == 1)
    return 2 * sizes.total() > len(keywords) and 1 < len(sizes) < sizes.total()


def _warn_if_folders_differ(keywords: Keywords, place: Place) -> None:
    pairs = {(own[0], place.by_folder[image].label) for image, own in keywords.items() if len(own) == 1}
    if any(folder and plain(keyword) != plain(folder) for keyword, folder in pairs):
        warn_of_unused(sorted({keyword for keyword, _ in pairs}))


def _keywords(images: Sequence[Path], place: Place) -> Keywords:
    """Without any that all of them share, such as the name of a project."""
    sidecars = {file.with_suffix(""): file for file in place.others if file.suffix.lower() == ".xmp"}
    keywords = {image: entry("", _keywords_of(image, sidecars)).labels for image in images}
    tagged = [set(own) for own in keywords.values() if own]
    shared = set.intersection(*tagged) if any(len(own) > 1 for own in tagged) else set()
    return {image: tuple(word for word in own if word not in shared) for image, own in keywords.items()}


def _keywords_of(image: Path, sidecars: Mapping[Path, Path]) -> list[str]:
    """A file beside the photo, `a.jpg.xmp` or `a.xmp`, is newer than what the photo holds."""
    with suppress(OSError, ValueError, SyntaxError, LookupError):  # a damaged photo is reported when it is decoded
        if (sidecar := sidecars.get(image) or sidecars.get(image.with_suffix(""))) and (
            beside := _subjects(sidecar.read_bytes())
        ):
            return beside
        with open_image(image) as photo:
            if inside := _subjects(photo.info.get("xmp") or b"<none/>"):
                return inside
            older = (IptcImagePlugin.getiptcinfo(photo) or {}).get(_IPTC_KEYWORDS) or []
            return [word.decode() for word in ([older] if isinstance(older, bytes) else older)]
    return []


def _subjects(xmp: bytes) -> list[str]:
    return [item.text or "" for item in ElementTree.fromstring(xmp.strip(b"\0 \r\n")).iterfind(_SUBJECTS)]
