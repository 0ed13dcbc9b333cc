"""The `Model` that users hold: a `Classifier` that can also be saved and exported."""

import os
from dataclasses import dataclass
from pathlib import Path

from shotgap._utils.messages import printable
from shotgap.inference.exemplar_photos import ExemplarPhotos
from shotgap.model.classifier import Classifier
from shotgap.model.export import check_onnx_path, export_onnx
from shotgap.model.folder import claimed_model_folder, write_model


@dataclass(frozen=True, eq=False, repr=False)
class Model(Classifier):
    """A fitted classifier. `shotgap.fit(...).model` makes one, and `shotgap.load` opens a saved one.

    Its `classes` are the class names, always as text. It can also be given to `shotgap.predict`, `evaluate` and
    `suggest`, which say more about each image.

    Example:
        >>> model = shotgap.fit("photos").model
        >>> model.classes
        ['bolt', 'nut', 'washer']
    """

    def __repr__(self) -> str:
        return printable(f"Model({len(self.classes)} classes, {self.learner} on {self.encoder_name})")

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Write the model as one folder that works offline, and return its path.

        Args:
            path: The MODEL folder.
            overwrite: Replace a model that is there. Other files in the folder stay.

        Example:
            >>> folder = shotgap.fit("photos").model.save("model")
            >>> shotgap.load(folder).classes
            ['bolt', 'nut', 'washer']
        """
        with claimed_model_folder(path, overwrite, keyword="path"):
            write_model(self, Path(path))
        return Path(path)

    def export(self, path: str | os.PathLike[str], *, thumbnails: bool = False, overwrite: bool = False) -> Path:
        """Write the model as one ONNX file, check it with onnxruntime, and return its path.

        `shotgap.export` has more options, such as `int8`.

        Args:
            path: The .onnx file.
            thumbnails: Put small copies of some labelled photos, and their names, in the file, for galleries elsewhere.
            overwrite: Replace a file that shotgap did not write.

        Example:
            >>> shotgap.fit("photos").model.export("model.onnx").name
            'model.onnx'
        """
        check_onnx_path(Path(path), overwrite, keyword="path")
        export_onnx(self, Path(path), ExemplarPhotos(self), thumbnails=thumbnails)
        return Path(path)
