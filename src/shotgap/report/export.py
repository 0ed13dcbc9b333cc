"""What `export` returns and prints."""

from dataclasses import dataclass

from shotgap._utils.messages import count, option, percent
from shotgap._utils.storage.documents import Json
from shotgap.metrics.intervals import with_interval
from shotgap.model.quantization_cost import QuantizationCost
from shotgap.report.blocks import Block, Lines
from shotgap.report.phrases import thumbnail_sentences
from shotgap.report.result import Result


@dataclass(frozen=True, kw_only=True, repr=False)
class Export(Result):
    """What `export` returns: the file's metadata, and how far its probabilities are from the model's."""

    path: str
    metadata: Json
    largest_difference: float
    weights_path: str | None = None  # a second file, where they are too many for one
    thumbnails: int = 0
    int8: QuantizationCost | None = None

    def _headlines(self) -> dict[str, object]:
        return {"path": self.path, "largest_difference": self.largest_difference}

    def _blocks(self) -> list[Block]:
        lines = [f"Wrote {self.path}."]
        if self.int8 is None:
            gap = f"{self.largest_difference:.0e}"
            lines[0] += f" On a trial batch, onnxruntime's probabilities are within {gap} of the model's."
        else:
            lines += _int8_sentences(self.int8)
        if self.weights_path:
            lines.append(
                f"Its weights pass ONNX's 2 GB, so they are in {self.weights_path}. Keep the two files together."
            )
        return [Lines(lines + thumbnail_sentences(self.thumbnails))]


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
