"""What the benchmark scripts share: their arguments, and publishing a table to the docs."""

import argparse
import json
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from shotgap.report.blocks import Table, as_markdown

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "benchmarks" / "results"
DINO, RESNET = "facebook/dinov2-small", "timm/resnet18.a1_in1k"


def arguments(description: str, *inputs: str) -> argparse.Namespace:
    known = {
        "cifar": "CIFAR-FS, with its class lists",
        "grocery": "the Grocery Store Dataset's training part, as class folders",
        "field": "a folder of data sets, each with one folder for each class",
        "sets": "a folder with field/, inspection/, pacs/, grocery/, cifar100/ and omniglot/",
        "tags": "a folder with images and a labels.csv that joins each one's labels with semicolons",
        "pacs": "PACS, as style/class/ folders",
        "inspection": "a folder of inspection sets, with their _masks/ and _meta/",
        "anomalib": "the python of an environment that has anomalib",
        "run": "a ConvNet-64 RUN trained on CIFAR-FS",
        "data": "a benchmark, with its class split",
        "base": "a RUN of phase 1 on that benchmark",
        "work": "a folder for runs and other large files",
    }
    parser = argparse.ArgumentParser(description=description)
    for name in inputs:
        parser.add_argument(f"--{name}", type=Path, required=True, help=known[name])
    parser.add_argument("parts", nargs="*", help="run only these parts")
    return parser.parse_args()


def machine() -> str:
    return f"{torch.cpu.get_capabilities()['cpu_name']}, {os.cpu_count()} cores, torch {torch.__version__}"


def publish(name: str, table: Table) -> None:
    """Keep the table in results/, from where update_docs.py copies it into the docs."""
    document = {"machine": machine(), "title": table.title, "header": table.header, "rows": table.rows}
    (RESULTS / f"{name}.json").write_text(json.dumps(document, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
    print(as_markdown([table]), flush=True)


def kept(file: Path, measure: Callable[[], object]):
    """What was measured, from the file where an earlier run left it."""
    if not file.exists():
        file.write_text(json.dumps(measure()))
    return json.loads(file.read_text())


def first_of_each_class(labels: np.ndarray, count: int) -> np.ndarray:
    return np.sort(np.concatenate([np.flatnonzero(labels == name)[:count] for name in np.unique(labels)]))
