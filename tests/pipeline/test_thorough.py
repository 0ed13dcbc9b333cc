"""What `--effort thorough` adds: a second encoder and the class names."""

import logging
import shutil
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch
from make_stored import LABELLED, NEW
from samples import clusters, dataset_of, read
from sklearn.preprocessing import normalize

import shotgap
from shotgap import InputError
from shotgap._utils.messages import collected_warnings
from shotgap._utils.options.images import ImageOptions
from shotgap.data.descriptions import read_descriptions
from shotgap.encoders import choose
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.feature_set import OUTPUT_KEY, FeatureSet
from shotgap.encoders.text import text_vectors
from shotgap.pipeline import cost, zero_shot
from shotgap.pipeline.cross_validation import CrossValidation
from shotgap.pipeline.search_space import SearchSpace


def test_names_score_an_image_as_the_model_itself_does(tiny_defaults):
    model, tokenizer, processor = tiny_defaults
    tokens = tokenizer(["a photo of red apple.", "a photo of pear."], padding="max_length", max_length=8)
    with torch.no_grad():
        own = model(torch.tensor(tokens.input_ids), processor(NEW, return_tensors="pt").pixel_values)
    encoder = choose.choose_encoder("siglip", read(LABELLED)[0], ImageOptions())
    likeness = (
        normalize(shotgap.embed(NEW, encoder="siglip").features)
        @ text_vectors(encoder, [["red apple"], ["pear"]]).numpy().T
    )
    np.testing.assert_allclose(likeness, own.image_embeds @ own.text_embeds.T, atol=1e-4)


def accuracy_with(shot, seed, vectors_of, monkeypatch):
    """Of eight classes, where `vectors_of` makes the text vectors from the true class means."""
    features, _ = clusters([110] * 8, width=32, noise=2.0, seed=seed)
    rows, targets = torch.tensor(normalize(features)), np.arange(880) // 110
    known, data = np.arange(880) % 110 < shot, dataset_of([shot] * 8)
    labelled, space = FeatureSet({OUTPUT_KEY: rows[known]}), SearchSpace([Encoder("", None)], learner="pn")
    if vectors_of is not None:
        monkeypatch.setattr(zero_shot, "reads_text", lambda _: True)
        monkeypatch.setattr(zero_shot, "text_vectors", lambda *_: vectors_of(rows.view(8, 110, -1).mean(dim=1)))
        space = replace(space, uses_names=True)
    cv = CrossValidation(data, labelled, space, 0, zero_shot=zero_shot.useful_zero_shot(data, labelled, space))
    return np.mean(cv.refit().logits(FeatureSet({OUTPUT_KEY: rows[~known]})).argmax(dim=1).numpy() == targets[~known])


@pytest.mark.parametrize(("shot", "least_gain"), [(1, 0.15), (3, 0.04)])
def test_good_names_help_and_useless_ones_cost_nothing(shot, least_gain, monkeypatch):
    generator = torch.Generator().manual_seed(0)
    kinds = (None, lambda means: means, lambda means: torch.randn(means.shape, generator=generator))
    without, good, useless = (
        np.mean([accuracy_with(shot, seed, kind, monkeypatch) for seed in range(12)]) for kind in kinds
    )
    assert good > without + least_gain
    assert useless > without - 0.005


@pytest.mark.parametrize(
    "text",
    [
        'class,description\n0,a fist\n1,"one finger, raised"\n1,pointing\n',
        "\ufeff0;a fist\r\n1;one finger, raised\r\n\r\n1;pointing\r\n",
        "label\tname\n0\ta fist\n1\tone finger, raised\n1\tpointing\n2\t\n",
        "0, a fist\n1, one finger, raised\n1, pointing",
    ],
)
def test_a_table_of_descriptions_as_people_save_it(tmp_path, text):
    (tmp_path / "names.csv").write_text(text, encoding="utf-8", newline="")
    expected = {"0": ["a fist"], "1": ["one finger, raised", "pointing"]}
    assert read_descriptions(tmp_path / "names.csv", ["0", "1", "2"]) == expected
    assert read_descriptions({0: "a fist", 1: ["one finger, raised", "pointing"]}, ["0", "1", "2"]) == expected


def test_descriptions_that_cannot_be_used_say_why(tiny_defaults):
    for cause, keywords in (
        ("describes none of the classes", {"names": {"pear": "a pear"}}),
        ("no such file", {"names": "absent.csv"}),
        ("an encoder that reads text", {"names": {"kind00": "a pear"}}),
    ):
        with pytest.raises(InputError, match=cause):
            shotgap.fit(*LABELLED, **keywords)
    with collected_warnings() as warnings:
        read_descriptions({"a": "an apple", "p": "a pear"}, ["a", "b"])
    assert warnings == ["`names` describes classes that the data lacks: p."]


@pytest.mark.slow
def test_a_thorough_model_is_one_offline_folder(tiny_defaults, monkeypatch, cli):
    monkeypatch.setattr("shotgap.pipeline.ensemble._unless_it_wins", lambda _, losses: losses)
    monkeypatch.setattr(zero_shot, "LEAST_EVIDENCE", -np.inf)
    fitted = shotgap.fit(*LABELLED, effort="thorough", names={"kind00": "red apple", "kind01": "pear"}, out="model")
    assert fitted.encoder == "dinov2 + siglip"
    assert [step.name for step in fitted.steps[-2:]] == ["further encoders", "zero-shot from class names"]

    for source in ("dinov2", "siglip"):
        shutil.rmtree(source)
    model = shotgap.load("model")
    assert model.predict(NEW) == model.classes
    assert [row.label for row in shotgap.predict(model, NEW, transductive=True).predictions] == model.classes
    assert shotgap.evaluate((NEW, model.classes), model=model).results[0].accuracy.mean == 1
    assert len(shotgap.suggest(NEW, count=2, model=model).paths) == 2
    inputs = {
        name: np.stack([image.resize((8, 8), rule) for image in NEW]) for name, rule in (("pixels", 2), ("pixels_2", 3))
    }
    exported = onnxruntime.InferenceSession(model.export("model.onnx")).run(None, inputs)[0]
    np.testing.assert_allclose(exported, model.predict_proba(NEW), atol=1e-3)


def test_a_long_run_is_announced_first(tiny_defaults, monkeypatch, caplog):
    def stop(*_):
        raise KeyboardInterrupt

    caplog.set_level(logging.INFO, "shotgap")
    monkeypatch.setattr(cost, "_seconds_per_image", lambda *_: 2.0)
    monkeypatch.setattr("shotgap.pipeline.fit.extract_features", stop)
    with pytest.raises(KeyboardInterrupt):
        shotgap.fit(*LABELLED)
    assert "about 5 minutes" in caplog.text  # 30 images and four augmented copies of each
