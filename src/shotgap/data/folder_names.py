"""What the name of a folder or file says of it, when it is no class: a part, a batch, or a heap still to label."""

import re

from shotgap.data.splits import part_named

_PICTURES = r"images?|imgs?|photos?|pictures?|pics|files|data|dataset|jpe?g|png"
_FILLER = re.compile(rf"(?:{_PICTURES}|all|pool|\s)+")
_AROUND_A_PART = re.compile(rf"{_PICTURES}|\d+|set|split|seg|dir|folder|public|private|final")
_BATCH = re.compile(
    rf"(?:batch|fold|shard|chunk|upload|export|{_PICTURES}) \d+"
    r"|new folder(?: \d+)?|dcim|1\d\d (?:apple|canon|nikon|olymp|gopro|media|msdcf|andro|pana|fuji)"  # as cameras count
    r"|20\d\d [01]\d [0-3]\d"
)
_UNLABELLED = re.compile(rf"(?:un|not|no)(?:label+(?:ed|s)?|annotated)(?:{_PICTURES}|set|pool|yet|\d)*")
_HEAP = re.compile(
    rf"(?:unsorted|to(?:be)?(?:label+|sort|predict|classify|annotate)(?:e?d)?|(?:seg|single)?pred(?:ict(?:ions?)?)?"
    rf"|inference|inbox|incoming|todo|un(?:reviewed|tagged)|(?:to(?:be)?|needs?|for)(?:review|check|tag+|label+)(?:ed|ing)?)"
    rf"(?:{_PICTURES}|set)*"
)
# With `_` in front, which takes a folder out of the row of classes. `predict --sort-into` makes the first two.
_SET_ASIDE = re.compile(
    r"_(?:doubtful|unfamiliar|unsure|uncertain|review|skip(?:ped)?|ignored?|excluded?|deleted|trash|duplicates?"
    r"|old|backup|archive|te?mp|thumb(?:nail)?s|masks?)",
    re.IGNORECASE,
)
_HOLDS_THE_CLASSES = re.compile(r"data(?:set)?|classes|label+ed|sorted|annotated")

_DOUBTFUL = re.compile(r"eval(?:uation)?|dev|hold ?out|support|query|(?:mask|trimap|label|annotation)s?|ground truth")


def words_of(name: str) -> list[str]:
    """`trainLabels_2` has three."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+", name)]


def part_of_folder(name: str) -> str | None:
    """`train`, `train_images` and `Training Set` are parts, and `train_station` is not."""
    words = [word for word in words_of(name) if not _AROUND_A_PART.fullmatch(word)]
    plain = re.sub(r"(?<=[a-z])(?:set|data|images)$", "", "".join(words))
    is_plain_word = plain in ("base", "novel")  # base_1 and base_2 are likelier to be classes
    return part_named(name if is_plain_word else plain)


def part_of_file(name: str) -> str | None:
    """The one part that a file's name mentions, as `val_annotations.txt` does."""
    parts = {part_named(re.sub("(?:set|list|labels?)$", "", word)) for word in words_of(name)} - {None}
    return parts.pop() if len(parts) == 1 else None


def is_filler(name: str) -> bool:
    """Such as `images`, which says nothing of what they show."""
    return bool(_FILLER.fullmatch(" ".join(words_of(name))))


def is_batch(name: str) -> bool:
    return bool(_BATCH.fullmatch(" ".join(words_of(name))))


def says_unlabelled(name: str) -> bool:
    return bool(_UNLABELLED.fullmatch("".join(words_of(name))) or _SET_ASIDE.fullmatch(name))


def holds_the_classes(name: str) -> bool:
    """Such as `dataset`, which says that whatever lies beside it is something else."""
    return bool(_HOLDS_THE_CLASSES.fullmatch("".join(words_of(name))))


def is_heap(name: str) -> bool:
    """Images that wait for a label or a prediction."""
    return says_unlabelled(name) or bool(_HEAP.fullmatch("".join(words_of(name))))


def may_be_class(name: str) -> bool:
    return not (is_filler(name) or is_batch(name) or is_heap(name) or part_of_folder(name))


def is_doubtful(name: str) -> bool:
    """`eval` or `masks` is a class among other classes, and none beside only `train` or `images`."""
    return not may_be_class(name) or bool(_DOUBTFUL.fullmatch(" ".join(words_of(name))))
