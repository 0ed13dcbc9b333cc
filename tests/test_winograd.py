"""The quick convolution, against torch's own."""

import pytest
import torch
from torch.nn.functional import conv2d

from shotgap.encoders import winograd
from shotgap.encoders.backbones.resnet12 import resnet12
from shotgap.hardware import seeded


@pytest.mark.parametrize("height, width", [(1, 1), (2, 2), (4, 4), (5, 10), (8, 3), (21, 21)])
def test_values_and_gradients_equal_torchs_at_any_size(height, width):
    with seeded(0):
        maps = torch.randn(3, 5, height, width, dtype=torch.float64, requires_grad=True)
        kernels = torch.randn(7, 5, 3, 3, dtype=torch.float64, requires_grad=True)
        upstream = torch.randn(3, 7, height, width, dtype=torch.float64)
    ours, theirs = winograd.winograd(maps, kernels), conv2d(maps, kernels, padding=1)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(one, (maps, kernels), upstream) for one in (ours, theirs)))


@torch.no_grad()
def test_a_resnet12_gives_an_image_the_same_features_alone_and_in_a_large_batch(monkeypatch):
    shapes, quick = [], winograd.winograd
    monkeypatch.setattr(winograd, "winograd", lambda maps, kernels: shapes.append(maps.shape) or quick(maps, kernels))
    with seeded(0):
        network, images = resnet12(32).eval(), torch.randn(32, 3, 32, 32)
    alone = network(images[:1])
    network(torch.zeros(1, 3, 84, 84))
    assert not shapes
    together = network(images)[:1]
    assert len(shapes) == 8
    assert (together - alone).norm() < 1e-5 * alone.norm()


def test_bfloat16_and_exported_graphs_keep_the_plain_convolution():
    layer, maps = winograd.Convolution3x3(128, 2), torch.ones(2, 128, 16, 16)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        assert torch.equal(layer(maps), conv2d(maps, layer.weight, padding=1))
    operators = [node.target for node in torch.export.export(layer, (maps,)).graph.nodes if node.op == "call_function"]
    assert operators == [torch.ops.aten.conv2d.default]
