"""Whole jobs on the labelling page, in Chromium."""

import shlex
from collections import Counter
from pathlib import Path

import pytest
from browsing import Page, resize
from labelling import clicks_for
from labelling_jobs import PARTS, ask, kind_of, part_of, running, table_rows, write_pool
from samples import write_classes, write_image
from selenium.webdriver import Keys

import shotgap

pytestmark = pytest.mark.slow

NAMES = ["<img src=x onerror=\"document.title='run'\">", "=SUM(A1) 猫", "long" * 30]


@pytest.fixture
def job(tmp_path, monkeypatch, browser):
    monkeypatch.chdir(tmp_path)
    write_pool(Path("pool"), size=30)
    browser.get("about:blank")
    browser.get_log("browser")
    return tmp_path


def test_from_no_classes_to_a_saved_model_with_the_mouse(job, browser, cli):
    with running("pool") as (address, call):
        page = Page(browser, address)
        page.wait("document.querySelector('.tile')")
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
        assert "3 classes, from 72 photos" in page.text("#outcome")
        assert page.text("#save-model").startswith("Replace")
        assert browser.title == "shotgap label" and page.errors() == []
        assert page.value("performance.getEntriesByType('resource').every(one => one.name.startsWith(location.href))")
        page.click("#close")
        result = call.result(timeout=60)

    new = write_classes(job / "new", ["0", "1", "2"], 2)
    assert shotgap.load(result.model_path).predict(new) == [name for name in NAMES for _ in range(2)]
    assert "'=SUM(A1) 猫" in table_rows("labels.csv").values()
    again = cli(*shlex.split(result.command)[1:], "--overwrite", "--json").json
    assert (sorted(again["classes"]), again["data"]["images"]) == (sorted(NAMES), 72)


def test_by_keyboard_alone(job, browser):
    write_classes(Path("photos"), PARTS, 6)
    with running("pool", labelled="photos") as (address, _):
        page = Page(browser, address)
        page.wait("document.querySelector('.tile')")
        tiles = page.tiles()
        # Typed in one go, faster than the server answers.
        page.press("x", "s", "q", Keys.SPACE, Keys.ARROW_RIGHT, Keys.SPACE, "3")
        page.press("/", "new pin", Keys.ENTER)
        page.press("/", "bo", Keys.ENTER)
        given = ["(none of these)", "", tiles[2]["choices"][0], "washer", "washer", "new pin", "bolt"]
        assert table_rows("labels.csv") == {tile["name"]: label for tile, label in zip(tiles, given, strict=False)}

        page.press("z")
        assert tiles[7]["name"] in page.text("#zoomed[open] span")
        page.press(Keys.ARROW_RIGHT)
        assert tiles[8]["name"] in page.text("#zoomed[open] span")
        page.press(Keys.ESCAPE)
        page.press(Keys.ENTER)
        group = [tile["name"] for tile in tiles[7:] if tile["guess"] == tiles[8]["guess"]]
        assert list(table_rows("labels.csv"))[7:] == group

        page.press(Keys.ENTER, shift=True)
        assert {tile["id"] for tile in page.tiles()}.isdisjoint(tile["id"] for tile in tiles)
        page.press("u")
        assert [tile["id"] for tile in page.tiles()] == [tile["id"] for tile in tiles]
        assert len(table_rows("labels.csv")) == 7 + len(group)

        page.press("m")
        page.press(Keys.TAB, Keys.TAB, Keys.TAB, Keys.TAB, Keys.ENTER)  # past the box, its button and bolt
        assert page.text("#class-list [aria-pressed=true] span") == "new pin"
        page.press(Keys.TAB, Keys.TAB, shift=True)
        page.press("nut")
        assert page.text("#rename button") == "Merge"
        page.press(Keys.ENTER)
        assert table_rows("labels.csv")[tiles[5]["name"]] == "nut"

        page.press(Keys.TAB, Keys.TAB, shift=True)
        page.press("hex", Keys.ENTER)
        assert page.texts("#palette span") == ["bolt", "hex", "washer"]  # so each keeps its key

        page.press("f")
        page.press("u")
        page.press(Keys.ENTER)
        assert shotgap.load("model").classes == PARTS
        assert page.errors() == []


def test_checks_are_fixed_on_the_spot(job, browser):
    write_classes(Path("photos"), PARTS, 10)
    write_image(Path("photos/bolt/stray.png"), 1, 77)
    write_image(Path("pool/1-9.png"), 9, 1)
    Path("pool/cut.png").write_bytes(Path("pool/1-9.png").read_bytes()[:50])
    with running("pool", labelled="photos") as (address, _):
        page = Page(browser, address, width=360)
        page.wait("document.querySelector('#embedding details')")
        assert "cut.png" in page.text("#embedding")
        page.click("[data-screen=check]")
        assert page.texts("[data-part^=Likely] h3") == ["Labelled bolt, looks like nut"]
        assert page.texts("[data-part^=Likely] .tile p") == ["bolt", "nut", "nut", "nut"]
        page.click("[data-part^=Likely] .choice")
        assert page.all("[data-part^=Likely] .current")
        page.click("[data-part^=Unfamiliar] .picture")
        page.click("#none")
        assert table_rows("labels.csv") == {"photos/bolt/stray.png": "nut", "pool/1-9.png": "(none of these)"}
        page.click(".lead button")
        assert "No label looks wrong" in page.text("#screen")


def test_a_reload_another_tab_and_an_ended_server_lose_nothing(job, browser):
    write_classes(Path("photos"), PARTS, 6)
    with running("pool", labelled="photos") as (address, call):
        page = Page(browser, address)
        page.wait("document.querySelector('.tile')")
        page.click(".group .confirm")
        saved = table_rows("labels.csv")
        page = Page(browser, address)
        assert page.text("#summary").startswith(f"{18 + len(saved)} of 108")

        tiles = page.tiles()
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
        page.wait("document.querySelector('.tile')")
        page.settle()
        assert page.text("#message") == "" and "took 2 answers out" in page.text("#lost")
        page.press("u")
        assert (Path("labels.csv").read_text(), page.text("#lost")) == (whole, "")
        page.press("n")

        page.standing()
        ask(address, "stop")
        call.result(timeout=60)
        page.click(".lead .confirm")
        assert "nothing more is saved" in page.text("#message.failure")
        assert not page.all(".tile.saved")


def test_a_hundred_classes_fit_a_phone(job, browser):
    write_classes(Path("photos"), 100, 2)
    with running("pool", labelled="photos") as (address, _):
        page = Page(browser, address, width=360, height=640)
        page.wait("document.querySelector('.tile')")
        assert page.value("document.querySelector('footer').offsetHeight") < 160
        page.press("/", "kind7")
        assert page.texts("#palette span") == ["Add “kind7”", *(f"kind7{digit}" for digit in range(10))]
        page.click("#palette button:nth-child(4)")
        assert list(table_rows("labels.csv").values()) == ["kind72"]
        page.click("[data-screen=classes]")
        assert len(page.all("#class-list button")) == 100
        assert page.value("document.documentElement.scrollWidth") <= 360


def test_the_benchmark_counts_the_clicks_that_the_page_takes(job, browser):
    write_pool(Path("noisy"), 6, 10, noise=600)
    with running("noisy") as (address, _):
        page, known, expected = Page(browser, address), set(), 0
        page.wait("document.querySelector('.tile')")
        for _ in range(2):
            tiles = page.tiles()
            truths = [f"kind {kind_of(tile['name'])}" for tile in tiles]
            guesses = [[tile["guess"], *tile["choices"]] if tile["guess"] else [] for tile in tiles]
            expected, known = expected + clicks_for(guesses, truths, known), known | set(truths)
            page.answer_batch(lambda path: f"kind {kind_of(path)}")
        assert any(truth not in own for own, truth in zip(guesses, truths, strict=True))
        assert page.clicks == expected
        assert [label == f"kind {kind_of(path)}" for path, label in table_rows("labels.csv").items()] == [True] * 24
