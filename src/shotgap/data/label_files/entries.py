"""What every kind of label file comes down to."""

import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

from shotgap._utils.messages import InputError
from shotgap.data import images
from shotgap.data.class_names import says_no_class
from shotgap.data.dataset import UNLABELLED
from shotgap.data.label_sets import NO_CLASS

MAX_BYTES = 10**9  # of a label file; ImageNet's list of 1.3 million images has 60 MB

_BLANKS = "\0 \t\r\n\xa0\u200b\ufeff\u202f"


class NotALabelFileError(InputError):
    """Given as DATA, such a file is refused. Met beside the images, it is only some other file."""


class NoLabelColumnError(NotALabelFileError):
    """A table says something of images, and the user must say which of its columns is the label."""


class MarksRegionsError(NotALabelFileError):
    """The labels are those of boxes or outlines, and of no whole image."""

    def __init__(self, origin: object) -> None:
        super().__init__(f"{origin} marks objects or regions inside images. Export one class for each whole image.")


@dataclass(frozen=True)
class Entry:
    path: str
    labels: tuple[str, ...]  # one, if all is well
    split: str = ""
    group: str = ""
    origin: str = ""  # where in the file, such as "line 3"
    was: str = ""  # the label, given elsewhere, that this row corrects
    is_unchecked: bool = False  # the row has only a tool's guess, so it has no `labels`

    @property
    def label(self) -> str:
        return self.labels[0] if len(self.labels) == 1 else UNLABELLED


@dataclass(frozen=True)
class LabelFile:
    layout: str
    entries: list[Entry]
    lacks_labels: NotALabelFileError | None = None  # what to say where labels are needed, if it only lists images
    is_predicted: bool = False  # by a model, so that it outranks no one's own labels
    is_literal: bool = False  # its labels come from a list of classes, so that even `null` is one
    says_none: bool = False  # in so many words, so that a row with no label has not been looked at
    claims_labels: bool = True  # False where it could as well say something else of the images, such as their source


def entry(path: object, labels: Iterable[object], split: object = "", group: object = "", origin: str = "") -> Entry:
    texts = (re.sub("[\xa0\u202f]", " ", as_text(label)) for label in labels)
    names = dict.fromkeys(NO_CLASS if says_no_class(text) else text for text in texts)
    return Entry(as_text(path).replace("\\", "/"), tuple(filter(None, names)), as_text(split), as_text(group), origin)


def is_image_name(text: str) -> bool:
    return text[text.rfind(".") :].lower() in images.SUFFIXES


def as_text(value: object) -> str:
    """A cell of any type. A spreadsheet holds 7 as 7.0, and pandas a blank as NaN."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    plain = int(value) if isinstance(value, float) and value.is_integer() else value
    return unicodedata.normalize("NFC", str(plain).strip(_BLANKS))
