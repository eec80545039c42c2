"""The one kind of work behind `run`, `sweep` and `capacity`, and how it is done."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal

import pandas as pd

from urllcsim.allocators.learned import as_learned
from urllcsim.base.errors import blaming
from urllcsim.scenarios import InputError, Scenario, load_scenario
from urllcsim.scenarios.movement import user_frames_estimate
from urllcsim.simulator import Estimate, GainAllocator, Scheduler, simulate
from urllcsim.simulator.cell import UserProcess
from urllcsim.simulator.estimation.planning import SECOND
from urllcsim.simulator.numerics.cores import using_cores
from urllcsim.simulator.theory.loss_table import chain_holds

from ..statistics.intervals import ALPHA
from ..statistics.measures import Measured, measure
from ..statistics.repeats import rows_of_run
from .provenance import Files, described, scenario_files, simulator_digest
from .shipping import Contents, files_here, source_here
from .source import AllocatorSource

OnProgress = Callable[[float], None]
"""It is given the share of a job that is done."""

_one_at_a_time = threading.Lock()  # a Dask worker may have threads; torch's seed is global


@dataclass(eq=False)
class Job:
    """One allocator in one scenario, under some seeds."""

    scenario: Scenario
    allocator: AllocatorSource
    seeds: Sequence[int]
    alpha: float = ALPHA
    output: Literal["tables", "summary", "weights"] = "summary"
    """A list with each run's tables, one table of the runs' sums, or just the trained network."""
    every_frame: bool = False
    processes: tuple[UserProcess, ...] = ()
    estimate: Estimate | None = None
    train_seed: int | None = None
    """None stands for the allocator's own."""
    weights: bytes | None = None
    files: Files = field(default_factory=dict)
    """Those that the scenario reads, as they were when the job was made."""
    simulator: str = field(default_factory=simulator_digest)

    def __post_init__(self) -> None:
        self.files = self.files or described(scenario_files(self.scenario))

    @property
    def stays_here(self) -> bool:
        """The user's objects and processes may note things down, to be read afterwards."""
        return self.allocator.is_object or bool(self.processes)

    @cached_property
    def cost_s(self) -> float:
        """Roughly the time that one core takes, by a formula that is the same on every machine."""
        run_s = 4e-3 + self._mean_users * (5e-5 + 7e-9 * self._link_effort * self.scenario.frames)
        return 1.0 if self.output == "weights" else len(self.seeds) * run_s + self.serial_s

    @property
    def estimate_s(self) -> float:
        """Roughly what the estimate may add to each run."""
        if self.estimate is None or is_exact(self.scenario, self.allocator):
            return 0.0
        return 1.0 if self.estimate.precision else self.estimate.spare / SECOND

    @property
    def serial_s(self) -> float:
        """Roughly the part of that time which threads cannot share."""
        scenario, kind = self.scenario, self.allocator.kind
        moving = bool(scenario.users.trace or scenario.users.entry_corners)
        if self.every_frame or not issubclass(kind, GainAllocator | Scheduler):
            frame_s = 1e-5
        elif moving or issubclass(kind, Scheduler):
            frame_s = moving * 2e-4 / scenario.update_frames
            frame_s += 1e-8 * self._link_effort * self._mean_users
        else:
            frame_s = 0.0
        return len(self.seeds) * scenario.frames * frame_s

    @property
    def _link_effort(self) -> float:
        """The time that a user-frame takes, over that on the ideal link."""
        return 15.0 if self.scenario.nr else 1.0

    @cached_property
    def _mean_users(self) -> float:
        scenario = self.scenario
        return scenario.users.count or user_frames_estimate(scenario) / scenario.frames


def is_exact(scenario: Scenario, allocator: AllocatorSource) -> bool:
    """Whether the exact measure holds, as far as can be known before a run."""
    chains_hold = all(map(chain_holds, scenario.by_class().values()))
    return chains_hold and issubclass(allocator.kind, GainAllocator)


def estimate_for(wanted: Estimate | bool, spare: float = Estimate.spare) -> Estimate | None:
    """A study's `estimate` argument as a job takes it. `spare` is the study's own default."""
    return Estimate(spare=spare) if wanted is True else wanted or None


def perform(job: Job, threads: int, on_progress: OnProgress, contents: Contents) -> Any:
    """The job's output. `contents` stand in for the files that this machine lacks."""
    if job.allocator.instance is None:
        job = _on_this_machine(job, contents)
    if job.output == "weights":
        network = as_learned(job.allocator.build(job.scenario))
        network.configure(seed=job.train_seed)
        return network.get_weights()
    if job.output == "tables":
        return list(_measured_runs(job, threads, on_progress))
    # Only sums are kept, and recording bins of time would be most of a short run's cost.
    one_bin = {"every_ms": job.scenario.duration_s * 1e3, "max_losses_per_user": 0}
    record = job.scenario.record.model_copy(update=one_bin)
    job = replace(job, scenario=job.scenario.model_copy(update={"record": record}))
    runs = zip(job.seeds, _measured_runs(job, threads, on_progress), strict=True)
    return pd.DataFrame([row for seed, run in runs for row in rows_of_run(job.scenario, seed, run)])


def attempt(job: Job, threads: int, on_progress: OnProgress, contents: Contents) -> Any:
    """As `perform`, but whatever goes wrong is returned as an `InputError`, not raised."""
    try:
        failed = f"The allocator {job.allocator.spec.label} failed"
        with _one_at_a_time, using_cores(threads), blaming(failed):
            return perform(job, threads, on_progress, contents)
    except InputError as error:
        return InputError(str(error))


def _on_this_machine(job: Job, contents: Contents) -> Job:
    if job.simulator != simulator_digest():
        raise InputError(
            "A worker has another version of urllcsim or of its libraries; "
            "install the same everywhere, and start again"
        )
    if (files := files_here(job.files, contents)) != job.files:
        paths = {key: file["path"] for key, file in files.items()}
        job = replace(job, scenario=load_scenario(job.scenario, paths))
    return replace(job, allocator=source_here(job.allocator, contents))


def _measured_runs(job: Job, threads: int, on_progress: OnProgress) -> Iterator[Measured]:
    def report(runs_done: int, frames: float) -> None:
        on_progress((runs_done + frames / job.scenario.frames) / len(job.seeds))

    for number, seed in enumerate(job.seeds):
        # A plugin might remember its last run, which would make the grouping of seeds matter.
        if number == 0 or job.allocator.code or job.allocator.nonce:
            allocator = job.allocator.build(job.scenario)
            if job.weights:
                as_learned(allocator).set_weights(job.weights)
        run = simulate(
            job.scenario,
            allocator,
            seed,
            processes=job.processes,
            estimate=job.estimate and replace(job.estimate, alpha=job.alpha),
            every_frame=job.every_frame,
            threads=threads,
            on_progress=partial(report, number),
        )
        yield Measured(measure(run, job.alpha), run.notes)
