"""A stored result or sweep as one HTML page, and its tables as files."""

import base64
import io
from collections.abc import Iterable, Iterator
from html import escape
from pathlib import Path
from typing import Any

from urllcsim.base.cache import write_whole
from urllcsim.scenarios import to_toml

from ..results.notation import point_text
from ..results.result import ResultData
from ..results.spreadsheet import to_csv
from ..results.sweep import SweepData
from .latex import to_latex
from .tables import Table, notes_of, tables_of, users_table

_MOST_USERS = 500

_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff;
       max-width: 72rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }}
h2, summary {{ font-size: 1.05rem; font-weight: 600; margin: 1.8rem 0 .5rem }}
summary {{ cursor: pointer }}
p, dl {{ color: #555; max-width: 50rem }}
dt {{ float: left; width: 6.5rem; font-weight: 600 }}
dd {{ margin: 0 0 .3rem 6.5rem }}
.wide {{ overflow-x: auto }}
table {{ border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums }}
th, td {{ padding: .2rem .6rem; text-align: right; white-space: pre }}
th {{ border-bottom: 1px solid #222; vertical-align: bottom }}
tbody tr:nth-child(even) {{ background: #f4f4f4 }}
.name {{ text-align: left }}
.pictures {{ display: flex; flex-wrap: wrap; gap: 1rem; align-items: start; margin-top: 1.5rem }}
img {{ max-width: 100%; height: auto }}
pre {{ background: #f4f4f4; padding: .8rem; overflow-x: auto }}
</style>
</head>
<body>
<h1>{title}</h1>
<p>{versions}</p>
{body}
<h2>How to read this</h2>
<dl>
<dt>counted</dt><dd>Packets lost in the run. The confidence interval allows for
losses that come in bursts.
<dt>exact</dt><dd>The stationary loss of each queue under the allocation in force.
<dt>formula</dt><dd>Whether effective capacity reaches effective bandwidth.
<dt>available</dt><dd>The share of user-frames whose user meets the target. Counted, it is a range:
from the users that are shown to meet it, to those and the undecided.
<dt>MHz</dt><dd>The mean is what was used over time. The peak is the band that is needed;
in a sweep it is the mean of the runs' peaks.
<dt>load</dt><dd>On the NR link, the share of the carrier in use, control included.
<dt>first BLER</dt><dd>On the NR link, the share of blocks that failed when first sent.
<dt>verdict</dt><dd>Met if the whole counted interval is under the target, missed if it is over.
An allocator's is on the packets of all its users together.
<dt>-</dt><dd>The measure does not hold for this run.
</dl>
</body>
</html>
"""


def write_report(stored: ResultData | SweepData, figures: dict[str, Any], path: Path) -> Path:
    first, *others = map(_table, tables_of(stored))
    pictures = "\n".join(_picture(kind, figure) for kind, figure in figures.items())
    if isinstance(stored, ResultData):
        title, scenario, which = stored.scenario.name, stored.scenario, "The scenario"
        notes = [f"{name}: {n}" for name, own in stored.allocators.items() for n in own["notes"]]
        users = users_table(stored, _MOST_USERS)
        folded = {users.title: _cells(users)}
    else:
        title = " against ".join(filter(None, (stored.name, ", ".join(stored.keys))))
        notes, folded = stored.failures + notes_of(stored.table, stored.points), {}
        points = zip(stored.points, stored.scenarios, strict=True)
        point, scenario = next((point, own) for point, own in points if own)
        which = " at ".join(filter(None, ("The scenario", point_text(point))))
    notes = stored.file_notes + notes
    folded[which] = f"<pre>{escape(to_toml(scenario))}</pre>"
    folded["The allocators"] = _list(
        f"{name}: {own.get('source', 'an object')}, parameters {own.get('parameters') or 'none'}"
        for name, own in stored.allocators.items()
    )
    body = [
        first,
        f"<h2>Notes</h2>{_list(notes)}" if notes else "",
        f'<div class="pictures">{pictures}</div>',
        *others,
        *(f"<details><summary>{escape(s)}</summary>{html}</details>" for s, html in folded.items()),
    ]
    versions = ", ".join(f"{name} {number}" for name, number in stored.versions.items())
    page = _PAGE.format(title=escape(title), versions=escape(versions), body="\n".join(body))
    write_whole(path, page.encode())
    return path


def write_csv(stored: ResultData | SweepData, folder: Path) -> Iterator[Path]:
    """Write the tables with all their columns, and yield each path."""
    if isinstance(stored, ResultData):
        tables = {"summary": stored.summary, "classes": stored.classes, "users": stored.users}
    else:
        tables = {"table": stored.table, "classes": stored.classes, "runs": stored.runs}
        tables["differences"] = stored.differences()
    for name, table in tables.items():
        if len(table):
            write_whole(path := folder / f"{name}.csv", to_csv(table).encode())
            yield path


def write_latex(stored: ResultData | SweepData, folder: Path) -> Iterator[Path]:
    """Write the tables as the report shows them, and yield each path."""
    for table in tables_of(stored):
        write_whole(path := folder / f"{table.name}.tex", to_latex(table).encode())
        yield path


def _table(table: Table) -> str:
    return f"<h2>{escape(table.title)}</h2>\n{_cells(table)}"


def _cells(table: Table) -> str:
    def row(tag: str, cells: list[str]) -> str:
        kinds = (' class="name"' * (column < table.text_columns) for column in range(len(cells)))
        inside = (f"<{tag}{k}>{escape(c)}</{tag}>" for k, c in zip(kinds, cells, strict=True))
        return f"<tr>{''.join(inside)}</tr>\n"

    head, body = row("th", table.header), "".join(row("td", cells) for cells in table.rows)
    return f'<div class="wide"><table><thead>{head}</thead><tbody>{body}</tbody></table></div>'


def _list(texts: Iterable[str]) -> str:
    return f"<ul>{''.join(f'<li>{escape(text)}</li>' for text in texts)}</ul>"


def _picture(kind: str, figure: Any) -> str:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=160)
    source = f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"
    return f'<img alt="{kind}" width="{figure.get_figwidth() * 72:.0f}" src="{source}">'
