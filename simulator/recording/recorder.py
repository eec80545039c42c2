"""Collects a run's tallies by user, by bin of time and by batch."""

from typing import Any

import numpy as np

from urllcsim.scenarios import Scenario

from ..mac.queues import packets_queued
from ..numerics.compiling import kernel
from . import tables
from .run import Run
from .tallies import BATCH_TALLY, LOSS, MEASURED, TALLIES, TOTALS, Log, as_matrix

_MAX_LOGGED_LOSSES = 2_000_000  # by all users between two calls of `end_span`
_KEPT = "users", "places", "tallies", "batch_tallies"  # of a user who has left

Arrays = Any
"""The engine's `State`: an array for each name, with a row for each user present."""


class _History(list[Any]):
    """Entries that never change, which a copy of the run therefore shares."""

    def __deepcopy__(self, memo: dict[int, object]) -> "_History":
        return _History(self)


class Recorder:
    _users_peak: int
    _peak_hz: float
    _scaled_frames: int

    def __init__(self, scenario: Scenario, state: Arrays, peak_users: int, threads: int) -> None:
        self._scenario, self._state = scenario, state
        self.notes: list[str] = []
        self.valid: dict[str, Any] = {}
        """Of each of the `MEASURED` tallies, whether it holds, or for which classes."""
        state.declare("batch_tallies", BATCH_TALLY)
        classes = scenario.by_class().values()
        bins = max(map(scenario.latency_bins_of, classes))
        self._latency = [np.zeros((len(classes), bins), np.int64) for _ in range(threads)]
        self._totals = [np.zeros(1, TOTALS) for _ in range(threads)]
        self._logs: dict[int, Log] = {}
        affordable = _MAX_LOGGED_LOSSES // max(1, peak_users)
        self._open_bin(min(scenario.record.max_losses_per_user, affordable))
        self._left_totals = np.zeros((len(classes), len(TALLIES)))
        self._joined, self._left = _History(), _History()
        self._bins, self._batches, self._losses = _History(), _History(), _History()
        self._losses_kept = 0
        self._fullest = state["users"].copy(), state["places"].copy()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_logs": {}}  # their room for losses is empty between spans

    def log(self, thread: int, users: int) -> Log:
        """A thread's log, with room for all that so many users can lose."""
        room, log = users * self._losses_per_user, self._logs.get(thread)
        if log is None or len(log.losses) < room:
            losses = np.empty(room * 5 // 4, LOSS)
            log = self._logs[thread] = Log(self._latency[thread], losses, self._totals[thread])
        return log

    def note_band(self, total_hz: float, scaled_frames: int) -> None:
        """For frames whose grants stood, which the step therefore did not add up."""
        self._peak_hz = max(self._peak_hz, total_hz)
        self._scaled_frames += scaled_frames

    def end_span(self) -> None:
        """Collect what the frames just served have left in the logs."""
        users = self._state["users"]
        self._users_peak = max(self._users_peak, len(users))
        if len(users) > len(self._fullest[0]):
            self._fullest = users.copy(), self._state["places"].copy()
        for log in self._logs.values():
            if count := log.totals.item()[0]:
                self._losses.append(log.losses[:count].copy())
                self._losses_kept, log.totals["losses"] = self._losses_kept + count, 0

    def join(self, name: str, frame: int, x_m: float, y_m: float) -> None:
        self._joined.append((name, frame, x_m, y_m))

    def leave(self, rows: slice) -> None:
        """Keep the tallies of users who are about to be removed. Their packets are abandoned."""
        self._count_queued(rows, "abandoned")
        self._keep(rows)

    def total(self) -> dict[str, float]:
        """The running sums of all users so far."""
        return dict(zip(TALLIES, self._by_class().sum(axis=0).tolist(), strict=True))

    def _by_class(self) -> np.ndarray:
        totals, state = self._left_totals.copy(), self._state
        _add_by_class(state["users"], as_matrix(state["tallies"]), totals)
        return totals

    def close_bin(self, frame: int) -> None:
        self.note_band(*self._totals[0].item()[2:])
        own = frame, self._users_peak, self._peak_hz, self._scaled_frames
        self._bins.append(np.concatenate([own, self._by_class().sum(axis=0)]))
        full = self._losses_kept >= self._scenario.record.max_losses
        self._open_bin(0 if full else self._losses_per_user)

    def close_batch(self, frame: int) -> None:
        _close_batch(self._state["tallies"], self._state["batch_tallies"])
        self._batches.append((frame, self._by_class()))

    def finish(self, frame: int, seed: int, wall_s: float) -> Run:
        self._count_queued(slice(None), "pending")
        # Observing this frame may have closed a bin or a batch, which its packets then join.
        if self._bins and self._bins[-1][0] == frame:
            self._users_peak, self._peak_hz, self._scaled_frames = self._bins.pop()[1:4]
        if self._batches and self._batches[-1][0] == frame:
            self._batches.pop()
        self.close_bin(frame)
        self.close_batch(frame)
        self._keep(slice(None))

        holds = np.ones_like(self._left_totals)
        for name in MEASURED:
            holds[:, TALLIES.index(name)] = np.where(self.valid.get(name, False), 1.0, np.nan)
        kept = [
            np.frombuffer(b"".join(parts), self._state[name].dtype)
            for name, parts in zip(_KEPT, zip(*self._left, strict=True), strict=True)
        ]
        by_id, scenario = kept[0]["id"].argsort(), self._scenario
        trace = tables.over_time(scenario, np.array(self._bins), holds)
        return Run(
            scenario,
            seed,
            tables.by_user(scenario, self._joined, [a[by_id] for a in kept], self._fullest, holds),
            trace,
            tables.by_batch(scenario, self._batches, holds),
            tables.latency(scenario, np.sum(self._latency, axis=0)),
            tables.losses(scenario, np.concatenate([np.empty(0, LOSS), *self._losses])),
            (*self.notes, *tables.shortfalls(trace, frame)),
            wall_s,
        )

    def _open_bin(self, losses_per_user: int) -> None:
        self._losses_per_user = losses_per_user
        self._users_peak, self._peak_hz, self._scaled_frames = 0, 0.0, 0
        for totals in self._totals:
            totals[0] = 0, losses_per_user, 0.0, 0

    def _count_queued(self, rows: slice, fate: str) -> None:
        state = self._state
        state["tallies"][fate][rows] = packets_queued(state["queues"][rows], state["batches"][rows])

    def _keep(self, rows: slice) -> None:
        users, _, tallies, batch_tallies = arrays = [self._state[name][rows] for name in _KEPT]
        _close_batch(tallies, batch_tallies)
        _add_by_class(users, as_matrix(tallies), self._left_totals)
        self._left.append(tuple(array.tobytes() for array in arrays))


@kernel
def _add_by_class(users: np.ndarray, tallies: np.ndarray, totals: np.ndarray) -> None:
    for row in range(len(users)):
        for column in range(totals.shape[1]):
            totals[users[row].user_class, column] += tallies[row, column]


@kernel
def _close_batch(tallies: np.ndarray, batch_tallies: np.ndarray) -> None:
    for row in range(len(tallies)):
        tally, sums = tallies[row], batch_tallies[row]
        lost = tally.late + tally.corrupted - sums.lost_before
        judged = tally.delivered + tally.late + tally.corrupted - sums.judged_before
        sums.lost_before += lost
        sums.judged_before += judged
        sums.batches += judged > 0
        sums.lost_squared += lost * lost
        sums.lost_by_judged += lost * judged
        sums.judged_squared += judged * judged
