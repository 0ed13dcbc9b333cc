import csv
import io
import re

import openpyxl
import pytest
from hypothesis import given, settings, strategies as st
from samples import read, write_tree

from shotgap import InputError
from shotgap._utils.options.read import ReadOptions
from shotgap.data.tables import read_entries
from shotgap.data.text import read_text, writing_csv

EXPECTED = {"a.png": "007", "b c.png": "NA", "d.png": "café"}
PLAIN = "path,label\na.png,007\nb c.png,NA\nsub/d.png,café\n"

TABLES = {
    "plain": PLAIN.encode(),
    "other order and names": "class_name\timage_name\n007\ta.png\nNA\tb c.png\ncafé\tsub/d.png".encode(),
    "semicolons, CRLF, Windows-1252": PLAIN.replace(",", ";").replace("\n", "\r\n").encode("cp1252"),
    "BOM and capitals": PLAIN.replace("path,label", "FileName,CLASS").encode("utf-8-sig"),
    "UTF-16": PLAIN.encode("utf-16"),
    "UTF-16 without a BOM": PLAIN.encode("utf-16-le"),
    "title, empty rows, spaces": ("My labels, 2024\n\n" + PLAIN.replace(",", " , ").replace("\n", "\n,\n")).encode(),
    "pasted from a chat": f"```csv\n{PLAIN}```\n".encode(),
    "backslashes": PLAIN.replace("/", "\\").encode(),
    "a blank label": (PLAIN + "e.png,\n").encode(),
    "a repeated row and header": (PLAIN + "path,label\na.png,007\n").encode(),
    "no header": PLAIN.removeprefix("path,label\n").encode(),
    "no header, spaces": "# made by hand\na.png 007\nb c.png  NA\nsub/d.png café\n".encode(),
    "no header, boxes": "a.png\t007\nb c.png\tNA\t0\t0\t5\t5\nsub/d.png\tcafé\t1\t1\t4\t4\n".encode(),
    "no extensions": PLAIN.replace(".png", "").replace("path", "image_id").encode(),
    "some extensions, any case": PLAIN.replace("a.png", "a").replace("b c.png", "B C.PNG").encode(),
    "another machine's paths": re.sub(r"\n(?=.)", r"\nC:\\Users\\me\\", PLAIN).encode(),
    "a server's addresses": "image,choice\nhttps://x.test/a.png?v=1,007\n/data/upload/3/0a1b2c3d-b_c.png,NA\n"
    "/data/local-files/?d=old%20disk/sub/d.png,café\n".encode(),
    "one-hot": "filename, 007, NA, café\na.png, 1, 0, 0\nb c.png, 0, 1, 0\nsub/d.png, 0, 0, 1\n".encode(),
    "one-hot, with notes": "image,007,NA,café,note\na.png,1e0,,,x\nb c.png,,TRUE,,\nsub/d.png,,,1,y\n".encode(),
    "a no-break space": PLAIN.replace("b c", "b\xa0c").encode(),
    "fixed-width NULs": PLAIN.replace("NA", "NA\0").encode(),
    "one-hot floats, and Roboflow's column for no class": "image,007,NA,café,Unlabeled\na,1.0,0.0,0.0,0.0\n"
    "b c,0.0,1.0,0.0,0.0\nsub/d,0.0,0.0,1.0,0.0\ne.png,0.0,0.0,0.0,1.0\n".encode(),
    "other columns": "id,path,note,label\n1,a.png,x,007\n2,b c.png,,NA\n3,sub/d.png,y,café\n".encode(),
}


@pytest.mark.parametrize("images", [".", "images"])
@pytest.mark.parametrize("content", TABLES.values(), ids=TABLES)
def test_ordinary_tables_read_the_same(tmp_path, content, images):
    write_tree(tmp_path / images, ["a.png", "b c.png", "sub/d.png", "e.png"])
    (tmp_path / "labels.csv").write_bytes(content)
    data, warnings = read(tmp_path / "labels.csv")
    assert labels_by_name(data) == EXPECTED
    assert ("1 image with no label" in warnings) == (b"e.png" in content)


def test_a_no_break_space_in_a_label_is_a_space(tmp_path):
    write_tree(tmp_path, ["a.png", "b.png"])
    (tmp_path / "t.csv").write_text("path,label\na.png,red\xa0wine\nb.png,red wine\n", encoding="utf-8")
    assert read(tmp_path / "t.csv")[0].classes == ["red wine"]


def test_chosen_columns_splits_and_groups(tmp_path):
    write_tree(tmp_path, ["a.png", "b.png"])
    (tmp_path / "t.csv").write_text("Foto,Art,Split,Group\na.png,x,Train,7\nb.png,y,validation,\n")
    data, _ = read(tmp_path / "t.csv", path_column="foto", label_column="art")
    assert [data.labels.tolist(), data.splits.tolist(), data.groups.tolist()] == [
        ["x", "y"],
        ["train", "val"],
        ["7", ""],
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Foto,Art\na.png,x\n", "`path_column`"),
        ("", "no header"),
        ("path,label\n", "no rows"),
        ("path,label,class\na.png,x,y\n", "`label_column`"),
        ("path,label\na.png,x\na.png,y\n", "line 3"),
        ("path,label\na.png,red, ripe\n", "more cells"),
        ("path,label\n,x\n", "no path"),
        ("path,label,split\na.png,x,fold1\n", "fold1"),
        ("path,label\nnowhere.png,x\n", "nowhere.png"),
        ("a.png 0 1 0\nb.png 1 0 0\n", "line 1 is not an image and one label"),
        ("a.png,x\nb,y\n", "line 2 is not an image and one label"),
        ("path,x,y\na.png,1,1\nb.png,0,1\n", r"a\.png \(x and y\).*skip_bad=True"),
        ("path,x,y\na.png,1,0\nb.png,0,2\n", "line 3 has '2' under y"),
        ("file,kind,is_old,is_dark\na.png,x,1,1\nb.png,y,0,1\n", "`label_column`"),
        ('path,label\na.png,"x\nb.png,y\n', "quote"),
    ],
)
def test_ambiguous_tables_name_the_cause(tmp_path, text, cause):
    write_tree(tmp_path, ["a.png", "b.png"])
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "t.csv")


def labels_by_name(data):
    return {path.rsplit("/")[-1]: label for path, label in zip(data.paths, data.labels, strict=True)}


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("gbk", ["螺栓", "螺母"]),
        ("shift_jis", ["ボルト", "ナット"]),
        ("euc_kr", ["볼트", "너트"]),
        ("cp1251", ["болт", "гайка"]),
        ("cp1253", ["βίδα", "παξιμάδι"]),
        ("cp1250", ["śruba", "podkładka"]),
        ("cp1250", ["matice", "těsnění"]),
        ("cp1250", ["śruba", "nakrętka"]),
        ("cp1250", ["čep", "ořech"]),
        ("cp1250", ["kočka", "pes"]),
        ("cp1250", ["răsad", "pom"]),
        ("cp1251", ["А", "Б"]),  # noqa: RUF001
        ("cp1254", ["somun", "kaşık"]),  # noqa: RUF001
        ("mac_roman", ["vis", "écrou"]),
        ("mac_roman", ["Maus", "Löwe"]),
    ],
)
def test_another_code_page_is_asked_for(tmp_path, encoding, labels):
    write_tree(tmp_path, ["a.png", "b.png"])
    (tmp_path / "t.csv").write_bytes(f"path,label\na.png,{labels[0]}\nb.png,{labels[1]}\n".encode(encoding))
    for data in (tmp_path, tmp_path / "t.csv"):
        with pytest.raises(InputError, match=r"line [23].*encoding="):
            read(data)
        assert read(data, encoding=encoding)[0].labels.tolist() == labels
    for wrong, cause in (("utf-8", "is not text in utf-8"), ("klingon", "is unknown"), ("zip", "is unknown")):
        with pytest.raises(InputError, match=cause):
            read(tmp_path, encoding=wrong)


def test_a_table_in_another_code_page_does_not_yield_to_the_folders(tmp_path):
    write_tree(tmp_path, ["north/a.png", "south/b.png"])
    (tmp_path / "notes.txt").write_bytes("север и юг".encode("cp1251"))
    assert read(tmp_path)[0].classes == ["north", "south"]
    (tmp_path / "t.csv").write_bytes("path,label\na.png,болт\nb.png,гайка\n".encode("cp1251"))
    with pytest.raises(InputError, match="encoding="):
        read(tmp_path)


def test_a_western_excel_table_is_read_with_a_warning(tmp_path):
    write_tree(tmp_path, ["a.png", "b.png"])
    (tmp_path / "t.csv").write_bytes("path;label;note\na.png;Größe;25 °C\nb.png;écrou;Peña\n".encode("cp1252"))
    for encoding in (None, "cp1252"):
        data, warnings = read(tmp_path, encoding=encoding)
        assert (data.labels.tolist(), "`encoding`" in warnings) == (["Größe", "écrou"], not encoding)


WORDS = ["niño", "äöüß", "größe", "œuf", "25 °C", "it\u2019s", "ÄÖÜ", "€5", "螺栓", "болт", "แมว", "😀"]


@settings(max_examples=200)
@given(
    st.lists(st.sampled_from(WORDS), min_size=1, max_size=20),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]),
)
def test_the_usual_encodings_need_no_flag(tmp_path, labels, encoding):
    text = "path,label\n" + "".join(f"{number}.png,{label}\n" for number, label in enumerate(labels))
    content = text.encode(encoding, "ignore")
    (tmp_path / "t.csv").write_bytes(content)
    assert read_text(tmp_path / "t.csv") == content.decode(encoding)


def test_a_byte_order_mark_outranks_the_option(tmp_path):
    (tmp_path / "t.csv").write_text("болт", encoding="utf-8-sig")
    assert read_text(tmp_path / "t.csv", "cp1251") == "болт"


@pytest.mark.parametrize(
    ("first", "second", "classes"),
    [
        (["1", "2"], ["1.0", "3.0"], ["1", "2", "3"]),
        (["007", "7"], ["7.0", "1.50"], ["007", "1.50", "7"]),
        (["1.0", "1.5"], ["2.0", "1.0"], ["1.0", "1.5", "2.0"]),
    ],
)
def test_a_whole_number_is_one_class_however_pandas_wrote_it(tmp_path, first, second, classes):
    write_tree(tmp_path, [f"{name}.png" for name in "abcd"])
    (tmp_path / "1.csv").write_text(f",path,label\n0,a.png,{first[0]}\n1,b.png,{first[1]}\n")
    (tmp_path / "2.csv").write_text(f",path,label\n0,c.png,{second[0]}\n1,d.png,{second[1]}\n")
    assert read([tmp_path / "1.csv", tmp_path / "2.csv"])[0].classes == read(tmp_path)[0].classes == classes


def test_rows_with_several_ones_can_be_left_out(tmp_path):
    write_tree(tmp_path, ["a.png", "b.png"])
    (tmp_path / "t.csv").write_text("path,x,y\na.png,1,1\nb.png,0,1\n")
    data, warnings = read(tmp_path / "t.csv", skip_bad=True)
    assert labels_by_name(data) == {"b.png": "y"}
    assert "a.png (x and y)" in warnings


def test_a_list_may_start_with_the_part(tmp_path):
    write_tree(tmp_path, ["a.png", "b.png", "c.png"])
    (tmp_path / "t.csv").write_text(
        "TRAINING,gs://bucket/a.png,photo\ntest,gs://bucket/b.png,name\nUNASSIGNED,c.png,x\n"
    )
    data, _ = read(tmp_path / "t.csv")
    assert (data.labels.tolist(), data.splits.tolist()) == (["photo", "name", "x"], ["train", "test", ""])


def test_images_names_a_folder_elsewhere(tmp_path):
    write_tree(tmp_path, ["disk/scans/a.png", "disk/scans/b.png"])
    (tmp_path / "meta").mkdir()
    (tmp_path / "meta" / "t.csv").write_text("id,label\na,x\nb,y\n")
    with pytest.raises(InputError, match="`images`"):
        read(tmp_path / "meta" / "t.csv")
    for data, reading in ((tmp_path / "meta" / "t.csv", {"images": tmp_path / "disk"}), (tmp_path, {})):
        assert labels_by_name(read(data, **reading)[0]) == {"a.png": "x", "b.png": "y"}


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("1.png,x\n", r"could be any of .*cat/1\.png, .*dog/1\.png.*`images`"),
        ("/data/upload/1/00000000-2.png,x\n/data/upload/1/11111111-2.png,y\n", "would all be"),
    ],
)
def test_a_name_that_is_not_unique_is_not_guessed(tmp_path, rows, cause):
    write_tree(tmp_path, ["cat/1.png", "dog/1.png", "dog/2.png"])
    (tmp_path / "t.csv").write_text("path,label\n" + rows)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "t.csv")


@pytest.mark.parametrize("start", ["", "/home/me/"])
def test_a_missing_image_never_takes_a_namesake(tmp_path, start):
    write_tree(tmp_path, ["cat/1.png", "dog/2.png"])
    (tmp_path / "t.csv").write_text(f"path,label\n{start}cat/1.png,x\n{start}cat/2.png,x\n")
    assert {path.split("/", path.count("/") - 1)[-1] for path in read(tmp_path / "t.csv")[0].paths} == {
        "cat/1.png",
        "cat/2.png",
    }


def write_workbook(path, sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_with_a_sheet_for_each_part(tmp_path):
    write_tree(tmp_path, ["1.png", "2.png", "3.png"])
    sheets = {
        "Read me": [["Checked in May"]],
        "Train": [["My labels"], [], [None, "Image", "Class"], [None, 1, 7], [None, "2.png", "007"]],
        "Test": [["image", "class"], [3, 7.0]],
    }
    data, _ = read(write_workbook(tmp_path / "t.xlsx", sheets))
    assert (data.labels.tolist(), data.splits.tolist()) == (["7", "007", "7"], ["train", "train", "test"])
    assert read(tmp_path)[0].fingerprint == data.fingerprint


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods", "json", "jsonl"])
@pytest.mark.parametrize("content", [b"", b"{junk" * 9, b"PK\x03\x04junk", b"[" * 100_000])
def test_damaged_label_files(tmp_path, suffix, content):
    (tmp_path / f"bad.{suffix}").write_bytes(content)
    with pytest.raises(InputError, match="bad"):
        read(tmp_path / f"bad.{suffix}")


def test_a_label_file_over_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "t.csv").open("wb") as file:
        file.truncate(10**9 + 1)  # sparse
    with pytest.raises(InputError, match="the limit for a label file is 1 GB"):
        read(tmp_path / "t.csv")


NAMES = st.text("ab7 é,;\"'=+-@.", min_size=1, max_size=8).map(str.strip).filter(lambda name: name.strip("-."))


@given(
    st.lists(NAMES.filter(lambda name: name[0] != "'"), min_size=1, max_size=6),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([1, -1]),
    st.booleans(),
)
def test_any_dialect_gives_back_the_labels(tmp_path, labels, delimiter, encoding, newline, order, has_title):
    text = io.StringIO()
    rows = [["Image", "Label"], *([f"{number}, {label}.png", label] for number, label in enumerate(labels))]
    csv.writer(text, delimiter=delimiter, lineterminator=newline).writerows(
        [["Survey; 1, 2"]] * has_title + [row[::order] for row in rows]
    )
    (tmp_path / "t.csv").write_bytes(text.getvalue().encode(encoding))
    assert [[entry.path, entry.label] for entry in read_entries(tmp_path / "t.csv", ReadOptions())] == rows[1:]


@given(st.lists(NAMES, min_size=1, max_size=6, unique=True))
def test_what_we_write_is_no_formula_and_reads_back(tmp_path, names):
    with writing_csv(tmp_path / "t.csv", ["path", "label"]) as write:
        for name in names:
            write([name, name])
    assert not any(
        cell[0] in "=+-@" for row in csv.reader(io.StringIO((tmp_path / "t.csv").read_text())) for cell in row
    )
    assert [(entry.path, entry.label) for entry in read_entries(tmp_path / "t.csv", ReadOptions())] == list(
        zip(names, names, strict=True)
    )


WORD = st.text("abé7_-", min_size=1, max_size=6).filter(lambda word: word.strip("7-"))
PHRASE = st.lists(WORD, min_size=1, max_size=3).map(" ".join)


def pairs_in(table):
    return [(entry.path, entry.label) for entry in read_entries(table, ReadOptions())]


@given(st.lists(st.tuples(PHRASE, PHRASE), min_size=1, max_size=6), st.sampled_from([" ", "  ", "\t", ",", "; "]))
def test_any_list_gives_back_the_labels(tmp_path, rows, separator):
    pairs = [(f"{stem}{number}-{number}.JPG", label) for number, (stem, label) in enumerate(rows)]
    (tmp_path / "t.txt").write_text("".join(f"{path}{separator}{label}\n" for path, label in pairs), encoding="utf-8")
    assert pairs_in(tmp_path / "t.txt") == pairs


@given(st.lists(PHRASE, min_size=2, max_size=5, unique=True), st.data(), st.sampled_from([int, float, bool]))
def test_any_one_hot_table_gives_back_the_labels(tmp_path, classes, data, spelling):
    labels = [classes[0], *data.draw(st.lists(st.sampled_from([*classes, ""]), max_size=6))]
    rows = [[f"{row}.png", *(spelling(name == label) for name in classes)] for row, label in enumerate(labels)]
    with (tmp_path / "t.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["image", *classes], *rows])
    assert pairs_in(tmp_path / "t.csv") == [(f"{row}.png", label) for row, label in enumerate(labels)]


@given(st.lists(PHRASE | st.integers(-99, 10**9), min_size=1, max_size=6), st.integers(0, 5), st.integers(0, 3))
def test_any_sheet_gives_back_the_labels(tmp_path, labels, top, left):
    rows = [["file", "label"], *([f"{row}.png", label] for row, label in enumerate(labels))]
    write_workbook(tmp_path / "t.xlsx", {"Sheet": [[]] * top + [[None] * left + row for row in rows]})
    assert pairs_in(tmp_path / "t.xlsx") == [(path, str(label)) for path, label in rows[1:]]
