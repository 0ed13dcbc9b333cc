"""The figures in "Towards Understanding the Cause of Error in Few-Shot Learning", in %."""

from shotgap._utils.messages import warn
from shotgap.data.dataset import Dataset
from shotgap.data.splits import BENCHMARKS, published_split

LEARNERS = ("pn", "lr", "rr")
_COLUMNS = ("phase1", "mse", "kl")

# (benchmark, backbone, shot) -> for each of LEARNERS, a figure for each of _COLUMNS.
_ACCURACY = {  # Tables 2 and 3
    ("cifar-fs", "convnet64", 1): ((68.59, 68.2, 68.62), (67.94, 68.21, 68.1), (69.1, 70.55, 70.73)),
    ("cifar-fs", "convnet64", 5): ((78.05, 79.8, 78.69), (78.54, 78.66, 79.31), (79.46, 80.14, 79.55)),
    ("cifar-fs", "resnet12", 1): ((67.9, 71.02, 71.35), (66.86, 70.77, 70.21), (67.92, 70.27, 71.06)),
    ("cifar-fs", "resnet12", 5): ((84.38, 86.33, 86.49), (83.14, 85.2, 85.96), (82.73, 85.55, 85.49)),
    ("mini-imagenet", "convnet64", 1): ((52.61, 54.39, 55.52), (51.43, 51.99, 52.02), (53.4, 54.05, 54.25)),
    ("mini-imagenet", "convnet64", 5): ((71.33, 72.55, 73.4), (70.95, 70.39, 72.15), (72.58, 72.3, 73.88)),
    ("mini-imagenet", "resnet12", 1): ((60.18, 61.42, 63.25), (61.28, 61.43, 62.59), (62.3, 63.64, 64.41)),
    ("mini-imagenet", "resnet12", 5): ((79.07, 80.1, 80.82), (77.64, 77.27, 78.5), (79.34, 80.94, 80.27)),
    ("tiered-imagenet", "convnet64", 1): ((59.71, 61.92, 62.94), (57.44, 57.6, 57.97), (60.11, 61.27, 62.04)),
    ("tiered-imagenet", "convnet64", 5): ((74.18, 75.06, 76.23), (74.39, 75.01, 75.09), (75.35, 76.22, 77.63)),
    ("tiered-imagenet", "resnet12", 1): ((66.24, 65.84, 67.37), (64.23, 65.03, 65.11), (66.77, 67.48, 67.97)),
    ("tiered-imagenet", "resnet12", 5): ((82.98, 82.35, 83.32), (81.62, 82.64, 82.03), (82.63, 83.12, 83.4)),
}
_DISCREPANCY = {  # Table 4, which repeats Table 1's
    ("cifar-fs", "resnet12", 1): ((30.73, 27.49, 26.03), (31.15, 29.64, 27.59), (30.64, 29.03, 27.44)),
    ("cifar-fs", "resnet12", 5): ((12.58, 11.25, 10.8), (13.78, 12.03, 12.74), (14.17, 12.3, 12.62)),
    ("mini-imagenet", "resnet12", 1): ((39.32, 37.96, 33.85), (39.48, 36.99, 34.57), (38.34, 36.24, 33.21)),
    ("mini-imagenet", "resnet12", 5): ((16.23, 15.81, 15.7), (16.26, 16.4, 16.02), (19.45, 18.86, 16.43)),
    ("tiered-imagenet", "resnet12", 1): ((32.65, 32.82, 31.84), (32.21, 32.01, 31.72), (31.1, 30.28, 30.11)),
    ("tiered-imagenet", "resnet12", 5): ((14.6, 14.76, 14.02), (15.92, 15.64, 15.39), (16.94, 16.54, 15.98)),
}
_FLOOR = {  # Table 1
    ("mini-imagenet", "resnet12", "pn"): 11.72,
    ("mini-imagenet", "resnet12", "rr"): 6.72,
    ("tiered-imagenet", "resnet12", "pn"): 11.28,
    ("tiered-imagenet", "resnet12", "rr"): 5.97,
}


def published(
    quantity: str, benchmark: str | None, encoder: str, learner: str, variant: str, shot: int
) -> float | None:
    """The paper's accuracy, discrepancy or floor for exactly this backbone; None where it gives none."""
    if quantity == "floor":
        return _FLOOR.get((str(benchmark), encoder, learner)) if variant == "phase1" else None
    row = {"accuracy": _ACCURACY, "discrepancy": _DISCREPANCY}[quantity].get((str(benchmark), encoder, shot))
    return row[LEARNERS.index(learner)][_COLUMNS.index(variant)] if row and variant in _COLUMNS else None


def benchmark_of(data: Dataset, named: str | None = None) -> str | None:
    """The paper's figures stand beside ours only where the test classes are known to be the same."""
    test = set(data.labels[data.splits == "test"].tolist())
    for benchmark in BENCHMARKS:
        listed = published_split(benchmark)["test"]
        says_so = benchmark in (named, data.benchmark)
        if test == set(listed) or (says_so and len(test) == len(listed)):
            return benchmark
    warn("The test classes are not those of a published benchmark, so the tables hold none of the paper's figures.")
    return None
