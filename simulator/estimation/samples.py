"""From the sums of independent ensembles to losses with their confidence intervals."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

ENOUGH_HITS = 5.0
"""Ensembles that share a sum, counted as (sum)^2 / (sum of squares). Fewer give no interval."""
_SLOW_CLIMB = 0.5  # frames for each path; over so many, the weights of rare paths decay by chance
_COMMON = 0.01  # a share of the packets that needs no splitting
_MOST_WAITS = 3
_ALIKE = 1.25  # one plus the squared coefficient of variation
_LEAST_BOUND, _LEAST_WINDOWS_FOR_A_BOUND = 1e-12, 4

Columns = dict[str, np.ndarray]


class Sample(NamedTuple):
    """The weighted packets of one window's ensembles."""

    frame: int
    user_id: np.ndarray
    packets: np.ndarray
    """By user: late, corrupted, and all that were judged."""
    latency: np.ndarray
    """Delivered, by class and by bin of latency."""
    queued: np.ndarray
    """The same by the frames until their last bit was first sent."""
    met: np.ndarray
    """By class, the packets that a plain count of the window would have judged."""
    late_by_climb: np.ndarray
    climb_per_path: np.ndarray
    """By class, the longest climb of an ensemble in frames, over the number of its paths."""


class Share(NamedTuple):
    """Of the packets judged, for each of some groups. With too few hits the ends are 0 and 1."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


def share_of(
    part: np.ndarray,
    whole: np.ndarray,
    group: np.ndarray,
    groups: int,
    alpha: float,
    is_steady: bool = False,
) -> Share:
    """From one pair of sums for each sample of each group.

    The mean is taken to follow a gamma distribution, since a few samples carry most of it, and the
    upper end allows for one more, twice as far above the rest as the largest. Of a part that
    `is_steady`, as decoding errors mostly are, two samples are enough if they are alike.
    """
    from scipy.special import gammaincinv, ndtri, stdtrit

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(group, values, groups)

    with np.errstate(divide="ignore", invalid="ignore", under="ignore"):
        wholes, samples = total(whole), total(whole > 0)
        value = total(part) / wholes
        # As shares of the group's sum, whose squares cannot underflow.
        own = np.nan_to_num(part / total(part)[group])
        excess = np.nan_to_num(own - whole / wholes[group])
        alike = is_steady & (samples > 1) & (total(own**2) * samples < _ALIKE)
        enough = (value > 0) & ((total(own**2) * ENOUGH_HITS <= 1) | alike)
        student = stdtrit(samples - 1, 1 - alpha / 2) / ndtri(1 - alpha / 2)
        variance = total(excess**2) * samples / (samples - 1) * student**2 + 1e-12
        unseen = np.zeros(groups)
        np.maximum.at(unseen, group, 2 * excess)

        def quantile(mean: np.ndarray | float, variance: np.ndarray, below: float) -> np.ndarray:
            return value * gammaincinv(mean**2 / variance, below) * variance / mean

        low = quantile(1.0, variance, alpha / 2)
        high = quantile(1 + unseen, variance + unseen**2, 1 - alpha / 2).clip(max=1)
    return Share(value, np.where(enough, low, 0.0), np.where(enough, high, 1.0))


def _rough_bound(share: np.ndarray) -> np.ndarray:
    """A share with too few hits is trusted for half of its decades: 1e-12 counts as 1e-6."""
    return np.where(share > 0, np.sqrt(share), 1.0).clip(min=_LEAST_BOUND)


class Samples:
    """`user_class` is by user id, and `deadlines` are in frames. A class's late packets give no
    interval unless they `have_settled`: the ensembles were long enough to build them up.
    Where `fades_are_sought`, as on NR, meeting no harm from them gives bounds too."""

    def __init__(
        self,
        samples: Sequence[Sample],
        user_class: np.ndarray,
        deadlines: Sequence[int],
        alpha: float,
        have_settled: np.ndarray,
        fades_are_sought: bool = False,
    ) -> None:
        self._alpha, self._have_settled, self._user_class = alpha, have_settled, user_class
        self._deadlines = deadlines
        self._sought_fades = fades_are_sought and len(samples) >= _LEAST_WINDOWS_FOR_A_BOUND
        self._frames = np.array([sample.frame for sample in samples])
        self._user = np.concatenate([sample.user_id for sample in samples])
        self._packets = np.concatenate([sample.packets for sample in samples])
        self._delivered = np.array([sample.latency for sample in samples])
        self._queued = np.array([sample.queued for sample in samples])
        self._met = np.sum([sample.met for sample in samples], axis=0)
        climbs = np.array([sample.climb_per_path for sample in samples])
        self._are_slow = climbs.sum(axis=0) > _SLOW_CLIMB * (climbs > 0).sum(axis=0)
        self._are_slow |= ~have_settled
        number = np.arange(len(samples)).repeat([len(sample.user_id) for sample in samples])
        self._of_class = np.zeros((*self._delivered.shape[:2], 3))
        np.add.at(self._of_class, (number, user_class[self._user]), self._packets)

    def cell(self) -> Columns:
        packets, late_high = self._of_class.sum(axis=1), self.classes()["late_estimated_high"]
        judged = self._of_class[..., 2].sum(axis=0)
        bound = np.array([late_high @ judged / max(judged.sum(), 1e-300)])
        return self._losses(packets, np.zeros(len(packets), int), bound, self._have_settled.all())

    def classes(self) -> Columns:
        """A late packet has outlasted every wait, so each point of their tail bounds it."""
        packets, tail = self._of_class, self._late_tail
        rough = np.maximum(_rough_bound(tail.value).min(axis=1), self.extrapolated_late())
        bound = np.where(self._have_settled, np.minimum(tail.high.min(axis=1), rough), rough)
        if self._sought_fades:
            bound = np.minimum(
                bound, np.maximum(self._beyond_waits(bound), self.extrapolated_late())
            )
        group = np.tile(np.arange(packets.shape[1]), len(packets))
        return self._losses(packets.reshape(-1, 3), group, bound, self._have_settled)

    def _beyond_waits(self, bound: np.ndarray) -> np.ndarray:
        """A wait that no path met is rarer than 3 in the packets met. Where a deadline holds it
        two or three times, a late packet is taken to need that luck so many times in a row."""
        never_frames = 1 + (self._late_tail.value > 0).sum(axis=1)
        times = np.minimum(np.array(self._deadlines) // never_frames, _MOST_WAITS)
        once = np.minimum(bound, 3 / self._met.clip(min=3))
        return (once**times).clip(min=_LEAST_BOUND)

    def extrapolated_late(self) -> np.ndarray:
        """For each class whose ensembles climbed too slowly to be trusted, and otherwise 0: the
        late share if the tail of common latencies went on falling as it began."""
        found = np.zeros(len(self._deadlines))
        for n in np.flatnonzero(self._are_slow).tolist():
            log_tail = np.log(np.append(1, np.nan_to_num(self._late_tail.value[n])) + 1e-300)
            frames = np.interp(-np.log(_COMMON), -log_tail, np.arange(len(log_tail)))
            found[n] = _COMMON ** (self._deadlines[n] / frames)
        return found

    def users(self) -> Columns:
        """One with too few late packets of its own is bounded by those of its whole class."""
        user_class, judged = self._user_class, self._of_class[..., 2].sum(axis=0)
        own_judged = np.bincount(self._user, self._packets[:, 2], len(user_class))
        with np.errstate(divide="ignore", invalid="ignore"):
            bound = (self.classes()["late_estimated_high"] * judged)[user_class] / own_judged
            late = np.bincount(self._user, self._packets[:, 0], len(user_class)) / own_judged
        windows = np.bincount(self._user, minlength=len(user_class))
        is_fair = windows >= _LEAST_WINDOWS_FOR_A_BOUND
        bound = np.fmin(
            bound, np.maximum(_rough_bound(late * is_fair), self.extrapolated_late()[user_class])
        )
        return self._losses(self._packets, self._user, bound, self._have_settled[user_class])

    def period_ends(self, samples: int) -> np.ndarray:
        """Frames that cut the run into at most 100 periods, of about so many samples or more."""
        frames, step = np.sort(self._frames), max(samples, len(self._frames) // 100 + 1)
        ends = np.unique(frames[step : len(frames) - step + 1 : step])
        return np.append(ends[ends > frames[0]], np.inf)

    def over_time(self, ends: np.ndarray) -> Columns:
        """For the periods that end at these frames."""
        period = ends.searchsorted(self._frames, "right")
        packets = self._of_class.sum(axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            part = np.bincount(period, packets[:, 2], len(ends)) / packets[:, 2].sum()
            bound = self.cell()["late_estimated_high"] / part
        return self._losses(packets, period, bound, self._have_settled.all())

    def latency_tail(self) -> Share:
        """By class and bin of latency: the packets that take longer or are lost."""
        packets = self._of_class
        later = self._tail(self._delivered, packets[..., 0], packets[..., 2])
        both = self._tail(self._delivered, packets[..., :2].sum(axis=2), packets[..., 2])
        # Decoding errors are met in every window, and must not pass for hits of the long latencies.
        corrupted = self._tail(0 * self._delivered, packets[..., 1], packets[..., 2])
        judged = packets[..., 2].sum(axis=0)[:, None]
        corrupted = corrupted._replace(high=self._corruption_high(corrupted, judged))
        rough = np.maximum(_rough_bound(later.value), self.extrapolated_late()[:, None])
        bound = np.minimum.accumulate(np.minimum(later.high, rough), axis=1)
        is_known = later.low > 0
        low = np.where(is_known, both.low, corrupted.low)
        return Share(
            both.value, low, np.where(is_known, both.high, corrupted.high + bound).clip(max=1)
        )

    def _corruption_high(self, corrupted: Share, judged: np.ndarray) -> np.ndarray:
        """A group with too few hits is bounded by the whole cell's, or as late packets are."""
        if not self._sought_fades:
            return corrupted.high
        _, part, whole = self._of_class.sum(axis=1).T
        cell = share_of(part, whole, np.zeros(len(part), int), 1, self._alpha)
        rough = _rough_bound(np.fmax(np.fmax(corrupted.value, cell.value), 1e-300))
        with np.errstate(divide="ignore"):
            bound = np.minimum(rough, cell.high * whole.sum() / judged)
        return np.where(corrupted.low > 0, corrupted.high, bound)

    @cached_property
    def _late_tail(self) -> Share:
        return self._tail(self._queued, self._of_class[..., 0], self._of_class[..., 2])

    def _tail(self, delivered: np.ndarray, lost: np.ndarray, judged: np.ndarray) -> Share:
        later = np.concatenate([lost[..., None], delivered[..., :0:-1]], axis=2).cumsum(axis=2)
        groups, whole = later[0].size, judged[..., None] + 0 * later
        group = np.tile(np.arange(groups), len(later))
        found = share_of(later[..., ::-1].ravel(), whole.ravel(), group, groups, self._alpha)
        return Share(*(values.reshape(later.shape[1:]) for values in found))

    def _losses(
        self, packets: np.ndarray, group: np.ndarray, late_bound: np.ndarray, settled: Any
    ) -> Columns:
        given = packets[:, 2], group, len(late_bound), self._alpha
        late, both = share_of(packets[:, 0], *given), share_of(packets[:, :2].sum(axis=1), *given)
        corrupted = share_of(packets[:, 1], *given, is_steady=True)
        judged = np.bincount(group, packets[:, 2], len(late_bound))
        corrupted = corrupted._replace(high=self._corruption_high(corrupted, judged))
        is_known = (late.low > 0) & settled
        late_low = np.where(is_known, late.low, 0.0)
        late_high = np.where(is_known, late.high, np.fmin(np.maximum(late_bound, late.value), 1))
        is_known &= both.low > 0
        return {
            "loss_estimated": both.value,
            "loss_estimated_low": np.where(is_known, both.low, corrupted.low + late_low),
            "loss_estimated_high": np.where(
                is_known, both.high, (corrupted.high + late_high).clip(max=1)
            ),
            "late_estimated": late.value,
            "late_estimated_low": late_low,
            "late_estimated_high": late_high,
        }
