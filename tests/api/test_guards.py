"""Ways in which combining inputs and outputs could lose data, misread it, or inflate a score."""

import shutil

import numpy as np
import pytest
from samples import QUICK, clusters, read, with_nuisance, write_classes, write_tree

import shotgap
from shotgap import InputError

FEATURES, LABELS = clusters([12] * 8)


def test_a_row_number_in_two_feature_files_is_refused(tmp_path):
    np.savez(tmp_path / "labelled.npz", features=FEATURES, labels=LABELS)
    np.savez(tmp_path / "pool.npz", features=-FEATURES)
    (tmp_path / "t.csv").write_text("path,label\n0,new\n")
    with pytest.raises(InputError, match="several feature files"):
        read([tmp_path / name for name in ("labelled.npz", "pool.npz", "t.csv")])
    assert "changes the label of 1 row" in read([tmp_path / "labelled.npz", tmp_path / "t.csv"])[1]


def test_outputs_never_replace_the_users_own_files(tmp_path):
    fitted, own = shotgap.fit((FEATURES, LABELS)), tmp_path / "labels.csv"
    own.write_text("path,label\n0,cat\n")
    for write in (
        lambda: shotgap.predict(fitted, FEATURES, out=own),
        lambda: shotgap.diagnose((FEATURES, LABELS), report=own),
    ):
        with pytest.raises(InputError):
            write()
    assert own.read_text() == "path,label\n0,cat\n"
    assert [shotgap.predict(fitted, FEATURES[:rows], out=tmp_path / "new.csv").images for rows in (1, 2)] == [1, 2]


def test_train_and_test_folders_beside_a_table_are_not_classes(tmp_path):
    write_tree(tmp_path, ["train/1.png", "train/2.png", "test/3.png"])
    (tmp_path / "labels.csv").write_text("path,label\ntrain/1.png,cat\ntrain/2.png,dog\n")
    assert read(tmp_path)[0].classes == ["cat", "dog"]


def test_a_file_given_twice_counts_once(tmp_path):
    write_classes(tmp_path / "photos", ["a", "b"], 2)
    (tmp_path / "t.csv").write_text("path,label\nphotos/a/000.png,a\n")
    assert len(read([tmp_path / "photos", tmp_path / "t.csv"])[0]) == 4
    (tmp_path / "t.csv").write_text("path,label\nphotos/a/000.png,b\n")
    (tmp_path / "rival.csv").write_text("path,label\nphotos/a/000.png,a\n")
    with pytest.raises(InputError, match="both a and b"):
        read([tmp_path / "rival.csv", tmp_path / "t.csv"])


@pytest.mark.parametrize("classes", [6, 20])
def test_a_second_run_never_validates_on_what_the_first_learned(tmp_path, classes):
    data = with_nuisance(classes, 15)
    first = shotgap.train(data, out=tmp_path / "first", config=QUICK)
    shotgap.embed(data, encoder=first, out=tmp_path / "adapted.npz")
    second = shotgap.train(tmp_path / "adapted.npz", out=tmp_path / "second", config=QUICK, seed=1)
    for part in ("val", "test"):
        earlier = shotgap.embed(data, encoder=first, split=part).paths
        assert shotgap.embed(tmp_path / "adapted.npz", encoder=second, split=part).paths.tolist() == earlier.tolist()


def test_what_a_split_leaks_or_leaves_out_is_warned_of():
    split = np.repeat(["train", "test", ""], [48, 36, 12])
    warnings = read({"features": FEATURES, "labels": LABELS, "split": split, "groups": np.arange(96) % 3})[1]
    assert "12 images in no part" in warnings
    assert "3 groups in more than one part" in warnings


def test_one_embedded_part_measures_as_it_does_in_the_whole(tmp_path):
    whole = {"features": FEATURES, "labels": LABELS, "split": np.repeat(["train", "test"], [24, 72])}
    shotgap.embed(whole, split="test", out=tmp_path / "test.npz")
    assert shotgap.evaluate(tmp_path / "test.npz", episodes=20).results == shotgap.evaluate(whole, episodes=20).results
    assert shotgap.fit(tmp_path / "test.npz").data.images == 72


def test_min_images_counts_what_is_left_after_the_split():
    split = np.where((np.arange(96) % 12 < 6) & ((np.arange(96) > 11) | (np.arange(96) < 2)), "test", "train")
    data = {"features": FEATURES, "labels": LABELS, "split": split}
    assert shotgap.evaluate(data, split="test", shot=3, min_images=4, episodes=10).data.classes == 7


def test_suggest_offers_only_the_blank_rows_of_a_partly_labelled_file(tmp_path):
    np.savez(tmp_path / "part.npz", features=FEATURES, labels=np.where(np.arange(96) < 90, LABELS, ""))
    for exclude in (None, tmp_path / "part.npz"):
        assert sorted(shotgap.suggest(tmp_path / "part.npz", count=9, exclude=exclude).paths) == [
            str(row) for row in range(90, 96)
        ]


def test_suggest_ignores_labels_where_every_row_has_one():
    assert shotgap.suggest((FEATURES, LABELS), count=8).paths == shotgap.suggest(FEATURES, count=8).paths


def test_other_mistakes_are_named(tmp_path):
    photos = write_classes(tmp_path / "photos", 2, 10)
    (tmp_path / "t.csv").write_text("filename,species\nphotos/kind00/000.png,a\n")
    archive = shutil.make_archive(tmp_path / "packed", "zip", photos)
    run = shotgap.train(photos, encoder="pixels", image_size=2, out=tmp_path / "run", config=QUICK)
    for cause, call in (
        ("`label_column`", lambda: shotgap.embed(tmp_path / "t.csv", encoder="pixels", label_column="specie")),
        ("`label_column`", lambda: shotgap.suggest(photos, count=1, random=True, exclude=tmp_path / "t.csv")),
        ("Unpack it", lambda: shotgap.suggest(archive, count=1, random=True, out=tmp_path / "out.csv")),
        ("image size", lambda: shotgap.evaluate(photos, encoder=run, image_size=3)),
        ("digests", lambda: read({"features": FEATURES, "labels": LABELS, "digests": LABELS})),
        ("dirichlet=inf", lambda: shotgap.evaluate((FEATURES, LABELS), dirichlet=np.inf)),
        ("one argument", lambda: shotgap.evaluate((FEATURES, LABELS), learner=lambda features, labels: None)),
    ):
        with pytest.raises(InputError, match=cause):
            call()
    assert "random weights" in shotgap.evaluate(photos, encoder="convnet64", episodes=10).warnings[0]


@pytest.mark.parametrize(("classes", "size", "untouched"), [(20, 12, 60), (4, 40, 32)], ids=["classes", "images"])
def test_what_chose_the_checkpoint_is_left_out_or_marked(tmp_path, classes, size, untouched):
    data = with_nuisance(classes, size)
    run = shotgap.train(data, out=tmp_path / "run", config=QUICK)
    shotgap.embed(data, encoder=run, out=tmp_path / "features.npz")
    for source, encoder in ((data, run), (tmp_path / "features.npz", None)):
        plain, asked = (shotgap.evaluate(source, encoder=encoder, split=split, episodes=10) for split in (None, "val"))
        assert (plain.data.images, plain.settings.includes_validation, plain.warnings) == (untouched, False, [])
        assert asked.settings.includes_validation
        assert "CHOSE THE ENCODER'S CHECKPOINT" in " ".join(str(asked).split())
        assert shotgap.fit(source, encoder=encoder, learner="pn").scored_images == untouched

    model = shotgap.fit(data[0] + 0.01, data[1], encoder=run).model
    assert shotgap.evaluate(data, model=model).data.images == untouched
    assert shotgap.evaluate(data, model=model, split="val").includes_validation


def test_validation_classes_are_scored_and_marked_where_the_task_needs_them():
    data = with_nuisance(20, 12)
    result = shotgap.evaluate(data, encoder=shotgap.train(data, config=QUICK), way=8, episodes=10)
    assert (result.data.classes, result.settings.includes_validation) == (8, True)


def test_validation_classes_alone_or_in_other_files_are_still_noticed():
    features, labels = with_nuisance(20, 12)
    run = shotgap.train((features, labels), config=QUICK)
    rows = np.isin(labels, run.encoder.history.class_split["val"])
    assert shotgap.evaluate((features[rows], labels[rows]), encoder=run, episodes=10).settings.includes_validation
    (warning,) = shotgap.evaluate((features[rows] + 0.01, labels[rows]), encoder=run, episodes=10).warnings
    assert "checkpoint chosen on classes of the same name" in warning
