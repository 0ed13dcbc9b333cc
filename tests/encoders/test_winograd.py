"""Winograd's convolution, against torch's own."""

import pytest
import torch
from torch.nn.functional import conv2d

from shotgap._utils.hardware import seeded
from shotgap.encoders import winograd


@pytest.mark.parametrize(
    "images, height, width", [(3, 1, 1), (17, 2, 2), (32, 4, 4), (60, 5, 10), (3, 8, 3), (2, 21, 21)]
)
def test_values_and_gradients_equal_torchs_at_any_size(images, height, width):
    with seeded(0):
        maps = torch.randn(images, 5, height, width, dtype=torch.float64, requires_grad=True)
        kernels = torch.randn(7, 5, 3, 3, dtype=torch.float64, requires_grad=True)
        upstream = torch.randn(images, 7, height, width, dtype=torch.float64)
    ours, theirs = winograd.winograd(maps, kernels), conv2d(maps, kernels, padding=1)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(one, (maps, kernels), upstream) for one in (ours, theirs)))


@pytest.mark.parametrize(
    "trains, in_bfloat16, images, is_used",
    [(True, False, 4, True), (False, False, 4, False), (True, True, 4, False), (True, False, 1, False)],
)
def test_only_a_training_batch_in_float32_takes_it(trains, in_bfloat16, images, is_used, monkeypatch):
    calls = []
    monkeypatch.setattr(winograd, "winograd", lambda *arguments: calls.append(arguments))
    with torch.autocast("cpu", dtype=torch.bfloat16, enabled=in_bfloat16):
        winograd.Convolution3x3(128, 2).train(trains)(torch.zeros(images, 128, 32, 32))
    assert bool(calls) == is_used
