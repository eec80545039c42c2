import numpy as np
import pytest
from scipy import stats

from urllcsim.simulator.link.nr import sinr_db_for
from urllcsim.simulator.link.nr.qam import capacity_and_dispersion

# A simulated NR LDPC decoder: bits with the CRC, Qm, elements, SINR in dB, errors and blocks.
# fmt: off
DECODED = [
    (272, 2, 4643, -11.304, 100, 7472), (272, 2, 722, -3.409, 102, 1968),
    (272, 2, 311, 0.57, 103, 448), (272, 2, 232, 4.019, 100, 673552),
    (272, 4, 114, 9.546, 100, 90032), (272, 6, 61, 16.878, 101, 15056),
    (816, 2, 3482, -5.654, 101, 3648), (816, 2, 1357, -0.949, 89, 88064),
    (816, 2, 695, 3.2, 44, 216064), (816, 4, 340, 8.707, 100, 25088),
    (816, 6, 181, 16.083, 100, 5248), (1616, 2, 4288, -3.614, 100, 11792),
    (1616, 2, 1375, 2.671, 100, 11904), (1616, 4, 672, 8.494, 100, 27488),
    (1616, 6, 358, 16.295, 59, 96256), (272, 2, 232, 4.299, 40, 1180048),
    (816, 4, 553, 5.724, 30, 1084672), (272, 2, 232, 4.999, 30, 25625712),
    (272, 2, 232, 5.462, 12, 77840384), (272, 2, 453, 0.892, 18, 21398528),
]
# fmt: on


def test_the_formula_meets_a_simulated_decoder():
    for bits, modulation_bits, elements, sinr_db, errors, blocks in DECODED:
        ours_db = sinr_db_for(stats.norm.isf(errors / blocks), bits, elements, modulation_bits)
        assert ours_db == pytest.approx(sinr_db, abs=0.35)


@pytest.mark.parametrize(("modulation_bits", "sinr_db"), [(2, 0), (4, 8), (6, 14), (8, 22)])
def test_capacity_and_dispersion_are_those_of_random_symbols(modulation_bits, sinr_db):
    rng, labels = np.random.default_rng(0), [""]
    for _ in range(modulation_bits // 2):  # the reflected Gray code
        labels = [f"0{label}" for label in labels] + [f"1{label}" for label in labels[::-1]]
    bits = np.array([list(label) for label in labels]) == "1"
    levels = np.linspace(-1, 1, len(bits))
    levels *= 10 ** (sinr_db / 20) / levels.std()
    sent = rng.integers(len(levels), size=200_000)
    likelihood = stats.norm.pdf(rng.normal(levels[sent])[:, None] - levels)
    one = likelihood @ bits / likelihood.sum(axis=1, keepdims=True)
    density = np.log2(2 * np.where(bits[sent], one, 1 - one)).sum(axis=1)

    grid_db, capacity, dispersion = capacity_and_dispersion(modulation_bits)
    assert np.interp(sinr_db, grid_db, capacity) == pytest.approx(2 * density.mean(), rel=0.01)
    assert np.interp(sinr_db, grid_db, dispersion) == pytest.approx(2 * density.var(), rel=0.03)
