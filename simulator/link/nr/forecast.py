"""What an aged report says of the SINR that a block will meet.

Given the report, each antenna's channel is Gaussian about a shrunken copy of what was measured.
`_distance` maps the effective SINR onto a scale on which it changes no faster than the channel
does. By Gaussian concentration it then falls z deviations below its median with a chance of at
most Q(z), however the fall is shared among subbands and antennas.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...channel.fading import FadingLaw
from ...numerics.compiling import inlined
from .bler import median_root_sinr, root_sinr_for
from .eesm import eesm

FIRST_Q_INV = 1.2816
"""A first transmission fails one time in ten at most, or retransmissions would fill the cell."""

FORGOTTEN_WAVELENGTHS = 0.3  # the correlation is down to 0.29, and the report is of no use
_TYPICAL_DECODER_MARGIN = 1.3  # in root SINR, between the first BLER and the last


class Scattering(NamedTuple):
    """The law of the fading, as a forecast needs it. All is zero where nothing fades."""

    power: float = 0.0
    """Of the scattered paths at one antenna."""
    antennas: float = 0.0
    direct: float = 0.0
    """The amplitude of the direct path, along a typical channel."""

    @classmethod
    def of(cls, law: FadingLaw) -> "Scattering":
        antennas, k = law.antennas, law.rician_k
        # The channel's direction is von Mises-Fisher about the direct path's (Amos's bound).
        concentration = 2 * antennas * math.sqrt(k * (1 + k))
        cosine = concentration / (antennas - 0.5 + math.hypot(antennas + 0.5, concentration))
        return cls(1 / (1 + k), float(antennas), cosine * math.sqrt(antennas * k / (1 + k)))


class Forecast(NamedTuple):
    """Beside `csi.forecast`, which has each subband's median fading."""

    sinr: float
    """Before fading; 0 if the report is too old to tell anything."""
    share: float
    """Of the root SINR that the decoder needs, for each transmission that is counted on."""
    deviation: float
    """Of the root of one subband's SINR."""
    spread: float
    """What is left of that in the mean over all subbands."""
    mean_root: float
    """The root of that mean SINR, at the median fading."""
    weakest_root: float


class _Scale(NamedTuple):
    """For one block, whose PRBs count as so many equal parts that fade independently."""

    unit: float  # 1 / sqrt(beta)
    root_parts: float
    log_parts: float


@inlined
def correlation(wavelengths: float) -> float:
    """J0(2 pi wavelengths), to 1e-5 up to 0.3 wavelengths."""
    x = (math.pi * wavelengths) ** 2
    return 1 - x * (1 - x * (1 / 4 - x * (1 / 36 - x * (1 / 576 - x * (1 / 14400)))))


@inlined
def make_forecast(
    scattering: Scattering, csi: Any, subbands: int, sinr: float, q_inv: float
) -> Forecast:
    """For the first transmission alone, or for all as if each were as late as the last.

    Either is safe, so it takes the one that promises more.
    """
    fades = scattering.power > 0
    age = csi.first_age_wavelengths if fades else 0.0
    if not age < FORGOTTEN_WAVELENGTHS:
        return Forecast(0.0, 1.0, 0.0, 0.0, 0.0, 0.0)
    kept, transmissions = correlation(age), 1
    last_age = csi.last_age_wavelengths if fades else 0.0
    if csi.transmissions > 1 and last_age < FORGOTTEN_WAVELENGTHS:
        kept_last, typical = correlation(last_age), csi.subbands[(subbands - 1) // 2]
        alone = _root_fading(scattering, kept, typical, q_inv)
        together = math.sqrt(csi.transmissions) * _root_fading(
            scattering, kept_last, typical, q_inv
        )
        capped = _TYPICAL_DECODER_MARGIN * _root_fading(scattering, kept_last, typical, FIRST_Q_INV)
        if min(together, capped) >= alone or alone <= 0:
            kept, transmissions = kept_last, csi.transmissions
    total = 0.0
    for subband in range(subbands):
        csi.forecast[subband] = _median_fading(scattering, kept, csi.subbands[subband])
        total += csi.forecast[subband]
    deviation = math.sqrt(sinr) * _deviation(scattering, kept)
    share, spread = math.sqrt(1 / transmissions), math.sqrt(1 / subbands)
    mean_root, weakest_root = spread * math.sqrt(sinr * total), math.sqrt(sinr * csi.forecast[0])
    return Forecast(sinr, share, deviation, spread, mean_root, weakest_root)


@inlined
def most_root_sinr(forecast: Forecast, q_inv: float) -> float:
    """No block is assured whose median root SINR is above this."""
    root, deviation = forecast.mean_root, forecast.spread * forecast.deviation
    return min((root - q_inv * deviation) / forecast.share, root - FIRST_Q_INV * deviation)


@inlined
def is_assured_by(
    forecast: Forecast,
    csi: Any,
    subbands: int,
    curve: np.ndarray,
    beta: float,
    prbs: int,
    q_inv: float,
) -> bool:
    """Whether the block fails for good with Q(`q_inv`) at most, even on the weakest subbands."""
    median, first = median_root_sinr(curve), root_sinr_for(curve, FIRST_Q_INV)
    last_median, last = forecast.share * median, forecast.share * root_sinr_for(curve, q_inv)
    fall, first_fall = q_inv * forecast.deviation, FIRST_Q_INV * forecast.deviation

    # The mean with all its diversity, or the weakest subband alone, mostly settles it.
    best, spread = forecast.mean_root, forecast.spread
    if not (
        _has_margin(best, last_median, last, spread * fall)
        & _has_margin(best, median, first, spread * first_fall)
    ):
        return False
    worst = forecast.weakest_root
    if _has_margin(worst, last_median, last, fall) & _has_margin(worst, median, first, first_fall):
        return True

    parts = prbs / math.ceil(prbs / subbands)  # one over the largest share in one subband
    scale = _Scale(1 / math.sqrt(beta), math.sqrt(parts), math.log(parts))
    effective_sinr = eesm(beta, forecast.sinr, csi.forecast, subbands, prbs, 0)
    level = _distance(scale, math.sqrt(effective_sinr))
    needs = _distance(scale, last_median), _distance(scale, last)
    if not _has_margin(level, needs[0], needs[1], scale.unit * fall):
        return False
    if forecast.share == 1 and q_inv >= FIRST_Q_INV:
        return True
    needs = _distance(scale, median), _distance(scale, first)
    return _has_margin(level, needs[0], needs[1], scale.unit * first_fall)


@inlined
def _has_margin(level: float, median_need: float, need: float, fall: float) -> bool:
    """The decoder's luck and the channel's are independent, so their margins add in squares."""
    spare = level - median_need
    return (spare >= 0) & (spare * spare >= (need - median_need) ** 2 + fall * fall)


@inlined
def _distance(scale: _Scale, root_sinr: float) -> float:
    """The least change of the channel that takes the effective SINR from 0 to this.

    A low EESM is the mean of its equal parts, which must all move. A high one follows the
    weakest alone. Between, the quickest way moves a share exp(1 - EESM / beta) of them.
    """
    root = scale.unit * root_sinr
    if root <= 1:
        return scale.root_parts * root
    if root * root < 1 + scale.log_parts:
        return scale.root_parts * (2 - math.exp((1 - root * root) / 2))
    return 2 * scale.root_parts - 2 + math.sqrt(root * root - scale.log_parts)


@inlined
def _deviation(scattering: Scattering, kept: float) -> float:
    """Of the real part of one antenna's channel, given a report with this correlation."""
    return math.sqrt(scattering.power * (1 - kept * kept) / 2)


@inlined
def _median_fading(scattering: Scattering, kept: float, reported: float) -> float:
    along = kept * math.sqrt(reported) + (1 - kept) * scattering.direct
    return along * along + (scattering.antennas - 0.5) * scattering.power * (1 - kept * kept)


@inlined
def _root_fading(scattering: Scattering, kept: float, reported: float, q_inv: float) -> float:
    median = _median_fading(scattering, kept, reported)
    return math.sqrt(median) - q_inv * _deviation(scattering, kept)
