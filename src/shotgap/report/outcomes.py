"""What the commands say that make something: a run, a model, a file."""

from shotgap._utils.messages import command, count, first_few, option, percent
from shotgap.data.class_names import NO_CLASS
from shotgap.metrics.intervals import with_interval
from shotgap.model.quantization_cost import QuantizationCost
from shotgap.pipeline.accounting import describe_blend
from shotgap.pipeline.updating import Update
from shotgap.report.blocks import Block, Lines, Table
from shotgap.report.measuring import confusion_blocks, step_blocks
from shotgap.report.predictions import gallery_sentences
from shotgap.research.training.gain_over_fit import GainOverFit
from shotgap.research.training.stages import describe_candidate
from shotgap.results.outcomes import (
    Cache,
    Download,
    Embedding,
    Export,
    Fit,
    ModelEvaluation,
    Run,
    Suggestions,
)

_ROWS_SHOWN = 20


def run_blocks(result: Run) -> list[Block]:
    rows = [
        [
            describe_candidate(entry),
            f"{100 * entry['validation_accuracy']:.2f}",
            "chosen" if entry == result.chosen else "",
        ]
        for entry in result.candidates
    ]
    title = f"Choosing the checkpoint: a bare learner's few-shot accuracy on the validation {result.held_out}, in %"
    scope = " It speaks only for the classes that it was trained on." if result.held_out == "images" else ""
    return [
        Table(title, ["candidate", "accuracy", ""], rows),
        f"Trained the {result.trains} in {result.seconds:,.0f} s{_saved(result.path)}.{scope}",
        *([] if result.over_fit is None else _gain_blocks(result.over_fit)),
    ]


def _gain_blocks(over_fit: GainOverFit) -> list[Block]:
    title = (
        f"What it adds to {command('fit')} with {count(over_fit.labels_per_class, 'label')} a class, "
        f"on {count(over_fit.scored_images, 'image')} ({over_fit.scored_on}), in %"
    )
    rows = [
        ["without this run", percent(over_fit.without_run), ""],
        ["with it as the encoder", percent(over_fit.with_run), with_interval(over_fit.gain, signed=True)],
    ]
    if over_fit.gain.low > 0:
        advice = f"The run helps. Give it as {option('encoder')}."
    elif over_fit.gain.high < 0:
        advice = "The run makes the model worse. Fit without it."
    else:
        advice = f"The run shows no clear gain. Try {command('fit')} with {option('effort', 'thorough')}."
    return [Table(title, ["model", "accuracy", "gain"], rows), advice]


def embedding_blocks(result: Embedding) -> list[Block]:
    return [
        f"{count(result.data.images, 'row')} of {result.width} features from {result.encoder}{_saved(result.path)}."
    ]


def fit_blocks(result: Fit) -> list[Block]:
    made = (
        f"Fitted {describe_blend(result.candidates, result.learner, result.encoder)}: "
        f"{count(result.data.classes, 'class')}, "
        f"{count(result.data.images, 'image')}{_saved(result.path)}."
    )
    accuracy = "There are too few images to measure the accuracy."
    if result.accuracy:
        accuracy = (
            f"Cross-validated accuracy: {with_interval(result.accuracy)}%, "
            f"on {count(result.scored_images, 'image')}.{_flattery(result)}"
        )
    summary = [made, accuracy, f"Confidence is {'calibrated' if result.calibrated else 'uncalibrated'}."]
    summary += _thumbnail_sentences(result.thumbnails) if result.path else []
    return [*step_blocks(result.steps), Lines(summary), *([_update_lines(result.update)] if result.update else [])]


def _update_lines(update: Update) -> Lines:
    added = f"Added {count(update.new_images, 'image')} to the {update.old_images:,} that the model remembered"
    if update.new_classes:
        added += f", with {count(len(update.new_classes), 'new class')}: {first_few(update.new_classes)}"
    changes = [f"{added}."] if update.new_images else []
    if update.forgotten_images:
        changes.append(f"Forgot {count(update.forgotten_images, 'image')} that you labelled {NO_CLASS}.")
    return Lines([" ".join([*changes, "The encoders and their preprocessing are as they were."]), *update.not_redone])


def model_evaluation_blocks(result: ModelEvaluation) -> list[Block]:
    recalls = [[row.name, str(row.images), percent(row.recall)] for row in result.classes[:_ROWS_SHOWN]]
    abstention = [
        [f"{row.min_confidence:g}", percent(row.answered), percent(row.accuracy)] for row in result.abstention
    ]
    flagged = [
        f"{percent(share)}% in {kind.replace('_', ' ')}"
        for kind, share in result.unfamiliar.items()
        if share is not None
    ]
    return [
        model_accuracy_sentence(result),
        Table("Recall, lowest first", ["class", "images", "recall"], recalls),
        *confusion_blocks(result.confusions[:10]),
        Table("Accuracy against abstention", ["least confidence", "% answered", "% right of those"], abstention),
        *([f"Flagged as unfamiliar: {', '.join(flagged)}."] if flagged else []),
        *gallery_sentences(result.report, result.labelled_in_report),
    ]


def model_accuracy_sentence(result: ModelEvaluation) -> str:
    return f"Accuracy, averaged over classes: {with_interval(result.results[0].accuracy)}%.{_flattery(result)}"


def suggestion_blocks(result: Suggestions) -> list[Block]:
    summary = f"Chose {len(result.paths):,} of {count(result.pool, 'image')} by {result.strategy}{_saved(result.path)}."
    if result.path:
        return [f"{summary} Fill in its label column, and give it to {command('fit')}."]
    return [summary, Table("Label these", ["path"], [[path] for path in result.paths])]


def export_blocks(result: Export) -> list[Block]:
    lines = [f"Wrote {result.path}."]
    if result.int8 is None:
        lines[0] += (
            f" On a trial batch, onnxruntime's probabilities are within {result.largest_difference:.0e} of the model's."
        )
    else:
        lines += _int8_sentences(result.int8)
    if result.weights_path:
        lines.append(
            f"Its weights pass ONNX's 2 GB, so they are in {result.weights_path}. Keep the two files together."
        )
    return [Lines(lines + _thumbnail_sentences(result.thumbnails))]


def _int8_sentences(cost: QuantizationCost) -> list[str]:
    accuracy = "Too few of them can be scored as new ones, so what it costs in accuracy is not known."
    if cost.accuracy_change is not None:
        accuracy = (
            f"It changes the accuracy on held-out photos by {with_interval(cost.accuracy_change, signed=True)} points."
        )
    speed = f"It runs {cost.speed_up:.1f} times as fast as float32 on this machine."
    if cost.weights_only:
        speed = "Only the weights are int8, since such arithmetic cost too much. The file is smaller, and no quicker."
    elif cost.speed_up <= 1:
        speed += f" Unless the size matters, leave out {option('int8')}."
    return [
        f"On {count(cost.images, 'labelled ' + cost.measured_on.removesuffix('s'))}, int8 changes "
        f"{percent(cost.labels_changed)}% of the labels and {percent(cost.flags_changed)}% of the `unfamiliar` flags.",
        accuracy,
        speed,
    ]


def _thumbnail_sentences(thumbnails: int) -> list[str]:
    return [f"Whoever you hand it to can see {count(thumbnails, 'labelled photo')} in it."] if thumbnails else []


def download_blocks(result: Download) -> list[Block]:
    return [f"{result.benchmark} is in {result.path}, with its class split. Give that folder as DATA."]


def cache_blocks(result: Cache) -> list[Block]:
    rows = [[name, f"{size / 1e6:,.1f}"] for name, size in result.bytes.items()]
    return [Table(f"{'Cleared from' if result.cleared else 'Cached in'} {result.path}", ["kind", "MB"], rows)]


def _saved(path: str | None) -> str:
    return f", saved in {path}" if path else ""


def _flattery(result: Fit | ModelEvaluation) -> str:
    marks = ""
    if result.includes_learned:
        marks += " IT INCLUDES IMAGES THAT WERE LEARNED FROM."
    if result.includes_validation:
        marks += " IT INCLUDES IMAGES THAT CHOSE THE ENCODER'S CHECKPOINT."
    return marks
