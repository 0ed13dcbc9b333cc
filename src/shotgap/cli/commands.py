"""Each command's own flags and help. `command` does the calling."""

from typing import Annotated

from typer import Argument, Option

from shotgap._utils.options.episodes import EpisodeOptions, TransductiveOptions
from shotgap._utils.options.images import ImageOptions
from shotgap._utils.options.inspection import InspectionOptions
from shotgap._utils.options.option_group import RESEARCH
from shotgap._utils.options.read import ReadOptions
from shotgap._utils.options.selection import SelectionOptions
from shotgap.cli.shell import command

Data = Annotated[str, Argument(help="A folder of images, an archive, a label table, a feature file or a benchmark.")]
Model = Annotated[str, Argument(help="A folder that `fit` made.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what --out holds.")]
OverwriteFile = Annotated[
    bool, Option("--overwrite", help="Replace a file that shotgap did not write, or that has changed since.")
]

_ENCODERS = "A Hugging Face or timm model, a RUN, a .pth checkpoint, convnet64, resnet12 or pixels."
Encoder = Annotated[str | None, Option(help=f"{_ENCODERS} Default: facebook/dinov2-small.", rich_help_panel="Encoder")]
Encoders = Annotated[
    list[str] | None,
    Option(help=f"{_ENCODERS} May be repeated. Default: facebook/dinov2-small.", rich_help_panel="Encoder"),
]
_LEARNERS = "One or more of pn, rr, lr, lda, auto or package.module:name, with commas."
Learners = Annotated[str, Option(help=_LEARNERS, rich_help_panel=RESEARCH)]
Labelled = Annotated[list[str], Argument(help="Labelled folders, archives, tables or feature files.")]
Effort = Annotated[
    str,
    Option(
        help="quick: smaller images. normal: also augmentation, while labels are few. "
        "thorough: also a second encoder and the class names."
    ),
]
Thumbnails = Annotated[
    bool, Option(help="Put small copies of some labelled photos, and their names, in it, for galleries elsewhere.")
]
OwnPhotos = Annotated[
    list[str] | None,
    Option(
        help="For --report: the model's own photos, if they have moved or it was fitted elsewhere. May be repeated."
    ),
]
ModelOrFile = Annotated[str, Argument(help="A folder that `fit` made, or an .onnx file that `export` made.")]
Top = Annotated[int, Option(help="How many labels to give for each image.")]
MinConfidence = Annotated[float, Option(help="Leave the label blank below this confidence.")]
RejectUnfamiliar = Annotated[bool, Option("--reject-unfamiliar", help="Leave the label of an unfamiliar image blank.")]
FalseAlarms = Annotated[float | None, Option(help="The false-positive rate of the `unfamiliar` flag. Default: 0.025.")]
MultiLabel = Annotated[bool, Option("--multi-label", help="An image may have several labels, or none.")]
Names = Annotated[str | None, Option(help="A table with a class and its description in each row.")]

_TABLES = ("path_column", "label_column", "images", "encoding")
_MEASURING = (ImageOptions, SelectionOptions, ReadOptions, "way", "shot", "query", "episodes", "reuse", "protocol")

# The groups of `shotgap --help`. Each lists its commands in the order of this file.
MAIN, LABELS, FEATURES = "Fit and deploy a classifier", "Get labels", "Features"


@command(MAIN, InspectionOptions, ImageOptions, SelectionOptions, ReadOptions)
def fit(
    out: Annotated[str, Option(help="The MODEL folder.")],
    data: Annotated[
        list[str] | None,
        Argument(help="Labelled folders, archives, tables or feature files. Put a MODEL first to add to it."),
    ] = None,
    classes: Annotated[str | None, Option(help="Start from these names, such as cat,dog. No photo is needed.")] = None,
    effort: Effort = "normal",
    multi_label: MultiLabel = False,
    names: Names = None,
    thumbnails: Thumbnails = False,
    overwrite: Overwrite = False,
    learner: Annotated[
        str, Option(help="Fix the learner: pn, rr, lr, lda or package.module:name.", rich_help_panel=RESEARCH)
    ] = "auto",
    false_alarms: Annotated[
        float | None,
        Option(help="The share of good parts that may be flagged. Default: 0.025.", rich_help_panel="Inspection"),
    ] = None,
    encoder: Encoders = None,
) -> None:
    """Fit a classifier on your labels or on names, or a detector on good parts, or add photos to one, and save it."""


@command(MAIN, "normal", "tiles", *_MEASURING)
def diagnose(
    data: Labelled,
    new: Annotated[
        list[str] | None, Option(help="Unlabelled photos from where the model will run. May be repeated.")
    ] = None,
    to_label: Annotated[str | None, Option(help="Write the new photos that were picked to this CSV file.")] = None,
    details: Annotated[bool, Option("--details", help="Print the tables too.")] = False,
    report: Annotated[str | None, Option(help="Write one self-contained HTML file.")] = None,
    forecast: Annotated[str | None, Option(help="Labels per class to forecast the error at, such as 50,100.")] = None,
    target: Annotated[float | None, Option(help="Say how many labels reach this accuracy, such as 0.9.")] = None,
    suspects: Annotated[int, Option(help="List at most this many likely wrong labels.")] = 24,
    out: Annotated[str | None, Option(help="Also save the model in this MODEL folder.")] = None,
    overwrite: Overwrite = False,
    thumbnails: Thumbnails = False,
    effort: Effort = "normal",
    multi_label: MultiLabel = False,
    names: Names = None,
    skip_trial: Annotated[
        bool, Option("--skip-trial", help="Try no other encoder, which spares a download.", rich_help_panel="Encoder")
    ] = False,
    encoder: Encoders = None,
    learner: Annotated[
        str | None, Option(help=f"Diagnose these in episodes, and no model. {_LEARNERS}", rich_help_panel=RESEARCH)
    ] = None,
) -> None:
    """Measure the model that `fit` would make, name the causes of its error, and say what would mend each."""


@command(MAIN, TransductiveOptions, "path_column", "images", "encoding")
def predict(
    model: ModelOrFile,
    inputs: Annotated[list[str], Argument(help="Images, folders, archives, tables or feature files.")],
    out: Annotated[str | None, Option(help="The CSV file. Default: standard output.")] = None,
    top: Top = 1,
    min_confidence: MinConfidence = 0.0,
    reject_unfamiliar: RejectUnfamiliar = False,
    false_alarms: FalseAlarms = None,
    sort_into: Annotated[
        str | None, Option(help="Copy the photos into class folders here, with the doubtful ones apart.")
    ] = None,
    report: Annotated[str | None, Option(help="Write an HTML gallery, doubtful first.")] = None,
    heat_maps: Annotated[str | None, Option(help="Write each photo with its heat map into this folder.")] = None,
    labelled: OwnPhotos = None,
    channel_order: Annotated[str, Option(help="Of images that are stored as arrays: rgb or bgr.")] = "rgb",
    overwrite: OverwriteFile = False,
) -> None:
    """Label new images with a saved classifier."""


@command(MAIN, ImageOptions, SelectionOptions, EpisodeOptions, TransductiveOptions, ReadOptions)
def evaluate(
    data: Data,
    model: Annotated[str | None, Option(help="The MODEL folder or .onnx file to score.")] = None,
    report: Annotated[str | None, Option(help="With --model, write an HTML gallery, mistakes first.")] = None,
    labelled: OwnPhotos = None,
    false_alarms: FalseAlarms = None,
    overwrite: OverwriteFile = False,
    encoder: Encoder = None,
    learner: Annotated[
        str, Option(help=f"{_LEARNERS} Also euclidean: prototypes by distance.", rich_help_panel=RESEARCH)
    ] = "pn",
    centre: Annotated[
        bool,
        Option("--centre", help="Subtract the base classes' mean, or else the shots'.", rich_help_panel=RESEARCH),
    ] = False,
    episodes_from: Annotated[
        str | None, Option(help="Score the episodes in this JSON file, and draw none.", rich_help_panel=RESEARCH)
    ] = None,
    save_episodes: Annotated[
        str | None, Option(help="Write each episode and its accuracy to this JSON file.", rich_help_panel=RESEARCH)
    ] = None,
) -> None:
    """Score a saved classifier with --model, or else a learner in few-shot episodes."""


@command(MAIN, "class_level", "group_by", *_TABLES)
def distill(
    model: Model,
    unlabelled: Annotated[list[str], Argument(help="Photos from where the model will run.")],
    out: Annotated[str, Option(help="The student's MODEL folder.")],
    labelled: Annotated[
        list[str] | None, Option(help="Photos with labels. May be repeated. Default: the model's own.")
    ] = None,
    steps: Annotated[int | None, Option(help="Batches to train on. Default: 300, or more for many photos.")] = None,
    overwrite: Overwrite = False,
    encoder: Annotated[
        str | None, Option(help="The timm network to train. Default: MobileNetV4-small.", rich_help_panel="Encoder")
    ] = None,
    image_size: Annotated[
        int | None, Option(help="The side of its images. A smaller one is quicker.", rich_help_panel="Encoder")
    ] = None,
) -> None:
    """Train a small, quick network to answer as a saved classifier does. The same command resumes it."""


@command(MAIN)
def export(
    model: Model,
    out: Annotated[str, Option(help="The .onnx file.")],
    int8: Annotated[bool, Option("--int8", help="Make it smaller and quicker, and measure what that costs.")] = False,
    data: Annotated[
        str | None, Option(help="Labelled photos for --int8 and --thumbnails. Default: the model's own.")
    ] = None,
    thumbnails: Thumbnails = False,
    all_outputs: Annotated[
        bool, Option("--all-outputs", help="Declare the unfamiliar flag and more as outputs, for other programs.")
    ] = False,
    opencv: Annotated[bool, Option("--opencv", help="Write a graph that OpenCV 4's dnn module can load.")] = False,
    overwrite: OverwriteFile = False,
) -> None:
    """Write a saved classifier as one ONNX file."""


@command(MAIN)
def serve(
    model: ModelOrFile,
    host: Annotated[str, Option(help="The address to listen on. Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, Option(help="0 takes a free one.")] = 8000,
    token: Annotated[
        str | None, Option(help="What clients must send as a bearer token. Default: $SHOTGAP_TOKEN.")
    ] = None,
    max_megabytes: Annotated[float, Option(help="The largest body that a request may have.")] = 32.0,
    top: Top = 1,
    min_confidence: MinConfidence = 0.0,
    reject_unfamiliar: RejectUnfamiliar = False,
    false_alarms: FalseAlarms = None,
) -> None:
    """Answer predictions over HTTP."""


@command(MAIN)
def demo(
    out: Annotated[str, Option(help="Folder for the photos and for all that is made of them.")] = "shotgap-demo",
    research: Annotated[
        bool, Option("--research", help="Instead, train with RCD on drawn characters.", rich_help_panel=RESEARCH)
    ] = False,
) -> None:
    """Try all of that on drawn photos. It also works offline."""


@command(LABELS, ImageOptions, "class_level", "group_by", *_TABLES, "value_range", "bands")
def label(
    unlabelled: Annotated[str, Argument(help="A folder of photos, or a table that lists them.")],
    labelled: Annotated[list[str] | None, Option(help="Photos that have labels already. May be repeated.")] = None,
    classes: Annotated[
        str | None, Option(help="The classes to start with, such as cat,dog. The first photos are guessed from them.")
    ] = None,
    multi_label: MultiLabel = False,
    out: Annotated[str, Option(help="The table of labels. If it exists, the work goes on from it.")] = "labels.csv",
    model: Annotated[str | None, Option(help="The MODEL folder to save. Default: model, beside --out.")] = None,
    port: Annotated[int, Option(help="The port on 127.0.0.1. Default: a free one.", show_default=False)] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
    effort: Effort = "normal",
    thumbnails: Thumbnails = False,
    encoder: Encoder = None,
) -> None:
    """Label photos in the browser, with a model that learns as you go."""


@command(LABELS, ImageOptions, ReadOptions)
def suggest(
    unlabelled: Data,
    count: Annotated[int, Option(help="How many images to choose.")],
    model: Annotated[str | None, Option(help="Prefer images that this MODEL is unsure of.")] = None,
    exclude: Annotated[list[str] | None, Option(help="Data that is labelled already. May be repeated.")] = None,
    random: Annotated[bool, Option("--random", help="Draw an unbiased sample, for an audit.")] = False,
    multi_label: MultiLabel = False,
    out: Annotated[str | None, Option(help="A CSV file to fill in and give to `fit`.")] = None,
    overwrite: OverwriteFile = False,
    encoder: Encoder = None,
) -> None:
    """Choose which images to label next."""


@command(FEATURES, ImageOptions, ReadOptions, "split")
def embed(
    data: Data,
    out: Annotated[str, Option(help="The .npz file.")],
    multi_label: MultiLabel = False,
    overwrite: OverwriteFile = False,
    encoder: Encoder = None,
) -> None:
    """Write the features of the images to a file."""


@command(FEATURES)
def cache(clear: Annotated[bool, Option("--clear", help="Remove it all.")] = False) -> None:
    """Show or clear the cache of features, decoded images and archives."""


@command(RESEARCH, ImageOptions, ReadOptions)
def train(
    data: Data,
    out: Annotated[str, Option(help="The RUN folder. The same command resumes it.")],
    learner: Annotated[str | None, Option(help="pn (the default), rr, lr, lda or package.module:name.")] = None,
    discrepancy: Annotated[str | None, Option(help="kl, mse, none or package.module:name.")] = None,
    beta: Annotated[float | None, Option(help="Weight of the discrepancy. Default: the recipe's, and also 0.")] = None,
    epochs: Annotated[int | None, Option(help="Length of phase 1.")] = None,
    steps: Annotated[int | None, Option(help="Length of phase 2.")] = None,
    init: Annotated[str | None, Option(help="Reuse this RUN's phase 1.")] = None,
    config: Annotated[str | None, Option(help="A TOML file of settings, or a packaged recipe's name.")] = None,
    finetune: Annotated[bool, Option("--finetune", help="Train a pretrained backbone itself, and no adapter.")] = False,
    lora: Annotated[bool, Option("--lora", help="Train low-rank updates to a pretrained backbone.")] = False,
    overwrite: Overwrite = False,
    encoder: Encoder = None,
) -> None:
    """Improve the features with RCD training."""


@command(RESEARCH, *_MEASURING)
def compare(
    data: Data,
    encoder: Annotated[list[str], Option(help=f"Give it twice or more. {_ENCODERS}")],
    learner: Learners = "pn",
) -> None:
    """Compare encoders on identical episodes."""


@command(RESEARCH, *_MEASURING)
def bound(
    novel: Data,
    base: Annotated[str, Option(help="The data that holds the base classes.")],
    base_split: Annotated[str | None, Option(help="Default: train, where there is a split.")] = None,
    encoder: Encoder = None,
    learner: Learners = "pn",
) -> None:
    """Compute every term of the paper's Theorem 1."""


@command(RESEARCH, ReadOptions)
def reproduce(
    data: Data,
    out: Annotated[str, Option(help="Folder for the runs and the tables. The same command resumes it.")],
    encoder: Annotated[str, Option(help="convnet64 or resnet12.")] = "convnet64",
    learner: Annotated[str, Option(help="The learners to run.")] = "pn,lr,rr",
    variant: Annotated[str, Option(help="The columns to run.")] = "phase1,control,mse,kl",
    seeds: Annotated[str | None, Option(help="Seeds of phase 2, such as 0,1,2. Default: --seed.")] = None,
    episodes: Annotated[int, Option(help="Test episodes for each cell.")] = 10_000,
    config: Annotated[str | None, Option(help="Settings on top of the benchmark's recipe, such as `paper`.")] = None,
    init: Annotated[str | None, Option(help="Take phase 1 from this RUN.")] = None,
    beside: Annotated[
        str | None, Option(help="Another backbone's grid, to judge the claim about wider features.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List the work that is left, with a time estimate.")] = False,
) -> None:
    """Rebuild the paper's tables and figure, with the controls that it lacks."""


@command(RESEARCH)
def download(
    benchmark: Annotated[str, Argument(help="cifar-fs, fc100 or omniglot.")],
    out: Annotated[str, Option(help="A new folder.")],
    mirror_url: Annotated[str | None, Option(help="Another address that holds the same files.")] = None,
) -> None:
    """Fetch a benchmark."""
