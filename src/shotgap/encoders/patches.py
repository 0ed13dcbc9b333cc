"""The patches of a dataset's photos, one photo at a time: each has hundreds of times a pooled feature's size."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from shotgap._utils.messages import progress
from shotgap.data.dataset import Dataset
from shotgap.data.decode import report_unreadable
from shotgap.data.pixel_store import pixel_digests
from shotgap.encoders.arithmetic import embedding_arithmetic
from shotgap.encoders.batches import DecodedInputs, batch_size, embed_batches
from shotgap.encoders.cache import open_file
from shotgap.encoders.patch_backbone import PatchBackbone
from shotgap.encoders.patch_gaussian import PatchGaussian
from shotgap.encoders.pooling import HEAT, OUTPUT

_MOST_CACHED_BYTES = 2**31  # by one call. More would push the pooled features, which are worth more, out of the cache.


def patches_of(data: Dataset, backbone: PatchBackbone, device: torch.device) -> Iterator[tuple[int, Tensor]]:
    """Each row in turn, and its patches on the device: (1, down, across, width). Every photo must be readable."""
    assert data.images is not None
    settings, shape = backbone.preprocessing.resize_settings, (1, *backbone.tiling.grid, len(backbone.gaussian.centre))
    digests, inputs = pixel_digests(data, settings).tolist(), DecodedInputs(data, settings, device)
    is_kept, length = 2 * len(data) * np.prod(shape) <= _MOST_CACHED_BYTES, batch_size(inputs)
    with (
        open_file(backbone.patch_fingerprint()) as file,
        progress(f"Patches of {backbone.tiling}", len(data)) as advance,
    ):
        for start in range(0, len(data), length):
            rows = range(start, min(start + length, len(data)))
            known = file.load(OUTPUT, [digests[row] for row in rows])
            if missing := [row for row in rows if digests[row] not in known]:
                backbone.place_on(device)
                (batch,) = embed_batches(lambda pixels: {OUTPUT: backbone.patches(pixels)}, inputs, np.array(missing))
                report_unreadable(data, batch.failures, skip_bad=False)
                halved = batch.features[OUTPUT].half().cpu().numpy()
                new = {digests[row]: own.astype("<f2").tobytes() for row, own in zip(missing, halved, strict=True)}
                if is_kept and not data.images.has_changed():
                    file.store({OUTPUT: new})
                known |= new
            for row in rows:
                patches = np.frombuffer(known[digests[row]], "<f2").reshape(shape)
                yield row, torch.tensor(patches).to(device, torch.float32)
            advance(len(rows))


def pooled_under(
    gaussians: list[PatchGaussian], data: Dataset, backbone: PatchBackbone, device: torch.device
) -> list[dict[str, Tensor]]:
    """The photos' features under each, by name and on the CPU, from one pass over them."""
    pooled: list[dict[str, Tensor]] = [{} for _ in gaussians]
    for row, patches in patches_of(data, backbone, device):
        for gaussian, own in zip(gaussians, pooled, strict=True):
            with embedding_arithmetic(device):
                features = gaussian.to(device)(patches)
            del features[HEAT]
            for name, vector in features.items():
                if name not in own:
                    own[name] = torch.zeros(len(data), vector.shape[1])
                own[name][row] = vector[0].cpu()
    return pooled
