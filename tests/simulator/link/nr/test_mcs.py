import pytest

from urllcsim.scenarios.nr_keys import HIGHEST_MCS
from urllcsim.simulator.link.nr import MCS_TABLES


@pytest.mark.parametrize(
    ("table", "index", "modulation", "rate_x1024", "beta"),
    [
        (1, 0, "QPSK", 120, 1.60),
        (1, 9, "QPSK", 679, 1.82),
        (1, 10, "16QAM", 340, 3.97),
        (1, 17, "64QAM", 438, 9.95),
        (1, 28, "64QAM", 948, 34.28),
        (2, 4, "QPSK", 602, 1.79),
        (2, 5, "16QAM", 378, 4.27),
        (2, 11, "64QAM", 466, 10.97),
        (2, 20, "256QAM", 682.5, 56.48),
        (2, 27, "256QAM", 948, 132.54),
        (3, 0, "QPSK", 30, 1.60),
        (3, 14, "QPSK", 602, 1.79),
        (3, 20, "16QAM", 616, 6.16),
        (3, 28, "64QAM", 772, 24.51),
    ],
)
def test_the_tables_are_the_standards(table, index, modulation, rate_x1024, beta):
    mcs = MCS_TABLES[table][index]
    assert (mcs.modulation, mcs.rate * 1024, mcs.eesm_beta) == (modulation, rate_x1024, beta)


def test_a_scenario_may_name_every_mcs_and_no_other():
    assert {table: len(schemes) - 1 for table, schemes in MCS_TABLES.items()} == HIGHEST_MCS
