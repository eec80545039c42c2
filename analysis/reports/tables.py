"""The tables that a person reads. The terminal, the report and LaTeX all show these."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from urllcsim.scenarios import Scenario

from ..results.notation import counted, point_text, share, shown
from ..results.result import ResultData
from ..results.sweep import SweepData
from ..statistics.best import COUNTED
from ..statistics.intervals import ALPHA
from ..statistics.verdicts import UNDECIDED, VERDICTS

Row = dict[Any, Any]
Columns = dict[str, Callable[[Row], Any]]

_MOST_NOTES_PER_ALLOCATOR, _MOST_POINTS_PER_NOTE = 12, 4


class Table(NamedTuple):
    name: str
    """What its file is called."""
    title: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int
    """How many columns at the left hold names, not figures."""

    def on(self, link_name: str) -> Self:
        return self._replace(title=f"{self.title} ({link_name})")


def tables_of(stored: ResultData | SweepData) -> list[Table]:
    if isinstance(stored, ResultData):
        return [table.on(stored.scenario.link_name) for table in _of_result(stored)]
    names = {own.link_name for own in stored.scenarios if own}
    kinds = names if len(names) == 1 else {name.partition(",")[0] for name in names}
    return [table.on(" and ".join(sorted(kinds))) for table in _of_sweep(stored)]


def users_table(result: ResultData, most: int) -> Table:
    """Each user's verdict; if there are too many, the users with the highest counted loss."""
    users, title = result.users, "Each user"
    if len(users) > most:
        title = f"The {most:,} users with the highest counted loss, of {len(users):,}"
        users = users.nlargest(most, "loss_counted")
    columns = _plain(metres="distance_mean_m") | _MEAN_MHZ | _losses(users) | _VERDICT
    names, scenario = _names("allocator", "name"), result.scenario
    return table_of("users", title, users, names, _held(columns, scenario)).on(scenario.link_name)


def capacity_table(found: pd.DataFrame, scenario: Scenario, availability: float) -> Table:
    band_mhz = scenario.cell.bandwidth_mhz
    asked = f"the most users in {band_mhz:g} MHz" if band_mhz else "the least band for its users"
    title = f"{scenario.name}: {asked} at an availability of {availability:g}"
    columns: Columns = {
        **({} if band_mhz else _plain(**{"band\nMHz": "band_mhz"})),
        "users": lambda row: _range(row["users"], row["users_high"]),
        **_with_interval("availability", "availability", share),
        **_MEAN_MHZ,
        "\npeak": itemgetter("bandwidth_run_peak_mhz"),
        **_of_nr(scenario),
        "placements": itemgetter("repeats"),
    }
    names = _names("allocator", "measure")
    return table_of("capacity", title, found, names, columns).on(scenario.link_name)


def notes_of(table: pd.DataFrame, points: Sequence[Row] = ()) -> list[str]:
    """Each allocator's notes, with where they apply if these are a sweep's `points`."""
    notes = []
    for name, rows in table.groupby("allocator", sort=False):
        places: dict[str, list[str]] = defaultdict(list)
        for row in rows.fillna({"notes": ""}).to_dict("records"):
            for note in row["notes"].splitlines():
                places[note].append(point_text(points[row["point"]]) if points else "")
        for note, own in list(places.items())[:_MOST_NOTES_PER_ALLOCATOR]:
            notes.append(f"{name}{_where(own, len(points))}: {note}")
        if (more := len(places) - _MOST_NOTES_PER_ALLOCATOR) > 0:
            notes.append(f"{name}: table.csv has {more:,} more")
    return notes


def _where(places: list[str], points: int) -> str:
    if points < 2:
        return ""
    if len(places) == points:
        return " at every point"
    more = len(places) - _MOST_POINTS_PER_NOTE
    return f" at {'; '.join(places[:_MOST_POINTS_PER_NOTE])}" + f"; and {more:,} more" * (more > 0)


def _of_result(result: ResultData) -> list[Table]:
    scenario, first = result.scenario, result.summary.iloc[0]
    title = (
        f"{scenario.name}: {scenario.duration_s:g} s, {counted(first.users_seen, 'user')} seen, "
        f"{first.users_peak:,} at the peak, {counted(first.generated, 'packet')}, "
        f"seed {result.seed}"
    )
    if not scenario.classes:
        title += f", target {shown(scenario.qos.max_loss)}"
    summary, names = result.summary.rename(columns={"name": "allocator"}), _names("allocator")
    mhz = _MEAN_MHZ | {"\npeak": itemgetter("bandwidth_peak_mhz")}
    main = mhz | _of_nr(scenario) | _held(_losses(summary) | _availability(summary), scenario)
    tables = [
        table_of("summary", title, summary, names, main),
        table_of("verdicts", _verdicts_title(result.alpha), summary, names, _VERDICT | _USERS),
    ]
    return tables + _by_class(
        result.classes if scenario.classes else pd.DataFrame(), names, scenario
    )


def _of_sweep(sweep: SweepData) -> list[Table]:
    table, names = sweep.table, _names(*sweep.keys, "allocator")
    scenarios = [own for own in sweep.scenarios if own]
    counts = {"repeats": "repeats", "trainings": "trainings", "duration_s": "s a run"}
    title = f"{sweep.name}: " + ", ".join(
        f"{_range(table[key].min(), table[key].max(), '{:g}'.format)} {unit}"
        for key, unit in counts.items()
        if key != "trainings" or table[key].max() > 1
    )
    main = (
        _with_interval("available\nexact", "availability_exact", share)
        | {"available\nformula": _AVAILABILITY["\nformula"]}
        | {"available\ncounted": _AVAILABILITY["available\ncounted"]}
        | _if_estimated(
            table, _with_interval("available\nestimated", "availability_estimated", share)
        )
        | _with_interval("MHz\npeak", "bandwidth_run_peak_mhz")
        | _with_interval("MHz\nmean", "bandwidth_mean_mhz")
        | _of_nr(*scenarios)
    )
    verdict: Columns = {"verdict": _verdict, **_BY, "repeats that\nwould decide": _more_repeats}
    tables = [
        table_of("table", f"{title}, seed {sweep.seed}", table, names, _held(main, *scenarios)),
        table_of(
            "verdicts",
            _verdicts_title(table["alpha"].max()),
            table,
            names,
            _held(_losses(table), *scenarios) | verdict,
        ),
    ]
    if len(differences := sweep.differences()):
        paired = (
            _with_interval("MHz peak\n%", "bandwidth_run_peak_percent", _signed)
            | _with_interval("MHz mean\n%", "bandwidth_mean_percent", _signed)
            | _with_interval("available\nexact", "availability_exact", _signed)
            | _with_interval("loss\ncounted", "loss_counted", _signed)
        )
        if any(own.nr for own in scenarios):
            estimated = _with_interval("available\nestimated", "availability_estimated", _signed)
            paired |= _if_estimated(table, estimated)
        title = f"Paired differences from {differences['baseline'].iloc[0]}"
        tables.append(table_of("differences", title, differences, names, _held(paired, *scenarios)))
    return tables + _by_class(sweep.classes, names, *scenarios)


def _by_class(classes: pd.DataFrame, names: Columns, *scenarios: Scenario) -> list[Table]:
    if not len(classes):
        return []
    columns = _plain(target="max_loss") | _losses(classes) | _availability(classes)
    columns = _held(columns, *scenarios) | _plain(verdict="best_verdict")
    return [table_of("classes", "By class", classes, names | _names("class"), columns)]


def _of_nr(*scenarios: Scenario) -> Columns:
    if not any(own.nr for own in scenarios):
        return {}
    return {"load": lambda row: share(row["load"]), "first\nBLER": itemgetter("bler_first")}


def _held(columns: Columns, *scenarios: Scenario) -> Columns:
    """Without the exact and the formula measure, unless there is an ideal link for them."""
    if not all(own.nr for own in scenarios):
        return columns
    return {key: cell for key, cell in columns.items() if not key.endswith(("exact", "formula"))}


def _losses(rows: pd.DataFrame) -> Columns:
    estimated = _plain(**{"loss\nestimated": "loss_estimated"})
    return _LOSS | _if_estimated(rows, estimated | {"95% interval\0estimated": _estimated_bounds})


def _availability(rows: pd.DataFrame) -> Columns:
    """The counted range gives way where every row has a better measure, and one is estimated."""
    estimated = _if_estimated(
        rows, {"available\nestimated": lambda row: share(row["availability_estimated"])}
    )
    if estimated and rows["best_availability"].notna().all():
        return estimated | {key: _AVAILABILITY[key] for key in ("\nexact", "\nformula")}
    return _AVAILABILITY | estimated


def _if_estimated(rows: pd.DataFrame, columns: Columns) -> Columns:
    return columns if rows["loss_estimated"].notna().any() else {}


def _verdicts_title(alpha: float) -> str:
    stages = round(ALPHA / alpha)
    return "Verdicts" + f"; the intervals allow for {stages} stages" * (stages > 1)


def table_of(name: str, title: str, data: pd.DataFrame, names: Columns, figures: Columns) -> Table:
    def cells(row: Row) -> list[str]:
        if row.get("error"):
            rest = ["failed", *["-"] * (len(figures) - 1)]
        elif name == "classes" and not row["user_frames"]:
            rest = [*["-"] * (len(figures) - 1), "no users"]
        else:
            rest = [shown(cell(row)) for cell in figures.values()]
        return [cell(row) for cell in names.values()] + rest

    header = [heading.partition("\0")[0] for heading in (*names, *figures)]
    return Table(name, title, header, list(map(cells, data.to_dict("records"))), len(names))


def _names(*keys: str) -> Columns:
    def text(key: str) -> Callable[[Row], str]:
        return lambda row: f"{row[key]:.12g}" if isinstance(row[key], float) else str(row[key])

    return {key: text(key) for key in keys}


def _plain(**keys: str) -> Columns:
    return {heading: itemgetter(key) for heading, key in keys.items()}


def _range(low: float, high: float, written: Callable[[Any], str] = shown) -> str:
    return " to ".join(dict.fromkeys((written(low), written(high))))


def _ends(name: str, written: Callable[[Any], str] = shown) -> Callable[[Row], str]:
    return lambda row: _range(row[f"{name}_low"], row[f"{name}_high"], written)


def _with_interval(heading: str, key: str, written: Callable[[Any], str] = shown) -> Columns:
    """A figure and its confidence interval. What follows the NUL only keeps the heading unique."""
    return {heading: lambda row: written(row[key]), f"95% interval\0{key}": _ends(key, written)}


def _signed(value: float) -> str:
    return "+" * (value > 0) + shown(value)


def _lost_some(row: Row) -> bool:
    return row["late"] + row["corrupted"] > 0


def _bounds(row: Row) -> str:
    return _ends("loss")(row) if _lost_some(row) else f"at most {shown(row['loss_high'])}"


def _estimated_bounds(row: Row) -> str:
    if row["loss_estimated_low"] == 0:
        return f"at most {shown(row['loss_estimated_high'])}"
    return _ends("loss_estimated")(row)


def _verdict(row: Row) -> str:
    if row["best_verdict"] == UNDECIDED and row["best_measure"] == COUNTED and not _lost_some(row):
        return f"{UNDECIDED}, {_bounds(row)}"
    return row["best_verdict"]


def _if_undecided(row: Row, needed: float) -> float:
    return needed if row["best_verdict"] == UNDECIDED else math.nan


def _more_repeats(row: Row) -> str:
    by_length = row["repeats"] * row["decided_after_s"] / row["duration_s"]  # where none is stored
    return _rounded_up(_if_undecided(row, np.ceil(row.get("decided_after_repeats", by_length))))


def _rounded_up(needed: float, unit: str = "") -> str:
    """To two figures, so that what is shown is not just too little."""
    if not needed > 0:
        return "-"
    step = 10.0 ** (math.floor(math.log10(needed)) - 1)
    return f"{math.ceil(needed / step) * step:,.12g}{unit}"


_MEAN_MHZ: Columns = {"MHz\nmean": itemgetter("bandwidth_mean_mhz")}
_LOSS: Columns = {
    "loss\ncounted": lambda row: row["loss_counted"] if _lost_some(row) else "none lost",
    "95% interval": _bounds,
    "loss\nexact": lambda row: row["loss_exact"],
}
_AVAILABILITY: Columns = {
    "available\ncounted": _ends("availability_counted", share),
    "\nexact": lambda row: share(row["availability_exact"]),
    "\nformula": lambda row: share(row["availability_formula"]),
}
_BY = _plain(by="best_measure")
_VERDICT: Columns = {
    "verdict": _verdict,
    **_BY,
    "a run that\nwould decide": lambda row: _rounded_up(
        _if_undecided(row, row["decided_after_s"]), " s"
    ),
}
_USERS = _plain(**{f"users\n{kind}": f"best_users_{kind}" for kind in VERDICTS})
