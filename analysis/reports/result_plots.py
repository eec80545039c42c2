"""The pictures of one result."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from urllcsim.scenarios import Scenario

from ..results.result import ResultData, rows_of
from ..statistics.best import COUNTED, ESTIMATED, EXACT
from ..statistics.intervals import dispersion_of_batches, least_burst_of, loss_interval
from .style import (
    FAINT,
    LOSS_FLOOR,
    add_legend,
    draw_target,
    literal,
    loss_axis,
    measures_in,
    styles_of,
    tidy,
)

_COUNTED_POINTS = 16
_MARKS = 4  # on each line
_MOST_RINGS = 24  # about; the NR link has hundreds of latencies
_TOP_RIGHT: dict[str, Any] = {"ha": "right", "va": "top", "size": 8, "color": "0.35"}
_RINGS = {"marker": "o", "linestyle": "", "markersize": 8, "markerfacecolor": "none"}


def over_time(result: ResultData) -> Figure:
    """Users, total bandwidth, availability and loss over one time axis."""
    figure = Figure(figsize=(8.5, 9))
    spacing = {"left": 0.1, "right": 0.94, "top": 0.95, "bottom": 0.11, "hspace": 0.14}
    panels = figure.subplots(4, sharex=True, height_ratios=(2, 3, 2.4, 4), gridspec_kw=spacing)
    users, bandwidth, availability, loss = panels
    styles = styles_of(result.allocators)
    for place, (name, style) in enumerate(styles.items()):
        trace = rows_of(result.trace, name)
        time_s = (trace["start_s"] + trace["end_s"]) / 2
        # The allocators' markers take turns, so that each shows where their lines coincide.
        turns = (np.arange(_MARKS) + (place + 0.5) / len(styles)) * len(trace) / _MARKS
        line = style | {"linewidth": _width(place, len(styles)), "markevery": turns.astype(int)}
        line |= {"markersize": 7, "markeredgecolor": "white", "markeredgewidth": 0.6}
        if place == 0:
            users.plot(time_s, trace["users_mean"], color="0.25", linewidth=1.3)
        peak_mhz, mean_mhz = trace["bandwidth_peak_mhz"], trace["bandwidth_mean_mhz"]
        bandwidth.plot(time_s, peak_mhz, **line)
        if not np.allclose(mean_mhz, peak_mhz):
            faint = {"marker": "", "linewidth": 1, "alpha": FAINT, "zorder": 1}
            bandwidth.plot(time_s, mean_mhz, **line | faint)
        availability.plot(
            time_s, trace["availability_estimated"].fillna(trace["availability_exact"]), **line
        )
        loss.plot(time_s, trace["loss_exact"], **line | {"marker": ""})  # markers are for counts
        _draw_estimated(
            loss, time_s, trace, "loss", line | {"marker": "", "drawstyle": "steps-mid"}
        )
        _draw_counted(loss, result, name, style, (place + 1) / (len(styles) + 1))

    targets = result.classes["max_loss"].unique()
    for target in targets:
        draw_target(loss, target)
    measures = measures_in(result.trace, "availability")
    if not measures:
        text = "This run has no exact or estimated measure"
        availability.text(
            0.5, 0.5, text, transform=availability.transAxes, ha="center", color="0.4"
        )
    users.set(ylabel="Users, K", ylim=(0, 1.1 * result.trace["users_peak"].max() + 0.1))
    bandwidth.set(ylabel="Total bandwidth (MHz)", ylim=(0, None))
    bandwidth.set_ylim(0, 1.05 * bandwidth.get_ylim()[1])
    availability.set(ylabel=f"Availability ({measures or 'exact'})", ylim=(-0.06, 1.06))
    loss.set(xlabel="Time (s)", xlim=(0, result.trace["end_s"].max()), ylabel="Packet loss")
    loss_axis(loss, targets.min())
    key = "lines: exact    points: counted, with 95% interval    capped bars: none lost"
    if "estimated" in measures:
        key = f"lines: {measures}    bands: 95% interval    points: counted    capped: none lost"
    _caption(loss, key)
    _caption(bandwidth, "full: each bin's peak, the band needed    faint: its mean, if less")
    figure.suptitle(literal(f"{result.scenario.name}, seed {result.seed}"))
    add_legend(figure, styles, loc="lower center", ncols=min(len(styles), 5))
    for axes in panels:
        tidy(axes)
    return figure


def latency_tail(result: ResultData) -> Figure:
    """The share of packets not delivered within each latency. It ends at the loss."""
    classes = result.scenario.by_class()
    figure = Figure(figsize=(7, 1 + 3.6 * len(classes)))
    margins = {"bottom": 1.1 / figure.get_figheight(), "top": 1 - 0.4 / figure.get_figheight()}
    panels = figure.subplots(len(classes), squeeze=False, gridspec_kw=margins | {"hspace": 0.3})
    styles = styles_of(result.allocators)
    for axes, (user_class, own) in zip(panels[:, 0], classes.items(), strict=True):
        for place, (name, style) in enumerate(styles.items()):
            latency = rows_of(result.latency, name, user_class)
            lost = rows_of(result.batches, name, user_class)["lost"].sum()
            later = lost + latency["packets"].sum() - latency["packets"].cumsum()
            total = lost + latency["packets"].sum()
            # A logarithmic axis has no zero, so the line is drawn down to its lower end.
            ends = (later == 0) & (later.shift(fill_value=total) > 0)
            lowest = min(LOSS_FLOOR * own.qos.max_loss, 0.5 / max(1, total))
            share = (later.where(later > 0) / max(1, total)).mask(ends, lowest)
            line = style | {"linewidth": _width(place, len(styles)), "markersize": 4}
            axes.plot(latency["latency_ms"], share, markevery=max(1, len(latency) // 12), **line)
            known = latency.where(latency["later_estimated_high"] < 5 * latency["later_estimated"])
            rings = line | _RINGS | {"markevery": max(1, len(latency) // _MOST_RINGS)}
            _draw_estimated(axes, latency["latency_ms"], known, "later", rings)
            for end_ms in latency["latency_ms"][ends]:
                floor = axes.get_xaxis_transform()
                mark = {"color": style["color"], "ms": 3 * line["linewidth"] + 2, "mfc": "w"}
                axes.plot(end_ms, 0, "v", transform=floor, clip_on=False, zorder=3, **mark)
                _caption(axes, "▽ none later, none lost")
        if result.latency["later_estimated"].notna().any():
            key = "rings: estimated, where that is within a factor of 5"
            axes.text(0.99, 0.98, key, transform=axes.transAxes, **_TOP_RIGHT)
        if not rows_of(result.classes, name, user_class)["user_frames"].any():
            _caption(axes, "no users")
        draw_target(axes, own.qos.max_loss)
        title = result.scenario.name + (f", {user_class}" if result.scenario.classes else "")
        axes.set_title(literal(title), y=1)
        axes.set(xlabel="Latency (ms)", ylabel="Share of packets later than this, or lost")
        loss_axis(axes, own.qos.max_loss)
        tidy(axes)
    add_legend(figure, styles, loc="lower center", ncols=min(len(styles), 4))
    return figure


def cell_map(result: ResultData) -> Figure:
    """Roads, station and the users present at the peak, each coloured by its loss in the run."""
    names, target = list(result.allocators), result.classes["max_loss"].min()
    columns = len(names) if len(names) < 4 else -(-len(names) // 2)
    rows = -(-len(names) // columns)
    figure = Figure(figsize=(3.8 * columns + 1.4, 3.8 * rows + 0.6), layout="constrained")
    scale = LogNorm(target / 100, min(1, target * 100), clip=True)
    shades = ScalarMappable(scale, "inferno_r")
    key: dict[str, Any] = {}
    for place, name in enumerate(names):
        axes, users = figure.add_subplot(rows, columns, place + 1), rows_of(result.users, name)
        _draw_cell(axes, result.scenario, users)
        measure = next((m for m in (EXACT, ESTIMATED) if users[f"loss_{m}"].notna().all()), COUNTED)
        loss = users[f"loss_{measure}"]
        # A count of none is no measure of the loss, so it gets no colour.
        hollow = users["peak_x_m"].notna() & ~(loss > 0) & (measure == COUNTED)
        x_m, y_m = users["peak_x_m"], users["peak_y_m"]
        if hollow.any():
            axes.scatter(
                x_m[hollow], y_m[hollow], 26, fc="none", ec="0.2", lw=0.7, label="none lost"
            )
        axes.scatter(
            x_m[~hollow],
            y_m[~hollow],
            c=loss[~hollow].clip(lower=target / 100),
            s=26,
            norm=scale,
            cmap=shades.cmap,
            edgecolor="0.2",
            linewidth=0.3,
        )
        handles, labels = axes.get_legend_handles_labels()
        key.update(zip(labels, handles, strict=True))
        axes.set_title(literal(f"{name} ({measure})"))
    bar = figure.colorbar(shades, ax=figure.axes, label="Packet loss", extend="both", shrink=0.8)
    bar.ax.axhline(target, color="white")
    bar.ax.text(-0.2, target, "target", ha="right", va="center", size=8, rotation=90)
    figure.legend(key.values(), key.keys(), loc="outside lower center", frameon=False, ncols=3)
    figure.suptitle(literal(f"{result.scenario.name}: the users at the peak"))
    return figure


def _draw_cell(axes: Axes, scenario: Scenario, users: pd.DataFrame) -> None:
    radius_m = scenario.cell.radius_m
    axes.add_patch(Circle((0, 0), radius_m, fill=False, color="0.6"))
    if scenario.users.trace:  # its roads are not stored, but where users came and went is
        for end in "first", "last":
            axes.plot(users[f"{end}_x_m"], users[f"{end}_y_m"], "o", color="0.85", zorder=0)
        axes.plot([], [], "o", color="0.85", label="entries and exits")
    elif scenario.users.on_roads:
        half_m = np.array(scenario.road_lengths_m) / 2
        axes.hlines(scenario.users.roads_m, -half_m, half_m, "0.85", lw=9, zorder=0, label="road")
    axes.plot(0, 0, "k^", markersize=8, label="station")
    reach_m = -1.05 * radius_m, 1.05 * radius_m
    axes.set(xlim=reach_m, ylim=reach_m, aspect=1, xlabel="x (m)", ylabel="y (m)")


PICTURES = {"over-time": over_time, "latency": latency_tail, "cell": cell_map}


def _draw_estimated(
    axes: Axes, x: pd.Series, rows: pd.DataFrame, name: str, line: dict[str, Any]
) -> None:
    """The estimate, and a band for its interval where that is more than a bound."""
    value, low, high = (rows[f"{name}_estimated{end}"] for end in ("", "_low", "_high"))
    if value.notna().any():
        axes.plot(x, value.where(value > 0), **line)
        known = (low > 0) & (high < 100 * value)
        axes.fill_between(x, low, high, known, color=line["color"], alpha=0.15, linewidth=0)


def _draw_counted(
    axes: Axes, result: ResultData, name: str, style: dict[str, Any], shift: float
) -> None:
    """The count in each of a few windows, set a little aside from the other allocators'."""
    batches = rows_of(result.batches, name).groupby("start_s")[["lost", "judged"]].sum()
    lost, judged = batches.to_numpy().T
    edges_s = np.append(batches.index, result.trace["end_s"].max())
    windows = np.array_split(np.arange(len(lost)), min(_COUNTED_POINTS, len(lost)))
    overall = result.summary[result.summary["name"] == name].iloc[0]
    # A window holds too few rare losses to show their bursts; the whole run does.
    least = overall["dispersion"] if overall["loss_counted"] < 1e-3 else 1.0
    points = [
        (
            np.interp(0.2 + 0.6 * shift, (0, 1), edges_s[[window[0], window[-1] + 1]]),
            lost[window].sum(),
            judged[window].sum(),
            max(least, dispersion_of_batches(lost[window], judged[window])),
        )
        for window in windows
        if judged[window].any()
    ]
    time_s, lost, judged, dispersion = np.array(points).reshape(-1, 4).T
    burst = least_burst_of(result.scenario, rows_of(result.classes, name).to_dict("records"))
    low, high = loss_interval(lost, judged, dispersion, least_burst=burst)
    some, colour = lost > 0, style["color"]
    axes.vlines(time_s[some], low[some], high[some], color=colour, linewidth=0.7)
    axes.plot(time_s[some], (lost / judged)[some], style["marker"], color=colour, markersize=4)
    axes.vlines(time_s[~some], 1e-30, high[~some], color=colour, linewidth=0.7, alpha=0.4)
    axes.plot(time_s[~some], high[~some], "_", color=colour, markersize=5)


def _width(place: int, lines: int) -> float:
    """Earlier lines are wider, so that those which coincide all stay visible."""
    return 2.8 - 1.5 * place / max(1, lines - 1) if lines > 1 else 1.8


def _caption(axes: Axes, key: str) -> None:
    axes.set_title(key, fontsize=8, color="0.35", loc="right", pad=2, y=1)
