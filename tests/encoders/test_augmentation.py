import numpy as np
import pytest
import torch
from samples import picture, read

from shotgap._utils.options.images import ImageOptions
from shotgap.encoders.augmentation import Augmentation
from shotgap.encoders.choose import choose_encoder
from shotgap.encoders.embed import embed, embed_augmented


def spot_of(pixels):
    """Where the bright part of each image is: (row, column), from -1 to 1."""
    bright, line = (pixels[..., 0] > 150).float(), torch.linspace(-1, 1, pixels.shape[1])
    return (torch.stack([bright.sum(2) @ line, bright.sum(1) @ line], dim=1) / bright.sum((1, 2))[:, None]).numpy()


@pytest.mark.parametrize(
    ("view", "places"),
    [
        (Augmentation(0), {(0, 1)}),
        (Augmentation(0, mirrored=True), {(0, -1)}),
        (Augmentation(0, turned=True), {(1, 0), (-1, 0)}),
    ],
)
def test_an_augmentation_moves_things_a_little_besides_its_mirror_or_turn(view, places):
    image = torch.zeros(64, 64, 3, dtype=torch.uint8)
    image[28:36, 44:52] = 255  # halfway to the right edge
    spots = spot_of(view.apply(image.expand(40, -1, -1, -1), np.arange(40)))
    assert set(map(tuple, np.rint(2 * spots).astype(int).tolist())) >= places
    distances = np.linalg.norm(spots[:, None] - np.array(list(places)) / 2, axis=2).min(axis=1)
    assert 0.05 < distances.mean() < distances.max() < 0.4


def test_an_augmentation_depends_on_the_image_alone(empty_cache, monkeypatch, tmp_path):
    data, cpu = read(([picture(kind, 0) for kind in range(4)], ["a", "b", "c", "d"]))[0], torch.device("cpu")
    encoder = choose_encoder("pixels", data, ImageOptions())
    plain, first, second = (
        embed(data, encoder, cpu),
        *(embed_augmented(data, encoder, Augmentation(n), cpu) for n in range(2)),
    )
    assert min(np.abs(a.matrix - b.matrix).mean() for a, b in ((plain, first), (first, second))) > 0.1
    monkeypatch.setenv("SHOTGAP_CACHE", str(tmp_path / "other"))
    np.testing.assert_allclose(
        embed_augmented(data.select(np.array([2])), encoder, Augmentation(0), cpu).matrix[0], first.matrix[2], atol=1e-5
    )
