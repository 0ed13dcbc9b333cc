"""The flags that several commands share. Each becomes the keyword of the same name."""

from inspect import Parameter
from typing import Annotated, Any

import typer


def _group(panel: str, **flags: tuple[Any, Any, str]) -> list[Parameter]:
    """name=(type, default, help). A switch gets no --no- form."""
    return [
        Parameter(
            name,
            Parameter.KEYWORD_ONLY,
            default=default,
            annotation=Annotated[kind, typer.Option(f"--{name.replace('_', '-')}", help=text, rich_help_panel=panel)],
        )
        for name, (kind, default, text) in flags.items()
    ]


COMMON = _group(
    "General",
    seed=(int, 0, "Seed of everything random."),
    device=(str | None, None, "cpu, cuda, cuda:1 or mps. Default: the best one present."),
    json=(bool, False, "Print one JSON document, and nothing else, on standard output."),
)

READING = _group(
    "Reading the data",
    benchmark=(
        str | None,
        None,
        "Apply a class split: cifar-fs, fc100, mini-imagenet, tiered-imagenet, omniglot, or a folder of lists.",
    ),
    class_level=(int | None, None, "Which level of folders is the class; the first is 1."),
    group_by=(str | None, None, "Keep related photos together: `folder`, or a regular expression on the file name."),
    path_column=(str | None, None, "The label table's path column."),
    label_column=(str | None, None, "The label table's label column."),
    min_images=(int | None, None, "Leave out classes with fewer images."),
    skip_bad=(bool, False, "Go on without unreadable images."),
)

FRAMING = _group(
    "Encoder",
    image_size=(int | None, None, "Pixels a side. Smaller is faster."),
    resize=(str | None, None, "squash (the default) and pad keep the whole frame; crop keeps the centre."),
    mirror=(bool | None, None, "Average each image with its mirror image. Not for text or digits."),
)

ENCODER_HELP = "convnet64, resnet12, pixels, a RUN, or a Hugging Face or timm model. Default: facebook/dinov2-small."
ENCODING = _group("Encoder", encoder=(str | None, None, ENCODER_HELP)) + FRAMING

SELECTING = _group(
    "Reading the data",
    split=(str | None, None, "train, val, test or all."),
    include_learned=(bool, False, "Also score images that were learned from. The result is marked."),
)

EPISODES = SELECTING + _group(
    "Episodes",
    learner=(str, "pn", "One or more of pn, rr, lr, lda, auto or package.module:name, with commas."),
    way=(str | None, None, "Classes in a task, or `all`. Default: all, or 5 under a class split."),
    shot=(str | None, None, "Labelled images per class, such as 1,5. Default: what fits."),
    query=(int | None, None, "At most this many queries per class. Default: 15."),
    episodes=(int | None, None, "Default: 2,000 at 5 ways, and fewer as the way grows."),
    reuse=(int, 10, "Episodes that share a set of classes, and so one h*. Papers use 1."),
    protocol=(str, "held-out", "held-out, or paper for the in-sample floor."),
)

TRANSDUCTIVE = _group(
    "Unlabelled images",
    transductive=(bool, False, "Refine the classifier with the batch that it labels."),
    method=(str, "oslo", "oslo or soft-kmeans."),
)
