"""Run what docs/tutorial.md shows, on the blood cells, and keep what it prints."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from common import RESULTS, ROOT, arguments, machine
from PIL import Image, ImageFilter

LABELLED, NEW, OUT_OF_FOCUS = 10, 20, 10  # of each class

COMMANDS = {
    "diagnose": "shotgap diagnose photos/ --report report.html",
    "fit": "shotgap fit photos/ --out model/",
    "predict": "shotgap predict model/ new_photos/ --out predictions.csv",
    "shift": "shotgap diagnose photos/ --new out_of_focus/ --to-label picks.csv --report shift.html",
    "labels": "head -4 predictions.csv",
    "evaluate": "shotgap evaluate new_photos/ --model model/",
    "export": "shotgap export model/ --out model.onnx",
}

PYTHON = """\
import shotgap

diagnosis = shotgap.diagnose("photos", report="report.html")
print([cause.kind for cause in diagnosis.causes], diagnosis.verdict.action)
model = shotgap.fit("photos").model
print(model)
print(model.predict("new_photos/basophil/{photo}"))
print(model.predict_proba("new_photos").shape)
model.save("python-model")
model.export("python-model.onnx")
"""


def picture_report(page: Path) -> None:
    """For the README: the top of the page in two columns. It needs Chromium."""
    width, height, shot = 780, 1100, page.with_suffix(".png")
    flags = ["--headless", "--no-sandbox", "--hide-scrollbars", f"--window-size={width},{2 * height}"]
    subprocess.run(["chromium", *flags, f"--screenshot={shot}", page.resolve().as_uri()], check=True)
    picture = Image.new("RGB", (2 * width, height), "white")
    with Image.open(shot) as whole:
        picture.paste(whole, (0, 0))
        picture.paste(whole, (width, -height))
    picture.save(ROOT / "docs" / "figures" / "report.png", optimize=True)


def main() -> None:
    inputs = arguments(__doc__, "field", "work")
    folder, rng = inputs.work / "tutorial", np.random.default_rng(0)
    shutil.rmtree(folder, ignore_errors=True)
    for source in sorted((inputs.field / "blood-cells").iterdir()):
        files = rng.permutation(sorted(source.iterdir()))
        for place, share in (("photos", files[:LABELLED]), ("new_photos", files[LABELLED:][:NEW])):
            (folder / place / source.name).mkdir(parents=True)
            for file in share:
                shutil.copy(file, folder / place / source.name)
        for file in files[LABELLED + NEW :][:OUT_OF_FOCUS]:
            (blurred := folder / "out_of_focus").mkdir(exist_ok=True)
            Image.open(file).filter(ImageFilter.GaussianBlur(3)).save(
                blurred / f"{len(list(blurred.iterdir())):02}.jpg"
            )

    def printed(words: list[str]) -> str:
        environment = os.environ | {"PATH": f"{sys.prefix}/bin{os.pathsep}{os.environ['PATH']}"}
        done = subprocess.run(words, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True, check=True)
        return "".join(f"{line.rstrip()}\n" for line in done.stdout.splitlines())

    parts = {name: f"```console\n$ {command}\n{printed(command.split())}```\n" for name, command in COMMANDS.items()}
    script = PYTHON.format(photo=min((folder / "new_photos" / "basophil").iterdir()).name)
    parts["python"] = f"```python\n{script}```\n\n```\n{printed([sys.executable, '-c', script])}```\n"
    (RESULTS / "tutorial.json").write_text(json.dumps({"machine": machine(), "parts": parts}, indent=1) + "\n")
    picture_report(folder / "shift.html")
    print(*parts.values(), sep="\n")


if __name__ == "__main__":
    main()
