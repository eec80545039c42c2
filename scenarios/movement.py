"""Who is in the cell, where and when: standing, stepping in number, driving through or traced."""

import math
from collections.abc import Iterator
from itertools import count

import numpy as np

from .schema import Scenario
from .tables import TRACE_KEYS
from .traces import Trace, read_trace
from .visit import Visit


def visits(scenario: Scenario, seed: int) -> Iterator[Visit]:
    """The scenario's users in the order in which they join. The same seed gives the same ones."""
    users, rng = scenario.users, np.random.default_rng(seed)
    if users.trace:
        return _traced(trace_of(scenario), scenario.duration_s)
    if users.entry_corners:
        corner_s, rate_per_s = np.array(users.entry_corners).T
        return _driving(scenario, corner_s, rate_per_s, rng)
    if points_m := users.given_points_m:
        return (standing(str(n), x_m, y_m) for n, (x_m, y_m) in enumerate(points_m))
    return _stepping(scenario, users.steps or ((0.0, users.count or 0),), rng)


def standing(
    name: str, x_m: float, y_m: float, from_s: float = 0.0, until_s: float = math.inf
) -> Visit:
    return Visit(name, np.array([from_s, until_s]), np.full(2, float(x_m)), np.full(2, float(y_m)))


def place_users(
    scenario: Scenario, rng: np.random.Generator, shape: int | tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """The x and y of users placed at random, as `users.placement` says."""
    if scenario.users.placement == "road":
        return place_on_road(scenario, rng, shape)
    # A pair of draws for each user, so that more users leave the first ones where they were.
    area_share, turn = np.moveaxis(rng.random((*np.atleast_1d(shape), 2)), -1, 0)
    distance_m = scenario.cell.radius_m * np.sqrt(area_share)
    return distance_m * np.cos(math.tau * turn), distance_m * np.sin(math.tau * turn)


def place_on_road(
    scenario: Scenario, rng: np.random.Generator, shape: int | tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """The x and y of users placed uniformly on the roads inside the cell."""
    lengths_m = np.array(scenario.road_lengths_m)
    ends_m = lengths_m.cumsum()
    along_m = rng.random(shape) * ends_m[-1]
    road = ends_m.searchsorted(along_m)
    return along_m - ends_m[road] + lengths_m[road] / 2, np.array(scenario.users.roads_m)[road]


def trace_of(scenario: Scenario) -> Trace:
    cell, users = scenario.cell, scenario.users
    assert users.trace is not None
    return read_trace(
        users.trace,
        radius_m=cell.radius_m,
        position_m=cell.position_m if cell.given("position_m") else None,
        position_lonlat=cell.position_lonlat if cell.given("position_lonlat") else None,
        **{key: getattr(users, key) for key in TRACE_KEYS},
    )


def peak_users(scenario: Scenario) -> int:
    """The most users in the cell at once; where they drive through, its mean at the peak rate."""
    users = scenario.users
    if users.count:
        return users.count
    if users.entry_corners:
        corner_s, rate_per_s = np.array(users.entry_corners).T
        peak_per_s = np.interp(corner_s.clip(max=scenario.duration_s), corner_s, rate_per_s).max()
        return round(peak_per_s * np.mean(scenario.road_lengths_m) / users.speed_m_per_s)
    joins_s, leaves_s = np.sort([visit.time_s[[0, -1]] for visit in visits(scenario, 0)], axis=0).T
    present = np.arange(1, len(joins_s) + 1) - leaves_s.searchsorted(joins_s, side="right")
    return int(present[joins_s < scenario.duration_s].max(initial=0))


def user_frames_estimate(scenario: Scenario) -> float:
    """Roughly how much work a run is, without running it."""
    users, duration_s = scenario.users, scenario.duration_s
    if users.entry_corners:
        rate_per_s = np.interp(np.linspace(0, duration_s), *np.array(users.entry_corners).T).mean()
        return rate_per_s * max(scenario.road_lengths_m) / users.speed_m_per_s * scenario.frames
    stays_s = (np.diff(v.time_s[[0, -1]].clip(max=duration_s))[0] for v in visits(scenario, 0))
    return sum(stays_s) / scenario.frame.duration_s


def _traced(trace: Trace, duration_s: float) -> Iterator[Visit]:
    """In a run that outlasts an open-ended trace, users stand where it left them."""
    for visit in trace.visits:
        name, time_s, x_m, y_m = visit
        if trace.open_ended and time_s[-1] == trace.duration_s < duration_s:
            x_m, y_m = np.append(x_m, x_m[-1]), np.append(y_m, y_m[-1])
            visit = Visit(name, np.append(time_s, duration_s), x_m, y_m)
        yield visit


def _stepping(
    scenario: Scenario, steps: tuple[tuple[float, int], ...], rng: np.random.Generator
) -> Iterator[Visit]:
    from_s: list[float] = []
    until_s: list[float] = []
    present: list[int] = []  # indices into the two above, with the newest user last
    for time_s, wanted in steps:
        while len(present) > wanted:
            until_s[present.pop()] = time_s
        while len(present) < wanted:
            present.append(len(from_s))
            from_s.append(time_s)
            until_s.append(math.inf)
    x_m, y_m = place_users(scenario, rng, len(from_s))
    return map(standing, map(str, count()), x_m, y_m, from_s, until_s)


def _driving(
    scenario: Scenario, corner_s: np.ndarray, rate_per_s: np.ndarray, rng: np.random.Generator
) -> Iterator[Visit]:
    """A Poisson stream, by thinning. It begins before time 0, so that the road starts full."""
    lengths_m, speed = scenario.road_lengths_m, scenario.users.speed_m_per_s
    names, peak_per_s = count(), rate_per_s.max()
    enter_s = -max(lengths_m) / speed
    while (enter_s := enter_s + rng.exponential(1 / peak_per_s)) < scenario.duration_s:
        keep, which_road, which_way = rng.random(3)
        road = int(which_road * len(lengths_m))
        leave_s = enter_s + lengths_m[road] / speed
        if keep * peak_per_s < np.interp(enter_s, corner_s, rate_per_s) and leave_s > 0:
            time_s = np.array([max(enter_s, 0.0), leave_s])
            direction = 1 if which_way < 0.5 else -1
            x_m = direction * ((time_s - enter_s) * speed - lengths_m[road] / 2)
            yield Visit(str(next(names)), time_s, x_m, np.full(2, scenario.users.roads_m[road]))
