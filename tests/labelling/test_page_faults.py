"""In Chromium: answers hit only the chosen photos, tabs agree, messages are true, and nothing is hidden."""

import re
import shlex
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from unittest.mock import patch

import pytest
from browsing import Page, resize
from labelling_jobs import PARTS, ask, kind_of, running, table_rows, write_pool
from samples import write_classes, write_image
from selenium.webdriver import Keys

from shotgap.api import label

pytestmark = pytest.mark.slow

NONE = "(none of these)"
PRESS = """const press = (key, shiftKey) =>
    document.body.dispatchEvent(new KeyboardEvent('keydown', {key, shiftKey, bubbles: true}));"""
X_AS_THE_NEXT_BATCH_COMES = """const first = document.querySelector('.tile');
    new MutationObserver((_, observer) => first.isConnected || [observer.disconnect(), press('x'), arguments[0]()])
        .observe(document.body, {childList: true, subtree: true});
    press('Enter', true);"""


@contextmanager
def opened(browser, **size):
    write_classes(Path("photos"), PARTS, 10)
    with running("pool", labelled="photos") as (address, _):
        page = Page(browser, address, **size)
        page.wait_for_batch()
        yield page, address
        assert page.errors() == []


def saved():
    return table_rows("labels.csv") if Path("labels.csv").exists() else {}


def picture(tile):
    return f"[data-photo='{tile['id']}'] .picture"


def with_strays():
    """A nut among the bolts, and six photos of a kind that has no class."""
    write_image(Path("photos/bolt/stray.png"), 1, 77)
    for number in range(6):
        write_image(Path(f"pool/{number}-9.png"), 9, number)


def test_an_answer_on_the_label_screen_hits_what_was_chosen(page_job, browser):
    with opened(browser) as (page, _):
        tiles = page.tiles()
        first, second, _ = (
            [tile for tile in tiles if tile["guess"] == guess] for guess in dict.fromkeys(one["guess"] for one in tiles)
        )
        page.click(f"[data-photo='{first[-1]['id']}'] .choice")
        page.press(Keys.ENTER)
        expected = {tile["name"]: tile["guess"] for tile in first} | {first[-1]["name"]: first[-1]["choices"][0]}
        assert saved() == expected

        page.press("u")
        page.click(picture(first[0]))
        page.click(picture(first[1]))
        page.click(".group .confirm")
        page.press("x")
        assert saved() == (expected := expected | {second[0]["name"]: NONE})

        page.double_click("#skip")
        assert saved() == (expected := expected | {second[1]["name"]: ""})

        page.press(Keys.SPACE, Keys.ARROW_RIGHT, "z", "1")
        assert saved() == expected | {second[3]["name"]: "bolt"}


def test_no_answer_hits_a_photo_that_is_out_of_sight_or_has_just_come(page_job, browser):
    with opened(browser, height=500) as (page, _):
        page.value("document.querySelector('.last').scrollIntoView()")
        page.press("x")
        assert saved() == {} and "out of sight" in page.text("#message")

        browser.execute_script(PRESS + "[...'1u2'].forEach(key => press(key))")
        page.settle()
        assert saved() == {} and "not saved" in page.text("#message")

        batch = page.tiles()
        browser.execute_async_script(PRESS + X_AS_THE_NEXT_BATCH_COMES)
        page.settle()
        assert saved() == {tile["name"]: tile["guess"] for tile in batch}


def test_the_other_screens_answer_no_photo_unasked(page_job, browser):
    with_strays()
    with opened(browser) as (page, _):
        page.click("[data-screen=classes]")
        page.click("#class-list button")
        page.press("/", "pin", Keys.ENTER)
        assert (saved(), page.text("#message")) == ({}, "Added the class pin.")

        page.standing()
        page.click("[data-screen=check]")
        page.click("#none")
        assert saved() == {} and "No photo is chosen" in page.text("#message")

        strangers = [tile for tile in page.tiles() if tile["name"].endswith("-9.png")]
        page.click(f"[data-photo='{strangers[0]['id']}'] .choice[data-key='{NONE}']")
        page.click(picture(strangers[1]))
        page.shift_click(page.all(picture(strangers[3]))[0])
        page.press("x")
        assert saved() == {tile["name"]: NONE for tile in strangers[:4]}


def test_keys_undo_and_progress_outlast_a_reload(page_job, browser):
    def keys():
        return dict(zip(page.texts("#palette kbd"), page.texts("#palette span"), strict=True))

    with running("pool") as (address, _):
        page = Page(browser, address)
        page.wait_for_batch()
        for name in ("nut", "bolt", "pin"):
            page.press("/", name, Keys.ENTER)
        assert "it takes 7 more" in page.standing()
        ask(address, "rename", old="nut", new="pin", tab="other")
        page = Page(browser, address)
        assert keys() == {"2": "bolt", "3": "pin"}
        page.press("u")
        assert sorted(saved().values()) == ["bolt", "pin"]
        ask(address, "undo", tab="other")
        page.catch_up()
        assert keys() == {"1": "nut", "2": "bolt", "3": "pin"}

        may_end, fit = Event(), label.fit
        with patch.object(label, "fit", lambda *data, **options: may_end.wait(60) and fit(*data, **options)):
            page.click("[data-screen=finish]")
            page.click("#save-model")
            while not ask(address, "status")["status"]["saving"]["is_running"]:
                pass
            page = Page(browser, address)
            page.click("[data-screen=finish]")
            assert "Fitting" in page.text("#outcome") and page.all("#save-model:disabled")
            may_end.set()
            page.wait("document.querySelector('#outcome .good')")


def test_messages_say_what_happened(page_job, browser, cli):
    with_strays()
    with opened(browser) as (page, address):
        page.press("s")
        assert page.text("#message") == "Skipped 1 photo."
        page.standing()
        assert "you can stop" not in page.text("aside").lower()
        page.click("[data-kind=shortcut] .dismiss")  # the drawn classes differ in colour
        page.standing()
        kinds = page.value("[...document.querySelectorAll('.cause')].map(one => one.dataset.kind)")
        assert kinds == ["unknown-class", "wrong-labels"]

        page.click("[data-kind=wrong-labels] .main")
        assert page.texts("[data-part^=Likely] h3") == ["Labelled bolt, looks like nut"]
        assert "95 of 95 unanswered photos searched" in page.text("[data-part^=Unfamiliar]")
        page.click("[data-part^=Likely] .choice:last-child")
        assert page.text("#message") == "Kept the label of 1 photo."
        assert "looks wrong" not in page.standing()
        page.press("u")
        assert "1 label looks wrong" in page.standing() and len(saved()) == 1
        page.press("q", "w")
        assert saved()["photos/bolt/stray.png"] == "nut"

        page.standing()
        page.click("[data-kind=unknown-class] .main")
        offered = page.wait_for_batch()
        page.press("spots", Keys.ENTER)  # each letter of which is also a key
        assert {kind_of(tile["name"]) for tile in offered} == {9}
        assert [name for name, label in saved().items() if label == "spots"] == [tile["name"] for tile in offered]
        page.standing()
        page.click("[data-screen=check]")
        waiting = {f"pool/{number}-9.png" for number in range(6)} - saved().keys()
        assert waiting <= {tile["name"] for tile in page.tiles()}

        page.click("[data-screen=classes]")
        page.click("#add input")
        page.press("nut", Keys.ENTER)
        assert page.text("#message") == "nut is a class already."

        page.click("[data-screen=finish]")
        page.value("Object.defineProperty(document, 'hidden', {value: true}) && 0")  # so that it hears nothing new
        page.catch_up()
        ask(address, "finish", overwrite=False)
        page.click("#save-model")
        page.wait("document.querySelector('#message.failure')")
        assert re.fullmatch(r"model holds a model by now\. .* another `model`\.", page.text("#message"))
        page.catch_up()
        command = page.text("pre")
    assert cli(*shlex.split(command)[1:]).status == 0


def test_long_names_and_the_panel_stay_in_sight_on_a_phone(page_job, browser):
    names = [f"Apodemus sylvaticus, adult, from the {side}" for side in ("left", "right", "top")]
    write_classes(Path("photos"), names, 10)
    write_pool(Path("pool"), size=60)
    write_image(Path("photos", names[0], "stray.png"), 1, 77)
    is_cut = """[...document.querySelectorAll('h2, h3, .tile p, button, button span, #palette')]
        .filter(node => node.checkVisibility() && node.scrollWidth > node.clientWidth + 1)
        .map(node => node.textContent)"""
    with running("pool", labelled="photos") as (address, _):
        page = Page(browser, address, width=375, height=667)
        page.wait_for_batch()
        page.standing()
        assert "2 causes of error" in page.text("#headline")
        assert page.value("document.getElementById('headline').getBoundingClientRect().bottom") < 150
        page.press("p")
        assert browser.switch_to.active_element.text == "Dismiss"
        assert page.value(is_cut) == []
        for screen in ("classes", "check", "label"):
            page.click(f"[data-screen={screen}]")
            assert page.value(is_cut) == [] and page.value("document.documentElement.scrollWidth") <= 375
            assert page.value("[...document.querySelectorAll('main img')].every(image => image.width > 140)")
        unnamed = "[...document.querySelectorAll('button')].filter(one => !one.ariaLabel && !one.textContent).length"
        assert page.value(unnamed) == 0
        assert re.fullmatch(r"pool/.*png: no label yet; Apodemus .*\?", page.all(".picture")[0].accessible_name)

        resize(browser, 1280, 600)
        page.click(page.all(".picture")[-1])
        before = page.value("document.querySelector('.current').getBoundingClientRect().top")
        page.press("/", "Apo")
        assert page.value("document.querySelector('.current').getBoundingClientRect().top") == before
