"""A late packet that a branch met, and the frames of the path that led to it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..mac.queues import Record, backlog_bits, frames_left
from ..numerics.compiling import kernel
from .ensemble import Ensemble
from .estimator import Estimator
from .planning import SECOND
from .timeline import Timeline


class LatePath(NamedTuple):
    user_id: int
    rows: list[dict[str, Any]]
    """The user's frames, of which the last has the loss."""


def late_path(
    timeline: Timeline, user_id: int | None, near_frame: int | None, frames: int
) -> LatePath | None:
    """The likeliest that a round of ensembles meets: of one user and near one frame, if given."""
    estimator = Estimator(timeline)
    effort = estimator.planner.worthwhile(SECOND, 60 * SECOND)
    estimator.find_lead(effort)
    met: list[tuple[Any, ...]] = []
    for make in estimator.ensembles(effort, user_id):
        (ensemble := make()).run()
        ids, late = ensemble.window.user_id[ensemble.rows], ensemble.state.tallies["late"]
        row = int(late.argmax() if user_id is None else ids.searchsorted(user_id))
        away = 0 if near_frame is None else abs(ensemble.window.phases.tally_from - near_frame)
        if late[row] > 0:
            met.append((away, -late[row] * ensemble.weight, len(met), make, row, int(ids[row])))
    for *_, make, row, found_id in sorted(met):
        if paths := _paths_to_a_loss(make(), row):
            return LatePath(found_id, _watched(make, row, paths, frames))
    return None


def _paths_to_a_loss(ensemble: Ensemble, row: int) -> list[int]:
    """For each frame up to the heaviest loss of this user, the path that it descends from."""
    paths, parents, heaviest = ensemble.state.paths, [], (0.0, 0, 0)
    for t in range(len(ensemble.window.frames)):
        ensemble.select(t)
        parents.append(paths["parent"].tolist())
        ensemble.open(t, range(len(paths)))
        ensemble.serve(t, range(len(paths)))
        weights = paths["weight"] * (paths["late_row"] == row) * (t >= ensemble.stretch.tally_from)
        heaviest = max(heaviest, (weights.max(), t, int(weights.argmax())))
    weight, last, path = heaviest
    lineage = [path]
    for t in range(last, 0, -1):
        lineage.append(parents[t][lineage[-1]])
    return lineage[::-1] if weight else []


def _watched(
    make: Callable[[], Ensemble], row: int, lineage: list[int], frames: int
) -> list[dict[str, Any]]:
    ensemble, rows = make(), []
    ensemble.stretch = ensemble.stretch._replace(tally_from=0)
    state, window = ensemble.state, ensemble.window
    for t, path in enumerate(lineage):
        ensemble.select(t)
        for some in range(path), range(path, path + 1), range(path + 1, len(state.paths)):
            state.tallies[:] = 0
            ensemble.open(t, some)
            shown = _shown(state.queues[path, row], state.batches[path, row], window.frames[t])
            [(fading, *_)] = ensemble.shown(t, range(path, path + 1), np.array([row]))
            ensemble.serve(t, some)
            is_there = window.present[window.span_at[t], ensemble.rows[row]]
            if path in some and is_there and t >= len(lineage) - frames:
                rows.append(_row(ensemble, t, path, row, fading[0], *shown))
    return rows


@kernel
def _shown(queue: Record, batches: np.ndarray, frame: int) -> tuple[float, int]:
    if not queue.batches:
        return 0.0, 0
    return backlog_bits(queue, batches), frames_left(queue, batches, frame)


def _row(
    ensemble: Ensemble, t: int, path: int, row: int, fading: float, backlog: float, left: int
) -> dict[str, Any]:
    """The tallies must be those of this path and frame alone."""
    state, window, frame = ensemble.state, ensemble.window, ensemble.window.frames[t]
    tally, weight = state.tallies[row], state.paths["weight"][path]
    block_bits = (
        state.grants["block_bits"][row] if backlog and tally["bandwidth_hz_frames"] else 0.0
    )
    reserved_hz = window.grants[window.span_at[t], 0].sum()
    return {
        "frame": frame,
        "time_s": frame * window.timeline.engine.scenario.frame.duration_s,
        "gain": state.links["gain"][row],
        "fading": fading,
        "bandwidth_hz": tally["bandwidth_hz_frames"],
        "cell_bandwidth_hz": reserved_hz or state.tallies["bandwidth_hz_frames"].sum(),
        "power_w": tally["power_w_frames"],
        "arrived": int(tally["generated"]),
        "backlog_bits": backlog,
        "frames_left": left,
        "block_bits": block_bits,
        "sent_bits": min(block_bits, backlog),
        "block_failed": bool(tally["failed_blocks"]),
        "delivered": round((tally["delivered"] + tally["corrupted"]) / weight),
        "late": round(tally["late"] / weight),
        "corrupted": 0,
    }
