"""From the repeats of one allocator at one point to its row, and from two to their difference."""

import math

import numpy as np
import pandas as pd

from urllcsim.scenarios import Scenario
from urllcsim.simulator import Channel

from . import estimated, resampling
from .best import best_verdict
from .intervals import least_burst_of
from .measures import PACKET_COUNTS, Measured
from .pooling import WHOLE_CELL, Row, judge_pooled, pool_by_class, ratio
from .resampling import bounded_interval, half_width
from .verdicts import VERDICTS

BANDWIDTHS = {
    "bandwidth_mean_mhz": "bandwidth_mean_mhz",
    "bandwidth_peak_mhz": "bandwidth_run_peak_mhz",
}
"""A run's column, and that of its mean over runs."""

_AVAILABILITIES = (
    "availability_exact",
    "availability_formula",
    "availability_estimated",
    "best_availability",
)
_WEIGHTS = {"loss_exact": "expected_packets", "bler_first": "blocks"}
_ROUNDING = 1e-10  # a relative gap that adding the same numbers in another order can make
_BY_VERDICT = [f"{prefix}_{kind}" for prefix in ("users", "best_users") for kind in VERDICTS]
_SUMMED = ("user_frames", *PACKET_COUNTS, "users_seen", *_BY_VERDICT)


def is_placed_at_random(scenario: Scenario) -> bool:
    """Whether a seed draws something that lasts a whole run: a place, shadowing, or a phase."""
    traffic = {own.traffic.model for own in scenario.by_class().values()}
    given = scenario.users.trace or scenario.users.given_points_m
    return bool(not given or Channel(scenario).shadowing_db or traffic & {"periodic", "replay"})


def rows_of_run(scenario: Scenario, seed: int, run: Measured) -> list[Row]:
    """A run's part of a sweep's `runs`: a row for the cell, and one for each class it names."""
    summary = {key: column[0] for key, column in run.tables["summary"].items()}
    cell = {"seed": seed, "class": WHOLE_CELL, **summary, "notes": "\n".join(run.notes)}
    classes = {key: column for key, column in run.tables["classes"].items() if key != "max_loss"}
    rows = (dict(zip(classes, row, strict=True)) for row in zip(*classes.values(), strict=True))
    return [cell, *(cell | row for row in rows if scenario.classes)]


class Runs:
    """One class's runs, each column as an array of trainings by placements."""

    def __init__(self, runs: pd.DataFrame, user_class: str = WHOLE_CELL) -> None:
        self._runs = runs[runs["class"] == user_class]
        self._placements = self._runs["seed"].nunique()

    def __getitem__(self, column: str) -> np.ndarray:
        return self._runs[column].to_numpy().reshape(-1, self._placements)

    def weighted(self, column: str) -> tuple[np.ndarray, np.ndarray]:
        """A measure of each run as a part and a whole, which add up over runs."""
        if column == "loss_counted":
            lost = self["late"] + self["corrupted"]
            return lost, lost + self["delivered"]
        if column in (*BANDWIDTHS, "scaled_share", "load"):
            return self[column], np.ones(self[column].shape)
        whole = self[_WEIGHTS.get(column, "user_frames")]
        if column in (*estimated.LOSS, *estimated.LATE):
            whole = self.weighted("loss_counted")[1]
        return np.where(whole == 0, 0.0, self[column] * whole), whole

    def mean(self, column: str) -> float:
        return _ratio(*self.weighted(column))

    def placements_differ(self, scenario: Scenario) -> bool:
        """If not, repeats only add packets. An allocator's own draws can make them differ."""
        exact = self["loss_exact"]
        agree = np.allclose(exact, exact[:, :1], rtol=_ROUNDING, atol=0, equal_nan=True)
        return is_placed_at_random(scenario) or not agree


def pool_runs(runs: pd.DataFrame, scenario: Scenario, alpha: float) -> tuple[Row, list[Row]]:
    """The row of the whole cell, and that of each class."""
    cell = Runs(runs)
    differ = cell.placements_differ(scenario)
    row, classes = pool_by_class(
        scenario, lambda name, own, within: _pooled(Runs(runs, name), own, alpha, within, differ)
    )
    row |= _bandwidth(cell, "bandwidth_peak_mhz", alpha) | {
        "max_loss": min(own.qos.max_loss for own in scenario.by_class().values()),
        "users_peak": cell["users_peak"].max(),
        "bandwidth_peak_mhz": cell["bandwidth_peak_mhz"].max(),
        "scaled_share": cell.mean("scaled_share"),
        "notes": next((notes for notes in cell["notes"].flat if notes), ""),
        "alpha": alpha,
    }
    for own in (row, *classes):
        needed = own["repeats"] * own["decided_after_s"] / scenario.duration_s
        own["decided_after_repeats"] = float(np.ceil(needed))
        if differ and own["repeats"] > 1:  # longer runs leave the spread between placements
            own["decided_after_s"] = math.nan
    return row, classes


def _pooled(runs: Runs, scenario: Scenario, alpha: float, classes: list[Row], differ: bool) -> Row:
    def ends(name: str) -> tuple[float, float]:
        return bounded_interval(*runs.weighted(name), alpha, differ)

    lost, judged = runs.weighted("loss_counted")
    trainings, repeats = lost.shape
    row: Row = {"duration_s": scenario.duration_s, "max_loss": scenario.qos.max_loss}
    row |= {"repeats": repeats, "trainings": trainings}
    for name in _AVAILABILITIES:
        row |= _with_ends(name, runs.mean(name), *ends(name))
    for name in ("availability_counted_low", "availability_counted_high", "loss_counted"):
        row[name] = runs.mean(name)
    row["availability_counted_floor"] = ends("availability_counted_low")[0]
    row["availability_counted_ceiling"] = ends("availability_counted_high")[1]

    dispersion = resampling.dispersion_of_runs(lost, judged, runs["dispersion"], alpha, differ)
    counts = lost.sum() / trainings, judged.sum() / trainings
    sums = {name: runs[name].sum() for name in _SUMMED}
    burst = least_burst_of(scenario, classes or [sums])
    row |= judge_pooled(*counts, dispersion, scenario, alpha, burst)
    exact_ends = resampling.skewed_interval(*runs.weighted("loss_exact"), alpha, differ)
    row |= _with_ends("loss_exact", runs.mean("loss_exact"), *exact_ends)
    row |= _bandwidth(runs, "bandwidth_mean_mhz", alpha)
    row |= {name: runs.mean(name) for name in ("unserved_share", "load", "bler_first")}
    row["blocks"] = runs["blocks"].sum()
    row |= sums
    row |= estimated.of_runs(runs, row, alpha)
    return row | {key: value.item() for key, value in best_verdict(row, row["max_loss"]).items()}


def _bandwidth(runs: Runs, column: str, alpha: float) -> Row:
    mhz, spread = runs.mean(column), half_width(*runs.weighted(column), alpha)
    return _with_ends(BANDWIDTHS[column], mhz, float(np.maximum(mhz - spread, 0)), mhz + spread)


def difference(runs: Runs, baseline: Runs, scenario: Scenario, alpha: float) -> Row:
    """`runs` less `baseline`, seed by seed, so that their common random numbers drop out."""

    def paired(column: str) -> tuple[np.ndarray, np.ndarray]:
        (part, whole), (base, base_whole) = runs.weighted(column), baseline.weighted(column)
        # The packets judged can differ by the few that are left in the queues.
        scale = whole.mean() / base_whole.mean() if base_whole.any() else 1.0
        same = np.isclose(part, base * scale, rtol=_ROUNDING, atol=0)
        gap = np.where(same, 0.0, part - base * scale)
        return np.broadcast_arrays(gap, whole)  # type: ignore[return-value]

    def around(name: str, part: np.ndarray, whole: np.ndarray, least: float = 0.0) -> Row:
        value, spread = _ratio(part, whole), math.hypot(half_width(part, whole, alpha), least)
        return _with_ends(name, value, value - spread, value + spread)

    row: Row = {}
    differ = runs.placements_differ(scenario) or baseline.placements_differ(scenario)
    for name in _AVAILABILITIES:
        part, whole = paired(name)
        ends = bounded_interval(part, whole, alpha, differ, least=-1)
        row |= _with_ends(name, _ratio(part, whole), *ends)
    lost, judged = paired("loss_counted")
    # Equal counts do not prove equal losses: allow for the upper bound of a count of zero.
    unseen = -math.log(alpha / 2) / max(1, judged[0].sum())
    row |= around("loss_counted", lost, judged, unseen)
    row |= around("loss_exact", *paired("loss_exact"))
    if differ and lost.shape[1] < resampling.ENOUGH_PLACEMENTS:
        row["loss_exact_low"] = row["loss_exact_high"] = math.nan
    for column, name in BANDWIDTHS.items():
        mhz, ones = paired(column)
        row |= around(name, mhz, ones)
        row |= around(name.replace("_mhz", "_percent"), 100 * mhz, ones * baseline[column])
    return row


def _with_ends(name: str, value: float, low: float, high: float) -> Row:
    return {name: value, f"{name}_low": low, f"{name}_high": high}


def _ratio(part: np.ndarray, whole: np.ndarray) -> float:
    return float(ratio(part.sum(), whole.sum()))
