"""DICOM files: their pixels by the standard's formulas, and the privacy of their headers."""

import io
import logging
import warnings

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate
from samples import picture, read

import shotgap
from shotgap.data.images import UnreadableImageError, decode, deep_values_in, header_of

STORED = np.random.default_rng(0).integers(0, 4096, (12, 16)).astype(np.uint16)
RESCALE, WINDOW = {"RescaleSlope": 2, "RescaleIntercept": -1024}, {"WindowCenter": [3000, 9], "WindowWidth": [4001, 9]}
# PS3.3, C.11.2.1.2.1
WINDOWED = np.rint((((STORED * 2.0 - 1024) - 2999.5) / 4000 + 0.5).clip(0, 1) * 255)


def item(**fields):
    dataset = pydicom.Dataset()
    with warnings.catch_warnings(action="ignore"):  # some are invalid on purpose
        dataset.update(fields)
    return dataset


def dicom(values=STORED, photometric="MONOCHROME2", *, syntax=None, frame=None, **fields):
    dataset, content = item(SOPClassUID=uid.SecondaryCaptureImageStorage, SOPInstanceUID="2.25.1"), io.BytesIO()
    dataset.set_pixel_data(values, photometric, 8 if values.itemsize == 1 else 12)
    dataset.update(item(**fields))
    if frame:
        dataset.file_meta.TransferSyntaxUID, dataset.PixelData = syntax, encapsulate([frame])
    elif syntax:
        dataset.compress(syntax)
    dataset.save_as(content, enforce_file_format=True)
    return content.getvalue()


def grey(content, **how):
    return np.asarray(decode(content, **how))[..., 0].astype(int)


def jpeg_2000(values):
    Image.fromarray(values).save(content := io.BytesIO(), "JPEG2000", no_jp2=True)
    return content.getvalue()


def without_preamble(content):
    dataset, bare = pydicom.Dataset(pydicom.dcmread(io.BytesIO(content))), io.BytesIO()
    dataset.preamble, dataset.file_meta = None, pydicom.FileMetaDataset()
    dataset.save_as(bare, implicit_vr=True, little_endian=True)
    return bare.getvalue()


FORMS = {
    "plain": lambda: dicom(**RESCALE, **WINDOW),
    "run lengths": lambda: dicom(syntax=uid.RLELossless, **RESCALE, **WINDOW),
    "JPEG 2000": lambda: dicom(
        syntax=uid.JPEG2000Lossless, frame=jpeg_2000(STORED), BitsStored=16, **RESCALE, **WINDOW
    ),
    "signed": lambda: dicom(STORED.astype(np.int16) - 2048, RescaleSlope=2, RescaleIntercept=3072, **WINDOW),
    "no preamble": lambda: without_preamble(dicom(**RESCALE, **WINDOW)),
    "a TIFF's preamble": lambda: b"II*\0" + dicom(**RESCALE, **WINDOW)[4:],
    "enhanced": lambda: dicom(
        np.stack([STORED, STORED // 2]),
        SharedFunctionalGroupsSequence=[item(PixelValueTransformationSequence=[item(**RESCALE)])],
        PerFrameFunctionalGroupsSequence=[item(FrameVOILUTSequence=[item(**WINDOW)]), item()],
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_rescale_and_the_first_window_give_the_greys(form):
    assert np.array_equal(grey(FORMS[form](), value_range=(0, 1)), WINDOWED)
    assert deep_values_in(FORMS[form]()) is None


def test_inverted_greys_equal_their_plain_twin():
    assert np.array_equal(grey(dicom(STORED, "MONOCHROME1", **RESCALE, **WINDOW)), 255 - WINDOWED)
    assert np.array_equal(deep_values_in(dicom(4095 - STORED, "MONOCHROME1")), STORED)
    assert np.array_equal(grey(dicom(255 - picture(0, 0)[..., 0], "MONOCHROME1")), picture(0, 0)[..., 0])


def test_without_a_window_the_real_values_take_the_shared_range():
    content = dicom(WindowCenter=0, WindowWidth=0, PixelPaddingValue=None, **RESCALE)
    assert np.array_equal(deep_values_in(content), STORED * 2.0 - 1024)
    assert np.array_equal(grey(content, value_range=(-1024, 7166)), np.rint(STORED * (255 / 4095)))


def test_look_up_tables_and_colours():
    table = item(LUTDescriptor=[4096, 0, 8])
    table.add_new("LUTData", "US", (np.arange(4096) % 256).tolist())
    assert np.array_equal(grey(dicom(VOILUTSequence=[table], **WINDOW)), STORED % 256)
    assert np.array_equal(decode(dicom(picture(0, 0), "RGB")), picture(0, 0))


def test_a_file_that_cannot_be_read_says_why():
    with pytest.raises(UnreadableImageError, match="a damaged DICOM file"):
        decode(dicom()[:-20])
    with pytest.raises(UnreadableImageError, match="no image"):
        decode(dicom(Rows=None))
    if not pydicom.pixels.get_decoder(uid.JPEGLosslessSV1).is_available:
        with pytest.raises(UnreadableImageError, match="pip install pylibjpeg"):
            decode(dicom(syntax=uid.JPEGLosslessSV1, frame=b"\xff\xd8\xff\xd9"))


def write_scans(root, fields_of):
    """Eight files with no extension, in two classes."""
    for number in range(8):
        (folder := root / ["cyst", "clear"][number % 2]).mkdir(parents=True, exist_ok=True)
        values = picture(number % 2, number)[..., 0].astype(np.uint16) * 16
        (folder / f"IM{number}").write_bytes(dicom(values, **fields_of(number)))
    return root


@pytest.mark.parametrize(
    "fields_of",
    [lambda n: {"PatientID": f"P{n // 2}"}, lambda n: {"PatientID": "Anonymous", "StudyInstanceUID": f"2.25.{n // 2}"}],
)
def test_a_patient_is_a_group_across_classes(tmp_path, fields_of):
    data, _ = read(write_scans(tmp_path, fields_of))
    pairs = {(int(path[-1]) // 2, group) for path, group in zip(data.paths, data.groups, strict=True)}
    assert len(pairs) == len(set(data.groups)) == 4
    assert len(set(read(tmp_path, group_by=r"(\d)")[0].groups)) == 8


def test_one_patient_and_further_frames_are_named(tmp_path):
    write_scans(tmp_path, lambda _: {"PatientID": "P"})
    (tmp_path / "cyst/loop").write_bytes(dicom(np.stack([STORED, STORED]), PatientID="P"))
    (tmp_path / "DICOMDIR").write_bytes(dicom(Rows=None))
    data, said = read(tmp_path)
    assert (len(data), data.skipped) == (9, 1)
    assert "name one patient" in said and "first page or frame is used of 1 image" in said


@pytest.mark.slow
def test_no_header_field_leaves_the_files(tmp_path, caplog):
    names = ("PatientName", "ManufacturerModelName", "InstitutionName", "StudyInstanceUID")
    data = write_scans(tmp_path / "data", lambda n: dict.fromkeys(names, "SECRET") | {"PatientID": f"SECRET{n // 2}"})
    out = tmp_path / "out"
    out.mkdir()
    caplog.clear()
    with caplog.at_level(logging.INFO), warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        shotgap.embed(data, encoder="pixels", out=out / "features.npz")
        shotgap.diagnose(data, encoder="pixels", skip_trial=True, out=out / "model", report=out / "report.html")
    written = b"".join(file.read_bytes() for file in out.rglob("*") if file.is_file()).replace(b"\0", b"")
    assert b"SECRET" not in written and "SECRET" not in caplog.text + str([one.message for one in raised])
    assert len(set(np.load(out / "features.npz")["groups"])) == 4
    assert header_of(data / "cyst/IM0") == ("16 by 16", "", "")
