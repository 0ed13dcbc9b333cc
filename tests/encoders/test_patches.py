"""Tiles, the Gaussian of patches, and the cache of patches."""

import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st
from plates import plates
from samples import read
from scipy.spatial.distance import cdist

from shotgap._utils.options.images import ImageOptions
from shotgap.encoders import patches
from shotgap.encoders.choose import choose_encoder
from shotgap.encoders.patch_backbone import PatchBackbone
from shotgap.encoders.patch_gaussian import PatchGaussian, moments_of, scores_in
from shotgap.encoders.pooling import HEAT, OUTPUT, SCORE
from shotgap.encoders.tiles import Tiling
from shotgap.learners.base import unit_length

CPU = torch.device("cpu")


@given(st.integers(1, 4), st.integers(1, 4), st.sampled_from([2, 4, 8]), st.booleans())
def test_joined_tiles_hold_every_patch_of_the_canvas(rows, columns, side, is_turned_too):
    tiling = Tiling(3 * side, side, rows, columns, is_turned_too)
    pixels = torch.randn(2, *tiling.canvas[::-1], 3)

    def means(images):
        return torch.nn.functional.avg_pool2d(images.permute(0, 3, 1, 2), 3).permute(0, 2, 3, 1)

    joined = tiling.joined(means(tiling.cut(pixels)).flatten(1, 2))
    assert joined.shape[1:3] == tiling.grid
    torch.testing.assert_close(joined, means(pixels).repeat(1, 1 + is_turned_too, 1, 1))
    torch.testing.assert_close(tiling.over_canvas(joined[..., 0]), means(pixels)[..., 0])


@pytest.mark.parametrize(
    ("photo", "count", "expected"),
    [((256, 256), 64, (1, 1)), ((640, 640), 64, (3, 3)), ((5472, 3648), 16, (5, 3)), ((4000, 250), 1, (4, 1))],
)
def test_tiles_follow_the_photos_shape_up_to_its_resolution(photo, count, expected):
    tiling = Tiling(224, 16).about(count, photo)
    assert (tiling.columns, tiling.rows) == expected


def test_the_map_is_scipys_mahalanobis_distance():
    rng = np.random.default_rng(0)
    normal, new = rng.normal(size=(300, 6)) @ rng.normal(size=(6, 6)) + 3, rng.normal(size=(12, 6))
    covariance = np.cov(normal.T, bias=True)
    inverse = np.linalg.inv(covariance + 0.1 * np.trace(covariance) / 6 * np.eye(6))
    expected = cdist(new, normal.mean(axis=0)[None], "mahalanobis", VI=inverse)[:, 0] / np.sqrt(6)
    moments = sum(moments_of(torch.tensor(part, dtype=torch.float32)) for part in np.split(normal, 3))
    found = PatchGaussian(moments)(torch.tensor(new, dtype=torch.float32).view(1, 3, 4, 6))
    np.testing.assert_allclose(found[HEAT].flatten(), expected, rtol=1e-3)
    assert scores_in(unit_length(found[SCORE])).item() == pytest.approx(np.sort(expected)[-5:].mean(), rel=1e-3)


def test_one_odd_patch_among_a_thousand_decides_the_output():
    torch.manual_seed(0)
    gaussian, photo = PatchGaussian(moments_of(torch.randn(5000, 16))), torch.randn(1, 32, 32, 16)
    photo[0, 5, 7, 3] = 15
    assert unit_length(gaussian(photo)[OUTPUT])[0, 3] > 0.9 > unit_length(photo.mean(dim=(1, 2)))[0, 3]


def test_patches_are_the_same_from_the_cache_and_past_its_limit(patch_encoder, empty_cache, monkeypatch):
    data = read(plates(["good"], range(3)))[0]
    start = PatchBackbone.of(choose_encoder(patch_encoder, data, ImageOptions()).backbone)
    backbone, passes = start.in_tiles(start.tiling.about(4, (128, 128))), []
    backbone.network.model.embeddings.register_forward_hook(lambda _, inputs, __: passes.append(len(inputs[0])))

    def all_patches():
        passes.clear()
        return torch.cat([own for _, own in patches.patches_of(data, backbone, CPU)]), sum(passes)

    with monkeypatch.context() as changed:
        changed.setattr(patches, "_MOST_CACHED_BYTES", 1000)
        uncached, _ = all_patches()
    (first, embedded), (second, embedded_again) = all_patches(), all_patches()
    assert (embedded, embedded_again, first.shape) == (12, 0, (3, 14, 14, 24))
    assert torch.equal(first, second) and torch.equal(first, uncached)
