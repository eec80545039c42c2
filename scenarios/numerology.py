"""NR's grid: the PRBs of a carrier, processing times, and the timing of HARQ under FDD and TDD.

Times are in symbols, and exact: a symbol lasts no finite decimal of a millisecond.
"""

import functools
import math
from fractions import Fraction
from itertools import count, pairwise
from typing import NamedTuple

from .keys import as_typed

SLOT_SYMBOLS = 14
PRB_SUBCARRIERS = 12

# By subcarrier spacing in kHz, the PRBs in a carrier of so many MHz (TS 38.101, table 5.3.2-1).
# fmt: off
CARRIER_PRBS = {
    15: {5: 25, 10: 52, 15: 79, 20: 106, 25: 133, 30: 160, 40: 216, 50: 270},
    30: {5: 11, 10: 24, 15: 38, 20: 51, 25: 65, 30: 78, 40: 106, 50: 133, 60: 162, 70: 189,
         80: 217, 90: 245, 100: 273},
    60: {10: 11, 15: 18, 20: 24, 25: 31, 30: 38, 40: 51, 50: 65, 60: 79, 70: 93, 80: 107,
         90: 121, 100: 135, 200: 264},
    120: {50: 32, 100: 66, 200: 132, 400: 264},
}
# fmt: on

# By UE capability and spacing, N1 and N2 in symbols (TS 38.214, 5.3 and 6.4).
PROCESSING_SYMBOLS: dict[int, dict[int, tuple[float, float]]] = {
    1: {15: (8, 10), 30: (10, 12), 60: (17, 23), 120: (20, 36)},
    2: {15: (3, 5), 30: (4.5, 5.5), 60: (9, 11)},
}


class Timing(NamedTuple):
    """One period of TTIs from time 0, after which all repeats. Under FDD that is one TTI."""

    downlink: tuple[bool, ...]
    """Whether the TTI lies within downlink symbols."""
    retransmit_after: tuple[int, ...]
    """TTIs from its start to that of the first downlink TTI in which its block may go again."""

    @property
    def longest_gap(self) -> int:
        """The most TTIs from the start of one downlink TTI to the start of the next."""
        starts = [tti for tti, usable in enumerate(2 * self.downlink) if usable]
        return max(later - earlier for earlier, later in pairwise(starts))


def symbol_ms(subcarrier_khz: int) -> Fraction:
    return Fraction(15, subcarrier_khz * SLOT_SYMBOLS)


def prb_hz(subcarrier_khz: int) -> float:
    return PRB_SUBCARRIERS * subcarrier_khz * 1e3


@functools.lru_cache(maxsize=256)
def carrier_prbs(subcarrier_khz: int, bandwidth_mhz: float) -> int:
    """Between the standard's widths, on a straight line and rounded down."""
    row = CARRIER_PRBS[subcarrier_khz]
    for narrow, wide in pairwise(row):
        if narrow <= bandwidth_mhz <= wide:
            along = (as_typed(bandwidth_mhz) - narrow) / (wide - narrow)
            return row[narrow] + math.floor(along * (row[wide] - row[narrow]))
    nearest_mhz = min(row) if bandwidth_mhz < min(row) else max(row)
    advice = f"set cell.bandwidth_mhz = {nearest_mhz}"
    if fit := [khz for khz, own in CARRIER_PRBS.items() if min(own) <= bandwidth_mhz <= max(own)]:
        advice += f" or nr.subcarrier_khz = {min(fit, key=lambda khz: abs(khz - subcarrier_khz))}"
    raise ValueError(
        f"an NR carrier at {subcarrier_khz} kHz has {min(row)} to {max(row)} MHz, "
        f"not {bandwidth_mhz:.12g}; {advice}"
    )


def symbol_directions(pattern: str, special: tuple[int, int, int]) -> str:
    """A letter for each symbol of a TDD pattern: D, U, or G for the guard between them."""
    downlink, guard, uplink = special
    slots = {"D": "D" * SLOT_SYMBOLS, "U": "U" * SLOT_SYMBOLS}
    slots["S"] = "D" * downlink + "G" * guard + "U" * uplink
    return "".join(slots[slot] for slot in pattern)


def downlink_ttis(directions: str, symbols: int) -> tuple[bool, ...]:
    """Which TTIs lie within downlink symbols, until TTIs and pattern start together again."""
    period = directions * (symbols // math.gcd(symbols, len(directions)))
    return tuple(set(period[at : at + symbols]) == {"D"} for at in range(0, len(period), symbols))


def fdd_timing(symbols: int, n1: float, n2: float) -> Timing:
    """The user decodes in N1, its feedback takes a symbol, and the station prepares in N2."""
    return Timing((True,), (1 + math.ceil((n1 + 1 + n2) / symbols),))


@functools.lru_cache(maxsize=64)
def tdd_timing(directions: str, symbols: int, n1: float, n2: float) -> Timing:
    """As under FDD, but feedback waits for an uplink symbol, and the block for a downlink TTI."""
    downlink = downlink_ttis(directions, symbols)

    def retransmit_after(tti: int) -> int:
        decoded = math.ceil((tti + 1) * symbols + n1)
        feedback = next(at for at in count(decoded) if directions[at % len(directions)] == "U")
        prepared = math.ceil((feedback + 1 + n2) / symbols)
        return next(at for at in count(prepared) if downlink[at % len(downlink)]) - tti

    return Timing(downlink, tuple(map(retransmit_after, range(len(downlink)))))
