"""From a run's sums to the measures: counted, exact, estimated and formula."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from urllcsim.scenarios import Scenario, visits
from urllcsim.simulator import Run
from urllcsim.simulator.recording.tallies import BATCH_SUMS, PACKET_FATES, TALLIES

from . import estimated
from .best import best_verdict
from .intervals import ALPHA, dispersion_of_batches, dispersion_of_sums, least_burst_of
from .pooling import WHOLE_CELL, Row, judge_pooled, pool_by_class, ratio
from .verdicts import MET, MISSED, VERDICTS, joint_verdict, judge

PACKET_COUNTS = ("generated", *PACKET_FATES)

_POSITIONS = [f"{when}_{axis}_m" for when in ("first", "last", "peak") for axis in "xy"]
_ABOUT_A_USER = ("user", "name", "class", "join_s", *_POSITIONS)

Columns = dict[str, Any]


class Measured(NamedTuple):
    """What is kept of a run."""

    tables: dict[str, Columns]
    notes: tuple[str, ...]


def measure(run: Run, alpha: float = ALPHA) -> dict[str, Columns]:
    """The columns of each of a result's tables, for one run."""
    users, batches = _columns(run.users), _columns(run.batches)
    trace, scenario = _columns(run.trace), run.scenario
    by_user = _by_user(run, users, alpha)
    users |= by_user | {"identity": _identities(run)}

    def pool(name: str, own: Scenario, classes: list[Row]) -> Row:
        row = _pooled(own, _rows(users, name), _rows(batches, name), alpha, classes)
        row |= _use_of_the_link(run, _rows(batches, name))
        row |= estimated.of_class(run, name, row)
        row |= best_verdict(row, own.qos.max_loss)
        return {key: np.asarray(value).item() for key, value in row.items()}

    summary, classes = pool_by_class(scenario, pool)
    classes = classes or [{"class": "all", "max_loss": scenario.qos.max_loss} | summary]
    summary |= {
        "users_peak": trace["users_peak"].max(),
        "bandwidth_peak_mhz": trace["bandwidth_peak_mhz"].max(),
        "scaled_share": trace["scaled_frames"].sum() / scenario.frames,
        "wall_s": run.wall_s,
    }
    over_time = {
        "start_s": trace["start_s"],
        "end_s": trace["start_s"] + trace["frames"] * scenario.frame.duration_s,
        "users_mean": trace["user_frames"] / trace["frames"],
        "users_peak": trace["users_peak"],
        "bandwidth_mean_mhz": trace["bandwidth_hz_frames"] / trace["frames"] / 1e6,
        "bandwidth_peak_mhz": trace["bandwidth_peak_mhz"],
    }
    over_time |= _measures(trace)
    counts = dict(zip(("lost", "judged"), _lost_and_judged(batches), strict=True))
    return {
        "summary": {key: [value] for key, value in summary.items()},
        "classes": {key: [row[key] for row in classes] for key in classes[0]},
        "users": by_user,
        "trace": over_time | estimated.over_time(run, over_time, users),
        "batches": {"class": batches["class"], "start_s": batches["start_s"]} | counts,
        "latency": _columns(run.latency) | estimated.latency_tail(run),
        "losses": _columns(run.losses),
    }


def _by_user(run: Run, users: Columns, alpha: float) -> Columns:
    lost, judged = _lost_and_judged(users)
    dispersion, target, burst = np.ones((3, len(lost)))
    for name, own in run.scenario.by_class().items():
        of_class = users["class"] == name
        sums = (values[of_class] for values in (lost, judged, *(users[k] for k in BATCH_SUMS)))
        dispersion[of_class], target[of_class] = dispersion_of_sums(*sums), own.qos.max_loss
        counts = {key: users[key][of_class].sum() for key in ("generated", "user_frames")}
        burst[of_class] = least_burst_of(own, [counts])
    frames = users["user_frames"]
    present_s = frames * run.scenario.frame.duration_s
    means = {
        "leave_s": users["join_s"] + present_s,
        "distance_mean_m": ratio(users["distance_m_frames"], frames),
        "bandwidth_mean_mhz": ratio(users["bandwidth_hz_frames"], frames) / 1e6,
        "power_mean_w": ratio(users["power_w_frames"], frames),
    }
    found = {key: users[key] for key in _ABOUT_A_USER} | means | _measures(users)
    found |= judge(lost, judged, dispersion, target, present_s, alpha, burst)
    found |= estimated.of_users(run, found)
    met = np.where(np.isnan(found["loss_estimated"]), np.nan, found["loss_estimated"] <= target)
    if run.estimated and run.estimated.is_saturated:
        met[:] = np.nan
    is_exact = ~np.isnan(found["loss_exact"]) | np.isnan(met)
    best = np.where(is_exact, found["availability_exact"], met)
    found |= {"availability_estimated": met, "best_availability": best}
    return found | best_verdict(found, target)


def _identities(run: Run) -> np.ndarray:
    """A value for each visit, shared by the visits of a trace's vehicle that comes back."""
    identities, names = run.users["user"].to_numpy(object), run.users["name"]
    if not run.scenario.users.trace or names.is_unique:
        return identities
    # Users whom a SimPy process added may share a name, and are still distinct.
    traced = names.isin({visit.name for visit in visits(run.scenario, run.seed)})
    return np.where(traced, names, identities)


def _pooled(
    scenario: Scenario, users: Columns, batches: Columns, alpha: float, classes: list[Row]
) -> Columns:
    """One row for these users together. `batches` has a row for each of their classes in turn."""
    sums = {key: batches[key].sum() for key in TALLIES}
    lost, judged = (n.reshape(-1, len(classes) or 1).sum(axis=1) for n in _lost_and_judged(batches))
    dispersion = dispersion_of_batches(lost, judged)
    frames, verdict = users["user_frames"], users["verdict"]
    row, burst = _measures(sums), least_burst_of(scenario, classes or [sums])
    row |= judge_pooled(lost.sum(), judged.sum(), dispersion, scenario, alpha, burst)
    row |= {
        "availability_counted_low": ratio(frames[verdict == MET].sum(), frames.sum()),
        "availability_counted_high": ratio(frames[verdict != MISSED].sum(), frames.sum()),
        "expected_packets": sums["expected_packets"],
        "users_seen": len(set(users["identity"])),
        **_users_by_verdict(users["identity"], verdict, "users"),
        **_users_by_verdict(users["identity"], users["best_verdict"], "best_users"),
        "bandwidth_mean_mhz": sums["bandwidth_hz_frames"] / scenario.frames / 1e6,
    }
    for key in "availability_estimated", "best_availability":
        row[key] = ratio((users[key] * frames)[frames > 0].sum(), frames.sum())
    return row


def _use_of_the_link(run: Run, batches: Columns) -> Columns:
    scenario, nr = run.scenario, run.scenario.nr
    frames = nr.downlink_frames(scenario.frames) if nr else scenario.frames
    band_hz = scenario.cell.band_hz if scenario.cell.bandwidth_mhz else np.nan
    blocks = batches["blocks"].sum() if nr else np.nan
    return {
        "load": ratio(batches["bandwidth_hz_frames"].sum(), band_hz * frames),
        "blocks": blocks,
        "bler_first": ratio(batches["failed_blocks"].sum(), blocks),
    }


def _users_by_verdict(identities: np.ndarray, verdicts: np.ndarray, prefix: str) -> Columns:
    by_identity: dict[Any, list[str]] = {}
    for identity, own in zip(identities, verdicts, strict=True):
        by_identity.setdefault(identity, []).append(own)
    joint = list(map(joint_verdict, by_identity.values()))
    return {f"{prefix}_{kind}": joint.count(kind) for kind in VERDICTS}


def _measures(sums: Mapping[str, Any]) -> Columns:
    """Every measure that is a ratio of a run's sums: of a user, a bin of time, a class or all."""
    frames = sums["user_frames"]
    return {key: sums[key] for key in ("user_frames", *PACKET_COUNTS)} | {
        "loss_counted": ratio(*_lost_and_judged(sums)),
        "loss_exact": ratio(sums["expected_lost"], sums["expected_packets"]),
        "availability_exact": ratio(sums["exact_met_frames"], frames),
        "availability_formula": ratio(sums["formula_met_frames"], frames),
        "unserved_share": ratio(sums["unserved_frames"], frames),
    }


def _lost_and_judged(sums: Mapping[str, Any]) -> tuple[Any, Any]:
    lost = sums["late"] + sums["corrupted"]
    return lost, lost + sums["delivered"]


def _columns(table: pd.DataFrame) -> Columns:
    return {str(name): column.to_numpy() for name, column in table.items()}


def _rows(columns: Columns, user_class: str) -> Columns:
    chosen = (columns["class"] == user_class) | (user_class == WHOLE_CELL)
    return {key: values[chosen] for key, values in columns.items()}
