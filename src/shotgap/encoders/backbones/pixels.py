"""The resized image itself: a baseline that needs no download."""

from torch import Tensor, nn

from shotgap.encoders.backbones import BuiltIn

_PATCHES = 8  # along a side


class Pixels(nn.Flatten):
    def hidden_states(self, images: Tensor, depth: int | None = None) -> list[Tensor]:
        """For a detector: one layer, of small squares. A constant keeps their brightness when they are normalised."""
        side = max(1, images.shape[2] // _PATCHES)
        whole = images.shape[2] // side * side
        squares = nn.functional.pixel_unshuffle(images[:, :, :whole, :whole], side)
        return [nn.functional.pad(squares, (0, 0, 0, 0, 0, 1), value=3.0 * side)]


# Past 147 pixels a side, the features are wider than shotgap's limit.
BACKBONE = BuiltIn(lambda _: Pixels(), usual_size=32, most_size=147, needs_training=False)
