"""Exports whose labels lie in no one table."""

import base64
import io
import tarfile
import zipfile

import numpy as np
import pytest
from exports import rows_of, write_export
from PIL import Image
from samples import picture, read

from shotgap import InputError
from shotgap._utils.options.read import ReadOptions
from shotgap.data.load import load

REGIONS = "marks objects or regions inside images"


def png(number):
    Image.fromarray(picture(number, number)).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def camtrap(root, observations, more_media=""):
    """A frame each minute, stamped in another time zone than the events."""
    media = "".join(f"m{n},d,2024-05-01T08:0{n}:00+02:00,media/{n}.png,{n}.png,image/png\n" for n in range(7))
    files = {
        "media.csv": f"mediaID,deploymentID,timestamp,filePath,fileName,fileMediatype\n{media}{more_media}",
        "observations.csv": "deploymentID,mediaID,eventID,eventStart,eventEnd,observationType,scientificName,"
        "classificationMethod\n" + "\n".join(observations),
        "deployments.csv": "deploymentID\nd",
    }
    return write_export(root, [f"media/{n}.png" for n in range(7)], files)


@pytest.mark.parametrize("name", ["", "datapackage.json", "observations.csv"])
def test_camtrap_dp_joins_frames_to_their_own_observations_or_their_events(tmp_path, name):
    observations = [
        "d,,e1,2024-05-01T06:00:00Z,2024-05-01T06:02:00Z,animal,Sus scrofa,human",
        "other,,e9,2024-05-01T06:00:00Z,2024-05-01T06:09:00Z,animal,Meles meles,human",
        "d,m1,NA,,,blank,NA,human",
        "d,m2,e1,,,animal,Vulpes vulpes,machine",
        "d,m3,e2,,,animal,Vulpes vulpes,human",
        "d,m3,e2,,,animal,Vulpes vulpes,human",
        "d,m4,e2,,,vehicle,,",
        "d,m5,e3,,,animal,Vulpes vulpes,machine",
        "d,m6,e3,,,unknown,,human",
    ]
    elsewhere = "v,d,,media/v.mp4,v.mp4,video/mp4\nw,d,,https://example.org/w/file,w.png,image/png"
    (camtrap(tmp_path, observations, elsewhere) / "datapackage.json").write_text("{}")
    data, said = read(tmp_path / name)
    assert data.labels.tolist() == ["Sus scrofa", "blank", "Sus scrofa", "Vulpes vulpes", "vehicle"]
    assert data.groups.tolist() == ["e1", "e1", "e1", "e2", "e2"]
    assert read(tmp_path / name, multi_label=True)[0].labels.tolist() == data.labels.tolist()
    assert "1 video" in said and "1 image at web addresses" in said and "2 images with no label" in said


def test_camtrap_dp_names_a_frame_with_two_species_and_finds_downloads(tmp_path):
    observations = ["d,m0,,,,animal,Sus,", "d,m0,,,,animal,Meles,", "d,w,,,,animal,Meles,"]
    camtrap(tmp_path, observations, "w,d,,https://example.org/w/file,0.png,image/png")
    (tmp_path / "w.png").write_bytes(png(9))
    with pytest.raises(InputError, match=r"several labels.*0.png \(Sus and Meles\)"):
        read(tmp_path)
    assert rows_of(read(tmp_path, skip_bad=True)[0], tmp_path) == ["w.png Meles "]


def labelme(image, *ticked, **more):
    flags = {name: name in ticked for name in ("__ignore__", "bolt", "nut")}
    return {"flags": flags, "shapes": [], "imagePath": image, "imageData": None} | more


def test_labelme_takes_the_ticked_flag(tmp_path):
    files = {
        "1.json": labelme("1.png", "bolt", shapes=[{"label": "scratch"}]),
        "2.json": labelme("renamed.png", "nut"),
        "json/3.json": labelme("..\\3.png", "nut"),
        "4.json": labelme("4.png", "__ignore__", "nut"),
        "5.json": labelme("5.png"),
        "6.json": labelme("gone.png", "bolt", imageData=base64.b64encode(png(6)).decode()),
    }
    data, _ = read(write_export(tmp_path, [f"{n}.png" for n in range(1, 6)], files))
    assert rows_of(data, tmp_path) == ["1.png bolt ", "2.png nut ", "3.png nut ", "6.json bolt "]
    assert np.array_equal(data.images.open(data.source_rows[-1]), picture(6, 6))
    with pytest.raises(InputError, match="several labels"):
        read(write_export(tmp_path, [], {"5.json": labelme("5.png", "bolt", "nut")}))
    with pytest.raises(InputError, match=r"5\.json cannot be read"):
        read(write_export(tmp_path, [], {"5.json": "{"}))


def sample(path, label, category, **more):
    kind = {"type": "label", "label": label} if label else {"type": "unlabeled"}
    return {"path": path, "category": category, "label": kind, "boundingBoxes": []} | more


def test_edge_impulse_gives_labels_and_parts(tmp_path):
    rows = [("training/1.png", "bolt"), ("training/2.png", "nut"), ("training/3.png", ""), ("testing/1.png", "nut")]
    files = {
        "info.labels": {"files": [sample(path, label, path.split("/")[0]) for path, label in rows]},
        "testing/info.labels": {"files": [sample("1.png", "nut", "testing")]},
    }
    write_export(tmp_path, [path for path, _ in rows], files)
    expected = ["testing/1.png nut test", "training/1.png bolt train", "training/2.png nut train"]
    assert rows_of(read(tmp_path)[0], tmp_path) == rows_of(read(tmp_path / "info.labels")[0], tmp_path) == expected


@pytest.mark.parametrize(
    "files",
    [
        {"labels/1.txt": "", "labels/2.txt": "0 0.5 0.5 1e-1 0.25\n"},
        {"labels/2.txt": "3 0.1 0.1 0.9 0.1 0.5 0.9"},
        {"images/1.json": labelme("1.png", shapes=[{"label": "bolt"}])},
        {"images/1.xml": "<annotation><object><bndbox/></object></annotation>"},
        {"info.labels": {"files": [sample("images/1.png", "1", "training", boundingBoxes=[{"label": "bolt"}])]}},
        {"images/bounding_boxes.labels": {"boundingBoxes": {"1.png": [{"label": "bolt"}]}}},
    ],
    ids=["YOLO", "YOLO outlines", "LabelMe", "Pascal VOC", "Edge Impulse", "Edge Impulse's boxes"],
)
def test_an_export_of_boxes_is_named_as_such_and_its_images_can_still_be_predicted(tmp_path, files):
    with pytest.raises(InputError, match=REGIONS):
        read(write_export(tmp_path, ["images/1.png", "images/2.png"], files))
    assert len(load(tmp_path, ReadOptions(), "ignored")) == 2


def test_class_folders_outrank_boxes(tmp_path):
    files = {"bolt/1.txt": "0 0.5 0.5 0.1 0.1", "nut/2.json": labelme("2.png", shapes=[{"label": "hole"}])}
    assert read(write_export(tmp_path, ["bolt/1.png", "nut/2.png"], files))[0].classes == ["bolt", "nut"]


def test_teachable_machine_names_each_image_after_its_class(tmp_path):
    names = ["Class 1", "Class 1", "M4/M5", "螺母"]
    with zipfile.ZipFile(tmp_path / "project.tm", "w") as project:
        project.writestr("manifest.json", '{"type": "image"}')
        for number, name in enumerate(names):
            project.writestr(f"{name}-!-{number}.jpg", png(number))
    data, said = read(tmp_path / "project.tm")
    assert (data.labels.tolist(), said) == (names, "")


def write_shard(file, labels):
    file.parent.mkdir(exist_ok=True)
    with tarfile.open(file, "w") as tar:
        for number, label in labels.items():
            for name, content in ((f"{number}.cls", b"%d" % label), (f"{number}.image.png", png(number))):
                (member := tarfile.TarInfo(name)).size = len(content)
                tar.addfile(member, io.BytesIO(content))


def test_webdataset_joins_its_shards_and_counts_classes_from_zero(tmp_path):
    for name, labels in {"train/0": {0: 0, 1: 1}, "train/1": {2: 1, 3: 2}, "test/0": {4: 2, 5: -1}}.items():
        write_shard(tmp_path / f"{name}.tar", labels)
    (tmp_path / "classnames.txt").write_text("washer\nbolt\nnut\n")
    data, _ = read(tmp_path)
    assert data.labels.tolist() == ["nut", "washer", "bolt", "bolt", "nut"]
    assert read(tmp_path, multi_label=True)[0].labels.tolist() == data.labels.tolist()
    assert data.splits.tolist() == ["test", *["train"] * 4]
    assert np.array_equal(data.images.open(data.source_rows[-1]), picture(3, 3))
    assert read(tmp_path / "train/1.tar")[0].labels.tolist() == ["bolt", "nut"]
    assert read([tmp_path / "train/1.tar", tmp_path / "test/0.tar"])[0].splits.tolist() == ["train", "train", "test"]
    assert len(load(tmp_path, ReadOptions(), "ignored")) == 6
    (tmp_path / "classnames.txt").write_text("washer\nbolt\n")
    with pytest.raises(InputError, match="has class 2"):
        read(tmp_path)


def test_medmnist_gives_images_labels_and_parts(tmp_path):
    file, images = tmp_path / "set.npz", np.stack([picture(n, n) for n in range(4)])
    np.savez(file, train_images=images[:3], train_labels=[[2], [0], [2]], test_images=images[3:], test_labels=[[0]])
    data, _ = read(file)
    assert rows_of(data, tmp_path) == ["test/0 0 test", "train/0 2 train", "train/1 0 train", "train/2 2 train"]
    assert np.array_equal(data.images.open(data.source_rows[3]), images[3])
    np.savez(file, train_images=images[..., 0], train_labels=[[0, 1], [1, 1], [0, 0], [1, 0]])
    with pytest.raises(InputError, match=r"train/1 \(0 and 1\)"):
        read(file)
    assert read(file, skip_bad=True)[0].labels.tolist() == ["1", "0"]
    np.savez(file, train_images=images[:2], train_labels=[[0, 1], [1, 1]], val_images=images[3:], val_labels=[[0, 0]])
    assert sorted(read(file, multi_label=True)[0].labels) == ["(none of these)", "0;1", "1"]
    np.savez(file, train_images=np.zeros((2, 8, 8, 8), np.uint8), train_labels=[[0], [1]])
    with pytest.raises(InputError, match="volumes"):
        read(file)
