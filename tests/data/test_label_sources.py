"""Which gives the classes: the folders, a file beside them, or the photos' keywords. And which image a row means."""

import json
import zipfile
from pathlib import Path
from unittest import mock
from unittest.mock import Mock

import numpy as np
import openpyxl
import pytest
from exports import rows_of, task, write_export
from PIL import Image
from samples import picture, read, write_classes, write_tree

import shotgap
from shotgap import InputError
from shotgap.data import tables
from shotgap.data.label_files.entries import NotALabelFileError

SITES = ["north/1.png", "north/2.png", "south/3.png", "south/4.png"]
PARTS = ["bolt", "nut", "bolt", "nut"]
BOX = {"id": "r", "from_name": "part", "value": {"x": 0, "y": 0, "rectanglelabels": ["bolt"]}}
OF_THE_BOX = {"id": "r", "from_name": "view", "value": {"choices": ["covered"]}}


def lines(template, before="", after=""):
    rows = (
        template.format(path=path, folder=path[:5], name=path[6:], label=label)
        for path, label in zip(SITES, PARTS, strict=True)
    )
    return "\n".join([before, *rows, after]).strip()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.xml", lines('<image name="{path}"><tag label="{label}"/></image>', "<annotations>", "</annotations>")),
        ("a.xml", lines("<photo><file>{path}</file><label>{label}</label></photo>", "<all>", "</all>")),
        ("labels.csv", lines("{path},{label}", "file,category")),
        ("a.csv", lines("{name},{folder},{label}", "filename,path,label")),
        ("a.csv", lines("{name},elsewhere,{label}", "file,folder,label")),
        ("a.tsv", lines("{path}\t{label}", "img_file_name\tobject_annotation_category\n[t]\t[t]")),
    ],
)
def test_a_file_that_claims_the_labels_outranks_the_folders(tmp_path, name, text):
    write_export(tmp_path, SITES, {name: text})
    assert read(tmp_path)[0].labels.tolist() == read(tmp_path / name)[0].labels.tolist() == PARTS


def test_a_table_that_may_be_about_something_else_is_refused(tmp_path):
    write_export(tmp_path, SITES, {"credits.csv": lines("{path},{label}", "file,category")})
    with pytest.raises(InputError, match=r"north, south.*credits.csv.*bolt, nut.*`class_level`.*`label_column`"):
        read(tmp_path)
    assert read(tmp_path, class_level=1)[0].classes == ["north", "south"]
    assert read(tmp_path, label_column="category")[0].labels.tolist() == PARTS


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"x.json": {"items": [{"src": path, "is": "bolt"} for path in SITES]}}, "x.json"),
        ({"x.csv": lines("{path},{label},top", "Foto,Art,Sicht")}, "x.csv"),
        ({"north/1.json": {"flags": {"bolt": True}}}, "1.json"),
        ({"north/1.xml": "<a><file>1.png</file><label>bolt</label></a>"}, "1.xml"),
        ({"north/1.json": {"taken": 2024}, "site.xml": "<site/>", "x.json": {"year": 2024}}, ""),
    ],
)
def test_what_may_hold_labels_and_is_not_read_is_named(tmp_path, files, named):
    data, warnings = read(write_export(tmp_path, SITES, files))
    assert data.classes == ["north", "south"]
    assert named in warnings if named else not warnings


def test_marking_an_image_as_of_no_class_leaves_the_class_folders_standing(tmp_path):
    data, _ = read(write_export(tmp_path, SITES, {"t.csv": "path,label\nnorth/1.png,none of these"}))
    assert data.labels.tolist() == ["north", "south", "south"]


def test_the_subsets_of_a_cvat_project_are_its_parts(tmp_path):
    images = (
        f'<image name="1.png" subset="{name}"><tag label="nut"/></image>' for name in ("Train", "Test", "default")
    )
    files = [f"images/{name}/1.png" for name in ("Test", "Train", "default")]
    write_export(tmp_path, files, {"annotations.xml": f"<annotations>{''.join(images)}</annotations>"})
    expected = [f"{file} nut {part}" for file, part in zip(files, ("test", "train", ""), strict=True)]
    assert rows_of(read(tmp_path)[0], tmp_path) == expected


@pytest.mark.parametrize(
    "files",
    [
        {"x.json": [{"data": {"image": "1.png"}, "annotations": [{"result": [BOX, OF_THE_BOX]}]}]},
        {"x.json": [{"image": "1.png", "label": [BOX["value"]]}]},
        {"x.xml": '<annotations><image name="1.png"><box label="bolt"/></image></annotations>'},
    ],
)
def test_the_label_of_a_region_is_not_the_images(tmp_path, files):
    with pytest.raises(InputError, match="regions inside images"):
        read(write_export(tmp_path / "pool", ["1.png"], files))
    (tmp_path / "t.csv").write_text("path,label\npool/1.png,nut")
    assert read([tmp_path / "pool", tmp_path / "t.csv"])[0].classes == ["nut"]


def test_a_choice_for_the_whole_image_counts_beside_regions(tmp_path):
    export = task("1.png", "nut")
    export["annotations"][0]["result"] += [BOX, OF_THE_BOX]
    assert read(write_export(tmp_path, ["1.png"], {"x.json": [export]}))[0].classes == ["nut"]


def test_an_unchecked_guess_is_no_label_even_in_its_folder(tmp_path):
    rows = "a/1.png,a,validated\na/2.png,a,predicted\nb/3.png,b,validated\nb/4.png,b,dubious"
    table = {"t.csv": f"img_file_name,object_annotation_category,object_annotation_status\n{rows}"}
    data, _ = read(write_export(tmp_path, ["a/1.png", "a/2.png", "b/3.png", "b/4.png"], table))
    assert rows_of(data, tmp_path) == ["a/1.png a ", "b/3.png b "]


def test_a_path_may_be_split_over_two_columns(tmp_path):
    table = {"t.csv": "RootFolder,File,RelativePath,Species\nx,1.png,N\\Card,bolt\nx,1.png,S\\Card,nut"}
    data, _ = read(write_export(tmp_path, ["N/Card/1.png", "S/Card/1.png"], table), label_column="Species")
    assert rows_of(data, tmp_path) == ["N/Card/1.png bolt ", "S/Card/1.png nut "]


def test_a_sequence_is_a_group(tmp_path):
    coco = {
        "images": [{"id": path, "file_name": path, "seq_id": path[:5]} for path in SITES],
        "categories": [{"id": 0, "name": "deer"}],
        "annotations": [{"image_id": path, "category_id": 0} for path in SITES],
    }
    write_export(tmp_path, SITES, {"a.json": coco, "a.csv": lines("{path},deer,{folder}", "path,label,sequence_id")})
    for name in ("a.json", "a.csv"):
        assert read(tmp_path / name)[0].groups.tolist() == ["north", "north", "south", "south"]


def test_a_hidden_sheet_is_passed_over(tmp_path):
    book = openpyxl.Workbook()
    for name, label, state in (("draft", "screw", "hidden"), ("final", "bolt", "visible")):
        sheet = book.create_sheet(name)
        sheet.sheet_state = state
        sheet.append(["path", "label"])
        sheet.append(["1.png", label])
    book.save(write_tree(tmp_path, ["1.png"]) / "t.xlsx")
    assert read(tmp_path)[0].classes == ["bolt"]


def test_a_large_file_is_parsed_only_if_it_names_an_image(tmp_path):
    records = [{"id": row, "file": f"other{row}.jpg", "label": "x" * 2000} for row in range(600)]
    write_export(tmp_path, SITES, {"big.json": records})
    with mock.patch.object(tables, "read_label_file", side_effect=AssertionError):
        assert read(tmp_path)[0].classes == ["north", "south"]
    (tmp_path / "big.json").write_text(json.dumps([*records, {"file": SITES[0], "label": "bolt"}]))
    assert "bolt" in read(tmp_path)[0].classes


def xmp(*keywords):
    items = "".join(f"<rdf:li>{keyword}</rdf:li>" for keyword in keywords)
    return (
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:dc="http://purl.org/dc/elements/1.1/">'
        f"<rdf:Description><dc:subject><rdf:Bag>{items}</rdf:Bag></dc:subject></rdf:Description></rdf:RDF>"
    ).encode()


def write_tagged(root, folders, keywords, sidecar=None):
    for number, (folder, own) in enumerate(zip(folders, keywords, strict=True)):
        (root / folder).mkdir(parents=True, exist_ok=True)
        inside = {} if sidecar else {"xmp": xmp(*own.split())}
        Image.fromarray(picture(0, number)).save(root / folder / f"{number}.jpg", **inside)
        if sidecar:
            (root / folder / f"{number}{sidecar}").write_bytes(xmp(*own.split()))
    return root


@pytest.mark.parametrize("sidecar", [None, ".xmp", ".jpg.XMP"])
def test_keywords_are_the_labels_where_folders_give_none(tmp_path, sidecar):
    data, warnings = read(write_tagged(tmp_path, "....", [f"survey {part}" for part in PARTS], sidecar))
    assert (data.labels.tolist(), warnings) == (PARTS, "")


def test_keywords_beside_class_folders_have_to_be_asked_for(tmp_path):
    write_tagged(tmp_path, "nnnsss", ["bolt", "nut", "bolt"] * 2)
    for paths in (tmp_path, [tmp_path / "n", tmp_path / "s"]):
        data, warnings = read(paths)
        assert data.classes == ["n", "s"] and "label_column='keywords'" in warnings
        assert read(paths, label_column="keywords")[0].classes == ["bolt", "nut"]


def test_keywords_that_repeat_the_folders_or_are_several(tmp_path):
    assert not read(write_tagged(tmp_path / "same", PARTS, PARTS))[1]
    with pytest.raises(InputError, match=r"4.jpg \(bolt and nut\)"):
        read(write_tagged(tmp_path / "several", ".....", [*PARTS, "bolt nut"]), label_column="keywords")


def write_legacy_zip(path, names, encoding):
    """As Windows does, without saying which encoding the names are in."""
    with (
        mock.patch.object(zipfile.ZipInfo, "_encodeFilenameFlags", lambda info: (info.filename.encode(encoding), 0)),
        zipfile.ZipFile(path, "w") as archive,
    ):
        for name in names:
            archive.write(write_tree(path.parent / "source", names) / name, name)
    return path


@pytest.mark.parametrize(
    ("encoding", "classes"),
    [("gbk", ["垫圈", "螺栓"]), ("shift_jis", ["ナット", "ボルト"]), ("cp866", ["болт", "гайка"])],
)
def test_the_encoding_of_a_zips_names_is_asked_for(tmp_path, encoding, classes):
    archive = write_legacy_zip(tmp_path / "a.zip", [f"{name}/1.png" for name in classes], encoding)
    with pytest.raises(InputError, match="encoding="):
        read(archive)
    assert read(archive, encoding=encoding)[0].classes == classes


@pytest.mark.parametrize(
    ("encoding", "names"),
    [("utf-8", ["猫/1.png", "狗/1.png"]), ("cp437", ["Größe/1.png", "b/1.png"]), ("gbk", ["a/图.png", "b/片.png"])],
)
def test_a_zip_whose_classes_come_out_right_needs_no_encoding(tmp_path, encoding, names):
    classes = read(write_legacy_zip(tmp_path / "a.zip", names, encoding))[0].classes
    assert classes == sorted(name.split("/")[0] for name in names)


@pytest.mark.parametrize(
    ("path", "file"),
    [
        ("monday/1.png", "tuesday/1.png"),
        ("monday/1.png", "1.png"),
        ("../monday/1.png", "images/1.png"),
        ("/home/me/monday/1.png", "tuesday/1.png"),
        ("monday/images/1.png", "tuesday/images/1.png"),
        ("monday/cam1/1.png", "tuesday/cam1/1.png"),
        ("{job}/monday/cam1/1.png", "tuesday/cam1/1.png"),
        ("train/1.png", "test/1.png"),
    ],
)
def test_a_path_does_not_match_a_file_in_another_folder(tmp_path, path, file):
    path = path.format(job=tmp_path / "job")
    table = write_export(tmp_path / "job", [file], {"t.csv": f"path,label\n{path},bolt"}) / "t.csv"
    with pytest.raises(InputError, match="`images`"):
        read(table)
    assert read(table, images=(tmp_path / "job" / file).parent)[0].classes == ["bolt"]


@pytest.mark.parametrize(
    ("path", "file"),
    [
        ("monday/1.png", "backup/monday/1.png"),
        ("job/1.png", "1.png"),
        ("images/1.png", "1.png"),
        ("../input/parts/bolt/1.png", "bolt/1.png"),
        ("/home/me/parts/bolt/1.png", "parts-v2/bolt/1.png"),
        ("/kaggle/train/1.png", "train_images/1.png"),
        ("/data/upload/3/0a1b2c3d-1.png", "monday/1.png"),
    ],
)
def test_a_path_follows_its_folder_when_that_moves(tmp_path, monkeypatch, path, file):
    monkeypatch.chdir(write_export(tmp_path / "job", [file], {"t.csv": f"path,label\n{path},bolt"}))
    assert read("t.csv")[0].paths.tolist() == [file]


def test_predictions_whose_paths_start_at_the_working_folder(tmp_path, monkeypatch):
    rows = "new/1.png,bolt,0.9,false\nnew/2.png,,0.4,false\nnew/gone.png,,,unreadable"
    table = {"out/t.csv": f"path,label,confidence,unfamiliar\n{rows}"}
    job = write_export(tmp_path / "job", ["new/1.png", "new/2.png"], table)
    for folder in (job, tmp_path):
        monkeypatch.chdir(folder)
        assert [Path(path).resolve() for path in read(job / "out/t.csv")[0].paths] == [job / "new/1.png"]
    write_tree(tmp_path, ["new/1.png"])
    with pytest.raises(InputError, match=r"could start at any of.*`images`"):
        read(job / "out/t.csv")


def test_a_table_to_predict_on_gets_an_answer_for_each_row_in_its_order(tmp_path):
    model = shotgap.fit(write_classes(tmp_path, ["clip", "pin"], 4), encoder="pixels", effort="quick").model
    paths = ["pin/001.png", "clip/000.png", "pin/001.png", "pin/000.png", "clip/002.png"]
    labels = ["a", "b", "c", "a;b", "None"]  # none of which matters
    files = {
        "t.csv": "path,label\n" + "\n".join(map(",".join, zip(paths, labels, strict=True))),
        "t.txt": "\n".join(paths),
        "t.json": [{"image": path.removesuffix(".png")} for path in paths],
        "t.xml": "<all>" + "".join(f'<one file="{path}"/>' for path in paths) + "</all>",
    }
    expected = model.predict_proba([tmp_path / path for path in paths])
    for name in files:
        table = write_export(tmp_path, [], files) / name
        np.testing.assert_array_equal(model.predict_proba(table), expected)
        assert [row.path for row in shotgap.predict(model, table).predictions] == [str(tmp_path / one) for one in paths]


@pytest.mark.parametrize(("folder", "is_parsed"), [("other/", False), ("north/", True), ("images/", True), ("", True)])
def test_a_large_file_about_namesakes_in_other_folders_is_not_parsed(tmp_path, monkeypatch, folder, is_parsed):
    records = [{"file": f"{folder}IMG_{number}.png", "label": "bolt"} for number in range(30_000)]
    write_export(tmp_path, ["north/IMG_1.png", "south/IMG_99999.png"], {"list.json": json.dumps(records)})
    parse = Mock(side_effect=NotALabelFileError("a stand-in"))
    monkeypatch.setattr("shotgap.data.tables.read_label_file", parse)
    assert read(tmp_path)[0].classes == ["north", "south"]
    assert parse.called == is_parsed
