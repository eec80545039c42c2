"""The recorder's arrays as the tables of a `Run`."""

from collections.abc import Iterator
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from urllcsim.scenarios import Scenario

from .tallies import BATCH_SUMS, COUNTED, LATE, TALLIES, as_matrix

if TYPE_CHECKING:
    from pandas import DataFrame

_WIDEST_CARRIER_MHZ = 400


def by_user(
    scenario: Scenario,
    joined: list[tuple[str, int, float, float]],
    kept: list[np.ndarray],
    fullest: tuple[np.ndarray, np.ndarray],
    holds: np.ndarray,
) -> "DataFrame":
    """`fullest` holds the users present when the cell first reached its peak, and their places."""
    records, places, tallies, batch_tallies = kept
    at_peak_m = np.full((2, len(records)), np.nan)
    at_peak_m[:, fullest[0]["id"]] = fullest[1]["x_m"], fullest[1]["y_m"]
    name, join_frame, x_m, y_m = np.array(joined, object).reshape(-1, 4).T
    columns = {
        "user": records["id"],
        "name": name,
        "class": _class_names(scenario)[records["user_class"]],
        "join_s": join_frame.astype(float) * scenario.frame.duration_s,
        "first_x_m": x_m.astype(float),
        "first_y_m": y_m.astype(float),
        "last_x_m": places["x_m"],
        "last_y_m": places["y_m"],
        "peak_x_m": at_peak_m[0],
        "peak_y_m": at_peak_m[1],
    }
    sums = _named(as_matrix(tallies) * holds[records["user_class"]])
    return _table(columns | sums | {name: batch_tallies[name] for name in BATCH_SUMS})


def over_time(scenario: Scenario, bins: np.ndarray, holds: np.ndarray) -> "DataFrame":
    """`bins` has a row of end frame, peak users, peak bandwidth, scaled frames and running sums."""
    end_frame, users_peak, peak_hz, scaled_frames = bins[:, :4].T
    frames = np.diff(end_frame, prepend=0)
    columns = {
        "start_s": (end_frame - frames) * scenario.frame.duration_s,
        "frames": frames.astype(np.int64),
        "users_peak": users_peak.astype(np.int64),
        "bandwidth_peak_mhz": peak_hz / 1e6,
        "scaled_frames": scaled_frames.astype(np.int64),
    }
    return _table(columns | _named(np.diff(bins[:, 4:], axis=0, prepend=0) * holds.prod(axis=0)))


def by_batch(
    scenario: Scenario, batches: list[tuple[int, np.ndarray]], holds: np.ndarray
) -> "DataFrame":
    start_frame = np.array([0] + [end_frame for end_frame, _ in batches[:-1]])
    sums = np.diff([totals for _, totals in batches], axis=0, prepend=0) * holds
    columns = {
        "start_s": start_frame.repeat(len(holds)) * scenario.frame.duration_s,
        "class": np.tile(_class_names(scenario), len(batches)),
    }
    return _table(columns | _named(sums.reshape(-1, len(TALLIES))))


def latency(scenario: Scenario, delivered: np.ndarray) -> "DataFrame":
    """From arrival to decoded: the wait, the frames in the queue, the processing.

    A packet counts at the end of its bin. On the ideal link the bins are whole frames.
    """
    rows: list[tuple[Any, ...]] = []
    for (name, own), packets in zip(scenario.by_class().items(), delivered, strict=True):
        frames = _latency_frames(own, scenario.latency_steps, scenario.latency_bins_of(own))
        whole = np.ceil(frames - 1e-9).astype(np.int64)
        rows += zip(repeat(name), whole, frames * own.frame.duration_ms, packets, strict=False)
    names = "class", "latency_frames", "latency_ms", "packets"
    return _table(dict(zip(names, zip(*rows, strict=True), strict=True)))


def _latency_frames(own: Scenario, steps: int, bins: int) -> np.ndarray:
    if own.nr is None:
        return own.wait_frames + 1 + own.frame.count(own.qos.decoding_ms / 1e3) + np.arange(bins)
    ends = own.processing_frames + 1 + np.arange(bins) / steps
    return ends.clip(max=own.qos.deadline_ms / own.frame.duration_ms)


def losses(scenario: Scenario, logged: np.ndarray) -> "DataFrame":
    order = np.lexsort([logged[name] for name in ("fate", "entered_frame", "user", "lost_frame")])
    earliest = logged[order[: scenario.record.max_losses]]
    columns = {name: earliest[name] for name in ("user", "entered_frame", "lost_frame")}
    return _table(columns | {"cause": np.where(earliest["fate"] == LATE, "late", "corrupted")})


def shortfalls(trace: "DataFrame", frames: int) -> Iterator[str]:
    user_frames = trace["user_frames"].sum()
    if not user_frames:
        yield "nobody was in the cell during the run"
    if unserved := trace["unserved_frames"].sum():
        share = _percent(unserved, user_frames)
        yield f"users went unserved, with no bandwidth or no power, in {share} of user-frames"
    if trace["unreachable_frames"].any():
        yield (
            "packets were late because their user's SINR was so low that the control of one grant "
            "would fill the carrier; widen cell.bandwidth_mhz, or raise nr.symbols"
        )
    if scaled := trace["scaled_frames"].sum():
        share = _percent(scaled, frames)
        yield f"its request was scaled down to cell.bandwidth_mhz in {share} of frames"
    if (peak_mhz := trace["bandwidth_peak_mhz"].max()) > _WIDEST_CARRIER_MHZ:
        yield f"it used {peak_mhz:,.0f} MHz, and no carrier is wider than {_WIDEST_CARRIER_MHZ} MHz"


def _percent(part: float, whole: float) -> str:
    return f"{100 * part / whole:.3g}%"


def _class_names(scenario: Scenario) -> np.ndarray:
    return np.array(list(scenario.classes) or ["all"], object)


def _named(sums: np.ndarray) -> dict[str, np.ndarray]:
    columns = dict(zip(TALLIES, sums.T, strict=True))
    return columns | {name: columns[name].astype(np.int64) for name in COUNTED}


def _table(columns: dict[str, Any]) -> "DataFrame":
    from pandas import DataFrame

    return DataFrame(columns)
