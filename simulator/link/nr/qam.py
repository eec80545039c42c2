"""The capacity and dispersion of bit-interleaved Gray QAM in white Gaussian noise."""

import functools

import numpy as np

_COARSE_DB, _FINE_DB = 0.5, 0.02
_LOWEST_DB = -50.0
_HIGHEST_QPSK_DB = 14.0  # the dispersion is all but gone by here
_NOISE_NODES = 161


@functools.cache
def capacity_and_dispersion(modulation_bits: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A fine grid of SINRs in dB, and at each C in bits and V in bits squared, per symbol."""
    from scipy.interpolate import CubicSpline

    highest_db = _HIGHEST_QPSK_DB + 10 * np.log10((2**modulation_bits - 1) / 3)
    coarse_db = np.arange(_LOWEST_DB, highest_db + _COARSE_DB, _COARSE_DB)
    moments = [_moments(modulation_bits // 2, 10 ** (sinr_db / 10)) for sinr_db in coarse_db]
    fine_db = np.arange(_LOWEST_DB, highest_db, _FINE_DB)
    capacity, dispersion = 2 * np.exp(CubicSpline(coarse_db, np.log(moments))(fine_db)).T
    return fine_db, capacity, dispersion


def _moments(bits: int, sinr: float) -> tuple[float, float]:
    """The mean and variance of the information density on one of QAM's two axes."""
    index = np.arange(2**bits)
    levels = 2.0 * index - index[-1]
    levels *= np.sqrt(sinr / np.mean(levels**2))
    labels = (index ^ index >> 1) >> np.arange(bits)[:, None] & 1

    noise = np.linspace(-8, 8, _NOISE_NODES)
    weights = np.exp(-(noise**2) / 2)
    weights /= weights.sum() * len(levels)
    likelihood = np.exp(-((levels[:, None, None] + noise[:, None] - levels) ** 2) / 2)
    agrees = labels[:, :, None] == labels[:, None, :]  # by bit, level sent and level supposed
    right = np.einsum("bsl,snl->bsn", agrees, likelihood) / likelihood.sum(axis=-1)
    density = np.log2(2 * right).sum(axis=0)
    mean = (density @ weights).sum()
    return mean, ((density - mean) ** 2 @ weights).sum()
