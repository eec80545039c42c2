"""Randomness as a pure function of (seed, user, purpose, counter).

Nothing is consumed, so all allocators get common random numbers, and neither threads nor the
order of work can change a result. The generator is SplitMix64, read at any position.
"""

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .compiling import inlined, kernel

ARRIVALS, FADING, BLOCK_ERROR, PACKET_ERROR, SHADOWING, SOURCE = range(6)
INSTANT, FIRST_PRB, SUBBAND = range(6, 9)

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@inlined
def random_bits(key: int, counter: int) -> np.uint64:
    """64 random bits. They also serve as the key of a further stream."""
    z = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * _GOLDEN
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inlined
def stream(key: int, label: int) -> int:
    """The key of the stream with this label (a user, a purpose) under another key."""
    return np.int64(random_bits(key, label))  # type: ignore[return-value]


@inlined
def uniform(key: int, counter: int) -> float:
    """Uniform on [0, 1), in steps of 2**-52."""
    return float_from_bits(random_bits(key, counter) >> np.uint64(12) | np.uint64(0x3FF << 52)) - 1


@kernel
def user_key(seed: int, user_id: int) -> int:
    return stream(stream(seed, 0), user_id)


@intrinsic
def float_from_bits(_context, bits):  # type: ignore[no-untyped-def]
    def bitcast(_context, builder, _signature, arguments):  # type: ignore[no-untyped-def]
        return builder.bitcast(arguments[0], ir.DoubleType())

    return types.float64(types.uint64), bitcast
