"""An encoder: preprocessing, a backbone, its poolings and an optional adapter, which travel together."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from shotgap._utils.hardware import image_layout
from shotgap._utils.messages import require
from shotgap._utils.storage.documents import Json
from shotgap.data.features import fingerprints_in
from shotgap.data.leakage import History
from shotgap.data.resizing import ResizeSettings
from shotgap.encoders.backbones import trainable_names
from shotgap.encoders.fingerprints import are_same_tensors, fingerprint, layout_free_fingerprint
from shotgap.encoders.lazy_network import LazyNetwork, Network
from shotgap.encoders.pooling import HEAT, OUTPUT, pool, with_layers
from shotgap.encoders.preprocessing import Preprocessing
from shotgap.encoders.probe_cache import ProbeCache
from shotgap.encoders.transformers_layouts import in_both_orders
from shotgap.encoders.transformers_models import Checkpointed
from shotgap.learners.base import unit_length


class Backbone(LazyNetwork):
    """Framed uint8 pixels, (images, size, size, 3), to features."""

    def __init__(
        self,
        network: Network,
        architecture: Json,
        preprocessing: Preprocessing,
        pooled_names: Iterable[str] = (),
        probes: ProbeCache | None = None,
    ) -> None:
        """`pooled_names` are those that `extract` gives besides the network's output."""
        super().__init__(network)
        self.architecture, self.preprocessing = architecture, preprocessing
        self.pooled_names, self.probes = tuple(pooled_names), probes or ProbeCache()
        self.mean: Tensor
        self.std: Tensor
        self.register_buffer("mean", torch.tensor(preprocessing.mean) * 255, persistent=False)
        self.register_buffer("std", torch.tensor(preprocessing.std) * 255, persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.extract(pixels, ())[OUTPUT]

    def extract(self, pixels: Tensor, pooled_names: tuple[str, ...] | None = None) -> dict[str, Tensor]:
        """The output and then each pooled feature, from one pass."""
        pooled_names = self.pooled_names if pooled_names is None else pooled_names
        images = self.normalised(pixels)
        vectors = self._extract_once(images, pooled_names)
        if self.preprocessing.mirror and not self.training:
            mirrored = self._extract_once(images.flip(3), tuple(name for name in pooled_names if name != HEAT))
            return vectors | {name: (vectors[name] + vector) / 2 for name, vector in mirrored.items()}
        return vectors

    def normalised(self, pixels: Tensor) -> Tensor:
        ordered = pixels.flip(3) if self.preprocessing.bgr else pixels
        # Channels first, since ONNX Runtime is slow over rows of three. In torch's memory they stay last.
        images = (ordered.permute(0, 3, 1, 2).float() - self.mean[:, None, None]) / self.std[:, None, None]
        return images if image_layout(images.device) == torch.channels_last else images.contiguous()

    def _extract_once(self, images: Tensor, pooled_names: tuple[str, ...]) -> dict[str, Tensor]:
        output, layers = with_layers(self.network, images) if pooled_names else (self.network(images), [])
        require(
            isinstance(output, Tensor) and output.ndim >= 2,
            "The encoder must return one tensor, of shape (images, width).",
        )
        pooled = output.mean(dim=(2, 3)) if output.ndim == 4 else output.flatten(1)
        vectors = {OUTPUT: pooled.float()} | pool(layers, [name for name in pooled_names if name != HEAT])
        if HEAT in pooled_names and self.mapped_layer:
            vectors[HEAT] = layers[self.mapped_layer - 1].normalised().patches.float()
        return vectors

    @property
    def mapped_layer(self) -> int | None:
        """The one whose mean a heat map takes apart again: the last but one, whose patches say where a thing is."""
        layers = [int(name.removeprefix("mean@")) for name in self.pooled_names if name.startswith("mean@")]
        return layers[-2:][0] if layers else None

    @property
    def size(self) -> int:
        return self.preprocessing.resize_settings.size

    @property
    def is_users_own(self) -> bool:
        return bool(self.architecture["kind"] == "module")

    @property
    def is_pretrained(self) -> bool:
        return self.architecture["kind"] in ("transformers", "timm", "checkpoint")

    def place_on(self, device: torch.device) -> None:
        self.to(device).eval()
        if not self.is_users_own:  # whose code may assume contiguous tensors
            self.to(memory_format=image_layout(device))

    def fingerprint(self) -> str:
        """Identifies the network's code, weights and preprocessing."""
        description = self._description()
        return self.probes.answer(
            ["fingerprint", description], lambda: fingerprint(description, self.network.state_dict().values())
        )

    @property
    def was_hashed_before(self) -> bool:
        return self.probes.known(["fingerprint", self._description()]) is not None

    def aliases(self) -> set[str]:
        """What the fingerprint is under other versions of the network's library."""
        if self.architecture["kind"] != "transformers":
            return set()
        return set(self.probes.answer(["aliases", self._description()], self._find_aliases))

    def _find_aliases(self) -> list[str]:
        assert isinstance(self.network, Checkpointed)
        description, own = self._description(), list(self.network.model.state_dict().values())
        earlier = [
            self.fingerprint() if are_same_tensors(weights, own) else fingerprint(description, weights)
            for weights in in_both_orders(self.network.family, self.network.model)
        ]
        return [*earlier, layout_free_fingerprint(description, own)]

    def forget_probes(self) -> None:
        """For whoever changes the weights, other than by loading them."""
        self.probes = ProbeCache()

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        self.forget_probes()
        super()._load_from_state_dict(*args, **kwargs)

    def _description(self) -> list[object]:
        """Without the decoding, which changes what a few files show, and not what a feature means."""
        return [self.architecture.get("identity"), self.preprocessing.resizing_with(decoding=1).describe()]


class Adapter(nn.Module):
    """z + zA, where z is the unit-length feature after a fixed centring and whitening. It starts as the identity."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.centre: Tensor
        self.whitening: Tensor
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("whitening", torch.eye(width))
        self.residual = nn.Parameter(torch.zeros(width, width))

    def forward(self, features: Tensor) -> Tensor:
        start = unit_length((unit_length(features) - self.centre) @ self.whitening)
        return start + start @ self.residual

    @property
    def only_centres(self) -> bool:
        return not self.residual.any() and torch.equal(self.whitening.cpu(), torch.eye(len(self.centre)))


class Encoder(nn.Module):
    """Without a backbone it takes features, which must come from `expects` where that is known."""

    def __init__(
        self,
        name: str,
        backbone: Backbone | None,
        adapter: Adapter | None = None,
        history: History | None = None,
        expects: Json | None = None,
    ) -> None:
        super().__init__()
        self.name, self.backbone, self.adapter = name, backbone, adapter
        self.history = history or History()
        self.expects = expects or {}
        self.eval()

    def forward(self, inputs: Tensor) -> Tensor:
        features = inputs if self.backbone is None else self.backbone(inputs)
        adapted: Tensor = features if self.adapter is None else self.adapter(features)
        return adapted

    def extract(self, inputs: Tensor, with_heat: bool = False) -> dict[str, Tensor]:
        """Every feature by name, the output first. Only the output goes through the adapter."""
        names = (*self.pooled_names, HEAT) if with_heat and self.pooled_names else None
        vectors = {OUTPUT: inputs} if self.backbone is None else self.backbone.extract(inputs, names)
        return vectors if self.adapter is None else vectors | {OUTPUT: self.adapter(vectors[OUTPUT])}

    def place_on(self, device: torch.device) -> None:
        self.to(device).eval()
        if self.backbone is not None:
            self.backbone.place_on(device)

    def build(self) -> None:
        """Afterwards it no longer depends on the files that it came from."""
        if self.backbone is not None:
            self.backbone.build()

    @property
    def pooled_names(self) -> tuple[str, ...]:
        """Those besides the output."""
        return self.backbone.pooled_names if self.backbone else tuple(self.expects.get("read_outs", ()))

    @property
    def resize_settings(self) -> ResizeSettings | None:
        """None where it takes features."""
        return self.backbone.preprocessing.resize_settings if self.backbone else None

    @property
    def has_random_weights(self) -> bool:
        kind = self.backbone.architecture["kind"] if self.backbone else None
        return kind in trainable_names() and not len(self.history.learned)

    def input_fingerprints(self) -> list[str]:
        """All the names of the features that reach the adapter. The first is the one that they go by today."""
        if self.backbone is None:
            own, aliases = self.expects.get("fingerprint"), set(fingerprints_in(self.expects))
        else:
            own, aliases = self.backbone.fingerprint(), self.backbone.aliases()
        return [] if own is None else [own, *sorted(aliases - {own})]

    def fingerprints(self) -> list[str]:
        """Likewise for the features that it gives."""
        before = self.input_fingerprints()
        if self.adapter is None:
            return before
        return [fingerprint(name, self.adapter.state_dict().values()) for name in before or [None]]  # type: ignore[list-item]

    def fingerprint(self) -> str | None:
        return next(iter(self.fingerprints()), None)

    def describe(self) -> Json:
        """What a feature file says of where its features came from."""
        own, *aliases = self.fingerprints() or [None]  # type: ignore[list-item]
        preprocessing = self.backbone.preprocessing.describe() if self.backbone else self.expects.get("preprocessing")
        described = {"encoder": self.name, "fingerprint": own, "aliases": aliases, "preprocessing": preprocessing}
        return described | self.history.for_feature_file()
