"""The curve of a reservation on the NR link: a convex envelope above what the estimate finds."""

import numpy as np

from urllcsim.scenarios import Scenario

from ..channel.jakes import slowest_m_per_s
from ..theory.curve import NO_BANDWIDTH_SERVES, Curve, log_snr_grid
from .estimated_curve import CurveSearch

_LINKS, _STEPS, _CHECKS = 12, 11, 3
_WIDEST_PRBS = 100  # a link that needs more is taken for one that cannot be served
_LOG_SNR_SPAN = 14.0  # 60 dB, past which a link has long reached the highest MCS
_AIM = 0.7  # of the target, of which link adaptation may spend half on decoding errors
_WIDER = 0.12  # in ln bandwidth, for a link that fails its check
_POWERS = np.linspace(0, 1, 21)


class NrCurveSearch(CurveSearch):
    """Block sizes and MCSs make a staircase of what links need, and the estimate adds noise."""

    def __init__(self, scenario: Scenario, formula: Curve, block_error: float) -> None:
        speed = {"min_speed_m_per_s": sizing_speed_m_per_s(scenario)}
        channel = scenario.channel.model_copy(update=speed)
        super().__init__(scenario.model_copy(update={"channel": channel}), formula, block_error)

    def _extra(self) -> np.ndarray:
        assert self._scenario.nr
        first, last = self._log_snr_range()
        log_snr = first + min(last - first, _LOG_SNR_SPAN) * np.linspace(0, 1, _LINKS) ** 1.3
        formula = np.log(self._formula.bandwidth_at_snr(np.exp(log_snr)))
        widest = np.log(_WIDEST_PRBS * self._scenario.nr.prb_hz)
        room = (widest - formula).clip(min=0.0)
        found = formula + self._bisect(log_snr, room / 2, room + 0.4, _STEPS, _AIM)

        # A link under one that cannot be served is of no use, nor one that needs more strength.
        is_served = np.minimum.accumulate((found < widest)[::-1])[::-1]
        if not is_served.any():
            return np.full(len(log_snr_grid()), NO_BANDWIDTH_SERVES)
        weakest = np.where(is_served, log_snr + found, np.inf).argmin()
        envelope = self._checked(log_snr[weakest:], found[weakest:])
        return envelope - self._formula.log_bandwidth_by_snr

    def _checked(self, log_snr: np.ndarray, log_bandwidth: np.ndarray) -> np.ndarray:
        """The envelope, raised wherever fresh estimates find that links on it miss the aim."""
        rng, max_loss = np.random.default_rng(0), self._scenario.qos.max_loss
        ends = log_snr.min(), log_snr.max()
        for _ in range(_CHECKS):
            tried = np.interp((np.arange(_LINKS) + rng.random()) / _LINKS, (0, 1), ends)
            given = np.interp(tried, log_snr_grid(), convex_envelope(log_snr, log_bandwidth))
            misses = self._loss(np.exp(tried), np.exp(given)) > _AIM * max_loss
            log_snr = np.append(log_snr, tried[misses])
            log_bandwidth = np.append(log_bandwidth, given[misses] + _WIDER)
        return convex_envelope(log_snr, log_bandwidth)


def sizing_speed_m_per_s(scenario: Scenario) -> float:
    """On the NR link the fastest user is the hardest to serve, and on the ideal one the slowest."""
    follows_trace = scenario.nr and scenario.users.trace
    return max(slowest_m_per_s(scenario), scenario.users.speed_m_per_s if follows_trace else 0.0)


def convex_envelope(log_snr: np.ndarray, log_bandwidth: np.ndarray) -> np.ndarray:
    """ln bandwidth on a curve's grid: the lowest sum of c SNR^-p that is above these links.

    With every c >= 0 and p in [0, 1], the bandwidths and powers that it allows are a convex set.
    """
    from scipy.optimize import linprog

    def terms(at: np.ndarray) -> np.ndarray:
        return np.exp(-np.outer(at - log_snr.min(), _POWERS))

    ratios = terms(log_snr) * np.exp(log_bandwidth.max() - log_bandwidth)[:, None]
    factors = linprog(ratios.sum(axis=0), A_ub=-ratios, b_ub=-np.ones(len(ratios))).x
    grid = log_snr_grid()
    fitted = np.log(terms(grid.clip(max=log_snr.max())) @ factors) + log_bandwidth.max()
    return np.where(grid < log_snr.min(), NO_BANDWIDTH_SERVES, fitted)
