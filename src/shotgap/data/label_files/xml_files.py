"""XML: CVAT's export for images, and any other with an element for each image."""

from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, parse

from shotgap._utils.messages import cause_of
from shotgap._utils.options.read import ReadOptions
from shotgap.data.label_files.entries import (
    Entry,
    LabelFile,
    MarksRegionsError,
    NotALabelFileError,
    entry,
    is_image_name,
)
from shotgap.data.label_files.records import read_records
from shotgap.data.splits import part_named

SUFFIXES = (".xml",)

_SHAPES = {"box", "bndbox", "polygon", "polyline", "points", "ellipse", "mask", "cuboid", "skeleton"}


def read_xml(file: Path, reading: ReadOptions) -> LabelFile:
    try:
        root = parse(file).getroot()
    except (ParseError, ValueError, LookupError) as error:
        raise NotALabelFileError(f"{file} cannot be read as XML ({cause_of(error)}). Export it again.") from error
    if root.find("image[@name]/tag[@label]") is not None:
        return LabelFile("a CVAT export", [_tagged(image, file) for image in root.findall("image")], is_literal=True)
    if any(element.tag in _SHAPES for element in root.iter()):
        raise MarksRegionsError(file)
    records = [fields for fields in map(_fields, root.iter()) if any(map(is_image_name, fields.values()))]
    if len(records) < 2:
        raise NotALabelFileError(f"{file} is not a kind of XML that shotgap reads. Give CVAT's export for images.")
    return replace(read_records(file, records, reading), layout="XML records")


def _tagged(image: Element, file: Path) -> Entry:
    """The export of a project keeps the images of each subset in a folder of its own."""
    name, subset = image.get("name", ""), image.get("subset", "")
    has_folder = subset and (file.parent / "images" / subset / name).is_file()
    tags = [tag.get("label") for tag in image.findall("tag")]
    return entry(f"{subset}/{name}" if has_folder else name, tags, part_named(subset) or "")


def _fields(element: Element) -> dict[str, str]:
    """Its attributes and the texts of its children, by name without a namespace."""
    texts = {child.tag: child.text.strip() for child in element if child.text and not len(child)}
    return {name.rpartition("}")[2]: value for name, value in (element.attrib | texts).items()}
