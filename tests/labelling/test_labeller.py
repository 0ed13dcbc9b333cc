"""The logic of labelling, with no server and no browser."""

import os
import shutil
import sys
from itertools import islice
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from edited_photos import EDITS, write_photos
from hypothesis import given, strategies as st
from labelling_jobs import PARTS, Tab, answer_batch, give, kind_of, labeller_in, part_of, table_rows, write_pool
from PIL import Image
from samples import read, write_classes, write_image
from scipy.stats import binomtest

import shotgap
from shotgap import InputError
from shotgap._utils.messages import collected_warnings
from shotgap.labelling import features, photos
from shotgap.labelling.book import SKIPPED, Change
from shotgap.labelling.table import LabelTable

NONE = "(none of these)"


@pytest.fixture
def job(tmp_path):
    write_pool(tmp_path / "pool")
    return tmp_path


def ids_by_name(labeller):
    return {file.name: photo for photo, file in enumerate(labeller.photos.files)}


@pytest.mark.slow
def test_a_job_from_nothing_to_a_model_that_is_right_on_new_photos(job):
    before = {file: file.read_bytes() for file in (job / "pool").iterdir()}
    labeller = labeller_in(job)
    assert (labeller.standing().accuracy, labeller.checks()) == (None, None)
    with pytest.raises(InputError, match="two classes"):
        labeller.finish(False)
    assert {tuple(pick.guesses) for pick in answer_batch(labeller)} == {()}
    second = answer_batch(labeller)
    assert [pick.guesses[0] for pick in second] == [part_of(labeller.photos.files[pick.photo]) for pick in second]

    labeller.finish(False)
    new = write_classes(job / "new", PARTS, 3)
    assert shotgap.evaluate(new, model=job / "model").results[0].accuracy.mean == 1
    with pytest.raises(InputError, match="holds a model"):
        labeller.finish(False)
    data, _ = read(job / "labels.csv")
    assert data.labels.tolist() == [part_of(path) for path in data.paths] and len(data) == 24
    assert {file: file.read_bytes() for file in (job / "pool").iterdir()} == before


def test_every_photo_is_offered_once_and_then_it_says_stop(job):
    shutil.copy(job / "pool" / "100-0.png", job / "pool" / "copy-0.png")
    labeller = labeller_in(job)
    offered = [pick.photo for picks in iter(lambda: answer_batch(labeller), []) for pick in picks]
    assert sorted(offered) == list(range(60))
    assert not labeller.standing().should_stop and labeller.dismiss_causes() == ["shortcut"]
    assert labeller.standing().should_stop


@pytest.mark.slow
@given(st.lists(st.tuples(st.sampled_from("lrau"), st.integers(0, 5), st.sampled_from(["a", "=b", "c, d", NONE]))))
def test_the_table_and_undo_agree_with_a_plain_dictionary(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("steps")
    write_pool(folder / "pool", 1, 6)
    labeller, history = labeller_in(folder, embed=False), [{}]
    for name in ("a", "=b", "c, d"):
        labeller.edit("add_class", name)
    for action, photo, name in steps:
        now, classes = history[-1], labeller.classes()
        if action in "la" and (name in classes or name == NONE):
            label = name if action == "l" else SKIPPED
            labeller.edit("assign", [Change(photo, label, now.get(photo, ""))])
            history.append(now | {photo: label})
        elif action == "r" and now.get(photo) in classes and name not in (NONE, now[photo]):
            labeller.edit("rename", now[photo], name)
            history.append({one: name if label == now[photo] else label for one, label in now.items()})
        elif action == "u" and len(history) > 1:
            labeller.undo()
            history.pop()
    for one in (labeller, labeller_in(folder, embed=False)):
        assert {photo: own.label for photo, own in one.describe(range(6)).items() if own.label} == history[-1]


def test_the_table_corrects_a_folder_for_every_command(job):
    brought = write_classes(job / "photos", PARTS, 4)
    extra = write_classes(job / "more", ["pin"], 3, first=30) / "pin"
    write_image(brought / "bolt" / "stray.png", 1, 77)
    write_image(brought / "bolt" / "cat.png", 9, 78)
    labeller = labeller_in(job, [brought, extra])
    ids = ids_by_name(labeller)
    give(labeller, {ids["stray.png"]: "nut", ids["cat.png"]: NONE, ids["030.png"]: "bolt", ids["100-2.png"]: "washer"})
    labeller.edit("rename", "washer", "ring")
    with pytest.raises(InputError, match="came with a label"):
        give(labeller, {ids["cat.png"]: SKIPPED})

    expected = {"bolt": 5, "nut": 5, "pin": 2, "ring": 5}
    assert labeller.classes() == expected
    for order in ([brought, extra, job / "labels.csv"], [job / "labels.csv", extra, brought]):
        data, warnings = read(order)
        assert dict(zip(data.classes, np.bincount(data.targets), strict=True)) == expected
        assert "corrects the label of 7 images" in warnings


def test_it_corrects_another_table_and_keeps_its_groups(job):
    rows = "".join(f"pool/{number}-{kind}.png,{PARTS[kind]},{number}\n" for number in (100, 101) for kind in (0, 1))
    (job / "first.csv").write_text("path,label,group\n" + rows)
    labeller = labeller_in(job, job / "first.csv")
    assert len(labeller.photos.data) == 60
    labeller.edit("rename", "nut", "hex")
    data, _ = read([job / "first.csv", job / "labels.csv"])
    assert sorted(zip(data.labels, data.groups, strict=True)) == [
        (a, b) for a in ("bolt", "hex") for b in ("100", "101")
    ]


def test_a_label_that_cannot_be_written_does_not_count(job, monkeypatch):
    labeller = labeller_in(job, embed=False)
    give(labeller, {0: "bolt"})
    with monkeypatch.context() as patched:
        patched.setattr(os, "fsync", lambda _: (_ for _ in ()).throw(OSError(5, "Input/output error")))
        with pytest.raises(OSError, match="Input/output"):
            give(labeller, {1: "bolt"})
    assert (labeller.status().labelled, len(table_rows(job / "labels.csv"))) == (1, 1)
    assert labeller.undo() == [0]


def test_a_stale_tab_overwrites_nothing(job):
    labeller = labeller_in(job, embed=False)
    give(labeller, {0: "bolt", 1: "nut"})
    labeller.edit("assign", [Change(0, "nut", ""), Change(2, "nut", "")])
    assert list(table_rows(job / "labels.csv").values()) == ["bolt", "nut", "nut"]
    labeller.edit("rename", "nut", "hex")
    with pytest.raises(InputError, match="no class nut"):
        labeller.edit("assign", [Change(3, "nut", "")])


def test_what_a_spreadsheet_saved_meanwhile_is_kept(job):
    labeller = labeller_in(job, embed=False)
    give(labeller, {0: "bolt"})
    text = "Path;Label\r\npool\\100-0.png;écrou\r\npool/100-1.png;nut\r\ngone/1.png;nut\r\n"
    (job / "labels.csv").write_text(text, encoding="utf-8-sig", newline="")
    give(labeller, {2: "washer"})
    assert list(table_rows(job / "labels.csv").values()) == ["écrou", "nut", "nut", "washer"]
    assert labeller.classes() == {"bolt": 0, "écrou": 1, "nut": 1, "washer": 1}


def test_an_old_copy_that_a_spreadsheet_saved_is_noticed_and_can_be_undone(job):
    labeller, table = labeller_in(job, embed=False), job / "labels.csv"
    give(labeller, {0: "bolt"})
    old_copy = table.read_text()
    give(labeller, {1: "nut", 2: "nut"})
    table.write_text(old_copy.replace("bolt", "pin") + "pool/119-0.png,pin,\n")
    assert labeller.status().lost == 2
    labeller.undo()
    assert (list(table_rows(table).values()), labeller.status().lost) == (["bolt", "nut", "nut"], 0)
    assert labeller.undo() == [1, 2]


def test_a_table_that_a_spreadsheet_locks_says_what_to_do(job, monkeypatch):
    labeller = labeller_in(job, embed=False)
    monkeypatch.setattr(Path, "replace", Mock(side_effect=PermissionError(13, "Access is denied")))
    with pytest.raises(InputError, match=r"not saved.*labels.csv.*close it"):
        give(labeller, {0: "bolt"})


def test_the_table_is_read_back_whatever_encoding_was_given_for_the_users_own(tmp_path):
    path = tmp_path / "labels.csv"
    path.write_text("path,label\na.png,猫咪\n", encoding="gbk")
    table = LabelTable(path, "gbk")
    table.write(table.rows)
    assert LabelTable(path, "gbk").rows["a.png"].label == "猫咪"
    path.write_text("path,label\na.png,狗\n", encoding="gbk")
    assert table.refresh() and table.rows["a.png"].label == "狗"


@pytest.mark.parametrize(("name", "encoding"), [("болт", "cp1251"), ("čep", "cp1250"), ("écrou", "mac_roman")])
def test_a_table_is_saved_only_if_its_encoding_is_known(job, name, encoding):
    path = job / "labels.csv"
    path.write_text(f"path,label\npool/100-0.png,{name}\n", encoding=encoding)
    with pytest.raises(InputError, match="encoding"):
        LabelTable(path)
    table = LabelTable(path, encoding)
    table.write(table.rows)
    for told in (None, encoding):
        assert LabelTable(path, told).rows["pool/100-0.png"].label == name
        assert read(path, encoding=told)[0].classes == [name]


@pytest.mark.parametrize("text", ["path,label,was\n,,\n", "path,label\npool/100-0.png,\n"])
def test_cleared_cells_and_a_table_from_suggest_skip_no_photo(job, text):
    (job / "labels.csv").write_text(text)
    assert labeller_in(job, embed=False).status().skipped == 0


def test_blank_rows_stay_in_their_places_and_go_on_waiting(job):
    table = job / "labels.csv"
    table.write_text("path,label\npool/101-0.png,\npool/100-0.png,\npool/102-0.png,bolt\npool/103-0.png,\n")
    listed = list(table_rows(table).items())
    labeller = labeller_in(job, embed=False)
    give(labeller, {0: "nut", 1: SKIPPED})
    assert list(table_rows(table).items()) == [
        listed[0],
        ("pool/100-0.png", "nut"),
        *listed[2:],
        ("pool/100-1.png", ""),
    ]
    assert labeller_in(job, embed=False).status().skipped == 1
    assert read(table)[0].classes == ["bolt", "nut"]
    labeller.undo()
    assert list(table_rows(table).items()) == listed


def test_a_table_from_another_pool_is_learned_from_and_keeps_its_rows(job):
    write_classes(job / "old", PARTS, 1)
    (job / "labels.csv").write_text("path,label\n" + "".join(f"old/{one}/000.png,{one}\n" for one in [*PARTS, "gone"]))
    with collected_warnings() as warnings:
        labeller = labeller_in(job)
    assert "1 missing photo" in warnings[0]
    assert all(pick.guesses[0] == part_of(labeller.photos.files[pick.photo]) for pick in answer_batch(labeller))
    assert table_rows(job / "labels.csv")["old/gone/000.png"] == "gone"


@pytest.mark.parametrize(("typed", "name"), [(" a\xa0b ", "a b"), ("e\u0301", "é"), ("1.0", "1"), ("'=x", "'=x")])
def test_a_class_is_named_as_the_table_will_be_read(job, typed, name):
    labeller = labeller_in(job, embed=False)
    assert labeller.edit("add_class", typed)[0] == name
    give(labeller, {0: name})
    assert read(job / "labels.csv")[0].classes == [name]


@pytest.mark.parametrize("typed", ["", "  ", NONE, SKIPPED, "a\nb", "x" * 201, '{"choices": ["a", "b"]}'])
def test_a_name_that_would_not_come_back_is_refused(job, typed):
    with pytest.raises(InputError, match=r"class"):
        labeller_in(job, embed=False).edit("add_class", typed)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such names")
def test_odd_file_names_are_labelled_or_named(tmp_path):
    names = ["e\u0301.png", "a,b;c.png", "=1+1.png", 'q"q.png', "new\nline.png", "back\\slash.png", "\udcff.png"]
    for number, name in enumerate(names):
        write_image(tmp_path / "pool" / name, 0, number)
    with collected_warnings() as warnings:
        labeller = labeller_in(tmp_path, out="pool/labels.csv")
    assert "paths of 3 photos" in warnings[0]
    answer_batch(labeller, lambda _: "a")
    assert (
        len(read(tmp_path / "pool" / "labels.csv")[0])
        == labeller_in(tmp_path, out="pool/labels.csv").status().labelled
        == 4
    )


@pytest.mark.slow
def test_unreadable_photos_are_named_and_never_offered(job, monkeypatch, empty_cache):
    monkeypatch.setattr(features, "_EMBEDDED_AT_ONCE", 1)  # so that a whole chunk is unreadable
    (job / "pool" / "cut-0.png").write_bytes((job / "pool" / "100-0.png").read_bytes()[:60])
    labeller = labeller_in(job)
    status = labeller.status().pool
    assert (status.photos, status.embedded, status.error) == (60, 60, None)
    assert ["cut-0.png" in text for text in status.unreadable] == [True]
    assert sum(map(len, iter(lambda: answer_batch(labeller), []))) == 60
    assert "60 photos drawn at random" in labeller.standing().basis


def test_batches_come_from_the_part_that_is_embedded(job, monkeypatch, empty_cache):
    write_pool(job / "pool", 3, 40)
    labeller, seen, fill = labeller_in(job, embed=False), [], features.PoolFeatures.fill

    def fill_and_look(self, rows):
        fill(self, rows)
        seen.append((labeller.status().pool.embedded, [bool(self.is_ready[pick.photo]) for pick in labeller.batch()]))
        if len(seen) == 4:
            raise RuntimeError("out of memory")

    monkeypatch.setattr(features.PoolFeatures, "fill", fill_and_look)
    labeller.labeller.embed()
    assert seen == [(16, []), (32, []), (48, [True] * 12), (64, [True] * 12)]
    assert labeller.status().pool.error == "out of memory"


def test_a_huge_pool_is_sampled_and_keeps_its_labels(job, monkeypatch):
    give(labeller_in(job, embed=False), dict.fromkeys(range(30), "a"))
    monkeypatch.setattr(photos, "MOST_IN_POOL", 10)
    labeller = labeller_in(job)
    assert labeller.status().labelled == 30
    assert 0 < len(labeller.batch()) == labeller.status().pool.photos - 30 <= 10


@pytest.mark.slow
def test_the_accuracy_rests_on_random_photos_and_not_on_chosen_ones(tmp_path):
    write_pool(tmp_path / "pool", 3, 150)
    labeller = labeller_in(tmp_path)
    drawn = labeller.photos.drawn.tolist()
    give(labeller, {photo: part_of(labeller.photos.files[photo]) for photo in drawn[:40] + drawn[41:100]})
    # The turn of these has not come, and their labels are wrong.
    give(labeller, {photo: PARTS[kind_of(labeller.photos.files[photo]) - 1] for photo in drawn[200:206]})
    standing = labeller.standing()
    assert standing.accuracy.mean == 1
    assert standing.accuracy.low == pytest.approx(binomtest(40, 40).proportion_ci(method="wilson").low, abs=1e-4)
    assert "40 photos drawn at random" in standing.basis and "65 other photos" in standing.basis
    assert [point.labels for point in standing.curve][2:] == [105, 210, 420]

    assert {doubt.photo for doubt in labeller.checks().suspects} == set(drawn[200:206])
    doubt = labeller.checks().suspects[0]
    assert {part_of(labeller.photos.files[one]) for one in (doubt.photo, *doubt.neighbours)} == {doubt.guess}
    give(labeller, {doubt.photo: labeller.describe([doubt.photo])[doubt.photo].label})
    assert len(labeller.checks().suspects) == 5

    assert drawn[40] in [pick.photo for pick in answer_batch(labeller) if pick.is_random]
    assert int(labeller.standing().basis.split()[3]) >= 100  # the chosen ones behind it have joined the sample


def test_a_wrong_label_stays_listed_when_the_evidence_for_any_has_gone(tmp_path, monkeypatch):
    write_pool(tmp_path / "pool", 3, 30)
    labeller = labeller_in(tmp_path)
    drawn, files = labeller.photos.drawn.tolist(), labeller.photos.files
    give(labeller, {photo: part_of(files[photo]) for photo in drawn[3:60]})
    give(labeller, {photo: PARTS[kind_of(files[photo]) - 1] for photo in drawn[:3]})
    assert {doubt.photo for doubt in labeller.checks().suspects} == set(drawn[:3])
    monkeypatch.setattr("shotgap.labelling.review.causes_in", lambda *_: ([], {}))
    give(labeller, {photo: part_of(files[photo]) for photo in drawn[:2]})
    assert [(doubt.photo, doubt.guess) for doubt in labeller.checks().suspects] == [
        (drawn[2], part_of(files[drawn[2]]))
    ]
    assert [cause.title for cause in labeller.status().review.causes] == ["1 label looks wrong."]
    give(labeller, {drawn[2]: part_of(files[drawn[2]])})
    assert not labeller.checks().suspects and not labeller.status().review.causes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("noise", "advice"), [(40, "You can stop"), (400, "Keep labelling: 15 more"), (20_000, "More labels will not help")]
)
def test_the_advice_follows_how_hard_the_photos_are(tmp_path, noise, advice):
    write_pool(tmp_path / "pool", 3, 60, noise=noise)
    labeller = labeller_in(tmp_path)
    for size in (12, 48):
        assert not labeller.standing().should_stop
        give(
            labeller, {photo: part_of(labeller.photos.files[photo]) for photo in labeller.photos.drawn[:size].tolist()}
        )
    labeller.dismiss_causes()
    assert labeller.standing().advice.startswith(advice)
    assert bool(labeller.checks().pairs) == bool(labeller.standing().needs) == (noise > 40)


def test_a_photo_of_a_new_kind_is_unfamiliar_and_is_offered(job):
    for number in range(3):
        write_image(job / "pool" / f"{number}-7.png", 7, number)
    labeller = labeller_in(job, write_classes(job / "photos", PARTS, 6))
    assert [kind_of(labeller.photos.files[one.photo]) for one in islice(labeller.checks().unfamiliar, 3)] == [7] * 3
    assert 7 in [kind_of(labeller.photos.files[pick.photo]) for pick in labeller.batch()]
    assert "the 18 photos that you brought" in labeller.standing().basis


def test_a_picture_is_upright_and_small(tmp_path):
    (tmp_path / "pool").mkdir()
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (800, 400), "red").save(tmp_path / "pool" / "a.jpg", exif=exif)
    (tmp_path / "shown.jpg").write_bytes(labeller_in(tmp_path, embed=False).photos.picture(0, 100))
    with Image.open(tmp_path / "shown.jpg") as shown:
        assert shown.size == (50, 100)


@pytest.mark.slow
def test_copies_in_the_pool_do_not_vouch_for_each_other(tmp_path, caplog):
    photo_of = write_photos(tmp_path / "pool", EDITS[1:3], size=10)  # the labels carry no signal
    labeller = labeller_in(tmp_path)
    named = labeller.describe(range(len(photo_of)))
    give(labeller, {photo: Path(one.name).parent.name for photo, one in named.items()})
    caplog.clear()
    accuracy = labeller.standing().accuracy
    assert not caplog.text
    assert accuracy.low < 1 / 3 < accuracy.high
    assert accuracy.mean == pytest.approx(labeller.finish(False).accuracy.mean, abs=0.1)


def test_a_tab_undoes_its_own_steps_and_spares_what_another_has_changed(job):
    first = labeller_in(job, embed=False)
    second = Tab(first.labeller, "second")
    give(first, {0: "bolt", 1: "bolt"})
    give(second, {1: "nut", 2: "nut"})
    assert first.labeller.undo("") == ([0], "Undid labelling 2 photos, but for 1 photo that changed since.")
    assert list(table_rows(job / "labels.csv").values()) == ["nut", "nut"]
    assert (first.status().last_step, second.status().last_step) == ("adding bolt", "labelling 2 photos")


@pytest.mark.slow
def test_there_is_an_accuracy_by_24_labels(tmp_path):
    write_pool(tmp_path / "pool", 6, 40, noise=300)
    labeller, class_of = labeller_in(tmp_path), lambda path: str(kind_of(path))
    assert "it takes 10 more" in labeller.standing().advice
    answer_batch(labeller, class_of)
    assert "it takes 4 more" in labeller.standing().advice
    answer_batch(labeller, class_of)
    accuracy = labeller.standing().accuracy
    assert labeller.status().labelled == 24 and accuracy.high - accuracy.low > 0.25


@pytest.mark.slow
def test_brought_photos_alone_never_say_stop(job):
    labeller = labeller_in(job, write_classes(job / "photos", PARTS, 16))
    labeller.dismiss_causes()
    standing = labeller.standing()
    assert (standing.accuracy.mean, standing.should_stop) == (1, False)
    assert "30 more random photos" in standing.advice


@pytest.mark.slow
def test_two_names_for_one_kind_can_be_merged(tmp_path):
    write_pool(tmp_path / "pool", 3, 30, noise=100)
    labeller = labeller_in(tmp_path)
    names = {photo: part_of(labeller.photos.files[photo]) for photo in range(80)}
    give(labeller, {photo: "screw" if name == "bolt" and photo % 2 else name for photo, name in names.items()})
    (cause,) = (one for one in labeller.labeller.review().causes if one.kind == "overlap")
    assert (cause.remedy.title, cause.remedy.to_merge) == ("Merge screw into bolt", ["bolt", "screw"])
    assert {names[photo] for photo, _ in cause.pictures} == {"bolt"}
