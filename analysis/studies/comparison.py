"""Several allocators on the same users, packets and channels: common random numbers."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from urllcsim.allocators.learned import Trainable
from urllcsim.base.errors import blaming
from urllcsim.base.progress import log
from urllcsim.scenarios import InputError, Scenario, file_notes
from urllcsim.simulator import Estimate
from urllcsim.simulator.allocator import caveats_of
from urllcsim.simulator.cell import UserProcess
from urllcsim.simulator.simulation import check_seed

from ..execution.executor import executor_for
from ..execution.job import Job, estimate_for
from ..execution.provenance import versions, weights_sha256
from ..execution.source import Allocators, AllocatorSource, sources_of
from ..reports.reportable import Result
from ..statistics.measures import Measured
from .stopping import Rows, Stage, UntilDecided, is_steady, run_in_stages

DEFAULT_ALLOCATORS = ("optimum", "p-gnn", "m-gnn", "fnn", "iter-gnn")
_DEFAULT_FOR_NR = ("edf", "proportional-fair", "optimum")
_DEFAULT_FOR_CLASSES = ("optimum", "equal-power", "edf")


def compare(
    scenario: Scenario,
    allocators: Allocators | None = None,
    seed: int = 1,
    *,
    workers: int | None = None,
    every_frame: bool = False,
    processes: Iterable[UserProcess] = (),
    until_decided: UntilDecided | bool = False,
    estimate: Estimate | bool = True,
) -> Result:
    """Run each allocator through the scenario, and measure them side by side.

    Allocators are names, classes or objects, in a list or under labels of your own. Up to
    `workers` cores are used (all, by default), which changes no count. Objects and `processes`
    always run in this process, so whatever they note down is there afterwards. `until_decided`
    runs again for longer while a verdict is out, and returns the last run. Where the exact
    measure does not hold, losses are also estimated, as far as `estimate` says.
    """
    sources = sources_of(default_allocators(scenario) if allocators is None else allocators)
    rule = UntilDecided() if until_decided is True else until_decided or None
    if rule and not is_steady(scenario):
        raise InputError(
            f"The users of {scenario.name} change over time, so a longer run would be another "
            "scenario; `sweep --until-decided` repeats this one with fresh draws instead"
        )
    seeds, processes = [check_seed(seed)], tuple(processes)
    results: list[Result] = []

    def run(due: dict[str, Stage]) -> dict[str, Rows]:
        stage, is_first = due[scenario.name], not results
        options = workers, every_frame, estimate, processes
        results[:] = [compare_once(stage, sources, *options, log_caveats=is_first)]
        return {scenario.name: results[0].summary.to_dict("records")}

    stages = rule.longer_runs(scenario, seeds) if rule else [Stage(scenario, seeds)]
    run_in_stages({scenario.name: stages}, rule, run)
    return results[0]


def default_allocators(scenario: Scenario) -> tuple[str, ...]:
    """Those that run where none is named."""
    if scenario.nr:
        return _DEFAULT_FOR_NR
    if len(scenario.classes) <= 1:
        return DEFAULT_ALLOCATORS
    log.warning("The networks take one class of users, so %s run.", ", ".join(_DEFAULT_FOR_CLASSES))
    return _DEFAULT_FOR_CLASSES


def compare_once(
    stage: Stage,
    sources: Mapping[str, AllocatorSource],
    workers: int | None,
    every_frame: bool,
    estimate: Estimate | bool,
    processes: tuple[UserProcess, ...] = (),
    log_caveats: bool = True,
) -> Result:
    """Mistakes and caveats come before any running starts, and the first error ends it."""
    scenario, seeds, alpha = stage
    labels: dict[Job, str] = {}
    about = {label: source.to_dict() for label, source in sources.items()}
    measured: dict[str, Measured] = {}

    def keep(job: Job, outcome: Any) -> None:
        if isinstance(outcome, InputError):
            raise outcome
        (measured[labels[job]],) = outcome

    with executor_for(workers, isolate=False) as executor:
        built = {label: source.build(scenario) for label, source in sources.items()}
        for label, allocator in built.items():
            with blaming(f"The allocator {label} cannot be prepared"):
                allocator.prepare()
                about[label]["caveats"] = caveats_of(allocator)
            for caveat in about[label]["caveats"] if log_caveats else ():
                log.warning("%s: %s", label, caveat)
            if isinstance(allocator, Trainable):
                about[label]["weights_sha256"] = weights_sha256(allocator.module)
            source = replace(sources[label], instance=allocator)
            options = every_frame, processes, estimate_for(estimate)
            labels[Job(scenario, source, seeds, alpha, "tables", *options)] = label
        executor.run(list(labels), f"Running {scenario.name}", keep)

    tables: dict[str, Any] = {}
    for table in measured[label].tables:
        column = "name" if table == "summary" else "allocator"
        parts = [pd.DataFrame({column: own} | measured[own].tables[table]) for own in sources]
        tables[table] = pd.concat(parts, ignore_index=True)
    return Result(
        scenario,
        seeds[0],
        {label: own | {"notes": list(measured[label].notes)} for label, own in about.items()},
        versions(),
        alpha=alpha,
        files=next(iter(labels)).files,
        unrepeatable=_why_unrepeatable(sources, processes),
        file_notes=file_notes(scenario),
        **tables,
    )


def _why_unrepeatable(
    sources: Mapping[str, AllocatorSource], processes: tuple[UserProcess, ...]
) -> str | None:
    if processes:
        return "it ran SimPy processes that were given in Python"
    unnamed = (label for label, source in sources.items() if source.is_object or source.nonce)
    return next((f"{label} was an object built in Python, not a name" for label in unnamed), None)
