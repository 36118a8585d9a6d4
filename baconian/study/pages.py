"""A page as blocks of plain text, written as Markdown or HTML. All the escaping happens here."""

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass

from baconian.common.shell import printable


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Picture:
    source: str
    description: str


@dataclass(frozen=True)
class Table:
    """The columns after the first `text_columns` hold numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int

    def without(self, *titles: str) -> "Table":
        """Less the columns of numbers whose headers begin with one of `titles`."""
        kept = [place for place, title in enumerate(self.header) if not title.startswith(titles)]
        header, *rows = ([row[place] for place in kept] for row in (self.header, *self.rows))
        return Table(header, rows, self.text_columns)


Block = Heading | Text | Code | Picture | Table

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; color: #1c1c1c; background: #fff;
       max-width: 76rem; margin: 2rem auto; padding: 0 1rem; }}
h2 {{ margin-top: 2.2rem; }}
p {{ max-width: 52rem; color: #444; overflow-wrap: anywhere; }}
div, pre {{ overflow-x: auto; }}
pre {{ background: #f4f4f4; padding: .6rem .8rem; }}
table {{ border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; }}
th, td {{ padding: .3rem .6rem; text-align: left; border-bottom: 1px solid #e2e2e2; }}
th {{ border-bottom: 2px solid #444; vertical-align: bottom; }}
.number {{ text-align: right; }}
td.number {{ white-space: nowrap; }}
img {{ display: block; width: 100%; margin: 1rem 0; }}
</style>
</head>
<body>
{body}
</body>
</html>
"""


def as_html(title: str, blocks: Sequence[Block]) -> str:
    return _PAGE.format(title=_in_html(title), body="\n".join(map(_html_of, blocks)))


def as_markdown(blocks: Sequence[Block]) -> str:
    return "\n\n".join(map(_markdown_of, blocks)) + "\n"


def as_columns(table: Table) -> str:
    """For a terminal."""
    lines = [list(map(printable, row)) for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    sides = ["<" if place < table.text_columns else ">" for place in range(len(widths))]
    return "\n".join(
        "  ".join(f"{c:{s}{w}}" for c, s, w in zip(line, sides, widths, strict=True)).rstrip()
        for line in lines
    )


def _html_of(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"<h{level}>{_in_html(text)}</h{level}>"
        case Text(text):
            return f"<p>{_in_html(text)}</p>"
        case Code(text):
            return f"<pre>{_in_html(text)}</pre>"
        case Picture(source, description):
            return f'<img src="{html.escape(source)}" alt="{_in_html(description)}">'
    kinds = ["" if i < block.text_columns else ' class="number"' for i in range(len(block.header))]

    def line(tag: str, row: Sequence[str]) -> str:
        cells = (f"<{tag}{k}>{_in_html(cell)}</{tag}>" for k, cell in zip(kinds, row, strict=True))
        return f"<tr>{''.join(cells)}</tr>"

    lines = [line("th", block.header), *(line("td", row) for row in block.rows)]
    return "\n".join(["<div><table>", *lines, "</table></div>"])


def _markdown_of(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {_in_markdown(text)}"
        case Text(text):  # At a line's start, more signs have a meaning.
            return re.sub(r"^(\d*)([-+=.)])", r"\1\\\2", _in_markdown(text.strip()))
        case Code(text):
            return f"    {printable(text)}"
        case Picture(source, description):
            return f"![{_in_markdown(description)}]({source})"
    rule = ["---" if i < block.text_columns else "--:" for i in range(len(block.header))]
    header, *rows = (map(_in_markdown, row) for row in (block.header, *block.rows))
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def _in_html(text: str) -> str:
    return html.escape(printable(text))


def _in_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]|#~$]", r"\\\g<0>", html.escape(printable(text), quote=False))
