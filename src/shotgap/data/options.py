"""What the user can say about how to read their data."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Reading:
    benchmark: str | None = None
    class_level: int | None = None
    group_by: str | None = None
    path_column: str | None = None
    label_column: str | None = None
    min_images: int | None = None
    skip_bad: bool = False
    labels: Any = None  # for arrays
    groups: Any = None
