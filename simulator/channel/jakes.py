"""Fading that is correlated along a user's way, as scattering from all sides makes it (Jakes).

Each antenna's channel is a complex Gaussian process in the distance travelled, with correlation
J0(2 pi distance / wavelength). It is white noise, filtered onto *knots* a quarter wavelength apart
and interpolated between the nearest four. Every step is linear and keeps the variance, so g has
its law exactly, in the tails too. It is a function of the user's key and position alone.
"""

import functools
import math
from typing import Any

import numpy as np

from urllcsim.scenarios import Scenario

from ..numerics.compiling import inlined, kernel
from ..numerics.draws import FADING, stream
from ..numerics.model import Replica, Users, fresh_keys
from ..numerics.quantiles import draw_row, normal_quantiles
from .fading import FadingLaw, FadingModel
from .path_loss import wavelength_m

MAX_ANTENNAS_IN_ALL = 400_000
"""Users at once times antennas. Each takes about a kilobyte."""

_KNOTS_PER_WAVELENGTH = 4
_TAPS = 64
_TAPER_WAVELENGTHS = 8.0  # J0 dies away too slowly for any filter, so it is tapered
_PHASES = 1024  # positions between two knots
_KNOTS = 128  # worked out at a time, as one stretch
_STRIDE = _KNOTS - 3  # from one stretch to the next
_STRETCH_STEPS = _STRIDE * _PHASES
_SHARED = _KNOTS + _TAPS - _STRIDE  # noise samples that a stretch has in common with the next

# The depth of a fade is -ln P(a smaller g). Of the replicas, some have none planted; some one of
# any depth up to a little past the target's, evenly; and the rest one with a heavy-tailed depth.
_PLAIN_SHARE, _EVEN_SHARE, _TAIL_SHARE = 0.2, 0.6, 0.2
_PAST_THE_TARGET = 3.0

_PROGRESS = np.dtype(
    [
        ("knots_per_frame", "f8"),  # the user's speed,
        ("since_frame", "i8"),  # when it took up that speed,
        ("start_knots", "f8"),  # and how far it had come by then
        ("next_stretch", "i8"),  # the one after that whose sums are held; 0 while none is
    ]
)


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
        last_noise = np.dtype((np.float32, (2 * self.law.antennas, _SHARED)))
        self.state = _PROGRESS, last_noise, np.dtype((np.float64, (4, _KNOTS)))
        self.max_users = MAX_ANTENNAS_IN_ALL // self.law.antennas

        self.fade_frames = wavelength_m(channel) / 2 / slowest_m_per_s(scenario) / frame_s

        knots_per_m = _KNOTS_PER_WAVELENGTH / wavelength_m(channel)
        taps, weights = _filters()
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
        _draw_jakes(keys, speeds, first_frame, out, *state, *self._motion, *self._constants)

    def wavelengths_per_frame(self, speeds_m_per_s: np.ndarray) -> np.ndarray:
        slowest_m_per_s, knots_per_frame = self._motion
        return np.maximum(speeds_m_per_s, slowest_m_per_s) * (
            knots_per_frame / _KNOTS_PER_WAVELENGTH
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
        steps, widths = (knots * _PHASES).astype(np.int64, order="C"), sorted({1, subbands})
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
        _draw_along(fresh_keys(rng, rows), steps, row, t, planted, fading, *self._constants)
        densities = [self._planted_density(fading[:, focus], width) for width in widths]
        return Replica(fading, len(widths) / sum(densities))

    def scattering(
        self, speed_m_per_s: float, frames: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        slowest_m_per_s, knots_per_frame = self._motion
        knots = (frames - frames[0]) * (max(speed_m_per_s, slowest_m_per_s) * knots_per_frame)
        knot, phase = np.divmod(((knots + rng.random()) * _PHASES).astype(np.int64), _PHASES)
        if knot[-1] < _TAPS:
            factor = _knot_factor(knot[-1] + 4)[knot[:, None] + np.arange(4)]
        else:  # a long way: only the knots that it comes by
            used, near = np.unique(knot[:, None] + np.arange(4), return_inverse=True)
            factor = _factor_at(used)[near.reshape(-1, 4)]
        return (_filters()[1][phase, None] @ factor)[:, 0]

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


@functools.cache
def _filters() -> tuple[np.ndarray, np.ndarray]:
    """The taps from noise to knots, and for each phase the weights of the four nearest knots."""
    from scipy.special import j0

    def correlation(knots: np.ndarray) -> np.ndarray:
        wavelengths = knots / _KNOTS_PER_WAVELENGTH
        return j0(2 * np.pi * wavelengths) * np.exp(-((wavelengths / _TAPER_WAVELENGTHS) ** 2) / 2)

    lags = np.fft.fftfreq(16 * _TAPS, 1 / (16 * _TAPS))
    spectrum = np.fft.rfft(correlation(lags)).real.clip(min=0)
    taps = np.roll(np.fft.irfft(np.sqrt(spectrum)), _TAPS // 2)[:_TAPS]
    taps /= np.linalg.norm(taps)

    near = np.arange(4)
    among = np.correlate(taps, taps, "full")[_TAPS - 1 + near - near[:, None]]
    position = 1 + (np.arange(_PHASES) + 0.5) / _PHASES
    # The best estimate whose weights keep the direct path (they sum to 1) and the variance.
    level = np.linalg.solve(among, np.ones(4))
    level /= level.sum()
    to_knots = correlation(near[:, None] - position)
    best = np.linalg.solve(correlation(near - near[:, None]), to_knots).T
    shape = best - best.sum(axis=1, keepdims=True) * level
    variance = (shape @ among * shape).sum(axis=1, keepdims=True)
    weights = level + shape * np.sqrt((1 - level @ among @ level) / variance)
    return taps, np.ascontiguousarray(weights)


@functools.cache
def _knot_factor(knots: int) -> np.ndarray:
    return _factor_at(np.arange(knots))


def _factor_at(knots: np.ndarray) -> np.ndarray:
    """Cholesky's, of the covariance of these knots."""
    taps = _filters()[0]
    by_lag = np.append(np.correlate(taps, taps, "full")[_TAPS - 1 :], 0)
    covariance = by_lag[abs(knots - knots[:, None]).clip(max=_TAPS)]
    return np.linalg.cholesky(covariance + 1e-12 * np.eye(len(knots)))


@kernel
def _sum_stretch(
    key: int,
    stretch: int,
    follows: bool,
    direct: float,
    normal: np.ndarray,
    taps: np.ndarray,
    last_noise: np.ndarray,
    sums: np.ndarray,
    added_at: int,
    added: np.ndarray,
) -> None:
    """Over all antennas: each knot times itself, and times the one 1, 2 and 3 further on.

    `added` is put on top of the noise, from its sample `added_at` on.
    """
    noise, knots = np.empty(_KNOTS + _TAPS, np.float32), np.empty(_KNOTS, np.float32)
    wide = np.zeros(_KNOTS + 3)  # in float64, or rounding would swamp a deep fade
    drawn = np.empty(len(noise))
    sums[:] = 0.0
    for part in range(len(last_noise)):  # the real and imaginary part of each antenna
        own_key, shared = stream(key, part), last_noise[part]
        known = _SHARED if follows else 0
        for i in range(known):
            noise[i] = shared[i]
        fresh = noise[known:]
        draw_row(normal, own_key, stretch * _STRIDE + known, drawn[: len(fresh)])
        for i in range(len(fresh)):
            fresh[i] = drawn[i]
        first = added_at - stretch * _STRIDE
        for i in range(max(first, known), min(first + added.shape[1], len(noise))):
            noise[i] += added[part, i - first]
        for i in range(_SHARED):
            shared[i] = noise[_STRIDE + i]

        knots[:] = direct * (part % 2)
        for first in range(0, _TAPS, 8):
            some_taps, ahead = taps[first:], noise[first:]
            for i in range(_KNOTS):
                total = knots[i]
                for tap in range(8):
                    total += some_taps[tap] * ahead[i + tap]
                knots[i] = total
        for i in range(_KNOTS):
            wide[i] = knots[i]
        for lag in range(4):
            for i in range(_KNOTS):
                sums[lag, i] += wide[i] * wide[i + lag]


@inlined
def _steps_at(start: float, speed: float, frames: int) -> int:
    """A user's position in phases, so many frames after it took up this speed."""
    return int((start + frames * speed) * _PHASES)


@inlined
def _products(sums: np.ndarray, knot: int) -> tuple[float, ...]:
    """Over all antennas, the ten products among the four knots from this one on."""
    a = np.uint64(knot)
    b, c, d = a + np.uint64(1), a + np.uint64(2), a + np.uint64(3)
    squares = sums[0, a], sums[0, b], sums[0, c], sums[0, d]
    return (*squares, sums[1, a], sums[2, a], sums[3, a], sums[1, b], sums[2, b], sums[1, c])


@inlined
def _power_of(products: tuple[float, ...], wa: float, wb: float, wc: float, wd: float) -> float:
    """The sum over antennas of |weights . knots|^2."""
    aa, bb, cc, dd, ab, ac, ad, bc, bd, cd = products
    own = wa * wa * aa + wb * wb * bb + wc * wc * cc + wd * wd * dd
    across = wa * (wb * ab + wc * ac + wd * ad)
    across += wb * (wc * bc + wd * bd) + wc * wd * cd
    return max(own + 2 * across, 1e-30)


@inlined
def _power(sums: np.ndarray, weights: np.ndarray, steps: int) -> float:
    knot, phase = np.uint64(steps) // np.uint64(_PHASES), np.uint64(steps) % np.uint64(_PHASES)
    own = weights[phase, 0], weights[phase, 1], weights[phase, 2], weights[phase, 3]
    return _power_of(_products(sums, knot), *own)


@inlined
def _trace_way(
    way: tuple[float, float, int], weights: np.ndarray, near: np.ndarray, legs: np.ndarray
) -> int:
    """Fill in each frame's weights, and the knot and the end of each leg. Returns how many legs.

    A *leg* is the frames between two knots.
    """
    count = 0
    for t in range(near.shape[1]):
        steps = np.uint64(_steps_at(way[0], way[1], way[2] + t))
        knot, phase = np.int64(steps // np.uint64(_PHASES)), steps % np.uint64(_PHASES)
        for n in range(4):
            near[n, t] = weights[phase, n]
        count += t == 0 or knot != legs[np.uint64(count - 1), 0]
        legs[np.uint64(count - 1), 0], legs[np.uint64(count - 1), 1] = knot, t + 1
    return count


@kernel
def _draw_jakes(
    keys: np.ndarray,
    speeds_m_per_s: np.ndarray,
    first_frame: int,
    out: np.ndarray,
    progress: np.ndarray,
    last_noise: np.ndarray,
    sums: np.ndarray,
    min_speed_m_per_s: float,
    knots_per_frame: float,
    direct: float,
    normal: np.ndarray,
    taps: np.ndarray,
    weights: np.ndarray,
) -> None:
    """`knots_per_frame` is at a metre a second. Rows that go the same way share its weights."""
    nothing, traced, count = np.empty((0, 0)), (0.0, 0.0, 0), 0
    near, legs = np.empty((4, out.shape[1])), np.empty((out.shape[1], 2), np.int64)
    for row in range(len(keys)):
        own, key, own_sums = progress[row], stream(keys[row], FADING), sums[row]
        speed = max(speeds_m_per_s[row], min_speed_m_per_s) * knots_per_frame
        if speed != own.knots_per_frame:
            own.start_knots += (first_frame - own.since_frame) * own.knots_per_frame
            own.since_frame, own.knots_per_frame = first_frame, speed
        way = own.start_knots, speed, first_frame - own.since_frame
        if way != traced:
            traced, count = way, _trace_way(way, weights, near, legs)
        start = np.uint64(0)
        for leg in range(count):
            stretch, stop = (
                np.int64(np.uint64(legs[leg, 0]) // np.uint64(_STRIDE)),
                np.uint64(legs[leg, 1]),
            )
            if stretch != own.next_stretch - 1:
                follows = 0 < stretch == own.next_stretch
                held = last_noise[row], own_sums
                _sum_stretch(key, stretch, follows, direct, normal, taps, *held, 0, nothing)
                own.next_stretch = stretch + 1
            products = _products(own_sums, legs[leg, 0] - stretch * _STRIDE)
            for t in range(start, stop):
                out[row, t] = _power_of(products, near[0, t], near[1, t], near[2, t], near[3, t])
            start = stop


@kernel
def _draw_along(
    keys: np.ndarray,
    steps: np.ndarray,
    planted_row: int,
    planted_t: int,
    planted: np.ndarray,
    out: np.ndarray,
    direct: float,
    normal: np.ndarray,
    taps: np.ndarray,
    weights: np.ndarray,
) -> None:
    """The fading at these positions, given that some rows' channels are `planted` in one frame."""
    parts = planted.shape[1]
    last_noise, sums = np.empty((parts, _SHARED), np.float32), np.empty((4, _KNOTS))
    for row in range(len(keys)):
        key, (knot, phase) = keys[row], divmod(steps[row, planted_t], _PHASES)
        is_planted = planted_row <= row < planted_row + len(planted)
        added = np.zeros((parts, (_TAPS + 3) * is_planted))
        if is_planted:
            # The least change of the noise that gives this value leaves all else as likely.
            pattern, noise = np.zeros(_TAPS + 3), np.empty(_TAPS + 3)
            for near in range(4):
                for tap in range(_TAPS):
                    pattern[near + tap] += weights[phase, near] * taps[tap]
            for part in range(parts):
                draw_row(normal, stream(key, part), knot, noise)
                missing, power = planted[row - planted_row, part] - direct * (part % 2), 0.0
                for i in range(len(noise)):
                    missing, power = missing - pattern[i] * noise[i], power + pattern[i] ** 2
                for i in range(len(noise)):
                    added[part, i] = pattern[i] * missing / power
        held = -2
        for t in range(out.shape[1]):
            stretch, within = divmod(steps[row, t], _STRETCH_STEPS)
            if stretch != held:
                given = direct, normal, taps, last_noise, sums, knot, added
                _sum_stretch(key, stretch, stretch == held + 1, *given)
            out[row, t], held = _power(sums, weights, within), stretch
