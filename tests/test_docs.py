import ast
import re
from dataclasses import fields

import pytest
import update_docs
from places import ROOT

from shotgap.research.training.recipe import Recipe

PAGES = update_docs.ALL_PAGES


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_tables_match_the_results_and_links_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    assert update_docs.updated(page) == text, "run benchmarks/update_docs.py"
    for link, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        target = page.parent / link if link else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), f"{link}#{anchor}"


def test_each_result_stands_once():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    shown = re.findall(r"<!-- results: ([\w/-]+) -->", text)
    kept = {file.stem for file in (ROOT / "benchmarks" / "results").glob("*.json")}
    assert len(shown) == len(set(shown))
    assert {name.partition("/")[0] for name in shown} == {*kept, *update_docs.SUMMARIES}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_table_has_a_broken_row(page):
    rows = [line for line in page.read_text(encoding="utf-8").splitlines() if line.startswith("| ")]
    assert [row for row in rows if not row.endswith("|")] == []


def test_every_training_setting_is_documented():
    text = (ROOT / "docs" / "research" / "training.md").read_text(encoding="utf-8")
    assert [field.name for field in fields(Recipe) if f"`{field.name}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_docs_hold_no_verdict_on_a_target(page):
    assert re.findall(r"\bMISSED\b|\bmet \||our aim", page.read_text(encoding="utf-8")) == []


@pytest.mark.parametrize("script", sorted((ROOT / "benchmarks").glob("*.py")), ids=lambda script: script.name)
def test_what_a_benchmark_imports_from_shotgap_exists(script):
    """The suite runs none of them, so a move in the source would otherwise break one unseen."""
    for node in ast.walk(ast.parse(script.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("shotgap"):
            exec(ast.unparse(node), {})
