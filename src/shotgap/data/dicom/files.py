"""Recognising and opening a DICOM file, and what its header says of it."""

import hashlib
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from shotgap._utils.messages import quiet_loggers
from shotgap.data.pillow_state import open_bytes
from shotgap.data.unreadable import UnreadableImageError

if TYPE_CHECKING:
    from pydicom import Dataset

SUFFIXES = {".dcm", ".dicom"}

# An old file has no preamble, and begins with one of the first tags of group 2 or 8.
_SIGNATURE = re.compile(rb".{128}DICM|[\x02\x08]\0[\0-\x18]\0(?:UL|OB|CS|UI|DA|.\0\0\0)", re.DOTALL)
_ANONYMOUS = re.compile(r"(?:anon(?:ym\w*)?|unknown|none|null|n/?a|removed|0*)[\W_]*", re.IGNORECASE)


class _Hush:
    """pydicom quotes odd values in its warnings and its log. Both are global, so the last reader out restores them."""

    def __init__(self) -> None:
        self._lock, self._readers, self._changes = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._readers:
                self._changes.enter_context(quiet_loggers("pydicom"))
                self._changes.enter_context(warnings.catch_warnings(action="ignore"))
            self._readers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._readers -= 1
            if not self._readers:
                self._changes.close()


_hush = _Hush()


def is_dicom(file: Path | bytes) -> bool:
    with suppress(OSError, ValueError), open_bytes(file) as content:
        return bool(_SIGNATURE.match(content.read(132)))
    return False


@contextmanager
def opened(file: Path | bytes, *, with_pixels: bool = False) -> Iterator["Dataset"]:
    """Whatever goes wrong inside the block becomes an UnreadableImageError that quotes nothing."""
    from pydicom import dcmread

    try:
        with _hush, open_bytes(file) as content:
            dataset = dcmread(content, stop_before_pixels=not with_pixels, force=True)
            if not dataset.get("Rows"):
                raise UnreadableImageError("a DICOM file with no image")
            yield dataset
    except UnreadableImageError:
        raise
    except MemoryError:
        raise UnreadableImageError("too large for the free memory") from None
    except Exception:  # on a damaged file, it raises nearly anything
        raise UnreadableImageError("a damaged DICOM file") from None


def has_image(file: Path | bytes) -> bool:
    """A DICOMDIR, a report and a treatment plan have none."""
    with suppress(UnreadableImageError), opened(file):
        return True
    return False


def size_of(file: Path | bytes) -> tuple[int, int]:
    with opened(file) as dataset:
        return int(dataset.Columns), int(dataset.Rows)


def has_more_frames(file: Path | bytes) -> bool:
    with opened(file) as dataset:
        return int(dataset.get("NumberOfFrames") or 1) > 1


def patient_of(file: Path | bytes) -> str:
    """A name for the group, made of a digest. Where the patient's ID was wiped, the study stands for the patient."""
    with opened(file) as dataset:
        patient, study = (str(dataset.get(name) or "").strip() for name in ("PatientID", "StudyInstanceUID"))
    known_by = study if _ANONYMOUS.fullmatch(patient) else patient
    return known_by and f"patient {hashlib.sha256(b'shotgap patient ' + ascii(known_by).encode()).hexdigest()[:12]}"
