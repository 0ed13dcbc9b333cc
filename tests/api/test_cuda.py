import pytest
import torch
from samples import QUICK, clusters, picture, training_setup

import shotgap
from shotgap.encoders.backbones.convnet64 import convnet64
from shotgap.encoders.batches import StoredInputs
from shotgap.research.training.objectives.supervised import Supervised

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def test_measuring_agrees_with_the_cpu():
    options = {"learner": "pn,rr,lr,lda,auto", "way": 5, "episodes": 100}
    on_cpu, on_gpu = (
        shotgap.diagnose(clusters([20] * 10), device=device, **options).results for device in ("cpu", "cuda")
    )
    assert [result.error.mean for result in on_gpu] == pytest.approx([result.error.mean for result in on_cpu], abs=5e-3)


@pytest.mark.parametrize("encoder", ["convnet64", "resnet12", "pixels"])
def test_a_run_from_the_gpu_serves_on_the_cpu(photos, tmp_path, encoder):
    run = shotgap.train(photos, out=tmp_path / "run", encoder=encoder, learner="lr", config=QUICK, device="cuda")
    model = shotgap.fit(photos, encoder=run, device="cuda")
    assert shotgap.predict(model, [picture(3, 99)], device="cpu").predictions[0].label == "kind03"


def test_small_data_lives_on_the_device_and_convolutions_use_bfloat16():
    inputs = StoredInputs(picture(0, 0)[None], torch.device("cuda"))
    inputs.keep_on_device()
    assert inputs.resident.is_cuda
    objective, seen = Supervised(training_setup(convnet64(), 64, 3)).cuda(), []
    objective.body[0][0].register_forward_hook(lambda module, inputs, output: seen.append(output.dtype))
    assert objective.features(torch.zeros(2, 3, 16, 16, device="cuda")).dtype == torch.float32
    assert seen == [torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float32]
