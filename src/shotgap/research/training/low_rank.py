"""Low-rank tuning (LoRA): a few thousandths of a backbone's weights, which a few labels can afford to train."""

from torch import Tensor, nn

from shotgap._utils.hardware import seeded
from shotgap._utils.messages import require
from shotgap.encoders.encoder import Backbone
from shotgap.encoders.winograd import Convolution3x3
from shotgap.learners.base import unit_length

_CONVOLUTIONS = (nn.Conv2d, Convolution3x3)


class LowRank(nn.Module):
    """The backbone's features at unit length. Its own weights are the updates alone, so checkpoints stay small."""

    def __init__(self, backbone: Backbone, rank: int, seed: int) -> None:
        """It changes the backbone in place, which must be on its device already."""
        import peft

        super().__init__()
        layers = tunable_layers(backbone.network)
        require(layers, "The encoder has no linear or convolutional layer to tune. Choose another.")
        with seeded(seed):
            config = peft.LoraConfig(r=rank, lora_alpha=rank, target_modules=layers)
            tuner = peft.LoraModel(backbone.network, config, "default")
        # In a tuple they are no part of this module, so their weights are not saved and they never enter training mode.
        self._frozen = (backbone.eval(), tuner)
        trained = {name: weight for name, weight in backbone.named_parameters() if weight.requires_grad}
        self.updates = nn.ParameterDict({name.replace(".", "/"): weight for name, weight in trained.items()})

    def forward(self, pixels: Tensor) -> Tensor:
        return unit_length(self._frozen[0](pixels))

    def merge(self) -> None:
        """Add the updates to the backbone's weights, which leaves an ordinary backbone."""
        self._frozen[1].merge_and_unload()
        self._frozen[0].forget_probes()


def tunable_layers(network: nn.Module) -> list[str]:
    """The projections of attention; or, in a network without any, every layer that mixes channels."""
    modules = dict(network.named_modules())
    # Exact types: torch's own attention reads the weights of its subclass without calling it, so it misses an update.
    mixing = [
        name
        for name, module in modules.items()
        if name and (type(module) is nn.Linear or (type(module) in _CONVOLUTIONS and module.groups == 1))
    ]
    attention = tuple(f"{name}." for name, module in modules.items() if type(module).__name__.endswith("Attention"))
    return [name for name in mixing if name.startswith(attention)] or mixing
