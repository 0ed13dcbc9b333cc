"""The research demo's data: characters drawn in the fonts that Matplotlib ships, then bent, blurred and speckled."""

import unicodedata
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from scipy.ndimage import gaussian_filter, map_coordinates

# Latin, Greek and Cyrillic letters and digits, without those that look the same in two alphabets.
CHARACTERS = "ABCDEFGHJKLMNPQRSTUVWXYZabdefghkmnqrt2345789ΓΔΘΛΞΠΣΦΨΩβδζλξπψБДЖЗИЛЦЧШЮЯ"  # noqa: RUF001
SIZE = 28

_FONTS = ("DejaVuSans*.ttf", "DejaVuSerif*.ttf", "STIXGeneral*.ttf")


def draw_glyphs(folder: Path, per_class: int, seed: int) -> None:
    shipped = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
    files = sorted(file for pattern in _FONTS for file in shipped.glob(pattern) if "Display" not in file.name)
    fonts = [ImageFont.truetype(file, 38) for file in files]
    rng = np.random.default_rng(seed)
    for character in CHARACTERS:
        place = folder / unicodedata.name(character).lower().replace(" letter", "").replace(" ", "-")
        place.mkdir(parents=True, exist_ok=True)
        for number in range(per_class):
            _distorted(character, fonts[rng.integers(len(fonts))], rng).save(place / f"{number:02}.png")


def _distorted(character: str, font: ImageFont.FreeTypeFont, rng: np.random.Generator) -> Image.Image:
    side = 2 * SIZE
    canvas = Image.new("L", (side, side))
    ImageDraw.Draw(canvas).text((SIZE, SIZE), character, fill=255, font=font, anchor="mm")
    canvas = canvas.rotate(rng.normal(0, 12), Image.Resampling.BILINEAR, translate=tuple(rng.integers(-4, 5, 2)))
    bend = gaussian_filter(rng.normal(0, 40, (2, side, side)), (0, 6, 6))
    bent = Image.fromarray(map_coordinates(np.asarray(canvas), np.indices((side, side)) + bend, order=1))
    small = np.asarray(bent.filter(ImageFilter.GaussianBlur(rng.uniform(0, 1.5))).reduce(2))
    return Image.fromarray(
        (235 - rng.uniform(0.5, 0.9) * small + rng.normal(0, 15, small.shape)).clip(0, 255).astype(np.uint8)
    )
