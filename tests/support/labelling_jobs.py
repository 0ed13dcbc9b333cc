"""Labelling jobs for the tests: a `Labeller` alone, or the whole of `shotgap.label` in a thread."""

import csv
import json
import queue
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from unittest.mock import patch
from urllib.parse import urlsplit

import torch
from samples import write_image

import shotgap
from shotgap._utils.options.images import ImageOptions
from shotgap._utils.options.read import ReadOptions
from shotgap.data.label_sets import labels_in
from shotgap.data.load import load
from shotgap.encoders.choose import choose_encoder
from shotgap.labelling.book import Change
from shotgap.labelling.labeller import Labeller
from shotgap.labelling.photos import gather_photos
from shotgap.labelling.saving import ModelSaver
from shotgap.labelling.table import LabelTable

PARTS = ["bolt", "nut", "washer"]


def write_pool(folder, classes=3, size=20, **options):
    """Files are named by their kind, which only `kind_of` may look at."""
    for kind in range(classes):
        for number in range(100, 100 + size):
            write_image(folder / f"{number}-{kind}.png", kind, number, **options)
    return folder


def kind_of(path):
    return int(Path(path).stem.partition("-")[2])


def part_of(path):
    return PARTS[kind_of(path)]


def table_rows(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return {row["path"]: row["label"] for row in csv.DictReader(file)}


class Tab:
    """What one tab of the page asks of a `Labeller`."""

    def __init__(self, labeller, name=""):
        self.labeller, self.name, self.photos = labeller, name, labeller.photos

    def edit(self, change, *arguments):
        with self.labeller.editing() as book:
            return getattr(book, change)(*arguments, self.name)

    def undo(self):
        return self.labeller.undo(self.name)[0]

    def status(self):
        return self.labeller.status(self.name)

    def classes(self):
        return {one.name: one.size for one in self.status().classes}

    def describe(self, photos):
        known = self.labeller.status(self.name, photos := list(photos)).photos
        return {photo: known[photo] for photo in photos}

    def batch(self):
        self.labeller.advance(self.status().batch.number)
        return self.status().batch.picks

    def standing(self):
        return self.labeller.review().standing

    def dismiss_causes(self):
        """The drawn classes differ in colour, which is a shortcut."""
        for cause in (causes := self.labeller.review().causes):
            self.edit("dismiss", cause.name)
        return [cause.kind for cause in causes]

    def checks(self):
        return self.labeller.review().checks

    def finish(self, overwrite):
        self.labeller.finish(overwrite)
        return self.labeller.saver.fitted


def labeller_in(folder, labelled=None, embed=True, out="labels.csv", multi_label=False):
    table = LabelTable(folder / out, is_multi_label=multi_label)
    brought = None if labelled is None else load(labelled, ReadOptions(multi_label=multi_label))
    photos = gather_photos(load(folder / "pool", ReadOptions(), "ignored"), brought, table, 0)

    def fit(data, overwrite):
        options = {"encoder": "pixels", "effort": "quick", "multi_label": multi_label}
        return shotgap.fit(data, out=folder / "model", overwrite=overwrite, **options)

    encoder = choose_encoder("pixels", photos.data, ImageOptions(), 0)
    labeller = Labeller(
        photos, table, encoder, ModelSaver(folder / "model", fit, lambda *_: ""), 0, torch.device("cpu")
    )
    if embed:
        labeller.embed()
    return Tab(labeller)


def give(tab, labels):
    """`labels` is by photo."""
    for name in sorted({one for label in labels.values() for one in labels_in(label)} - {"(skipped)"}):
        tab.edit("add_class", name)
    seen = tab.describe(labels)
    return tab.edit("assign", [Change(photo, label, seen[photo].label) for photo, label in labels.items()])


def answer_batch(labeller, class_of=part_of):
    picks = labeller.batch()
    give(labeller, {photo: class_of(one.name) for photo, one in labeller.describe(p.photo for p in picks).items()})
    return picks


def request(address, path="", body=None, headers=None):
    """(status, body, headers). `path` is sent as it is. Unless it starts with a slash, it follows the token."""
    place = urlsplit(address)
    connection = HTTPConnection(place.hostname, place.port, timeout=120)
    content = body if body is None or isinstance(body, bytes) else json.dumps(body)
    target = path if path.startswith("/") else place.path + path
    connection.request("GET" if body is None else "POST", target, content, headers or {})
    with connection.getresponse() as response:
        answer = response.status, response.read(), response.headers
    connection.close()
    return answer


def ask(address, action, **body):
    status, content, _ = request(address, f"api/{action}", body)
    assert status == 200, content
    return json.loads(content)


@contextmanager
def running(pool, **options):
    """Yield the address that the browser would be sent to, and the call's future."""
    opened = queue.Queue()
    with ThreadPoolExecutor(1) as threads, patch("webbrowser.open", opened.put):
        call = threads.submit(shotgap.label, pool, **{"encoder": "pixels", "effort": "quick"} | options)
        call.add_done_callback(lambda _: opened.put(None))
        address = opened.get(timeout=120) or call.result()
        try:
            yield address, call
        finally:
            with suppress(OSError):  # the test may have closed it
                call.done() or request(address, "api/stop", {})
