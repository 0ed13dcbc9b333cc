"""What runs with none of the libraries of the `export` extra. `.ci/check-install` tries a real such install."""

import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, strategies as st
from places import STORED
from samples import write_classes
from scipy import sparse, stats
from sklearn import metrics

import shotgap
from shotgap.data.dataset import Dataset
from shotgap.data.near_duplicates.groups import _components
from shotgap.inference.normal_class import t_quantile
from shotgap.metrics.multi_label import _rates, best_f1

PLAIN = """
import sys
sys.modules.update(dict.fromkeys("torch torchvision scipy sklearn pyarrow matplotlib onnx psutil transformers".split()))
from shotgap.cli import main
main()
"""


def plain(*words):
    return subprocess.run([sys.executable, "-c", PLAIN, *map(str, words)], capture_output=True, text=True, check=False)


@pytest.mark.slow
@pytest.mark.parametrize("multi_label", [False, True])
def test_an_onnx_file_is_scored_as_in_the_full_install(tmp_path, multi_label):
    photos = sorted(write_classes(tmp_path / "photos", 3, 12, noise=250).rglob("*.png"))
    for name, own in (("old", photos[::2]), ("new", photos[1::2] + photos[:1])):
        (tmp_path / f"{name}.csv").write_text("path,label\n" + "".join(f"{one},{one.parent.name}\n" for one in own))
    fitted = shotgap.fit(tmp_path / "old.csv", encoder="pixels", effort="quick", multi_label=multi_label)
    file = fitted.model.export(tmp_path / "model.onnx")
    done = plain("evaluate", tmp_path / "new.csv", "--model", file, "--json", "--report", tmp_path / "gallery.html")
    assert done.returncode == 0, done.stderr
    scored, expected = json.loads(done.stdout), shotgap.evaluate(tmp_path / "new.csv", model=file).to_dict()
    assert scored["data"]["images"] == 18
    assert scored | {"report": None, "labelled_in_report": 0} == expected


@pytest.mark.slow
def test_what_needs_more_names_the_line_that_installs_it(tmp_path):
    (tmp_path / "table.parquet").write_bytes(b"PAR1")
    stored = STORED / "format-3"
    for words in (
        ["fit", tmp_path, "--out", tmp_path / "model"],
        ["evaluate", tmp_path],
        ["predict", stored / "model", tmp_path],
        ["predict", stored / "model.onnx", tmp_path / "table.parquet"],
    ):
        done = plain(*words)
        assert done.returncode == 2 and done.stderr.endswith("run: pip install '.[export]'\n"), done.stderr
    assert plain("cache").returncode == 0


@pytest.mark.parametrize("freedom", [3, 4, 12, 41, 900])
def test_the_t_quantile_is_scipys(freedom):
    for share in (0.3, 0.9, 0.975, 0.999):
        assert t_quantile(share, freedom) == pytest.approx(stats.t.ppf(share, freedom), rel=1e-5)


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 6)), max_size=20), st.integers(0, 7))
def test_the_rates_of_a_label_are_scikit_learns(rows, threshold):
    truth, scores = map(np.array, zip((True, 3), *rows, strict=True))
    at = metrics.precision_recall_fscore_support(truth, scores >= threshold, average="binary", zero_division=0)
    assert _rates(truth, scores, threshold) == pytest.approx((metrics.average_precision_score(truth, scores), *at[:3]))
    assert best_f1(truth, scores) == pytest.approx(max(metrics.f1_score(truth, scores >= one) for one in range(7)))


@given(st.lists(st.tuples(st.integers(0, 19), st.integers(0, 19)), max_size=25))
def test_the_components_are_scipys(ties):
    pairs = np.array(ties, dtype=np.int64).reshape(-1, 2)
    graph = sparse.coo_array((np.ones(len(pairs)), pairs.T), shape=(20, 20))
    expected = sparse.csgraph.connected_components(graph, directed=False)[1]
    np.testing.assert_array_equal(_components(Dataset.of(np.eye(20), "features"), pairs), expected)
