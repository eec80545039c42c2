"""The size of a transport block on one layer: TS 38.214, 5.1.3.2."""

import numpy as np
from numpy.typing import ArrayLike

from .mcs import Mcs

MAX_PRBS = 275
_MAX_ELEMENTS_PER_PRB = 156
_LEAST_BITS, _MAX_SMALL_BITS = 24, 3824
_MAX_CODE_RATE = 0.95

# Table 5.1.3.2-1. Up to 192 bits it has every whole byte, and up to 384 every second.
_SMALL_SIZES = np.r_[
    24:192:8,
    192:385:16,
    [408, 432, 456, 480, 504, 528, 552, 576, 608, 640, 672, 704, 736, 768, 808, 848, 888, 928],
    [984, 1032, 1064, 1128, 1160, 1192, 1224, 1256, 1288, 1320, 1352, 1416, 1480, 1544, 1608],
    [1672, 1736, 1800, 1864, 1928, 2024, 2088, 2152, 2216, 2280, 2408, 2472, 2536, 2600, 2664],
    [2728, 2792, 2856, 2976, 3104, 3240, 3368, 3496, 3624, 3752, 3824],
]


def information_bits(mcs: Mcs, prbs: ArrayLike, elements_per_prb: int) -> np.ndarray:
    """N_info: what the PRBs carry at the MCS's nominal rate."""
    elements = np.asarray(prbs) * min(elements_per_prb, _MAX_ELEMENTS_PER_PRB)
    return elements * mcs.modulation_bits * mcs.rate


def transport_block_bits(mcs: Mcs, prbs: ArrayLike, elements_per_prb: int) -> np.ndarray:
    """The standard's size, without the CRC, whether or not the block `is_usable`."""
    info = np.maximum(information_bits(mcs, prbs, elements_per_prb), _LEAST_BITS)

    step = 2 ** np.maximum(3, np.floor(np.log2(info)) - 6)
    rounded = np.minimum(info // step * step, _MAX_SMALL_BITS)
    small = _SMALL_SIZES[np.searchsorted(_SMALL_SIZES, rounded)]

    payload = np.maximum(info, _MAX_SMALL_BITS) - 24
    step = 2 ** (np.floor(np.log2(payload)) - 5)
    rounded = np.maximum(3840, np.floor(payload / step + 0.5) * step)
    if mcs.rate <= 1 / 4:
        code_blocks = np.ceil((rounded + 24) / 3816)
    else:
        code_blocks = np.where(rounded > 8424, np.ceil((rounded + 24) / 8424), 1)
    large = 8 * code_blocks * np.ceil((rounded + 24) / (8 * code_blocks)) - 24
    return np.where(info <= _MAX_SMALL_BITS, small, large).astype(np.int64)


def with_crc(bits: np.ndarray) -> np.ndarray:
    return bits + np.where(bits <= _MAX_SMALL_BITS, 16, 24)


def is_large_enough(mcs: Mcs, prbs: ArrayLike, elements_per_prb: int) -> np.ndarray:
    """If not, the standard's least block would be sent at well over the MCS's rate."""
    return information_bits(mcs, prbs, elements_per_prb) >= _LEAST_BITS


def is_usable(mcs: Mcs, prbs: ArrayLike, elements_per_prb: int) -> np.ndarray:
    """A UE need not decode a block whose code rate, with the CRC, is over 0.95."""
    coded_bits = np.asarray(prbs) * elements_per_prb * mcs.modulation_bits
    sent_bits = with_crc(transport_block_bits(mcs, prbs, elements_per_prb))
    return is_large_enough(mcs, prbs, elements_per_prb) & (sent_bits <= _MAX_CODE_RATE * coded_bits)
