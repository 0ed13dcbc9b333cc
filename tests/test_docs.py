import ast
import re
from dataclasses import fields

import pytest
import update_docs
from places import ROOT

from shotgap.research.training.recipe import Recipe

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_tables_match_the_results_and_links_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    assert update_docs.updated(page) == text, "run benchmarks/update_docs.py"
    assert [link for link in re.findall(r"\]\(([^)#]+)", text) if not (page.parent / link).exists()] == []


def test_every_training_setting_is_documented():
    text = (ROOT / "docs" / "training.md").read_text(encoding="utf-8")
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
