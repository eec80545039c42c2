"""Grants: the bandwidth and power that each user holds, and how an answer becomes them."""

from typing import Any, NamedTuple

import numpy as np

from ..link.budget import mean_sinr, rounded_down, rounded_up
from ..numerics.compiling import inlined, lean_kernel, with_methods
from .answers import TOLERANCE, breaks_a_rule
from .queues import Record
from .radio import Arrays, Radio, Taken, Tile

GRANT = np.dtype(
    [
        ("bandwidth_hz", "f8"),
        ("power_w", "f8"),
        ("block_error", "f8"),  # the target BLER,
        ("q_inv", "f8"),  # and Qinv of it
        ("block_bits", "f8"),  # in the frame at hand
    ]
)

Granted = tuple[int, bool]
"""How many hold a grant, or -1 if the allocator is at fault; and whether grants were scaled."""

_LEAST_BANDWIDTH_HZ = 1e-6  # less counts as none, so that an SINR stays finite


def coding_of(block_error: np.ndarray | float) -> np.ndarray:
    """Rows of the block error and its Qinv."""
    from scipy.special import ndtri

    return np.array([block_error, -ndtri(block_error)])


@inlined
def sinr_of(link: Any, grant: Record, gain: float) -> float:
    return mean_sinr(gain, grant.bandwidth_hz, grant.power_w, link.noise_w_per_hz)


@lean_kernel
def grant_answer(
    grants: np.ndarray,
    bandwidth_hz: np.ndarray,
    power_w: np.ndarray,
    block_hz: float,
    band_hz: float,
) -> tuple[float, bool]:
    """Give users their shares, rounded up to resource blocks and scaled down to the band.

    Returns the total bandwidth, and whether it had to be scaled.
    """
    total_hz = 0.0
    for row in range(len(grants)):
        wanted_hz = bandwidth_hz[row] if bandwidth_hz[row] >= _LEAST_BANDWIDTH_HZ else 0.0
        grants[row].bandwidth_hz, grants[row].power_w = (
            rounded_up(wanted_hz, block_hz),
            power_w[row],
        )
        total_hz += grants[row].bandwidth_hz
    if total_hz <= band_hz * (1 + TOLERANCE):
        return total_hz, False
    # Rounding the running total, not each share, leaves no block of the band unused.
    scale, wanted_hz, total_hz = band_hz / total_hz, 0.0, 0.0
    for grant in grants:
        wanted_hz += scale * grant.bandwidth_hz
        upto_hz = rounded_down(wanted_hz, block_hz)
        grant.bandwidth_hz, total_hz = upto_hz - total_hz, upto_hz
    return total_hz, True


@with_methods
class PythonAnswer(NamedTuple):
    """The grant stage for an answer that was given in Python. `engine.step` has the interface."""

    bandwidth_hz: np.ndarray
    power_w: np.ndarray
    backlog_bits: np.ndarray
    """With `frames_left`, what the allocator is shown: zeros, by frame of the tile and by user."""
    frames_left: np.ndarray
    max_power_w: float
    band_hz: float

    def observe(self, row: int, t: int, frame: int, fading: float, bits: float, left: int) -> None:
        self.backlog_bits[t, row], self.frames_left[t, row] = bits, left

    def grant(
        self, radio: Radio, arrays: Arrays, tile: Tile, t: int, rows: np.ndarray, taken: Taken
    ) -> Granted:
        if breaks_a_rule(self.bandwidth_hz, self.power_w, self.max_power_w):
            return -1, False
        grants, free_hz = arrays.grants, free_band_hz(self.band_hz, taken)
        block_hz = radio.link.resource_block_hz
        scaled = grant_answer(grants, self.bandwidth_hz, self.power_w, block_hz, free_hz)[1]
        if taken.power_w:
            _scale_power(grants, max(self.max_power_w - taken.power_w, 0.0))
        radio.fill_grants(arrays, tile, t, rows[: rows[-1]], free_hz)
        for n in range(len(grants)):  # an idle user holds its grant too
            rows[n] = n
        return len(grants), scaled and free_hz > 0


@inlined
def free_band_hz(band_hz: float, taken: Taken) -> float:
    return 0.0 if taken.is_all else max(band_hz - taken.bandwidth_hz, 0.0)


@inlined
def _scale_power(grants: np.ndarray, most_w: float) -> None:
    total_w = 0.0
    for grant in grants:
        total_w += grant.power_w
    if total_w > most_w * (1 + TOLERANCE):
        for grant in grants:
            grant.power_w *= most_w / total_w
