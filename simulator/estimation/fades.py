"""One user's fading around a packet, drawn so that the blocks for it are likely to fail.

A *plan* is the instants that decide a block: its report, and each transmission. At those of one
plan, the Gaussian channel of some subbands is drawn in turn from its law given the earlier ones,
times exp(-tilt x power). Nobody knows which plan, how many subbands or what depth it takes, so
the draw is from a mixture of all, and is weighted by its exact likelihood ratio.

Each real part of a channel has a variance of 1 here.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from ..channel import FadingLaw
from ..numerics.compiling import call, inlined, kernel
from ..numerics.draws import stream, uniform
from ..numerics.quantiles import draw_row, normal_quantiles

_PLAIN_SHARE = 0.1
_DEPTHS = np.geomspace(0.3, 32, 20)  # of one subband's fade: nepers from its own law
_LEAST_DEPTH, _MOST_DEPTH = 1.0, 33.0  # of all subbands together
_TILTS = np.geomspace(1e-3, 1e16, 48)  # among which that of a depth is interpolated
# A report is tilted in all subbands, by so many standard deviations of their sum. Or it is left
# to follow the fade, as under a deep one that lasts.
_REPORT_SHIFTS = np.array([-3.0, -1.5, 0.0, 1.5, 3.0])
_REPORT_SHARES = np.array([0.1, 0.15, 0.45, 0.2, 0.1])
_MOST_LOG_RATIO = 650.0  # of all subbands together, so that their product stays finite
_KNOWN_VARIANCE = 1e-10  # an instant with less is fixed by those before it


class Mixture(NamedTuple):
    antennas: int
    direct: float
    """The mean of each antenna's imaginary part."""
    shares: np.ndarray
    """By depth, and by the number of subbands that fade."""
    subsets: np.ndarray
    """By that number, the ways to pick them."""
    report_tilts: np.ndarray
    normal: np.ndarray


@functools.lru_cache(maxsize=16)
def mixture_for(law: FadingLaw, subbands: int) -> Mixture:
    fading = np.arange(subbands + 1)
    depth = np.outer(_DEPTHS, fading)
    shares = np.sqrt(depth * fading) * (depth >= _LEAST_DEPTH) * (depth <= _MOST_DEPTH)
    subsets = np.array([math.comb(subbands, n) for n in fading], float)
    deviation = (law.antennas * subbands * (1 + 2 * law.rician_k)) ** -0.5
    direct, tilts = math.sqrt(2 * law.rician_k), np.expm1(-_REPORT_SHIFTS * deviation)
    return Mixture(law.antennas, direct, shares / shares.sum(), subsets, tilts, normal_quantiles())


def draw_fades(
    mixture: Mixture, scattering: np.ndarray, plans: np.ndarray, count: int, key: int
) -> tuple[np.ndarray, np.ndarray]:
    """So many draws of the fading, by instant and subband, and their weights.

    `scattering` is the fading model's, at the instants that the rows of `plans` point to. An index
    past the last stands for none. Earlier plans are the likelier.
    """
    unreported = plans.copy()
    unreported[:, 0] = len(scattering)
    shares = np.tile(np.arange(1, len(plans) + 1) ** -1.5, 2)
    both = np.concatenate([plans, unreported]), shares / shares.sum()
    fading, weights = np.zeros((count, len(scattering), len(mixture.subsets) - 1)), np.empty(count)
    call(_draw, mixture, scattering, scattering @ scattering.T, *both, key, fading, weights)
    return fading, weights


class _Plans(NamedTuple):
    instants: np.ndarray
    shares: np.ndarray
    pulls: np.ndarray
    """By plan and step: how each instant moves with what is new at that step. All 0 if nothing."""
    tilts: np.ndarray
    """By plan and depth."""


@kernel
def _draw(
    mixture: Mixture,
    scattering: np.ndarray,
    covariance: np.ndarray,
    instants: np.ndarray,
    shares: np.ndarray,
    key: int,
    fading: np.ndarray,
    weights: np.ndarray,
) -> None:
    pulls = _pulls(covariance, instants)
    plans = _Plans(instants, shares, pulls, _tilts(mixture, instants, pulls))
    parts, rank = 2 * mixture.antennas, scattering.shape[1]
    width, scale = parts * fading.shape[2], 1 / (2 + mixture.direct**2)
    noise, channel = np.empty(width), np.empty((len(scattering), width))
    for n in range(len(weights)):
        own_key = stream(key, n)
        for instant in range(len(channel)):
            for part in range(width):
                channel[instant, part] = mixture.direct * (part & 1)
        for source in range(rank):
            draw_row(mixture.normal, stream(own_key, -1), source * width, noise)
            for instant in range(len(channel)):
                _add(channel[instant], scattering[instant, source], noise)
        if uniform(own_key, 0) >= _PLAIN_SHARE:
            _tilt(mixture, plans, own_key, channel)
        weights[n] = 1 / (_PLAIN_SHARE + (1 - _PLAIN_SHARE) * _density(mixture, plans, channel))
        for instant in range(len(channel)):
            for subband in range(fading.shape[2]):
                fading[n, instant, subband] = scale * _power(channel[instant], subband, parts)


@inlined
def _pulls(covariance: np.ndarray, instants: np.ndarray) -> np.ndarray:
    """The first columns of Cholesky's factor, with each plan's instants as the pivots."""
    pulls = np.zeros((len(instants), instants.shape[1], len(covariance) + 1))
    for plan in range(len(instants)):
        for step, instant in enumerate(instants[plan]):
            if instant < len(covariance):
                column = pulls[plan, step, :-1]
                _add(column, 1.0, covariance[instant])
                for before in pulls[plan, :step]:
                    _add(column, -before[instant], before)
                scale = column[instant] ** -0.5 if column[instant] > _KNOWN_VARIANCE else 0.0
                for n in range(len(column)):
                    column[n] *= scale
    return pulls


@inlined
def _tilts(mixture: Mixture, instants: np.ndarray, pulls: np.ndarray) -> np.ndarray:
    """Those that give about the `_DEPTHS`. Any would be unbiased."""
    tilts = np.zeros((len(instants), len(_DEPTHS)))
    for plan in range(len(instants)):
        level, below = 0, 1e-300
        for n, tilt in enumerate(_TILTS):
            depth, power = 1e-300, 1.0
            for step in range(1, instants.shape[1]):
                variance = pulls[plan, step, instants[plan, step]] ** 2
                shrink, known = 1 / (1 + tilt * variance), (1 - variance) * power
                moved = (known + mixture.direct**2 / 2) * variance * (tilt * shrink) ** 2
                depth += mixture.antennas * (shrink - 1 - math.log(shrink) + moved)
                power = (known * shrink + variance) * shrink
            while level < len(_DEPTHS) and _DEPTHS[level] <= depth:
                way = math.log(_DEPTHS[level] / below) / math.log(depth / below)
                lower = _TILTS[max(n - 1, 0)]
                tilts[plan, level], level = lower * (tilt / lower) ** way, level + 1
            below = depth
            if level == len(_DEPTHS):
                break
    return tilts


@inlined
def _tilt(mixture: Mixture, plans: _Plans, key: int, channel: np.ndarray) -> None:
    """Turn a plain draw into one of a component that is picked at random."""
    plan, subbands = _pick(plans.shares, uniform(key, 1)), len(mixture.subsets) - 1
    level, left = divmod(_pick(mixture.shares.ravel(), uniform(key, 2)), subbands + 1)
    report_tilt = mixture.report_tilts[_pick(_REPORT_SHARES, uniform(key, 3))]
    instants, pulls, parts = plans.instants[plan], plans.pulls[plan], 2 * mixture.antennas
    tilts, change = np.empty(subbands), np.empty(channel.shape[1])
    for subband in range(subbands):
        fades = uniform(key, 4 + subband) * (subbands - subband) < left
        tilts[subband], left = plans.tilts[plan, level] * fades, left - fades
    news = np.empty((len(instants), channel.shape[1]))
    for step, instant in enumerate(instants):
        deviation = pulls[step, instant]
        if deviation:
            _find_news(mixture, instants, pulls, step, channel, news)
            for part in range(len(change)):
                shrink = 1 / (1 + (tilts[part // parts] if step else report_tilt) * deviation**2)
                plain = news[step, part]
                known = channel[instant, part] / deviation - plain
                news[step, part] = known * (shrink - 1) + plain * math.sqrt(shrink)
                change[part] = news[step, part] - plain
            for other in range(len(channel)):
                _add(channel[other], pulls[step, other], change)


@inlined
def _density(mixture: Mixture, plans: _Plans, channel: np.ndarray) -> float:
    """That of the tilted components, over the channel's own."""
    (steps, width), parts = (plans.instants.shape[1], channel.shape[1]), 2 * mixture.antennas
    subbands, total = width // parts, 0.0
    news, known, sums = np.empty((steps, width)), np.empty(width), np.empty(subbands + 1)
    logs = np.empty((len(_DEPTHS), subbands))
    for plan, instants in enumerate(plans.instants):
        logs[:], reported = 0.0, 1.0
        for step, instant in enumerate(instants):
            deviation = plans.pulls[plan, step, instant]
            if not deviation:
                continue
            _find_news(mixture, instants, plans.pulls[plan], step, channel, news)
            for part in range(width):
                known[part] = channel[instant, part] - deviation * news[step, part]
            if step == 0:
                reported, powers = (
                    0.0,
                    (_power(channel[instant], 0, width), _power(known, 0, width)),
                )
                for n, tilt in enumerate(mixture.report_tilts):
                    own = _log_ratio(tilt, deviation**2, *powers)
                    own += width / 2 * math.log1p(tilt * deviation**2)
                    reported += _REPORT_SHARES[n] * math.exp(own)
                continue
            for subband in range(subbands):
                powers = _power(channel[instant], subband, parts), _power(known, subband, parts)
                for level, tilt in enumerate(plans.tilts[plan]):
                    logs[level, subband] += _log_ratio(tilt, deviation**2, *powers)
        for level, tilt in enumerate(plans.tilts[plan]):
            narrowing = 1.0
            for step in range(1, steps):
                narrowing *= 1 + tilt * plans.pulls[plan, step, instants[step]] ** 2
            own = _over_subsets(mixture, level, logs[level], math.log(narrowing), sums)
            total += plans.shares[plan] * reported * own
    return total


@inlined
def _log_ratio(tilt: float, variance: float, power: float, known_power: float) -> float:
    """Of a tilted density to the plain one, but for the narrowing of each part."""
    return tilt / 2 * (known_power / (1 + tilt * variance) - power)


@inlined
def _over_subsets(
    mixture: Mixture, level: int, logs: np.ndarray, narrowing: float, sums: np.ndarray
) -> float:
    """The mean over which subbands fade. `sums` become the elementary symmetric polynomials."""
    sums[:], sums[0], total = 0.0, 1.0, 0.0
    for subband in range(len(logs)):
        log_ratio = min(logs[subband] + mixture.antennas * narrowing, _MOST_LOG_RATIO / len(logs))
        ratio = math.exp(log_ratio) if log_ratio > -_MOST_DEPTH * 3 else 0.0
        for count in range(subband + 1, 0, -1):
            sums[count] += ratio * sums[count - 1]
    for count, share in enumerate(mixture.shares[level]):
        total += share * sums[count] / mixture.subsets[count] if share else 0.0
    return total


@inlined
def _find_news(
    mixture: Mixture,
    instants: np.ndarray,
    pulls: np.ndarray,
    step: int,
    channel: np.ndarray,
    news: np.ndarray,
) -> None:
    """What the steps before this one do not foretell of its channel, with a variance of 1."""
    instant, scale = instants[step], 1 / pulls[step, instants[step]]
    for part in range(channel.shape[1]):
        news[step, part] = (channel[instant, part] - mixture.direct * (part & 1)) * scale
    for before in range(step):
        _add(news[step], -pulls[before, instant] * scale, news[before])


@inlined
def _add(total: np.ndarray, factor: float, values: np.ndarray) -> None:
    for n in range(len(total) if factor else 0):
        total[n] += factor * values[n]


@inlined
def _power(channel: np.ndarray, subband: int, parts: int) -> float:
    total = 0.0
    for value in channel[subband * parts : (subband + 1) * parts]:
        total += value * value
    return total


@inlined
def _pick(shares: np.ndarray, chance: float) -> int:
    for n, share in enumerate(shares):
        chance -= share
        if chance < 0:
            return n
    return 0
