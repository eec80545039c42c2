"""Sharing a band in one frame: each queue in the policy's order gets what empties it.

A policy may also choose each block's target BLER, and hold some or all of a backlog back.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..link.budget import mean_sinr
from ..link.rate import q_inverse
from ..numerics.compiling import inlined, lean_kernel, with_methods
from .answers import LEAST_BLOCK_ERROR
from .grants import Granted, free_band_hz
from .policy import REPORT, Policy, call_policy
from .radio import Arrays, Radio, Taken, Tile

_AVERAGE_FRAMES = 100
_FIRST_TARGET = 1e-3  # of a policy that chooses its own, where the link would choose by itself
_VAST_HZ = 1e300  # stands in for the infinite need of a user with no signal

# Kernels cannot call `q_inverse`, but it is smooth in ln(-ln error): this fits it to 1e-11.
_LOG_LOGS = math.log(-math.log(0.5)), math.log(-math.log(LEAST_BLOCK_ERROR))
_Q_INVERSE_POWERS = tuple(
    np.polynomial.Chebyshev.interpolate(
        np.vectorize(lambda log_log: q_inverse(math.exp(-math.exp(log_log)))), 15, _LOG_LOGS
    )
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
)


def new_reports(user_id: np.ndarray, user_class: np.ndarray, q_inv: np.ndarray) -> np.ndarray:
    """The `REPORT` records of users who have never been served. `q_inv` is by class."""
    reports = np.zeros(len(user_id), REPORT)
    reports["user_id"], reports["user_class"] = user_id, user_class
    reports["q_inv"], reports["last_served"] = q_inv[user_class], -1
    block_error = np.array([math.erfc(each / math.sqrt(2)) / 2 or _FIRST_TARGET for each in q_inv])
    reports["block_error"], reports["block_q_inv"] = block_error[user_class], q_inv[user_class]
    return reports


@with_methods
class SharedBand(NamedTuple):
    """The grant stage for a compiled policy. `engine.step` has the interface."""

    policy: Policy
    reports: np.ndarray
    """The policy's memory of each user, and what it is shown of this frame."""
    band_hz: float
    power_w: float
    """It is spread evenly over the band."""

    def observe(self, row: int, t: int, frame: int, fading: float, bits: float, left: int) -> None:
        report = self.reports[row]
        report.frame, report.fading = frame, fading
        report.backlog_bits, report.frames_left = bits, left

    def grant(
        self, radio: Radio, arrays: Arrays, tile: Tile, t: int, rows: np.ndarray, taken: Taken
    ) -> Granted:
        free_hz, power_w_per_hz = free_band_hz(self.band_hz, taken), self.power_w / self.band_hz
        granted = share_band(self, radio, arrays.radio, rows[: rows[-1]], free_hz)
        for n in range(granted):
            grant, report = arrays.grants[rows[n]], self.reports[rows[n]]
            grant.bandwidth_hz, grant.block_bits = report.granted_hz, report.granted_bits
            grant.power_w = report.granted_hz * power_w_per_hz
            if self.policy.chooses_blocks:
                grant.block_error, grant.q_inv = report.block_error, report.block_q_inv
        return granted, False


@lean_kernel
def share_band(band: SharedBand, radio: Radio, own: Any, busy: np.ndarray, free_hz: float) -> int:
    """Share `free_hz` among the rows in `busy`, and move those who get any to its front.

    Returns how many they are, or -1 if the policy failed. `own` is the radio's state.
    """
    reports = band.reports
    # In short loops, so that the processor overlaps one user's division with the next's.
    for row in busy:
        report = reports[row]
        report.sinr = mean_sinr(report.gain, band.band_hz, band.power_w, radio.link.noise_w_per_hz)
        report.nats = radio.expected_nats(report.sinr, report.fading)
        radio.acknowledge(own, row, report)
    if band.policy.chooses_blocks and len(busy) and not _choose_blocks(band, radio, own, busy):
        return -1
    wanted_hz, granted = 0.0, len(busy)
    for row in busy:
        report = reports[row]
        bits = report.backlog_bits - report.held_bits
        own_hz = radio.need_hz(own, row, report, bits, report.block_q_inv) if bits > 0 else 0.0
        report.granted_hz = radio.whole_blocks_hz(own_hz)
        wanted_hz += report.granted_hz

    if wanted_hz > free_hz:  # otherwise the order makes no difference
        if not (band.policy.chooses_blocks or call_policy(band.policy, reports, busy)):
            return -1
        granted = _cut_to_band(reports, busy, free_hz)

    for row in range(len(reports)):
        reports[row].average_bits *= 1 - 1 / _AVERAGE_FRAMES
    for row in busy[:granted]:
        report = reports[row]
        report.granted_bits = radio.fill_share(own, row, report)
        report.average_bits += min(report.granted_bits, report.backlog_bits) * (1 / _AVERAGE_FRAMES)
        report.last_served = report.frame if report.granted_bits > 0 else report.last_served
    return granted


@inlined
def _choose_blocks(band: SharedBand, radio: Radio, own: Any, busy: np.ndarray) -> bool:
    """Ask a policy that `chooses_blocks`. False if it failed, or chose what cannot be sent."""
    for row in busy:
        report = band.reports[row]
        need_hz = radio.need_hz(own, row, report, report.backlog_bits, report.q_inv)
        report.need = min(need_hz, _VAST_HZ) / band.band_hz
    sound = call_policy(band.policy, band.reports, busy) != 0
    for row in busy:
        report = band.reports[row]
        sound &= (LEAST_BLOCK_ERROR <= report.block_error <= 0.5) & (report.held_bits >= 0)
        report.block_q_inv, report.granted_bits = _q_inverse(report.block_error), 0.0
    return sound


@inlined
def _q_inverse(block_error: float) -> float:
    log_log, q_inv = np.log(-np.log(block_error)), 0.0
    for coefficient in _Q_INVERSE_POWERS:
        q_inv = q_inv * log_log + coefficient
    return q_inv


@inlined
def _cut_to_band(reports: np.ndarray, busy: np.ndarray, left_hz: float) -> int:
    """Put first the grants of highest priority that fit, the last cut to size, and count them.

    This is quickselect by bandwidth: only the place of the cut matters, not the whole order.
    """
    low, high = 0, len(busy)
    while low < high:
        middle = (low + high) // 2
        pivot, busy[middle] = busy[middle], busy[high - 1]
        threshold, ahead, ahead_hz = reports[pivot].priority, low, 0.0
        for n in range(low, high - 1):
            row = busy[n]
            priority = reports[row].priority
            goes_first = (priority > threshold) | (priority == threshold) & (row < pivot)
            busy[n], busy[ahead] = busy[ahead], row
            ahead += goes_first
            ahead_hz += min(reports[row].granted_hz, _VAST_HZ) * goes_first  # with no branch
        busy[high - 1], busy[ahead] = busy[ahead], pivot
        if ahead_hz >= left_hz:
            high = ahead
        else:
            reports[pivot].granted_hz = min(reports[pivot].granted_hz, left_hz - ahead_hz)
            left_hz, low = left_hz - ahead_hz - reports[pivot].granted_hz, ahead + 1
    return low
