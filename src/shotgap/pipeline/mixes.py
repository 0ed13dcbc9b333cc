"""Mixes: several read-outs as one space for a learner, and the way back to a classifier on the read-outs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from shotgap.encoders.pooling import OUTPUT
from shotgap.learners.base import Linear

OUTPUT_SHARE = 0.2  # of a mix of everything, where the output would otherwise be one among dozens
_MOST_COORDINATES = 2048
_JITTER = 1e-3  # far under any learner's own regularisation, and over float32's noise


@dataclass(frozen=True)
class Block:
    """One read-out of one encoder."""

    encoder: int
    read_out: str
    rows: Tensor  # (rows, width), of unit length: the images, and then each view of the augmented ones


@dataclass(frozen=True)
class Mix:
    name: str
    shares: tuple[float, ...]  # of each block, summing to 1
    encoders: frozenset[int]  # those with a share
    is_last_layers: bool  # whether it has only their outputs

    @classmethod
    def of(cls, name: str, shares: Sequence[float], blocks: Sequence[Block]) -> Self:
        own = [block for block, share in zip(blocks, shares, strict=True) if share]
        encoders = frozenset(block.encoder for block in own)
        return cls(name, tuple(shares), encoders, all(block.read_out == OUTPUT for block in own))

    @property
    def is_plain(self) -> bool:
        """Whether it is the first encoder's output alone."""
        return not any(self.shares[1:])


def shares_of_all(read_outs: int) -> list[float]:
    """In one encoder's mix of all its read-outs, of which the first is its output."""
    return [(1 - OUTPUT_SHARE) / read_outs + (OUTPUT_SHARE if place == 0 else 0) for place in range(read_outs)]


def mixes_of(blocks: Sequence[Block], encoder_names: Sequence[str]) -> list[Mix]:
    """The plain one, then the one of everything, then any others that these blocks allow."""

    def shares(chosen: Sequence[bool]) -> Tensor:
        """Each encoder that has a chosen block gets the same, and spreads it evenly."""
        owners = torch.tensor([block.encoder for block in blocks])
        counted = torch.tensor(chosen, dtype=torch.float64)
        spread = counted / torch.bincount(owners, counted).clamp(min=1)[owners]
        return spread / spread.sum().clamp(min=1e-12)

    def pooled_by(*poolings: str) -> Tensor:
        return shares([block.read_out.partition("@")[0] in poolings for block in blocks])

    def everything(chosen: Sequence[bool]) -> Tensor:
        outputs = [is_chosen and block.read_out == OUTPUT for is_chosen, block in zip(chosen, blocks, strict=True)]
        return shares(chosen).lerp(shares(outputs), OUTPUT_SHARE)

    by_name = {
        "last layer": shares([place == 0 for place in range(len(blocks))]),
        "all read-outs": everything([True] * len(blocks)),
        "every encoder's last layer": pooled_by(OUTPUT),
        "whole frame": pooled_by("token", "mean", "spread"),
        "middle of the frame": pooled_by("centre", "core"),
    }
    for encoder, name in enumerate(encoder_names):
        by_name[f"{name} alone"] = everything([block.encoder == encoder for block in blocks])
    distinct: dict[tuple[float, ...], str] = {}
    for name, own in by_name.items():
        if own.any():
            distinct.setdefault(tuple(own.tolist()), name)
    return [Mix.of(name, own, blocks) for own, name in distinct.items()]


class Space:
    """A mix's `rows`, as a learner sees them. No label goes into it.

    A mix of one block is the features as they are. In any other, each block is centred and scaled to its share, so that
    a read-out counts by how the images differ in it. Such rows are thousands wide, and a linear learner needs only
    their span: they are given in coordinates of that, which is exact up to `_MOST_COORDINATES` rows.
    """

    def __init__(self, blocks: Sequence[Block], mix: Mix, images: int) -> None:
        self._blocks = blocks
        self._basis: tuple[Tensor, Tensor] | None = None
        self._centres = [block.rows[:images].mean(dim=0) for block in blocks]
        if 1 in mix.shares:
            only = mix.shares.index(1)
            self._factors, self._centres[only] = list(mix.shares), torch.zeros_like(self._centres[only])
            self.rows = blocks[only].rows
            return
        self._factors, parts = [], []
        for block, centre, share in zip(blocks, self._centres, mix.shares, strict=True):
            centred = block.rows - centre if share else block.rows[:0]
            variance = float(centred[:images].square().sum()) / images
            self._factors.append((share / max(variance, 1e-8)) ** 0.5)
            parts += [centred.mul_(self._factors[-1])] if share else []
        self.rows = torch.cat(parts, dim=1)
        count, width = self.rows.shape
        if width > min(count, _MOST_COORDINATES):
            spaced = torch.linspace(0, count - 1, min(count, _MOST_COORDINATES)).long()
            anchors = self.rows if count == len(spaced) else self.rows[spaced]
            products = self.rows @ anchors.T
            lower = torch.linalg.cholesky(products[spaced] + _JITTER * torch.eye(len(anchors)).to(anchors))
            self._basis = lower, anchors  # lower^-1 anchors is orthonormal, and too large to be worth forming
            self.rows = torch.linalg.solve_triangular(lower.T, products, upper=True, left=False).contiguous()

    def on_read_outs(self, classifier: Linear) -> Linear:
        """The same classifier, on all the blocks side by side."""
        mixed = classifier.weight
        if self._basis is not None:
            lower, anchors = self._basis
            mixed = torch.linalg.solve_triangular(lower, mixed, upper=False, left=False) @ anchors
        parts, start = [], 0
        for block, factor in zip(self._blocks, self._factors, strict=True):
            width = block.rows.shape[1]
            if factor:
                parts.append(factor * mixed[..., start : start + width])
                start += width
            else:
                parts.append(mixed.new_zeros(*mixed.shape[:2], width))
        weight = torch.cat(parts, dim=2)
        return Linear(weight, classifier.bias - weight @ torch.cat(self._centres))
