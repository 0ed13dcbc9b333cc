"""A model from class names, and its way to the photos."""

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image
from samples import picture, write_classes

import shotgap
from shotgap.pipeline import from_names
from shotgap.pipeline.from_names import meaningless

FRUIT = ["apple", "green_pear", "red"]


def photos_of(kinds, numbers):
    pairs = [(kind, number) for kind in kinds for number in numbers]
    return [picture(kind, number, size=8, noise=10) for kind, number in pairs], [FRUIT[kind] for kind, _ in pairs]


def test_it_answers_as_transformers_does_and_says_that_nothing_is_measured(tiny_defaults, cli, tmp_path):
    network, tokenizer, processor = tiny_defaults
    outcome = cli("fit", "--classes", "red, apple,green_pear", "--out", "model")
    assert "accuracy is unmeasured" in outcome.out
    images, model = photos_of(range(3), range(4))[0], shotgap.load("model")
    captions = [f"a photo of {name.replace('_', ' ')}." for name in FRUIT]
    tokens = tokenizer(captions, padding="max_length", max_length=8, return_tensors="pt")["input_ids"]
    with torch.no_grad():
        out = network(input_ids=tokens, **processor(list(map(Image.fromarray, images)), return_tensors="pt"))
    expected = (100 * out.image_embeds @ out.text_embeds.T).softmax(dim=1)
    assert model.classes == FRUIT
    assert model.predict_proba(images) == pytest.approx(expected.numpy(), abs=1e-3)
    assert model.heat_map(images[0]).shape == (8, 8)

    write_classes(tmp_path / "new", FRUIT, 2)
    assert shotgap.evaluate("new", model=model, report="gallery.html").unfamiliar["known_classes"] == 0
    assert len(shotgap.suggest("new", count=2, model=model).paths) == 2


@pytest.mark.slow
def test_its_file_needs_no_text_tower(tiny_defaults, tmp_path):
    model, images = shotgap.fit(classes=FRUIT).model, photos_of(range(3), range(2))[0]
    file = model.export("model.onnx")
    (tmp_path / "siglip").rename(tmp_path / "gone")
    assert shotgap.load(file).predict_proba(images) == pytest.approx(model.predict_proba(images), abs=1e-3)
    assert b"token_embedding" not in file.read_bytes()
    assert shotgap.evaluate((images, np.repeat(FRUIT, 2)), model=file).warnings == []


def test_photos_take_over_class_by_class(tiny_defaults):
    (new, truths), named = photos_of(range(3), range(50, 56)), shotgap.fit(classes=FRUIT, out="named")
    one = shotgap.fit("named", photos_of([2], range(3)), out="one")
    assert one.model.predict_proba(new) == pytest.approx(named.model.predict_proba(new))
    assert one.classes_without_photos == ["apple", "green_pear"]

    two = shotgap.fit("one", photos_of([0], range(3)), out="two")
    probabilities = shotgap.load("two").predict_proba(new)
    assert (two.classes, two.classes_without_photos) == (FRUIT, ["green_pear"])
    assert (probabilities[:, 0] > probabilities[:, 2])[[*range(6), *range(12, 18)]].tolist() == [True] * 6 + [False] * 6

    three = shotgap.fit("two", photos_of([1], range(3)))
    assert (three.classes_without_photos, three.data.images) == ([], 9)
    assert three.model.predict(new) == truths


def test_useless_names_are_refused_alone_and_cost_nothing_beside_photos(tiny_defaults):
    assert meaningless(["0", "class_b", "Type 3", "n01532829", "ox", "猫", "type_a_pipe"], None, None) == [
        "0",
        "class_b",
        "Type 3",
        "n01532829",
    ]
    with pytest.raises(shotgap.InputError, match="0, class_b says nothing of what a photo shows"):
        shotgap.fit(classes="0,class_b")
    assert shotgap.fit(classes="0,1", names={"0": "a red apple", "1": "a pear"}).classes == ["0", "1"]
    images = photos_of(range(2), range(2))[0]
    plain, named = (shotgap.fit(images, list("0011"), classes=classes).model for classes in (None, "0,1"))
    assert named.predict_proba(images).tolist() == plain.predict_proba(images).tolist()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "Give labelled data, or class names"),
        ({"classes": "cat, cat,"}, "two different names"),
        ({"classes": "cat,dog", "encoder": "pixels"}, "an encoder that reads text"),
        ({"classes": "cat,dog", "multi_label": True}, "one label to an image"),
    ],
)
def test_bad_requests_name_their_cause(options, cause):
    with pytest.raises(shotgap.InputError, match=cause):
        shotgap.fit(**options)


@pytest.mark.parametrize("names_are_right", [True, False])
def test_a_class_with_photos_keeps_its_name_unless_that_misleads(tiny_defaults, monkeypatch, names_are_right):
    """The class with no photo has a name that suits the apples nearly as well as their own does."""
    images, labels = photos_of([0, 2], range(3))
    embedded = shotgap.embed(images, encoder=shotgap.fit(classes=FRUIT).model.encoder.name).features
    apple, red = torch.nn.functional.normalize(torch.from_numpy(embedded)).view(2, 3, -1).mean(dim=1)
    towards = torch.nn.functional.normalize(apple - red, dim=0) * (1 if names_are_right else -1)
    apple_name = towards - towards @ (apple + red) / 2 * apple  # so that it parts the two classes
    vectors = dict(zip(FRUIT, torch.stack([apple_name, 0.5 * apple_name, -apple_name]), strict=True))
    monkeypatch.setattr(from_names, "class_vectors", lambda _, names, __: torch.stack([vectors[one] for one in names]))
    probabilities = shotgap.fit(images, labels, classes=FRUIT).model.predict_proba(images)
    assert (probabilities[:, 0] > probabilities[:, 2]).tolist() == [True] * 3 + [False] * 3
    assert (probabilities[:3].argmax(axis=1) == 0).all() or not names_are_right


def test_it_keeps_the_bands_that_it_was_given(tiny_defaults, tmp_path):
    image = picture(0, 0, size=8)
    tifffile.imwrite(tmp_path / "five.tif", image[..., [1, 2, 0, 0, 0]], photometric="minisblack", planarconfig=1)
    model = shotgap.fit(classes=FRUIT, bands="5,1,2").model
    assert model.predict_proba(tmp_path / "five.tif") == pytest.approx(model.predict_proba([image]), abs=1e-4)
