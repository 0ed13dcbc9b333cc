"""Driving the labelling page in Chromium, as a person would."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait


def chromium(profile):
    binary, driver = shutil.which("chromium") or shutil.which("google-chrome"), shutil.which("chromedriver")
    if not (binary and driver):
        pytest.skip("needs Chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    flags = (
        "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update "
        "disable-sync"
    )
    for flag in [*flags.split(), f"user-data-dir={profile}", *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def resize(browser, width, height=740):
    metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)


class Page:
    def __init__(self, browser, address, width=1280, height=800):
        self.browser, self.clicks = browser, 0
        resize(browser, width, height)
        browser.get(address)
        self.wait("document.querySelector('#screen > *')")
        self.settle()

    def value(self, expression):
        return self.browser.execute_script(f"return {expression}")

    def wait(self, expression):
        WebDriverWait(self.browser, 120, poll_frequency=0.04).until(lambda _: self.value(expression))

    def wait_for_batch(self):
        self.wait("document.querySelector('.tile') && document.body.ariaBusy === 'false'")
        return self.tiles()

    def settle(self):
        self.wait("document.body.ariaBusy === 'false'")

    def catch_up(self):
        """As it does when its tab comes to the front."""
        self.browser.execute_async_script("import('./store.js').then(({ask}) => ask('status')).then(arguments[0])")
        self.settle()

    def standing(self):
        self.wait("document.getElementById('standing').ariaBusy === 'false'")
        self.settle()
        return self.text("#standing")

    def all(self, selector):
        return self.browser.find_elements(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        return self.browser.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map(node => node.textContent)", selector
        )

    def text(self, selector):
        return "".join(self.texts(selector))

    def click(self, target):
        node = self.all(target)[0] if isinstance(target, str) else target
        self.browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", node)
        node.click()
        self.clicks += 1
        self.settle()

    def double_click(self, selector):
        ActionChains(self.browser, duration=0).double_click(self.all(selector)[0]).perform()
        self.settle()

    def shift_click(self, node):
        self.browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", node)
        ActionChains(self.browser, duration=0).key_down(Keys.SHIFT).click(node).key_up(Keys.SHIFT).perform()

    def press(self, *keys, shift=False):
        chain = ActionChains(self.browser, duration=0)
        if shift:
            chain.key_down(Keys.SHIFT)
        chain.send_keys(*keys).key_up(Keys.SHIFT).perform()
        self.settle()

    def tiles(self):
        """Each one's id, file, guess, choices and saved label."""
        return self.value("""[...document.querySelectorAll('.tile')].map(tile => ({
            id: Number(tile.dataset.photo), name: tile.firstChild.title, guess: tile.dataset.guess,
            choices: [...tile.querySelectorAll('.choice')].map(choice => choice.dataset.key ?? null),
            label: tile.querySelector('p').title, current: tile.classList.contains('current'),
            selected: tile.firstChild.ariaPressed === 'true'}))""")

    def answer_batch(self, class_of):
        """With the mouse: correct the exceptions, and confirm the rest."""
        tiles = [tile | {"truth": class_of(tile["name"])} for tile in self.tiles()]
        if not tiles[0]["guess"]:
            for tile in tiles:
                self.click_class(tile["truth"])
            return
        wrong = [tile for tile in tiles if tile["guess"] != tile["truth"]]
        for tile in (one for one in wrong if one["truth"] in one["choices"]):
            self.click(self.all(f"[data-photo='{tile['id']}'] .choice")[tile["choices"].index(tile["truth"])])
        others = [tile for tile in wrong if tile["truth"] not in tile["choices"]]
        for name in dict.fromkeys(tile["truth"] for tile in others):
            for tile in (one for one in others if one["truth"] == name):
                self.click(f"[data-photo='{tile['id']}'] .picture")
            self.click_class(name)
        if len(wrong) < len(tiles):
            self.click(".last .confirm")

    def click_class(self, name):
        if name not in self.texts("#palette span"):
            self.click("#class-name")
            self.press(name)
            name = f"Add “{name}”"
        self.click(self.all("#palette button")[self.texts("#palette span").index(name)])

    def errors(self):
        """But for refusals, which the page shows, and for asking a server that has ended."""
        severe = (entry["message"] for entry in self.browser.get_log("browser") if entry["level"] == "SEVERE")
        return [message for message in severe if "status of 409" not in message and "net::ERR_" not in message]
