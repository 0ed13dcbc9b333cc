"""The README's commands on the grocery photos, and how well they did on photos that the fit never saw."""

import json
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
from common import arguments, publish
from PIL import Image
from sklearn.metrics import roc_auc_score

from shotgap._utils.messages import percent
from shotgap._utils.options.read import ReadOptions
from shotgap.data.load import load
from shotgap.report.blocks import Table

HELD_OUT_PRODUCTS, LABELLED, NEW = 11, 10, 6


def main() -> None:
    inputs = arguments(__doc__, "grocery", "work")
    folder, data, rng = inputs.work / "walkthrough", load(inputs.grocery, ReadOptions()), np.random.default_rng(0)
    shutil.rmtree(folder, ignore_errors=True)
    unknown = set(rng.choice(data.classes, HELD_OUT_PRODUCTS, replace=False))
    for name in data.classes:
        paths = rng.permutation(data.paths[data.labels == name])
        for place, share in (
            ("photos", [] if name in unknown else paths[:LABELLED]),
            ("new_photos", paths[LABELLED:][:NEW]),
        ):
            for path in share:
                (folder / place / name).mkdir(parents=True, exist_ok=True)
                shutil.copy(path, folder / place / name)

    def shotgap(words: str) -> dict:
        command = [sys.executable, "-m", "shotgap", *words.split(), "--json"]
        return json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout)

    def interval(estimate: dict) -> str:
        return "{} ({} to {})".format(*(percent(estimate[edge]) for edge in ("mean", "low", "high")))

    diagnosis = shotgap("diagnose photos --report report.html")
    fitted = shotgap("fit photos --out model")
    predictions = shotgap("predict model new_photos")["predictions"]
    scored = shotgap("evaluate new_photos --model model")
    shotgap("export model --out model.onnx")

    session = onnxruntime.InferenceSession(folder / "model.onnx")
    classes, sample = json.loads(session.get_modelmeta().custom_metadata_map["classes"]), predictions[::16]
    pixels = np.stack(
        [Image.open(folder / row["path"]).convert("RGB").resize((224, 224), Image.Resampling.BICUBIC) for row in sample]
    )
    (probabilities,) = session.run(None, {"pixels": pixels})
    same = sum(classes[index] == row["label"] for index, row in zip(probabilities.argmax(axis=1), sample, strict=True))
    gap = np.abs(probabilities.max(axis=1) - [row["confidence"] for row in sample]).max()

    is_unknown = [row["path"].split("/")[1] in unknown for row in predictions]
    verdict = diagnosis["verdict"]
    rows = [
        ["diagnose: verdict", verdict["action"]],
        *([f"diagnose: gain from {one['kind']}, points", interval(one["gain"])] for one in verdict["actions"]),
        ["fit: cross-validated accuracy, %", interval(fitted["accuracy"])],
        [f"accuracy on {is_unknown.count(False)} new photos, %", interval(scored["results"][0]["accuracy"])],
        [
            f"unfamiliar: AUROC for {sum(is_unknown)} photos of held-out products",
            f"{roc_auc_score(is_unknown, [row['distance'] for row in predictions]):.3f}",
        ],
        [
            "unfamiliar: % flagged, of held-out and of known products",
            ", ".join(percent(scored["unfamiliar"][kind]) for kind in ("other_classes", "known_classes")),
        ],
        ["onnxruntime against predict", f"{same} of {len(sample)} labels equal, confidence within {gap:.0e}"],
    ]
    publish(
        "walkthrough",
        Table(
            f"{len(classes)} products with {LABELLED} labelled photos each, under DINOv2-small", ["", "measured"], rows
        ),
    )


if __name__ == "__main__":
    main()
