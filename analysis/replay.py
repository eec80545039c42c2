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

from .accounts import Account, Served, account_of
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
) -> tuple[tuple[pd.DataFrame, pd.DataFrame], str | None]:
    """The user's frames and transmissions in the window, and any departure from the stored run.

    Queues and allocators remember, so it starts from frame 0. It stops where the window's bin of
    time ends, the first point at which the stored counts can be compared.
    """
    scenario = result.scenario
    bin_ends_s = rows_of(result.trace, name)["end_s"].to_numpy()
    bin_ends = np.rint(bin_ends_s / scenario.frame.duration_s).astype(np.int64)
    stop = int(bin_ends[bin_ends.searchsorted(window.stop)])
    stay = rows_of(result.users, name).set_index("user").loc[user]
    first, last = np.rint(stay[["join_s", "leave_s"]].to_numpy(float) / scenario.frame.duration_s)
    watch = _Watch(user, account := account_of(scenario)())
    simulation = Simulation(
        scenario, allocator, result.seed, processes=processes, observers=[watch], threads=cores()
    )
    with progress(f"Replaying {name}", stop) as show:
        simulation.advance(max(window.start, int(first)), show)
        while simulation.frame < min(window.stop, last) and (frame := simulation.observe()):
            watch.open(frame, simulation.tallies)
            simulation.advance(1)
        simulation.advance(stop - simulation.frame, show)
    tables = pd.DataFrame(watch.rows), pd.DataFrame(account.transmissions)
    return tables, _departure(result, name, simulation.finish(), stop)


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

    def __init__(self, user: int, account: Account) -> None:
        self._user, self._account, self._generated = user, account, 0.0
        self._opened: tuple[Frame, np.ndarray] | None = None
        self.rows: list[dict[str, Any]] = []

    def open(self, frame: Frame, tallies: np.ndarray) -> None:
        self._opened = frame, tallies

    def served(self, engine: Engine, frames: range) -> None:
        opened, self._opened = self._opened, None
        if (row := engine.row_of(self._user)) is None:
            return
        tallies = engine.state["tallies"]
        if opened:
            self.rows.append(self._row(engine, row, *opened))
        self._generated = (opened[1] if opened else tallies)["generated"][row]
        self._account.remember(engine, row)

    def _row(self, engine: Engine, row: int, frame: Frame, before: np.ndarray) -> dict[str, Any]:
        tallies = engine.state["tallies"]
        added = {key: tallies[key] - before[key] for key in before.dtype.names or ()}
        bandwidth_hz = added["bandwidth_hz_frames"][row]
        blocks = self._account.blocks(Served(engine, row, frame, bandwidth_hz))
        return {
            "frame": frame.index,
            "time_s": frame.index * engine.scenario.frame.duration_s,
            "gain": frame.gain[row],
            "fading": frame.fading[row],
            "bandwidth_hz": bandwidth_hz,
            "cell_bandwidth_hz": added["bandwidth_hz_frames"].sum(),
            "power_w": added["power_w_frames"][row],
            "arrived": int(before["generated"][row] - self._generated),
            "backlog_bits": frame.backlog_bits[row],
            "frames_left": frame.frames_left[row],
            "block_bits": blocks["block_bits"],
            "sent_bits": min(blocks["block_bits"], frame.backlog_bits[row]),
            **blocks,
            **{fate: int(added[fate][row]) for fate in _COUNTED[2:]},
        }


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
