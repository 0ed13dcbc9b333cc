"""The ONNX file: what it holds, who can run it, and what int8 costs."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import families
import make_stored
import numpy as np
import onnx
import onnxruntime
import pytest
import timm
import tiny_models
import torch
from disk import left_by_kills, overwrite
from places import STORED
from samples import clusters, picture, write_classes

import shotgap
from shotgap import InputError
from shotgap._utils.storage.atomic import remove_drafts
from shotgap.inference.exemplar_photos import ExemplarPhotos
from shotgap.model import export, quantization_cost
from shotgap.model.quantization_cost import EvaluationSet

pytestmark = pytest.mark.slow

NEW = [picture(kind, 70, noise=noise) for kind in range(6) for noise in (20, 120)]  # two kinds are of no class


@pytest.fixture(scope="module")
def made(tmp_path_factory, _own_cache):
    """A blend of two encoders, one of them with read-outs, and its file."""
    folder = tmp_path_factory.mktemp("onnx")
    write_classes(folder / "photos", 4, 8, noise=100)
    write_classes(folder / "new", 6, 3, first=50, noise=100)
    (folder / "new" / "broken.png").write_text("x")
    tiny_models.save_family("dinov2", folder / "source")
    shotgap.fit(folder / "photos", encoder=[folder / "source", "pixels"], effort="quick", out=folder / "model")
    shotgap.export(folder / "model", out=folder / "model.onnx")
    return folder


def assert_same_predictions(file, model, inputs, **options):
    ours, expected = (shotgap.predict(one, inputs, top=2, **options).predictions for one in (file, model))
    for row, other in zip(ours, expected, strict=True):
        assert (row.path, row.label, row.unfamiliar, row.error) == (
            other.path,
            other.label,
            other.unfamiliar,
            other.error,
        )
        assert [row.confidence, row.distance] == pytest.approx([other.confidence, other.distance], abs=2e-3)
    return ours


@pytest.mark.parametrize("options", [{}, {"false_alarms": 0.4, "reject_unfamiliar": True}])
def test_the_file_predicts_as_its_model_does(made, options):
    rows = assert_same_predictions(made / "model.onnx", made / "model", made / "new", **options)
    assert {row.label for row in rows} > {None} and any(row.unfamiliar for row in rows) >= bool(options)


def test_the_file_is_scored_and_pictured_as_its_model_is(made, tmp_path):
    data, pages = [made / "photos", shutil.copytree(made / "new", tmp_path / "new")], []
    (tmp_path / "new" / "broken.png").rename(tmp_path / "new" / "kind00" / "broken.png")
    results = [
        shotgap.evaluate(data, model=made / name, skip_bad=True, report=tmp_path / f"{name}.html")
        for name in ("model", "model.onnx")
    ]
    assert results[1].data.images == 18  # without the photos that it learned from
    assert (results[0].classes, results[0].unfamiliar) == (results[1].classes, results[1].unfamiliar)
    for name in ("model", "model.onnx"):
        pages.append([line for line in (tmp_path / f"{name}.html").read_text().splitlines() if "known-" in line])
    assert pages[0] == pages[1] != []


WITHOUT_TORCH = """
import json, sys
import numpy as np
import shotgap
from shotgap.cli import main

model = shotgap.load("model.onnx")
labels = model.predict(np.zeros((2, 16, 16, 3), np.uint8)) + model.predict("new/kind01")
str(shotgap.predict(model, "new.csv"))
sys.argv = ["shotgap", "predict", "model.onnx", "new", *sys.argv[1:]]
try:
    main()
except SystemExit as end:
    print(json.dumps([end.code, len(labels), sorted({name.partition(".")[0] for name in sys.modules})]))
"""


def test_running_the_file_imports_no_large_library(made, tmp_path):
    (made / "new.csv").write_text("path\nnew/kind00/050.png\nnew/kind01/050.png\n")
    flags = ["--out", tmp_path / "out.csv", "--report", tmp_path / "out.html", "--sort-into", tmp_path / "sorted"]
    ran = subprocess.run([sys.executable, "-c", WITHOUT_TORCH, *flags], cwd=made, capture_output=True, text=True)
    assert "Copied 18 photos" in ran.stdout, ran.stderr
    status, labels, imported = json.loads(ran.stdout.splitlines()[-1])
    assert (status, labels, "onnxruntime" in imported) == (0, 5, True)
    assert not {"torch", "transformers", "scipy", "sklearn", "matplotlib", "pandas", "onnx"} & set(imported)


def test_a_program_written_for_the_first_release_still_runs_the_file(made):
    session = onnxruntime.InferenceSession(made / "model.onnx")
    metadata = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    sizes = {"pixels": metadata["resize"]["size"], "pixels_2": metadata["resize_2"]["size"]}
    (probabilities,) = session.run(None, {name: np.zeros((1, one, one, 3), np.uint8) for name, one in sizes.items()})
    assert probabilities.shape == (1, len(metadata["classes"]))
    assert os.fsencode(made / "photos") not in (made / "model.onnx").read_bytes()


def test_other_programs_can_have_the_flag_and_features_are_checked(tmp_path):
    features, labels = clusters([30] * 4, noise=0.3)
    model = shotgap.fit(features[:90:2], labels[:90:2]).model
    file = shotgap.export(model, out=tmp_path / "model.onnx", all_outputs=True).path
    (flags,) = onnxruntime.InferenceSession(file).run(["unfamiliar"], {"features": features})
    assert flags.tolist() == [row.unfamiliar for row in assert_same_predictions(file, model, features)]
    assert flags[90:].all() and flags[:90].mean() < 0.1
    with pytest.raises(InputError, match=r"have 8 features, and .* expects 16"):
        shotgap.predict(file, features[:, :8])
    with pytest.raises(InputError, match="no network to make smaller"):
        shotgap.export(model, out=file, int8=True)


def test_a_file_of_the_first_release_works_without_the_flag(cli, tmp_path):
    folder, images = STORED / "format-1", [picture(kind, 99, noise=0) for kind in range(3)]
    result = shotgap.predict(folder / "model.onnx", images, report=tmp_path / "out.html", sort_into=tmp_path / "out")
    expected = json.loads((folder / "expected.json").read_text())["model"]
    assert [[row.label, pytest.approx(row.confidence, abs=1e-3)] for row in result.predictions] == [
        row[:2] for row in expected
    ]
    assert {row.unfamiliar for row in result.predictions} == {None}
    assert "first release" in result.warnings[0]
    assert cli("predict", folder / "model.onnx", tmp_path / "out").out.splitlines()[1].endswith(",")
    assert "no `unfamiliar` flag" in cli("predict", folder / "model.onnx", tmp_path / "out", "--reject-unfamiliar").err


def test_what_a_file_cannot_do_or_is_not_is_named(made, tmp_path):
    file, foreign = made / "model.onnx", onnx.load(made / "model.onnx")
    del foreign.metadata_props[:]
    onnx.save(foreign, tmp_path / "foreign.onnx")
    (tmp_path / "cut.onnx").write_bytes(file.read_bytes()[:5000])
    (tmp_path / "empty.onnx").touch()
    for model, options, cause in [
        (tmp_path / "foreign.onnx", {}, "does not name its classes"),
        (tmp_path / "cut.onnx", {}, "cannot be run"),
        (tmp_path / "empty.onnx", {}, "cannot be run"),
        (tmp_path / "absent.onnx", {}, "does not exist"),
        (file, {"transductive": True}, "Give the MODEL folder"),
        (file, {"device": "cuda"}, "runs on the CPU"),
    ]:
        with pytest.raises(InputError, match=cause):
            shotgap.predict(model, NEW, **options)
    with pytest.raises(InputError, match="takes images, and these are features"):
        shotgap.predict(file, shotgap.embed(NEW, encoder="pixels"))
    with pytest.raises(InputError, match="can only predict"):
        shotgap.fit(file, made / "photos")
    assert shotgap.predict(file, made / "new" / "broken.png").unreadable == 1


@pytest.mark.parametrize(
    ("key", "value"),
    [("resize", {"size": 20}), ("resize", {"size": 16, "interpolation": "x"}), ("learned", "abc"), (None, None)],
)
def test_a_damaged_file_is_named(made, tmp_path, key, value):
    graph = onnx.load(made / "model.onnx")
    if key is None:  # erased flash memory
        largest = max(graph.graph.initializer, key=lambda tensor: len(tensor.raw_data))
        largest.raw_data = b"\xff" * 512 + largest.raw_data[512:]
    else:
        next(entry for entry in graph.metadata_props if entry.key == key).value = json.dumps(value)
    assert graph.metadata_props.pop().key == "checksum"  # which earlier releases did not write
    onnx.save(graph, tmp_path / "model.onnx")
    with pytest.raises(InputError, match=r"is damaged|does not fit its metadata"):
        shotgap.predict(tmp_path / "model.onnx", NEW)


def test_the_checksum_shows_damage_and_lets_other_tools_add_metadata(made, tmp_path):
    content, file = (made / "model.onnx").read_bytes(), tmp_path / "model.onnx"
    graph = onnx.load(made / "model.onnx")
    weights = max((tensor.raw_data for tensor in graph.graph.initializer), key=len)
    for old, new in [(weights[:4096], bytes(4096)), (b'["kind00"', b'["kind07"'), (b'["kind00"', b'["kind\xff\xff"')]:
        file.write_bytes(content.replace(old, new))
        with pytest.raises(InputError, match="is damaged"):
            shotgap.load(file)
    graph.metadata_props.add(key="author", value="not JSON")
    onnx.save(graph, file)
    assert_same_predictions(file, made / "model.onnx", NEW)


def test_weights_that_pass_the_limit_lie_beside_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(export, "_MOST_BYTES_IN_ONE_FILE", 1000)
    model = shotgap.fit(write_classes(tmp_path / "photos", 4, 4), encoder="pixels", effort="quick").model
    names, results = ["big.onnx", "big.onnx.data"], []
    (tmp_path / "out").mkdir()
    for name in names:
        (tmp_path / "out" / name).write_text("old")

    def write():
        results.append(shotgap.export(model, out=tmp_path / "out" / "big.onnx", overwrite=True))

    for killed in left_by_kills(tmp_path / "out", write):
        remove_drafts(killed, older_than_seconds=0)
        are_old = {file.name: file.read_bytes() == b"old" for file in killed.iterdir()}
        assert are_old.keys() <= set(names) and len(set(are_old.values())) == 1
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == names
    assert "big.onnx.data" in str(results[0])
    moved = shutil.move(tmp_path / "out", tmp_path / "moved") / "big.onnx"
    assert_same_predictions(moved, model, NEW)
    assert {(one.name, one.thumbnail) for one in shotgap.load(moved).exemplars} == {("", "")}
    overwrite(moved.with_name("big.onnx.data"), 1000, bytes(64))
    with pytest.raises(InputError, match=r"or big\.onnx\.data is damaged"):
        shotgap.load(moved)
    moved.with_name("big.onnx.data").unlink()
    with pytest.raises(InputError, match="keeps its weights in a second file"):
        shotgap.load(moved)


@pytest.mark.parametrize("kind", ["MatMulInteger", "QuantizeLinear"])
def test_int8_says_what_it_costs_on_new_photos(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(quantization_cost.QuantizationCost, "is_acceptable", True)
    torch.manual_seed(0)
    layers = [torch.nn.Flatten(), torch.nn.Linear(768, 256)] if kind == "MatMulInteger" else [torch.nn.Conv2d(3, 32, 5)]
    photos, new = (write_classes(tmp_path / str(first), 4, 10, first=first, noise=300) for first in (0, 50))
    model = shotgap.fit(photos, encoder=torch.nn.Sequential(*layers, torch.nn.ReLU()), effort="quick").model
    result = shotgap.export(model, out=tmp_path / "small.onnx", int8=True, data=new)
    assert kind in {node.op_type for node in onnx.load(result.path).graph.node}

    before, after = (shotgap.evaluate(new, model=one).results[0].accuracy.mean for one in (model, result.path))
    assert (result.int8.images, result.int8.accuracy_change.mean) == (40, pytest.approx(after - before))
    together = shotgap.load(result.path).predict_proba(new)
    assert 0 < result.largest_difference == pytest.approx(np.abs(together - model.predict_proba(new)).max(), abs=1e-3)
    assert shotgap.load(result.path).predict_proba(new / "kind00" / "050.png")[0].tolist() == together[0].tolist()
    assert "On 40 labelled photos, int8 changes" in str(result)

    session, pixels = onnxruntime.InferenceSession(result.path), np.stack(NEW)
    alone = np.concatenate([session.run(None, {"pixels": one[None]})[0] for one in pixels])
    if kind == "MatMulInteger":
        with pytest.raises(Exception, match="invalid dimensions"):
            session.run(None, {"pixels": pixels})
    else:
        np.testing.assert_allclose(session.run(None, {"pixels": pixels})[0], alone, atol=1e-5)


class WideRanged(torch.nn.Module):
    """One channel is so loud that eight bits of arithmetic round the others away, as in MobileNet."""

    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Conv2d(3, 16, 4, stride=4), torch.nn.Conv2d(16, 64, 4)
        self.first.bias.data[0], self.second.weight.data[:, 0] = 1e4, 0

    def forward(self, images):
        return self.second(self.first(images))


def test_int8_keeps_the_accuracy_or_writes_nothing(tmp_path, monkeypatch):
    torch.manual_seed(0)
    photos, new = (write_classes(tmp_path / str(first), 4, 10, first=first) for first in (0, 50))
    model = shotgap.fit(photos, encoder=WideRanged(), effort="quick").model
    result = shotgap.export(model, out=tmp_path / "small.onnx", int8=True)
    assert result.int8.weights_only and "Only the weights are int8" in str(result)
    assert shotgap.evaluate(new, model=result.path).results[0].accuracy.mean == 1
    stored = onnx.load(result.path).graph.initializer
    assert {one.data_type for one in stored if tuple(one.dims) == (64, 16, 4, 4)} == {onnx.TensorProto.INT8}

    monkeypatch.setattr(quantization_cost, "_MOST_LOSS", -1)
    with pytest.raises(InputError, match="nothing was written"):
        shotgap.export(model, out=tmp_path / "refused" / "small.onnx", int8=True)
    assert not any((tmp_path / "refused").iterdir())


def test_the_models_own_photos_are_scored_as_they_were_held_out(made):
    fitted = shotgap.fit(made / "photos", encoder="pixels", effort="quick")
    evaluation_set, exact = (
        EvaluationSet.of(fitted.model, None, ExemplarPhotos(fitted.model)),
        shotgap.load(made / "model.onnx"),
    )

    class Ruined:
        """It always says the first class."""

        description = exact.description

        def run(self, feed):
            given = exact.run(feed)
            return given | {"logits": given["logits"] + [1e6, 0, 0, 0]}

    assert evaluation_set.compare(exact, exact)[0].accuracy_change.mean == 0
    assert evaluation_set.compare(exact, Ruined())[0].accuracy_change.mean == pytest.approx(0.25 - fitted.accuracy.mean)


def test_int8_takes_the_photos_or_else_thumbnails_or_else_asks(tmp_path):
    photos = write_classes(tmp_path / "photos", 3, 4, first=300)
    model = shotgap.fit(photos, encoder="pixels", effort="quick").model
    pictured = shotgap.fit(photos, encoder="pixels", effort="quick", thumbnails=True).model
    assert EvaluationSet.of(model, None, ExemplarPhotos(model)).kind == "photos"
    shutil.rmtree(photos)
    evaluation_set = EvaluationSet.of(pictured, None, ExemplarPhotos(pictured))
    assert (evaluation_set.kind, np.isnan(evaluation_set.held_out_logits).any()) == ("thumbnails", False)
    for one in (model, STORED / "format-1" / "model"):
        with pytest.raises(InputError, match="Give labelled photos as `data`"):
            shotgap.export(one, out=tmp_path / "model.onnx", int8=True)
    for data, cause in [(clusters([3, 3]), "holds features"), (([b"x"], ["kind00"]), "None of the photos can be")]:
        with pytest.raises(InputError, match=cause):
            shotgap.export(model, out=tmp_path / "model.onnx", int8=True, data=data)


def save_timm(name, folder):
    timm.models._hub.save_for_hf(timm.create_model(name), folder, safe_serialization=True)


def save_stored(name, folder):
    make_stored.save_source(name)
    Path(name).rename(folder)


SOURCES = {
    **dict.fromkeys(families.FAMILIES, families.save),
    **dict.fromkeys(("resnet", "clip"), tiny_models.save_family),
    **dict.fromkeys(make_stored.FAMILIES, save_stored),
    **dict.fromkeys(("test_vit3", "test_resnet", "test_convnext", "test_efficientnet"), save_timm),
}
# Each takes seconds. The two that once failed always run.
FAMILIES = list(SOURCES) if os.environ.get("SHOTGAP_TEST_EVERY_EXPORT") else ["swin", "beit"]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_is_exported(tmp_path, monkeypatch, family):
    monkeypatch.chdir(tmp_path)
    SOURCES[family](family, tmp_path / "source")
    model = shotgap.fit(make_stored.LABELLED, encoder=tmp_path / "source", effort="quick", learner="pn").model
    assert_same_predictions(model.export("model.onnx"), model, NEW)


@pytest.mark.parametrize("others", [[], ["pixels"]], ids=["one encoder", "two"])
def test_a_model_that_needs_only_its_last_layer_is_exported(tmp_path, others):
    tiny_models.save_family("dinov2", tmp_path / "source")
    model = shotgap.fit(write_classes(tmp_path / "photos", 3, 5), encoder=[tmp_path / "source", *others]).model
    model = replace(model, heads=model.heads[-1:])
    assert model.encoder.pooled_names
    assert_same_predictions(model.export(tmp_path / "model.onnx"), model, [picture(kind, 70) for kind in range(5)])
