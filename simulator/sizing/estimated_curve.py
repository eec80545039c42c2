"""The curve where no theory holds, as under fades that last: by the estimated measure."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from urllcsim.base.cache import cached_arrays, digest
from urllcsim.base.progress import log, progress
from urllcsim.base.source import source_digest
from urllcsim.scenarios import Scenario

from ..channel import fading_model
from ..engine.engine import Engine
from ..estimation.estimator import Estimator
from ..estimation.planning import SECOND
from ..estimation.timeline import Timeline
from ..mac.answers import Allocation
from ..numerics.cores import cores
from ..theory.curve import NO_BANDWIDTH_SERVES, Curve, log_snr_grid
from .design_loss import sizing_key, strongest_hz

PILOT_SEED = 2**63 - 1

# Shares of the target, which leave room for the error of this estimate and of a run's. Room is
# cheap on all but the weakest links, so the aim falls between these ln SNRs above theirs.
_AIM, _AIM_IF_STRONG, _STRONGER = 0.6, 0.3, (1.0, 4.0)
_COARSE_LINKS, _FINE_LINKS = 12, 7
_COARSE_STEPS, _FINE_STEPS = 5, 9
_MOST_WIDER, _FINE_RANGE = 6.0, 0.7  # in ln bandwidth
_SHRINK = 0.6  # of the bracket in each step: more than half, so that a wrong step can be undone
_FIRST_EFFORT, _GROWTH, _MOST_EFFORT = SECOND / 5, 1.17, 5 * SECOND


class CurveSearch:
    """Some links at fixed SNRs, whose bandwidths are all bisected at once."""

    def __init__(self, scenario: Scenario, formula: Curve, block_error: float) -> None:
        cell = scenario.cell.model_copy(update={"bandwidth_mhz": None, "resource_block_khz": None})
        self._scenario = scenario.model_copy(update={"cell": cell})
        self._formula, self._block_error, self._steps = formula, block_error, 0
        self._show: Callable[[float], None]

    def extra_log_bandwidth(self) -> np.ndarray:
        """At each SNR of a curve's grid, ln of the bandwidth that is needed over the formula's."""

        def build() -> dict[str, np.ndarray]:
            log.warning("Sizing links by their estimated loss. The result is kept for next time.")
            with progress("Sizing links", _GROWTH ** (_COARSE_STEPS + _FINE_STEPS + 1)) as show:
                self._show = show
                return {"extra": self._extra()}

        scenario, fading = self._scenario, fading_model(self._scenario)
        about = sizing_key(scenario), self._formula.min_strength_hz, type(fading).__name__
        key = digest(about, fading.fade_frames, source_digest(type(self)))
        return cached_arrays(f"curves/{key}", build)["extra"]

    def _extra(self) -> np.ndarray:
        """Coarsely to find the weakest link that can be served, and then finely from there up."""
        from scipy.interpolate import PchipInterpolator

        formula, (first, last) = self._formula, self._log_snr_range()
        coarse = np.linspace(first, last, _COARSE_LINKS)
        found = self._bisect(
            coarse, np.full(len(coarse), _MOST_WIDER / 2 - 0.2), _MOST_WIDER, _COARSE_STEPS
        )
        log_strength = coarse + np.log(formula.bandwidth_at_snr(np.exp(coarse))) + found
        # One that ends at the top of its bracket may need far more.
        is_served = found < 0.85 * _MOST_WIDER
        if not is_served[:-1].any():
            return np.full(len(log_snr_grid()), NO_BANDWIDTH_SERVES)
        weakest = coarse[np.where(is_served, log_strength, np.inf)[:-1].argmin()] - 0.5
        fine = weakest + (last - weakest) * np.linspace(0, 1, _FINE_LINKS) ** 1.6
        start = np.interp(fine, coarse, found)
        aim = np.interp(fine - weakest, _STRONGER, (_AIM, _AIM_IF_STRONG))
        found = self._bisect(fine, start, 2 * _FINE_RANGE, _FINE_STEPS, aim)
        extra = PchipInterpolator(fine, found)(log_snr_grid().clip(max=last))
        return self._confirmed(np.where(log_snr_grid() < weakest, NO_BANDWIDTH_SERVES, extra))

    def _log_snr_range(self) -> np.ndarray:
        """From the weakest link that the formula serves to that of a user beside the station."""
        least_hz = self._formula.min_strength_hz
        ends_hz = np.array([least_hz * 1.001, max(strongest_hz(self._scenario), 4 * least_hz)])
        return np.log(ends_hz / self._formula.bandwidth_hz(ends_hz))

    def _confirmed(self, extra: np.ndarray) -> np.ndarray:
        """Move the curve to higher SNRs as far as fresh estimates of its weakest links ask.

        The least strength lies where the search happened to err low, so it cannot be trusted.
        """
        formula = self._formula.log_bandwidth_by_snr
        curve = Curve(formula + extra)
        strength_hz = curve.min_strength_hz * np.array([1.001, 1.3])
        bandwidth_hz = curve.bandwidth_hz(strength_hz)
        loss = self._loss(strength_hz / bandwidth_hz, bandwidth_hz).max()
        # The loss falls about as the SNR with one antenna, and at least as its square with more.
        excess = np.log(max(loss / (_AIM * self._scenario.qos.max_loss), 1))
        moved = log_snr_grid() - excess / min(self._scenario.cell.antennas, 2)
        return np.interp(moved, log_snr_grid(), formula + extra) - formula

    def _bisect(
        self,
        log_snr: np.ndarray,
        extra: np.ndarray,
        width: float | np.ndarray,
        steps: int,
        aim: ArrayLike = _AIM,
    ) -> np.ndarray:
        formula_hz = self._formula.bandwidth_at_snr(np.exp(log_snr))
        for _ in range(steps):
            loss = self._loss(np.exp(log_snr), formula_hz * np.exp(extra))
            direction = np.where(loss / self._scenario.qos.max_loss <= aim, -1, 1)
            extra, width = extra + direction * width * (1 - _SHRINK) / 2, width * _SHRINK
        return extra

    def _loss(self, snr: np.ndarray, bandwidth_hz: np.ndarray) -> np.ndarray:
        cell, self._steps = self._scenario.cell, self._steps + 1
        engine = Engine(
            self._scenario, PILOT_SEED - self._steps, [self._block_error], reserved=True
        )
        for number in range(len(snr)):
            engine.add_user(number, 0, 0)
        power_w = np.full(len(snr), cell.max_power_w / len(snr))
        gain = snr * bandwidth_hz * cell.noise_w_per_hz / power_w
        timeline = Timeline.standing(engine, gain, Allocation(bandwidth_hz, power_w))
        estimator, effort = Estimator(timeline, threads=cores()), _GROWTH**self._steps
        estimator.add_round(
            estimator.planner.worthwhile(_FIRST_EFFORT * effort, _MOST_EFFORT), None
        )
        self._show(effort)
        return estimator.samples.users()["loss_estimated"]
