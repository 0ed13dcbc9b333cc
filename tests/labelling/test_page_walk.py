"""A seeded random walk over two tabs, beside a plain record of what the person chose."""

import random
from pathlib import Path

import pytest
from browsing import Page
from labelling_jobs import PARTS, running, table_rows
from samples import write_classes
from selenium.webdriver import Keys

pytestmark = pytest.mark.slow

STEPS = 70
ANSWERS = {"1": "bolt", "2": "nut", "3": "washer", "x": "(none of these)", "s": "(skipped)"}


class Person:
    """Each move reads the screen, and returns the labels that it means to give."""

    def __init__(self, page, rng):
        self.page, self.rng = page, rng

    def _chosen(self):
        tiles = self.page.tiles()
        return [one for one in tiles if one["selected"]] or [one for one in tiles if one["current"]]

    def _any_tile(self):
        return self.rng.choice(self.page.tiles())

    def select(self):
        self.page.click(f"[data-photo='{self._any_tile()['id']}'] .picture")

    def arrow(self):
        self.page.press(self.rng.choice([Keys.LEFT, Keys.RIGHT, Keys.UP, Keys.DOWN]), shift=self.rng.random() < 0.3)

    def key(self):
        chosen, key = self._chosen(), self.rng.choice(list(ANSWERS))
        self.page.press(key)
        return {one["name"]: ANSWERS[key] for one in chosen}

    def double_click_in_the_bar(self):
        chosen, name = self._chosen(), self.rng.choice(PARTS)
        self.page.double_click(f"#palette [data-key={name}]")
        return {one["name"]: name for one in chosen}

    def key_in_the_zoom(self):
        (framed,) = (one for one in self.page.tiles() if one["current"])
        self.page.press("z", "2")
        self.page.press(Keys.ESCAPE)
        return {framed["name"]: "nut"}

    def choice(self):
        tile = self._any_tile()
        self.page.click(f"[data-photo='{tile['id']}'] .choice")
        return {tile["name"]: tile["choices"][0]}

    def enter(self):
        tiles = self.page.tiles()
        (guess,) = (one["guess"] for one in tiles if one["current"])
        self.page.press(Keys.ENTER)
        return {one["name"]: guess for one in tiles if one["guess"] == guess and not one["label"]}

    def reload(self):
        self.page.browser.refresh()
        self.page.wait_for_batch()


@pytest.mark.parametrize("seed", [0])
def test_the_table_and_both_screens_hold_what_was_chosen(page_job, browser, seed):
    write_classes(Path("photos"), PARTS, 4)
    rng, chosen, first_tab = random.Random(seed), {}, browser.current_window_handle
    moves = [name for name in vars(Person) if not name.startswith("_")] + ["key", "enter", "undo", "undo"]
    with running("pool", labelled="photos") as (address, _):
        page = Page(browser, address, height=1400)
        browser.switch_to.new_window("window")
        Page(browser, address, height=1400)
        steps = {tab: [] for tab in (first_tab, browser.current_window_handle)}
        person, batches = Person(page, rng), set()
        try:
            for _ in range(STEPS):
                tab, move = rng.choice(list(steps)), rng.choice(moves)
                browser.switch_to.window(tab)
                page.wait_for_batch()
                if move == "undo":
                    page.press("u")
                    step = steps[tab].pop() if steps[tab] else {}
                    chosen |= {name: before for name, (before, after) in step.items() if chosen[name] == after}
                elif given := getattr(person, move)():
                    steps[tab].append({name: (chosen.get(name, ""), label) for name, label in given.items()})
                    chosen |= given
                on_disk = table_rows("labels.csv") if Path("labels.csv").exists() else {}
                assert {name: label or "(skipped)" for name, label in on_disk.items()} == {
                    name: label for name, label in chosen.items() if label
                }, move
                screens = []
                for one in steps:
                    browser.switch_to.window(one)
                    page.catch_up()
                    screens.append({tile["name"]: tile["label"] for tile in page.wait_for_batch()})
                assert screens[0] == screens[1] == {name: chosen.get(name, "") for name in screens[0]}, move
                batches.add(tuple(screens[0]))
            assert len(batches) > 2 and page.errors() == []
        finally:
            browser.switch_to.window(list(steps)[1])
            browser.close()
            browser.switch_to.window(first_tab)
