"""Link adaptation: the MCS and the PRBs of a block, from what the station knows.

`link` is an `NrLink` and `csi` a record with the fields of `CSI`.
"""

import math
from typing import Any

import numpy as np

from ...numerics.compiling import inlined
from .bler import is_decodable, median_root_sinr, root_sinr_for
from .blind import blind_log_sinr, timing_of
from .eesm import eesm
from .forecast import FORGOTTEN_WAVELENGTHS, is_assured_by, make_forecast, most_root_sinr

ADAPTIVE = -1
_LOG_RULES = math.log(2)  # the blind rule and the forecast may each spend half of the budget


@inlined
def choose_block(
    link: Any, csi: Any, sinr: float, bits: float, most_prbs: int, q_inv: float
) -> float:
    most_prbs = min(most_prbs, link.carrier_prbs)
    csi.mcs, csi.prbs, csi.is_assured = max(link.fixed_mcs, 0), 0, 0
    if most_prbs < 1 or not bits > 0:
        return 0.0
    is_auto, is_fixed = q_inv == math.inf, link.fixed_mcs != ADAPTIVE
    lowest, highest = csi.mcs, link.fixed_mcs if is_fixed else len(link.schemes) - 1
    if is_auto:
        mcs, prbs = _highest_within_budget(link, csi, sinr, bits, most_prbs, lowest, highest)
    else:
        mcs, prbs = _highest_at_report(link, csi, sinr, bits, most_prbs, lowest, highest, q_inv)
    csi.is_assured = prbs > 0

    least_bits = min(csi.least_bits, bits)
    if prbs == 0 or (is_auto and link.sizes[mcs, prbs] < least_bits):
        in_time = _lowest_carrying(link, least_bits, bits, most_prbs, mcs, highest)
        if in_time[1] > 0:
            (mcs, prbs), csi.is_assured = in_time, 0
        elif prbs == 0:
            mcs, prbs = _lowest_carrying(link, 0.0, bits, most_prbs, lowest, highest)
    csi.mcs, csi.prbs = mcs, prbs
    return link.sizes[mcs, prbs]


@inlined
def _highest_at_report(
    link: Any,
    csi: Any,
    sinr: float,
    bits: float,
    most_prbs: int,
    lowest: int,
    highest: int,
    q_inv: float,
) -> tuple[int, int]:
    """The MCS whose BLER is Q(`q_inv`) at most on the weakest subbands, and its PRBs or 0."""
    most_root = math.sqrt(sinr * mean_report(csi, link.subbands))
    for mcs in range(highest, lowest - 1, -1):
        if q_inv > 0 and median_root_sinr(link.curves[mcs, 0]) > most_root:
            continue
        prbs = _prbs_for(link, mcs, bits, most_prbs)
        root = root_sinr_for(link.curves[mcs, prbs], q_inv) if prbs > 0 else math.inf
        if root <= most_root:
            beta = link.schemes[mcs].eesm_beta
            if root * root <= sinr * csi.subbands[0]:
                return mcs, prbs
            if root * root <= eesm(beta, sinr, csi.subbands, link.subbands, prbs, 0):
                return mcs, prbs
    return lowest, 0


@inlined
def _highest_within_budget(
    link: Any, csi: Any, sinr: float, bits: float, most_prbs: int, lowest: int, highest: int
) -> tuple[int, int]:
    """The MCS that either the blind rule or the forecast assures, and its PRBs or 0."""
    is_known = link.scattering.power == 0 or csi.last_age_wavelengths == 0
    has_both = not is_known and csi.first_age_wavelengths < FORGOTTEN_WAVELENGTHS
    log_budget = csi.log_loss_budget - has_both * _LOG_RULES
    whole_q_inv = _q_inverse(log_budget)
    blind = link.blind[0 if is_known else timing_of(csi)]
    log_sinr = -math.inf if is_known else math.log(sinr)
    forecast = make_forecast(link.scattering, csi, link.subbands, sinr, whole_q_inv)
    most_root = most_root_sinr(forecast, whole_q_inv)
    for mcs in range(highest, lowest - 1, -1):
        by_forecast = median_root_sinr(link.curves[mcs, 0]) <= most_root
        by_blind = not is_known and blind_log_sinr(blind[mcs, 0], whole_q_inv) <= log_sinr
        prbs = _prbs_for(link, mcs, bits, most_prbs) if by_forecast or by_blind else 0
        if prbs == 0:
            continue
        q_inv, size = whole_q_inv, link.sizes[mcs, prbs]
        if csi.head_is_split or size < bits:  # a packet's blocks share its budget
            q_inv = _q_inverse(log_budget - math.log(max(2.0, 1 + csi.packet_bits / size)))
        if by_blind and blind_log_sinr(blind[mcs, prbs], q_inv) <= log_sinr:
            return mcs, prbs
        curve, beta = link.curves[mcs, prbs], link.schemes[mcs].eesm_beta
        if by_forecast and is_assured_by(forecast, csi, link.subbands, curve, beta, prbs, q_inv):
            return mcs, prbs
    return lowest, 0


@inlined
def _lowest_carrying(
    link: Any, least_bits: float, bits: float, most_prbs: int, lowest: int, highest: int
) -> tuple[int, int]:
    for mcs in range(lowest, highest + 1):
        if link.sizes[mcs, most_prbs] >= least_bits:
            prbs = _prbs_for(link, mcs, bits, most_prbs)
            if prbs > 0 and link.sizes[mcs, prbs] >= least_bits:
                return mcs, prbs
    return lowest, 0


@inlined
def _prbs_for(link: Any, mcs: int, bits: float, most_prbs: int) -> int:
    """The fewest that hold `bits`, or else `most_prbs`; 0 if that block is unusable."""
    sizes = link.sizes[mcs]
    prbs = int(min(max(bits, 24.0) * link.schemes[mcs].prbs_per_bit + 1, most_prbs))
    while sizes[np.uint64(prbs - 1)] >= bits:
        prbs -= 1
    while prbs < most_prbs and sizes[np.uint64(prbs)] < bits:
        prbs += 1
    if is_decodable(link.curves[mcs, prbs]):
        return prbs
    return 0 if link.fixed_mcs == ADAPTIVE else _nearest_usable(link.curves[mcs], prbs, most_prbs)


@inlined
def _nearest_usable(curves: np.ndarray, prbs: int, most_prbs: int) -> int:
    """A fixed MCS cannot give way to another, so it pads its block, or else cuts it."""
    for more in range(prbs + 1, most_prbs + 1):
        if is_decodable(curves[more]):
            return more
    for fewer in range(prbs - 1, 0, -1):
        if is_decodable(curves[fewer]):
            return fewer
    return 0


@inlined
def mean_report(csi: Any, subbands: int) -> float:
    total = 0.0
    for subband in range(subbands):
        total += csi.subbands[subband]
    return total / subbands


@inlined
def _q_inverse(log_chance: float) -> float:
    """To 5e-4, for a chance of at most a half (Abramowitz and Stegun, 26.2.23)."""
    t = math.sqrt(-2 * log_chance)
    return t - (2.515517 + t * (0.802853 + t * 0.010328)) / (
        1 + t * (1.432788 + t * (0.189269 + t * 0.001308))
    )
