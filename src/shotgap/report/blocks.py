"""Paragraphs and tables, and the terminal, HTML, Markdown and LaTeX forms of them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from html import escape
from pathlib import PurePath

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table as RichTable
from rich.text import Text

from shotgap._utils.messages import printable
from shotgap.inference.pictures import Picture


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


class Command(str):
    """A line to be copied whole, so a terminal is never asked to break it."""


@dataclass(frozen=True)
class Lines:
    """One paragraph, a line at a time. Only HTML shows its pictures."""

    lines: Sequence[str]
    pictures: Sequence[Picture] = ()


Block = str | Table | Lines


def naming_part(blocks: Sequence[Block], split: str | None) -> list[Block]:
    """A table is often copied out alone, so each says which part of the data it is about."""
    if split is None:
        return list(blocks)
    part = "all parts" if split == "all" else f"{split} part"
    return [replace(block, title=f"{block.title} ({part})") if isinstance(block, Table) else block for block in blocks]


def for_terminal(blocks: Sequence[Block]) -> RenderableType:
    parts: list[RenderableType] = []
    for block in blocks:
        if not isinstance(block, Table):
            parts += [*map(_terminal_line, _lines_of(block)), Text()]
            continue
        table = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for name in block.header:
            table.add_column(Text(printable(name)), overflow="fold")
        for row in block.rows:
            table.add_row(*(Text(printable(cell)) for cell in row))
        parts += [Text(printable(block.title), style="bold"), table, Text()]
    return Group(*parts[:-1])


def _terminal_line(line: str) -> Text:
    return (
        Text(printable(line), no_wrap=True, overflow="ignore") if isinstance(line, Command) else Text(printable(line))
    )


def _lines_of(block: str | Lines) -> Sequence[str]:
    return block.lines if isinstance(block, Lines) else [block]


def as_html(blocks: Sequence[Block]) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{_as_html_text(cell)}</{tag}>" for cell in cells) + "</tr>"

    def one(block: Block) -> str:
        if not isinstance(block, Table):
            lines = (
                f"<code>{_as_html_text(line)}</code>" if isinstance(line, Command) else _as_html_text(line)
                for line in _lines_of(block)
            )
            return f"<p>{'<br>'.join(lines)}</p>{pictures_as_html(block.pictures if isinstance(block, Lines) else ())}"
        body = "".join(row(cells, "td") for cells in block.rows)
        return (
            f"<p><b>{_as_html_text(block.title)}</b></p><div "
            f"class='scroll'><table>{row(block.header, 'th')}{body}</table></div>"
        )

    # The classes stop a notebook from reading $...$ in a name as mathematics.
    return f"<div class='tex2jax_ignore mathjax_ignore'>{''.join(map(one, blocks))}</div>"


def pictures_as_html(pictures: Sequence[Picture]) -> str:
    """Styled in place, since a notebook has no style sheet of ours."""
    figures = "".join(
        f'<figure style="margin:0;font-size:.75rem;line-height:1.2;overflow-wrap:anywhere">'
        f'<img src="data:image/jpeg;base64,{jpeg}" alt="{_as_html_text(one.path)}" title="{_as_html_text(one.path)}" '
        f'style="display:block;width:100%;aspect-ratio:1;object-fit:contain;background:#e9ebee;margin:0 0 .15rem">'
        f'<figcaption>{_as_html_text(one.caption)}<br><span style="opacity:.7">'
        f"{_as_html_text(PurePath(one.path).name)}</span></figcaption></figure>"
        for one in pictures
        if (jpeg := one.jpeg())
    )
    grid = "display:grid;grid-template-columns:repeat(auto-fill,minmax(max(5.5rem,15%),1fr));gap:.5rem;max-width:46rem"
    return f'<div class="pictures" style="{grid}">{figures}</div>' if figures else ""


def _as_html_text(text: str) -> str:
    return escape(printable(text))


def as_markdown(blocks: Sequence[Block]) -> str:
    def plain(text: str) -> str:
        return re.sub(r"([\\|<>*`\[\]$])", r"\\\1", printable(text))

    def one(block: Block) -> str:
        if not isinstance(block, Table):
            return "\n".join(map(plain, _lines_of(block)))
        lines = [[plain(cell) for cell in row] for row in (block.header, ["---"] * len(block.header), *block.rows)]
        return f"**{plain(block.title)}**\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)

    return "\n\n".join(map(one, blocks)) + "\n"


def as_latex(blocks: Sequence[Block]) -> str:
    """Needs the booktabs package."""
    spelled = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}

    def plain(text: str) -> str:
        return re.sub(r"[\\~^±&%$#_{}]", lambda match: spelled.get(match[0], "\\" + match[0]), printable(text))

    def one(block: Block) -> str:
        if not isinstance(block, Table):
            return "\n".join(map(plain, _lines_of(block)))
        header, *rows = (" & ".join(map(plain, row)) + r" \\" for row in (block.header, *block.rows))
        opening = [
            r"\begin{table}\centering\small",
            rf"\caption{{{plain(block.title)}}}",
            rf"\begin{{tabular}}{{{'l' * len(block.header)}}}",
        ]
        return "\n".join(
            [*opening, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", r"\end{table}"]
        )

    return "\n\n".join(map(one, blocks)) + "\n"
