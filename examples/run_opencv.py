"""Label each frame of a video with OpenCV 4's dnn module: `python run_opencv.py model.onnx video.mp4`.

Make the file with `shotgap export model --out model.onnx --opencv`. A number in place of the video is a camera.
It takes OpenCV, Pillow and run_onnx.py. OpenCV's own resizing gives other pixels than the model learned from.
"""

import json
import sys
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from run_onnx import label_of, resized

METADATA = 14  # the number of that field in an ONNX file


def fields(message):
    """Each field of a protobuf message that holds bytes, with its number. OpenCV does not give a file's metadata."""
    place = 0

    def number():
        nonlocal place
        length = next(count for count, byte in enumerate(message[place : place + 10], 1) if byte < 128)
        place += length
        return sum((byte & 127) << 7 * count for count, byte in enumerate(message[place - length : place]))

    while place < len(message):
        tag, size = number(), number()
        if tag & 7 == 2:
            place += size
            yield tag >> 3, message[place - size : place]


def metadata_of(model):
    entries = (dict(fields(entry)) for number, entry in fields(Path(model).read_bytes()) if number == METADATA)
    return {entry[1].decode(): json.loads(entry[2]) for entry in entries}


def answers(model, video):
    """Each frame's probabilities and label."""
    network, metadata = cv2.dnn.readNetFromONNX(str(model)), metadata_of(model)
    rules = {key.replace("resize", "pixels"): rule for key, rule in metadata.items() if key.startswith("resize")}
    capture = cv2.VideoCapture(int(video) if str(video).isdecimal() else str(video))
    if not capture.isOpened():
        raise ValueError(f"OpenCV cannot open {video}.")
    while (frame := capture.read()[1]) is not None:
        image = Image.fromarray(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB))
        for name, rule in rules.items():
            network.setInput(np.asarray(resized(image, rule))[None], name)
        probabilities = network.forward("probabilities")[0]
        yield probabilities, label_of(probabilities, metadata)


if __name__ == "__main__":
    for _, label in answers(*sys.argv[1:]):
        print(label, flush=True)
