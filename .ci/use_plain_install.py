"""Run by a fresh environment with the plain install, on the folder that `shotgap demo` made."""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

SHOTGAP = Path(sys.executable).with_name("shotgap")
demo = Path(sys.argv[1])
model, photos = demo / "model.onnx", demo / "new_photos"


def result_of(*words: object) -> dict:
    return json.loads(subprocess.check_output([SHOTGAP, *map(str, words), "--json"]))


assert importlib.util.find_spec("torch") is None
first, *others = result_of("predict", model, photos)["predictions"]
assert others and all(one["label"] for one in others)
scored = result_of("evaluate", demo / "photos", "--model", model, "--include-learned")
assert scored["results"][0]["accuracy"]["mean"] > 0.5

with subprocess.Popen([SHOTGAP, "serve", model, "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
    try:
        address = next(line for line in server.stderr if line.startswith("Serving at")).split()[-1]
        with build_opener(ProxyHandler({})).open(f"{address}/predict", Path(first["path"]).read_bytes()) as answer:
            assert json.load(answer)["predictions"][0]["label"] == first["label"]
    finally:
        server.terminate()

refused = subprocess.run([SHOTGAP, "fit", photos, "--out", "model"], capture_output=True, text=True, check=False)
assert refused.returncode == 2 and "pip install '.[export]'" in refused.stderr, refused.stderr
