"""Listed and saved episodes, centring, and ranges of ways and shots. The references read only the saved file."""

import json
import shutil
from collections import Counter

import numpy as np
import pytest
from samples import clusters, write_classes
from scipy.spatial.distance import cdist
from scipy.stats import binomtest
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize
from sklearn.utils.class_weight import compute_sample_weight

import shotgap
from shotgap import InputError

FEATURES, LABELS = clusters([20] * 8, noise=1.5)  # rows 0 to 19 are of one class, 20 to 39 of the next
FEATURES = (FEATURES + 2) * np.random.default_rng(1).uniform(0.5, 2, (160, 1)).astype(np.float32)  # so scaling matters
DATA = FEATURES, LABELS
EPISODE = {"support": [0, 20], "query": [1, 21]}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "episodes.json"


def written(file, content):
    file.write_text(json.dumps(content))
    return file


def episodes_in(file):
    return json.loads(file.read_text())["episodes"]


def class_means(features, labels):
    return np.array([features[labels == name].mean(axis=0) for name in np.unique(labels)])


def nearest_mean(metric):
    return lambda shots, labels, queries: cdist(queries, class_means(shots, labels), metric).argmin(axis=1)


def ridge(shots, labels, queries):
    one_hot, weights = labels[:, None] == np.unique(labels), compute_sample_weight("balanced", labels)
    return Ridge(alpha=1, fit_intercept=False).fit(shots, one_hot, weights).predict(queries).argmax(axis=1)


REFERENCES = {"pn": nearest_mean("cosine"), "euclidean": nearest_mean("euclidean"), "rr": ridge}


def accuracy(episode, learner, centre=None):
    """Of one episode, over its classes. `centre` gives the mean to subtract, from the shots and their labels."""
    support, query, features = episode["support"], episode["query"], FEATURES.astype(np.float64)
    if centre is not None:
        features = normalize(features - centre(features[support], LABELS[support]))
    elif learner != "euclidean":
        features = normalize(features)
    said = np.unique(LABELS[support])[REFERENCES[learner](features[support], LABELS[support], features[query])]
    return np.mean([(said[LABELS[query] == name] == name).mean() for name in np.unique(LABELS[query])])


def assert_equals_references(result, episodes, centre=None):
    assert [score.learner for score in result.results] == list(REFERENCES)
    for score in result.results:
        expected = [accuracy(episode, score.learner, centre) for episode in episodes]
        assert result.per_episode[score.learner, score.shot] == pytest.approx(expected, abs=1e-6)
        assert score.accuracy.mean == pytest.approx(np.mean(expected), abs=1e-6)


@pytest.mark.parametrize(
    "options", [{"way": 3, "shot": 2}, {"way": "2-6", "shot": "1-5"}, {"way": 4, "shot": "1-3", "dirichlet": 1.0}]
)
def test_each_drawn_episode_equals_a_plain_loop(file, options):
    result = shotgap.evaluate(DATA, learner=list(REFERENCES), episodes=25, save_episodes=file, **options)
    episodes = episodes_in(file)
    assert_equals_references(result, episodes)
    for episode in episodes:
        assert episode["classes"] == list(dict.fromkeys(LABELS[episode["support"]]))
        assert episode["results"][0]["accuracy"] == pytest.approx(accuracy(episode, "pn"), abs=1e-6)


def test_ragged_episodes_in_any_order_equal_a_plain_loop(file):
    rng, episodes = np.random.default_rng(0), []
    for _ in range(20):
        rows = rng.permutation(np.flatnonzero(np.isin(LABELS, rng.choice(np.unique(LABELS), 4, replace=False))))
        support = rows[: rng.integers(6, 15)]
        query = rows[20:30][np.isin(LABELS[rows[20:30]], LABELS[support])]
        episodes.append({"support": support.tolist(), "query": query.tolist(), "note": "ignored"})
    result = shotgap.evaluate(DATA, learner=list(REFERENCES), episodes_from=written(file, episodes))
    assert_equals_references(result, episodes)


def test_centring_subtracts_the_mean_of_the_base_classes_alone(file):
    data = {"features": FEATURES, "labels": LABELS, "split": np.repeat(["train", "val", "test"], [60, 20, 80])}
    options = {"learner": list(REFERENCES), "centre": True}
    result = shotgap.evaluate(data, way=3, shot=3, episodes=25, save_episodes=file, **options)
    assert result.settings.centre == "base classes"
    assert_equals_references(result, episodes_in(file), lambda *_: FEATURES[:60].mean(axis=0))
    assert shotgap.evaluate(data, episodes_from=file, **options).results == result.results


def test_without_base_classes_each_episode_is_centred_on_its_shots(file):
    options = {"way": "3-4", "shot": "1-4", "episodes": 25, "save_episodes": file}
    result = shotgap.evaluate(DATA, learner=list(REFERENCES), centre=True, **options)
    assert result.settings.centre == "shots"
    assert "centred on the shots" in str(result)
    assert_equals_references(result, episodes_in(file), lambda *shots: class_means(*shots).mean(axis=0))


@pytest.mark.slow
def test_a_runs_training_classes_are_the_base_and_may_not_be_listed(run, photos, file):
    embedded = shotgap.embed(photos, encoder=run.path)
    features, labels = embedded.features.astype(np.float64), np.asarray(embedded.labels)
    base = run.encoder.history.classes_in("train")
    centred = normalize(features - features[np.isin(labels, base)].mean(axis=0))
    first, second = (np.flatnonzero(labels == name) for name in np.setdiff1d(labels, base)[:2])
    said = cdist(centred[[*first[1:], *second[1:]]], centred[[first[0], second[0]]]).argmin(axis=1)

    def names(*rows):
        return [f"{labels[row]}/{row % 12:03}.png" for row in rows]

    written(file, [{"support": names(first[0], second[0]), "query": names(*first[1:], *second[1:])}])
    result = shotgap.evaluate(photos, encoder=run.path, learner="euclidean", centre=True, episodes_from=file)
    assert result.settings.centre == "base classes"
    assert result.results[0].accuracy.mean == pytest.approx((said == np.repeat([0, 1], 11)).mean())

    written(file, [{"support": [f"{base[0]}/000.png", *names(first[0])], "query": names(first[1])}])
    with pytest.raises(InputError, match=f"1 image that the encoder learned from: .*{base[0]}"):
        shotgap.evaluate(photos, encoder=run.path, episodes_from=file)
    insisted = shotgap.evaluate(photos, encoder=run.path, episodes_from=file, include_learned=True)
    assert insisted.settings.includes_learned


@pytest.mark.parametrize(
    ("sizes", "drawing", "scoring"),
    [
        ([20] * 8, {"way": 3, "episodes": 45, "seed": 7}, {"learner": "pn,lr,euclidean"}),
        ([20] * 4, {"query": 12}, {"learner": "rr"}),
        ([2, 3, 9, 30], {"shot": 1}, {}),
        ([20] * 4, {"way": "2-4", "shot": "1-3"}, {"centre": True}),
        ([20] * 8, {"way": 3, "dirichlet": 2.0, "distractors": 0.4}, {"transductive": True}),
        ([24] * 3, {"shot": 2}, {"groups": np.arange(72) // 2}),
    ],
    ids=["classes", "images", "tiny classes", "ranges", "distractors", "groups"],
)
def test_saved_episodes_replay_to_the_same_figures(file, tmp_path, sizes, drawing, scoring):
    data, drawing = clusters(sizes, noise=2), {"episodes": 20} | drawing
    drawn = shotgap.evaluate(data, save_episodes=file, **drawing, **scoring)
    replayed = shotgap.evaluate(data, episodes_from=file, save_episodes=tmp_path / "again.json", **scoring)
    for one, other in zip(drawn.results, replayed.results, strict=True):
        assert (one.learner, one.way, one.shot, one.episodes) == (other.learner, other.way, other.shot, other.episodes)
        assert vars(other.accuracy) == pytest.approx(vars(one.accuracy), abs=1e-6)
    assert (replayed.data, replayed.warnings) == (drawn.data, [])
    assert (tmp_path / "again.json").read_text() == file.read_text()


def test_a_file_follows_its_images_to_another_folder_and_into_a_feature_file(cli, file, tmp_path):
    photos, options = write_classes(tmp_path / "photos", 4, 6, noise=200), ["--way", "2", "--shot", "1-3"]
    drawn = cli(
        "evaluate", photos, "--encoder", "pixels", *options, "--episodes", 20, "--save-episodes", file, "--json"
    )
    assert drawn.json["settings"]["shot_range"] == [1, 3]
    moved = shutil.move(photos, tmp_path / "moved")
    assert all((moved / name).exists() for name in episodes_in(file)[0]["support"])
    shotgap.embed(moved, encoder="pixels", out=tmp_path / "features.npz")
    for data in ([moved, "--encoder", "pixels"], [tmp_path / "features.npz"]):
        assert cli("evaluate", *data, "--episodes-from", file, "--json").json["results"] == drawn.json["results"]


def test_fewer_shots_or_episodes_of_a_saved_file_keep_their_accuracies(file):
    drawn = shotgap.evaluate(DATA, way=3, shot=[1, 4], episodes=40, save_episodes=file).per_episode
    assert shotgap.evaluate(DATA, episodes_from=file, shot=1).per_episode["pn", 1] == pytest.approx(drawn["pn", 1])
    document = json.loads(file.read_text())
    written(file, document | {"episodes": document["episodes"][5:18]})
    assert shotgap.evaluate(DATA, episodes_from=file).per_episode["pn", 4] == pytest.approx(drawn["pn", 4][5:18])


def test_ways_and_shots_are_uniform_over_their_ranges(file):
    result = shotgap.evaluate(DATA, way="2-4", shot="1-4", query=1, episodes=1200, save_episodes=file)
    sizes = [Counter(LABELS[episode["support"]]) for episode in episodes_in(file)]
    ways, shots = Counter(map(len, sizes)), Counter(shot for own in sizes for shot in own.values())
    assert {way: times / 1200 for way, times in ways.items()} == pytest.approx(
        dict.fromkeys([2, 3, 4], 1 / 3), abs=0.05
    )
    shares = {shot: times / shots.total() for shot, times in shots.items()}
    assert shares == pytest.approx(dict.fromkeys([1, 2, 3, 4], 1 / 4), abs=0.03)
    assert sum(len(set(own.values())) > 1 for own in sizes) > 900  # each class draws its own
    assert "2 to 4-way" in str(result)


def test_shots_that_never_change_get_wilsons_interval_however_often_they_are_listed(file):
    episode = {"support": [0, 20], "query": [*range(1, 20), *range(21, 40)]}
    expected = binomtest(round(38 * accuracy(episode, "pn")), 38).proportion_ci(method="wilson")
    for times in (1, 5):
        estimate = shotgap.evaluate(DATA, episodes_from=written(file, [episode] * times)).results[0].accuracy
        assert estimate.interval == "queries"
        assert (estimate.low, estimate.high) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("first", "interval"), [([0, 20, 40], "classes"), ([0, 1, 2], "images")])
def test_an_interval_is_over_classes_only_if_each_can_be_left_out(file, first, interval):
    pairs = zip(first, [60, 80, 100], strict=True)
    episodes = [{"support": [one, other], "query": [one + 5, other + 5]} for one, other in pairs]
    assert shotgap.evaluate(DATA, episodes_from=written(file, episodes)).results[0].accuracy.interval == interval


def test_a_query_in_a_shots_group_is_warned_of(file):
    result = shotgap.evaluate(DATA, groups=np.arange(160) // 2, episodes_from=written(file, [EPISODE]))
    assert "a query is in one group with a shot" in result.warnings[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([], "at `episodes`: List should have at least 1"),
        (EPISODE, "at `episodes`: Field required"),
        ([[0, 20]], "at `episodes.0`: Input should be an object"),
        ([EPISODE, {"support": [0, 20]}], "at `episodes.1.query`"),
        ([EPISODE | {"support": [[0], [20]]}], "at `episodes.0.support.0`"),
        ({"format": 2, "episodes": [EPISODE]}, "format 2.*Upgrade"),
        ({"shots": [2], "episodes": [EPISODE]}, "c0000 has 1 shot, and 2 are asked for"),
        ([EPISODE | {"query": [1, 160, -1]}], "2 images that the data lacks.*160.*-1"),
        ([EPISODE, EPISODE | {"query": [20]}], "episode 1 .* 20 is both a shot and a query"),
        ([EPISODE | {"unlabeled": [1]}], "1 is both a query and unlabelled"),
        ([EPISODE | {"query": [1, 1]}], "1 is a query twice"),
        ([{"support": [0, 1], "query": [2]}], "fewer than two classes"),
        ([{"support": [], "query": []}], "fewer than two classes"),
        ([EPISODE | {"query": [40]}], "c0002, which has no shot"),
        ([EPISODE | {"query": []}], "has no query"),
    ],
)
def test_a_bad_file_is_refused_with_its_fault(file, content, message):
    with pytest.raises(InputError, match=message):
        shotgap.evaluate(DATA, episodes_from=written(file, content))


def test_a_file_that_is_missing_or_no_json_is_refused(file):
    with pytest.raises(InputError, match="does not exist"):
        shotgap.evaluate(DATA, episodes_from=file)
    file.write_bytes(b"episode,support\n\xff")
    with pytest.raises(InputError, match="cannot be read as JSON"):
        shotgap.evaluate(DATA, episodes_from=file)


def test_a_name_must_fit_one_image(file):
    paths = [f"/data/{label}/{row % 20}.png" for row, label in enumerate(LABELS)]
    data = {"features": FEATURES, "labels": LABELS, "paths": paths}
    spelled = {"support": ["./c0000/0.png", "data/c0001/0.png"], "query": ["c0000\\1.png", "/data/c0001/1.png"]}
    result = shotgap.evaluate(data, episodes_from=written(file, [spelled]))
    assert result.results[0].accuracy.mean == accuracy(EPISODE, "pn")
    with pytest.raises(InputError, match=r"names 2.png, which could be c0000/2.png, c0001/2.png"):
        shotgap.evaluate(data, episodes_from=written(file, [spelled | {"query": ["2.png"]}]))
    with pytest.raises(InputError, match="several rows are called"):
        shotgap.evaluate(data | {"paths": LABELS}, save_episodes=file, overwrite=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"episodes_from": "episodes.json", "way": 2, "episodes": 9}, "Leave out `way` and `episodes`"),
        ({"episodes_from": "episodes.json", "shot": "1-2"}, "none are drawn"),
        ({"episodes_from": "episodes.json", "save_episodes": "episodes.json"}, "which is being read"),
        ({"episodes_from": "episodes.json", "model": "model"}, "scores a saved model as it is"),
        ({"save_episodes": "episodes.csv"}, "must end in .json"),
        ({"way": "5-3"}, "is no range"),
        ({"way": "1-3"}, "out of range"),
        ({"way": "2-9"}, "above the 8 classes"),
        ({"shot": "0-3"}, "out of range"),
        ({"shot": "1-30"}, "too few images"),
        ({"shot": "1 to 3"}, "is no number or range"),
    ],
)
def test_options_that_cannot_be_met_are_refused(file, monkeypatch, options, message):
    monkeypatch.chdir(written(file, [EPISODE]).parent)
    with pytest.raises(InputError, match=message):
        shotgap.evaluate(DATA, **options)


@pytest.mark.parametrize("options", [{"way": "2-3"}, {"shot": "1-3"}, {"learner": "euclidean"}])
def test_diagnose_points_to_evaluate(options):
    with pytest.raises(InputError, match=r"(?i)only .*evaluate"):
        shotgap.diagnose(DATA, **options)
