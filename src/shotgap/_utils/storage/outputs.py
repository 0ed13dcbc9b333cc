"""The one rule for every file that a user names as an output: shotgap replaces only what it wrote itself.

A report, an ONNX file and a feature file say who wrote them. A table or a file of episodes is there to be edited, so
it is shotgap's only while it matches the receipt that was kept when it was written.
"""

import hashlib
import mmap
import os
import re
import zipfile
from contextlib import suppress
from pathlib import Path

from shotgap._utils.messages import option, require
from shotgap._utils.storage.atomic import check_writable, write_text
from shotgap._utils.storage.cache import file_key, private_folder

_REPORT = rb'<title>shotgap: |<meta name="generator" content="shotgap gallery">'
_MARKS = {
    ".html": _REPORT,
    ".htm": _REPORT,
    ".onnx": rb"\n\ncalibrated\x12(\x04true|\x05false)",  # an entry of its metadata, as protobuf writes it
    ".npz": re.escape('{"format": '.encode("utf-32-le")),  # the start of its `meta`, as NumPy writes it
}
_ARRAYS = re.compile(r"(features|labels|paths|split|groups|digests|learned|meta|read_outs\..+)\.npy")


def check_output(path: Path, overwrite: bool, keyword: str = "out") -> None:
    """Before the work, so that neither it nor a file of the user's own is lost."""
    check_writable(path)
    require(
        overwrite or not path.is_file() or not path.stat().st_size or _is_ours(path),
        f"{path} exists, and shotgap did not write it, or it has changed since. "
        f"Choose another {option(keyword)}, or replace it with {option('overwrite', True)}.",
    )


def keep_receipt(path: Path) -> None:
    """For a file that has just been written, and that holds nobody's work."""
    with suppress(OSError):  # without a receipt, the file is merely safer
        write_text(_receipt_for(path), file_key(path))


def _is_ours(path: Path) -> bool:
    if path.suffix.lower() == ".npz" and _has_other_arrays(path):
        return False
    if (mark := _MARKS.get(path.suffix.lower())) is not None:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return re.search(mark, content) is not None
    try:
        return _receipt_for(path).read_text(encoding="utf-8") == file_key(path)
    except OSError:
        return False


def _has_other_arrays(path: Path) -> bool:
    """As when a user has added one to a feature file."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as arrays:
        return not all(map(_ARRAYS.fullmatch, arrays.namelist()))
    return False


def _receipt_for(path: Path) -> Path:
    return private_folder("receipts") / hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:24]
