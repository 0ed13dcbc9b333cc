"""Whole jobs on the labelling page, in Chromium."""

import shlex
from collections import Counter
from pathlib import Path

import pytest
from browsing import Page, resize
from labelling import clicks_for
from labelling_jobs import PARTS, ask, kind_of, part_of, running, table_rows, write_pool
from samples import write_classes
from selenium.webdriver import Keys

import shotgap

pytestmark = pytest.mark.slow

NAMES = ["<img src=x onerror=\"document.title='run'\">", "=SUM(A1) 猫", "long" * 30]


def test_from_no_classes_to_a_saved_model_with_the_mouse(page_job, browser, cli):
    with running("pool") as (address, call):
        page = Page(browser, address)
        page.wait_for_batch()
        assert page.texts(".group h2") == ["No guess yet"]
        for _ in range(4):
            page.answer_batch(lambda path: NAMES[kind_of(path)])
        assert sorted(page.texts("#palette span")) == sorted(NAMES)
        assert set(page.texts(".group h2")) == {f"{NAMES[kind_of(tile['name'])]}?" for tile in page.tiles()} != set()
        page.standing()
        assert page.text("#accuracy") == "100%"
        assert "drawn at random" in page.text("#basis") and len(page.all("#standing circle")) == 5
        assert page.value("[...document.querySelectorAll('.tile img')].some(image => image.naturalWidth === 16)")

        for width in (360, 1280):
            resize(browser, width)
            for screen in ("check", "classes", "finish", "label"):
                page.click(f"[data-screen={screen}]")
                assert page.value("document.documentElement.scrollWidth") <= width
        page.click("[data-screen=finish]")
        page.click("#save-model")
        page.wait("document.querySelector('#outcome .good')")
        assert "3 classes, from 72 photos" in page.text("#outcome")
        assert page.text("#save-model").startswith("Replace")
        assert browser.title == "shotgap label" and page.errors() == []
        assert page.value("performance.getEntriesByType('resource').every(one => one.name.startsWith(location.href))")
        page.click("#close")
        result = call.result(timeout=60)

    new = write_classes(page_job / "new", ["0", "1", "2"], 2)
    assert shotgap.load(result.model_path).predict(new) == [name for name in NAMES for _ in range(2)]
    assert "'=SUM(A1) 猫" in table_rows("labels.csv").values()
    again = cli(*shlex.split(result.command)[1:], "--json").json
    assert (sorted(again["classes"]), again["data"]["images"]) == (sorted(NAMES), 72)


def test_by_keyboard_alone(page_job, browser):
    write_classes(Path("photos"), PARTS, 6)
    with running("pool", labelled="photos") as (address, _):
        page = Page(browser, address)
        tiles = page.wait_for_batch()
        # Typed in one go, faster than the server answers.
        page.press("x", "s", "q", Keys.SPACE, Keys.ARROW_RIGHT, Keys.SPACE, "3")
        page.press("/", "new pin", Keys.ENTER)
        given = ["(none of these)", "", tiles[2]["choices"][0], "washer", "washer", "new pin"]
        assert table_rows("labels.csv") == {tile["name"]: label for tile, label in zip(tiles, given, strict=False)}

        page.press(Keys.ENTER, shift=True)
        assert {tile["id"] for tile in page.tiles()}.isdisjoint(tile["id"] for tile in tiles)
        page.press("u")
        assert [tile["id"] for tile in page.tiles()] == [tile["id"] for tile in tiles]
        assert len(table_rows("labels.csv")) == 6

        page.press("z")
        assert tiles[6]["name"] in page.text("#zoomed[open] #caption")
        page.press(Keys.ENTER)
        assert list(table_rows("labels.csv"))[6:] == [tiles[6]["name"]]
        assert tiles[7]["name"] in page.text("#zoomed[open] #caption")
        page.standing()
        page.press("h")
        page.wait("document.querySelector('#zoomed .heat').naturalWidth === 16")
        page.press(Keys.ESCAPE)
        page.press("/", "bo", Keys.ENTER)
        assert table_rows("labels.csv")[tiles[7]["name"]] == "bolt"

        page.press("m")
        page.press(*[Keys.TAB] * 6, Keys.ENTER)  # past the box, its button and three classes
        assert page.text("#class-list [aria-pressed=true] span") == "new pin"
        page.press(*[Keys.TAB] * 3)
        page.press("nut")
        assert page.text("#rename button") == "Merge"
        page.press(Keys.ENTER)
        assert table_rows("labels.csv")[tiles[5]["name"]] == "nut"

        page.press("f")
        page.press(Keys.TAB, Keys.ENTER)
        page.wait("document.querySelector('#outcome .good')")
        assert shotgap.load("model").classes == PARTS
        assert page.errors() == []


def test_a_reload_another_tab_and_an_ended_server_lose_nothing(page_job, browser):
    write_classes(Path("photos"), PARTS, 6)
    with running("pool", labelled="photos") as (address, call):
        page = Page(browser, address)
        page.wait_for_batch()
        page.click(".group .confirm")
        saved = table_rows("labels.csv")
        page = Page(browser, address)
        assert page.text("#summary").startswith(f"{18 + len(saved)} of 108")

        tiles = [tile for tile in page.tiles() if not tile["label"]]
        page.standing()
        page.value("Object.defineProperty(document, 'hidden', {value: true}) && 0")  # so that it hears nothing new
        ask(address, "assign", changes=[{"photo": tiles[0]["id"], "label": tiles[0]["choices"][0], "seen": ""}])
        page.click(".lead .confirm")
        assert "1 photo had been labelled elsewhere" in page.text("#message")
        right = Counter(label == part_of(path) for path, label in table_rows("labels.csv").items())
        assert right == {True: len(saved) + len(tiles) - 1, False: 1}

        page.standing()
        whole = Path("labels.csv").read_text()
        Path("labels.csv").write_text("path,label,notes\n")
        browser.refresh()
        page.wait("document.querySelector('#message.failure')")
        Path("labels.csv").write_text("".join(whole.splitlines(keepends=True)[:-2]))
        page.wait_for_batch()
        assert page.text("#message") == "" and "took 2 answers out" in page.text("#lost")
        page.press("u")
        assert (Path("labels.csv").read_text(), page.text("#lost")) == (whole, "")

        page.standing()
        ask(address, "stop")
        call.result(timeout=60)
        page.click(".lead .confirm")
        assert "nothing more is saved" in page.text("#message.failure")
        assert not page.all(".tile.saved")


def test_a_hundred_classes_fit_a_phone(page_job, browser):
    write_classes(Path("photos"), 100, 2)
    with running("pool", labelled="photos") as (address, _):
        page = Page(browser, address, width=360, height=640)
        page.wait_for_batch()
        assert page.value("document.querySelector('footer').offsetHeight") < 190
        page.press("/", "kind7")
        assert page.texts("#palette span") == ["Add “kind7”", *(f"kind7{digit}" for digit in range(10))]
        page.click("#palette button:nth-child(4)")
        assert list(table_rows("labels.csv").values()) == ["kind72"]
        page.click("[data-screen=classes]")
        assert len(page.all("#class-list button")) == 100
        assert page.value("document.documentElement.scrollWidth") <= 360


def test_the_benchmark_counts_the_clicks_that_the_page_takes(page_job, browser):
    write_pool(Path("noisy"), 6, 10, noise=600)
    with running("noisy") as (address, _):
        page, known, expected = Page(browser, address), set(), 0
        page.wait_for_batch()
        for _ in range(2):
            tiles = page.tiles()
            truths = [f"kind {kind_of(tile['name'])}" for tile in tiles]
            guesses = [[tile["guess"], *tile["choices"]] if tile["guess"] else [] for tile in tiles]
            expected, known = expected + clicks_for(guesses, truths, known), known | set(truths)
            page.answer_batch(lambda path: f"kind {kind_of(path)}")
        assert any(truth not in own for own, truth in zip(guesses, truths, strict=True))
        assert page.clicks == expected
        assert [label == f"kind {kind_of(path)}" for path, label in table_rows("labels.csv").items()] == [True] * 24


def test_the_first_batch_is_guessed_from_the_names(page_job, browser, tiny_defaults):
    with running("pool", classes="red,apple,green_pear") as (address, _):
        page = Page(browser, address)
        tiles = page.wait_for_batch()
        assert page.texts("#palette span") == ["red", "apple", "green_pear"]
    named = shotgap.fit(classes="red,apple,green_pear").model
    assert [tile["guess"] for tile in tiles] == named.predict([tile["name"] for tile in tiles])


def test_keys_toggle_several_labels(page_job, browser):
    with running("pool", classes="bolt,nut,rusty", multi_label=True) as (address, call):
        page, keys = Page(browser, address), {0: "13", 1: "2", 2: "x"}
        first = page.wait_for_batch()
        page.press("2", "2")
        assert table_rows("labels.csv") == {first[0]["name"]: "(none of these)"}
        page.press("u", "u")
        for tile in first:
            page.press(*keys[kind_of(tile["name"])], *[Keys.ENTER] * (kind_of(tile["name"]) != 2 or tile == first[-1]))
        sets = ["bolt;rusty", "nut", "(none of these)"]
        assert table_rows("labels.csv") == {tile["name"]: sets[kind_of(tile["name"])] for tile in first}

        second = page.wait_for_batch()
        assert [tile["guess"] for tile in second] == [sets[kind_of(tile["name"])] for tile in second]
        page.press(Keys.ENTER, shift=True)
        assert "100% with every label right" in page.standing()
        ask(address, "rename", old="rusty", new="brown")
        ask(address, "finish", overwrite=False)
    new = write_classes(page_job / "new", ["0", "1", "2"], 1)
    assert shotgap.load(call.result().model_path).predict(new) == [["bolt", "brown"], ["nut"], []]
    assert "--multi-label" in call.result().command and page.errors() == []
