"""The tables of one user's frames and transmissions, for `explain`."""

import math
from collections.abc import Callable
from operator import itemgetter

import pandas as pd

from urllcsim.scenarios import Scenario

from .tables import Columns, Row, Table, table_of


def frames_table(frames: pd.DataFrame, scenario: Scenario, title: str) -> Table:
    nr = scenario.nr
    unit, unit_hz = ("PRBs", nr.prb_hz) if nr else ("kHz", 1e3)

    def events(row: Row) -> str:
        fates = [f"{row[fate]} {fate}" for fate in ("delivered", "late", "corrupted") if row[fate]]
        is_uplink = bool(nr and not nr.is_downlink(row["frame"]))
        return ", ".join(
            ["no downlink"] * is_uplink + ["block failed"] * row["block_failed"] + fates
        )

    columns: Columns = {
        "frame": itemgetter("frame"),
        "gain\ndB": _decibels("gain"),
        "reported\nfading" if nr else "fading": _fixed("fading", decimals=2),
        f"own\n{unit}": _fixed("bandwidth_hz", unit_hz),
        f"cell\n{unit}": _fixed("cell_bandwidth_hz", unit_hz),
        "power\nW": itemgetter("power_w"),
        "packets\narrived": itemgetter("arrived"),
        "backlog\nbits": _fixed("backlog_bits"),
        "frames\nleft": lambda row: row["frames_left"] or None,
        "sent\nbits": _fixed("sent_bits"),
        "": events,
    }
    return table_of("frames", title, frames, {}, columns).on(scenario.link_name)


def transmissions_table(transmissions: pd.DataFrame) -> Table:
    columns: Columns = {
        **{key: itemgetter(key) for key in ("frame", "block", "attempt")},
        "MCS": itemgetter("mcs"),
        "PRBs": itemgetter("prbs"),
        "control\nPRBs": _fixed("control_prbs"),
        "bits": _fixed("block_bits", decimals=0),
        "report's\nage, ms": _fixed("report_age_s", 1e-3, 2),
        "SINR, dB\nreported": _decibels("reported_sinr"),
        "\ntrue": _decibels("effective_sinr"),
        "\ncombined": _decibels("combined_sinr"),
        "BLER": itemgetter("bler"),
        "outcome": itemgetter("outcome"),
    }
    return table_of("transmissions", "Its transmissions", transmissions, {}, columns)


def _fixed(key: str, unit: float = 1.0, decimals: int = 1) -> Callable[[Row], str]:
    return lambda row: f"{row[key] / unit:.{decimals}f}"


def _decibels(key: str) -> Callable[[Row], str | None]:
    return lambda row: f"{10 * math.log10(row[key]):.1f}" if row[key] > 0 else None
