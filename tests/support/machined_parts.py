"""Photos of one type of part on one rig: as alike as different photos get."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter


def part(seed, is_faulty=False, *, size=160, holes=6, any_angle=True, play=0.01, grain=3.0):
    """A flange with a bore and a ring of holes. A faulty one has a scratch. `play` is how far off centre it may lie."""
    rng, side = np.random.default_rng([seed, is_faulty]), 3 * size
    image = Image.new("L", (side, side), 50)
    draw, centre = ImageDraw.Draw(image), side * (0.5 + rng.uniform(-play, play, 2))

    def at(radius, angle):
        return tuple(centre + side * radius * np.array([np.cos(angle), np.sin(angle)]))

    draw.circle(at(0, 0), 0.38 * side, 170)
    draw.circle(at(0, 0), 0.11 * side, 50)
    for angle in any_angle * rng.uniform(0, 2 * np.pi) + np.arange(holes) * 2 * np.pi / holes:
        draw.circle(at(0.27, angle), 0.04 * side, 50)
    if is_faulty:
        angle = rng.uniform(0, 2 * np.pi)
        draw.line([at(0.15, angle), at(0.34, angle + 0.4)], 100, side // 80)
    clean = np.asarray(image.resize((size, size), Image.Resampling.BOX).filter(ImageFilter.GaussianBlur(0.6)))
    lit = clean * rng.uniform(0.9, 1.1) + rng.normal(0, grain, clean.shape)
    return Image.fromarray(lit.clip(0, 255).astype(np.uint8))


def write_parts(root, numbers, **options):
    for name in ("good", "faulty"):
        (root / name).mkdir(parents=True)
        for number in numbers:
            part(number, name == "faulty", **options).save(root / name / f"{number}.png")
    return root
