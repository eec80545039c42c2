"""The finite-blocklength rate of one block, and its inverse."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from ..numerics.compiling import inlined, portable
from ..numerics.draws import float_from_bits

LN2 = math.log(2)


def q_inverse(block_error: float) -> float:
    """The inverse of the Gaussian tail function."""
    return -NormalDist().inv_cdf(block_error) if block_error else math.inf


@portable
def block_bits(symbols: Any, nats: Any, q_inv: Any) -> Any:
    """Bits in a block: max(0, (n ln(1 + snr g) - Qinv(error) sqrt(n)) / ln 2).

    `symbols` is n = data time x bandwidth and `nats` is ln(1 + snr g). Floats, NumPy arrays and
    torch tensors all serve, in Python and in compiled code.
    """
    bits = (symbols * nats - q_inv * symbols**0.5) * (1 / LN2)
    return (bits + abs(bits)) * 0.5


@portable
def symbols_for_bits(bits: Any, nats: Any, q_inv: Any) -> Any:
    """The symbols with which a block carries `bits` at a fixed SNR: the inverse of `block_bits`.

    It is a billionth more, so that rounding never leaves the last bit of a packet behind.
    """
    root = (q_inv + (q_inv * q_inv + 4 * LN2 * nats * bits) ** 0.5) / (2 * nats)
    return root * root * (1 + 1e-9)


@inlined
def log_1p(x: float) -> float:
    """ln(1 + x) for x >= 0, to 1e-13, in arithmetic that vectorises and is the same everywhere."""
    # Split 1 + x into 2**exponent times a mantissa in [sqrt(1/2), sqrt(2)).
    pattern = np.float64(1 + x).view(np.uint64)
    exponent = (pattern - np.uint64(0x3FE6A09E667F3BCD)) >> np.uint64(52)
    mantissa = float_from_bits(pattern - (exponent << np.uint64(52)))
    z = (mantissa - 1) / (mantissa + 1)
    s = z * z
    s2 = s * s
    low, high = 2 + s * (2 / 3) + s2 * (2 / 5 + s * (2 / 7)), 2 / 9 + s * (2 / 11)
    return np.int32(exponent) * LN2 + z * (low + s2 * s2 * (high + s2 * (2 / 13 + s * (2 / 15))))
