"""Run a shotgap ONNX file without shotgap: `python run_onnx.py model.onnx photo.jpg`.

The answers are the model's only if the pixels are prepared as the file's metadata says. This does so, and refuses the
few kinds of image that it cannot.
"""

import io
import json
import sys

import numpy as np
from PIL import Image, ImageCms, ImageOps


def read(path, rule):
    """Upright, with eight bits, opaque, and in sRGB."""
    if rule.get("bands"):
        raise ValueError(f"The model takes the bands {rule['bands']} of a TIFF, which Pillow cannot choose.")
    image, least = Image.open(path), max(*(rule.get("canvas") or [rule["size"]]), rule.get("crop_from") or 0) * 3 // 2
    least = max(image.size) if rule.get("region") else least  # which counts the photo's own pixels
    is_deep_colour = image.mode.startswith("RGB") and ";16" in str(image.tile)
    if is_deep_colour or (image.format == "TIFF" and (image.has_transparency_data or image.tag_v2.get(254, 0) & 1)):
        raise ValueError(f"{path} has 16-bit colour, a fourth band or a preview. Save it as an 8-bit PNG.")
    corrects = rule.get("decoding", 1) > 1
    profile = image.info.get("icc_profile") if corrects else None
    image.draft(None, (least, least))  # a large JPEG is decoded at a fraction of its size
    image = ImageOps.exif_transpose(image)
    if image.mode[0] in "IF":  # more than eight bits
        values = np.nan_to_num(np.asarray(image, float), nan=-np.inf)
        if corrects and 1 < values.max() < 4 and (values % 1).any() and not rule.get("value_range"):
            values = values.clip(max=1)
        depths = [1] * (image.mode == "F") + [255, 1023, 4095, 16383, 65535, values.max()]
        black, white = rule.get("value_range") or (0, next(depth for depth in depths if depth >= values.max()))
        image = Image.fromarray(np.rint((values.clip(black, white) - black) * (255 / (white - black))).astype(np.uint8))
    if image.has_transparency_data or image.mode == "P":
        drawing = image.convert("RGBA")
        light, dark = (Image.alpha_composite(Image.new("RGBA", image.size, one), drawing) for one in ("white", "black"))
        is_white_drawing = corrects and image.has_transparency_data and np.min(light) >= 248 and drawing.getbbox()
        image = (dark if is_white_drawing else light).convert("RGB")
    if profile and profile[16:20] == {"L": b"GRAY", "CMYK": b"CMYK"}.get(image.mode, b"RGB "):  # its colour space
        small, srgb = image.reduce(max(1, min(image.size) // least)), ImageCms.createProfile("sRGB")
        flags = ImageCms.Flags.BLACKPOINTCOMPENSATION | (ImageCms.Flags.NOOPTIMIZE if image.mode == "L" else 0)
        converted = ImageCms.profileToProfile(
            small, io.BytesIO(profile), srgb, ImageCms.Intent.RELATIVE_COLORIMETRIC, "RGB", flags=flags
        )
        if np.abs(np.asarray(converted, int) - small.convert("RGB")).max() > 1:  # or it was sRGB already
            return converted
    return image.convert("RGB")


def resized(image, rule):
    """Its region, if there is one: squashed, padded or cropped."""
    size, resample = rule["size"], Image.Resampling[rule["interpolation"].upper()]
    left, top, width, height = rule.get("region") or (0, 0, *image.size)
    if left + width > image.width or top + height > image.height:
        raise ValueError(f"The region {rule['region']} reaches outside the photo.")
    image = image.crop((left, top, left + width, top + height))
    if rule["resize"] == "squash":
        return image.resize(rule.get("canvas") or (size, size), resample)
    if rule["resize"] == "pad":
        image = image.resize([max(1, round(side * size / max(image.size))) for side in image.size], resample)
        square = Image.new("RGB", (size, size), tuple(rule["pad_colour"]))
        square.paste(image, [(size - side) // 2 for side in image.size])
        return square
    image = image.resize([side * (rule["crop_from"] or size) // min(image.size) for side in image.size], resample)
    left, top = ((int if rule.get("crop_rounds_down") else round)((side - size) / 2) for side in image.size)
    return image.crop((left, top, left + size, top + size))


def opened(model):
    import onnxruntime  # here, since run_opencv.py uses this file without it

    session = onnxruntime.InferenceSession(model)
    return session, {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}


def label_of(probabilities, metadata):
    classes = metadata["classes"]
    if thresholds := metadata.get("thresholds"):  # a multi-label model
        return ";".join(
            name for name, own, least in zip(classes, probabilities, thresholds, strict=True) if own >= least
        )
    return classes[np.argmax(probabilities)]


def classify(model, photo):
    """The probability of each class, by its name."""
    session, metadata = opened(model)
    rules = {one.name: metadata[one.name.replace("pixels", "resize")] for one in session.get_inputs()}
    pixels = {name: np.asarray(resized(read(photo, rule), rule))[None] for name, rule in rules.items()}
    (probabilities,) = session.run(["probabilities"], pixels)
    return dict(zip(metadata["classes"], probabilities[0].tolist(), strict=True))


if __name__ == "__main__":
    print(label_of([*classify(*sys.argv[1:]).values()], opened(sys.argv[1])[1]))
