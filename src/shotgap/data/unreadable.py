"""How every decoder refuses one image."""

from shotgap.data.pillow_state import MAX_PIXELS

TOO_LARGE = f"over the limit of {MAX_PIXELS // 1_000_000} megapixels"


class UnreadableImageError(Exception):
    """The message says why, in a few words."""


def refuse_too_large(pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise UnreadableImageError(TOO_LARGE)
