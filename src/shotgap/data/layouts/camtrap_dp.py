"""Camtrap DP: observations.csv says what was seen, in one of the files of media.csv or during an event."""

import csv
import io
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from shotgap._utils.messages import InputError, count, first_few, note, option, require, warn
from shotgap.data import folders
from shotgap.data.dataset import Dataset
from shotgap.data.label_files.entries import Entry, LabelFile, as_text, entry
from shotgap.data.layouts.place import Place
from shotgap.data.layouts.tool_exports import dataset_of, takes_labels
from shotgap.data.text import read_text

Row = dict[str, str]
Event = tuple[datetime, datetime, Row]  # its start, its end, and one observation of it

_FILES = ("media.csv", "observations.csv", "deployments.csv", "datapackage.json")
_MISSING = ("NA", "NaN", "nan")
_BLANK = "blank"
_TYPES_THAT_ARE_CLASSES = (_BLANK, "human", "vehicle")


def read(place: Place) -> Dataset | None:
    folder = place.path.parent if place.path.name in _FILES else place.path
    media_file, observations_file, *_ = used = [folder / name for name in _FILES]
    if not (takes_labels(place) and media_file.is_file() and observations_file.is_file()):
        return None
    media, observations = _rows(media_file, place), _rows(observations_file, place)
    if not (media and observations and {"mediaID", "filePath"} <= media[0].keys() and "mediaID" in observations[0]):
        return None
    column = place.reading.label_column
    require(not column or column in observations[0], f"{place.shown(observations_file)} has no column {column}.")
    place = place if folder == place.path else replace(place, path=folder, shown_as=folder)
    of_media: dict[str, list[Row]] = defaultdict(list)
    of_events: dict[str, list[Row]] = defaultdict(list)  # by deployment
    for one in observations:
        (of_media[one["mediaID"]] if one["mediaID"] else of_events[one["deploymentID"]]).append(one)
    events = {deployment: _events(own) for deployment, own in of_events.items()}
    entries, by_event = [], 0
    for row, file in _on_this_machine(media, place):
        own, during = of_media[row["mediaID"]], _during(row, events.get(row["deploymentID"], []))
        # A person's word outranks a machine's, and then the frame's own outranks its event's.
        best = next(filter(None, [_by_people(own), _by_people(during), own, during]), [])
        by_event += bool(best) and not best[0]["mediaID"]
        group = next(filter(None, map(_event_of, [*own, *during])), "")
        entries.append(_entry(file, best, group, column))
    if by_event:
        note(f"Took the event's label for {count(by_event, 'image')}, though a single frame may show nothing.")
    return dataset_of(place, LabelFile("a Camtrap DP package", entries, is_literal=True, says_none=True), used)


def _rows(file: Path, place: Place) -> list[Row]:
    """A column that the file lacks is empty."""
    try:
        rows = list(csv.DictReader(io.StringIO(read_text(file, place.reading.encoding), newline="")))
    except csv.Error as error:
        raise InputError(f"{place.shown(file)} is not valid CSV: {error}. Export it again.") from error
    cells = ({key: "" if cell in _MISSING else as_text(cell) for key, cell in row.items()} for row in rows)
    return [defaultdict(str, row) for row in cells]


def _on_this_machine(media: Sequence[Row], place: Place) -> list[tuple[Row, Path]]:
    """The images among the media. One at a web address is sought by its ID, or a name that no other has."""
    stills = [row for row in media if not row["fileMediatype"].startswith(("video", "audio"))]
    if len(stills) < len(media):
        warn(f"Left out {count(len(media) - len(stills), 'video or sound file')}. Only images are read.")
    root = Path(place.reading.images or place.path)
    require(root.is_dir(), f"{option('images', root)} is no folder.")
    by_name = defaultdict(list)
    for image in filter(folders.is_image, folders.walk(root)) if place.reading.images else place.images:
        for name in {image.name, image.stem}:
            by_name[name].append(image)
    uses = Counter(row["fileName"] for row in stills)

    def file_of(row: Row) -> Path | None:
        is_remote, own = "://" in row["filePath"], root / row["filePath"].replace("\\", "/")
        if not is_remote and own.is_file():
            return own
        names = [row["mediaID"], *([row["fileName"]] if uses[row["fileName"]] == 1 else [])]
        return next((by_name[name][0] for name in names if len(by_name[name]) == 1), None if is_remote else own)

    files = [(row, file_of(row)) for row in stills]
    way_out = f"Download them, each named by its mediaID, and give their folder as {option('images')}."
    if remote := [row["filePath"] for row, file in files if file is None]:
        finding = f"{count(len(remote), 'image')} at web addresses, such as {first_few(remote[:1])}"
        require(len(remote) < len(files), f"{place.shown_as} has only {finding}. {way_out}")
        warn(f"Left out {finding}. {way_out}")
    require(files, f"{place.shown_as} lists no images.")
    return [(row, file) for row, file in files if file is not None]


def _events(observations: Sequence[Row]) -> list[Event]:
    return [(_time(one, "eventStart"), _time(one, "eventEnd"), one) for one in observations]


def _during(row: Row, events: Sequence[Event]) -> list[Row]:
    """The observations of those events of its deployment in which a frame was taken."""
    if not events:
        return []
    taken = _time(row, "timestamp")
    return [observation for start, end, observation in events if start <= taken <= end]


def _time(row: Row, column: str) -> datetime:
    try:
        return datetime.fromisoformat(row[column]).astimezone()
    except ValueError as error:
        raise InputError(f"The {column} {row[column]!r} is no time. Write it as 2024-05-01T06:00:00Z.") from error


def _by_people(observations: Sequence[Row]) -> list[Row]:
    return [
        one
        for one in observations
        if one["classificationMethod"] != "machine" and one["observationType"] != "unclassified"
    ]


def _event_of(observation: Row) -> str:
    unnamed = "" if observation["mediaID"] else f"{observation['deploymentID']} {observation['eventStart']}"
    return observation["eventID"] or unnamed


def _entry(file: Path, observations: Sequence[Row], group: str, column: str | None) -> Entry:
    if observations and all(one["classificationMethod"] == "machine" for one in observations):
        return Entry(str(file), (), group=group, is_unchecked=True)
    labels = entry("", [one[column] if column else _class_of(one) for one in observations]).labels
    return Entry(str(file), tuple(one for one in labels if one != _BLANK) or labels, group=group)


def _class_of(observation: Row) -> str:
    kind = observation["observationType"]
    return kind if kind in _TYPES_THAT_ARE_CLASSES else observation["scientificName"]
