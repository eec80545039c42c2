"""Whether one allocator serves its users: at some K in a given band, or in some band."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from urllcsim.scenarios import InputError, Scenario, load_scenario
from urllcsim.simulator import Estimate, GainAllocator, Scheduler
from urllcsim.simulator.estimation.estimate import SATURATED
from urllcsim.simulator.traffic import traffic_model

from ..execution.job import Job, estimate_for
from ..execution.resuming import Resumable
from ..execution.source import AllocatorSource
from ..results.notation import counted
from ..statistics.best import ESTIMATED, EXACT
from ..statistics.intervals import ALPHA
from ..statistics.repeats import Runs
from ..statistics.verdicts import MET, MISSED, UNDECIDED
from .stopping import seeds_of

BY_CELL, BY_USER = "counted by cell", "counted by user"

_LEAST_REPEATS = {EXACT: 100, ESTIMATED: 4, BY_CELL: 20, BY_USER: 4}
_ESTIMATED_USERS = 400  # in all placements, but in no more placements than are counted by cell
_ESTIMATED_DEADLINES = 1000  # the length of a run, in which its empty start hardly counts
_NR_EFFORT = 4  # times the ideal link's, since each subband's fading is drawn for a whole window
_LOSSES_ALLOWED = {BY_CELL: 30, BY_USER: 15}  # by the target, which sets a run's length


class NoEstimateError(InputError):
    """The allocator cannot be copied, or no estimate was wanted."""


def trials_for(availability: float) -> int:
    """The fewest trials of which one may fail. Fewer cannot tell this availability from 1."""
    return math.ceil(round(1 / max(1 - availability, 1e-12), 6))


@dataclass
class Trial(ABC):
    """One allocator, at any value of what is searched for."""

    resumable: Resumable
    scenario: Scenario
    availability: float
    seed: int
    repeats: int | None
    duration_s: float | None
    estimate: Estimate | bool
    label: str
    source: AllocatorSource
    measure: str
    passed: dict[Any, bool] = field(default_factory=dict)
    """The latest word on each value that was tried."""

    @abstractmethod
    def seeds(self, value: Any) -> range: ...

    @abstractmethod
    def job(self, value: Any, seeds: Sequence[int]) -> Job: ...

    @abstractmethod
    def describe(self, value: Any) -> str: ...

    @abstractmethod
    def bracket(self) -> tuple[Any, Any]:
        """The best value that has passed, and the next that has failed; None for one not found."""

    def runs(self, value: Any, seeds: Sequence[int], job: Job | None = None) -> Runs:
        title = f"Trying {self.label} with {self.describe(value)}"
        (runs,) = self.resumable.summaries([job or self.job(value, seeds)], title)
        if isinstance(runs, InputError):
            raise InputError(f"With {self.describe(value)}: {runs}")
        return Runs(runs)

    def served(self, value: Any, seeds: range, optimistic: bool) -> np.ndarray:
        """Each placement's availability."""
        runs = self.runs(value, seeds)
        # So near saturation, a band is not to be relied on.
        saturated = np.char.find(runs["notes"].astype(str), SATURATED) >= 0
        if np.isnan(availability := np.where(saturated, 0.0, runs["best_availability"])).any():
            notes = next((f": {notes}" for notes in runs["notes"].flat if notes), "")
            raise NoEstimateError(f"{self.label} has no exact or estimated availability{notes}")
        return availability

    def passes(self, value: Any, optimistic: bool = True, most_repeats: int | None = None) -> bool:
        seeds = self.seeds(value)[:most_repeats]
        allowed = (1 - self.availability + 1e-12) * len(seeds)
        # A tenth of the placements is often enough to fail.
        steps = (seeds[: max(2, math.ceil(len(seeds) / 10))], seeds) if value else ()
        passes = all((1 - self.served(value, some, optimistic)).sum() <= allowed for some in steps)
        self.passed[value] = passes
        return passes


class BandTrial(Trial):
    """The scenario's own users, in a band of so many MHz; or with None, in any."""

    def seeds(self, value: float | None) -> range:
        return seeds_of(self.seed, self.repeats or 1)

    def job(self, value: float | None, seeds: Sequence[int]) -> Job:
        scenario = load_scenario(self.scenario, {"cell.bandwidth_mhz": value} if value else {})
        return Job(
            scenario, self.source, seeds, estimate=estimate_for(value is not None and self.estimate)
        )

    def describe(self, value: float | None) -> str:
        return f"{value:g} MHz" if value else "any band"

    def bracket(self) -> tuple[Any, Any]:
        best = min((mhz for mhz, passed in self.passed.items() if passed), default=None)
        failed = (mhz for mhz, passed in self.passed.items() if not passed)
        return best, max((mhz for mhz in failed if mhz < (best or math.inf)), default=None)


class UsersTrial(Trial):
    """So many users, who stand at random on the road, in the scenario's band."""

    def trials_per_repeat(self, users: int) -> int:
        return max(1, users) if self.measure in (BY_USER, ESTIMATED) else 1

    def seeds(self, value: int) -> range:
        needed = math.ceil(trials_for(self.availability) / self.trials_per_repeat(value))
        if self.measure == ESTIMATED:
            needed = max(needed, min(_ESTIMATED_USERS // max(1, value), _LEAST_REPEATS[BY_CELL]))
        usual = max(_LEAST_REPEATS[self.measure], needed)
        return seeds_of(self.seed, usual if self.repeats is None else self.repeats)

    def job(self, value: int, seeds: Sequence[int], stretch: float = 1.0) -> Job:
        keys = {"users.count": value, "duration_s": stretch * self._run_s(value)}
        # One wrong verdict on a cell could fail its K, so all runs of the placements share the 5%.
        alpha = ALPHA / (2 * len(self.seeds(value))) if self.measure == BY_CELL else ALPHA
        # An ensemble's cost grows with the users and with the frames that a packet may wait.
        spare = Estimate.spare * max(0.25, value * self._deadline_frames / 2000)
        spare *= _NR_EFFORT if self.scenario.nr else 1
        if not issubclass(self.source.kind, GainAllocator | Scheduler):
            spare += Estimate.spare * self._deadline_frames / 8
        estimate = estimate_for(self.measure == ESTIMATED and self.estimate, spare)
        return Job(load_scenario(self.scenario, keys), self.source, seeds, alpha, estimate=estimate)

    def describe(self, value: int) -> str:
        return counted(value, "user")

    def bracket(self) -> tuple[Any, Any]:
        best = max((users for users, passed in self.passed.items() if passed), default=0)
        failed = (users for users, passed in self.passed.items() if not passed)
        return best, min((users for users in failed if users > best), default=None)

    def served(self, value: int, seeds: range, optimistic: bool) -> np.ndarray:
        """Where losses are counted, `optimistic` takes the undecided for served."""
        if self.measure in (EXACT, ESTIMATED):
            return super().served(value, seeds, optimistic)
        runs = self.runs(value, seeds)
        if self.measure == BY_USER:
            return runs["availability_counted_high" if optimistic else "availability_counted_low"]
        verdict = runs["verdict"].copy()
        # Of many placements, chance leaves a few undecided that are far under the target.
        if (undecided := verdict == UNDECIDED).any() and not (optimistic or self.duration_s):
            again = runs["seed"][undecided].tolist()
            verdict[undecided] = self.runs(value, again, self.job(value, again, 4))["verdict"][0]
        return 1.0 * (verdict != MISSED if optimistic else verdict == MET)

    @property
    def _deadline_frames(self) -> int:
        return max(own.service_frames for own in self.scenario.by_class().values())

    def _run_s(self, users: int) -> float:
        scenario = self.scenario
        if self.duration_s:
            return self.duration_s
        if self.measure == EXACT:  # the allocation never changes
            return scenario.frame.duration_s
        if self.measure == ESTIMATED:
            return _ESTIMATED_DEADLINES * self._deadline_frames * scenario.frame.duration_s
        classes = scenario.by_class().values()
        allowed = [own.qos.max_loss * traffic_model(own).packets_per_frame for own in classes]
        allowed_per_s = np.array(allowed) / scenario.frame.duration_s
        if self.measure == BY_CELL:
            shares = np.array([own.share for own in scenario.classes.values()] or [1.0])
            allowed_per_s *= np.maximum(1, users * shares / shares.sum())
        return float(_LOSSES_ALLOWED[self.measure] / allowed_per_s.min())
