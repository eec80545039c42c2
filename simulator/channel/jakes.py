"""Fading that is correlated along a user's way, as scattering from all sides makes it (Jakes)."""

import math
from typing import Any

import numpy as np

from urllcsim.scenarios import Scenario

from ..numerics.model import Replica, Users, fresh_keys
from ..numerics.quantiles import normal_quantiles
from .fading import FadingLaw, FadingModel
from .knots import (
    KNOTS,
    KNOTS_PER_WAVELENGTH,
    PHASES,
    PROGRESS,
    SHARED,
    TAPS,
    draw_along,
    draw_jakes,
    factor_at,
    filters,
    knot_factor,
)
from .path_loss import wavelength_m

MAX_ANTENNAS_IN_ALL = 400_000
"""Users at once times antennas. Each takes about a kilobyte."""

# The depth of a fade is -ln P(a smaller g). Of the replicas, some have none planted; some one of
# any depth up to a little past the target's, evenly; and the rest one with a heavy-tailed depth.
_PLAIN_SHARE, _EVEN_SHARE, _TAIL_SHARE = 0.2, 0.6, 0.2
_PAST_THE_TARGET = 3.0


def slowest_m_per_s(scenario: Scenario) -> float:
    """The speed at which the slowest user's fading changes, as far as the keys tell."""
    driving_m_per_s = scenario.users.speed_m_per_s if scenario.users.entry_corners else 0.0
    return max(driving_m_per_s, scenario.channel.min_speed_m_per_s)


class JakesFading(FadingModel):
    """A Rician channel's direct path is taken to arrive from the side, with no Doppler shift."""

    is_gaussian = True

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        channel, frame_s, rician_k = scenario.channel, scenario.frame.duration_s, self.law.rician_k
        last_noise = np.dtype((np.float32, (2 * self.law.antennas, SHARED)))
        self.state = PROGRESS, last_noise, np.dtype((np.float64, (4, KNOTS)))
        self.max_users = MAX_ANTENNAS_IN_ALL // self.law.antennas

        self.fade_frames = wavelength_m(channel) / 2 / slowest_m_per_s(scenario) / frame_s

        knots_per_m = KNOTS_PER_WAVELENGTH / wavelength_m(channel)
        taps, weights = filters()
        taps = (taps * math.sqrt(0.5 / (1 + rician_k))).astype(np.float32)
        motion = channel.min_speed_m_per_s, knots_per_m * frame_s
        direct = math.sqrt(rician_k / (1 + rician_k))
        self._motion, self.replica_effort = motion, 2 + self.law.antennas / 2
        least_loss = min(own.qos.max_loss for own in scenario.by_class().values())
        self._even_depth = _PAST_THE_TARGET - math.log(least_loss)
        self._constants: tuple[Any, ...] = direct, normal_quantiles(), taps, weights

    def draw(self, users: Users, first_frame: int, out: np.ndarray) -> None:
        _, keys, speeds, (progress, noise, sums) = users
        state = progress, noise, sums
        draw_jakes(keys, speeds, first_frame, out, *state, *self._motion, *self._constants)

    def wavelengths_per_frame(self, speeds_m_per_s: np.ndarray) -> np.ndarray:
        slowest_m_per_s, knots_per_frame = self._motion
        return np.maximum(speeds_m_per_s, slowest_m_per_s) * (
            knots_per_frame / KNOTS_PER_WAVELENGTH
        )

    def replica(
        self,
        keys: np.ndarray,
        speeds_m_per_s: np.ndarray,
        frames: range,
        focus: slice,
        rng: np.random.Generator,
    ) -> Replica:
        return self.subband_replica(keys, speeds_m_per_s, frames, focus, rng, 1)

    def subband_replica(
        self,
        keys: np.ndarray,
        speeds_m_per_s: np.ndarray,
        frames: range,
        focus: slice,
        rng: np.random.Generator,
        subbands: int,
    ) -> Replica:
        """Most have a fade planted at one frame of `focus`, in one or all subbands of one user.

        The way around it is what the correlation makes of it.
        """
        (slowest_m_per_s, knots_per_frame), rows = self._motion, len(keys)
        knots = (np.maximum(speeds_m_per_s, slowest_m_per_s) * knots_per_frame).cumsum(axis=1)
        knots += rng.random((rows // subbands, 1)).repeat(subbands, axis=0)
        steps, widths = (knots * PHASES).astype(np.int64, order="C"), sorted({1, subbands})
        width = widths[rng.integers(2)] if subbands > 1 else 1
        depths, log_fadings = self._law_of(width).depths()
        row, t, channel = 0, 0, np.zeros(0)
        kind, place, even = rng.random(), 1 - rng.random(), self._even_depth
        depth = even * (place if kind < _EVEN_SHARE else 1 / place - 1)
        if kind < _EVEN_SHARE + _TAIL_SHARE and depth < depths[-1]:
            row = int(rng.integers(rows // width)) * width
            t, power = (
                int(rng.integers(focus.start, focus.stop)),
                np.interp(depth, depths, log_fadings),
            )
            channel = self._channel_with(math.exp(power), width, rng)
        fading, planted = np.empty(steps.shape), channel.reshape(-1, 2 * self.law.antennas)
        draw_along(fresh_keys(rng, rows), steps, row, t, planted, fading, *self._constants)
        densities = [self._planted_density(fading[:, focus], width) for width in widths]
        return Replica(fading, len(widths) / sum(densities))

    def scattering(
        self, speed_m_per_s: float, frames: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        slowest_m_per_s, knots_per_frame = self._motion
        knots = (frames - frames[0]) * (max(speed_m_per_s, slowest_m_per_s) * knots_per_frame)
        knot, phase = np.divmod(((knots + rng.random()) * PHASES).astype(np.int64), PHASES)
        if knot[-1] < TAPS:
            factor = knot_factor(knot[-1] + 4)[knot[:, None] + np.arange(4)]
        else:  # a long way: only the knots that it comes by
            used, near = np.unique(knot[:, None] + np.arange(4), return_inverse=True)
            factor = factor_at(used)[near.reshape(-1, 4)]
        return (filters()[1][phase, None] @ factor)[:, 0]

    def _law_of(self, subbands: int) -> FadingLaw:
        """That of the sum over so many."""
        return FadingLaw(self.law.antennas * subbands, self.law.rician_k)

    def _planted_density(self, fading: np.ndarray, width: int) -> float:
        """Of replicas whose fades are so many subbands wide, over the channel's own."""
        (depths, log_fadings), even = self._law_of(width).depths(), self._even_depth
        sums = fading.reshape(-1, width, fading.shape[1]).sum(axis=1) if width > 1 else fading
        depth = np.interp(-np.log(sums), -log_fadings, depths)
        density = _EVEN_SHARE * (depth < even) / even + _TAIL_SHARE * even / (even + depth) ** 2
        unplanted = _PLAIN_SHARE + _TAIL_SHARE * even / (even + depths[-1])
        return unplanted + (density * np.exp(depth)).mean()

    def _channel_with(self, fading: float, subbands: int, rng: np.random.Generator) -> np.ndarray:
        """The real and imaginary part of each antenna's channel, given their total power."""
        antennas, rician_k = self.law.antennas * subbands, self.law.rician_k
        direction = rng.standard_normal(2 * antennas)
        if rician_k:
            from scipy.stats import vonmises_fisher

            direct = np.arange(2 * antennas) % 2 / math.sqrt(antennas)
            concentration: Any = 2 * math.sqrt(fading * antennas * rician_k * (1 + rician_k))
            direction = vonmises_fisher(direct, concentration).rvs(random_state=rng)[0]
        return direction * math.sqrt(fading / (direction @ direction))
