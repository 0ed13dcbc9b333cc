"""All that a tab draws. Every answer of the server has it, so no tab keeps a state that another cannot see."""

from dataclasses import dataclass

from shotgap.labelling.batches import Pick
from shotgap.labelling.review import Review
from shotgap.labelling.saving import Saving


@dataclass(frozen=True)
class Photo:
    name: str
    label: str


@dataclass(frozen=True)
class Class:
    name: str
    size: int
    key: int


@dataclass(frozen=True)
class Batch:
    number: int
    picks: list[Pick]
    purpose: str = ""  # where it was asked for, to act on a cause


@dataclass(frozen=True)
class Pool:
    photos: int
    embedded: int
    is_embedding: bool
    error: str | None
    unreadable: list[str]


@dataclass(frozen=True)
class Status:
    serial: int  # a later status has a higher one, in whatever order they arrive
    is_multi_label: bool
    classes: list[Class]
    labelled: int
    skipped: int
    in_no_class: int
    pool: Pool
    batch: Batch
    review: Review | None
    review_due: str | None  # unless the review is up to date: what the next would be of
    last_step: str | None  # of the tab that asks
    lost: int  # answers that another program took out of the table
    table: str
    saving: Saving
    photos: dict[int, Photo]  # of the batch and the review, and those that the tab shows
