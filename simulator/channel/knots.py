"""The Gaussian channel of correlated fading, as filters and kernels.

Each antenna's channel is a complex Gaussian process in the distance travelled, with correlation
J0(2 pi distance / wavelength). It is white noise, filtered onto *knots* a quarter wavelength apart
and interpolated between the nearest four. Every step is linear and keeps the variance, so g has
its law exactly, in the tails too. It is a function of the user's key and position alone.
"""

import functools
from typing import Any

import numpy as np

from ..numerics.compiling import inlined, kernel
from ..numerics.draws import FADING, stream
from ..numerics.quantiles import draw_row

KNOTS_PER_WAVELENGTH = 4
TAPS = 64
_TAPER_WAVELENGTHS = 8.0  # J0 dies away too slowly for any filter, so it is tapered
PHASES = 1024  # positions between two knots
KNOTS = 128  # worked out at a time, as one stretch
_STRIDE = KNOTS - 3  # from one stretch to the next
_STRETCH_STEPS = _STRIDE * PHASES
SHARED = KNOTS + TAPS - _STRIDE  # noise samples that a stretch has in common with the next

PROGRESS = np.dtype(
    [
        ("knots_per_frame", "f8"),  # the user's speed,
        ("since_frame", "i8"),  # when it took up that speed,
        ("start_knots", "f8"),  # and how far it had come by then
        ("next_stretch", "i8"),  # the one after that whose sums are held; 0 while none is
    ]
)


@functools.cache
def filters() -> tuple[np.ndarray, np.ndarray]:
    """The taps from noise to knots, and for each phase the weights of the four nearest knots."""
    from scipy.special import j0

    def correlation(knots: np.ndarray) -> np.ndarray:
        wavelengths = knots / KNOTS_PER_WAVELENGTH
        return j0(2 * np.pi * wavelengths) * np.exp(-((wavelengths / _TAPER_WAVELENGTHS) ** 2) / 2)

    lags = np.fft.fftfreq(16 * TAPS, 1 / (16 * TAPS))
    spectrum = np.fft.rfft(correlation(lags)).real.clip(min=0)
    taps = np.roll(np.fft.irfft(np.sqrt(spectrum)), TAPS // 2)[:TAPS]
    taps /= np.linalg.norm(taps)

    near = np.arange(4)
    among = np.correlate(taps, taps, "full")[TAPS - 1 + near - near[:, None]]
    position = 1 + (np.arange(PHASES) + 0.5) / PHASES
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
def knot_factor(knots: int) -> np.ndarray:
    return factor_at(np.arange(knots))


def factor_at(knots: np.ndarray) -> np.ndarray:
    """Cholesky's, of the covariance of these knots."""
    taps = filters()[0]
    by_lag = np.append(np.correlate(taps, taps, "full")[TAPS - 1 :], 0)
    covariance = by_lag[abs(knots - knots[:, None]).clip(max=TAPS)]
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
    noise, knots = np.empty(KNOTS + TAPS, np.float32), np.empty(KNOTS, np.float32)
    wide = np.zeros(KNOTS + 3)  # in float64, or rounding would swamp a deep fade
    drawn = np.empty(len(noise))
    sums[:] = 0.0
    for part in range(len(last_noise)):  # the real and imaginary part of each antenna
        own_key, shared = stream(key, part), last_noise[part]
        known = SHARED if follows else 0
        for i in range(known):
            noise[i] = shared[i]
        fresh = noise[known:]
        draw_row(normal, own_key, stretch * _STRIDE + known, drawn[: len(fresh)])
        for i in range(len(fresh)):
            fresh[i] = drawn[i]
        first = added_at - stretch * _STRIDE
        for i in range(max(first, known), min(first + added.shape[1], len(noise))):
            noise[i] += added[part, i - first]
        for i in range(SHARED):
            shared[i] = noise[_STRIDE + i]

        knots[:] = direct * (part % 2)
        for first in range(0, TAPS, 8):
            some_taps, ahead = taps[first:], noise[first:]
            for i in range(KNOTS):
                total = knots[i]
                for tap in range(8):
                    total += some_taps[tap] * ahead[i + tap]
                knots[i] = total
        for i in range(KNOTS):
            wide[i] = knots[i]
        for lag in range(4):
            for i in range(KNOTS):
                sums[lag, i] += wide[i] * wide[i + lag]


@inlined
def _steps_at(start: float, speed: float, frames: int) -> int:
    """A user's position in phases, so many frames after it took up this speed."""
    return int((start + frames * speed) * PHASES)


@inlined
def _products(sums: np.ndarray, knot: Any) -> tuple[float, ...]:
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
    knot, phase = np.uint64(steps) // np.uint64(PHASES), np.uint64(steps) % np.uint64(PHASES)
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
        knot, phase = np.int64(steps // np.uint64(PHASES)), steps % np.uint64(PHASES)
        for n in range(4):
            near[n, t] = weights[phase, n]
        count += t == 0 or knot != legs[np.uint64(count - 1), 0]
        legs[np.uint64(count - 1), 0], legs[np.uint64(count - 1), 1] = knot, t + 1
    return count


@kernel
def draw_jakes(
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
            stretch, stop = legs[leg, 0] // _STRIDE, np.uint64(legs[leg, 1])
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
def draw_along(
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
    last_noise, sums = np.empty((parts, SHARED), np.float32), np.empty((4, KNOTS))
    for row in range(len(keys)):
        key, (knot, phase) = keys[row], divmod(steps[row, planted_t], PHASES)
        is_planted = planted_row <= row < planted_row + len(planted)
        added = np.zeros((parts, (TAPS + 3) * is_planted))
        if is_planted:
            # The least change of the noise that gives this value leaves all else as likely.
            pattern, noise = np.zeros(TAPS + 3), np.empty(TAPS + 3)
            for near in range(4):
                for tap in range(TAPS):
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
