"""The quick convolutions, against torch's own."""

import pytest
import torch
from torch.nn.functional import conv2d

from shotgap.encoders import convolution
from shotgap.encoders.backbones.resnet12 import resnet12
from shotgap.hardware import seeded


def shapes_given_to(route, monkeypatch):
    shapes, quick = [], getattr(convolution, route)
    monkeypatch.setattr(convolution, route, lambda maps, kernels: shapes.append(maps.shape) or quick(maps, kernels))
    return shapes


@pytest.mark.parametrize("route", [convolution.winograd, convolution.abreast])
@pytest.mark.parametrize(
    "images, height, width", [(3, 1, 1), (17, 2, 2), (32, 4, 4), (60, 5, 10), (3, 8, 3), (2, 21, 21)]
)
def test_values_and_gradients_equal_torchs_at_any_size(route, images, height, width):
    with seeded(0):
        maps = torch.randn(images, 5, height, width, dtype=torch.float64, requires_grad=True)
        kernels = torch.randn(7, 5, 3, 3, dtype=torch.float64, requires_grad=True)
        upstream = torch.randn(images, 7, height, width, dtype=torch.float64)
    ours, theirs = route(maps, kernels), conv2d(maps, kernels, padding=1)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(one, (maps, kernels), upstream) for one in (ours, theirs)))


@torch.no_grad()
def test_a_resnet12_gives_an_image_the_same_features_alone_and_in_a_large_batch(monkeypatch):
    shapes = shapes_given_to("winograd", monkeypatch)
    with seeded(0):
        network, images = resnet12(32).eval(), torch.randn(32, 3, 32, 32)
    alone = network(images[:1])
    network(torch.zeros(1, 3, 84, 84))
    assert not shapes
    together = network(images)[:1]
    assert len(shapes) == 8
    assert (together - alone).norm() < 1e-5 * alone.norm()


@pytest.mark.parametrize("has_amx, width, in_strips", [(True, 8, True), (True, 16, False), (False, 8, False)])
def test_bfloat16_takes_strips_for_narrow_maps_on_amx_and_never_winograd(has_amx, width, in_strips, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"amx_bf16": has_amx})
    strips, tiles = shapes_given_to("abreast", monkeypatch), shapes_given_to("winograd", monkeypatch)
    with seeded(0):
        layer, maps = convolution.Convolution3x3(128, 2), torch.randn(4, 128, 16, width)
    rounding = 0.02 if in_strips else 0  # strips may add up in another order
    with torch.autocast("cpu", dtype=torch.bfloat16):
        torch.testing.assert_close(layer(maps), conv2d(maps, layer.weight, padding=1), atol=rounding, rtol=0)
    assert bool(strips) == in_strips
    assert not tiles


def test_an_exported_graph_keeps_the_plain_convolution():
    layer, maps = convolution.Convolution3x3(128, 2), torch.ones(2, 128, 16, 16)
    operators = [node.target for node in torch.export.export(layer, (maps,)).graph.nodes if node.op == "call_function"]
    assert operators == [torch.ops.aten.conv2d.default]
