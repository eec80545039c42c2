import numpy as np
import pytest

from urllcsim.simulator.link.nr import MCS_TABLES, transport_block_bits
from urllcsim.simulator.link.nr.transport_block import is_usable

# MCS of table 3, PRBs, elements a PRB, and the bits that Sionna and py3gpp both give.
# fmt: off
SIZES = [
    (0, 4, 42, 24), (1, 4, 18, 24), (2, 1, 132, 24), (3, 1, 72, 24),
    (4, 1, 42, 24), (5, 1, 18, 24), (5, 273, 132, 6920), (6, 273, 72, 4616),
    (7, 273, 42, 3496), (8, 273, 18, 1864), (9, 106, 132, 6792), (10, 106, 72, 4608),
    (11, 106, 42, 3368), (12, 106, 18, 1672), (13, 51, 132, 6912), (14, 51, 72, 4352),
    (15, 51, 42, 2856), (16, 51, 18, 1352), (17, 24, 132, 5376), (18, 24, 72, 3368),
    (19, 24, 42, 2216), (20, 24, 18, 1032), (21, 11, 132, 3752), (22, 11, 72, 2152),
    (23, 11, 42, 1416), (24, 11, 18, 672), (25, 4, 132, 1928), (26, 4, 72, 1128),
    (27, 4, 42, 704), (28, 4, 18, 320),
]
# fmt: on


def test_sizes_are_those_of_other_implementations():
    for mcs, prbs, elements, bits in SIZES:
        assert transport_block_bits(MCS_TABLES[3][mcs], prbs, elements) == bits


def test_no_more_than_156_elements_of_a_prb_count():
    sizes = [transport_block_bits(MCS_TABLES[1][20], 50, elements) for elements in (144, 156, 168)]
    assert sizes[0] < sizes[1] == sizes[2]


@pytest.mark.parametrize("table", MCS_TABLES)
def test_more_prbs_never_hold_less(table):
    for mcs in MCS_TABLES[table]:
        for elements in 2, 18, 63, 126, 168:
            assert (np.diff(transport_block_bits(mcs, np.arange(276), elements)) >= 0).all()


def test_a_block_is_unusable_under_24_bits_or_over_a_rate_of_095():
    assert is_usable(MCS_TABLES[3][0], [22, 23], 18).tolist() == [False, True]  # 23.2, 24.3 bits
    assert is_usable(MCS_TABLES[1][28], [1, 100], 18).tolist() == [False, True]  # (96 + 16) / 108
