"""The first frame of a DICOM file, through the steps of a viewer: rescale, window, and inverted greys."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from shotgap.data.depth import to_eight_bits
from shotgap.data.dicom.files import opened
from shotgap.data.unreadable import UnreadableImageError, refuse_too_large

if TYPE_CHECKING:
    from pydicom import Dataset

_PLUG_IN = "a DICOM file whose compression needs a plug-in: pip install pylibjpeg pylibjpeg-libjpeg pylibjpeg-openjpeg"


def values_in(file: Path | bytes) -> NDArray[Any]:
    """With eight bits where the file says what is black and what is white. Otherwise they are measurements."""
    from pydicom.pixels import apply_color_lut

    with opened(file, with_pixels=True) as dataset:
        refuse_too_large(dataset.Rows * dataset.Columns)
        stored = _first_frame(dataset)
        if dataset.PhotometricInterpretation == "PALETTE COLOR":
            colours = apply_color_lut(stored, dataset)[..., :3]
            return to_eight_bits(colours, (0, 255 if colours.max() < 256 else 65535))
        if stored.ndim == 3:
            return to_eight_bits(stored, _stored_range(dataset))
        _take_settings_of_first_frame(dataset)
        return _greys(stored, dataset)


def _first_frame(dataset: "Dataset") -> NDArray[Any]:
    from pydicom import uid
    from pydicom.pixels import get_decoder, pixel_array

    if "TransferSyntaxUID" not in dataset.file_meta:
        is_implicit, _ = dataset.original_encoding
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if is_implicit else uid.ExplicitVRLittleEndian
    syntax = dataset.file_meta.TransferSyntaxUID
    try:
        return pixel_array(dataset, index=0)
    except NotImplementedError:
        raise UnreadableImageError("a DICOM file in a video's or a maker's own compression: save it without") from None
    except RuntimeError:
        plug_ins = get_decoder(syntax).available_plugins
        if syntax.is_compressed and syntax != uid.RLELossless and "pylibjpeg" not in plug_ins:
            raise UnreadableImageError(_PLUG_IN) from None
        raise


def _take_settings_of_first_frame(dataset: "Dataset") -> None:
    """An enhanced file keeps its rescale and its window with the frames, where pydicom does not look."""
    for name in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        for group in (dataset.get(name) or [])[:1]:
            for step in ("PixelValueTransformationSequence", "FrameVOILUTSequence"):
                for settings in (group.get(step) or [])[:1]:
                    dataset.update(settings)
    for name in ("RescaleSlope", "RescaleIntercept", "VOILUTFunction"):
        if name in dataset and dataset[name].is_empty:
            del dataset[name]


def _greys(stored: NDArray[Any], dataset: "Dataset") -> NDArray[Any]:
    from pydicom.pixels import apply_modality_lut

    is_inverted = dataset.PhotometricInterpretation == "MONOCHROME1" or dataset.get("PresentationLUTShape") == "INVERSE"
    if (shown := _through_window(apply_modality_lut(stored, dataset), dataset)) is not None:
        return 255 - shown if is_inverted else shown
    is_padding = stored == dataset.get("PixelPaddingValue")
    if is_inverted:  # within its depth, so that it shares a range of values with files that are not
        stored = -stored if stored.dtype.kind == "f" else (sum(_stored_range(dataset)) - stored).astype(stored.dtype)
    values = apply_modality_lut(stored, dataset)
    if stored.dtype == np.uint8 and np.array_equal(values, stored):
        return to_eight_bits(stored, _stored_range(dataset))
    return np.where(is_padding, np.nan, values.astype(np.float32))


def _through_window(values: NDArray[Any], dataset: "Dataset") -> NDArray[np.uint8] | None:
    """By the file's look-up table, or else its first window. None if it has neither."""
    from pydicom.pixels import apply_voi, apply_windowing

    if (tables := dataset.get("VOILUTSequence")) and tables[0].get("LUTData"):
        shown = apply_voi(np.rint(values).astype(np.int64), dataset)
        return to_eight_bits(shown, (0, 2 ** tables[0].LUTDescriptor[2] - 1))
    if dataset.get("WindowCenter") is None or not np.ravel(dataset.get("WindowWidth") or 0)[0] > 0:
        return None
    # pydicom stretches the window over the depth that these give, whatever the values were.
    dataset.BitsStored, dataset.PixelRepresentation, dataset.ModalityLUTSequence = 8, 0, []
    dataset.RescaleSlope, dataset.RescaleIntercept = 1, 0
    if dataset.get("VOILUTFunction", "LINEAR") == "LINEAR" and np.ravel(dataset.WindowWidth)[0] < 1:
        dataset.VOILUTFunction = "LINEAR_EXACT"  # the only line that may be so narrow
    return to_eight_bits(apply_windowing(values, dataset), (0, 255))


def _stored_range(dataset: "Dataset") -> tuple[int, int]:
    levels = 2 ** int(dataset.BitsStored)
    return (-levels // 2, levels // 2 - 1) if dataset.PixelRepresentation else (0, levels - 1)
