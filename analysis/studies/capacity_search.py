"""The most users that a band serves, or the least band that serves a scenario's users."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from urllcsim.base.cache import cache_dir, digest
from urllcsim.base.progress import log
from urllcsim.scenarios import InputError, Scenario, load_scenario
from urllcsim.scenarios.limits import MAX_USERS
from urllcsim.scenarios.loading import ScenarioSource
from urllcsim.simulator import Estimate
from urllcsim.simulator.link.budget import rounded_up

from ..execution.executor import executor_for
from ..execution.job import is_exact
from ..execution.provenance import simulator_digest
from ..execution.resuming import Resumable
from ..execution.source import Allocators
from ..execution.store import Store
from ..statistics.best import ESTIMATED, EXACT
from ..statistics.intervals import ALPHA
from ..statistics.repeats import BANDWIDTHS
from ..statistics.resampling import bounded_interval
from .capacity_trial import (
    BY_CELL,
    BY_USER,
    BandTrial,
    NoEstimateError,
    Trial,
    UsersTrial,
    trials_for,
)
from .grid import sources_for

if TYPE_CHECKING:
    from distributed import Client

Row = dict[str, Any]
Passes = Callable[..., bool]

_HIGHEST_AVAILABILITY = 0.9999  # unless the repeats are given
_BRACKET_REPEATS = 2
_USERS_STEP = 0.02  # but for the exact measure, values of K closer than this share are not tried
_BAND_STEP = {EXACT: 0.001, ESTIMATED: 0.004}
_WIDER = 1.001, 1.1, 1.4, 2, 4, 8  # times what the allocator takes by itself
_SILENT_S = 2.0
_USE = BANDWIDTHS | {"load": "load", "bler_first": "bler_first"}
_AT_CAPACITY = ("availability", "availability_low", "availability_high", *_USE.values())
_ONLY_USERS = "On the NR link only the number of users is searched, in one carrier"
_COUNTS = "users", "users_high", "repeats"


class Stopped(KeyboardInterrupt):
    """Ctrl-C in `capacity`. `found` has the finished allocators, and the last one's bracket."""

    def __init__(self, found: pd.DataFrame) -> None:
        super().__init__("The runs so far are kept, and the same question goes on from them.")
        self.found = found


def capacity(
    scenario: ScenarioSource,
    band_mhz: float | None = None,
    availability: float = 0.99,
    allocators: Allocators | None = None,
    *,
    repeats: int | None = None,
    seed: int = 1,
    each_user: bool = False,
    estimate: Estimate | bool = True,
    overrides: Mapping[str, Any] | None = None,
    workers: int | None = None,
    scheduler: "str | Client | None" = None,
) -> pd.DataFrame:
    """For each allocator, the most `users` standing on the road that the band serves; or, if no
    band is given, the least `band_mhz` that serves the scenario's own users. An NR scenario
    always has a carrier, so there only the users are searched.

    They are served if their availability, over `repeats` placements, is at least the one given.
    It is the exact one where that holds, and else the estimated one. With neither, losses are
    counted and the answer is a range: `users` by the verdicts that are met, `users_high` by those
    that are not missed. A verdict is then on a placement's users together, or with `each_user` on
    each. A `duration_s` in `overrides` replaces the length that is chosen for the runs.
    """
    keys = dict(overrides or {}) | ({} if band_mhz is None else {"cell.bandwidth_mhz": band_mhz})
    cell = load_scenario(scenario, keys)
    _check_question(cell, availability, repeats)
    if cell.nr and "cell.bandwidth_mhz" not in keys:
        log.warning("%s: here %g MHz, or --band-mhz.", _ONLY_USERS, cell.cell.bandwidth_mhz)
    rows: list[Row] = []
    kind = UsersTrial if cell.cell.bandwidth_mhz else BandTrial
    duration_s = cell.duration_s if "duration_s" in keys else None
    folder = cache_dir() / "capacity" / digest(simulator_digest(), cell.model_dump_json())
    store = Store(folder, is_cache=True)
    with executor_for(workers, scheduler) as executor:
        question = (
            Resumable(executor, store),
            cell,
            availability,
            seed,
            repeats,
            duration_s,
            estimate,
        )
        for label, source in sources_for(cell, allocators).items():
            trial = kind(*question, label, source, EXACT if is_exact(cell, source) else ESTIMATED)
            try:
                rows.append(_answer(trial, BY_USER if each_user else BY_CELL))
            except InputError as error:
                rows.append(_empty_row(trial) | {"error": str(error)})
            except KeyboardInterrupt:
                raise Stopped(_table([*rows, _so_far(trial)])) from None
    if all(row["error"] for row in rows):
        raise InputError(rows[0]["error"])
    return _table(rows)


def _check_question(cell: Scenario, availability: float, repeats: int | None) -> None:
    if not 0 < availability <= 1:
        raise InputError(f"The availability must be over 0 and at most 1, not {availability:g}")
    if cell.cell.bandwidth_mhz is None:
        return
    if cell.users.trace or cell.users.given_points_m:
        advice = "road, or leave out the band"
        if cell.nr:
            advice = f"nr-road. {_ONLY_USERS}; to compare carriers, sweep cell.bandwidth_mhz"
        raise InputError(
            f"In a given band, capacity places its own users on a road, but {cell.name} says where "
            f"its users are; name a scenario such as {advice}"
        )
    if repeats is None and availability > _HIGHEST_AVAILABILITY:
        raise InputError(
            f"An availability of {availability:g} cannot be told from 1 in "
            f"{trials_for(_HIGHEST_AVAILABILITY):,} placements; ask for {_HIGHEST_AVAILABILITY} "
            "or less, or say with --repeats how many placements must all be served"
        )


def _answer(trial: Trial, by_counting: str) -> Row:
    if not isinstance(trial, UsersTrial):
        return _least_band(trial, _shown(trial))
    try:
        if trial.estimate or trial.measure == EXACT:
            return _most_users(trial, _shown(trial))
    except NoEstimateError:
        trial.passed.clear()
    trial.measure = by_counting
    return _most_users(trial, _shown(trial))


def _shown(trial: Trial) -> Passes:
    """`trial.passes`, which also says how the bracket narrows, once that has taken a while."""
    started, said = time.monotonic(), [trial.bracket()]

    def passes(value: Any, **options: Any) -> bool:
        passed = trial.passes(value, **options)
        if time.monotonic() - started > _SILENT_S and trial.bracket() != said[-1]:
            said.append(trial.bracket())
            log.warning("%s: %s.", trial.label, _in_words(trial))
        return passed

    return passes


def _in_words(trial: Trial) -> str:
    ends = zip(("passes with", "falls short with"), trial.bracket(), strict=True)
    return ", and ".join(f"{verb} {trial.describe(end)}" for verb, end in ends if end) or "untried"


def _so_far(trial: Trial) -> Row:
    row, (best, failed) = _empty_row(trial), trial.bracket()
    if isinstance(trial, UsersTrial):
        row |= {"users": best, "users_high": failed and failed - 1}
    else:
        row["band_mhz"] = best or math.nan
    return row | {"notes": f"the search was stopped; so far it {_in_words(trial)}"}


def _empty_row(trial: Trial) -> Row:
    band_mhz = trial.scenario.cell.bandwidth_mhz or math.nan
    row = {"allocator": trial.label, "band_mhz": band_mhz, "measure": trial.measure}
    row |= dict.fromkeys((*_COUNTS, *_AT_CAPACITY), math.nan)
    return row | {"notes": "", "error": ""}


def _row_at(trial: Trial, value: Any) -> Row:
    seeds = trial.seeds(value)
    row = _empty_row(trial) | {"repeats": len(seeds)}
    if not value:
        return row
    runs, served = trial.runs(value, seeds), trial.served(value, seeds, optimistic=False)
    ends = bounded_interval(served, np.ones(served.shape), ALPHA)
    figures = served.mean(), *ends, *map(runs.mean, _USE)
    return row | dict(zip(_AT_CAPACITY, figures, strict=True))


def _table(rows: list[Row]) -> pd.DataFrame:
    return pd.DataFrame(rows).astype(dict.fromkeys(_COUNTS, "Int64"))


def _least_band(trial: Trial, passes: Passes) -> Row:
    """Start from the band that the allocator takes by itself, step away from it, and bisect."""
    block_mhz, runs = (
        trial.scenario.cell.resource_block_hz / 1e6,
        trial.runs(None, trial.seeds(None)),
    )
    own_mhz, users = runs["bandwidth_peak_mhz"].max(), runs["users_peak"].max()
    if not own_mhz:
        raise InputError(f"{trial.label} uses no bandwidth in {trial.scenario.name}")

    def usable(mhz: float) -> float:
        return round(float(rounded_up(float(f"{max(mhz, 0.001):.4g}"), block_mhz)), 9)

    counts = {"users": users, "users_high": users}
    if (high := next(filter(passes, (usable(own_mhz * by) for by in _WIDER)), None)) is None:
        note = f"no band from {own_mhz:.4g} to {own_mhz * _WIDER[-1]:.4g} MHz serves its users"
        return _empty_row(trial) | counts | {"notes": note}
    low, stride = trial.bracket()[1], 1.04
    while low is None:
        narrower = usable(min(high / stride, high - block_mhz))
        high, low = (narrower, None) if narrower < high and passes(narrower) else (high, narrower)
        stride **= 2
    while high > low * (1 + _BAND_STEP[trial.measure]):
        if not low < (middle := usable(math.sqrt(low * high) - block_mhz / 2)) < high:
            break
        low, high = (low, middle) if passes(middle) else (middle, high)
    return _row_at(trial, high) | counts | {"band_mhz": high}


def _most_users(trial: UsersTrial, passes: Passes) -> Row:
    step = 0 if trial.measure == EXACT else _USERS_STEP
    near, doubled = _bracket(trial, partial(passes, most_repeats=_BRACKET_REPEATS), step)
    sure = high = _largest_near(passes, near, step)
    if high and trial.measure in (BY_CELL, BY_USER):
        sure = min(high, _largest_near(partial(passes, optimistic=False), high, step))
    notes = "\n".join(_notes(trial, doubled, sure, high))
    return _row_at(trial, sure) | {"users": sure, "users_high": high, "notes": notes}


def _bracket(trial: UsersTrial, passes: Passes, step: float) -> tuple[int, dict[int, bool]]:
    """A K near the answer, found cheaply by doubling, and whether each K on the way passed."""
    tried = {0: True}
    for users in (min(2**n, MAX_USERS) for n in range(MAX_USERS.bit_length() + 1)):
        tried[users] = passes(users)
        best = max(k for k, passed in tried.items() if passed)
        runs = trial.runs(users, trial.seeds(users)[:_BRACKET_REPEATS])
        band_is_full = runs.mean("load") > 0.9
        # An allocator can fail for few users too, so one failure alone does not end the doubling.
        if not tried[users] and (band_is_full or 0 < 8 * best <= users):
            break
    return _bisect(passes, best, min(2 * best, MAX_USERS) + 1, step), tried


def _notes(trial: UsersTrial, tried: dict[int, bool], sure: int, high: int) -> Iterator[str]:
    repeats, wanted = len(trial.seeds(sure)), trial.availability
    if wanted < 1 and repeats * trial.trials_per_repeat(sure) < trials_for(wanted):
        yield f"--repeats {repeats} is too few to tell {wanted:g} from 1"
    if failed := [str(k) for k, passed in tried.items() if not passed and k < sure]:
        yield f"it also falls short with fewer users: {', '.join(failed)}"
    if not high:
        yield f"it falls short with every number of users tried, 1 to {max(tried):,}"
    elif not sure:
        yield "its loss is too near the target for runs of this length to show it met"
    if high == MAX_USERS:
        yield f"{MAX_USERS:,} users are the most that can be simulated"


def _largest_near(passes: Passes, near: int, step: float) -> int:
    """Step away from `near`, twice as far each time, until the answer changes; then bisect."""
    stride, upward = max(1, int(near * _USERS_STEP)), passes(near)
    while True:
        beyond = min(near + stride, MAX_USERS + 1) if upward else max(near - stride, 0)
        if beyond > MAX_USERS or passes(beyond) != upward:
            return _bisect(passes, min(near, beyond), max(near, beyond), step)
        near, stride = beyond, 2 * stride


def _bisect(passes: Passes, low: int, high: int, step: float) -> int:
    """`low` passes and `high` does not."""
    while high - low > max(1, step * high):
        middle = (low + high) // 2
        low, high = (middle, high) if passes(middle) else (low, middle)
    return low
