"""The exact decomposition: each query is lost, lucky, wrong in the same way under h and h*, or wrong differently."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from shotgap.data.dataset import Array

# What is kept of each episode. Recoverable error is error - floor, and lucky is lost - recoverable.
ERROR, FLOOR, DISCREPANCY, LOST = range(4)

_SOFTNESS = 0.15  # of the logits' standard deviation


@dataclass(frozen=True)
class Mistakes:
    """A classifier's answers to queries laid out as (episodes, way, queries), so that the truth is the second index."""

    wrong: Array  # 0 or 1; or between, if softened
    label: Array  # what it says where it is wrong

    @classmethod
    def exact(cls, logits: Tensor) -> "Mistakes":
        """`logits` is (episodes, predicted class, true class, queries)."""
        label = logits.max(dim=1).indices.cpu().numpy()
        return cls((label != np.arange(label.shape[1])[:, None]).astype(np.float32), label)

    @classmethod
    def softened(cls, logits: Tensor) -> "Mistakes":
        """A near miss counts as half a mistake, either way. Overwrites `logits`.

        The jackknife takes every query that a deletion tips over the boundary for variance, and so makes
        intervals up to twice too wide. It has no such fault on a smooth loss.
        """
        sample = logits[:, :, :: 1 + logits.shape[2] // 16]
        spread = (sample - sample.mean(dim=1, keepdim=True)).square().mean(dim=(1, 2, 3)).sqrt().clamp(min=1e-9)
        diagonal = logits.diagonal(dim1=1, dim2=2)
        own = diagonal.mT.clone()
        diagonal.fill_(-torch.inf)
        rival = logits.max(dim=1)
        wrong = ((rival.values - own) / (_SOFTNESS * spread[:, None, None])).sigmoid()
        return cls(wrong.cpu().numpy(), rival.indices.cpu().numpy())

    def __getitem__(self, episodes: Array) -> "Mistakes":
        return Mistakes(self.wrong[episodes], self.label[episodes])


def decompose(few_shot: Mistakes, full_data: Mistakes | None, present: Array) -> Array:
    """Rates by (episode, class, statistic), over the queries that are present."""
    events = [few_shot.wrong]  # eq. 1
    if full_data is not None:
        lost = few_shot.wrong * (1 - full_data.wrong)
        lucky = (1 - few_shot.wrong) * full_data.wrong
        wrong_differently = np.where(few_shot.label != full_data.label, few_shot.wrong * full_data.wrong, 0)
        events += [full_data.wrong, lost + lucky + wrong_differently, lost]  # eq. 5 and eq. 6
    totals = np.stack([np.einsum("enq,enq->en", event, present) for event in events], axis=2)
    return np.asarray(totals / np.maximum(present.sum(axis=2, keepdims=True), 1))
