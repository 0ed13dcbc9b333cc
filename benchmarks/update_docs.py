"""Bring the docs up to date: copy in what results/ holds, and write the reference pages from the code.

A result goes between `<!-- results: NAME -->` and `<!-- end -->`. NAME/PART is one part of a transcript, and
NAME/short is a grid's first two tables. Each of SUMMARIES sums up the grids.
"""

import json
import re
from pathlib import Path

from findings import claims, gains
from headline import headline
from reference import PAGES

from shotgap.report.blocks import Table, as_markdown
from shotgap.research.report.reproduce import paper_blocks

ROOT = Path(__file__).resolve().parent.parent
ALL_PAGES = sorted(page for pattern in ("*.md", "docs/**/*.md", "benchmarks/*.md") for page in ROOT.glob(pattern))
SUMMARIES = {"headline": headline, "claims": claims, "gains": gains}


def markdown_of(name: str) -> str:
    if name in SUMMARIES:
        return as_markdown([SUMMARIES[name]()])
    file, _, part = name.partition("/")
    document = json.loads((ROOT / "benchmarks" / "results" / f"{file}.json").read_text(encoding="utf-8"))
    if "cells" in document:  # written by `shotgap reproduce`
        return as_markdown(paper_blocks(document)[: 3 if part == "short" else None])
    if part:
        return document["parts"][part]
    return as_markdown([Table(document["title"], document["header"], document["rows"])])


def updated(page: Path) -> str:
    if page.parent.name == "reference" and page.name in PAGES:
        return PAGES[page.name]()
    pattern = r"(<!-- results: ([\w/-]+) -->\n).*?(<!-- end -->)"
    return re.sub(
        pattern,
        lambda match: f"{match[1]}{markdown_of(match[2])}{match[3]}",
        page.read_text(encoding="utf-8"),
        flags=re.DOTALL,
    )


if __name__ == "__main__":
    for page in ALL_PAGES:
        page.write_text(updated(page), encoding="utf-8")
