"""The band after the colours: transparency, or a measurement such as near infrared.

GDAL and tifffile mark any fourth band as alpha unless they are told otherwise, so a TIFF's own word does not settle it.
"""

from PIL import Image
from PIL.TiffImagePlugin import EXTRASAMPLES

from shotgap._utils.messages import option, warn

_GEO_TAGS = {33550, 33922, 34264, 34735, 42112}  # pixel scale, tie points, transformation, keys, GDAL's metadata
_UNSPECIFIED, _PREMULTIPLIED = (0,), (1,)
_WITH_ALPHA = ("RGBA", "LA")


def has_extra_band(image: Image.Image) -> bool:
    """Whether it is a TIFF with a band besides its colours."""
    tags = getattr(image, "tag_v2", {})
    return EXTRASAMPLES in tags or (bool(tags) and image.mode in _WITH_ALPHA)


def without_measured_band(image: Image.Image) -> Image.Image:
    """Only a TIFF loses the band: other formats define it as transparency."""
    tags = getattr(image, "tag_v2", {})
    if image.mode == "RGB" and tags.get(EXTRASAMPLES) == _UNSPECIFIED:  # which Pillow has left out
        warn_of_spare_band()
    if image.mode not in _WITH_ALPHA or tags.get(EXTRASAMPLES) == _PREMULTIPLIED:
        return image
    counts = image.getchannel("A").histogram()
    clear, partial, opaque = counts[0], sum(counts[1:-1]), counts[-1]
    if opaque > partial:  # as in a mask or a cut-out
        return image
    colours = image.convert(image.mode[:-1])
    # A drawing is mostly clear or of one colour, and a faded image has one level of alpha.
    are_both_pictures = clear < partial and max(counts) < sum(counts) and colours.getcolors(1) is None
    if _GEO_TAGS & set(tags) or (tags and are_both_pictures):
        warn(
            "The last band of a TIFF is marked as transparency, but holds a measurement, such as near infrared. "
            f"It is left out, and only the colours are used. {_way_to_show(len(image.mode))}"
        )
        return colours
    if are_both_pictures and not opaque:
        warn(
            "The last band of an image is nowhere opaque. It is taken as transparency, and laid over white. "
            "If it is a measurement, such as near infrared, give the images without it, "
            f"or as TIFF files with {option('bands')}."
        )
    return image


def warn_of_spare_band() -> None:
    warn(f"The fourth band of a TIFF is left out, and only the colours are used. {_way_to_show(4)}")


def _way_to_show(last: int) -> str:
    return f"To show it, choose the bands, as in {option('bands', (last, 1, 2) if last > 3 else (last,))}."
