import base64
import io
import re

import pytest
from browsing import resize
from PIL import Image
from samples import AWKWARD_NAMES, clusters, picture, write_classes

import shotgap
from shotgap.report import figures


@pytest.fixture(scope="module")
def pages(tmp_path_factory, _own_cache):
    folder = tmp_path_factory.mktemp("pages")
    write_classes(folder / "photos", AWKWARD_NAMES, 12, noise=300)
    options = {"encoder": "pixels", "episodes": 30, "target": 0.9}
    few = shotgap.diagnose(folder / "photos", details=True, report=folder / "few.html", **options)
    shotgap.diagnose(folder / "photos", learner="pn", report=folder / "learner.html", **options)
    shotgap.diagnose(clusters([7] * 1000), way=5, episodes=1000, report=folder / "many.html")
    return folder, few


@pytest.mark.slow
def test_names_stay_text_in_the_terminal_and_in_a_notebook(pages):
    _, result = pages
    assert "[red]" in str(result)
    assert "&lt;b&gt;bold" in result._repr_html_()
    assert "<img src=x" not in result._repr_html_()


@pytest.mark.slow
def test_the_page_refers_to_nothing_outside_itself(pages):
    page = (pages[0] / "few.html").read_text()
    assert {target[:5] for target in re.findall(r'(?:src|href)="([^#"][^"]*)', page)} == {"data:"}
    assert "<script" not in page


@pytest.mark.slow
@pytest.mark.parametrize("width", [360, 1200])
@pytest.mark.parametrize("name", ["few", "learner", "many"])
def test_the_report_in_a_browser(pages, browser, name, width):
    resize(browser, width)
    browser.get((pages[0] / f"{name}.html").as_uri())

    def value(expression):
        return browser.execute_script(f"return {expression}")

    assert value("document.documentElement.scrollWidth") <= width
    assert value("document.querySelector('h1').getBoundingClientRect().top") < 200
    assert value("document.documentElement.scrollHeight") < 10_000
    assert value("performance.getEntriesByType('resource').length") == 0
    assert browser.title.startswith("shotgap: ")
    shown = value("[...document.querySelectorAll('td.name')].map(cell => cell.textContent)")
    if name == "many":
        assert len(shown) > 300
        return
    assert sorted(shown) == sorted(AWKWARD_NAMES)
    assert set(AWKWARD_NAMES[:4]) <= set(
        value("[...document.querySelectorAll('svg text')].map(text => text.textContent)")
    )
    photos_by_confusion = value(
        "[...document.querySelectorAll('.confusion')].map("
        "one => [...one.querySelectorAll('img')].filter(image => image.naturalWidth == 16).length)"
    )
    assert min(photos_by_confusion) >= 2  # a mistaken one, and a typical one of the other class


@pytest.mark.slow
def test_the_legend_is_off_the_bars(pages):
    _, result = pages
    figure = figures.error_by_shots(result.curve, result.forecast, result.model.floor)
    figure.draw_without_rendering()
    assert not figure.legends[0].get_window_extent().overlaps(figure.axes[0].get_window_extent())


def test_results_show_their_pictures_in_a_notebook_and_leave_them_out_of_json(tmp_path):
    photos, new = write_classes(tmp_path / "photos", 3, 6), write_classes(tmp_path / "new", 3, 2, first=6)
    (new / "kind00" / "006.png").rename(new / "kind01" / "wrong.png")
    model = shotgap.fit(photos, encoder="pixels", effort="quick")
    results = {
        "kind02": shotgap.predict(model, [picture(2, 9)]),
        "kind01, taken for kind00": shotgap.evaluate(new, model=model),
        "pick 1": shotgap.suggest(new, count=1, encoder="pixels"),
    }
    for caption, result in results.items():
        ((jpeg, shown),) = re.findall(r'base64,([^"]+).*?<figcaption>([^<]*)', result._repr_html_())
        assert Image.open(io.BytesIO(base64.b64decode(jpeg))).size == (16, 16)
        assert shown.startswith(caption)
        assert "pictures" not in result.to_dict()
