"""The picture of one user's frames, for `explain`."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from urllcsim.scenarios import Scenario

from .style import literal, styles_of, tidy

_LOST = "#b2182b"
_OUTCOMES = ("decoded", "o", "0.15"), ("failed", "s", _LOST)
_MOST_LABELS = 60
_EVENTS = (
    ("arrived", "arrived", "v", "0.35"),
    ("delivered", "delivered", "o", "0.35"),
    ("block_failed", "block failed", "s", _LOST),
    ("corrupted", "corrupted", "P", _LOST),
    ("late", "late", "X", _LOST),
)


def frames_of_a_user(
    table: pd.DataFrame, transmissions: pd.DataFrame, scenario: Scenario, allocator: str, title: str
) -> Figure:
    """Channel, shares, queue and packets over one axis of frames. Frames with a loss are shaded."""
    frame = table["frame"].to_numpy()
    edges = np.append(frame, frame[-1] + 1) - 0.5
    colour = styles_of([allocator])[allocator]["color"]
    heights = 1, 2, 2, 2, 3.5, *[4.5] * (len(transmissions) > 0), 2
    figure = Figure(figsize=(8.5, 0.72 * sum(heights)), layout="constrained")
    panels = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    gain, fading, bandwidth, power, bits, *blocks, events = panels
    nr = scenario.nr
    unit, unit_hz = ("PRBs", nr.prb_hz) if nr else ("kHz", 1e3)

    line: dict[str, Any] = {"baseline": None, "color": "0.15", "linewidth": 1.4}
    gain_db = 10 * np.log10(table["gain"])
    gain.stairs(gain_db, edges, **line)
    gain.set(ylabel="Gain\n(dB)", ylim=(gain_db.min() - 1, gain_db.max() + 1))
    fading.stairs(10 * np.log10(table["fading"] / scenario.cell.antennas), edges, **line)
    fading.axhline(0, color="0.6", linewidth=0.8)
    fading.set_ylabel(f"{'Reported fading' if nr else 'Fading'}\n(dB re mean)")
    bandwidth.stairs(table["bandwidth_hz"] / unit_hz, edges, fill=True, color=colour, alpha=0.6)
    bandwidth.set(ylabel=f"Bandwidth\n({unit})", ylim=(0, None))
    power.stairs(table["power_w"], edges, fill=True, color=colour, alpha=0.6)
    power.set(ylabel="Power\n(W)", ylim=(0, None))

    bits.stairs(table["backlog_bits"], edges, label="backlog", **line)
    bits.stairs(table["sent_bits"], edges, fill=True, color=colour, alpha=0.6, label="sent")
    packet_bits = scenario.traffic.packet_bits
    bits.axhline(packet_bits, color="0.45", linewidth=0.8, linestyle=":", label="one packet")
    bits.set(ylabel="Queue\n(bits)", ylim=(0, 1.25 * max(packet_bits, *table["backlog_bits"])))
    bits.legend(loc="upper left", ncols=3, frameon=False)

    for axes in blocks:
        _draw_transmissions(axes, transmissions)

    for row, (key, _, marker, shade) in enumerate(_EVENTS):
        count = table[key].to_numpy(int)
        events.plot(frame[count > 0], np.full((count > 0).sum(), row), marker, color=shade)
        for at, several in zip(frame[count > 1], count[count > 1], strict=True):
            events.annotate(
                str(several), (at, row), (5, 0), textcoords="offset points", va="center", size=8
            )
    events.set_yticks(range(len(_EVENTS)), [label for _, label, _, _ in _EVENTS])
    events.set(ylim=(len(_EVENTS) - 0.4, -0.6), xlim=edges[[0, -1]])
    events.set_xlabel(f"Frame ({scenario.frame.duration_ms:g} ms each)")
    events.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    events.ticklabel_format(axis="x", style="plain", useOffset=False)

    lost = np.append(table["late"] + table["corrupted"] > 0, False)
    for axes in panels:
        tidy(axes)
        across = {"transform": axes.get_xaxis_transform(), "step": "post", "zorder": 0}
        axes.fill_between(edges, 0, lost, color=_LOST, alpha=0.12, linewidth=0, **across)
    figure.align_ylabels()
    figure.suptitle(literal(title))
    return figure


def _draw_transmissions(axes: Axes, transmissions: pd.DataFrame) -> None:
    """A stalk from the reported SINR to the true one, and a line through a block's attempts."""
    sent = transmissions.dropna()
    reported_db, true_db = (10 * np.log10(sent[f"{k}_sinr"]) for k in ("reported", "effective"))
    frame = sent["frame"]
    axes.vlines(frame, reported_db, true_db, color="0.6", linewidth=0.8)
    axes.plot(frame, reported_db, "_", color="0.4", markersize=9, mew=1.5, label="reported")
    for _, own in sent.groupby("block"):
        axes.plot(own["frame"], true_db[own.index], ":", color=_LOST, linewidth=0.8)
    for outcome, marker, shade in _OUTCOMES:
        chosen = sent["outcome"] == outcome
        axes.plot(frame[chosen], true_db[chosen], marker, color=shade, label=f"true, {outcome}")
    if len(stranded := transmissions.drop(sent.index)["frame"]):
        low: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "color": _LOST}
        axes.plot(stranded, np.full(len(stranded), 0.05), "x", label="no room", **low)
    again = sent["attempt"] > 1
    axes.plot(frame[again], true_db[again], "o", ms=11, mfc="none", mec="0.3", label="sent again")
    lowest_db = np.minimum(true_db, reported_db)
    under: dict[str, Any] = {"ha": "center", "va": "top", "size": 7}
    for row in sent.index[~again] if len(sent) <= _MOST_LABELS else ():
        place = frame[row], lowest_db[row]
        axes.annotate(str(sent["mcs"][row]), place, (0, -8), textcoords="offset points", **under)
    axes.margins(y=0.45)
    axes.set_ylabel("Effective SINR (dB)\nover the MCS")
    axes.legend(loc="upper left", ncols=5, frameon=False, columnspacing=1, handletextpad=0.3)
