"""Exponential effective SINR mapping: one SINR for a block whose PRBs fade unequally."""

import math

import numpy as np

from ...numerics.compiling import inlined


@inlined
def eesm(
    beta: float, sinr: float, fading: np.ndarray, subbands: int, prbs: int, start: int
) -> float:
    """-beta ln mean exp(-sinr fading / beta), over PRBs that take subbands in turn from `start`."""
    used = min(prbs, subbands)
    weakest = math.inf
    for turn in range(used):
        weakest = min(weakest, fading[_wrapped(start + turn, subbands)])
    if used == 1:
        return sinr * weakest
    # Counted from the weakest subband, the sum cannot underflow.
    rounds, extra = divmod(np.uint32(prbs), np.uint32(subbands))
    total, scale = 0.0, sinr / beta
    for turn in range(used):
        excess = scale * (fading[_wrapped(start + turn, subbands)] - weakest)
        if excess < 40:
            total += (rounds + (turn < extra)) * math.exp(-excess)
    return sinr * weakest - beta * math.log(total / prbs)


@inlined
def _wrapped(subband: int, subbands: int) -> np.uint64:
    return np.uint64(subband - subbands if subband >= subbands else subband)
