"""The estimate of one run: how far to go, and what comes of it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from urllcsim.scenarios import InputError

from .estimator import Estimator
from .planning import SECOND
from .samples import Columns, Samples, Share
from .timeline import Timeline

_DEFAULT_PRECISION = 0.1
_FIRST_ROUND = 1 / 6  # of the default budget
_WINDOWS_A_PERIOD = 8

SATURATED = (
    "its estimate is only a bound, and gives no availability: queues are so near saturation that "
    "they build up for longer than it could follow; --precision gives it more effort"
)


@dataclass(frozen=True)
class Estimate:
    """How far to take the estimated measure. Effort is in user-frames, about 4e7 a CPU second.

    By default it gets the effort that the run took, and `spare` more. With a `precision` it goes on
    until the confidence interval lies within that share of the loss, or `budget` is spent.
    """

    precision: float | None = None
    budget: float = 1e10
    spare: float = SECOND
    alpha: float = 0.05

    def __post_init__(self) -> None:
        if self.precision is not None and not 0 < self.precision < 1:
            raise InputError(
                f"The precision is a share between 0 and 1, such as 0.2, not {self.precision:g}"
            )
        if not 0 < self.budget < math.inf:
            raise InputError(
                f"The estimate's budget must be positive and finite, not {self.budget:g}"
            )


class Estimated(NamedTuple):
    """A value is NaN for a user or a period that no ensemble met."""

    cell: Columns
    classes: Columns
    users: Columns
    period_ends: np.ndarray
    """In frames."""
    periods: Columns
    latency_tail: Share
    upset_users: list[int]
    """Whose losses may lie in frames that no ensemble met."""
    is_saturated: bool
    """If so, the late shares may be far too low, and only their upper ends hold."""


def estimate(
    timeline: Timeline, wanted: Estimate, threads: int
) -> tuple[Estimated | None, list[str]]:
    """The estimate, if its budget allows one, and notes for its reader."""
    estimator = Estimator(timeline, wanted.alpha, threads)
    planner, precision = estimator.planner, wanted.precision
    usual = min(wanted.spare + planner.run_effort, wanted.budget)
    if not planner.affords(wanted.budget if precision else usual):
        how = "a larger --estimate-budget" if precision else "--precision"
        return None, [f"an estimate would take far longer than the run; {how} asks for one"]
    if precision is None:
        samples, notes = _within_the_usual_effort(estimator, usual), []
    else:
        samples = _to_precision(estimator, precision, usual, wanted.budget)
        spent = f"the estimate's budget is spent, {_within(samples.cell())}"
        notes = [spent] * (relative_width(samples.cell()) > precision)
    found = _tables(estimator, samples)
    return found, notes + [SATURATED] * found.is_saturated


def _within_the_usual_effort(estimator: Estimator, budget: float) -> Samples:
    estimator.find_lead(budget)
    estimator.add_round(
        estimator.planner.worthwhile(budget * _FIRST_ROUND, budget - estimator.spent)
    )
    samples, timeline = estimator.samples, estimator.timeline
    targets = np.array([own.scenario.qos.max_loss for own in timeline.engine.traffic])
    users, target = samples.users(), targets[timeline.user_class]
    decided = (users["loss_estimated_high"] <= target) | (users["loss_estimated_low"] > target)
    is_done = decided.all() and relative_width(samples.cell()) <= _DEFAULT_PRECISION
    if is_done or not estimator.planner.affords(budget - estimator.spent):
        return samples
    estimator.add_round(budget - estimator.spent)
    return estimator.samples


def _to_precision(estimator: Estimator, precision: float, usual: float, budget: float) -> Samples:
    effort, title = estimator.planner.worthwhile(usual * _FIRST_ROUND, budget), "Estimating"
    estimator.find_lead(min(budget, 16 * effort))
    while True:
        left = budget - estimator.spent
        estimator.add_round(estimator.planner.worthwhile(effort, left), title)
        samples, left = estimator.samples, budget - estimator.spent
        width = relative_width(samples.cell())
        if estimator.start_again_if_unsettled(budget):
            effort *= 2
            continue
        if width <= precision or left < budget / 20 or not estimator.planner.affords(left):
            return samples
        # The width falls with the root of the effort, or faster while the windows are few.
        effort = estimator.spent * min(max((width / precision) ** 1.5 - 1, 0.3), 2)
        spent = f"{1 - left / budget:.0%} of the budget spent"
        title = f"Estimating, {_within(samples.cell())}, {spent}"


def relative_width(cell: Columns) -> float:
    """The further end of the confidence interval, as a share of the loss."""
    loss, low, high = (cell[f"loss_estimated{end}"].item() for end in ("", "_low", "_high"))
    return max(high - loss, loss - low) / loss if loss > 0 else math.inf


def _within(cell: Columns) -> str:
    if not cell["late_estimated_low"]:
        return "with only a bound on the late packets"
    if not cell["loss_estimated_low"]:
        return "with only a bound on the loss"
    return f"within {relative_width(cell):.0%}"


def _tables(estimator: Estimator, samples: Samples) -> Estimated:
    timeline, ends = estimator.timeline, samples.period_ends(_WINDOWS_A_PERIOD)
    upset = [] if estimator.covers_upsets else sorted(timeline.upset_users)
    return Estimated(
        samples.cell(),
        samples.classes(),
        samples.users(),
        ends,
        samples.over_time(ends),
        samples.latency_tail(),
        upset,
        estimator.is_saturated,
    )
