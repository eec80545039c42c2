"""The BLER of an LDPC-coded block in white noise.

A BLER is written Q(z), and z is called `q_inv`. A block's *curve* is the root of the SINR that it
takes at each of `CURVE_Q_INVS`. Roots interpolate well, and cost less than logarithms.
"""

import functools
import math

import numpy as np
from numpy.typing import ArrayLike

from urllcsim.base.cache import cached_arrays, digest
from urllcsim.base.source import source_digest

from ...numerics.compiling import inlined
from .mcs import MCS_TABLES
from .qam import capacity_and_dispersion
from .transport_block import MAX_PRBS, is_usable, transport_block_bits, with_crc

_KNOTS, _STEP, _MEDIAN_KNOT = 160, 0.1, 45
CURVE_Q_INVS = _STEP * (np.arange(_KNOTS) - _MEDIAN_KNOT)
"""From a BLER of 1 - 3e-6 to one of 2e-30."""


def sinr_db_for(q_inv: ArrayLike, bits: int, elements: int, modulation_bits: int) -> np.ndarray:
    """The SINR at which k `bits`, CRC included, in n resource `elements` fail with Q(`q_inv`).

    It is where (n C - k) / sqrt(n V) = z, plus a gap that was fitted to a simulated NR decoder:
    0.927 + 0.594 max(0, 1 - R / 0.4) + (0.722 + 1.477 Qm R) max(z, 0)^4 / (100 sqrt(k)) dB.
    """
    sinr_db, capacity, dispersion = capacity_and_dispersion(modulation_bits)
    ideal_q_inv = (elements * capacity - bits) / np.sqrt(elements * dispersion)
    ideal_db = np.interp(np.asarray(q_inv, float), ideal_q_inv, sinr_db)
    rate = bits / (elements * modulation_bits)
    tail_db = (0.722 + 1.477 * modulation_bits * rate) / (100 * math.sqrt(bits))
    return ideal_db + 0.927 + 0.594 * max(0, 1 - rate / 0.4) + tail_db * np.maximum(q_inv, 0) ** 4


@functools.lru_cache(maxsize=4)
def bler_curves(mcs_table: int, elements_per_prb: int) -> np.ndarray:
    """By MCS, PRBs and knot; infinite for an unusable block. At 0 PRBs is the least of all."""

    def build() -> dict[str, np.ndarray]:
        schemes, all_prbs = MCS_TABLES[mcs_table], np.arange(MAX_PRBS + 1)
        sinr_db = np.full((len(schemes), len(all_prbs), _KNOTS), np.inf)
        for mcs, own_db in zip(schemes, sinr_db, strict=True):
            bits = with_crc(transport_block_bits(mcs, all_prbs, elements_per_prb))
            for prbs in all_prbs[is_usable(mcs, all_prbs, elements_per_prb)]:
                block = bits[prbs], prbs * elements_per_prb, mcs.modulation_bits
                own_db[prbs] = sinr_db_for(CURVE_Q_INVS, *block)
        sinr_db[:, 0] = sinr_db.min(axis=1)
        return {"curves": (10 ** (sinr_db / 20)).astype(np.float32)}

    key = digest(mcs_table, elements_per_prb, source_digest(build))
    return cached_arrays(f"nr/{key}", build)["curves"]


@inlined
def is_decodable(curve: np.ndarray) -> bool:
    return curve[_MEDIAN_KNOT] < math.inf


@inlined
def median_root_sinr(curve: np.ndarray) -> float:
    return np.float64(curve[_MEDIAN_KNOT])


@inlined
def root_sinr_for(curve: np.ndarray, q_inv: float) -> float:
    """The root of the SINR at which a decodable block fails with Q(`q_inv`)."""
    position = min(max(q_inv * (1 / _STEP) + _MEDIAN_KNOT, 0.0), _KNOTS - 1.0)
    knot = min(max(int(position), 1), _KNOTS - 2)
    value, slope, bend = _parabola(curve, knot)
    return value + (position - knot) * (slope + (position - knot) * bend)


@inlined
def error_on(curve: np.ndarray, sinr: float) -> float:
    """The BLER at this SINR: 1 below the curve, and 0 above it."""
    root = math.sqrt(sinr)
    if root >= curve[_KNOTS - 1]:
        return 0.0
    if not root > curve[1]:
        return 1.0
    knot, span = 1, _KNOTS - 2
    while span > 1:
        knot += span // 2 * (curve[np.uint64(knot + span // 2)] <= root)
        span -= span // 2
    value, slope, bend = _parabola(curve, knot)
    beyond = 2 * (root - value) / (slope + math.sqrt(slope * slope + 4 * bend * (root - value)))
    return 0.5 * math.erfc((knot - _MEDIAN_KNOT + beyond) * (_STEP / math.sqrt(2)))


@inlined
def _parabola(curve: np.ndarray, knot: int) -> tuple[float, float, float]:
    """The coefficients of the one through this knot and its neighbours."""
    before, after = np.float64(curve[np.uint64(knot - 1)]), np.float64(curve[np.uint64(knot + 1)])
    value = np.float64(curve[np.uint64(knot)])
    return value, (after - before) / 2, (after + before) / 2 - value
