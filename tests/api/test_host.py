"""A library call leaves the program that made it as it found it."""

import os
import subprocess
import sys

import pytest
from places import SUPPORT

pytestmark = pytest.mark.slow

# In a process of its own, where no earlier call can have changed anything already.
HOST = """
import ctypes, gc, io, logging, os, random, warnings
import huggingface_hub, numpy as np, onnxscript, pillow_heif, timm, torch, torch._dynamo, transformers
from PIL import Image
from make_stored import LABELLED, NEW, TRAINING, save_source
import shotgap

save_source("vit")
timm.models._hub.save_for_hf(timm.create_model("test_resnet"), "resnet", safe_serialization=True)
pillow_heif.from_pillow(NEW[0]).save("photo.heic")
Image.init()
torch.backends.mkldnn.matmul.fp32_precision = "tf32"
Image.MAX_IMAGE_PIXELS = 100  # less than any of the images
transformers.logging.set_verbosity_warning()

called = []

class Watched(ctypes.CDLL):
    def __getattr__(self, name):
        called.append(name)
        return super().__getattr__(name)

ctypes.CDLL = Watched

def state():
    names = "", "shotgap", "transformers", "huggingface_hub", "torch.onnx", "onnxscript", "onnx_ir"
    loggers = map(logging.getLogger, names)
    return {
        "torch's seed": torch.get_rng_state().tolist(),
        "NumPy's seed": repr(np.random.get_state()),
        "Python's seed": random.getstate(),
        "Pillow": (Image.MAX_IMAGE_PIXELS, sorted(Image.OPEN)),
        "loggers": [(one.level, one.propagate, len(one.handlers), len(one.filters)) for one in loggers],
        "bars": (transformers.logging.is_progress_bar_enabled(), huggingface_hub.utils.are_progress_bars_disabled()),
        "warnings": [one for one in warnings.filters if "Bomb" in one[2].__name__],
        "threads": (torch.get_num_threads(), os.environ.get("OMP_WAIT_POLICY"), os.environ.get("GOMP_SPINCOUNT")),
        "collector": gc.get_threshold(),
        "precision": torch.backends.mkldnn.matmul.fp32_precision,
        "malloc": "mallopt" in called,
    }

before = state()
run = shotgap.train(LABELLED, encoder="vit", finetune=True, out="run", config=TRAINING)
shotgap.train(LABELLED, encoder="convnet64", config=TRAINING)
shotgap.diagnose(LABELLED, encoder="resnet", image_size=16, episodes=10)
shotgap.fit(LABELLED, encoder=run, out="model")
model = shotgap.load("model")
assert len(model.predict("photo.heic")) == 1
model.export("model.onnx")
print([name for name, value in state().items() if value != before[name]])
"""


def test_no_setting_of_the_process_changes(tmp_path):
    script = f"import sys; sys.path.append({str(SUPPORT)!r})\n{HOST}"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.stdout.strip() == "[]", done.stderr


COMMAND = """
import os, sys
from shotgap import cli

cli.app = lambda **_: print("torch" in sys.modules or "numpy" in sys.modules, os.environ.get("OMP_WAIT_POLICY"))
cli.main()
"""


@pytest.mark.parametrize(("own", "policy"), [({}, "PASSIVE"), ({"GOMP_SPINCOUNT": "9"}, "None")])
def test_the_command_stops_threads_spinning_before_they_exist_unless_the_user_chose(own, policy):
    inherited = {name: value for name, value in os.environ.items() if "OMP_" not in name and "BLAS" not in name}
    done = subprocess.run(
        [sys.executable, "-c", COMMAND], env=inherited | own, capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == ["False", policy]
