"""Zip and tar archives, unpacked once into the cache."""

import codecs
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePath, PurePosixPath
from typing import IO

from shotgap._utils.messages import InputError, count, first_few, option, require, warn
from shotgap._utils.storage.atomic import is_disk_full
from shotgap._utils.storage.cache import Entry, file_key
from shotgap.data import images
from shotgap.data.text import EncodingError, is_western

_ZIPS = (".zip", ".tm")  # the second is a project of Teachable Machine
SUFFIXES = (*_ZIPS, ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
MAX_BYTES = 500 * 10**9
MAX_MEMBERS = 5_000_000

Member = tuple[str, int, Callable[[], IO[bytes] | None] | None]  # name, size, opener (None for a link or device)

_ZIP_NAMES_ARE_UTF8 = 0x800
_ZIP_ENCODING = "cp437"  # by the standard; but Windows writes names in the code page of its own language
_KATAKANA = re.compile("â.â")  # which is all that Shift JIS has that looks Western in that encoding


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES)


@contextmanager
def opened(path: Path, encoding: str | None = None) -> Iterator[Path]:
    """An archive's folder in the cache, which stays there inside the block. Any other path is itself."""
    if not (path.is_file() and is_archive(path)):
        yield path
        return
    with unpacked(path, partial(extract, path, encoding=encoding), encoding) as folder:
        yield _unwrapped(folder)


@contextmanager
def unpacked(archive: Path, unpack: Callable[[Path], None], encoding: str | None = None) -> Iterator[Path]:
    """What `unpack` writes, now or in an earlier command."""
    key = file_key(archive)

    def unpack_unchanged(content: Path) -> None:
        unpack(content)
        require(file_key(archive) == key, f"{archive} changed while it was being unpacked. Run the command again.")

    with Entry("archives", f"{key}-{codecs.lookup(encoding).name}" if encoding else key) as entry:
        yield entry.ensure(unpack_unchanged)


def _unwrapped(folder: Path) -> Path:
    """Below any folders that only wrap the content."""
    while len(inside := [item for item in folder.iterdir() if item.name != "__MACOSX" and item.name[0] != "."]) == 1:
        # A lone folder of nothing but images is a class, unless a table or a benchmark's files lie in it.
        if not inside[0].is_dir() or all(item.suffix.lower() in images.SUFFIXES for item in inside[0].iterdir()):
            break
        folder = inside[0]
    return folder


def check_room(size: int, origin: Path, folder: Path) -> None:
    require(
        size <= MAX_BYTES,
        f"{origin} unpacks to {size / 1e9:,.0f} GB; the limit is {MAX_BYTES // 10**9} GB. Unpack it yourself.",
    )
    require(
        size < shutil.disk_usage(folder).free,
        f"{origin} unpacks to {size / 1e9:,.1f} GB, more than is free in {folder}. Set SHOTGAP_CACHE to a larger disk.",
    )


def extract(archive: Path, folder: Path, encoding: str | None = None) -> None:
    """Write the plain files only, so that no link can lead a later member out of the folder."""
    links = []
    folder.mkdir(exist_ok=True)
    try:
        with _members(archive, encoding) as members:
            require(len(members) <= MAX_MEMBERS, f"{archive} has over {MAX_MEMBERS:,} files. Unpack it yourself.")
            check_room(sum(size for _, size, _ in members), archive, folder)
            for name, _, opener in members:
                steps = PurePosixPath(name.replace("\\", "/"))
                target = folder.joinpath(*steps.parts)
                require(
                    ".." not in steps.parts and target.is_relative_to(folder),
                    f"{archive} has a member that points outside it ({name}). Pack it again with relative names.",
                )
                if opener is None or (source := opener()) is None:
                    links.append(name)
                    continue
                target.parent.mkdir(parents=True, exist_ok=True)
                with source, target.open("wb") as file:
                    shutil.copyfileobj(source, file)
    except (zipfile.BadZipFile, tarfile.TarError, EOFError, zlib.error, RuntimeError, OSError) as error:
        if is_disk_full(error):  # which is no fault of the archive's
            raise
        raise InputError(f"{archive} cannot be unpacked ({error}). Download or pack it again.") from error
    if links:
        warn(f"Skipped {count(len(links), 'link')} in {archive}: {first_few(links)}.")


def check_names(archive: Path, classes: Sequence[str]) -> None:
    """For an archive whose encoding no one has named. A garbled name does harm only where it names a class."""
    if archive.suffix.lower() in _ZIPS:
        with zipfile.ZipFile(archive) as zipped:
            names = [name.decode(_ZIP_ENCODING) for name in _legacy_names(zipped).values()]
        steps = {step for name in names for step in re.split(r"[/\\]", name)}
        garbled = sorted(step for step in steps if not is_western(step) or _KATAKANA.search(step))
    else:
        garbled = [name for name in classes if "\\udc" in name]  # as bytes that are not UTF-8 are shown
    finding = (
        f"The names in {archive} are not UTF-8, and come out as {first_few(garbled, 3)}. "
        f"Name their encoding, such as {option('encoding', 'gbk')}, shift_jis, cp866 or cp850."
    )
    if not {step for name in classes for step in (name, *name.split("/"))}.isdisjoint(map(str.strip, garbled)):
        raise EncodingError(finding)
    if garbled:
        warn(finding)


@contextmanager
def _members(archive: Path, encoding: str | None) -> Iterator[list[Member]]:
    if archive.suffix.lower() in _ZIPS:
        with zipfile.ZipFile(archive) as zipped:
            yield [
                (name, info.file_size, partial(zipped.open, info))
                for info, name in _zip_names(zipped, archive, encoding).items()
                if not name.endswith(("/", "\\"))
            ]
    else:
        with tarfile.open(archive, encoding="utf-8") as tar:
            files = [info for info in tar.getmembers() if not info.isdir()]
            stored = [info.name.encode(errors="surrogateescape") for info in files]
            is_legacy = encoding and not _are_utf8(stored)
            names = _decoded(stored, str(encoding), archive) if is_legacy else [info.name for info in files]
            yield [
                (name, info.size, partial(tar.extractfile, info) if info.isfile() or info.islnk() else None)
                for info, name in zip(files, names, strict=True)
            ]


def _zip_names(zipped: zipfile.ZipFile, archive: Path, encoding: str | None) -> dict[zipfile.ZipInfo, str]:
    names = {info: info.filename for info in zipped.infolist()}
    if not (legacy := _legacy_names(zipped)):  # macOS writes UTF-8 without saying so
        return names | {info: name.decode() for info, name in _unmarked_names(zipped).items()}
    if not encoding or codecs.lookup(encoding).name == "cp1252":  # which is meant for a table: no zip has it
        return names
    return names | dict(zip(legacy, _decoded(list(legacy.values()), encoding, archive), strict=True))


def _unmarked_names(zipped: zipfile.ZipFile) -> dict[zipfile.ZipInfo, bytes]:
    """The bytes of each name whose encoding the zip does not give."""
    return {
        info: info.orig_filename.encode(_ZIP_ENCODING)
        for info in zipped.infolist()
        if not (info.filename.isascii() or info.flag_bits & _ZIP_NAMES_ARE_UTF8)
        # From Python 3.12, the two differ where the zip has the name in Unicode too.
        if PurePath(info.filename) == PurePath(info.orig_filename)
    }


def _legacy_names(zipped: zipfile.ZipFile) -> dict[zipfile.ZipInfo, bytes]:
    names = _unmarked_names(zipped)
    return {} if _are_utf8(list(names.values())) else names


def _are_utf8(names: Sequence[bytes]) -> bool:
    """All of them: a single short name may be so by chance."""
    return all(name.decode(errors="ignore").encode() == name for name in names)


def _decoded(names: Sequence[bytes], encoding: str, archive: Path) -> list[str]:
    try:
        return [name.decode(encoding) for name in names]
    except UnicodeError as error:
        raise EncodingError(
            f"The names in {archive} are not in {encoding}. Try another {option('encoding')}."
        ) from error


def refuse_for_table(paths: Iterable[Path]) -> None:
    """For photos that a label table is about to list."""
    is_packed = any(map(is_archive, paths))
    require(not is_packed, "A label table cannot point into an archive. Unpack it, and give the folder.")
