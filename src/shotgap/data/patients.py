"""The images of one patient are a group."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from shotgap._utils.messages import note, option, warn
from shotgap.data.dataset import Dataset, text_array
from shotgap.data.dicom import files as dicom
from shotgap.data.images import SUFFIXES, UnreadableImageError
from shotgap.data.sources import encoded_file

_OTHER_FORMATS = SUFFIXES - dicom.SUFFIXES


def dicom_file_of(data: Dataset, row: int) -> Path | bytes | None:
    """A file that is named as another format is not opened, since every row is asked."""
    file = None if data.images is None else encoded_file(data.images, int(data.source_rows[row]))
    if file is None or (isinstance(file, Path) and file.suffix.lower() in _OTHER_FORMATS):
        return None
    return file if dicom.is_dicom(file) else None


def with_patients_grouped(data: Dataset) -> Dataset:
    """A row that has a group keeps it."""
    patients = {}
    for row in np.flatnonzero(data.groups == "").tolist():
        with suppress(UnreadableImageError):  # embedding reports it
            if (file := dicom_file_of(data, row)) is not None and (patient := dicom.patient_of(file)):
                patients[row] = patient
    if not patients:
        return data
    if len(data.classes) > 1 and len(patients) == len(data) and len(set(patients.values())) == 1:
        warn(
            "All the DICOM files name one patient, so they are one group, and none can be held out from the rest. "
            f"If they show several, tell them apart with {option('group_by')} or a `group` column."
        )
    elif data.classes:
        note("The DICOM files of each patient are a group.")
    return replace(data, groups=text_array(patients.get(row, own) for row, own in enumerate(data.groups.tolist())))
