"""Running a stored run again, with one user watched frame by frame."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from urllcsim.base.progress import progress
from urllcsim.simulator import Allocator, Estimate, Frame, Run, Simulation
from urllcsim.simulator.cell import UserProcess
from urllcsim.simulator.engine.engine import Engine
from urllcsim.simulator.engine.observer import Observer
from urllcsim.simulator.estimation.lineage import LatePath, late_path
from urllcsim.simulator.numerics.cores import cores
from urllcsim.simulator.radio.ideal import block_of

from .reports.reportable import Result
from .results.result import rows_of

_COUNTED = "user_frames", "generated", "delivered", "late", "corrupted"


def replay(
    result: Result,
    name: str,
    allocator: Allocator,
    user: int,
    window: range,
    processes: Iterable[UserProcess],
) -> tuple[pd.DataFrame, str | None]:
    """The user's frames in the window, and how the replay departs from the stored run, if at all.

    Queues and allocators remember, so it starts from frame 0. It stops where the window's bin of
    time ends, the first point at which the stored counts can be compared.
    """
    scenario = result.scenario
    bin_ends_s = rows_of(result.trace, name)["end_s"].to_numpy()
    bin_ends = np.rint(bin_ends_s / scenario.frame.duration_s).astype(np.int64)
    stop = int(bin_ends[bin_ends.searchsorted(window.stop)])
    stay = rows_of(result.users, name).set_index("user").loc[user]
    first, last = np.rint(stay[["join_s", "leave_s"]].to_numpy(float) / scenario.frame.duration_s)
    watch = _Watch(user)
    simulation = Simulation(
        scenario, allocator, result.seed, processes=processes, observers=[watch], threads=cores()
    )
    with progress(f"Replaying {name}", stop) as show:
        simulation.advance(max(window.start, int(first)), show)
        while simulation.frame < min(window.stop, last) and (frame := simulation.observe()):
            watch.open(frame, simulation.tallies)
            simulation.advance(1)
        simulation.advance(stop - simulation.frame, show)
    return pd.DataFrame(watch.rows), _departure(result, name, simulation.finish(), stop)


def replay_branch(
    result: Result,
    name: str,
    allocator: Allocator,
    wanted: tuple[int | None, int | None, int],
    processes: Iterable[UserProcess],
) -> tuple[LatePath | None, str | None]:
    """A late packet in a branch of the run, as `late_path` finds it; and any departure."""
    options: Any = {"processes": processes, "estimate": Estimate(), "threads": cores()}
    simulation = Simulation(result.scenario, allocator, result.seed, **options)
    with progress(f"Replaying {name}", result.scenario.frames) as show:
        simulation.advance(on_progress=show)
    timeline, simulation.timeline = simulation.timeline, None
    if departure := _departure(result, name, simulation.finish(), simulation.frame):
        return None, departure
    return late_path(timeline, *wanted) if timeline and timeline.spans else None, None


class _Watch(Observer):
    """Makes a row of each frame that it is shown, from what that adds to the user's tallies."""

    def __init__(self, user: int) -> None:
        self._user, self._generated = user, 0.0
        self._opened: tuple[Frame, np.ndarray] | None = None
        self.rows: list[dict[str, Any]] = []

    def open(self, frame: Frame, tallies: np.ndarray) -> None:
        self._opened = frame, tallies

    def served(self, engine: Engine, frames: range) -> None:
        state, opened, self._opened = engine.state, self._opened, None
        for row in np.flatnonzero(engine.present.user_id == self._user):
            if opened is None:
                self._generated = state["tallies"]["generated"][row]
                return
            frame, before = opened
            added = {key: state["tallies"][key] - before[key] for key in before.dtype.names or ()}
            grant, generated = state["grants"][row].copy(), before["generated"][row]
            grant["bandwidth_hz"] = added["bandwidth_hz_frames"][row]  # none, if a band left it out
            channel = frame.gain[row], frame.fading[row], frame.index
            block_bits, fails = block_of(engine.link, state["users"][row], grant, *channel)
            sent_bits = min(block_bits, frame.backlog_bits[row])
            per_block = state["queues"]["errors_per_block"][row]
            self.rows.append(
                {
                    "frame": frame.index,
                    "time_s": frame.index * engine.scenario.frame.duration_s,
                    "gain": frame.gain[row],
                    "fading": frame.fading[row],
                    "bandwidth_hz": grant["bandwidth_hz"],
                    "cell_bandwidth_hz": added["bandwidth_hz_frames"].sum(),
                    "power_w": added["power_w_frames"][row],
                    "arrived": int(generated - self._generated),
                    "backlog_bits": frame.backlog_bits[row],
                    "frames_left": frame.frames_left[row],
                    "block_bits": block_bits,
                    "sent_bits": sent_bits,
                    "block_failed": bool(fails and sent_bits and per_block),
                    **{fate: int(added[fate][row]) for fate in _COUNTED[2:]},
                }
            )
            self._generated = generated


def _departure(result: Result, name: str, run: Run, stop: int) -> str | None:
    """Losses are too rare to tell two runs apart, so each bin's counts and band are compared."""
    again = run.trace
    stored = rows_of(result.trace, name).iloc[: len(again)]
    again = again.assign(bandwidth_mean_mhz=again["bandwidth_hz_frames"] / again["frames"] / 1e6)
    for key in (*_COUNTED, "bandwidth_mean_mhz"):
        was, now = stored[key].to_numpy(), again[key].to_numpy()
        same = was == now if key in _COUNTED else np.isclose(was, now, rtol=1e-6, atol=1e-9)
        for row in np.flatnonzero(~same):
            start_s = again["start_s"][row]
            return f"from {start_s:g} s, {key} is {now[row]:.7g} where {was[row]:.7g} is stored"

    losses = rows_of(result.losses, name).query(f"lost_frame < {stop}")
    if losses[run.losses.columns].to_numpy().tolist() != run.losses.to_numpy().tolist():
        return "the packets that it loses are not the stored ones"
    return None
