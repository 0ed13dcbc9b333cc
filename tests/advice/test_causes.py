import numpy as np
import pytest
from rich.console import Console

import shotgap


def rows(sizes, apart, seed=0):
    rng, labels = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    return rng.normal(size=(len(labels), 32)) + apart * np.eye(32)[labels], labels


def gains_in(document):
    verdict = document["verdict"]  # a model's has actions, and a learner's has gains
    stated = [*(action["gain"] for action in verdict["actions"]), *verdict.get("gains", {}).values()]
    return [gain for gain in stated if gain is not None]


@pytest.mark.parametrize(("sizes", "options"), [([50] * 4, {}), ([150, 10], {}), ([50] * 4, {"learner": "pn"})])
def test_random_data_is_called_chance_and_promised_nothing(sizes, options):
    diagnosis = shotgap.diagnose(rows(sizes, 0), episodes=200, **options)
    document = diagnosis.to_dict()
    assert [cause["kind"] for cause in document["causes"]] == ["chance"]
    assert document["causes"][0].keys() == {"kind", "title", "points", "evidence", "examples", "action"}
    assert document["causes"][0]["action"]["commands"]
    assert [gain for gain in gains_in(document) if gain["low"] > 0] == []
    with (console := Console(width=200)).capture() as shown:
        console.print(diagnosis)
    assert shown.get().startswith("The accuracy cannot be told from chance.")


def test_chance_asks_for_labels_where_photos_are_few_and_for_a_check_where_they_are_many():
    first = [shotgap.diagnose(data).causes[0].action.kind for data in (rows([2, 2], 20), rows([50] * 4, 0))]
    assert first == ["labels", "check"]


def test_classes_that_can_be_learned_are_not_chance():
    data = rows([20] * 4, 3)
    assert shotgap.diagnose(data).causes == []
    assert shotgap.fit(data).warnings == []
    assert "chance" in shotgap.fit(rows([20] * 4, 0)).warnings[0]
