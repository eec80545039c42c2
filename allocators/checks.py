"""What every allocator should pass: `urllcsim check`, and `CHECKS` for a plugin's own tests."""

import functools
import time
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from urllcsim.scenarios import InputError, load_scenario
from urllcsim.scenarios.loading import ScenarioSource
from urllcsim.simulator import Allocation, Cell, Scheduler, simulate
from urllcsim.simulator.cell import Process
from urllcsim.simulator.mac.answers import check_values

from .check_bench import Bench, Refusal, Subject

SIZES = 1, 2, 3, 10, 100, 1000

_STAGE_FRAMES = 20
_ORDER_TOLERANCE = 1e-3  # of the largest share: sums in float32 depend on their order
_TIMING_S = 0.2
_OF_A_USER = "gain", "fading", "backlog_bits", "frames_left"
_FEEDBACK_FRAMES = 2000


class CheckFailed(AssertionError):
    """An allocator broke a rule. The message names it, and the case that showed it."""


class Finding(NamedTuple):
    check: str
    outcome: Literal["passed", "failed", "skipped", "measured"]
    detail: str


Check = Callable[..., Finding]


class _Skip(Exception):
    """The property is not one that this allocator claims."""


def _check(test: Callable[[Bench], str]) -> Check:
    """Give a test the public form: it takes the allocator, and raises `CheckFailed`."""

    def check(allocator: Subject, scenario: ScenarioSource = "road") -> Finding:
        bench, name = Bench(allocator, load_scenario(scenario)), _name(test)
        try:
            return Finding(name, "measured" if name == "time" else "passed", test(bench))
        except _Skip as reason:
            return Finding(name, "skipped", str(reason))
        except (InputError, Refusal) as error:
            raise CheckFailed(str(error)) from error

    return functools.update_wrapper(check, test, ("__name__", "__doc__"), ())


def _name(check: Callable[..., object]) -> str:
    return check.__name__.removeprefix("check_").replace("_", " ")


@_check
def check_shapes(bench: Bench) -> str:
    """It answers with an `Allocation` of one number a user, in ordinary and extreme cases."""
    return f"{sum(1 for _ in bench.answers())} cases at K = {bench.users}"


@_check
def check_budget(bench: Bench) -> str:
    """Its shares are finite and not negative, and its powers stay within the cell's."""
    spent = max(_spent(bench, *answered) for answered in bench.answers())
    return f"at most {spent:.1%} of the power"


@_check
def check_any_number_of_users(bench: Bench) -> str:
    """It takes K = 1 to 1000, or names its limit by raising an `InputError`."""
    limits = {}
    for users in SIZES:
        try:
            sized = bench.with_users(users)
            for answered in sized.answers():
                _spent(sized, *answered)
        except Refusal as refusal:
            limits[users] = str(refusal)
    taken = ", ".join(str(users) for users in SIZES if users not in limits) or "none of these"
    return f"K = {taken}" + (f"; it names its limit: {limits[min(limits)]}" if limits else "")


@_check
def check_joins_and_leaves(bench: Bench) -> str:
    """It runs while users come and go: with packets queued, one for another, all and back."""
    return f"{len(_churn(bench))} users came and went"


@_check
def check_order_of_users(bench: Bench) -> str:
    """Listing the users in another order changes nobody's share, unless `order_matters`."""
    allocator = bench.allocator
    if allocator.order_matters:
        raise _Skip("it sets order_matters")
    if isinstance(allocator, Scheduler) and type(allocator).allocate is Scheduler.allocate:
        raise _Skip("the Scheduler base orders by priority, and ties by joining")
    frame = bench.frame_without_ties()
    if len(frame.gain) < 2:
        raise _Skip("a lone user has no order")
    unused = bench.start().bit_generator.state
    first = bench.ask(frame, "users who all differ")
    if allocator.rng.bit_generator.state != unused:
        raise _Skip("it draws from self.rng")

    rng = np.random.default_rng(0)
    listed = np.arange(len(frame.gain))
    for order in (listed[::-1], np.roll(listed, 1), rng.permutation(listed)):
        bench.start()
        shuffled = frame._replace(**{name: getattr(frame, name)[order] for name in _OF_A_USER})
        second = bench.ask(shuffled, "users who all differ", order)
        for name, before, after in zip(Allocation._fields[:2], first, second, strict=False):
            was, now = np.asarray(before)[order], np.asarray(after)
            k = abs(now - was).argmax()
            if abs(now[k] - was[k]) > _ORDER_TOLERANCE * was.max():
                raise InputError(
                    f"A user's {name} is {was[k]:.4g} in place {order[k]}, but {now[k]:.4g} in "
                    f"place {k}. If that is meant, set order_matters = True on the class"
                )
    return f"3 orders of {len(listed)} users"


@_check
def check_repeatability(bench: Bench) -> str:
    """One seed gives one result, whether the allocator is new or has run before."""
    first = _churn(bench)
    if not np.array_equal(first, _churn(bench.with_users(bench.users))):
        raise InputError(
            "Two new allocators gave different runs under one seed; draw from self.rng, and keep "
            "no state in the class or the module"
        )
    if not np.array_equal(first, _churn(bench)):
        raise InputError("A second run differed from the first; clear what it remembers in reset()")
    return "the same run from a new allocator and from a used one"


@_check
def check_target_bler(bench: Bench) -> str:
    """A scheduler's `target_bler` stays in range, however many blocks in a row succeed or fail."""
    if not (isinstance(bench.allocator, Scheduler) and bench.allocator.target_bler):
        raise _Skip("it has no target_bler")
    targets: list[Any] = []
    for heard, fate in ("acks", "decoded"), ("nacks", "failed"):
        bench.start()
        frame = bench.with_csi(bench.frame_without_ties())
        if frame.csi is not None:  # the ideal link has no feedback
            frame.csi[heard] = 1
        for index in range(_FEEDBACK_FRAMES):
            try:
                answer = bench.ask(frame._replace(index=index), f"every block {fate}")
            except Refusal as error:
                after = "" if frame.csi is None else f", after {index + 1:,} blocks that all {fate}"
                raise InputError(f"{error}{after}") from None
            targets.append(answer.block_error)
    targets = [own for own in targets if own is not None]  # an `allocate` of its own may set none
    return f"from {np.min(targets):.2g} to {np.max(targets):.2g}" if targets else "it is not used"


@_check
def check_time(bench: Bench) -> str:
    """The median time of a decision, called from Python. It is reported, never judged."""
    bench.start()
    times_s: list[float] = []
    # The first call may compile. Each case is new, so that no answer is remembered.
    while len(times_s) < 4 or (sum(times_s[1:]) < _TIMING_S and len(times_s) < 200):
        frame = bench.with_csi(bench.ordinary_frame(len(times_s)))
        started = time.perf_counter()
        bench.ask(frame, "an ordinary frame")
        times_s.append(time.perf_counter() - started)
    return f"{np.median(times_s[1:]) * 1e3:.3g} ms a decision at K = {bench.users}"


CHECKS: tuple[Check, ...] = (
    check_shapes,
    check_budget,
    check_any_number_of_users,
    check_joins_and_leaves,
    check_order_of_users,
    check_repeatability,
    check_target_bler,
    check_time,
)
"""Each takes an allocator's name, its class or a function of the scenario, and then a scenario."""


def run_checks(allocator: Subject, scenario: ScenarioSource = "road") -> Iterator[Finding]:
    """Every check's finding, failures among them. An allocator that cannot be built raises."""
    loaded = load_scenario(scenario)
    for check in CHECKS:
        try:
            yield check(allocator, loaded)
        except CheckFailed as failure:
            yield Finding(_name(check), "failed", str(failure))


def _spent(bench: Bench, case: str, index: int, answer: Allocation) -> float:
    """The share of the power that an answer spends. It raises if the answer breaks a rule."""
    max_power_w = bench.scenario.cell.max_power_w
    check_values(answer, max_power_w, bench.who(case, len(answer.power_w)), index)
    return answer.power_w.sum() / max_power_w


def _churn(bench: Bench) -> np.ndarray:
    """A short run through every kind of change. Returns each user's counts and mean shares."""

    def swap_the_oldest(cell: Cell) -> Process:
        yield cell.env.timeout(_STAGE_FRAMES // 2)
        oldest = int(cell.user_id[0])
        cell.inject(oldest, 5)
        yield cell.env.timeout(1)
        cell.remove_user(oldest)
        newcomer = cell.add_user(0.0, cell.scenario.cell.radius_m)
        yield cell.env.timeout(2 * _STAGE_FRAMES)
        cell.remove_user(newcomer)

    counts = (bench.users + 1) // 2, max(1, bench.users - 1), 1, 0, bench.users
    stage_s = _STAGE_FRAMES * bench.scenario.frame.duration_s
    steps = [(stage * stage_s, count) for stage, count in enumerate(counts)]
    scenario = load_scenario(
        bench.scenario, {"users.steps": steps, "duration_s": len(steps) * stage_s}
    )
    run = simulate(
        scenario,
        bench.allocator,
        processes=[swap_the_oldest],
        threads=1,
        on_progress=lambda _: None,
    )
    return run.users[["delivered", "late", "bandwidth_hz_frames", "power_w_frames"]].to_numpy()
