"""The estimated measure in a result's tables, checked against the count of the same run."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from urllcsim.simulator import Run
from urllcsim.simulator.estimation.samples import Columns, share_of

from .intervals import loss_interval
from .pooling import Row, ratio

LOSS, LATE, LATER = (
    [f"{name}_estimated{end}" for end in ("", "_low", "_high")]
    for name in ("loss", "late", "later")
)

_CONTRADICTION = 1e-6  # the chance that a count lies this far above a right estimate


def checked(estimated: Mapping[str, Any], counted: Mapping[str, Any], doubted: Any = False) -> Row:
    """The estimate's columns, for rows that have their counted ones.

    Where it has only a bound, the count's may be tighter. Where it is `doubted`, or the run lost
    far more than it allows, the losses lie in frames that no ensemble met, and the count stands in.
    """
    lost = counted["late"] + counted["corrupted"]
    judged, high = lost + counted["delivered"], counted["loss_high"]
    surely = loss_interval(lost, judged, counted["dispersion"], _CONTRADICTION)[0]
    allowed = np.where(estimated["late_estimated_low"] > 0, estimated[LOSS[2]], estimated[LOSS[0]])
    doubted = doubted | (surely > allowed)
    found = dict(estimated)
    for (value, low, top), packets in (LOSS, lost), (LATE, counted["late"]):
        # Too few hits say little, so the count may well say more, at either end.
        is_rough = estimated["late_estimated_low"] == 0
        least = counted["loss_low"] * (low in LOSS)
        found[top] = np.where(is_rough, np.fmin(found[top], high), found[top])
        found[low] = np.where(is_rough, np.fmax(found[low], least), found[low])
        found[low] = np.minimum(found[low], found[top])
        own = np.clip(found[value], found[low], found[top])
        found[value] = np.where(doubted, np.fmax(own, ratio(packets, judged)), own)
        found[low] = np.where(doubted, least, found[low])
        found[top] = np.where(doubted, np.fmax(high, found[value]), found[top])
    return found


def of_users(run: Run, counted: Mapping[str, Any]) -> Columns:
    """A user whom no ensemble met has the value of its class, and the bound of its count."""
    users, names = len(counted["user"]), list(run.scenario.by_class())
    if (found := run.estimated) is None:
        return {key: np.full(users, np.nan) for key in (*LOSS, *LATE)}
    own = {k: np.append(v, np.full(users - len(v), np.nan)) for k, v in found.users.items()}
    unmet, user_class = np.isnan(own[LOSS[0]]), [names.index(name) for name in counted["class"]]
    for key in LOSS[0], LATE[0]:
        own[key] = np.where(unmet, found.classes[key][user_class], own[key])
    for _, low, high in LOSS, LATE:
        own[low], own[high] = np.where(unmet, 0.0, own[low]), np.where(unmet, 1.0, own[high])
    return checked(own, counted, np.isin(counted["user"], found.upset_users))


def of_class(run: Run, name: str, counted: Row) -> Row:
    """Of the class of this name, or else of the whole cell."""
    if (found := run.estimated) is None:
        return dict.fromkeys((*LOSS, *LATE), np.nan)
    names = list(run.scenario.classes)
    columns, row = (found.classes, names.index(name)) if name in names else (found.cell, 0)
    own = {key: values[row] for key, values in columns.items()}
    return checked(own, counted, np.isnan(own[LOSS[0]]))


def over_time(run: Run, trace: Mapping[str, Any], users: Mapping[str, Any]) -> Columns:
    """A bin has the loss of its period, and the share of its users whose own meets the target."""
    edges_s = np.append(trace["start_s"], trace["end_s"][-1])
    if (found := run.estimated) is None:
        return dict.fromkeys((*LOSS, "availability_estimated"), np.nan + edges_s[1:])
    frame_s = run.scenario.frame.duration_s
    period = found.period_ends.searchsorted(edges_s[:-1] / frame_s + 0.5)
    empty = np.where(trace["user_frames"], 0.0, np.nan)

    def user_frames(chosen: Any) -> np.ndarray:
        edges, total = np.rint(edges_s / frame_s), 0.0
        for key, sign in ("join_s", 1), ("leave_s", -1):
            frames = np.sort(np.rint(users[key][chosen] / frame_s))
            before = frames.searchsorted(edges)
            total += sign * (before * edges - np.append(0, frames.cumsum())[before])
        return np.diff(total)

    served = ratio(user_frames(users["availability_estimated"] == 1), user_frames(slice(None)))
    served += np.nan if found.is_saturated else 0.0
    losses = {key: found.periods[key][period] + empty for key in LOSS}
    return losses | {"availability_estimated": served}


def latency_tail(run: Run) -> Columns:
    """For each row of the table of latencies, the share of packets that are later or lost."""
    bins = list(map(run.scenario.latency_bins_of, run.scenario.by_class().values()))
    if run.estimated is None:
        return dict.fromkeys(LATER, np.full(sum(bins), np.nan))
    return {
        key: np.concatenate([own[:count] for own, count in zip(values, bins, strict=True)])
        for key, values in zip(LATER, run.estimated.latency_tail, strict=True)
    }


def of_runs(runs: Any, counted: Row, alpha: float) -> Row:
    """Pooled over `Runs`, whose placements are the samples. If few, their own intervals serve."""
    judged = runs.weighted("loss_counted")[1]
    means = {key: runs.mean(key) for key in (*LOSS, *LATE)}
    if np.isnan(means[LOSS[0]]):
        return means
    loss, late = (
        share_of(part.sum(0), judged.sum(0), np.zeros(judged.shape[1], int), 1, alpha)
        for part in (runs.weighted(key)[0] for key in (LOSS[0], LATE[0]))
    )
    is_saturated = np.isnan(runs.mean("availability_estimated"))
    if loss.low > 0 and late.low > 0 and not is_saturated:
        means |= dict(zip((*LOSS, *LATE), np.ravel([loss, late]), strict=True))
    return {key: float(value) for key, value in checked(means, counted).items()}
